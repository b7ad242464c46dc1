"""JAX's normal samplers, with full tails and the same values on every device.

These are pure functions of a JAX key, so they work under `jit`, `vmap`, `scan` and `grad`.

Examples
--------
>>> import jax, gpugauss.jax
>>> gpugauss.jax.normal(jax.random.key(0), (2, 3)).shape
(2, 3)
"""

from gpugauss._util import extras

extras.require("jax", "jax")

from gpugauss.jax._functions import normal, truncated_normal  # noqa: E402

__all__ = ["normal", "truncated_normal"]
