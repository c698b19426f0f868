"""The learning rules of scalar maps, by name."""

from equiquant.scalar.learner import Learner
from equiquant.scalar.mer import Mer
from equiquant.scalar.mer_basic import MerBasic
from equiquant.scalar.mer_fast import MerFast

RULES: dict[str, type[Learner]] = {
    "mer": Mer,
    "mer-basic": MerBasic,
    "mer-fast": MerFast,
}
