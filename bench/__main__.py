"""python -m bench"""

import importlib
import json
import platform
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import gpugauss
from bench import fills, harness, report
from bench.harness import Race, Setup
from bench.verify import verify
from gpugauss._cli.info import facts

GROUPS = (
    "fills",
    "calls",
    "simulations",
    "in_kernel",
    "cpu",
    "in_numba",
    "family",
    "paths",
    "motion",
    "scale",
    "quality",
    "commands",
    "in_torch",  # It is last, since override() slows PyTorch's own small draws from then on.
)


def measure(setup: Setup, groups: list[str], only: str = "") -> Iterator[dict[str, Any]]:
    for device in setup.devices() if groups != ["calls"] else ():  # Its launches may be idle.
        verify(device, fills.full_size(setup, device))
    for group in groups:
        for case in importlib.import_module(f"bench.{group}").cases(setup):
            label = f"{case.device}: {case.name}"
            if not re.search(only, label):
                continue
            typer.echo(label, err=True)
            is_race = isinstance(case, Race)
            yield harness.run_race(case, setup) if is_race else harness.run_limit(case)


def main(
    groups: Annotated[
        list[str] | None, typer.Argument(help=f"Some of: {' '.join(GROUPS)}.")
    ] = None,
    only: Annotated[str, typer.Option(help="Run rows whose 'device: name' matches this.")] = "",
    json_path: Annotated[
        Path | None, typer.Option("--json", help="Write every figure here.")
    ] = None,
    chart: Annotated[
        Path | None, typer.Option(help="Draw the plain fills to this picture.")
    ] = None,
    shrink: Annotated[int, typer.Option(help="Divide sizes by 2^SHRINK, as a trial.")] = 0,
    rounds: Annotated[
        int, typer.Option(min=0, help="On one core, take the best CPU time of ROUNDS turns.")
    ] = 0,
) -> None:
    """Verify the output, then time the public API beside whichever peers are installed."""
    if unknown := set(groups or ()) - set(GROUPS):
        raise typer.BadParameter(f"there is no group {unknown.pop()!r}")
    machine = facts()
    rows: list[dict[str, Any]] = []
    try:
        with tempfile.TemporaryDirectory() as folder:
            has_gpu = gpugauss.default_rng().device != "cpu"
            setup = Setup(has_gpu, Path(folder), shrink, rounds=rounds)
            rows.extend(measure(setup, groups or list(GROUPS), only))
    finally:  # A run that is cut short still shows what it has measured.
        races = [row for row in rows if "peers" in row]
        limits = [row for row in rows if "peers" not in row]
        if json_path:
            figures = {"machine": machine, "races": races, "limits": limits}
            json_path.write_text(json.dumps(figures, indent=1))
        Console(width=220).print(report.race_table(races), report.limit_table(limits))
    for name, why in {peer for race in races for peer in race["absent"].items()}:
        print(f"Left out in places: {name} ({why})")
    if chart:
        processor = f"{platform.machine()} CPU, {machine['CPU threads']} cores, no GPU"
        report.chart(races, machine.get("name", processor), chart)
    failures = [(race, *peer) for race in races for peer in race["failed"].items()]
    for race, name, trace in failures:
        typer.echo(f"{name} failed in {race['device']}: {race['name']}\n{trace}", err=True)
    if failures:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
