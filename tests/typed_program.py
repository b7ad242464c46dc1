"""A user's program, which mypy reads and nothing runs. Each ignore is a mistake it must see."""

from typing import assert_type

import numpy as np
from scipy.stats.qmc import QMCEngine

import gpugauss
from gpugauss.typing import Array

rng = gpugauss.default_rng(42, device="cpu")
out = np.empty(3, np.float32)


class OtherLibrarys:
    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return {}


assert_type(rng.standard_normal(), float)
assert_type(rng.normal(1, 2.5, dtype=np.float32), float)
assert_type(rng.standard_normal(dtype="complex64"), complex)
assert_type(rng.normal(1j, dtype=np.complex128), complex)
assert_type(rng.random() + rng.uniform(1, 2) + rng.lognormal() + rng.truncated_normal(low=1), float)
assert_type(rng.random_raw(), int)
assert_type(rng.standard_normal((2, 3), "float32", method="clt", terms=3), Array)
assert_type(rng.normal([0, 1]), Array)
assert_type(rng.truncated_normal(low=out), Array)
assert_type(rng.multivariate_normal([0], [[1]], check_valid="warn"), Array)
assert_type(rng.standard_normal(out=OtherLibrarys()), OtherLibrarys)
assert_type(rng.random(3, np.float32, OtherLibrarys()), OtherLibrarys)
assert_type(rng.normal(out, 0.1, out=OtherLibrarys()), OtherLibrarys)
assert_type(rng.lazy_normal(size=3)[:2], Array)
assert_type(rng.streams().generator(3), gpugauss.Generator)
assert_type(gpugauss.BatchGenerator([1, 2]).standard_normal(), Array)
assert_type(gpugauss.check(out).passed, bool)
assert_type(gpugauss.Sobol(2).standard_normal(4), Array)
assert_type(gpugauss.Sobol(2).brownian_paths([1, 2], out=OtherLibrarys()), OtherLibrarys)
assert_type(rng.brownian_paths([0, 1], 4, cov=np.eye(2), construction="pca"), Array)
assert_type(rng.multivariate_normal([0], precision=[[1]], method="cholesky"), Array)
assert_type(gpugauss.Sobol(2).to_scipy(), QMCEngine)
assert_type(rng.brownian_motion(0, 1, 3)(0.5), Array)
streams: gpugauss.Streams = rng.streams()

text: str = rng.standard_normal(3)  # type: ignore[assignment]
rng.standard_normal(3, dtype=3.5)  # type: ignore[call-overload]
rng.standard_normal(3, dtype="float23")  # type: ignore[call-overload]
rng.standard_normal(3, out="hello")  # type: ignore[call-overload]
rng.standard_normal(3, method="boxmuller")  # type: ignore[call-overload]
rng.standard_normal(3.0)  # type: ignore[call-overload]
rng.normal("0")  # type: ignore[call-overload]
rng.lognormal(dtype="complex64")  # type: ignore[call-overload]
rng.multivariate_normal([0], [[1]], check_valid="no")  # type: ignore[call-overload]
rng.multivariate_normal([0], [[1]], method="pca")  # type: ignore[call-overload]
rng.brownian_paths([1], construction="eigh")  # type: ignore[call-overload]
rng.lazy_normal(method="ziggurat")  # type: ignore[arg-type]
gpugauss.default_rng(1.5)  # type: ignore[arg-type]
gpugauss.default_rng(device=0)  # type: ignore[arg-type]
gpugauss.check("samples.npy")  # type: ignore[arg-type]
