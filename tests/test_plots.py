import io

import numpy as np
import pytest
from PIL import Image

from equiquant import InvalidArgument, ScalarMap, VectorMap, plots
from equiquant.vector.lattice import links

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning", "ignore:.*deprecated.*use")


def drawn(model, *columns, **options):
    figure = plots.plot(model, columns or None, **options)
    assert np.ptp(np.asarray(Image.open(io.BytesIO(plots.render(figure, dpi=40))))) > 0
    return figure


def test_three_densities_and_their_thresholds(rng):
    model = ScalarMap(8)
    model.update(rng.uniform(0, 5, 20_000) + rng.normal(size=20_000))
    model.update(rng.normal(size=20_000), "noise")
    curves, cuts = drawn(model).axes
    assert [line.get_label() for line in curves.lines] == ["observed", "noise", "clean"]
    for line, ticks in zip(curves.lines, cuts.collections, strict=True):
        x, density = line.get_data()
        np.testing.assert_array_equal(density, model.density(x, line.get_label()))
        assert [tick[0, 0] for tick in ticks.get_segments()] == model.codebook(line.get_label()).thresholds.tolist()


def test_heavy_tails_get_an_axis_on_which_the_area_is_still_one(rng):
    model = ScalarMap()
    model.update(rng.lognormal(3, 2, 50_000))
    curves = drawn(model).axes[0]
    x, density = curves.lines[0].get_data()
    assert curves.get_xscale() == "asinh"
    assert np.trapezoid(density, np.arcsinh(x / curves.xaxis.get_transform().linear_width)) == pytest.approx(1, 0.03)
    assert "noise" in curves.get_title("left")


@pytest.mark.parametrize("sigma", [0.02, 1, 3, 9])
def test_gaussian_noise_has_one_hump_on_that_axis(rng, sigma):
    model = ScalarMap()
    model.update(sigma * rng.lognormal(3, 2, 200_000))
    model.update(rng.normal(0, sigma, 200_000), "noise")
    curves = drawn(model, method="shortcut").axes[0]
    x, density = curves.lines[1].get_data()
    assert curves.get_xscale() == "asinh"
    assert np.interp(0, x, density) > 0.95 * density.max()


def test_a_waveform_has_its_spectra(rng):
    model, seconds = ScalarMap(sample_rate=8000), np.arange(80_000) / 8000
    assert drawn(model).axes[2].texts[0].get_text() == "Nothing has looked like noise yet."
    model.update(np.sin(2 * np.pi * 1000 * seconds) * (seconds % 2 > 1) + rng.normal(0, 0.2, len(seconds)))
    signal, noise = drawn(model).axes[2].lines
    assert signal.get_xdata()[signal.get_ydata().argmax()] == 1000
    assert np.median(noise.get_ydata()) == pytest.approx(10 * np.log10(0.2**2 / 4000), abs=1)


def test_repeated_values_are_drawn_as_spikes():
    model = ScalarMap()
    model.update([0] * 70 + [1] * 30)
    curves, _, spikes = drawn(model).axes
    assert not curves.lines[0].get_ydata().any()
    np.testing.assert_allclose(spikes.collections[0].get_segments(), [[[0, 0], [0, 0.7]], [[1, 0], [1, 0.3]]])


@pytest.mark.parametrize("samples", [[], [0], [7e20] * 9, [0, 1] * 50, [0] * 99 + [1e9], [1e-30, 2e-30, 5e-30]])
def test_odd_samples_are_drawn(samples):
    model = ScalarMap()
    model.update(samples)
    low, high = drawn(model).axes[0].get_xlim()
    assert all(low <= sample <= high for sample in samples)


def test_names_are_not_read_as_mathematics(rng):
    model = ScalarMap(columns=["a", r"$\nonsense{$", "c"])
    model.update(rng.normal(size=(99, 3)))
    assert drawn(model, 1, title=r"$\frac$").axes[1].get_xlabel() == r"$\nonsense{$"
    assert len(drawn(model).axes) == 6


def units_in(axes, source="observed"):
    (points,) = [each.get_offsets() for each in axes.collections if each.get_label() == source]
    return points


@pytest.mark.parametrize(("dim", "shape"), [(1, (5,)), (2, (4, 3)), (5, (2, 3, 4)), (3, (1,))])
def test_lattice_and_u_matrix(rng, dim, shape):
    model = VectorMap(dim, shape)
    assert not drawn(model).axes
    model.update(rng.normal(size=(500, dim)))
    lattice, gaps = drawn(model).axes[:2]
    assert sorted(gaps.images[0].get_array().compressed()) == sorted(model.report().u_matrix.ravel())
    if dim == 2:
        np.testing.assert_array_equal(units_in(lattice), model.codebook().values)
        assert len(lattice.collections[1].get_segments()) == 4 + 3
    with pytest.raises(InvalidArgument, match="scalar"):
        plots.plot(model, scale="asinh")


def test_many_dimensions_are_seen_from_their_widest_side(rng):
    model = VectorMap(6, (30,), "kmeans")
    model.update(rng.normal(size=(3000, 6)) * [1, 1, 1, 20, 1, 7])
    points, units = units_in(drawn(model).axes[0]), model.codebook().values
    np.testing.assert_allclose(points.var(axis=0), np.linalg.eigvalsh(np.cov(units.T, ddof=0))[:-3:-1], 1e-6)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("rule", ["dsom", "balanced"])
def test_clean_units_stand_beside_the_observed_on_the_same_axes(rng, dim, rule):
    model = VectorMap(dim, (3, 2), rule)
    model.update(rng.normal(size=(2000, dim)), "noise")
    assert len(units_in(drawn(model).axes[0], "noise")) == 6
    model.update(rng.normal(0, 3, (2000, dim)))
    observed, clean = drawn(model).axes[:2]
    assert (observed.get_xlim(), observed.get_ylim()) == (clean.get_xlim(), clean.get_ylim())
    if dim < 3:
        np.testing.assert_array_equal(units_in(clean, "clean")[:, :dim], model.codebook("clean").values)


def test_component_planes(rng):
    def planes(*columns):
        images = {axes.get_title(): axes.images[0].get_array() for axes in drawn(model, *columns).axes if axes.images}
        return {title: image for title, image in images.items() if len(title) == 1}

    model = VectorMap(columns=list("abcdefgh"), shape=(3, 4))
    model.update(rng.normal(size=(500, 8)))
    assert list(planes()) == list("abcdef")
    chosen = planes("h", 2)
    assert list(chosen) == ["h", "c"]
    np.testing.assert_array_equal(chosen["h"], model.codebook().values[:, 7].reshape(3, 4))
    with pytest.raises(InvalidArgument, match="no column 8"):
        plots.plot(model, [8])


def test_a_hexagonal_lattice_has_all_its_links_and_six_sided_cells(rng):
    model = VectorMap(2, (5, 4), "som", topology="hexagonal")
    model.update(rng.normal(size=(500, 2)))
    lattice, gaps = drawn(model).axes[:2]
    lines = [model.quantize(line).codes for line in lattice.collections[1].get_segments()]
    pairs = [pair for line in lines for pair in np.column_stack([line[:-1], line[1:]]).tolist()]
    assert sorted(pairs) == sorted(links((5, 4), "hexagonal").tolist())
    np.testing.assert_array_equal(gaps.collections[0].get_array(), model.report().u_matrix.ravel())
    assert len(np.unique(gaps.collections[0].get_paths()[0].vertices, axis=0)) == 6
