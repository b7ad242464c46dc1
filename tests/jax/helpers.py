"""The definition of a key's stream, written apart from the package."""

import jax
import numpy as np

from gpugauss import reference
from tests.helpers import BOUND, assert_within

ROTATIONS = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]


def threefry(counter, key):
    x, key = np.array(counter, np.uint32), np.array(key, np.uint32)
    schedule = np.append(key, np.bitwise_xor.reduce(key) ^ np.uint32(0x1BD11BDA))
    x += key
    for step in range(20):
        odd, turns = [3, 1] if step % 2 else [1, 3], np.array(ROTATIONS[step % 8], np.uint32)
        x[[0, 2]] += x[odd]
        x[odd] = (x[odd] << turns | x[odd] >> 32 - turns) ^ x[[0, 2]]
        if step % 4 == 3:
            x += np.roll(schedule, -(step // 4 + 1))[:4] + np.uint32([0, 0, 0, step // 4 + 1])
    return x


def start_of(key):
    data = np.asarray(jax.random.key_data(key)).tolist()
    blocks = (
        threefry([*data, 0, 0, 0][:4], [j, len(data), 0x67707567, 0x61757373]) for j in (0, 1)
    )
    state, increment = (int.from_bytes(block.tobytes(), "little") for block in blocks)
    return {"state": state, "inc": increment | 1}


def words(key, count):
    bits = np.random.PCG64DXSM(0)
    bits.state = bits.state | {"state": start_of(key)}
    return bits.random_raw(count)


def normals(key, shape, dtype="float32"):
    if np.dtype(dtype).kind == "c":
        parts = normals(key, (*shape, 2), np.finfo(dtype).dtype)
        return (parts[..., 0] + 1j * parts[..., 1]) / np.sqrt(2)
    count = int(np.prod(shape))
    method = reference.box_muller64 if dtype == "float64" else reference.box_muller32
    return method(words(key, count + count % 2))[:count].reshape(shape)


def truncated(key, lower, upper, shape):
    given = words(key, int(np.prod(shape))).reshape(shape)
    return reference.truncated_normal(given, 0, 1, lower, upper)


def assert_right(actual, expected):
    """Allow the promised error, and a step of a narrow dtype."""
    info = jax.numpy.finfo(actual.dtype)
    bound = BOUND.get(info.dtype.name, float(info.eps))
    assert_within(actual, np.asarray(expected), bound * np.maximum(1, abs(np.asarray(expected))))
