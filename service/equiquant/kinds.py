"""Makes a map of either kind."""

from typing import Any

from equiquant import snapshot
from equiquant.scalar import ScalarMap
from equiquant.vector import VectorMap

KINDS: dict[str, Any] = {"scalar": ScalarMap, "vector": VectorMap}


def from_bytes(data: bytes) -> ScalarMap | VectorMap:
    """The map that gave these bytes through `to_bytes`, or through an export from a server."""
    info, arrays = snapshot.decode(data)
    model: ScalarMap | VectorMap = KINDS[info.options.kind].from_snapshot(info, arrays)
    return model
