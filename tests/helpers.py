"""What many tests share."""

import contextlib
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats

from gpugauss import reference
from gpugauss._sequence.pcg import MODULUS, MULTIPLIER

REAL_DTYPES = ["float64", "float32", "float16", "bfloat16"]
METHODS = ["box-muller", "inverse-cdf", "clt"]
BOUND = {"float64": 1e-14, "float32": 1e-5}


def host(array):
    """Return a NumPy array, waiting for the current stream if need be."""
    return array.get() if hasattr(array, "get") else np.asarray(array)


def assert_same(actual, expected):
    """Assert equality bit for bit, in shape and dtype too."""
    actual, expected = host(actual), host(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bits = f"u{min(actual.itemsize, 8)}"
    np.testing.assert_array_equal(actual.flatten().view(bits), expected.flatten().view(bits))


def assert_within(actual, expected, bound):
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    error = abs(actual.astype(wide) - expected.astype(wide))
    assert (error <= bound).all(), f"largest error {error.max()} at {error.argmax()}"


def words_of(seed, count, skipped=0):
    return np.random.PCG64DXSM(seed).advance(skipped).random_raw(count)


def reference_normals(seed, count, dtype="float64", method="box-muller", terms=12, first=0):
    """Return samples `first` onward, straight from NumPy's words and the reference."""
    if method == "clt":
        each = (terms + 1) // 2
        return reference.clt(words_of(seed, count * each, first * each), terms)
    if method == "inverse-cdf":
        return reference.inverse_cdf(words_of(seed, count, first))
    pairs, odd = divmod(first, 2)
    each, transform = (
        (2, reference.box_muller64) if dtype == "float64" else (1, reference.box_muller32)
    )
    return transform(words_of(seed, (count // 2 + 1) * each, pairs * each))[odd : odd + count]


def _high_half_for(word):
    """Invert the output function, for a state whose low half is 0 or 1."""
    mixed = (word ^ word >> 48) * pow(MULTIPLIER, -1, 2**64) % 2**64
    return mixed ^ mixed >> 32


def state_before(first, second=0):
    """Return a `Generator.state` whose next two words are these."""
    state, following = _high_half_for(first) << 64, _high_half_for(second) << 64 | 1
    increment = (following - MULTIPLIER * state) % MODULUS
    return {
        "version": 1,
        "state": hex(state),
        "increment": hex(increment),
        "spare": None,
        "seed": None,
    }


@contextlib.contextmanager
def refused(rng, error, match):
    """Expect an error that names its cause, and a generator that has not moved."""
    before = rng.state
    with pytest.raises(error, match=match):
        yield
    assert rng.state == before


def strictest_mode(cupy):
    """Return PyTorch's capture mode, unless JAX's GPU plugin is loaded.

    That plugin has a thread that polls its streams, which invalidates a capture in the global mode.
    """
    modes = cupy.cuda.runtime
    is_polled = "jax_plugins" in sys.modules
    return modes.streamCaptureModeThreadLocal if is_polled else modes.streamCaptureModeGlobal


@contextlib.contextmanager
def capture(cuda, non_blocking=True):
    """Yield an object whose `replay` runs the captured graph on the then current stream."""
    stream, graph = cuda.xp.cuda.Stream(non_blocking=non_blocking), SimpleNamespace()
    with stream:
        stream.begin_capture(strictest_mode(cuda.xp))
        try:
            yield graph
        finally:
            graph.replay = stream.end_capture().launch


def pool_growth(cuda, call):
    pool = cuda.xp.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    call()
    return pool.total_bytes() - before


def python(code, **environment):
    """Return what a new process prints. It must succeed, and warn of nothing."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert not (result.returncode or result.stderr), result.stderr
    return result.stdout.strip()


def ks_accepts(samples, cdf):
    """Return whether a Kolmogorov-Smirnov test at the 0.001 level passes."""
    return scipy.stats.kstest(host(samples).astype(np.float64).ravel(), cdf).pvalue > 1e-3
