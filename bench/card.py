"""python -m bench.card FOLDER: run all that needs a GPU, the most important first.

Each result is saved in FOLDER as it comes. Run the command again to go on where it stopped.
"""

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from bench import card_tests, installed, results
from bench.__main__ import GROUPS
from bench.installed import Absent
from gpugauss._backends import devices

ROOT = Path(__file__).parents[1]
PACKAGES = (
    *("pytest", "xdist", "hypothesis", "mpmath", "matplotlib", "numba", "numba_cuda", "torch"),
    *("jax", "dask", "distributed", "torchsde", "diffusers", "transformers"),
)
HEADLINES = "(b?float(16|32|64)|noise in place|truncated to ±2σ|64 seeds .*|in a kernel, .*)$"
SWEPT = "^float32, 1073741824", "^float64,", "^bfloat16,", "^noise in place,", "^a scale for each"
_SANITIZER = "compute-sanitizer --target-processes all --report-api-errors no --error-exitcode 1"
# These launch each kind of kernel, in each layout. The sanitizer is too slow for all of the tests.
_SANITIZED = "tests/distributions/test_contract.py tests/test_brownian.py tests/test_lazy.py"
_SANITIZER_ERROR = b"========= Invalid"
_NO_TESTS_LEFT = 5  # pytest's exit status


class Step(NamedTuple):
    name: str
    command: list[str]
    record: Path | None = None  # of tests' outcomes


def _steps(folder: Path, commit: str, is_rehearsal: bool) -> Iterator[Step]:
    python = [sys.executable, "-m"]
    shrink = ["--shrink", "18"] if is_rehearsal else []

    def tests(name: str, launcher: str, chosen: str) -> Step:
        record = folder / f"{name}.txt"
        workers = "0" if is_rehearsal else "8"
        options = f"pytest -q -m gpu -n {workers} -p bench.card_tests {chosen}".split()
        return Step(name, [*launcher.split(), *python, *options, f"--record={record}"], record)

    def rows(name: str, groups: str, only: str) -> Step:
        saving = ["--json", str(folder / "results.json"), "--resume", "--commit", commit]
        options = [*groups.split(), "--only", f"^cuda: {only}", *saving, *shrink]
        return Step(name, [*python, "bench", *options])

    few = "tests/sequence/test_stream.py"
    yield tests("tests", "", few if is_rehearsal else "")
    yield rows("headlines", "fills simulations in_kernel family", HEADLINES)
    if is_rehearsal:  # Without its pool, the software GPU checks each access too.
        yield tests("sanitizer", "env SOFTGPU_POOL=0", few)
    else:
        yield tests("sanitizer", _SANITIZER, _SANITIZED)
    for group in GROUPS:
        yield rows(f"rows of {group}", group, "")
    samples = "2^16" if is_rehearsal else "2^40"
    yield Step("samplers", [*python, "bench.evidence", "peers", "--samples", samples])
    for pattern in SWEPT[1:2] if is_rehearsal else SWEPT:
        yield Step(f"sweep of {pattern}", [*python, "bench.tune", pattern, *shrink])


def missing() -> Iterator[str]:
    """Yield a message for each thing that some step would have to leave out."""
    for name in PACKAGES:
        if importlib.util.find_spec(name) is None:
            yield f"{name} is not installed"
    for find in installed.require_curand, installed.curand_options, installed.curanddx_options:
        try:
            find()
        except Absent as reason:
            yield str(reason)
    if not shutil.which("compute-sanitizer"):
        yield "compute-sanitizer is not on the PATH"


def _run(step: Step, log: Path, seconds: float) -> str | None:
    """Return "passed" or "failed", or None if the time ran out with no sign of a failure."""
    with log.open("a+b") as file:
        file.write(f"\n## {step.name}\n".encode())
        file.flush()
        start, status = file.tell(), None
        if not shutil.which(step.command[0]):
            return "skipped"
        process = subprocess.Popen(
            step.command,
            cwd=ROOT,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if status is None:  # Its workers would keep the card busy.
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        file.seek(start)
        if _SANITIZER_ERROR in file.read():
            return "failed"
    if status is None:
        return None
    if step.record:
        outcomes = card_tests.outcomes(step.record).values()
        is_good = status in (0, _NO_TESTS_LEFT) and outcomes and "failed" not in outcomes
        return "passed" if is_good else "failed"
    return "failed" if status else "passed"


def _saved_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir() if path.name != "log.txt")


def run_steps(steps: list[Step], folder: Path, seconds: float) -> dict[str, str]:
    """Run the steps that have no verdict yet, for so many seconds. Return all verdicts so far."""
    path, deadline = folder / "verdicts.json", time.monotonic() + seconds
    verdicts: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}
    for place, step in enumerate(step for step in steps if step.name not in verdicts):
        before = _saved_bytes(folder)
        verdict = _run(step, folder / "log.txt", deadline - time.monotonic())
        # A step that saves nothing in a whole run would keep the later ones from ever starting.
        if verdict is None and place == 0 and _saved_bytes(folder) == before:
            verdict = "too slow"
        if verdict:
            verdicts[step.name] = verdict
            path.write_text(json.dumps(verdicts, indent=1))
        print(f"{step.name}: {verdict or 'stopped'}", flush=True)
        if time.monotonic() >= deadline:
            break
    return verdicts


def main(
    folder: Annotated[Path, typer.Argument(help="Where the results are kept.")],
    seconds: Annotated[float, typer.Option(min=1, help="Stop after this long.")] = 540,
    only: Annotated[str, typer.Option(help="Run the steps whose names match this.")] = "",
    commit: Annotated[str, typer.Option(help="Name the code. The default is from git.")] = "",
    allow_missing: Annotated[bool, typer.Option(help="Start even if a peer is missing.")] = False,
    rehearse: Annotated[bool, typer.Option(help="Use tiny sizes, for the software GPU.")] = False,
) -> None:
    """Run the tests, headline rows, sanitizer, other rows, sampler comparison and tuning sweep.

    The exit status is 0 if all have passed, 1 if one has not, 2 if nothing could start, and 3 if
    some are left for another run.
    """
    start = time.monotonic()
    try:
        devices.backend("cuda")
    except RuntimeError as error:
        raise typer.BadParameter(str(error)) from None
    if messages := sorted(set(missing())):
        print("Missing:", *messages, sep="\n  ", flush=True)
        if not (allow_missing or rehearse):
            raise typer.BadParameter("install what is missing, or give --allow-missing")
    folder.mkdir(parents=True, exist_ok=True)
    found = _steps(folder.resolve(), commit or results.current_commit(), rehearse)
    steps = [step for step in found if re.search(only, step.name)]
    verdicts = run_steps(steps, folder, start + seconds - time.monotonic())
    left = [step.name for step in steps if step.name not in verdicts]
    bad = [name for name, verdict in verdicts.items() if verdict not in ("passed", "skipped")]
    print(f"Not passed: {', '.join(bad) or 'none'}. Left to run: {', '.join(left) or 'none'}.")
    raise typer.Exit(1 if bad else 3 if left else 0)


if __name__ == "__main__":
    typer.run(main)
