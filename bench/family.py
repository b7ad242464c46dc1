"""Truncated, multivariate, log-normal and complex samples."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import fills, memory, peers
from bench.harness import MEMSET, Limit, Race, Setup, rng
from bench.installed import library, torch_on
from gpugauss._cli.timing import Call
from gpugauss._util.dtypes import HostArray

_CENTRE = "our ±2σ"


@peers.factory
def _jax_truncated(device: str, count: int) -> Call:
    return peers.JaxCall(
        device, lambda random, key: random.truncated_normal(key, -2, 2, (count,), "float32")
    )


@peers.factory
def _torch_truncated(device: str, count: int) -> Call:
    torch = torch_on(device)
    return functools.partial(torch.nn.init.trunc_normal_, torch.empty(count, device=device))


@peers.factory
def _scipy_truncated(count: int, low: float, high: float) -> Call:
    draw = library("scipy.stats").truncnorm.rvs
    return functools.partial(draw, low, high, size=count, random_state=np.random.default_rng(1))


@peers.factory
def _torch_lognormal(device: str, count: int, in_one_call: bool) -> Call:
    out = torch_on(device).empty(count, device=device)
    return functools.partial(out.log_normal_, 0, 1) if in_one_call else lambda: out.normal_().exp_()


# The multivariate peers keep their factor, as we do, and work in float32.


@peers.factory
def _torch_multivariate(device: str, cov: HostArray, rows: int) -> Call:
    torch = torch_on(device)
    factor = torch.tensor(np.linalg.cholesky(cov).T, dtype=torch.float32, device=device)
    mean = torch.ones_like(factor[0])
    return lambda: torch.addmm(mean, torch.randn(rows, len(cov), device=device), factor)


@peers.factory
def _array_multivariate(device: str, cov: HostArray, rows: int) -> Call:
    xp, generator = library("numpy" if device == "cpu" else "cupy"), peers.default_rng(device)
    factor, mean = xp.asarray(np.linalg.cholesky(cov).T, "float32"), xp.ones(len(cov), "float32")

    def call() -> None:
        x = generator.standard_normal((rows, len(cov)), "float32") @ factor
        x += mean

    return call


@peers.factory
def _torch_batch(means: HostArray, covs: HostArray) -> Call:
    torch = torch_on("cpu")
    mean, cov = torch.tensor(means)[..., None], torch.tensor(covs)
    return lambda: torch.baddbmm(mean, torch.linalg.cholesky(cov), torch.randn_like(mean))


def _with_new_covariance(generator: Any, dimension: int) -> Call:
    """Each call changes the matrix, so that no kept factor can serve it."""
    mean, cov = np.zeros(dimension), 0.5 + 0.5 * np.eye(dimension)

    def call() -> Any:
        cov[np.diag_indices(dimension)] += 1e-6
        return generator.multivariate_normal(mean, cov, method="cholesky")

    return call


def _factoring(setup: Setup) -> Iterator[Race]:
    """These calls spend their time on the host's factorisations, whatever the device."""
    roots = np.random.default_rng(1).normal(size=(setup.size(10_000), 4, 8))
    dtype: Any
    for dtype in "float32", "float64":
        law = roots[..., 0].astype(dtype), (roots @ roots.mT).astype(dtype)
        call = functools.partial(
            rng("cpu").multivariate_normal, *law, method="cholesky", dtype=dtype
        )
        name = f"{len(roots):,} covariances of 4 × 4, {dtype}"
        rivals = {"PyTorch": _torch_batch(*law)}
        yield Race(name, "cpu", law[0].size, call, rivals, {"PyTorch": 1})
    d = 1000 >> min(setup.shrink, 3)
    rivals = {"NumPy": functools.partial(_with_new_covariance, np.random.default_rng(1), d)}
    name = f"a new covariance of {d:,} × {d:,}, by Cholesky"
    yield Race(name, "cpu", d, _with_new_covariance(rng("cpu"), d), rivals, {"NumPy": 1 / 1.2})


def _probit(count: int) -> Race:
    """A step of a Gibbs sampler: each latent value has its own mean, and the sign of its label."""
    source = np.random.default_rng(1)
    means, is_positive = source.normal(size=count), source.random(count) < 0.5
    low, high = np.where(is_positive, 0, -np.inf), np.where(is_positive, np.inf, 0)
    call = functools.partial(rng("cpu").truncated_normal, means, low=low, high=high)
    rivals = {"NumPy's plain normals": peers.generator("cpu", count, "float64")}
    return Race("truncated, with arrays, float64", "cpu", count, call, rivals, {"NumPy": 1 / 1.3})


def _truncated(device: str, count: int) -> Iterator[Race]:
    draw = functools.partial(rng(device).truncated_normal, size=count, dtype="float32")
    centre, tail = functools.partial(draw, low=-2, high=2), functools.partial(draw, low=9)
    rivals = {"JAX": _jax_truncated(device, count), "PyTorch": _torch_truncated(device, count)}
    if device == "cuda":
        yield Race("truncated to ±2σ", device, count, centre, rivals, {"JAX": 2, "PyTorch": 3})
        yield Race(
            "truncated past 9σ",
            device,
            count,
            tail,
            {_CENTRE: peers.ready(centre)},
            {_CENTRE: 1 / 3},
        )
        return
    yield Race("truncated to ±2σ", device, count, centre, rivals, {"JAX": 2})
    for name, low, high in ("to ±2σ", -2, 2), ("past 9σ", 9, np.inf):  # SciPy has only float64.
        call = functools.partial(draw, low=low, high=high, dtype="float64")
        rivals = {"SciPy": _scipy_truncated(count, low, high)}
        yield Race(f"truncated {name}, float64", device, count, call, rivals, {"SciPy": 3})
    yield from map(_probit, sorted({count, min(count, 10_000)}, reverse=True))


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        count, on_gpu = setup.size(1 << 28 if device == "cuda" else 1 << 22), device == "cuda"
        yield from _truncated(device, count)
        if not on_gpu:
            yield from _factoring(setup)

        for dimension in 2, 3, 16, 100, 1024 >> min(setup.shrink, 3):
            cov, rows = 0.5 + 0.5 * np.eye(dimension), count // dimension
            law = np.ones(dimension), cov
            call = functools.partial(rng(device).multivariate_normal, *law, rows, dtype="float32")
            rivals = {
                "PyTorch": _torch_multivariate(device, cov, rows),
                "CuPy" if on_gpu else "NumPy": _array_multivariate(device, cov, rows),
            }
            targets = {"": 1.0 if dimension > 16 else 2.0 if on_gpu else 3.0}
            name = f"multivariate, dimension {dimension}"
            yield Race(name, device, rows * dimension, call, rivals, targets)
        peak = memory.device_peak if on_gpu else memory.host_peak
        yield Limit(
            f"{name}: memory beyond the output",
            device,
            functools.partial(peak, call, 4 * count),
            256,
            "MiB",
        )

        call = functools.partial(rng(device).lognormal, 0, 1, count, dtype="float32")
        rivals = {
            "PyTorch": _torch_lognormal(device, count, True),
            "PyTorch's normal_ and exp_": _torch_lognormal(device, count, False),
        }
        rivals |= {MEMSET: peers.memset(4 * count)} if on_gpu else {}
        yield Race("log-normal", device, count, call, rivals, {"PyTorch": 2} if on_gpu else {})
        call = fills.plain(device, count // 2, "complex64")
        yield fills.beside_plain("complex64, by real samples", device, count, call, 0.95)
