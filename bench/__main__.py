"""python -m bench"""

import importlib
import json
import os
import platform
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import gpugauss
from bench import fills, harness, report
from bench.harness import Race, Setup
from bench.verify import verify
from gpugauss.cli.info import facts

GROUPS = ("fills", "simulations", "family", "scale", "quality", "commands")


def measure(setup: Setup, groups: list[str], only: str = "") -> dict[str, list[dict[str, Any]]]:
    for device in setup.devices():
        verify(device, fills.full_size(setup, device))
    results: dict[str, list[dict[str, Any]]] = {"races": [], "limits": []}
    for group in groups:
        for case in importlib.import_module(f"bench.{group}").cases(setup):
            label = f"{case.device}: {case.name}"
            if not re.search(only, label):
                continue
            typer.echo(label, err=True)
            if isinstance(case, Race):
                results["races"].append(harness.run_race(case, setup))
            else:
                results["limits"].append(harness.run_limit(case))
            if setup.gpu:
                harness.release_device_memory()
    return results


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
) -> None:
    """Verify the output, then time the public API beside whichever peers are installed."""
    if unknown := set(groups or ()) - set(GROUPS):
        raise typer.BadParameter(f"there is no group {unknown.pop()!r}")
    os.environ.setdefault(
        "XLA_PYTHON_CLIENT_PREALLOCATE", "false"
    )  # JAX would take 75% of the GPU.
    machine = facts()
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(gpugauss.default_rng().device != "cpu", Path(folder), shrink)
        results = measure(setup, groups or list(GROUPS), only)
    if json_path:
        json_path.write_text(json.dumps({"machine": machine, **results}, indent=1))
    console = Console(width=220)
    console.print(report.race_table(results["races"]), report.limit_table(results["limits"]))
    absent = {name: why for race in results["races"] for name, why in race["absent"].items()}
    for name, why in absent.items():
        print(f"Left out in places: {name} ({why})")
    if chart:
        processor = f"{platform.machine()} CPU, {machine['CPU threads']} cores, no GPU"
        report.chart(results["races"], machine.get("name", processor), chart)


if __name__ == "__main__":
    typer.run(main)
