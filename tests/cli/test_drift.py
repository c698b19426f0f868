"""Weights, times, other levels and drift from the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

from equiquant.files.text import table as text

ORDERS = "date,price,units\n29/01/2024,1,4\n31/01/2024,3,1\n30/01/2024,2,4\n"
BY_DAY = ("--time-column", "date", "--half-life-seconds", 86_400)


def test_a_table_fades_by_its_dates_and_counts_by_its_weights(cli, client, name, refusal):
    Path("orders.csv").write_text(ORDERS)
    said = cli("push", name, "orders.csv", *BY_DAY, "--weight-column", "units").stderr
    assert "column price; times from date; weights from units" in said
    assert client.map(name).cdf([1, 2]) == pytest.approx([0.25, 0.75])
    assert "already been pushed" in refusal("push", name, "orders.csv", *BY_DAY, "--weight-column", "units")
    assert "has changed" in refusal("push", name, "orders.csv", *BY_DAY)


def test_times_and_a_clock_go_together(cli, client, name, refusal):
    Path("orders.csv").write_text(ORDERS)
    assert "--half-life-seconds" in refusal("push", name, "orders.csv", "--time-column", "date")
    assert "no weights" in refusal("push", name, "orders.csv", "--weight-column", "units", "--shape", 4)
    assert "only one of" in refusal("push", name, "orders.csv", "--weight-column", "units", "--column", "units")
    assert name not in [info.name for info in client.list()]
    assert "give --time-column" in cli("push", name, "orders.csv", "--half-life-seconds", 60).stderr


def test_a_push_goes_on_once_a_bad_weight_is_mended(cli, client, name, refusal, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    path, words = Path("rows.csv"), ("push", name, "rows.csv", "--weight-column", "w")
    path.write_text("x,w\n" + "1,1\n" * 1000 + "2,-3000\n")
    assert "row 1,001 of the data: weights must be finite and not negative, got -3000" in refusal(*words)
    assert client.map(name).info().learned["observed"] > 0
    path.write_text(path.read_text().replace("-", ""))
    cli(*words)
    assert client.map(name).cdf(1) == pytest.approx(0.25)


def test_an_automatic_half_life_and_other_levels(cli, name, rng):
    np.save("walk.npy", rng.normal(size=20_000) + np.arange(20_000) / 1000)
    cli("push", name, "walk.npy", "--half-life", "auto")
    assert json.loads(cli("report", name, "--json").stdout)[0]["half_life"] <= 512
    assert "half_life" in cli("report", name).stdout
    assert len(json.loads(cli("codebook", name, "--levels", 5, "--json").stdout)["values"]) == 5
    cli("quantize", name, "walk.npy", "--levels", 3, "-o", "codes.npy")
    assert np.load("codes.npy").max() == 2
    assert cli("create", name, "--half-life", "soon").exit_code == 2


def test_drift_from_a_pin_or_a_file(cli, client, name, refusal):
    model = client.create_scalar(name, columns=["a", "b"])
    model.update([[0, 0], [1, 1]])
    assert "no observed pin" in refusal("drift", name)
    cli("pin", name, "v1", "--levels", 2)
    Path("v1.json").write_text(cli("codebook", name, "--all", "--json").stdout)
    model.update([[0, 1], [1, 1]])
    for words in ((), ("v1",), ("--codebook", "v1.json")):
        found = json.loads(cli("drift", name, *words, "--json").stdout)
        assert [(each["name"], each["ks"]) for each in found] == [("a", 0), ("b", 0.25)]
    assert cli("drift", name).stdout.split()[:3] == ["column", "psi", "ks"]


def test_nothing_has_drifted_straight_after_a_pin(cli, name, rng):
    np.save("a.npy", rng.normal(size=(5001, 2)))
    cli("push", name, "a.npy")
    cli("pin", name, "v1")
    assert {(each["psi"], each["ks"]) for each in json.loads(cli("drift", name, "--json").stdout)} == {(0, 0)}
