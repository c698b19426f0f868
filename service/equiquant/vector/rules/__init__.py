"""The learning rules of vector maps, by name."""

from typing import Any

from equiquant.vector.rules.balanced.rule import Balanced
from equiquant.vector.rules.dsom import Dsom
from equiquant.vector.rules.kmeans.rule import KMeans
from equiquant.vector.rules.mer.rule import Mer
from equiquant.vector.rules.neural_field import NeuralField
from equiquant.vector.rules.neural_gas import NeuralGas
from equiquant.vector.rules.rule import Rule
from equiquant.vector.rules.som import Som
from equiquant_api.checks import check_choice
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import VectorOptions

RULES: dict[str, type[Rule[Any]]] = {
    "dsom": Dsom,
    "mer": Mer,
    "som": Som,
    "neural-gas": NeuralGas,
    "kmeans": KMeans,
    "balanced": Balanced,
    "neural-field": NeuralField,
}


def rule_for(options: VectorOptions) -> type[Rule[Any]]:
    """The rule that the options name. An option that only other rules take is refused with their names."""
    rule = RULES[check_choice("rule", options.rule, RULES)]
    for option in options.rule_options:
        takers = [name for name, other in RULES.items() if option in other.settings_type.model_fields]
        if takers and options.rule not in takers:
            raise InvalidArgument(f"{option} is not an option of the rule {options.rule}, only of {', '.join(takers)}")
    return rule
