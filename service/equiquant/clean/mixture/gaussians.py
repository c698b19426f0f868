"""A mixture of Gaussians, and the ways to make one from another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from equiquant_api.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    """(components), which sum to 1."""
    means: Floats
    """(components, dim)."""
    covariances: Floats
    """(components, dim, dim). They may be singular."""

    @classmethod
    def single(cls, mean: Floats, covariance: Floats) -> Self:
        return cls(np.ones(1), mean[None], covariance[None])

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return int(self.means.shape[1])

    def plus(self, other: "Mixture") -> "Mixture":
        """The distribution of the sum of a row from each. It has a component for each pair, `other`'s innermost."""
        return Mixture(
            np.outer(self.weights, other.weights).ravel(),
            (self.means[:, None] + other.means).reshape(-1, self.dim),
            (self.covariances[:, None] + other.covariances).reshape(-1, self.dim, self.dim),
        )

    def widened(self, variance: float) -> "Mixture":
        """With this much more variance along every axis."""
        return Mixture(self.weights, self.means, self.covariances + variance * np.eye(self.dim))

    def mapped(self, matrix: Floats, shift: Floats) -> "Mixture":
        """The distribution of `row @ matrix + shift`."""
        return Mixture(self.weights, self.means @ matrix + shift, matrix.T @ self.covariances @ matrix)

    def select(self, chosen: Array) -> "Mixture":
        """Some of the components, with the weights that they have here."""
        return Mixture(self.weights[chosen], self.means[chosen], self.covariances[chosen])

    def joined(self, other: "Mixture") -> "Mixture":
        """The components of both, with the weights that they have."""
        return Mixture(
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
        )

    def merged(self, first: Array, second: Array) -> "Mixture":
        """For each pair of components, the one that has their weight, mean and covariance."""
        weights = self.weights[first] + self.weights[second]
        share = (self.weights[second] / weights)[:, None, None]
        gaps = self.means[second] - self.means[first]
        within = (1 - share) * self.covariances[first] + share * self.covariances[second]
        return Mixture(weights, self.means[first] + share[:, 0] * gaps, within + share * (1 - share) * outer(gaps))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        components = random.choice(len(self), count, p=self.weights / self.weights.sum())
        roots = with_eigenvalues(self.covariances, lambda variances: np.sqrt(variances.clip(0)))
        rows = random.standard_normal((count, self.dim))
        for component, (mean, root) in enumerate(zip(self.means, roots, strict=True)):
            own = np.flatnonzero(components == component)
            rows[own] = mean + rows[own] @ root
        return rows


def outer(vectors: Floats) -> Floats:
    """Each vector's outer product with itself."""
    return vectors[..., :, None] * vectors[..., None, :]


def with_eigenvalues(matrices: Floats, change: Callable[[Floats], Floats]) -> Floats:
    """Symmetric matrices with the same eigenvectors, and changed eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray((vectors * change(values)[..., None, :]) @ vectors.mT)
