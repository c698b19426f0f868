"""The worked examples of a vector map's clean source."""

import pytest

from examples import constellation, double_positives


def test_the_clean_units_find_the_constellation(tmp_path):
    errors = constellation.main(tmp_path / "constellation.png")
    assert errors["clean"] < 0.06
    assert errors["observed"] > 0.5
    assert (tmp_path / "constellation.png").stat().st_size


def test_the_clean_source_has_the_true_share_of_double_positives():
    shares = double_positives.main()
    assert shares["from the clean source"] == pytest.approx(shares["in truth"], abs=0.004)
    assert shares["less the control's mean"] > 1.5 * shares["in truth"]
