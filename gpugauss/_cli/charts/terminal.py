"""A histogram in plain text."""

import numpy as np
from scipy import special

from gpugauss._cli.charts.curves import Curves

_REACH, _WIDTH = 4, 0.25
_MARGIN = 18  # columns that the labels take


def histogram(curves: Curves, title: str, columns: int) -> str:
    """Return a bar for each quarter sigma, with a mark at the normal distribution's value."""
    edges, density = curves.histogram(_REACH, _WIDTH)
    normal = np.diff(special.ndtr(edges)) / np.diff(edges)
    stretch = (max(min(columns, 100), 40) - _MARGIN) / max(density.max(), normal.max())
    lines = [f"{title}: {curves.samples:,} samples (#) and the normal distribution (|), in sigmas"]
    for low, high, ours, theirs in zip(edges, edges[1:], density, normal, strict=False):
        mark = round(theirs * stretch)
        bar = ("#" * round(ours * stretch)).ljust(mark + 1)
        ends = (f"{round(end, 2) + 0.0:5.2f}" for end in (low, high))
        lines.append(f"{' to '.join(ends)}  {bar[:mark]}|{bar[mark + 1 :]}")
    outside = curves.samples * (1 - (density * np.diff(edges)).sum())
    normally = curves.samples * (special.ndtr(edges[0]) + special.ndtr(-edges[-1]))
    lines.append(
        f"Further out: {abs(outside):,.0f}, where the normal distribution gives {normally:,.1f}"
    )
    return "\n".join(lines)
