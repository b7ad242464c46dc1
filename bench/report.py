"""Showing results: as tables, worst ratio first, and as a chart."""

from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from gpugauss._util import extras

Results = list[dict[str, Any]]
_VERDICTS = {True: "met", False: "MISSED", None: "not measured"}


def _rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate / 1e6:,.{0 if rate > 1e8 else 1}f}"


def _target(target: dict[str, Any]) -> str:
    reached = "" if target["ratio"] is None else f" ({target['ratio']:.2f})"
    return f"{target['least']:.3g}× {target['peer']}: {_VERDICTS[target['met']]}{reached}"


def race_table(races: Results) -> Table:
    headings = [
        "Job",
        "Device",
        "Samples",
        "M/s",
        "Sustained",
        "Fastest peer",
        "Its M/s",
        "Ratio",
        "Targets",
    ]
    table = Table(*headings, box=box.MARKDOWN)
    for race in sorted(races, key=lambda race: race["ratio"] or float("inf")):
        peer = race["fastest_peer"]
        cells = (
            race["name"],
            race["device"],
            f"{race['samples']:,}",
            _rate(race["ours"]["burst"]),
            _rate(race["ours"].get("sustained")),
            peer or "",
            _rate(race["peers"][peer]["burst"]) if peer else "",
            f"{race['ratio']:.2f}" if peer else "",
            "; ".join(map(_target, race["targets"])),
        )
        table.add_row(*map(Text, cells))
    return table


def limit_table(limits: Results) -> Table:
    table = Table("Quantity", "Device", "Measured", "At most", "Verdict", box=box.MARKDOWN)
    for limit in limits:
        amounts = (f"{limit[key]:.3g} {limit['unit']}" for key in ("value", "most"))
        table.add_row(limit["name"], limit["device"], *amounts, _VERDICTS[limit["met"]])
    return table


def chart(races: Results, title: str, path: Path) -> None:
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
