import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from equiquant import Codebook, ScalarMap, from_bytes

# A few arbitrary floats, and how many samples to draw on and between them.
batches = st.tuples(st.lists(st.floats(), min_size=1, max_size=8), st.sampled_from([1, 9, 600, 5000]), st.booleans())


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.lists(batches, min_size=1, max_size=4),
    st.sampled_from([2, 5, 300]),
    st.sampled_from([{}, {"half_life": 0.5}, {"half_life": 400}, {"rule": "mer-basic"}, {"rule": "mer-fast"}]),
    st.booleans(),
)
def test_any_floats_give_a_sound_map(stream, levels, options, by_merging):
    rng, model = np.random.default_rng(0), ScalarMap(levels, **options)
    model.update([0.0])
    for values, size, between in stream:
        x = rng.choice(values, size)
        with np.errstate(all="ignore"):
            x = x * rng.random(size) if between else x
        receiver = ScalarMap(levels, **options) if by_merging and "rule" not in options else model
        assert receiver.update(x).learned == np.isfinite(x).sum()
        if receiver is not model:
            model.merge(receiver)

    model = from_bytes(model.to_bytes())
    quantiles = model.quantiles(np.linspace(0, 1, 50))
    assert np.isfinite(quantiles).all()
    assert (quantiles[1:] >= quantiles[:-1]).all()
    assert (model.density(quantiles) >= 0).all()
    for objective in ("entropy", "distortion"):
        result = model.quantize(x, objective=objective)
        book = Codebook.from_json(result.codebooks[0].to_json())
        assert np.array_equal(result.codes, book.quantize(x))
        assert book.quantize(book.values).tolist() == list(range(len(book)))
        assert book.probabilities.min() > 0
        assert abs(book.probabilities.sum() - 1) < 1e-9
