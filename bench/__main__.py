"""python -m bench"""

import importlib
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

import gpugauss
from bench import fills, harness, report, results
from bench.harness import Limit, Race, Setup
from bench.results import Results, Row
from bench.verify import verify

GROUPS = (
    "fills",
    "calls",
    "simulations",
    "in_kernel",
    "cpu",
    "in_numba",
    "in_jax",
    "family",
    "paths",
    "motion",
    "scale",
    "quality",
    "commands",
    "in_torch",  # It is last, since override() slows PyTorch's own small draws from then on.
)


def measure(
    setup: Setup, groups: list[str], is_wanted: Callable[[Race | Limit], object]
) -> Iterator[Row]:
    for device in setup.devices() if groups != ["calls"] else ():  # Its launches may be idle.
        verify(device, fills.full_size(setup, device))
    for group in groups:
        for case in filter(is_wanted, importlib.import_module(f"bench.{group}").cases(setup)):
            typer.echo(f"{case.device}: {case.name}", err=True)
            is_race = isinstance(case, Race)
            yield harness.run_race(case, setup) if is_race else harness.run_limit(case)


def main(
    groups: Annotated[
        list[str] | None, typer.Argument(help=f"Some of: {' '.join(GROUPS)}.")
    ] = None,
    only: Annotated[str, typer.Option(help="Run rows whose 'device: name' matches this.")] = "",
    json_path: Annotated[
        Path | None, typer.Option("--json", help="Add each row to this machine's file.")
    ] = None,
    resume: Annotated[bool, typer.Option(help="Skip the rows that the file has.")] = False,
    commit: Annotated[str, typer.Option(help="Name the code. The default is from git.")] = "",
    shrink: Annotated[int, typer.Option(help="Divide sizes by 2^SHRINK, as a trial.")] = 0,
    rounds: Annotated[
        int, typer.Option(min=0, help="On one core, take the best CPU time of ROUNDS turns.")
    ] = 0,
) -> None:
    """Verify the output, then time the public API beside whichever peers are installed."""
    if unknown := set(groups or ()) - set(GROUPS):
        raise typer.BadParameter(f"there is no group {unknown.pop()!r}")
    saved, machine = Results(json_path), results.this_machine()
    title = saved.title if saved.machine else None
    saved.machine, commit = machine, commit or results.current_commit()
    if title not in (None, saved.title):
        raise typer.BadParameter(f"{json_path} holds the figures of {title}, not {saved.title}")

    def is_wanted(case: Race | Limit) -> object:
        key = results.setting(machine, case.device), case.name, getattr(case, "samples", None)
        return not (resume and key in saved.rows) and re.search(only, f"{case.device}: {case.name}")

    rows = []
    try:
        with tempfile.TemporaryDirectory() as folder:
            has_gpu = gpugauss.default_rng().device != "cpu"
            has_cpu = not only.startswith("^cuda")
            setup = Setup(has_gpu, Path(folder), shrink, has_cpu, rounds)
            for row in measure(setup, groups or list(GROUPS), is_wanted):
                rows.append(row)
                setting = results.setting(machine, row["device"])
                saved.add({"setting": setting, "commit": commit, **row})
    finally:  # A run that is cut short still shows what it has measured.
        print(report.tables(sorted(rows, key=lambda row: row.get("ratio") or math.inf)))
    races = [row for row in rows if "peers" in row]
    for name, why in {peer for race in races for peer in race["absent"].items()}:
        print(f"Left out in places: {name} ({why})")
    failures = [(race, *peer) for race in races for peer in race["failed"].items()]
    for race, name, trace in failures:
        typer.echo(f"{name} failed in {race['device']}: {race['name']}\n{trace}", err=True)
    if failures:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
