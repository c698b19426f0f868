"""Real recordings, which are kept outside the repository."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("EQUIQUANT_RECORDINGS", Path(__file__).resolve().parents[2] / "shared" / "data"))


def recordings(pattern):
    """The files that match, or a skip where there are none."""
    found = sorted(FOLDER.glob(pattern))
    if not found:
        pytest.skip(f"no recordings at {pattern}: set EQUIQUANT_RECORDINGS to their folder")
    return found
