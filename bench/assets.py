"""Sobol paths of a basket of five correlated assets: their speed, their error and their memory."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special, stats

import gpugauss
from bench import memory, peers
from bench.harness import Limit, Race, Setup, rng
from bench.installed import library, torch_on
from gpugauss._cli.timing import Call
from gpugauss._util.dtypes import HostArray

VOLATILITIES = np.array([0.15, 0.2, 0.25, 0.3, 0.35])
COV = np.outer(VOLATILITIES, VOLATILITIES) * (0.5 + 0.5 * np.eye(5))
POINTS = 1 << 14
REPEATS = 256  # A ratio of two errors is then known to about 6%.


def _times(steps: int) -> HostArray:
    return np.arange(1, steps + 1) / steps


def _components(cov: HostArray) -> HostArray:
    values, vectors = np.linalg.eigh(cov)
    factor: HostArray = (vectors * np.sqrt(values))[:, ::-1].copy()
    return factor


def _correlating(
    way: str, steps: int, unit: float, convert: Callable[[HostArray], Any], cumsum: Any
) -> Callable[[Any], Any]:
    """Return a peer's step from normals to paths. Its factors are kept, and scaled by `unit`.

    A cumulative sum is no bridge, and wastes much of the points' accuracy, but it can be quickest.
    """
    in_time = _components(np.minimum.outer(_times(steps), _times(steps)))
    mixing = unit * _components(COV)
    if way == "one product":
        whole = convert(np.kron(mixing, in_time).T)
        return lambda z: (z @ whole).reshape(-1, 5, steps)
    if way == "two products":
        first, second = convert(mixing), convert(in_time.T)
        return lambda z: first @ (z.reshape(-1, steps) @ second).reshape(-1, 5, steps)
    scaled = convert(mixing.T / np.sqrt(steps))
    return lambda z: cumsum((z.reshape(-1, 5) @ scaled).reshape(-1, steps, 5))


@peers.factory
def _torch(way: str, points: int, steps: int, dtype: str) -> Call:
    torch = torch_on("cpu")
    engine, kind = torch.quasirandom.SobolEngine(5 * steps, True, 1), getattr(torch, dtype)
    convert = functools.partial(torch.tensor, dtype=kind)
    finish = _correlating(way, steps, 2**0.5, convert, lambda x: x.cumsum_(1))
    return lambda: finish(engine.reset().draw(points, dtype=kind).mul_(2).sub_(1).erfinv_())


@peers.factory
def _scipy(way: str, points: int, steps: int) -> Call:
    engine = stats.qmc.Sobol(5 * steps)
    finish = _correlating(way, steps, 1, np.asarray, lambda x: x.cumsum(1, out=x))
    return lambda: finish(special.ndtri(u := engine.reset().random(points), out=u))


def _price(w: HostArray, times: HostArray) -> float:
    """Return an at-the-money call on the basket's average over assets and times."""
    prices = np.exp(w - VOLATILITIES[:, None] ** 2 / 2 * times)
    return float(np.maximum(prices.mean(axis=(1, 2)) - 1, 0).mean())


def _error_over_qmcpys(steps: int) -> float:
    qmcpy, times = library("qmcpy"), _times(steps)
    whole, ours, theirs = np.kron(COV, np.minimum.outer(times, times)), [], []
    for seed, sobol in enumerate(gpugauss.Sobol(5 * steps, 1, device="cpu").spawn(REPEATS)):
        w = sobol.brownian_paths(times, POINTS, cov=COV, construction="pca", method="eigh")
        ours.append(_price(w, times))
        measure = qmcpy.Gaussian(qmcpy.DigitalNetB2(5 * steps, seed=seed), covariance=whole)
        theirs.append(_price(measure.gen_samples(POINTS).reshape(-1, 5, steps), times))
    return float(np.std(ours) / np.std(theirs))


def _error_over_the_default_factors() -> float:
    def error(method: Any) -> float:
        children = gpugauss.Sobol(5, 1, device="cpu").spawn(REPEATS)
        draws = (each.multivariate_normal([0] * 5, COV, POINTS, method=method) for each in children)
        return float(np.std([_price(w[..., None], _times(1)) for w in draws]))

    return error("eigh") / error(None)


def _longest_paths() -> None:
    for last in 1, 2:
        rng("cpu").brownian_paths(np.linspace(0, last, 1 << 21))


def cases(setup: Setup) -> Iterator[Race | Limit]:
    if not setup.cpu:
        return
    points, ways = max(POINTS >> setup.shrink, 16), ("one product", "two products", "cumsum")
    dtype: Any
    construction: Any
    for steps in 12, 64:
        sobol = gpugauss.Sobol(5 * steps, 1, device="cpu")
        draw = functools.partial(
            sobol.brownian_paths, _times(steps), points, cov=COV, method="eigh"
        )
        for dtype in "float32", "float64":
            for construction in "bridge", "pca":
                fair = ways if construction == "bridge" else ways[:2]
                rivals = {f"PyTorch, {way}": _torch(way, points, steps, dtype) for way in fair}
                rivals |= {f"SciPy, {way}": _scipy(way, points, steps) for way in fair}
                name = f"Sobol paths of 5 assets, {steps} steps, {construction}, {dtype}"
                call = functools.partial(draw, construction=construction, dtype=dtype)
                yield Race(name, "cpu", points * 5 * steps, call, rivals, {"": 2})
    if setup.shrink:
        return
    peak = functools.partial(memory.host_peak, _longest_paths, 8 << 21)
    yield Limit("two paths of 2^21 times: memory beyond the output", "cpu", peak, 256, "MiB")
    name = "a basket of 5 assets: the error with method='eigh', against the default factor's"
    yield Limit(name, "cpu", _error_over_the_default_factors, 1, "×")
    for steps in (1, 12) if importlib.util.find_spec("qmcpy") else ():
        name = f"a basket of 5 assets in {5 * steps} dimensions: pca's error, against QMCPy's"
        yield Limit(name, "cpu", functools.partial(_error_over_qmcpys, steps), 1.2, "×")
