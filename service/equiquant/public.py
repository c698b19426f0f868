"""The names that `equiquant` exports."""

from equiquant.kinds import from_bytes
from equiquant.scalar import ScalarMap
from equiquant.vector import VectorMap
from equiquant_api import public as shared
from equiquant_api.public import *  # noqa: F403

__all__ = ["ScalarMap", "VectorMap", "from_bytes"]
__all__ += shared.__all__
