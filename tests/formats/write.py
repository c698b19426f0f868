"""`python -m tests.formats.write` writes the fixtures of a new format. Those of released formats never change."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from equiquant import ScalarMap, VectorMap, snapshot
from equiquant.store import FILE_NAME, schema
from equiquant.vector.rules import RULES
from tests.servers import Server

ROWS = np.random.default_rng(0).normal(size=(5000, 2))


def models():
    yield "scalar-mer", ScalarMap(8, ["left", "right"], clean_bounds=(-9, None)), ROWS, {}
    yield "scalar-rows", ScalarMap(8, half_life=2000), ROWS[:, 0], {}
    yield "scalar-seconds", ScalarMap(8, half_life_seconds=60, complex=True), ROWS.view(complex), {"timestamp": 1e9}
    yield "scalar-auto", ScalarMap(8, half_life="auto"), ROWS[:, 0], {}
    yield "scalar-weights", ScalarMap(8), ROWS[:, 0], {"weights": 1 + np.arange(len(ROWS)) % 3}
    yield "scalar-waveform", ScalarMap(8, sample_rate=50), ROWS[:, 0], {}
    for rule in ("mer-basic", "mer-fast"):
        yield f"scalar-{rule}", ScalarMap(8, 2, rule=rule), ROWS, {}
    for rule in RULES:
        yield f"vector-{rule}", VectorMap(2, (3, 4), rule, seed=1), ROWS, {}


def described(model):
    """All that a later release must find in the map."""
    books = {source: [book.to_dict() for book in model.codebooks(source)] for source in ("observed", "noise")}
    return model.info().model_dump(mode="json", exclude={"name"}) | books


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"snapshot-{snapshot.VERSION}-store-{schema.VERSION}")
    folder.mkdir()
    expected = {}
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server, server.client() as client:
        for name, model, rows, options in models():
            # The noise channel is left with rows that still wait to be learned, and one that is not finite.
            model.update(rows, **options)
            model.update(
                np.concatenate([rows[:40] / 3, rows[:1] * np.nan]), "noise", timestamp=options.get("timestamp")
            )
            model.set_labels({"fixture": name})
            (folder / f"{name}.snapshot").write_bytes(model.to_bytes())
            expected[name] = described(model)
        for name in ("scalar-mer", "vector-dsom"):
            stored = client.import_map(name, (folder / f"{name}.snapshot").read_bytes())
            stored.pin("v1")
            with stored.stream("rig") as stream:
                stream.send(ROWS[:7])
            file = stored.pushed_file("day1", "noise")
            file.begin("old")
            file.finish(0, "old")
            file.begin("new")
            with file.stream() as stream:
                stream.send(ROWS[:4] / 3, "noise")
            file.stop(4, "rows")
        server.stop()
        shutil.copy(server.data / FILE_NAME, folder)
    (folder / "expected.json").write_text(json.dumps(expected))
