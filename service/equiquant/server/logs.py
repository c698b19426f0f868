"""Logs: one JSON object a line, on standard error."""

import logging
import os

from pythonjsonlogger.json import JsonFormatter


def log_as_json() -> None:
    """Call this before grpc is imported: its core would write lines of its own, in another format."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger", "message": "event"}
    handler.setFormatter(JsonFormatter(list(names), rename_fields=names, timestamp="time"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("equiquant").setLevel(logging.INFO)
    logging.captureWarnings(True)
