"""No two processes get the same samples from a generator that they inherited."""

import copy
import multiprocessing
import os
import pickle
import threading

import pytest

import gpugauss
from tests.helpers import python

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|multi-threaded|worker processes)")
REFUSED = "refused"


def cpu_rng(seed=1):
    return gpugauss.default_rng(seed, device="cpu")


def attempt(action, *arguments):
    try:
        return action(*arguments)
    except RuntimeError as error:
        assert "spawn" in str(error) and "copy" in str(error)
        return REFUSED


def draw(rng):
    return rng.standard_normal(2).tolist()


def _report(pipe, *call):
    pipe.send(attempt(*call))


def start(method, *call):
    """Start a process that inherits the arguments. Return the call that waits for its result."""
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    process = context.Process(target=_report, args=(theirs, *call), daemon=True)
    process.start()

    def result():
        assert ours.poll(60)
        value = ours.recv()
        process.join()
        return value

    return result


def forked(*call):
    return start("fork", *call)()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize(
    "make", [cpu_rng, lambda: gpugauss.BatchGenerator([1, 2], device="cpu")], ids=["one", "batch"]
)
def test_only_the_first_process_draws(method, make):
    rng = make()
    results = [result() for result in [start(method, draw, rng) for _ in range(2)]]
    assert sorted(results, key=str) == [draw(make()), REFUSED]
    assert attempt(draw, rng) == attempt(draw, rng) == REFUSED
    assert draw(copy.copy(rng)) == draw(pickle.loads(pickle.dumps(rng))) == draw(make())
    rng.state = rng.state
    assert draw(rng) == draw(make())


@pytest.mark.parametrize("capturable", [False, True])
def test_a_gpu_generator_in_a_spawned_process(cuda, capturable):
    rng = cuda.rng(1, capturable=capturable)
    assert start("spawn", draw, rng)() == draw(cuda.rng(1))
    for action in draw, type(rng).streams, lambda rng: rng.lazy_normal(size=1):
        assert attempt(action, rng) == REFUSED


def draw_after(event, rng):
    event.wait()
    return draw(rng)


def test_the_parent_may_be_first_and_may_hand_on_later():
    rng, twin, event = cpu_rng(), cpu_rng(), multiprocessing.get_context("fork").Event()
    late = start("fork", draw_after, event, rng)
    assert draw(rng) == draw(twin)
    event.set()
    assert late() == REFUSED
    assert forked(repr, rng) == repr(rng)  # This child draws nothing.
    assert draw(rng) == draw(twin)
    assert forked(draw, rng) == draw(cpu_rng().advance(4))
    assert attempt(draw, rng) == REFUSED


def test_a_grandchild_counts_too():
    def through_a_child(rng):
        if not (child := os.fork()):
            os._exit(attempt(draw, rng) == REFUSED)
        return os.waitpid(child, 0)[1]

    rng = cpu_rng()
    assert forked(through_a_child, rng) == 0
    assert attempt(draw, rng) == REFUSED


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_worker_may_have_its_own_child(method):
    rng = cpu_rng()
    results = [start(method, draw, child) for child in rng.spawn(2)]
    assert [result() for result in results] == list(map(draw, cpu_rng().spawn(2)))
    assert draw(rng) == draw(cpu_rng())


def test_workers_may_spawn_but_not_use_the_same_child():
    def nth_child(rng, number):
        return draw(rng.spawn(2)[number].spawn(1)[0])

    rng = cpu_rng()
    expected = [nth_child(cpu_rng(), 0), nth_child(cpu_rng(), 1), REFUSED]
    assert [forked(nth_child, rng, number) for number in (0, 1, 0)] == expected
    assert [forked(lambda: rng.to_numpy().random()) == REFUSED for _ in range(2)] == [False, True]
    assert draw(rng) == draw(cpu_rng())


class Noise:
    def __init__(self):
        self.rng = cpu_rng(None)

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return self.rng.normal()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_data_loader_never_repeats(workers):
    data = pytest.importorskip("torch.utils.data")
    loader = data.DataLoader(Noise(), num_workers=workers, multiprocessing_context="fork")
    values = []
    with pytest.raises(RuntimeError, match=r"spawn\(\).*copy"):
        for _ in range(2):
            values.extend(map(float, loader))
    assert len(set(values)) == len(values) and (workers == 2 or len(values) == 4)


@pytest.mark.slow
def test_a_fork_amid_draws_neither_hangs_nor_repeats():
    def keep_drawing():
        while not done and (value := attempt(busy[-1].normal)):
            drawn.append(value)
            other.spawn(1)

    busy, other, drawn, done, theirs = [cpu_rng()], cpu_rng(0), [], False, []
    thread = threading.Thread(target=keep_drawing)
    thread.start()
    try:
        for seed in range(2, 14):
            theirs.append(forked(lambda: other.spawn(1) and busy[-1].normal()))
            busy.append(cpu_rng(seed))
    finally:
        done = True
        thread.join()
    assert set(theirs) & set(drawn) <= {REFUSED} and len(drawn) > 12


@pytest.mark.parametrize(
    ("engine", "module"),
    [
        ("numpy", "scipy.special"),
        ("numba", "llvmlite"),
        ("numba", "numba"),
        ("numba", "gpugauss._backends.cpu.compiled.source.runs"),
    ],
)
def test_a_fork_during_a_first_import_does_not_hang(engine, module, tmp_path):
    # The cache is empty, or Numba itself would never be imported.
    code = f"""
        import concurrent.futures.thread, logging, os, signal, sys, threading, time, warnings
        import gpugauss
        warnings.simplefilter("ignore")
        def draw():
            return gpugauss.default_rng(1, device="cpu").standard_normal(method="inverse-cdf")
        gpugauss.default_rng(1, device="cpu")
        threading.Thread(target=draw).start()
        while {module!r} not in sys.modules:
            time.sleep(0.001)
        if not (child := os.fork()):
            signal.alarm(30)
            print(round(draw(), 4), flush=True)
            os._exit(0)
        os.waitpid(child, 0)"""
    assert python(code, GPUGAUSS_CPU=engine, NUMBA_CACHE_DIR=str(tmp_path)) == str(
        round(cpu_rng().standard_normal(method="inverse-cdf"), 4)
    )


def test_a_daemon_that_closed_the_log_keeps_its_own_files(tmp_path):
    code = f"""
        import os, gpugauss
        rng = gpugauss.default_rng(1, device="cpu")
        if not (child := os.fork()):
            os.closerange(3, 1000)
            files = [open({str(tmp_path / "own")!r}, "ab") for _ in range(20)]
            print(rng.random(), flush=True)
            os._exit(0)
        os.waitpid(child, 0)"""
    assert python(code, PYTHONWARNINGS="ignore") == str(cpu_rng().random())
    assert (tmp_path / "own").read_bytes() == b""
