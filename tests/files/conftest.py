import pytest


@pytest.fixture
def small_batches(monkeypatch):
    """So that a small file takes several."""
    monkeypatch.setattr("equiquant.files.table.BATCH_VALUES", 64)
