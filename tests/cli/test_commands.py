"""Each command gives what the client gives."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import soundfile
from PIL import Image

from equiquant.cli import PANELS, options
from equiquant_api import checks
from equiquant_client import Codebook
from tests.servers import Server, free_address, run_cli


@pytest.fixture
def rig(client, name, rng, cli):
    """Two columns with noise, and a file of their samples."""
    model = client.create_scalar(name, 8, ["flow", "[bold]heat"])
    noise = rng.normal(size=(2, 5000, 2))
    model.update(samples := rng.uniform(0, 9, (5000, 2)) + noise[0])
    model.update(noise[1], "noise")
    samples[3, 1] = np.nan
    np.save("rig.npy", samples)
    return model


@pytest.fixture
def palette(cli, client, name, rng):
    Image.fromarray(rng.integers(0, 256, (20, 30, 3), np.uint8)).save("photo.png")
    cli("push", name, "photo.png", "--shape", "3x2")
    return client.map(name)


@pytest.fixture
def asked(cli):
    return lambda *words: json.loads(cli(*words, "--json").stdout)


def test_create_list_show_delete(cli, asked, refusal, client, name):
    cli("create", name, "--levels", 5, "--columns", 2, "--half-life", 99, "--clean-min", 0)
    cli("create", f"{name}-v", "--dim", 3, "--shape", "4x2", "--option", "elasticity=1.5")
    assert asked("show", name)["options"].items() >= {"levels": 5, "half_life": 99, "clean_bounds": [0, None]}.items()
    assert asked("show", name)["skipped"] == {"observed": 0, "noise": 0}
    assert "elasticity     1.5" in cli("show", f"{name}-v").stdout
    assert "3 dimensions, 4x2 units" in cli("list").stdout
    assert "no map named" in refusal("delete", name, "absent")
    assert name in [info["name"] for info in asked("list")]
    cli("delete", name, f"{name}-v")
    assert not any(name in info.name for info in client.list())


@pytest.mark.parametrize(
    "words",
    [
        "--dim 2 --levels 4",
        "--shape 4x4",
        "--column a --column b --seed 3",
        "--shape 4x4 --column a --levels 4",
        "--dim 3 --column a --column b",
        "--dim 2 --shape big",
        "--option x",
        "--option seed=1",
        "--dim 2 --option a=1",
    ],
)
def test_create_refuses_what_it_cannot_honour(refusal, name, words):
    assert refusal("create", name, *words.split())


def test_questions_to_a_scalar_map(cli, asked, rig, name):
    assert Codebook.from_dict(asked("codebook", name, "--source", "clean", "--column", 1)) == rig.codebook("clean", 1)
    assert [book["id"] for book in asked("codebook", name, "--all")["codebooks"]] == [b.id for b in rig.codebooks()]
    assert asked("watch", name, "--count", 1)["id"] == rig.codebook().id
    assert "3.00 bits" in cli("watch", name, "--count", 1).stdout
    assert asked("quantiles", name, 0.5, "--column", "FLOW")["values"] == [rig.quantiles(0.5)]
    assert asked("cdf", name, 4, "--source", "noise")["shares"] == [rig.cdf(4, "noise")]
    assert asked("report", name)[1]["snr_db"] == rig.report(1).snr_db
    assert asked("report", name, "--confidence", 0.5)["lower"] == rig.intervals(0.5).lower.tolist()
    assert "[bold]heat" in cli("report", name).stdout
    done = cli("codebook", name)
    assert "first of 2" in done.stderr
    assert [float(line.split()[3]) for line in done.stdout.splitlines()[2:]] == pytest.approx(
        rig.codebook().values, 1e-5
    )


def test_questions_to_a_vector_map(cli, asked, refusal, palette, name):
    assert Codebook.from_dict(asked("codebook", name)) == palette.codebook()
    assert cli("codebook", name).stdout.splitlines()[-1].split()[:2] == ["5", "2,1"]
    assert asked("report", name)["u_matrix"] == palette.report().u_matrix.tolist()
    assert "distortion" in cli("report", name).stdout
    assert "--column" in refusal("codebook", name, "--column", 0)


@pytest.mark.parametrize("codes", ["codes.npy", "codes.csv", "codes.wav"])
def test_codes_decode_with_the_codebook_beside_them(cli, rig, name, codes):
    expected = rig.quantize(np.load("rig.npy"), "clean")
    cli("quantize", name, "rig.npy", "-o", codes, "--source", "clean", "--rate", 8000)
    rig.update(np.ones((5000, 2)))
    cli("decode", codes, "-o", "values.npy")
    np.testing.assert_array_equal(np.load("values.npy"), expected.decode())
    if codes.endswith(".npy"):
        np.testing.assert_array_equal(np.load(codes), expected.codes, strict=True)


def test_codes_on_standard_output_have_a_codebook_too(cli, refusal, client, name):
    np.save("a.npy", np.arange(4))
    cli("push", name, "a.npy")
    Path("codes.csv").write_text(cli("quantize", name, "a.npy").stdout)
    assert Path("codes.csv").read_text() == "column 0\n0\n1\n2\n3\n"
    (book,) = Path().glob("*.codebook.json")
    assert Codebook.from_json(book.read_text()) == client.map(name).codebook()
    assert "--codebook" in refusal("decode", "codes.csv")
    assert cli("decode", "codes.csv", "--codebook", book).stdout == "column 0\n0\n1\n2\n3\n"
    for wrong, cause in [(0.5, "not a code"), (4, "from -1 to 3")]:
        np.save("wrong.npy", [wrong])
        assert cause in refusal("decode", "wrong.npy", "--codebook", book)
    assert "not a file of codebooks" in refusal("decode", "codes.csv", "--codebook", "codes.csv")


def test_an_image_becomes_a_poster(cli, palette, name):
    expected = palette.quantize(np.asarray(Image.open("photo.png")).reshape(-1, 3), distances=True)
    cli("quantize", name, "photo.png", "-o", "codes.npy")
    cli("decode", "codes.npy", "-o", "poster.png")
    cli("quantize", name, "photo.png", "-o", "direct.png", "--values")
    cli("quantize", name, "photo.png", "-o", "distances.npy", "--distances")
    for poster in ("poster.png", "direct.png"):
        np.testing.assert_array_equal(Image.open(poster), expected.decode().round().clip(0, 255).reshape(20, 30, 3))
    np.testing.assert_allclose(np.load("distances.npy"), expected.distances, 1e-5)


def test_complex_samples(cli, client, name, rng):
    np.save("iq.npy", samples := rng.normal(size=200) + 1j * rng.normal(size=200))
    cli("push", name, "iq.npy")
    cli("quantize", name, "iq.npy", "-o", "codes.csv")
    cli("decode", "codes.csv", "-o", "values.npy")
    np.testing.assert_array_equal(np.load("values.npy"), client.map(name).quantize(samples).decode())


def test_denoise_keeps_the_rate_and_never_replaces_its_input(cli, refusal, rig, name):
    soundfile.write("noisy.wav", samples := np.load("rig.npy"), 11_025, "DOUBLE")
    cli("denoise", name, "noisy.wav", "-o", "clean.wav")
    clean, rate = soundfile.read("clean.wav")
    np.testing.assert_allclose(clean, rig.denoise(samples), 1e-6)
    assert rate == 11_025
    assert "input too" in refusal("denoise", name, "noisy.wav", "-o", "./noisy.wav")
    assert "would replace" in refusal("quantize", name, "noisy.wav", "--codebook", "noisy.wav")
    assert "--rate" in refusal("denoise", name, "rig.npy", "-o", "clean.wav")
    assert ".npy" in refusal("denoise", name, "rig.npy", "-o", "clean.xlsx")


def test_pins_and_producers(cli, asked, rig, name):
    before = rig.codebook("clean").id
    cli("pin", name, "v1", "--source", "clean")
    with rig.stream("rig-1") as stream:
        stream.send(np.ones((500, 2)))
    assert asked("codebook", name, "--pin", "v1")["id"] == before
    assert [(pin["label"], pin["source"]) for pin in asked("pins", name)] == [("v1", "clean")]
    assert cli("producers", name).stdout.splitlines()[1].split()[:2] == ["rig-1", "500"]
    cli("delete-pin", name, "v1")
    cli("delete-producer", name, "rig-1")
    assert asked("pins", name) == asked("producers", name) == []


def test_export_import_merge_copy_and_backup(cli, client, rig, name):
    cli("export", name, "rig.snapshot")
    cli("import", twin := f"{name}-twin", "rig.snapshot")
    assert client.map(twin).codebook() == rig.codebook()
    cli("reset", twin, "--channel", "noise")
    cli("copy-channel", twin, name)
    assert client.map(twin).codebook("noise") == rig.codebook("noise")
    cli("merge", twin, name)
    assert client.map(twin).info().learned["observed"] == 2 * rig.info().learned["observed"]
    cli("backup", "all.backup")
    assert "Restored" in cli("restore", "all.backup", "--data", "restored").stderr


def test_a_balanced_map_fades_keeps_its_penalties_in_files_and_plots_planes(cli, client, name, rng):
    cli("create", name, "--dim", 2, "--column", "red", "--column", "blue", "--rule", "balanced", "--half-life", 9000)
    model, rows = client.map(name), rng.lognormal(size=(1000, 2))
    assert model.options.rule_options == {"half_life": 9000}
    model.update(rows)
    np.save("rows.npy", rows)
    cli("quantize", name, "rows.npy", "-o", "codes.npy")
    book = Codebook.from_json(Path("codes.npy.codebook.json").read_text())
    assert book.penalties.any()
    np.testing.assert_array_equal(np.load("codes.npy").ravel(), book.quantize(rows))
    assert "penalty" in cli("codebook", name).stdout
    cli("plot", name, "-o", "plain.svg")
    cli("plot", name, "--column", "blue", "-o", "plane.svg")
    assert Path("plane.svg").read_text().count("blue") > Path("plain.svg").read_text().count("blue")


def test_plot(cli, refusal, rig, name):
    cli("plot", name)
    assert Image.open(f"{name}.png").format == "PNG"
    cli("plot", name, "--column", 1, "-o", "heat.svg")
    assert "[bold]heat" in Path("heat.svg").read_text()
    assert "no folder" in refusal("plot", name, "-o", "absent/a.png")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["show", "absent"], 1, "no map named"),
        (["push", "a", "absent\n.wav"], 1, "No such file"),
        (["codebook", "a", "--source", "pure"], 2, "'clean'"),
    ],
)
def test_a_failure_is_one_line(server, words, status, cause):
    done = server.cli(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert cause in done.stderr


def test_an_absent_server_is_one_line():
    done = run_cli("list", "--connect-seconds", 0, env={"EQUIQUANT_SERVER": free_address()})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "equiquant serve" in done.stderr


def test_token_and_tls(cli, refusal, tmp_path):
    authority = pytest.importorskip("trustme").CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    with Server(tmp_path, "--tls-cert", pem, "--tls-key", pem, "--write-token", token := "t" * 16) as closed:
        assert "token" in refusal("list", "--server", closed.address, "--ca", "ca.pem")
        done = closed.cli("list", "--json", env={"EQUIQUANT_CA": "ca.pem", "EQUIQUANT_TOKEN": token})
        assert done.stdout == "[]\n"


def test_imports_wait_until_they_are_needed():
    def loaded(modules):
        code = f"import sys, {modules}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not loaded("equiquant.cli") & {"numpy", "grpc", "pydantic"}
    heavy = loaded("equiquant.cli.pushing, equiquant.cli.coding, equiquant.plots")
    assert not heavy & {"numba", "pyarrow", "matplotlib.pyplot"}
    assert "grpc" not in loaded("equiquant.cli.coding")


def test_every_command_shows_an_example_and_the_choices_are_the_librarys():
    assert all("equiquant " in command.__doc__ for commands in PANELS.values() for command in commands)
    for choice in ("Channel", "Source", "Method", "Objective"):
        assert get_args(getattr(options, choice)) == get_args(getattr(checks, choice))


def test_the_servers_refusals_keep_their_cause(cli, refusal, name):
    np.save("a.npy", np.arange(9))
    cli("push", name, "a.npy")
    assert "noise channel is empty" in refusal("denoise", name, "a.npy")
    assert "snapshot" in refusal("import", f"{name}-2", "a.npy")


def test_denoise_names_a_column_that_is_not_ready(cli, client, name, rng):
    model = client.create_scalar(name, columns=["flow", "heat"])
    model.update(samples := rng.normal(0, 3, (3000, 2)))
    model.update(rng.normal(size=(3000, 2)) * [1, np.nan], "noise")
    np.save("a.npy", samples)
    said = cli("denoise", name, "a.npy", "-o", "b.npy").stderr
    assert "Only NaN was written for heat: the noise channel is empty" in said
    assert np.isnan(np.load("b.npy")).all(axis=0).tolist() == [False, True]


def test_a_vector_map_takes_its_dimension_from_its_columns(cli, client, name):
    cli("create", name, *["--column", "a", "--column", "b", "--shape", "4x4", "--rule", "kmeans", "--half-life", "99"])
    options = client.map(name).options
    assert (options.dim, options.names, options.rule_options["half_life"]) == (2, ("a", "b"), 99)


def test_push_gives_a_vector_map_a_half_life(cli, refusal, client, name, rng):
    np.save("a.npy", rng.normal(size=(100, 2)))
    words = ("push", name, "a.npy", "--shape", 4, "--rule", "kmeans", "--again")
    assert "only of kmeans, balanced" in refusal("push", name, "a.npy", "--shape", 4, "--half-life", 500)
    assert "--levels is for scalar maps" in refusal(*words, "--levels", 8)
    for _ in range(2):
        cli(*words, "--half-life", 500)
    assert client.map(name).options.rule_options["half_life"] == 500
    assert "another --half-life" in refusal(*words, "--half-life", 9)


def test_refusals_give_no_advice_in_python(cli, refusal, name):
    np.save("a.npy", np.arange(9))
    cli("push", name, "a.npy")
    cli("create", f"{name}-v", "--dim", 1, "--shape", 4)
    for twin in "ab":
        cli("create", f"{name}-fast-{twin}", "--rule", "mer-fast")
        cli("create", f"{name}-auto-{twin}", "--half-life", "auto")
    commands = [
        f"quantiles {name} --source noise",
        f"codebook {name} --source clean",
        f"codebook {name}-v",
        f"codebook {name}-v --source clean",
        f"merge {name}-fast-a {name}-fast-b",
        f"merge {name}-auto-a {name}-auto-b",
        f"import {name}-new a.npy",
        f"create {name}-new --rule mer-fast --half-life 9",
        f"create {name}-new --half-life 9 --half-life-seconds 9",
        f"create {name}-new --clean-min 2 --clean-max 1",
        f"create {name}-new --dim 3 --shape 4 --rule mer",
    ]
    for command in commands:
        assert not re.search(r"\w[(=_]", refusal(*command.split()))


def test_each_column_of_a_wide_file_decodes_by_its_own_codebook(cli, refusal, client, name, rng):
    samples = rng.normal(size=(300, 40))
    samples[:, 1] = np.nan
    samples[:, 2] = samples[:, 2] > 0
    model = client.create_scalar(name, columns=[f"µ{column}" for column in range(40)])
    model.update(samples)
    np.save("a.npy", samples)
    cli("quantize", name, "a.npy", "-o", "codes.npy")
    book = Path("codes.npy.codebook.json")
    for encoding in ("utf-8-sig", "utf-16"):
        book.write_text(json.dumps(json.loads(book.read_bytes()), ensure_ascii=False), encoding)
        cli("decode", "codes.npy", "-o", "values.npy")
        np.testing.assert_array_equal(np.load("values.npy"), model.quantize(samples).decode())
    for wrong in (2, -2):
        codes = np.load("codes.npy")
        codes[7, 2] = wrong
        np.save("wrong.npy", codes)
        assert "from -1 to 1;" in refusal("decode", "wrong.npy", "--codebook", book)
