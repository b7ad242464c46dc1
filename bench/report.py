"""Showing results, as Markdown tables and as a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bench.results import Row
from gpugauss._util import extras

_VERDICTS = {True: "", False: ", **missed**", None: "not measured"}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def rounded(number: float) -> str:
    """Return about three digits."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _target(target: dict[str, Any]) -> str:
    reached = "" if target["ratio"] is None else f"{target['ratio']:.2f}"
    return f"{target['least']:.3g}× {target['peer']}: {reached}{_VERDICTS[target['met']]}"


def _race(race: Row) -> list[str]:
    rates, peer = race["ours"], race["fastest_peer"]
    sustained = f" ({rounded(rates['sustained'] / 1e6)})" if "sustained" in rates else ""
    return [
        race["name"],
        f"{race['samples']:,}",
        rounded(rates["burst"] / 1e6) + sustained,
        peer or "",
        f"{race['ratio']:.2f}" if peer else "",
        "; ".join(map(_target, race["targets"])),
    ]


def _limit(limit: Row) -> list[str]:
    value, most = (f"{limit[key]:.3g} {limit['unit']}" for key in ("value", "most"))
    return [limit["name"], value + _VERDICTS[limit["met"]], most]


def tables(rows: Sequence[Row]) -> str:
    """Return the races and the limits of each device."""
    found = []
    for device, name in ("cuda", "GPU"), ("cpu", "CPU"):
        own = [row for row in rows if row["device"] == device]
        if races := [_race(row) for row in own if "peers" in row]:
            headings = "Samples", "Million per second", "Fastest peer", "Ratio"
            found.append(table([f"{name} job", *headings, "Targets, and what was reached"], races))
        if limits := [_limit(row) for row in own if "peers" not in row]:
            found.append(table([f"{name} quantity", "Measured", "At most"], limits))
    return "\n\n".join(found)


def chart(races: Sequence[Row], title: str, path: Path) -> None:
    """Draw the first float32 and float64 races: the plain fill, on the GPU if one was timed."""
    figure = extras.require("matplotlib.figure", "plot").Figure((8, 2.6), layout="constrained")
    for axes, dtype in zip(figure.subplots(1, 2), ("float32", "float64"), strict=True):
        race = next(race for race in races if race["name"] == dtype)
        rates = {"gpugauss": race["ours"], **race["peers"]}
        names = sorted(rates, key=lambda name: rates[name]["burst"])
        colours = ["#1f6fb2" if name == "gpugauss" else "#b0b6bd" for name in names]
        bars = axes.barh(names, [rates[name]["burst"] / 1e6 for name in names], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set(title=f"{dtype}, {race['samples']:,} a call", xlabel="million samples a second")
        axes.ticklabel_format(axis="x", style="plain")
        axes.locator_params(axis="x", nbins=4)
        axes.margins(x=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=110)
