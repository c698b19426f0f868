"""The protocols, results and errors that both `equiquant` and `equiquant_client` export."""

from equiquant_api.codebooks import Codebook, ScalarCodebook, VectorCodebook
from equiquant_api.distribution import Distribution, Spikes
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
from equiquant_api.results import (
    ColumnReport,
    Drift,
    Intervals,
    Learned,
    MapInfo,
    Pin,
    Producer,
    Quantized,
    Spectrum,
    VectorReport,
)
from equiquant_api.verbs import MapVerbs, ScalarVerbs, VectorVerbs

__all__ = [
    "AlreadyExists",
    "Codebook",
    "ColumnReport",
    "Damaged",
    "Displaced",
    "Distribution",
    "Drift",
    "EquiquantError",
    "Intervals",
    "InvalidArgument",
    "Learned",
    "LimitExceeded",
    "MapInfo",
    "MapVerbs",
    "NotFound",
    "NotReady",
    "PermissionDenied",
    "Pin",
    "Producer",
    "Quantized",
    "ScalarCodebook",
    "ScalarVerbs",
    "Spectrum",
    "Spikes",
    "Unauthenticated",
    "Unavailable",
    "VectorCodebook",
    "VectorReport",
    "VectorVerbs",
]
