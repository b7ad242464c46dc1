"""The public functions: their arguments, and the gradient of a truncated sample."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr

from gpugauss._draw.arguments import checked_shape
from gpugauss._util import dtypes
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import FLOAT32, Dtype, Shape
from gpugauss.jax._fills import Draw
from gpugauss.jax._keys import KEY_RULE, seed_of
from gpugauss.jax._shards import sharded_fill
from gpugauss.jax._slopes import slopes

_ARRAYS = jax.Array, np.ndarray
_NUMBERS = *_ARRAYS, np.generic, int, float, complex


def _shape(shape: object) -> Shape:
    try:
        return checked_shape(shape)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("size", "shape", 1)) from None


def _require_key(key: object) -> None:
    if not isinstance(key, _ARRAYS):
        raise TypeError(f"{KEY_RULE}, not be {type(key).__name__}")


def _require_mode(mode: object) -> None:
    if mode not in (None, "low", "high", "highest"):
        raise ValueError(f"mode must be 'low', 'high' or 'highest', not {mode!r}")


@functools.cache
def _is_drawable(dtype: Dtype, kind: Any) -> bool:
    info = jnp.finfo(dtype) if jnp.issubdtype(dtype, kind) else None
    return info is not None and info.bits >= 8 and float(info.min) < 0


def _dtype(dtype: Any, kind: Any, words: str) -> Dtype:
    chosen: Dtype = jax.dtypes.canonicalize_dtype(float if dtype is None else dtype)
    if not _is_drawable(chosen, kind):
        raise ValueError(f"dtype must be a signed {words} type of 8 bits or more, not {chosen}")
    if dtype is not None and chosen != dtype:
        jnp.zeros((), dtype)  # This gives JAX's own warning about 64 bits without x64.
    return chosen


def _rounded(xp: Any, bound: Any, dtype: Dtype) -> Any:
    if dtype.itemsize == 1:  # Some of these types have no infinity.
        bound = xp.clip(bound, float(jnp.finfo(dtype).min), float(jnp.finfo(dtype).max))
    return bound.astype(dtype)


@functools.lru_cache(maxsize=256)
@np.errstate(over="ignore")
def _checked_numbers(lower: float, upper: float, default: Dtype, dtype: Dtype) -> Sequence[float]:
    """Round Python numbers as JAX rounds traced ones: to its default type first."""
    rounded = tuple(map(float, _rounded(np, np.array([lower, upper], default), dtype)))
    if not rounded[0] < rounded[1]:
        raise ValueError(f"lower must be below upper in {dtype}, but they are {lower} and {upper}")
    return rounded


def _samples(draw: Draw, sharding: Any, seed: Any, *bounds: Any) -> Any:
    """Floats of 8 bits are rounded from float32."""
    filled = draw if draw.dtype.itemsize > 1 else draw._replace(dtype=FLOAT32)
    bounds = tuple(bound.astype(dtypes.working(draw.dtype)) for bound in bounds)
    return sharded_fill(filled, sharding, seed, *bounds).astype(draw.dtype)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _normal(key: Any, shape: Shape, dtype: Any, sharding: Any) -> Any:
    return _samples(Draw(shape, dtype), sharding, seed_of(key))


@documented
def normal(
    key: Any,
    shape: int | Sequence[int] = (),
    dtype: Any = None,
    *,
    mode: str | None = None,
    out_sharding: Any = None,
) -> jax.Array:
    """Draw standard normals from a key, as `jax.random.normal` does, but with other values.

    Parameters
    ----------
    {key}
    shape : int or tuple of ints, optional
        The shape of the result. The default is a scalar.
    dtype : dtype, optional
        A floating-point or complex type. The default is float32, or float64 with x64 enabled.
    mode : {"low", "high", "highest"}, optional
        Accepted as in `jax.random`, and has no effect: the tails are accurate in every mode.
    {out_sharding}

    Returns
    -------
    samples : jax.Array
        The samples, which are the same on every device, up to rounding.

    Raises
    ------
    TypeError
        If `key` is not a key, or `shape` does not hold integers.
    ValueError
        If `key` holds several keys, `shape` is negative, or `dtype` or `mode` is not supported.

    Examples
    --------
    >>> import jax, gpugauss.jax
    >>> print(f"{gpugauss.jax.normal(jax.random.key(0), dtype='float32'):.4f}")
    0.7182
    """
    _require_key(key)
    _require_mode(mode)
    dtype = _dtype(dtype, np.inexact, "floating-point or complex")
    return _normal(key, _shape(shape), dtype, out_sharding)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _quantiles(draw: Draw, sharding: Any, seed: Any, lower: Any, upper: Any) -> Any:
    """Return the samples, strictly between their bounds as `jax.random`'s are, or else NaN."""
    x = _samples(draw, sharding, seed, lower, upper)
    inside = jnp.clip(x, jnp.nextafter(lower, upper), jnp.nextafter(upper, lower))
    return jnp.where(lower < upper, inside, np.array(np.nan).astype(draw.dtype))


@_quantiles.defjvp
def _moved_quantiles(draw: Draw, sharding: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The same words with no bounds give z, the normal quantile of p, so p keeps its digits."""
    seed, working = primals[0], dtypes.working(draw.dtype)
    bounds, precise = [bound.astype(working) for bound in primals[1:]], draw._replace(dtype=working)
    x, edge = _quantiles(precise, sharding, seed, *bounds), jnp.full([1] * len(draw.shape), np.inf)
    unbounded = precise._replace(known_bounds=(-np.inf, np.inf))
    z = _samples(unbounded, sharding, seed, -edge, edge)
    by_lower, by_upper = slopes(x, bounds[0], bounds[1], log_ndtr(z), log_ndtr(-z))
    change = by_lower * tangents[1].astype(working) + by_upper * tangents[2].astype(working)
    values = x if precise == draw else _quantiles(draw, sharding, *primals)
    return values, jnp.astype(change, draw.dtype)


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _truncated_normal(
    key: Any, lower: Any, upper: Any, shape: Any, dtype: Any, sharding: Any, known: Any
) -> Any:
    if jnp.iscomplexobj(lower) or jnp.iscomplexobj(upper):
        raise TypeError("lower and upper must be real")
    shapes = jnp.shape(lower), jnp.shape(upper)
    common = np.broadcast_shapes(*shapes, shape or ())
    if shape not in (None, common):
        raise ValueError(f"bounds of shapes {shapes[0]} and {shapes[1]} do not fit shape {shape}")
    bounds = [_rounded(jnp, jnp.array(x, ndmin=len(common)), dtype) for x in (lower, upper)]
    return _quantiles(Draw(_shape(common), dtype, True, known), sharding, seed_of(key), *bounds)


@documented
def truncated_normal(
    key: Any,
    lower: Any,
    upper: Any,
    shape: int | Sequence[int] | None = None,
    dtype: Any = None,
    *,
    mode: str = "low",
    out_sharding: Any = None,
) -> jax.Array:
    """Draw standard normals conditioned on lower < x < upper, however far out the bounds are.

    Parameters
    ----------
    {key}
    lower, upper : float or array
        The bounds, which may be infinite, traced or differentiated. They are rounded to `dtype`.
    shape : int or tuple of ints, optional
        The shape of the result, to which the bounds must broadcast. The default is theirs.
    dtype : dtype, optional
        A floating-point type. The default is float32, or float64 with x64 enabled.
    mode : {"low", "high", "highest"}, optional
        Accepted as in `jax.random`, and has no effect: the tails are accurate in every mode.
    {out_sharding}

    Returns
    -------
    samples : jax.Array
        The samples. If the bounds are arrays, a sample is NaN where `lower` is not below `upper`.

    Raises
    ------
    TypeError
        If `key` is not a key, a bound is not real, or `shape` does not hold integers.
    ValueError
        If the bounds are Python numbers and `lower` is not below `upper`, the shapes do not
        broadcast, `key` holds several keys, or `dtype` or `mode` is not supported.

    Examples
    --------
    >>> import jax, gpugauss.jax
    >>> print(f"{gpugauss.jax.truncated_normal(jax.random.key(0), 10, 11):.4f}")
    10.0359
    """
    _require_key(key)
    _require_mode(mode)
    if not (isinstance(lower, _NUMBERS) and isinstance(upper, _NUMBERS)):
        raise TypeError(f"lower and upper must be numbers or arrays, not {lower!r} and {upper!r}")
    dtype = _dtype(dtype, np.floating, "floating-point")
    known: tuple[float, ...] = ()
    if isinstance(lower, int | float) and isinstance(upper, int | float):
        lower, upper = _checked_numbers(lower, upper, jax.dtypes.canonicalize_dtype(float), dtype)
        if isinstance(key, jax.core.Tracer):  # An eager call would compile for each new pair.
            known = lower, upper
    shape = None if shape is None else _shape(shape)
    return _truncated_normal(key, lower, upper, shape, dtype, out_sharding, known)
