"""Helper threads, interrupts and the end of the process: no hang, no lost work, no repeat."""

import _thread
import threading
import time
import weakref

import numpy as np
import pytest

import gpugauss
from gpugauss._backends.cpu import backend as cpu_backend
from gpugauss._backends.cuda import launch
from gpugauss._util import threads
from tests.helpers import assert_same, host, python


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("in_helper", [False, True])
def test_a_failing_block_stops_the_rest_and_is_raised(error, in_helper):
    both_started, done = threading.Barrier(2, timeout=60), []

    def work(number):
        if number < 2:
            both_started.wait()
            if threads.is_helper() == in_helper:
                raise error
        time.sleep(0.001)
        done.append(number)

    with pytest.raises(error):
        threads.for_each(5000, work, 2)
    finished = len(done)
    time.sleep(0.05)
    assert len(done) == finished < 4000


def test_a_call_returns_only_when_its_helpers_have_finished():
    both_started, done = threading.Barrier(2, timeout=60), []

    def work(number):
        both_started.wait()
        time.sleep(0.1 * threads.is_helper())
        done.append(number)

    threads.for_each(2, work, 2)
    assert sorted(done) == [0, 1]


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize("capturable", [False, True])
def test_a_retry_after_an_interrupt_adds_other_noise(machine, monkeypatch, capturable, on_host):
    def interrupted(fill):
        def call(*arguments, **options):
            fill(*arguments, **options)
            raise KeyboardInterrupt

        return call

    rng, x = machine.rng(1, capturable=capturable), (np if on_host else machine.xp).zeros((2, 500))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cpu_backend, "_fill_block", interrupted(cpu_backend._fill_block))
        patch.setattr(launch.Launcher, "launch", interrupted(launch.Launcher.launch))
        rng.normal(x[:, ::2], 1, out=x[:, ::2])
    assert_same(rng.standard_normal(5), host(machine.rng(1).standard_normal(505))[500:])


INTERRUPTS = """
    import random, signal, time, numpy as np, gpugauss
    from gpugauss._util import threads
    threads.cores = lambda: 4
    rng, x = gpugauss.default_rng(1, device="cpu"), np.zeros(1 << 19, "float32")
    rng.standard_normal(out=x)
    start = time.perf_counter()
    rng.standard_normal(out=x)
    seconds, delays, cut_short = time.perf_counter() - start, random.Random(0), 0
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(400):
        x[:], before, is_done = 0, rng.state, False
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-6 + seconds * delays.random() ** 4)
            rng.normal(x, 1, out=x)
            is_done = True
            while True:
                time.sleep(0.001)
        except KeyboardInterrupt:
            seen = x.copy()
        time.sleep(0.002)
        assert (x == seen).all(), "a thread went on writing"
        assert not x.any() or rng.state != before, "the generator went back"
        cut_short += not is_done
    print(cut_short > 100, rng.standard_normal(out=x).all())
"""


def test_hundreds_of_interrupts():
    assert python(INTERRUPTS) == "True True"


@pytest.mark.parametrize("seed", range(3))
def test_interrupts_while_a_first_draw_loads_its_code(seed):
    printed = python(f"""
        import itertools, random, signal, gpugauss
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        rng, delays, interrupts = gpugauss.default_rng(1, device="cpu"), random.Random({seed}), 0
        for draw in rng.standard_normal, rng.normal, rng.truncated_normal:
            for attempt in itertools.count(1):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 1e-3 * attempt * (1 + delays.random()))
                    draw(size=5)
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    break
                except KeyboardInterrupt:
                    interrupts += 1
        print(interrupts > 0, round(gpugauss.default_rng(42, device="cpu").normal(), 4))""")
    assert printed == "True 0.8968"


def test_one_signal_waits_for_a_guarded_block_and_a_second_does_not():
    printed = python("""
        import signal
        from gpugauss._util import signals
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for count in 1, 2:
            is_whole = False
            try:
                with signals.postponed():
                    for _ in range(count):
                        signal.raise_signal(signal.SIGINT)
                    is_whole = True
            except KeyboardInterrupt:
                print(is_whole, signal.getsignal(signal.SIGINT) is signal.default_int_handler)""")
    assert printed.split() == ["True", "True", "False", "True"]


@pytest.mark.parametrize("suffix", ["npy", "txt"])
def test_a_save_that_outlasts_the_script(tmp_path, suffix):
    path = tmp_path / f"z.{suffix}"
    python(f"""
        import time, concurrent.futures, gpugauss
        from gpugauss._files import formats
        formats.BINARY_BLOCK_BYTES = 1 << 20
        a = gpugauss.default_rng(1, device="cpu").lazy_normal(size=600_000, method="inverse-cdf")
        pool = concurrent.futures.ThreadPoolExecutor(1)
        pool.submit(time.sleep, 0.2)
        pool.submit(a.save, {str(path)!r})""")
    expected = gpugauss.default_rng(1, device="cpu").standard_normal(600_000, method="inverse-cdf")
    assert_same((np.load if suffix == "npy" else np.loadtxt)(path), expected)


def test_with_no_thread_to_be_had_nothing_is_kept(monkeypatch, tmp_path):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    expected = gpugauss.default_rng(1, device="cpu").standard_normal(5 << 20)
    monkeypatch.setattr(threads, "cores", lambda: 4)
    monkeypatch.setattr(threads, "_helpers", threads._Helpers())
    monkeypatch.setattr(_thread, "start_new_thread", refuse)
    samples = gpugauss.default_rng(1, device="cpu").standard_normal(5 << 20)
    assert_same(samples, expected)
    samples = weakref.ref(samples)
    assert samples() is None and threads._helpers.calls.empty()
    gpugauss.default_rng(1, device="cpu").lazy_normal(size=5 << 20).save(tmp_path / "z.npy")
    assert_same(np.load(tmp_path / "z.npy"), expected)


@pytest.mark.parametrize(
    ("value", "expected"), [("1", 1), ("3,2", 3), ("99", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_omp_num_threads(monkeypatch, value, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    monkeypatch.setattr(threads, "_helpers", threads._Helpers())
    gpugauss.default_rng(1, device="cpu").standard_normal(1 << 20)
    assert threads._helpers.count == expected - 1
