"""Every release opens the snapshots and stores of every earlier one, whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from equiquant import Codebook, from_bytes, snapshot
from equiquant.store import FILE_NAME, schema
from equiquant_api.wire.v1.ingest_pb2 import FileRecord
from tests.formats.write import ROWS, described, models
from tests.servers import Server

HERE = Path(__file__).parent


def expected_of(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def test_the_present_formats_have_fixtures():
    folder = HERE / f"snapshot-{snapshot.VERSION}-store-{schema.VERSION}"
    assert {path.stem for path in folder.glob("*.snapshot")} == {name for name, *_ in models()}


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.snapshot")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_snapshot_opens_and_goes_on(path):
    model, expected = from_bytes(path.read_bytes()), expected_of(path.parent, path.stem)
    found = described(model)
    for source in ("observed", "noise"):
        for ours, theirs in zip(found.pop(source), expected.pop(source), strict=True):
            # Another processor may round differently, which changes the id. And a vector map that has not started
            # keeps only its rows: their shares were counted as the units moved in format 1, and are now exact.
            recounted = {"probabilities"} if source == "noise" and "shape" in theirs else set()
            for field in theirs.keys() - {"id"} - recounted:
                np.testing.assert_allclose(ours[field], theirs[field], atol=1e-3)
    assert found.pop("options").items() >= expected.pop("options").items()  # A later release may have more.
    assert found.items() >= expected.items()
    rows = next(rows for name, _, rows, _ in models() if name == path.stem)
    assert model.update(rows[:100]).learned + expected["learned"]["observed"] == model.info().learned["observed"]


@pytest.mark.parametrize("path", sorted(HERE.glob(f"*/{FILE_NAME}")), ids=lambda path: path.parent.name)
def test_a_store_opens_with_its_producers_files_and_pins(path, tmp_path):
    has_files = not path.parent.name.endswith("store-1")
    server = Server(tmp_path)
    server.data.mkdir()
    with closing(sqlite3.connect(shutil.copy(path, server.data))) as db, db:
        for table in ["equiquant_producers", "equiquant_files"] if has_files else ["equiquant_producers"]:
            db.execute(f"UPDATE {table} SET expires_at = 4e9")  # Or they would have expired by now.
    with server, server.client() as client:
        assert [info.name for info in client.list()] == ["scalar-mer", "vector-dsom"]
        for info in client.list():
            model, expected = client.map(info.name), expected_of(path.parent, info.name)
            assert model.codebooks(pin="v1") == tuple(map(Codebook.from_dict, expected["observed"]))
            record = FileRecord(offset=4, begun="new", stopped="rows", finished="old") if has_files else FileRecord()
            assert model.pushed_file("day1", "noise").record() == record
            with model.stream("rig") as stream:
                assert stream.offset == 7
                stream.send(ROWS[:3])
            assert model.info().learned["observed"] == expected["learned"]["observed"] * 5010 // 5000
