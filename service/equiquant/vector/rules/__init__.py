"""The learning rules of vector maps, by name."""

from typing import Any

from equiquant.vector.rule import Rule
from equiquant.vector.rules.dsom import Dsom

RULES: dict[str, type[Rule[Any]]] = {
    "dsom": Dsom,
}
