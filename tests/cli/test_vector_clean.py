"""A vector map's clean source on the command line."""

import json

import numpy as np
import pytest


@pytest.fixture
def cells(cli, client, name, rng):
    model = client.create_vector(name, shape=(4,), rule="kmeans", columns=["red", "green"])
    model.update(rng.choice([0, 5], (3000, 2)) + rng.normal(size=(3000, 2)))
    model.update(rng.normal(size=(3000, 2)), "noise")
    return model


def test_sample_writes_what_the_client_draws(cli, cells, name):
    cli("sample", name, 50, "--source", "clean", "--seed", 3, "-o", "drawn.npy")
    np.testing.assert_array_equal(np.load("drawn.npy"), cells.sample(50, "clean", seed=3))
    header, *rows = cli("sample", name, 2).stdout.splitlines()
    assert (header.replace('"', ""), len(rows)) == ("red,green", 2)


def test_a_file_is_denoised_and_scored_by_its_columns_names(cli, cells, name, rng):
    rows = rng.normal(2, 3, (100, 2))
    rows[3, 0] = np.nan
    np.savetxt("rows.csv", rows[:, ::-1], delimiter=",", header="green,red", comments="")
    cli("denoise", name, "rows.csv", "-o", "cleaned.npy")
    np.testing.assert_allclose(np.load("cleaned.npy"), cells.denoise(rows))
    report = json.loads(cli("report", name, "--samples", "rows.csv", "--source", "clean", "--json").stdout)
    expected = cells.report("clean", rows)
    assert (report["rows"], report["snr_db"]) == (99, expected.snr_db)
    assert report["distortion"] == pytest.approx(expected.distortion)


def test_the_report_says_why_there_is_no_clean_codebook(cli, cells, name, rng):
    cells.update(rng.normal(0, 9, (9000, 2)), "noise")
    assert "swapped" in cli("report", name).stderr


def test_refusals(cli, refusal, client, cells, name):
    np.save("empty.npy", np.full((3, 2), np.nan))
    assert "no row without missing values" in refusal("report", name, "--samples", "empty.npy")
    client.create_scalar(f"{name}-scalar")
    assert "for vector maps" in refusal("sample", f"{name}-scalar", 5)
    assert "for vector maps" in refusal("report", f"{name}-scalar", "--samples", "empty.npy")
