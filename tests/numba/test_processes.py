"""What needs a new process: imports that are missing or broken, upgrades, and forks."""

import shutil
from pathlib import Path

import pytest

import gpugauss
from tests.helpers import python

pytestmark = pytest.mark.slow

ERRORS = """
    import warnings; warnings.simplefilter("ignore")
    import numba, gpugauss
    def says(words, call, *arguments):
        try:
            call(*arguments)
        except Exception as error:
            print(words in str(error) or error)
    def first(streams, out):
        out[0] = streams[0].random()
"""


def test_errors_name_streams_and_the_import():
    code = """
    import sys, numpy as np
    rng, out, run = gpugauss.default_rng(1, device="cpu"), np.zeros(1), numba.njit(first)
    for _ in range(2):
        says("its streams()", numba.njit(lambda rng: rng.normal()), rng)
        says("its streams()", numba.njit(lambda: rng.normal()))
        says("import gpugauss.numba", run, streams := rng.streams(), out)
        import gpugauss.numba
    says("as an argument", numba.njit(lambda: streams[0].random()))
    print(out[0] == streams.generator(0).random())"""
    assert python(ERRORS + code).split() == ["True"] * 7


def test_a_kernels_errors_name_streams_and_the_import(numba_cuda):
    code = """
    from numba import cuda
    rng, out = gpugauss.default_rng(1, device="cuda"), cuda.device_array(1)
    for _ in range(2):
        says("its streams()", cuda.jit(first)[1, 1], rng, out)
        says("import gpugauss.numba", cuda.jit(first)[1, 1], streams := rng.streams(), out)
        import gpugauss.numba
    def from_global(out):
        out[0] = streams[0].random()
    says("as an argument", cuda.jit(from_global)[1, 1], out)
    print(out[0] == streams.generator(0).random())"""
    assert python(ERRORS + code).split() == ["True"] * 5


def test_looking_for_the_hint_does_not_load_numba():
    code = """
        import sys, gpugauss
        rng = gpugauss.default_rng(1, device="cpu")
        print(hasattr(rng, "_numba_type_"), "numba" in sys.modules)"""
    assert python(code) == "False False"


@pytest.mark.parametrize("error", ["ImportError", "AttributeError", "OSError"])
def test_cpu_code_works_with_a_broken_numba_cuda(tmp_path, error):
    (tmp_path / "numba_cuda.py").write_text(f"raise {error}")
    code = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import numba, gpugauss.numba
        streams = gpugauss.default_rng(1, device="cpu").streams()
        print(numba.njit(lambda s: s[3].random())(streams) == streams.generator(3).random())"""
    assert python(code) == "True"


def test_a_kernel_names_the_version_that_it_needs(numba_cuda):
    code = """
    from numba import cuda
    cuda.declare_device = lambda name, signature, link: None  # as before version 0.27
    import gpugauss.numba
    streams = gpugauss.default_rng(1, device="cuda").streams()
    says("numba-cuda 0.27 or later", cuda.jit(first)[1, 1], streams, cuda.device_array(1))"""
    assert python(ERRORS + code) == "True"


USERS = """
import numba, gpugauss, gpugauss.numba

def make():
    return gpugauss.default_rng(1, device="cpu").streams()

STREAMS = numba.typeof(make())

@numba.njit(cache=True)
def direct(streams):
    return streams[5000].random()

@numba.njit(cache=True)
def given_a_stream(rng):
    return rng.random()

@numba.njit(cache=True, parallel=True)
def in_a_tuple(pair):
    kept, total = [pair[0][5000]], 0.0
    for i in numba.prange(1):
        total += given_a_stream(kept[i])
    return total

@numba.njit(cache=True)
def made_inside():
    with numba.objmode(streams=STREAMS):
        streams = make()
    return streams[5000].random()
"""


@pytest.mark.slow
def test_a_users_cached_functions_after_an_upgrade(tmp_path):
    (tmp_path / "users.py").write_text(USERS)
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpugauss.__file__).parent, tmp_path / "gpugauss", ignore=ignore)
    code = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import users
        s = users.make()
        for run, *given in (users.direct, s), (users.in_a_tuple, (s, 1)), (users.made_inside,):
            try:
                assert run(*given) == s.generator(5000).random()
                print("loaded" if run.stats.cache_hits else "compiled")
            except RuntimeError as error:
                print("clear Numba's cache" in str(error) and "error")"""
    assert python(code).split() == ["compiled"] * 3
    assert python(code).split() == ["loaded"] * 3
    tables = tmp_path / "gpugauss/_sequence/pcg.py"
    tables.write_text(tables.read_text().replace("DIGIT_BITS = 10", "DIGIT_BITS = 11"))
    assert python(code).split() == ["compiled", "compiled", "error"]


FORK = """
    import faulthandler, os, signal, sys, threading, time, warnings
    warnings.simplefilter("ignore")
    {before}
    started = threading.Event()
    def pause(*_):
        started.set()
        time.sleep({seconds})
    def compile():
        import numba.extending
        numba.extending.overload(pause)(lambda: pause() or (lambda: 1))
        numba.njit(lambda: pause())()
    def pause_the_import(event, arguments):
        if event == "import" and arguments[0] == {module!r} and not started.is_set():
            pause()
    sys.addaudithook(pause_the_import)
    threading.Thread(target=compile, daemon=True).start()
    started.wait()
    if not (child := os.fork()):
        faulthandler.register(signal.SIGALRM, chain=True)  # It shows where a child hangs.
        signal.alarm(40)
        import gpugauss
        try:
            print(round(gpugauss.default_rng(42, device="cpu").normal(), 6), flush=True)
        except RuntimeError as error:
            print("forked while another thread" in str(error) and "error", flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    os._exit(0)"""


IMPATIENT = "from gpugauss._util import forks; forks._WAIT_SECONDS = 0.1"


@pytest.mark.parametrize("module", [None, "numba.core.types", "numpy.linalg", "numpy.ma.core"])
@pytest.mark.parametrize(
    ("before", "seconds", "expected"),
    [("import gpugauss", 1, "0.896807"), (IMPATIENT, 99, "error"), ("", 99, "error")],
    ids=["the fork waits", "it gives up", "gpugauss is imported later"],
)
def test_a_fork_while_the_users_thread_is_in_numba(module, before, seconds, expected):
    """The thread pauses as Numba imports `module`, or else as it compiles."""
    code = FORK.format(before=before, seconds=seconds, module=module)
    # A thread that is only waited for may begin another import just before the fork.
    assert python(code, GPUGAUSS_CPU="numba") in ({expected, "error"} if module else {expected})


def test_a_fork_while_numba_makes_its_target():
    """Numba holds a lock for that before it takes the compiler's."""
    before = (
        "import gpugauss; from numba.core import cpu; make = cpu.CPUContext.__init__; "
        "cpu.CPUContext.__init__ = lambda *given: pause() or make(*given)"
    )
    assert python(FORK.format(before=before, seconds=1, module=None)) == "0.896807"


def test_a_users_module_named_like_numba_is_not_taken_for_it(tmp_path):
    (tmp_path / "numba_model.py").write_text("import gpugauss.numba")
    code = f"import sys; sys.path.append({str(tmp_path)!r}); import numba_model; print('imported')"
    assert python(code) == "imported"
