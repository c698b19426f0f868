"""Find the share of cells that carry both of two stains, although autofluorescence makes others look as if they did.

python examples/double_positives.py

The cells are simulated, so that the true share is known. Fluorescence is on a linear scale, since it adds only there.
"""

import numpy as np

import equiquant

CELLS = 50_000
STAINS = ["CD4", "CD8"]
KINDS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])  # Which stains a cell carries,
SHARES = [0.45, 0.3, 0.22, 0.03]  # and how many cells are of that kind.
BRIGHTNESS = 300
GATE = 150


def autofluorescence(rng):
    """A large cell glows in both detectors."""
    sizes = rng.lognormal(0, 0.6, (CELLS, 1))
    return 80 * sizes * rng.lognormal(0, 0.2, (CELLS, 2))


def double_positive_share(cells):
    return np.mean(np.all(cells > GATE, axis=1))


def main():
    rng = np.random.default_rng(0)
    stains = BRIGHTNESS * rng.choice(KINDS, CELLS, p=SHARES) * rng.lognormal(0, 0.2, (CELLS, 2))
    stained = stains + autofluorescence(rng)
    control = autofluorescence(rng)

    cells = equiquant.VectorMap(shape=(16,), rule="kmeans", columns=STAINS)
    cells.update(stained)
    cells.update(control, channel="noise")

    shares = {
        "in truth": double_positive_share(stains),
        "as measured": double_positive_share(stained),
        "less the control's mean": double_positive_share(stained - control.mean(axis=0)),
        "from the clean source": double_positive_share(cells.sample(200_000, "clean", seed=0)),
    }
    for method, share in shares.items():
        print(f"double positives {method}: {share:.1%}")
    return shares


if __name__ == "__main__":
    main()
