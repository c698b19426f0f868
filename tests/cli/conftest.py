import os

import pytest
from typer.testing import CliRunner

from equiquant.cli import app
from equiquant_api.errors import EquiquantError


@pytest.fixture
def cli(server, tmp_path, monkeypatch):
    """Runs a command against the real server, in this process to save its start-up. A refusal is raised."""
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("EQUIQUANT_") and name != "EQUIQUANT_NO_SKIPS"]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("EQUIQUANT_SERVER", server.address)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def refusal(cli):
    def message(*words):
        with pytest.raises(EquiquantError) as caught:
            cli(*words)
        return str(caught.value)

    return message
