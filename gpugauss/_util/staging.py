"""Telling whether JAX or PyTorch is recording a program, in which a draw would be a constant."""

import functools
from typing import Any

from gpugauss._util import forks, tensors
from gpugauss._util.libraries import loaded


@functools.cache
def _trace_states() -> tuple[Any, Any]:
    """Return the function that gives JAX's present trace, and its value outside any trace."""
    jax, core = forks.imported("jax"), forks.imported("jax.extend.core")
    for name in "find_top_trace", "get_opaque_trace_state":  # The first is faster.
        if present := getattr(core, name, None):
            with jax.core.eval_context():
                return present, present(())
    return len, 0  # This JAX has no public way to tell.


def require_none() -> None:
    """Raise under `jit`, `scan`, `vmap` and the like. `grad` alone runs its function each time."""
    if loaded("torch"):
        tensors.refuse_tracing()
    if (jax := loaded("jax")) is None:
        return
    present, untraced = _trace_states()
    if (trace := present(())) == untraced:
        return
    while trace is not None:
        if type(trace).__name__ == "BatchTrace":
            raise RuntimeError(
                "under jax.vmap, a generator's draw would give every element the same values; use"
                " gpugauss.jax.normal with a key for each element. jax.jacfwd and jax.hessian use"
                " vmap too: for them, draw the noise first, outside the function"
            )
        trace = getattr(trace, "parent_trace", None)
    if isinstance(jax.lax.iota("int32", 1), jax.core.Tracer):
        raise RuntimeError(
            "JAX is tracing this function, so a generator's draw would become a constant that"
            " repeats in every call; use gpugauss.jax.normal with a JAX key, or draw a constant on"
            " purpose under jax.ensure_compile_time_eval()"
        )
