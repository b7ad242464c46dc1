"""Kolmogorov-Smirnov tests. Each is seeded, and must reject a sampler that is slightly wrong."""

import numpy as np
import pytest
from scipy import stats

from tests.helpers import assert_same, assert_within, host, ks_accepts

COUNT = 200_000


def irwin_hall(terms):
    """Return the distribution function of a sum scaled to unit variance."""
    grid = np.linspace(0, terms, 4001)
    values = stats.irwinhall(terms).cdf(grid)
    return lambda z: np.interp(z * np.sqrt(terms / 12) + terms / 2, grid, values)


@pytest.mark.parametrize("method", ["box-muller", "inverse-cdf"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_normal(machine, method, dtype):
    samples = host(machine.rng(1).normal(2, 3, COUNT, dtype=dtype, method=method))
    assert ks_accepts(samples, stats.norm(2, 3).cdf)
    assert not ks_accepts(2 + (samples - 2) * 1.03, stats.norm(2, 3).cdf)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_two_of_a_pair_are_independent(machine, dtype):
    def isotropic(x, y):
        angles = ks_accepts(np.arctan2(x, y), stats.uniform(-np.pi, 2 * np.pi).cdf)
        return angles and ks_accepts(x * x + y * y, stats.chi2(2).cdf)

    z = host(machine.rng(2).standard_normal(COUNT + 1, dtype))
    assert isotropic(z[:-1:2], z[1::2])
    assert isotropic(z[1::2], z[2::2])
    assert not isotropic(z[:-1:2], 0.1 * z[:-1:2] + 0.995 * z[1::2])


@pytest.mark.parametrize("terms", [1, 2, 3, 12])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_clt_follows_irwin_hall(machine, dtype, terms):
    rng = machine.rng(3)
    samples = host(rng.standard_normal(COUNT, dtype, method="clt", terms=terms))
    assert ks_accepts(samples, irwin_hall(terms))
    assert not ks_accepts(samples * 1.03, irwin_hall(terms))


def test_twelve_terms_are_not_normal(machine):
    samples = machine.rng(4).standard_normal(1_500_000, "float32", method="clt")
    assert ks_accepts(samples, irwin_hall(12))
    assert not ks_accepts(samples, stats.norm.cdf)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_uniform(machine, dtype):
    samples = host(machine.rng(5).uniform(-1, 3, COUNT, dtype=dtype))
    assert ks_accepts(samples, stats.uniform(-1, 4).cdf)
    assert not ks_accepts(np.round(samples, 1), stats.uniform(-1, 4).cdf)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_lognormal(machine, dtype):
    samples = host(machine.rng(6).lognormal(0.5, 0.75, COUNT, dtype=dtype))
    law = stats.lognorm(0.75, scale=np.exp(0.5))
    assert ks_accepts(samples, law.cdf)
    assert not ks_accepts(samples * 1.02, law.cdf)


@pytest.mark.parametrize(("dtype", "bound"), [("float64", 1e-14), ("float32", 1e-5)])
def test_lognormal_is_the_exponential_of_normal(machine, dtype, bound):
    logs = machine.rng(7).normal([0, 3], 2, (1001, 2), dtype=dtype)
    samples = host(machine.rng(7).lognormal([0, 3], 2, (1001, 2), dtype=dtype))
    assert_within(np.log(samples.astype("float64")), logs, bound)


@pytest.mark.parametrize("dtype", ["complex128", "complex64"])
def test_complex(machine, dtype):
    samples = host(machine.rng(8).standard_normal(COUNT, dtype))
    assert samples.dtype == dtype
    assert ks_accepts(abs(samples) ** 2, stats.expon.cdf)
    assert ks_accepts(samples.imag, stats.norm(0, 0.5**0.5).cdf)
    assert not ks_accepts(2 * samples.real**2, stats.expon.cdf)


@pytest.mark.parametrize("method", ["box-muller", "inverse-cdf"])
@pytest.mark.parametrize(("dtype", "real"), [("complex128", "float64"), ("complex64", "float32")])
@pytest.mark.parametrize("spare", [0, 1])
@pytest.mark.parametrize("loc", [1 - 2j, 3, [1j, 2, 3 + 4j], [1, 2, 3]], ids=str)
def test_complex_is_two_real_samples(machine, dtype, real, method, spare, loc):
    z = host(machine.rng(9).standard_normal(3000 + spare, real, method=method))[spare:]
    expected = np.asarray(loc) + 2 * z.view(dtype).reshape(500, 3).astype(complex) / np.sqrt(2)
    results = []
    for given in loc, machine.xp.asarray(loc):
        rng = machine.rng(9)
        rng.standard_normal(spare, real, method=method)
        results.append(rng.normal(given, 2, (500, 3), dtype=dtype, method=method))
    assert_within(results[0], expected, 16 * np.finfo(real).eps)
    assert_same(*results)


def test_complex_noise_in_place(machine):
    values = np.arange(3001, dtype="complex64") * (1 - 1j)
    expected = host(machine.rng(10).normal(values, 0.5, dtype="complex64"))
    x = machine.xp.asarray(values)
    assert_same(machine.rng(10).normal(x, 0.5, out=x), expected)
