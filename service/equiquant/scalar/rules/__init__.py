"""The learning rules of scalar maps, by name."""

from equiquant.scalar.rules.mer import Mer
from equiquant.scalar.rules.mer_basic import MerBasic
from equiquant.scalar.rules.mer_fast import MerFast
from equiquant.scalar.rules.rule import Rule

RULES: dict[str, type[Rule]] = {
    "mer": Mer,
    "mer-basic": MerBasic,
    "mer-fast": MerFast,
}
