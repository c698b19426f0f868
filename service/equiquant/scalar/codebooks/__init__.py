"""From a distribution to its codebook.

Each objective chooses *cuts*: the ranks, from 0 to 1, at which cells meet. `cells` turns cuts into thresholds. Kernels
take a distribution as its `knots` and `ranks`.
"""

from weakref import WeakKeyDictionary

from equiquant.checkpoints import checkpoint
from equiquant.distribution import Distribution
from equiquant.scalar.codebooks.distortion import distortion_cells
from equiquant.scalar.codebooks.entropy import entropy_cells
from equiquant_api.checks import Objective
from equiquant_api.codebooks import ScalarCodebook

CELLS = {"entropy": entropy_cells, "distortion": distortion_cells}

# A distribution remembers this many codebooks, so that asking for every number of levels fills no memory.
MOST_REMEMBERED = 8

_made: WeakKeyDictionary[Distribution, dict[tuple[int, Objective], ScalarCodebook]] = WeakKeyDictionary()


def codebook_of(distribution: Distribution, levels: int, objective: Objective) -> ScalarCodebook:
    """The best codebook of up to `levels` cells. It is remembered for as long as the distribution lives."""
    books = _made.setdefault(distribution, {})
    book = books.get((levels, objective))
    if book is None:
        checkpoint()
        if len(books) >= MOST_REMEMBERED:
            books.clear()
        cells = CELLS[objective](distribution.knots, distribution.ranks, float(distribution.count), levels)
        book = books[levels, objective] = ScalarCodebook(*cells)
    return book
