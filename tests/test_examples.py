"""Each example against its known answer, which a slightly wrong model must miss."""

import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import gpugauss
from tests.helpers import ks_accepts


@pytest.fixture
def example(cuda):
    folder = Path(__file__).parents[1] / "examples"
    return lambda name: SimpleNamespace(**runpy.run_path(folder / f"{name}.py"))


def test_option(example):
    option = example("option")
    assert option.black_scholes() == pytest.approx(7.1281, abs=1e-4)
    for volatility, agrees in (0.2, True), (0.21, False):
        price, error = option.monte_carlo(60_000, 1, volatility)
        assert (abs(price - option.black_scholes()) < 3.3 * error) == agrees


def test_langevin(example):
    langevin = example("langevin")
    law = stats.norm(0, langevin.stationary_variance() ** 0.5)
    positions = langevin.simulate(40_001, replays=5, seed=1)
    assert ks_accepts(positions, law.cdf)
    error = law.var() * (2 / len(positions)) ** 0.5
    assert abs(positions.var() - law.var()) < 3.3 * error
    assert abs(positions.var() - langevin.TEMPERATURE / langevin.STIFFNESS) > 3.3 * error
    assert not ks_accepts(langevin.simulate(40_001, replays=0, seed=1), law.cdf)


def test_galton(example):
    def fits(counts, chance):
        edges = np.array([0, *range(3, 19)])  # The thin ends are pooled.
        expected = stats.binom(20, chance).pmf(np.arange(21)) * counts.sum()
        return (
            stats.chisquare(*(np.add.reduceat(x, edges) for x in (counts, expected))).pvalue > 1e-3
        )

    counts = example("galton").drop(100_001, seed=1).astype(float)
    assert counts.sum() == 100_001
    assert fits(counts, 0.5)
    assert not fits(counts, 0.505)


@pytest.mark.parametrize(
    "method", ["box_muller", "acceptance_rejection", "metropolis_hastings", "gibbs"]
)
def test_general_methods(example, method):
    methods = example("general_methods")
    x, y = methods.sampler(method, 20_000, seed=1)().get()
    assert ks_accepts(x, stats.norm.cdf)
    assert not ks_accepts(1.1 * x, stats.norm.cdf)
    if method == "gibbs":
        residual = stats.norm(0, (1 - methods.CORRELATION**2) ** 0.5)
        assert ks_accepts(y - methods.CORRELATION * x, residual.cdf)
        assert not ks_accepts(np.roll(y, 1) - methods.CORRELATION * x, residual.cdf)


def test_general_methods_are_timed(example, capsys):
    example("general_methods").main(256)
    assert capsys.readouterr().out.count("million a second") == 4


def test_heston():
    heston = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/heston.py"))
    for correlation, agrees in (heston.CORRELATION, True), (-0.4, False):
        price, error = heston.monte_carlo(200_000, 1, correlation)
        assert (abs(price - heston.closed_form()) < 3.3 * error) == agrees


def test_heston_by_sobol_points(monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[1] / "examples")
    example = SimpleNamespace(**runpy.run_path(folder / "heston_sobol.py"))
    for correlation, agrees in (-0.7, True), (-0.6, False):
        price, error = example.monte_carlo(2**12, 1, correlation)
        assert error < 0.015  # As many random paths have an error of 0.03.
        assert (abs(price - example.heston.closed_form()) < 3.3 * error) == agrees


def test_exchange(machine, monkeypatch):
    monkeypatch.setattr(gpugauss, "Sobol", functools.partial(gpugauss.Sobol, device=machine.device))
    exchange = runpy.run_path(Path(__file__).parents[1] / "examples/exchange.py")
    assert exchange["closed_form"]() == pytest.approx(12.9523, abs=1e-4)
    for correlation, agrees in (0.5, True), (0.495, False):
        price, error = exchange["monte_carlo"](2**11, 1, correlation)
        assert (abs(price - exchange["closed_form"]()) < 3.3 * error) == agrees


def test_zeroth_order():
    pytest.importorskip("torch")
    train = runpy.run_path(str(Path(__file__).parents[1] / "examples/zeroth_order.py"))["train"]
    assert train(500, "cpu") < 1e-5 and train(50, "cpu", remakes_the_direction=False) > 0.5


def test_asian():
    asian = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/asian.py"))
    found = asian.estimates(2**12, seed=1)
    assert np.std(found["plain"]) > 15 * np.std(found["Sobol"])

    # The geometric average is log-normal, which gives its price.
    mean = np.log(asian.SPOT) + (asian.RATE - asian.VOLATILITY**2 / 2) * asian.TIMES.mean()
    deviation = asian.VOLATILITY * np.minimum.outer(asian.TIMES, asian.TIMES).mean() ** 0.5
    payoff = stats.lognorm(deviation, scale=np.exp(mean)).expect(lambda x: x - 100, lb=100, ub=400)
    for rng, agrees in (gpugauss.Sobol(64, 1), True), (gpugauss.default_rng(1), False):
        error = asian.price(rng, 2**14, is_geometric=True) - np.exp(-asian.RATE) * payoff
        assert (abs(error) < 0.004) == agrees
