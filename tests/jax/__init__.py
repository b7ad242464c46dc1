import pytest

pytest.importorskip("jax", reason="the tests of gpugauss.jax need JAX")
