import pytest

from equiquant.store import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def reopen(request, tmp_path):
    """Opens the same store each time that it is called."""
    url = request.getfixturevalue("postgres").database() if request.param == "postgres" else None
    return lambda: open_store(tmp_path / "data", url)
