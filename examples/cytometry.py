"""Find the distribution of a stain alone, at each dose, from stained cells and one unstained control.

python examples/cytometry.py CONTROL.csv STAINED.csv... [--plot STAIN.png]

Each file has a header and one column of fluorescence, on a linear scale: autofluorescence adds only there.
"""

import argparse
from pathlib import Path

import numpy as np

import equiquant

QUARTILES = [0.25, 0.5, 0.75]


def learn(control_path, stained_paths):
    """A map for each stained sample. All share the control as their noise, and no stain is negative."""
    control = equiquant.ScalarMap(levels=4)
    control.update(np.loadtxt(control_path, skiprows=1), channel="noise")
    models = {}
    for path in stained_paths:
        model = equiquant.ScalarMap(levels=4, clean_bounds=(0, None))
        model.copy_channel(control, "noise")
        model.update(np.loadtxt(path, skiprows=1))
        models[path.stem] = model
    return dict(sorted(models.items(), key=lambda item: item[1].quantiles(0.5)))


def describe(model):
    """One line on a sample: its measured median, and its stain's quartiles or why they cannot be had."""
    report = model.report()
    measured = f"measured median {model.quantiles(0.5):6.1f}"
    if report.not_ready:
        return f"{measured}; {report.not_ready}"
    low, median, high = model.quantiles(QUARTILES, "clean")
    return f"{measured}; stain's median {median:6.1f}, quartiles {low:5.1f} to {high:5.1f}; fit {report.fit:.3f}"


def plot(models, path):
    """Draw each sample's cumulative distribution, with and without its autofluorescence."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    x = np.geomspace(0.3, 2000, 400)
    for name, model in models.items():
        if not model.report().not_ready:
            (stain,) = axes.plot(x, model.cdf(x, "clean"), label=name)
            axes.plot(x, model.cdf(x), ":", color=stain.get_color())
    axes.set(
        xscale="log", xlabel="fluorescence", ylabel="share of cells", title="Stain alone, and as measured (dotted)"
    )
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("control", type=Path, help="unstained cells")
    parser.add_argument("stained", type=Path, nargs="+", help="stained cells, a file for each dose")
    parser.add_argument("--plot", type=Path, help="where to draw the distributions")
    arguments = parser.parse_args(words)

    models = learn(arguments.control, arguments.stained)
    for name, model in models.items():
        print(f"{name:12} {describe(model)}")
    if arguments.plot:
        plot(models, arguments.plot)
    return models


if __name__ == "__main__":
    main()
