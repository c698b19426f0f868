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

RULES: dict[str, type[Rule[Any]]] = {
    "dsom": Dsom,
    "mer": Mer,
    "som": Som,
    "neural-gas": NeuralGas,
    "kmeans": KMeans,
    "balanced": Balanced,
    "neural-field": NeuralField,
}
