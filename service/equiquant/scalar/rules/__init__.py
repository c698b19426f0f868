"""The learning rules of scalar maps, by name."""

from equiquant.scalar.rules.auto import AutoMer
from equiquant.scalar.rules.mer import Mer
from equiquant.scalar.rules.mer_basic import MerBasic
from equiquant.scalar.rules.mer_fast import MerFast
from equiquant.scalar.rules.rule import Rule
from equiquant_api.checks import check_choice
from equiquant_api.options import ScalarOptions

RULES: dict[str, type[Rule]] = {
    "mer": Mer,
    "mer-basic": MerBasic,
    "mer-fast": MerFast,
}


def rule_for(options: ScalarOptions) -> type[Rule]:
    """The class that learns each channel of a map with these options."""
    rule = RULES[check_choice("rule", options.rule, RULES)]
    return AutoMer if rule is Mer and options.half_life == "auto" else rule
