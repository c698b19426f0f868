"""Labels find maps, and go with their pins through an export and an import."""

from pathlib import Path

import numpy as np
import pytest

from equiquant import InvalidArgument, LimitExceeded, NotFound, ScalarMap, from_bytes, snapshot
from equiquant.server.rpc.exports import pins_in, with_pins
from equiquant_api.wire.v1 import maps_pb2
from tests.servers import Server, run_cli

FORMAT_1 = Path(__file__).parents[1] / "formats" / "snapshot-1-store-1" / "scalar-seconds.snapshot"


def names(infos):
    return [info.name for info in infos]


def test_a_list_is_filtered_by_prefix_and_by_all_labels(client, name):
    client.create_scalar(f"{name}-a", labels={"site": "lab", "owner": name})
    client.create_vector(f"{name}-b", 2, labels={"site": "roof", "owner": name})
    client.create_scalar(f"{name}.", labels={"site": "lab"})
    assert names(client.list(f"{name}-")) == names(client.list(labels={"owner": name})) == [f"{name}-a", f"{name}-b"]
    assert names(client.list(f"{name}-b")) == [f"{name}-b"]
    assert names(client.list(name, {"site": "lab"})) == [f"{name}-a", f"{name}."]
    assert names(client.list(name, {"site": "lab", "owner": name})) == [f"{name}-a"]


def test_a_filter_goes_on_past_pages_without_a_match(client, name):
    for suffix, labels in (("a", {}), ("b", {}), ("c", {"last": "yes"})):
        client.create_scalar(name + suffix, labels=labels)
    request, found = maps_pb2.ListMapsRequest(page_size=1, prefix=name, labels={"last": "yes"}), []
    while True:
        page = client._connection.call(client._connection.maps.ListMaps, request)
        found += names(page.maps)
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    assert found == [f"{name}c"]


def test_labels_outlast_learning_and_a_kill(tmp_path):
    with Server(tmp_path) as server, server.client() as client:
        client.create_scalar("mic", labels={"site": "lab", "trial": "1"}).update([1.0])
        assert run_cli("label", "mic", "site=a=b c", "trial=", "--server", server.address).returncode == 0
        client.create_scalar("mic", labels={"site": "other"}, exist_ok=True).update([2.0])
        server.restart()
        assert [info.labels for info in client.list()] == [{"site": "a=b c"}]
        assert from_bytes(client.map("mic").to_bytes()).info().labels == {"site": "a=b c"}
        for label, is_listed in (("site=a=b c", True), ("site=lab", False)):
            assert ("mic" in run_cli("list", "--label", label, "--server", server.address).stdout) == is_listed


@pytest.mark.parametrize("labels", [["a"], {"a b": "c"}, {"a": 1}, {"a": ""}, {"a": "two\nlines"}, {"a": "x" * 257}])
def test_bad_labels_are_refused(client, name, labels):
    for model in (ScalarMap(), client.create_scalar(name)):
        with pytest.raises((InvalidArgument, LimitExceeded), match="label"):
            model.set_labels(labels)
        assert model.info().labels == {}


def test_a_label_may_be_any_line_of_text(client, name):
    labels = {"rate": "10\u00a0kHz", "site": "東京\u3000本社"}
    assert client.create_scalar(name, labels=labels).info().labels == labels


@pytest.fixture
def pinned(client, name, rng):
    model = client.create_scalar(name, 4, 2, labels={"site": "lab"})
    for label in ("v2", "v1"):
        model.update(rng.normal(size=(100, 2)))
        model.pin(label)
    return model


def test_an_import_has_the_labels_and_pins_of_its_export(client, name, pinned):
    copy = client.import_map(f"{name}-copy", pinned)
    assert copy.info().labels == {"site": "lab"}
    assert copy.pins() == pinned.pins()
    assert copy.codebooks(pin="v2") == pinned.codebooks(pin="v2") != copy.codebooks(pin="v1")
    assert from_bytes(pinned.to_bytes()).codebooks() == pinned.codebooks()
    assert not client.import_map(f"{name}-bare", pinned.export(pins=False)).pins()
    copy.delete_pin("v1")
    copy.merge(pinned)
    assert (len(copy.pins()), len(pinned.pins())) == (1, 2)


def test_a_damaged_pin_refuses_the_whole_import(client, name, pinned):
    export = pinned.to_bytes()
    spoiled = [pin._replace(data=pin.data[:-9]) for pin in pins_in(export)]
    with pytest.raises(InvalidArgument, match="its pin v1 cannot be read"):
        client.import_map(f"{name}-copy", with_pins(export, spoiled))
    with pytest.raises(NotFound):
        client.map(f"{name}-copy")


def test_pins_leave_an_old_snapshot_in_its_own_format(pinned):
    old = FORMAT_1.read_bytes()
    export = with_pins(old, pins_in(pinned.to_bytes()))
    assert snapshot.decode(export)[1].version == 1
    np.testing.assert_array_equal(*(from_bytes(data).codebook().thresholds for data in (export, old)))
