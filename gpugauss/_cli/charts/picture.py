"""The histogram, the Q-Q plot and the tails, by Matplotlib."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import special, stats

from gpugauss._check.tally import SIGMAS
from gpugauss._cli.charts.curves import Curves
from gpugauss._util import extras

FORMATS = ("png", "svg", "pdf")
_NORMAL = {"color": "black", "linewidth": 1, "linestyle": "--", "zorder": 3}
_SCORE = "(x − loc) / scale"


def checked_format(path: Path) -> str:
    """Return the image format for a path, or raise if it cannot be drawn.

    Call this before any long computation.
    """
    form = path.suffix.lower().removeprefix(".")
    if form not in FORMATS:
        known = ", ".join(f".{each}" for each in FORMATS)
        raise ValueError(f"the picture's suffix must be one of {known}, not {path.suffix!r}")
    extras.require("matplotlib", "plot")
    return form


def _histograms(axes: Any, series: dict[str, Curves], samples: int) -> None:
    width = 2.0 ** -np.clip(round(np.log2(samples) / 3) - 2, 1, 4)
    for label, curves in series.items():
        edges, density = curves.histogram(4.5, width)
        style = {"fill": True, "alpha": 0.6} if len(series) == 1 else {"linewidth": 1.5}
        axes.stairs(density, edges, label=label, **style)
    z = np.linspace(-4.5, 4.5, 400)
    axes.plot(z, stats.norm.pdf(z), label="normal", **_NORMAL)
    axes.set(title="Histogram", xlabel=_SCORE, ylabel="density", xlim=(-4.5, 4.5))


def _quantiles(axes: Any, series: dict[str, Curves], reach: float) -> None:
    for curves in series.values():
        axes.plot(*curves.quantiles(), "-" if curves.points is None else ".")
    axes.plot([-reach, reach], [-reach, reach], **_NORMAL)
    axes.set(title="Q–Q plot", xlabel="normal quantile", ylabel="sample quantile")


def _tails(axes: Any, series: dict[str, Curves], reach: float, samples: int) -> None:
    for curves in series.values():
        axes.plot(curves.edges, curves.tails())
    z = np.linspace(-reach, reach, 401)
    axes.plot(z, special.ndtr(-abs(z)), **_NORMAL)
    axes.set(title="Tails", xlabel=_SCORE, ylabel="fraction of samples further out")
    axes.set(xlim=(-reach, reach), ylim=(0.3 / samples, 1), yscale="log")


def draw(series: dict[str, Curves], title: str) -> Any:
    """Return a figure with a curve for each label. The title is shown as it is written."""
    figure = extras.require("matplotlib.figure", "plot").Figure((12, 4.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    samples = max(curves.samples for curves in series.values())
    furthest = max(abs(each.edges[each.tails() > 0]).max(initial=0) for each in series.values())
    reach = min(max(furthest, -special.ndtri(0.3 / samples)) + 0.3, SIGMAS)
    _histograms(left, series, samples)
    _quantiles(middle, series, reach)
    _tails(right, series, reach, samples)
    for axes in left, middle, right:
        axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=min(len(series) + 1, 6), frameon=False)
    remarks = filter(None, (curves.remark for curves in series.values()))
    heading = "\n".join([f"{title}: {samples:,} samples", *remarks])
    figure.suptitle(heading, parse_math=False, usetex=False)
    return figure


def write(series: dict[str, Curves], title: str, file: BinaryIO, form: str) -> None:
    draw(series, title).savefig(file, format=form, dpi=100)
