"""python -m bench.evidence: the tables of docs/quality.md."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import typer
from scipy import stats

import gpugauss
from bench.harness import library, rng
from gpugauss import arrays, devices
from gpugauss.cli import options
from gpugauss.quality import survey, verdict
from gpugauss.quality.rounding import Rounding

Draw = Callable[[int], Any]  # gives the next so many samples

# Samples in a check, their dtype, and the number of seeds.
TRIALS = (
    (10, "float64", 10_000),
    (100, "float32", 10_000),
    (10**3, "float16", 10_000),
    (10**4, "bfloat16", 5000),
    (10**5, "float64", 5000),
    (10**6, "float32", 5000),
    (10**7, "bfloat16", 1000),
    (10**8, "float32", 100),
)

app = typer.Typer(add_completion=False, rich_markup_mode=None)


def _generator(module: str, dtype: str) -> Draw:
    return functools.partial(library(module).random.default_rng(1).standard_normal, dtype=dtype)


def _torch(device: str, dtype: str) -> Draw:
    torch = library("torch")
    torch.manual_seed(1)
    return functools.partial(torch.randn, dtype=getattr(torch, dtype), device=device)


def _jax(device: str, dtype: str) -> Draw:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax, calls = library("jax"), itertools.count()
    jax.config.update("jax_enable_x64", dtype == "float64")
    key = jax.device_put(jax.random.key(1), jax.devices(device)[0])

    def draw(count: int) -> Any:
        fresh = jax.random.fold_in(key, next(calls))
        return jax.random.normal(fresh, (count,), dtype).block_until_ready()

    return draw


def report_on(draw: Draw, device: str, dtype: str, count: int) -> gpugauss.Report:
    """Check one run of another library's samples, which need not fit in memory."""
    backend, most = devices.backend(device), 1 << (22 if device == "cpu" else 27)

    def chunks() -> Iterator[Any]:
        for start in range(0, count, most):
            borrowed = arrays.borrow(draw(min(most, count - start)), "samples", backend)
            assert borrowed is not None
            backend.wait()  # The other library may work on another stream, and reuse the memory.
            yield borrowed.array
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
    kind, module = ("cpu", "NumPy") if device == "cpu" else ("cuda", "CuPy")
    _print_heading("Sampler", "KS p", "χ² p", "Past 5σ", "Past 6σ", "Past 7σ", "Zeros", "Verdict")
    for method in "box-muller", "inverse-cdf":
        lazy = rng(device).lazy_normal(size=count, dtype=dtype, method=method)
        _print_report(f"gpugauss `{method}`", gpugauss.check(lazy))
    for name, make in (
        (module, functools.partial(_generator, module.lower(), dtype)),
        ("PyTorch", functools.partial(_torch, device, dtype)),
        ("JAX", functools.partial(_jax, kind, dtype)),
    ):
        try:
            make()(2)
        except Exception as error:  # It is not installed, or lacks this dtype or device.
            typer.echo(f"{name} is left out: {error}", err=True)
        else:
            _print_report(name, report_on(make(), device, dtype, count))


@app.command()
def calibration(share: float = 1.0, device: str = "auto") -> None:
    """Count the false alarms on our own samples. --share scales the number of seeds."""
    _print_heading("Samples", "dtype", "Seeds", "False alarms")
    seeds, checks, alarms = itertools.count(), 0, 0
    for count, dtype, full in TRIALS:
        used = list(itertools.islice(seeds, round(full * share)))
        lazies = (rng(device, seed).lazy_normal(size=count, dtype=dtype) for seed in used)
        failed = sum(not gpugauss.check(lazy).passed for lazy in lazies)
        _print_row(f"{count:,}", dtype, f"{len(used):,}", failed)
        checks, alarms = checks + len(used), alarms + failed
    bound = stats.binomtest(alarms, checks, alternative="less").proportion_ci().high
    print(
        f"\n{alarms} in {checks:,}: {alarms / checks:.5f}, and below {bound:.5f} at 95% confidence"
    )


if __name__ == "__main__":
    app()
