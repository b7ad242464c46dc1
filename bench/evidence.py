"""python -m bench.evidence: the tables of docs/evidence.md."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import typer
from scipy import stats

import gpugauss
from bench import installed
from bench.harness import rng
from bench.peers import default_rng
from gpugauss._backends import devices
from gpugauss._check import survey, verdict
from gpugauss._check.chunks import Chunk
from gpugauss._check.hypothesis import Rounding
from gpugauss._cli import options
from gpugauss._draw import arrays
from gpugauss._util import dtypes

Draw = Callable[[int], Any]  # gives the next so many samples

# The shape of a check's samples, their dtype, and the number of seeds.
TRIALS = (
    ((10,), "float64", 5000),
    ((2, 3, 2), "float64", 5000),
    ((100,), "float32", 5000),
    ((25, 4), "float32", 5000),
    ((10, 10, 10), "float16", 10_000),
    ((2, 5000), "bfloat16", 5000),
    ((1000, 100), "float64", 5000),
    ((10**6,), "float32", 5000),
    ((10**4, 10**3), "bfloat16", 1000),
    ((10**8,), "float32", 100),
)

app = typer.Typer(add_completion=False, rich_markup_mode=None)


def _generator(device: str, dtype: str) -> Draw:
    if dtype not in ("float32", "float64"):
        raise installed.Absent(f"it draws no {dtype}")
    return functools.partial(default_rng(device).standard_normal, dtype=dtype)


def _torch(device: str, dtype: str) -> Draw:
    torch = installed.torch_on(device)
    torch.manual_seed(1)
    return functools.partial(torch.randn, dtype=getattr(torch, dtype), device=device)


def _jax(device: str, dtype: str) -> Draw:
    jax, place = installed.jax_on(device)
    key, calls = jax.device_put(jax.random.key(1), place), itertools.count()

    def draw(count: int) -> Any:
        fresh = jax.random.fold_in(key, next(calls))
        return jax.random.normal(fresh, (count,), dtype).block_until_ready()

    return draw


def report_on(draw: Draw, device: str, dtype: str, count: int) -> gpugauss.Report:
    """Check one run of another library's samples, which need not fit in memory."""
    backend, most = devices.backend(device), 1 << (22 if device == "cpu" else 27)

    def chunks() -> Iterator[Chunk]:
        for start in range(0, count, most):
            borrowed = arrays.borrow(draw(min(most, count - start)), "samples", backend)
            assert borrowed is not None
            backend.wait()  # The other library may work on another stream, and reuse the memory.
            yield Chunk(borrowed.array)
            backend.wait()

    hypothesis = survey.hypothesis_for(0, 1, Rounding(np.dtype(dtype)))
    return verdict.judge(survey.of_chunks(chunks(), hypothesis, backend, lambda _: None))


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _print_heading(*cells: str) -> None:
    _print_row(*cells)
    print("|---" * len(cells) + "|")


def _print_report(name: str, report: gpugauss.Report) -> None:
    tails = (report[f"past {sigmas} sigma"] for sigmas in (5, 6, 7))
    _print_row(
        name,
        *(f"{report[test].p_value:.2g}" for test in ("Kolmogorov-Smirnov", "chi-squared")),
        *(f"{tail.observed:,} ({tail.expected:,.1f})" for tail in tails),
        f"{report['exact zeros'].observed:,}",
        "pass" if report.passed else f"fail: {', '.join(report.failures)}",
    )


@app.command()
def peers(samples: str = "2^32", dtype: str = "float32", device: str = "auto") -> None:
    """Put our methods and each installed peer through the same check, with seed 1."""
    count, device = options.count(samples, "--samples"), devices.backend(device).name
    module = "NumPy" if device == "cpu" else "CuPy"
    _print_heading("Sampler", "KS p", "χ² p", "Past 5σ", "Past 6σ", "Past 7σ", "Zeros", "Verdict")
    for method in "box-muller", "inverse-cdf":
        lazy = rng(device).lazy_normal(size=count, dtype=dtypes.named(dtype), method=method)
        _print_report(f"gpugauss `{method}`", gpugauss.check(lazy))
    for name, make in (module, _generator), ("PyTorch", _torch), ("JAX", _jax):
        try:
            draw = make(device, dtype)
        except installed.Absent as reason:
            typer.echo(f"{name} is left out: {reason}", err=True)
        else:
            _print_report(name, report_on(draw, device, dtype, count))


@app.command()
def calibration(share: float = 1.0, device: str = "auto") -> None:
    """Count the false alarms on our own samples. --share scales the number of seeds."""
    _print_heading("Samples", "dtype", "Seeds", "False alarms")
    seeds, checks, alarms = itertools.count(), 0, 0
    for shape, dtype, full in TRIALS:
        used = list(itertools.islice(seeds, round(full * share)))
        lazies = (
            rng(device, seed).lazy_normal(size=shape, dtype=dtypes.named(dtype)) for seed in used
        )
        failed = sum(not gpugauss.check(lazy).passed for lazy in lazies)
        _print_row(" × ".join(f"{extent:,}" for extent in shape), dtype, f"{len(used):,}", failed)
        checks, alarms = checks + len(used), alarms + failed
    bound = stats.binomtest(alarms, checks, alternative="less").proportion_ci().high
    print(
        f"\n{alarms} in {checks:,}: {alarms / checks:.5f}, and below {bound:.5f} at 95% confidence"
    )


if __name__ == "__main__":
    app()
