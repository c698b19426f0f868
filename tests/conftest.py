import os
import uuid

import numpy as np
import pytest
from hypothesis import settings

from tests.servers import Postgres, Server, eventually

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI provides every program and recording, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("EQUIQUANT_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped, which CI does not allow: {report.longrepr}"
    return report


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests that leave it running. They keep apart by using `name`."""
    with Server(tmp_path_factory.mktemp("server"), "--metrics-maps", 10_000) as running:
        eventually(lambda: "compiling the kernels" not in running.log or "compiled the kernels" in running.log, 280)
        yield running


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def name():
    """A map name that no other test uses."""
    return f"map-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.programs():
        pytest.skip("PostgreSQL's pg_ctl is not installed")
    with Postgres() as running:
        yield running
