"""The result types and errors that both `equiquant` and `equiquant_client` export."""

from equiquant_api.codebooks import Codebook, ScalarCodebook, VectorCodebook
from equiquant_api.errors import (
    AlreadyExists,
    Damaged,
    Displaced,
    EquiquantError,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    NotReady,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
)
from equiquant_api.results import ColumnReport, Intervals, Learned, MapInfo, Pin, Producer, Quantized, VectorReport

__all__ = [
    "AlreadyExists",
    "Codebook",
    "ColumnReport",
    "Damaged",
    "Displaced",
    "EquiquantError",
    "Intervals",
    "InvalidArgument",
    "Learned",
    "LimitExceeded",
    "MapInfo",
    "NotFound",
    "NotReady",
    "PermissionDenied",
    "Pin",
    "Producer",
    "Quantized",
    "ScalarCodebook",
    "Unauthenticated",
    "Unavailable",
    "VectorCodebook",
    "VectorReport",
]
