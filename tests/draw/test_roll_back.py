"""A draw that fails before it writes is rolled back, unless the position has moved since."""

import numpy as np
import pytest

import gpugauss
from gpugauss._backends.cpu.backend import CPU
from tests.helpers import assert_same, refused

SAMPLERS = {
    "generator": lambda: gpugauss.default_rng(1, device="cpu"),
    "batch": lambda: gpugauss.BatchGenerator([1, 2], device="cpu"),
    "Sobol": lambda: gpugauss.Sobol(2, 1, device="cpu"),
}
LOC = np.zeros(2)  # An array takes the general path.


def fail_once(monkeypatch, before_failing=lambda job: None):
    def fill(job, out):
        monkeypatch.setattr(type(CPU), "fill", original)
        before_failing(job)
        raise MemoryError("no room")

    original = type(CPU).fill
    monkeypatch.setattr(type(CPU), "fill", staticmethod(fill))


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_failed_draw_does_not_move_the_position(monkeypatch, name):
    sampler = SAMPLERS[name]()
    sampler.standard_normal(3)
    fail_once(monkeypatch)
    with refused(sampler, MemoryError, "no room"):
        sampler.normal(LOC, 1, 2)


@pytest.mark.parametrize(
    ("name", "meanwhile"),
    [(name, lambda sampler: sampler.standard_normal(1)) for name in SAMPLERS]
    + [(name, lambda sampler: sampler.advance(5)) for name in ("generator", "Sobol")],
)
def test_it_does_not_undo_what_another_thread_has_done_since(monkeypatch, name, meanwhile):
    sampler, expected = SAMPLERS[name](), SAMPLERS[name]()
    expected.normal(LOC, 1, 2), meanwhile(expected)
    fail_once(monkeypatch, lambda job: meanwhile(sampler))
    with pytest.raises(MemoryError):
        sampler.normal(LOC, 1, 2)
    assert_same(sampler.standard_normal(3), expected.standard_normal(3))


def test_autograd_learns_of_a_write_that_was_cut_short(monkeypatch):
    torch = pytest.importorskip("torch")
    x = torch.ones(2)
    y = (torch.ones(2, requires_grad=True) * x).sum()
    fail_once(monkeypatch, lambda job: job.commit())
    with pytest.raises(MemoryError):
        SAMPLERS["generator"]().normal(LOC, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
