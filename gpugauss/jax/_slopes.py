"""The derivatives of a truncated normal's quantile x with respect to its bounds a and b.

At probability p, and with q = 1 - p, they are q pdf(a) / pdf(x) and p pdf(b) / pdf(x). Each unused
branch of a `where` gets harmless inputs, or its NaNs would reach higher derivatives.
"""

from typing import Any

import jax
import jax.numpy as jnp

_TAIL_FROM, _TERMS = 6.0, 24  # From there on, that many terms give the hazard in full precision.


def _hazard(x: Any) -> Any:
    """Return the density over the upper tail's probability, by Laplace's continued fraction."""
    fraction = x
    for term in range(_TERMS, 0, -1):
        fraction = x + term / fraction
    return fraction


def _in_the_centre(x: Any, bound: Any, log_weight: Any) -> Any:
    finite = jnp.where(jnp.isinf(bound), x, bound)
    return jnp.where(jnp.isinf(bound), 0, jnp.exp(log_weight + (x - finite) * (x + finite) / 2))


def _in_the_tail(x: Any, near: Any, far: Any, log_odds: Any) -> tuple[Any, Any]:
    """Return the slopes for the near and the far bound. Rounding has taken the digits of x - near.

    So this uses Q(x) = q Q(near) + p Q(far), for the upper tail's probability Q = pdf / hazard.
    """
    is_open = jnp.isinf(far)
    far = jnp.where(is_open, near, far)
    at_x, at_near, at_far = map(_hazard, (x, near, far))
    log_odds += jnp.log(at_near / at_far) - (far - near) * (far + near) / 2
    near_share = jnp.where(is_open, 1, jax.nn.sigmoid(-log_odds))
    far_share = jnp.where(is_open, 0, jax.nn.sigmoid(log_odds))
    return near_share * at_near / at_x, far_share * at_far / at_x


def slopes(x: Any, a: Any, b: Any, log_p: Any, log_q: Any) -> tuple[Any, Any]:
    """Return dx/da and dx/db. They are 0 where the interval is empty, and x is NaN."""
    is_valid, is_mirrored = a < b, b < -_TAIL_FROM
    is_tail = is_valid & (is_mirrored | (a > _TAIL_FROM))
    is_central = is_valid & ~is_tail

    central = [jnp.where(is_central, value, 0) for value in (x, a, b)]
    by_a = _in_the_centre(central[0], central[1], log_q)
    by_b = _in_the_centre(central[0], central[2], log_p)

    upward = abs(x), jnp.where(is_mirrored, -b, a), jnp.where(is_mirrored, -a, b)
    x, near, far = (jnp.where(is_tail, value, _TAIL_FROM) for value in upward)
    by_near, by_far = _in_the_tail(x, near, far, jnp.where(is_mirrored, -1, 1) * (log_p - log_q))
    by_a = jnp.where(is_tail, jnp.where(is_mirrored, by_far, by_near), by_a)
    by_b = jnp.where(is_tail, jnp.where(is_mirrored, by_near, by_far), by_b)
    return jnp.where(is_valid, by_a, 0), jnp.where(is_valid, by_b, 0)
