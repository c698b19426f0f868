"""Files reach the right columns of the right map, and no row is learned twice."""

import hashlib
import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from equiquant.files import npy
from equiquant.files.text import table as text
from equiquant_api.errors import NotFound
from tests.servers import CLEAN_ENVIRONMENT, COMMAND, eventually

ROWS = 3000


@pytest.fixture
def learned(client, name):
    return lambda channel="observed": client.map(name).info().learned[channel]


@pytest.fixture
def interrupt(cli, monkeypatch):
    """Runs a push, and presses Ctrl-C after the first batch of one of its files."""
    monkeypatch.setattr("equiquant.files.table.BATCH_VALUES", 1000)

    def push(during, *words):
        def lessons(table, columns):
            for rows in table.batches(columns):
                yield rows
                if table.path.name == during:
                    raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(npy.Npy, "lessons", lessons)
            done = cli("push", *words)
        assert done.exit_code == 130
        return done.stderr

    for file in ("a.npy", "b.npy"):
        np.save(file, np.arange(ROWS))
    return push


def write(path, content):
    Path(path).write_text(content)
    return path


def test_a_new_map_takes_the_numeric_columns_and_noise_is_matched_by_name(cli, client, name):
    done = cli("push", name, write("a.csv", "time,flow,heat\nam,1,10\npm,NA,30\n"), "--json")
    assert "columns flow, heat; not time (text such as 'am')" in done.stderr
    assert json.loads(done.stdout).items() >= {"learned": 3, "skipped": 1, "columns": ["flow", "heat"]}.items()
    cli("push", name, write("b.csv", " HEAT;other;Flow\n7,5;0;2\n"), "--channel", "noise")
    model = client.map(name)
    assert (model.options.levels, model.options.names) == (32, ("flow", "heat"))
    assert [model.quantiles(0.5, "noise", column) for column in ("flow", "heat")] == [2, 7.5]


def test_a_folder_is_known_by_all_of_its_files(cli, refusal, name, learned):
    Path("parts").mkdir()
    for part in range(2):
        parquet.write_table(pa.table({"x": [1.0, 2.0]}), f"parts/{part}.parquet")
    cli("push", name, "parts")
    assert learned() == 4
    assert "already been pushed" in refusal("push", name, "parts")
    parquet.write_table(pa.table({"x": [1.0, 3.0]}), "parts/1.parquet")
    assert "has changed" in refusal("push", name, "parts")


def test_a_sigmf_pair_is_one_recording(cli, refusal, name, learned):
    write("a.sigmf-meta", json.dumps({"global": {"core:datatype": "ri8"}, "captures": [], "annotations": []}))
    write("a.sigmf-data", "1234")
    assert "twice" in refusal("push", name, "a.sigmf-meta", "a.sigmf-data")
    cli("push", name, "a.sigmf-meta")
    assert learned() == 4
    assert "already been pushed" in refusal("push", name, "a.sigmf-data")
    write("a.sigmf-data", "1235")
    assert "has changed" in refusal("push", name, "a.sigmf-meta")


def test_chosen_columns_go_by_name_if_they_have_the_maps_and_else_in_order(cli, refusal, client, name):
    cli("create", name, "--column", "a", "--column", "b")
    file = write("a.csv", "a,b,c,d\n1,2,3,4\n")
    cli("push", name, file, "--column", "b", "--column", "a")
    cli("push", name, file, "--column", "d", "--column", "c", "--channel", "noise")
    assert [client.map(name).quantiles(0, source, "a") for source in ("observed", "noise")] == [1, 4]
    assert "columns are a, b" in refusal("push", name, file, "--column", "c", "--column", "a")
    assert "takes 2 columns" in refusal("push", name, file, "--column", "c")


def test_a_vector_maps_files_follow_the_first_files_names(cli, client, name):
    cli("push", name, write("a.csv", "x,y\n1.0,9\n"), write("b.csv", "y,x\n9.0,1\n"), "--shape", 1, "--rule", "kmeans")
    assert client.map(name).codebook().values.tolist() == [[1, 9]]


@pytest.mark.parametrize("options", [["--columns", 2], ["--dim", 2, "--shape", 1, "--rule", "kmeans"]])
def test_a_map_without_names_remembers_a_files_for_later_commands(cli, client, name, options):
    cli("create", name, *options)
    cli("push", name, write("a.csv", "x,y\n1.0,9\n"))
    cli("push", name, write("b.csv", "Y,X\n9.0,1\n"))
    model = client.map(name)
    assert model.info().names == ("x", "y")
    assert np.concatenate([book.values.ravel() for book in model.codebooks()]).tolist() == [1, 9]


@pytest.mark.parametrize("prefixed", [True, False])
def test_each_file_gets_a_map_with_the_control(cli, client, name, prefixed):
    files = [write(f"{name} {count}.csv", "x\n" + "1\n" * count) for count in (2, 3, 4)]
    cli("push", "--each", "--noise", files[2], *["run"] * prefixed, *files)
    counts = {info.name.removeprefix("run-"): info.learned for info in client.list() if name in info.name}
    assert counts == {f"{name}-{count}": {"observed": count, "noise": 4} for count in (2, 3)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--column", "depth"], "depth"),
        (["--noise", "bad.csv"], "line 3"),
        (["--levels", 1], "levels"),
        (["--levels", 8, "--shape", "4x4"], "scalar"),
        (["good.csv"], "twice"),
    ],
)
def test_a_refused_push_makes_no_map(refusal, client, name, words, cause):
    write("bad.csv", "x\n1\noops\n2\n")
    assert cause in refusal("push", name, write("good.csv", "x\n1\n"), *words)
    with pytest.raises(NotFound):
        client.map(name)


def test_options_that_an_existing_map_lacks_are_refused(cli, refusal, name):
    cli("create", name, "--levels", 8)
    assert "another --levels" in refusal("push", name, write("a.csv", "1\n"), "--levels", 16)
    cli("push", name, "a.csv", "--levels", 8)


def test_a_finished_or_changed_file_needs_again(cli, refusal, name, learned):
    cli("push", name, write("a.csv", "1\n2\n"))
    assert "already been pushed" in refusal("push", name, Path("a.csv").resolve())
    cli("push", name, "a.csv", "--channel", "noise")
    cli("push", name, "a.csv", "--again")
    assert "has changed" in refusal("push", name, write("a.csv", "1\n3\n"))
    cli("push", name, "a.csv", "--again")
    assert "already been pushed" in refusal("push", name, "a.csv")
    assert (learned(), learned("noise")) == (6, 2)


def test_an_interrupted_push_goes_on(cli, refusal, interrupt, client, name, learned):
    assert "1,000 rows are known to be stored" in interrupt("b.npy", name, "a.npy", "b.npy")
    assert "from row 1,001" in cli("push", name, "a.npy", "b.npy").stderr
    assert learned() == 2 * ROWS
    assert client.map(name).cdf(ROWS / 2) == pytest.approx(0.5, abs=0.002)
    assert "already been pushed" in refusal("push", name, "a.npy", "b.npy")


@pytest.mark.parametrize("during", ["a.npy", "b.npy"])
@pytest.mark.parametrize("repeated", [["--again"], []])
def test_an_interrupted_again_goes_on_too(cli, interrupt, name, learned, during, repeated):
    cli("push", name, "a.npy", "b.npy")
    interrupt(during, name, "a.npy", "b.npy", "--again")
    cli("push", name, "a.npy", "b.npy", *repeated)
    assert learned() == 4 * ROWS


def test_a_file_that_changed_after_an_interruption_does_not_resume(refusal, interrupt, name):
    interrupt("a.npy", name, "a.npy")
    np.save("a.npy", -np.arange(ROWS))
    assert "has changed" in refusal("push", name, "a.npy")


def test_mending_a_bad_row_goes_on_if_the_stored_rows_are_the_same(cli, refusal, monkeypatch, name, learned):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    lines = ["x", *map(str, range(ROWS))]
    lines[1000], lines[2000] = "oops", "again"
    assert "line 1,001" in (message := refusal("push", name, write("a.csv", "\n".join(lines))))
    assert 0 < learned() < 1000
    assert f"{learned():,} rows are known to be stored" in message
    lines[1000] = "5"
    assert "has changed" in refusal("push", name, write("a.csv", "\n".join(["x", "7", *lines[2:]])))
    assert "line 2,001" in refusal("push", name, write("a.csv", "\n".join(lines)))
    del lines[2000]
    cli("push", name, write("a.csv", "\n".join(lines)))
    assert learned() == ROWS - 1


def test_reset_forgets_the_channels_files(cli, interrupt, client, name):
    interrupt("a.npy", name, "a.npy")
    cli("reset", name, "--channel", "observed")
    cli("push", name, "a.npy")
    assert client.map(name).quantiles(0) == 0


def test_a_reset_from_python_forgets_the_files_too(cli, client, name, learned):
    cli("push", name, write("a.csv", "1\n2\n"))
    client.map(name).reset("observed")
    cli("push", name, "a.csv")
    assert learned() == 4
    assert client.map(name).producers() == []


def test_a_file_is_known_by_the_digests_that_the_first_release_stored(cli, refusal, client, name, learned):
    path = Path(write("a.csv", "x,y\n1,2\n3,4\n")).resolve()
    file = client.create_scalar(name, columns=["x", "y"]).pushed_file(hashlib.sha256(bytes(path)).hexdigest()[:20])
    file.begin("other")
    with file.stream() as stream:
        stream.send([[1, 2]])
    file.stop(1, "dc91ce9a50ddc828740a")
    assert "from row 2" in cli("push", name, path).stderr
    assert (file.record().finished, learned()) == ("6b34dc003a41fa56b05e", 4)


def start(server, *words):
    command = [COMMAND, *map(str, words), "--server", server.address]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=CLEAN_ENVIRONMENT)


def test_standard_input_is_learned_as_it_arrives(server, client, name, learned):
    client.create_scalar(name, columns=["x"])
    with start(server, "push", name, "-") as push:
        for count, lines in enumerate(["Rig 4 export\ntime,x\na,1\nb,", "2\n", "c,3\n"], 1):
            push.stdin.write(lines)
            push.stdin.flush()
            eventually(lambda count=count: learned() == count)
        push.send_signal(signal.SIGTERM)
        assert push.wait(30) == 130
        assert push.stderr.read().endswith("interrupted; 3 rows are known to be stored\n")


def test_a_killed_push_goes_on(cli, server, client, name, learned, rng):
    np.save("a.npy", rng.integers(0, 99, 60_000_000, np.uint8))
    client.create_scalar(name)
    with start(server, "push", name, "a.npy") as push:
        eventually(learned)
        push.kill()
    assert learned() < 60_000_000
    cli("push", name, "a.npy")
    assert learned() == 60_000_000
