"""Choosing a device, and saying why a GPU is not in use."""

import multiprocessing
import pickle
import platform
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest

import gpugauss
from gpugauss._backends import devices
from gpugauss._backends.cuda import detect, source
from tests.helpers import assert_same, assert_within, python


def failing(error):
    def call(*_):
        raise error

    return call


@pytest.fixture
def broken(cuda, monkeypatch):
    """CuPy before any use, for a test to break."""
    monkeypatch.setattr(detect, "_backends", {})
    devices._warn_once.cache_clear()
    return cuda.xp


def test_auto_takes_a_gpu_that_works(cuda):
    assert gpugauss.default_rng().device == "cuda:0"


def test_no_driver(monkeypatch):
    monkeypatch.setattr(detect, "driver_version", lambda: None)
    assert gpugauss.default_rng().device == "cpu"
    with pytest.raises(RuntimeError, match="'cuda' cannot be used: no NVIDIA driver"):
        gpugauss.default_rng(device="cuda")


def test_a_driver_with_no_device_is_quiet(cuda):
    code = "import gpugauss; print(gpugauss.default_rng().device)"
    assert python(code, CUDA_VISIBLE_DEVICES="") == "cpu"


@pytest.mark.parametrize("major", [12, 13])
@pytest.mark.parametrize("fault", ["missing", "no NVRTC"])
def test_a_broken_cupy_warns_once(broken, monkeypatch, major, fault):
    monkeypatch.setattr(detect, "driver_version", lambda: (major, 4))
    if fault == "missing":
        monkeypatch.setattr(detect, "_cuda", lambda: ImportError("No module named 'cupy'"))
    else:
        monkeypatch.setattr(broken, "RawKernel", failing(OSError("libnvrtc.so:\nnot found")))
    message = f"(named 'cupy'|libnvrtc.so: not found).*pip install \"cupy-cuda{major}x"
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert [gpugauss.default_rng().device for _ in range(3)] == ["cpu"] * 3
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(RuntimeError, match=message):
        gpugauss.default_rng(device="cuda")


def test_missing_kernels_are_not_blamed_on_cupy(broken, monkeypatch, tmp_path):
    (tmp_path / "kernels").mkdir()  # Another project's package has this name.
    monkeypatch.setattr(source, "_PACKAGE", tmp_path / "gpugauss")
    monkeypatch.setattr(source, "inlined", source.inlined.__wrapped__)
    message = "gpugauss's CUDA kernels are missing: .*; install gpugauss again$"
    with pytest.raises(RuntimeError, match=f"cannot be used: {message}"):
        gpugauss.default_rng(device="cuda")
    with pytest.warns(RuntimeWarning, match=f"using the CPU: {message}"):
        gpugauss.default_rng()
    for call in gpugauss.get_include, gpugauss.device_source:
        with pytest.raises(FileNotFoundError, match=message):
            call()


def test_a_generator_stays_on_its_device(software):
    rng = gpugauss.default_rng(1, device="cuda:1", capturable=True)
    for samples in (
        rng.standard_normal(5),
        rng.normal([1, 2]),
        rng.spawn(1)[0].lazy_normal(size=4)[:],
    ):
        assert samples.data.device_id == 1
    assert software.xp.cuda.runtime.getDevice() == 0
    assert_same(gpugauss.default_rng(1, device="cuda:1").random(9), software.rng(1).random(9))
    with pytest.raises(RuntimeError, match="GPUs are numbered 0 to 1"):
        gpugauss.default_rng(device="cuda:2")


def test_a_gpu_pickle_continues_on_the_cpu(cuda, monkeypatch):
    rng = cuda.rng(2, capturable=True)
    rng.standard_normal(1)
    saved, expected = pickle.dumps(rng), rng.standard_normal(5)
    monkeypatch.setattr(detect, "driver_version", lambda: None)
    with pytest.warns(RuntimeWarning, match="no NVIDIA driver.*continuing on the CPU"):
        loaded = pickle.loads(saved)
    assert loaded.device == "cpu"
    assert_within(loaded.standard_normal(5), expected, 1e-14)


def in_a_fork(work):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def run():
        try:
            results.put(work())
        except Exception as error:
            results.put(str(error))

    with warnings.catch_warnings(action="ignore"):  # Forking a process with threads is the point.
        child = context.Process(target=run)
        child.start()
    child.join(60)
    assert child.exitcode == 0
    return results.get()


def test_cuda_after_a_fork(cuda):
    rng = cuda.rng(3)
    for work in lambda: rng.standard_normal(4), rng.normal, rng.streams, lambda: cuda.rng(3):
        assert "does not survive a fork" in in_a_fork(work)
    assert rng.random() == cuda.rng(3).random()


def test_the_cpu_works_after_a_fork():
    def work():
        return gpugauss.default_rng(4, device="cpu").standard_normal(10**6)[-1]

    assert work() == in_a_fork(work)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import gpugauss; gpugauss.default_rng(device='cpu').normal()", "cupy scipy ml_dtypes"),
        ("import gpugauss; gpugauss.default_rng(device='cpu').lazy_normal(size=3)", "numba"),
        ("from gpugauss import _cli; _cli.run(['--help'])", "numpy"),
    ],
)
def test_imports_stay_light(monkeypatch, code, unwanted):
    monkeypatch.setenv("GPUGAUSS_CPU", "numpy" if "scipy" in unwanted else "")  # Numba loads SciPy.
    check = f"import sys; {code}; assert not set({unwanted.split()}) & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True).stderr == b""


def test_our_threads_make_no_context_on_another_gpu(software, tmp_path):
    code = f"""
        import ctypes, cupy, numpy, gpugauss
        from gpugauss._backends.cuda import transfer
        from gpugauss._files import formats
        transfer.BUFFER_BYTES = formats.BINARY_BLOCK_BYTES = 4096
        cupy.cuda.Device(1).use()
        rng = gpugauss.default_rng(1)
        rng.standard_normal(out=numpy.empty(200_000))
        rng.lazy_normal(size=20_000).save({str(tmp_path / "z.bin")!r})
        print(rng.device, bin(ctypes.CDLL("libcuda.so.1").softgpuContexts()))"""
    assert python(code) == "cuda:1 0b10"


ON_THE_SECOND_GPU = """
    import concurrent.futures, ctypes, numpy as np, gpugauss

    def assert_no_other_context(*calls):
        for call in calls:
            with concurrent.futures.ThreadPoolExecutor() as pool:
                pool.submit(call).result()
            contexts = ctypes.CDLL("libcuda.so.1").softgpuContexts()
            assert contexts == 0b10, f"after line {call.__code__.co_firstlineno}: {contexts:b}"
        print(len(calls))
"""


def test_a_generator_makes_no_context_on_another_gpu(software):
    code = """
    def rng(**options):
        return gpugauss.default_rng(1, device="cuda:1", **options)

    assert_no_other_context(
        lambda: rng().standard_normal(5),
        lambda: rng().normal([1, 2], out=np.empty(2)),
        lambda: rng().normal(rng().random(3), out=rng().random(3)),
        lambda: rng().normal(),
        lambda: rng(capturable=True).state,
        lambda: rng().streams().generator(1).random(2),
        lambda: rng().multivariate_normal(np.zeros(17), np.eye(17), 2),
        lambda: rng().brownian_paths([1, 2], 3),
        lambda: rng().brownian_motion(0, 1, 3)(0.5),
        lambda: np.asarray(rng().lazy_normal(size=9)),
        lambda: rng().lazy_normal(size=9)[[1, 2]],
        lambda: gpugauss.BatchGenerator([1, 2], device="cuda:1").normal(size=3),
        lambda: gpugauss.Sobol(2, 1, device="cuda:1").random(4),
        lambda: gpugauss.check(rng().standard_normal(999)),
    )"""
    assert python(ON_THE_SECOND_GPU + code) == "14"


@pytest.mark.slow
def test_a_tensor_makes_no_context_on_another_gpu(software, torch):
    code = """
    import torch, gpugauss.torch as gt
    x = torch.zeros(5, 2, device="cuda:1")
    overridden = gt.override()(lambda: torch.nn.functional.dropout(torch.randn_like(x)))
    assert_no_other_context(
        lambda: gt.normal_(x),
        lambda: gt.add_noise_([x.t(), x.clone()]),
        lambda: gt.randn(3, device="cuda:1"),
        lambda: overridden(),
        lambda: gpugauss.default_rng(1, device="cuda:1").normal(x, out=x),
        lambda: gpugauss.check(gt.randn(999, device="cuda:1")),
    )"""
    assert python(ON_THE_SECOND_GPU + code) == "6"


AFTER_JAX = """
    import sys, cupy, jax, numpy as np, gpugauss

    def default():
        found = set()
        rngs = [gpugauss.default_rng(device=f"cuda:{index}") for index in (0, 1)]
        for device in jax.devices():
            for rng in None, *rngs:
                (jax.device_put(np.ones(2), device) + 1).block_until_ready()
                if rng and "torch" not in sys.modules:
                    rng.normal([1, 2]).get()
                found.add(gpugauss.default_rng().device)
        print(*found)
"""


@pytest.mark.slow
def test_the_default_gpu_does_not_follow_jax(software, jax_gpu):
    code = """
    default()
    with cupy.cuda.Device(1):
        default()
    default()
    cupy.cuda.Device(1).use()
    default()"""
    assert python(AFTER_JAX + code).split() == ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]


@pytest.mark.slow
def test_pytorchs_choice_of_gpu_counts_beside_jax(software, jax_gpu, torch):
    code = """
    import torch
    for index in 1, 0:
        torch.cuda.set_device(index)
        default()"""
    assert python(AFTER_JAX + code).split() == ["cuda:1", "cuda:0"]


def test_pytorchs_choice_of_gpu_counts(software, torch):
    with torch.cuda.device(1):
        assert gpugauss.default_rng().device == "cuda:1"


def test_a_draw_keeps_the_callers_stream(software):
    stream, rng = software.xp.cuda.Stream(non_blocking=True), software.rng(1)
    stream.use()
    try:
        rng.standard_normal(out=np.empty(5))
        assert software.xp.cuda.get_current_stream().ptr == stream.ptr
    finally:
        software.xp.cuda.Stream.null.use()


def test_an_old_card_is_told_to_change_its_cupy(software):
    code = """
        import gpugauss
        try:
            gpugauss.default_rng(device="cuda")
        except RuntimeError as error:
            print(error)"""
    advice = 'V100 or older card.*pip uninstall cupy-cuda13x; then .*pip install "cupy-cuda12x'
    assert re.search(advice, python(code, SOFTGPU_ARCH="70"))


@pytest.mark.parametrize(
    ("installed", "needs_12", "advice"),
    [
        ("", False, r"^install the extra 'cuda13'.*V100 or older card, install the extra 'cuda12'"),
        ("", True, r"^install the extra 'cuda12'[^;]*$"),
        ("cupy-cuda12x", False, r"^install the extra 'cuda12'[^;]*$"),
        ("cupy-cuda13x", False, r"^install the extra 'cuda13'[^;]*$"),
        ("cupy-cuda13x", True, r"^first .* pip uninstall cupy-cuda13x; then .* extra 'cuda12'"),
    ],
)
def test_advice_never_leaves_two_cupys(monkeypatch, installed, needs_12, advice):
    monkeypatch.setattr(detect, "_is_installed", installed.__eq__)
    assert re.search(advice, detect._remedy(needs_12))


def test_a_torch_device_is_taken_and_stored_as_text(machine):
    device = pytest.importorskip("torch").device(machine.device, 0)
    rng = gpugauss.default_rng(1, device=device)
    batch = gpugauss.BatchGenerator([1], device=device)
    for made in rng, batch, rng.streams().generator(0, device=device):
        assert made.device == machine.rng().device
        assert b"torch" not in pickle.dumps(made)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it asks glibc")
@pytest.mark.parametrize(("step", "mapped"), [("pass", "1"), ("np.empty(8 << 20, 'u1')", "0")])
def test_loading_the_cpu_back_end_leaves_malloc_alone(monkeypatch, step, mapped):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # Dask sets it for its workers.
    code = f"""
        import ctypes, numpy as np, gpugauss
        gpugauss.default_rng(1, device="cpu")
        {step}
        class Counts(ctypes.Structure):
            _fields_ = [(name, ctypes.c_int) for name in [*"abc", "mapped", *"defghi"]]
        count = ctypes.CFUNCTYPE(Counts)(("mallinfo", ctypes.CDLL(None)))
        before, x = count().mapped, np.empty(6 << 20, "u1")
        print(count().mapped - before)"""
    assert python(code, GPUGAUSS_CPU="numpy") == mapped
