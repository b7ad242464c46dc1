"""Right samples, and samplers that the check must reject."""

import numpy as np


def right(count, seed=1):
    return np.random.default_rng(seed).standard_normal(count)


def with_values(count, value, places):
    z = right(count)
    z[places] = value
    return z


def with_a_copy(count, length=3000):
    z = right(count)
    z[-length - 7 : -7] = z[100 : 100 + length]
    return z


def weak_box_muller(count):
    """Box-Muller on a 16-bit LCG of full period."""
    states = [1]
    for _ in range(2**16 - 1):
        states.append((25173 * states[-1] + 13849) % 2**16)
    u = (np.resize(states, count) + 0.5) / 2**16
    radius, angle = np.sqrt(-2 * np.log(u[0::2])), 2 * np.pi * u[1::2]
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()


def clt_sum(count):
    rng = np.random.default_rng(1)
    return sum(rng.random(count, np.float32) for _ in range(12)) - 6


def correlated(count):
    z = right(count + 1)
    return (z[1:] + 0.02 * z[:-1]) / np.hypot(1, 0.02)


def clustered(count):
    """Right values with independent signs, of which large ones tend to come together."""
    z = right(count)
    part = z[: count // 20]
    part[:] = part[np.argsort(abs(part))]
    return z


def skewed(count):
    z = right(count)
    return z + 0.005 * (z * z - 1)


def with_outlier(sigmas):
    return lambda count: with_values(count, -sigmas - 0.5, np.s_[:3])


def columns_of_ar1(shape, axis=0):
    """Right values, of which neighbours along one axis have a correlation of 0.5."""
    z = right(np.prod(shape)).reshape(shape)
    steps = np.moveaxis(z, axis, 0)
    for place in range(1, len(steps)):
        steps[place] = 0.5 * steps[place - 1] + 0.75**0.5 * steps[place]
    return z


def with_a_column_twice(count):
    z = right(count).reshape(-1, 64)
    z[:, 40] = z[:, 3]
    return z


def rows_of_one_size(count):
    """Right values with independent signs, whose sizes are the same down each column."""
    return abs(right(count // 2)) * np.sign(right(count, 2).reshape(2, -1))
