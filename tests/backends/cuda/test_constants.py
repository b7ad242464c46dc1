"""The device's copies of tables, seeds and plans."""

import numpy as np
import pytest

import gpugauss
from gpugauss._backends.cuda.launch import Launcher
from tests.helpers import assert_same, host

DRAWS = {
    "Sobol": lambda: gpugauss.Sobol(3, 1, device="cuda").random(5),
    "batch": lambda: gpugauss.BatchGenerator([1, 2], device="cuda").standard_normal(5),
    "motion": lambda: gpugauss.default_rng(1, device="cuda").brownian_motion(0, 1, 5)(0.3),
    "paths": lambda: gpugauss.default_rng(1, device="cuda").brownian_paths([1, 2], cov=np.eye(2)),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_launch_holds_a_copy_that_another_thread_drops(software, monkeypatch, draw):
    def upload_and_forget(launcher, constant):
        return launcher.gpu.upload(constant.host)

    expected = host(draw())
    monkeypatch.setattr(Launcher, "on_device", upload_and_forget)
    with software.xp.cuda.using_allocator(None):  # With no pool, reading freed memory is an error.
        assert_same(draw(), expected)
