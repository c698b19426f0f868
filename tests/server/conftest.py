import grpc
import pytest

from tests.servers import Server


@pytest.fixture
def own_server(tmp_path):
    """A server that the test may kill."""
    with Server(tmp_path) as running:
        yield running


@pytest.fixture(scope="module")
def quiet_server(tmp_path_factory):
    """For tests that wait for gauges. Maps are measured in turn, so other modules' large maps would delay them."""
    with Server(tmp_path_factory.mktemp("server"), "--metrics-maps", 10_000) as running:
        yield running


@pytest.fixture
def channel(server):
    """For calls made without our client, as from another language."""
    with grpc.insecure_channel(server.address) as connected:
        yield connected


@pytest.fixture
def mixture(rng):
    """Samples of both channels, with a clear two-humped signal."""
    return rng.choice([-1.0, 1.0], 40_000) + rng.normal(0, 0.7, 40_000), rng.normal(0, 0.6, 40_000)
