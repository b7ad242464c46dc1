"""Programs that outlive a process, and what importing loads."""

import ast

import jax
import numpy as np
import pytest

import gpugauss.jax as gj
from tests.helpers import python
from tests.jax.helpers import assert_right, normals, truncated

KEY = np.uint32([0, 7])
EXPECTED = normals(KEY, (3,)) + truncated(KEY, np.arange(3), 9, (3,))
PROGRAM = """
import jax, numpy as np, gpugauss.jax as gj
key = np.uint32([0, 7])
draw = jax.jit(lambda key: gj.normal(key, 3) + gj.truncated_normal(key, np.arange(3), 9))
"""


def run(code, **environment):
    return python(PROGRAM + code, JAX_PLATFORMS="cpu", **environment)


def test_importing_gpugauss_does_not_import_jax():
    code = "import sys, gpugauss; gpugauss.default_rng(1).normal(); print('jax' in sys.modules)"
    assert python(code) == "False"


def test_a_missing_jax_names_the_extra():
    code = """
        import sys
        sys.modules["jax"] = None
        import gpugauss
        gpugauss.default_rng(1).normal()
        try:
            import gpugauss.jax
        except ImportError as error:
            print(error)
    """
    assert 'pip install "jax>=' in python(code)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["numba", "numpy"])
def test_the_persistent_cache(tmp_path, path):
    code = """
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
print((draw(key).tolist(), "/jax/compilation_cache/cache_hits" in events))
"""
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "GPUGAUSS_CPU": path}
    settings["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    for is_second in False, True:
        values, was_cached = ast.literal_eval(run(code, **settings))
        assert_right(np.float32(values), EXPECTED)
        assert path == "numpy" or was_cached == is_second


UNFINISHED = """
def walk(keys):
    step = lambda x, key: (x + draw(key).sum() + gj.normal(key, x.shape), None)
    return jax.lax.scan(step, np.zeros(20_000, "float32"), keys)[0]
print(jax.jit(walk)(jax.random.split(key, {steps})).is_ready())
"""


@pytest.mark.slow
def test_a_script_may_end_while_a_program_runs():
    assert run(UNFINISHED.format(steps=50_000), GPUGAUSS_CPU="numba") == "False"


@pytest.mark.slow
def test_a_script_may_end_while_a_gpu_runs_a_program(jax_gpu):
    assert python(PROGRAM + UNFINISHED.format(steps=50)) in ("True", "False")


def test_exporting_is_an_error(route):
    with pytest.raises((ValueError, NotImplementedError), match=r"custom calls|host_callbacks"):
        jax.export.export(jax.jit(gj.normal))(KEY)


@pytest.mark.slow
def test_a_saved_executable_holds_no_address(tmp_path):
    """Another process can load it once it has lowered the same kinds of draw."""
    start = f"""
import pathlib, pickle
from jax.experimental import serialize_executable as saving
path = pathlib.Path({str(tmp_path / "program")!r})
"""
    run(start + "path.write_bytes(pickle.dumps(saving.serialize(draw.lower(key).compile())))")
    load = """
draw.lower(key)
print(saving.deserialize_and_load(*pickle.loads(path.read_bytes()))(key).tolist())
"""
    assert_right(np.float32(ast.literal_eval(run(start + load))), EXPECTED)
