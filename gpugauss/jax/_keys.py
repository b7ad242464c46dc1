"""From a JAX key to a seed: a PCG state and increment, as eight 32-bit words, lowest first.

JAX's own operations do this, in 32 bits, so one definition serves every device with or without x64.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gpugauss._sequence import pcg

KEY_RULE = "key must come from jax.random.key or jax.random.PRNGKey"

# Threefry-4x32's constants, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
_ROTATIONS = (10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)
_PARITY = 0x1BD11BDA
_TAG = 0x67707567, 0x61757373  # "gpugauss", which keeps these blocks apart from other libraries'


def _key_data(key: Any) -> Any:
    try:
        data = jax.random.key_data(key)
    except TypeError:
        raise TypeError(f"{KEY_RULE}, not be {jax.typeof(key)}") from None
    is_typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if (key if is_typed else jax.random.wrap_key_data(key)).ndim:
        raise ValueError(f"key must be a single key, not {jax.typeof(key)}; use jax.vmap for many")
    data = data.ravel()  # One key of a custom generator may have several axes.
    if len(data) > 4:
        raise TypeError(f"key has {len(data)} words of data, and the limit is 4")
    return data


def seed_of(key: Any) -> Any:
    """Encrypt the key's data with Threefry-4x32-20 twice, as docs/stream.md defines.

    Each of eight lanes runs the whole cipher and keeps one word, so XLA makes a single loop of it.
    """
    data, lane = _key_data(key), jax.lax.iota(np.uint32, 8)
    schedule = [lane >> 2, *map(np.uint32, (len(data), *_TAG))]
    schedule.append(schedule[0] ^ (schedule[1] ^ schedule[2] ^ schedule[3] ^ np.uint32(_PARITY)))
    a, b, c, d = (data[i] + schedule[i] if i < len(data) else schedule[i] for i in range(4))
    for step in range(20):
        r, s = _ROTATIONS[step % 8]
        a, c = a + b, c + d
        b, d = (d << s | d >> 32 - s) ^ c, (b << r | b >> 32 - r) ^ a
        if step % 4 == 3:
            turn = step // 4 + 1
            a, b, c, d = (x + schedule[(turn + i) % 5] for i, x in enumerate((a, b, c, d)))
            d += np.uint32(turn)
    is_odd = (lane & 1) == 1
    words = jnp.where((lane & 2) == 0, jnp.where(is_odd, b, a), jnp.where(is_odd, d, c))
    return words | (lane == 4).astype(np.uint32)  # An increment is odd.


def jumps(words: int, count: int) -> Any:
    """Return the factors of a state and of its increment, for jumps of 0, 1, ... times `words`."""
    power, total = pcg.leap(words)
    factors = [(1, 0)]
    for _ in range(count - 1):
        a, g = factors[-1]
        factors.append((a * power % pcg.MODULUS, (g * power + total) % pcg.MODULUS))
    packed = b"".join(pcg.packed(a) + pcg.packed(g) for a, g in factors)
    return jnp.asarray(np.frombuffer(packed, "<u4").reshape(count, 8))


def jumped(seeds: Any, factors: Any) -> Any:
    """Return each seed after each of some `jumps`, along a new axis. It works in 16-bit digits."""
    seeds, factors = jnp.broadcast_arrays(seeds[..., None, :], factors)
    x, y = ([w[..., i // 2] >> i % 2 * 16 & 0xFFFF for i in range(16)] for w in (seeds, factors))
    digits, carry = [], 0
    for k in range(8):
        products = [x[half + i] * y[half + k - i] for half in (0, 8) for i in range(k + 1)]
        total = carry + sum(product & 0xFFFF for product in products)
        digits.append(total & 0xFFFF)
        carry = (total >> 16) + sum(product >> 16 for product in products)
    state = jnp.stack([digits[i] | digits[i + 1] << 16 for i in range(0, 8, 2)], -1)
    return jnp.concatenate([state, seeds[..., 4:]], -1)
