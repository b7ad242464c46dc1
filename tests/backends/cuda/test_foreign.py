"""Other libraries' arrays, and the streams that their owners work on."""

import ctypes
import warnings

import numpy as np
import pytest

import gpugauss
from gpugauss._util import dlpack
from tests.helpers import assert_same, capture, host, refused


class Interface:
    """An array that speaks only __cuda_array_interface__."""

    def __init__(self, array, stream=None, read_only=False):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {
            "data": (array.data.ptr, read_only),
            "stream": stream and stream.ptr,
        }


class Dlpack:
    """An array that speaks only DLPack."""

    def __init__(self, array, versioned=True):
        self.array, self.versioned = array, versioned

    def __dlpack_device__(self):
        return (1, 0) if isinstance(self.array, np.ndarray) else (2, self.array.data.device_id)

    def __dlpack__(self, *, stream=None, **options):
        if options and not self.versioned:
            raise TypeError("unexpected keyword argument")
        return self.array.__dlpack__(stream=stream, **options)


def expected(cuda, shape, dtype="float32"):
    return host(cuda.rng(1).standard_normal(shape, dtype))


def test_a_draw_runs_on_the_current_stream(cuda):
    with cuda.xp.cuda.Stream(non_blocking=True):
        samples = host(cuda.rng(1).standard_normal(1 << 20, "float32"))
    assert_same(samples, expected(cuda, 1 << 20))


def test_the_software_gpu_shows_a_missing_wait(software):
    samples = software.xp.asarray(np.zeros(100), blocking=True)
    with (stream := software.xp.cuda.Stream(non_blocking=True)):
        software.rng(1).standard_normal(out=samples)
    assert not host(samples).any()
    stream.synchronize()
    assert host(samples).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_tensor_is_filled_on_torchs_stream(cuda, torch, dtype):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.empty((300, 77), dtype=getattr(torch, dtype), device="cuda").fill_(0).t()
        version = tensor._version
        assert cuda.rng(1).standard_normal(out=tensor) is tensor
        values = tensor.tolist()
    assert tensor._version > version
    assert values == expected(cuda, (77, 300), dtype).astype(float).tolist()


def test_a_parameter_tensor_needs_no_grad(cuda, torch):
    rng, weights = cuda.rng(1), torch.empty((5,), device="cuda").requires_grad_()
    with refused(rng, ValueError, r"requires grad; fill it under torch.no_grad"):
        rng.standard_normal(out=weights)
    with torch.no_grad():
        rng.standard_normal(dtype=torch.float32, out=weights)
    assert weights.tolist() == expected(cuda, 5).tolist()


def test_parameters_on_another_stream_are_ordered_both_ways(cuda, torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        loc = torch.empty((1000,), device="cuda").fill_(5)
        samples = cuda.rng(1).normal(loc, 0, dtype="float32")
        assert loc.fill_(7).tolist() == [7] * 1000
    assert (host(samples) == 5).all()


def test_host_parameters_follow_a_tensors_stream(cuda, torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.empty((2,), device="cuda")
        assert cuda.rng(1).normal([3, 4], 0, out=tensor).tolist() == [3, 4]


def test_an_interface_is_filled_on_the_stream_that_it_names(cuda):
    stream = cuda.xp.cuda.Stream(non_blocking=True)
    with stream:
        array = cuda.xp.zeros((40, 30), "float32").T
    out = Interface(array, stream)
    assert cuda.rng(1).standard_normal(out=out) is out
    with stream:
        values = host(array)
    assert_same(values, expected(cuda, (30, 40)))


@pytest.mark.parametrize("wrap", [Interface, Dlpack])
def test_without_a_stream_the_draw_finishes_first(cuda, wrap):
    array = cuda.xp.empty(1000, "float32")
    cuda.rng(1).standard_normal(out=wrap(array))
    with cuda.xp.cuda.Stream(non_blocking=True):
        values = host(array)
    assert_same(values, expected(cuda, 1000))
    assert_same(cuda.rng(1).normal(wrap(array), 0, dtype="float32"), array)


def test_read_only_device_arrays_are_refused_as_out_only(cuda):
    rng, array = cuda.rng(1), cuda.xp.zeros(4)
    for frozen, cause in (
        (Interface(array, read_only=True), "out is read-only"),
        (Dlpack(array, versioned=False), "out uses DLPack from before version 1.0"),
    ):
        with refused(rng, ValueError, cause):
            rng.standard_normal(out=frozen)
        assert not host(rng.normal(frozen, 0)).any()


def test_dlpacks_read_only_flag_is_honoured(cuda):
    class Frozen(Dlpack):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            flags = dlpack._capsule_pointer(capsule, b"dltensor_versioned") + 24
            ctypes.c_uint64.from_address(flags).value |= 1
            return capsule

    rng = cuda.rng(1)
    with refused(rng, ValueError, "out is read-only"):
        rng.standard_normal(out=Frozen(cuda.xp.zeros(4)))


def test_arrays_on_another_gpu_are_refused(software):
    with software.xp.cuda.Device(1):
        far = software.xp.zeros(4)
    rng = software.rng(1)
    for array in far, Interface(far), Dlpack(far):
        with refused(rng, ValueError, "out is on cuda:1, but the generator is on cuda:0"):
            rng.standard_normal(out=array)
    with refused(rng, ValueError, "scale is on cuda:1"):
        rng.normal(0, far)


def test_a_cpu_generator_refuses_device_arrays(cuda):
    rng = gpugauss.default_rng(1, device="cpu")
    with refused(rng, ValueError, "out is on a GPU, but the generator is on the CPU"):
        rng.standard_normal(out=cuda.xp.zeros(3))


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float16", "complex64"])
def test_tensors_on_the_host(machine, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.nn.Parameter(torch.zeros(30, 20, dtype=getattr(torch, dtype)))
    with torch.no_grad():
        machine.rng(1).normal(torch.zeros(30), out=tensor.T)
    assert tensor.T.tolist() == expected(machine, (20, 30), dtype).tolist()
    assert tensor._version == 1


def test_tensors_that_hold_no_plain_values_are_refused(machine):
    torch, rng = pytest.importorskip("torch"), machine.rng(1)
    for tensor, error, match in (
        (torch.zeros(3, device="meta"), TypeError, "on meta"),
        (torch.zeros(3).to_sparse(), TypeError, "must be a dense tensor"),
        (torch.zeros(3, dtype=torch.complex64).conj(), ValueError, "lazily conjugated"),
        (torch.zeros(1).expand(3), ValueError, "overlaps itself"),
    ):
        with refused(rng, error, match):
            rng.standard_normal(out=tensor)


def test_dlpack_on_the_host(machine):
    rng, array = machine.rng(1), np.zeros(50, "float32")
    rng.standard_normal(out=Dlpack(array))
    assert_same(array, expected(machine, 50))
    array.flags.writeable = False
    with refused(rng, ValueError, "out is read-only"):
        rng.standard_normal(out=Dlpack(array))


def test_old_dlpack_on_the_host(machine):
    """Warp's arrays are like this."""
    rng, array = machine.rng(1), np.zeros(50, "float32")
    out = Dlpack(array, versioned=False)
    with refused(rng, ValueError, "out uses DLPack from before version 1.0"):
        rng.standard_normal(out=out)
    out.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, True)}
    with refused(rng, ValueError, "out is read-only"):
        rng.standard_normal(out=out)
    out.__array_interface__ = (other := array.copy()).__array_interface__
    with refused(rng, ValueError, "out uses DLPack from before version 1.0"):
        rng.standard_normal(out=out)
    out.__array_interface__ = array.__array_interface__
    assert rng.standard_normal(out=out) is out and not other.any()
    assert_same(array, expected(machine, 50))


@pytest.mark.parametrize("typestr", [">f4", ">f8", ">i4", ">c8"])
def test_a_big_endian_interface_is_refused(cuda, typestr):
    array = Interface(cuda.xp.ones(8, typestr[1:]))
    array.__cuda_array_interface__["typestr"] = typestr
    assert_refused_everywhere(cuda.rng(1), array, TypeError, "is big-endian")


class Unfinished:
    """Like a JAX array, it is still being made on a stream that its interface does not name."""

    def __init__(self, cuda, version=2, on_null_stream=False):
        self.stream = cuda.xp.cuda.Stream(null=on_null_stream, non_blocking=not on_null_stream)
        self.array, self.expected = cuda.xp.zeros(5000), expected(cuda, 5000, "float64")
        with self.stream:
            cuda.rng(2).standard_normal(1000 if cuda.software else 10**9, "float32")  # a delay
            cuda.rng(1).standard_normal(out=self.array)
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__ | {"version": version}
        self.__cuda_array_interface__["stream"] = None


class UnfinishedWithDlpack(Unfinished):
    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        with self.stream:
            return self.array.__dlpack__(**options)


@pytest.mark.parametrize(
    "make",
    [Unfinished, UnfinishedWithDlpack, lambda cuda: Unfinished(cuda, 3, on_null_stream=True)],
    ids=["version 2", "version 2 and DLPack", "the null stream"],
)
def test_a_producer_that_names_no_stream_is_waited_for(cuda, make):
    with cuda.xp.cuda.Stream(non_blocking=True):
        cuda.rng(3).normal(cuda.xp.zeros(5000), 0)  # Compiling would give the producer time.
        gpugauss.check(cuda.xp.zeros(5000))
        with cuda.xp.cuda.Stream.null:
            loc = make(cuda)
        assert_same(cuda.rng(3).normal(loc, 0), loc.expected)
        with cuda.xp.cuda.Stream.null:
            samples = make(cuda)
        assert gpugauss.check(samples).passed
        with cuda.xp.cuda.Stream.null:
            out = make(cuda)
        cuda.rng(3).normal(7, 0, out=out)
    out.stream.synchronize()
    assert (host(out.array) == 7).all()


def test_such_a_producer_leaves_a_capture_whole(cuda):
    rng, out = cuda.rng(3, capturable=True), cuda.xp.zeros(5000)
    silent, exporting = Unfinished(cuda), UnfinishedWithDlpack(cuda)
    with capture(cuda) as graph:
        with pytest.raises(RuntimeError, match="graph capture: loc names no stream"):
            rng.normal(silent, 0, out=out)
        rng.normal(exporting, 0, out=out)
        rng.normal(Dlpack(out), 0, out=out)  # a producer within the capture
    graph.replay()
    assert_same(out, exporting.expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_waited_for(cuda, jax_gpu, dtype):
    jax, size = jax_gpu, 8 if cuda.software else 4096
    times = jax.numpy.multiply if cuda.software else jax.numpy.matmul  # That would need cuBLAS.

    @jax.jit
    def slowly(value):
        square = jax.numpy.eye(size) * value
        power = jax.lax.fori_loop(0, 50, lambda _, m: times(m, square) / value, square)
        return jax.numpy.round(power.diagonal()).astype(dtype)

    for value in 1.0, 2.0, 4.0, 8.0:
        assert (host(cuda.rng(1).normal(slowly(value), 0)) == value).all()


def test_an_interface_with_a_null_address_is_refused(cuda):
    rng, array = cuda.rng(1), Interface(cuda.xp.zeros(4))
    array.__cuda_array_interface__["data"] = (0, False)
    with refused(rng, ValueError, "out has no memory"):
        rng.standard_normal(out=array)


def assert_refused_everywhere(rng, tensor, error=ValueError, match="no memory of its own"):
    for name, call in (
        ("out", lambda: rng.standard_normal(out=tensor)),
        ("out", lambda: rng.normal(tensor, 0.1, out=tensor)),
        ("scale", lambda: rng.normal(0, tensor)),
        ("loc", lambda: rng.lazy_normal(tensor)),
        ("mean", lambda: rng.multivariate_normal(tensor, np.eye(8))),
        ("samples", lambda: gpugauss.check(tensor)),
    ):
        with refused(rng, error, f"({name}|^vmap) .*{match}"):
            call()


@pytest.mark.parametrize("size", [0, 28])
def test_a_device_tensor_with_too_little_storage_is_refused(cuda, torch, size):
    tensor = torch.empty((8,), device="cuda")
    tensor.untyped_storage().resize_(size)
    assert_refused_everywhere(cuda.rng(1), tensor)


def test_tensors_with_no_memory_are_refused(machine):
    torch, rng = pytest.importorskip("torch"), machine.rng(1)
    from torch._subclasses import FakeTensorMode

    freed, short = torch.zeros(16)[8:], torch.zeros(16)[::2]
    freed.untyped_storage().resize_(0)
    short.untyped_storage().resize_(59)
    with FakeTensorMode():
        fakes = [torch.empty(8, device=device) for device in ("cpu", "cuda")]
    for tensor in freed, short, torch._efficientzerotensor(8), *fakes:
        assert_refused_everywhere(rng, tensor)
    in_vmap = (ValueError, RuntimeError), "(no memory of its own|the same noise)"
    torch.vmap(lambda row: assert_refused_everywhere(rng, row, *in_vmap) or row)(torch.zeros(2, 8))
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls them a prototype.
        nested = torch.nested.nested_tensor([torch.zeros(2), torch.zeros(3)])
    assert_refused_everywhere(rng, nested, TypeError, "not a nested one")
    assert rng.standard_normal(out=torch.zeros(0, 3).T).shape == (3, 0)


def test_a_dtensor_is_refused_and_its_shard_is_filled(machine, monkeypatch):
    torch, rng = pytest.importorskip("torch"), machine.rng(1)
    from torch.distributed.tensor import DeviceMesh, DTensor, Shard

    device = machine.device if torch.cuda.is_available() else "cpu"
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        shard = torch.zeros(8, device=device)
        tensor = DTensor.from_local(shard, DeviceMesh(device, [0]), [Shard(0)], run_check=False)
        assert_refused_everywhere(rng, tensor, match="DTensor with no memory.*to_local")
        rng.standard_normal(out=tensor.to_local())
    finally:
        torch.distributed.destroy_process_group()
    assert shard.tolist() == expected(machine, 8).tolist()


def test_noise_in_a_contiguous_tensor_follows_torchs_stream(cuda, torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.empty((1001,), device="cuda").fill_(3)
        version = tensor._version
        assert cuda.rng(1).normal(tensor, 2, out=tensor) is tensor
        values = tensor.tolist()
    assert tensor._version > version
    assert values == host(cuda.rng(1).normal(3, 2, 1001, dtype="float32")).tolist()


def test_a_tensor_on_the_null_stream_leaves_a_blocking_capture_whole(cuda, torch):
    rng, tensor = cuda.rng(1), torch.empty((8,), device="cuda")
    with (
        capture(cuda, non_blocking=False),
        cuda.xp.cuda.Stream(non_blocking=True),
        refused(rng, RuntimeError, "outside the graph"),
    ):
        rng.standard_normal(out=tensor)


def test_a_parameter_that_requires_grad_is_refused(machine):
    torch = pytest.importorskip("torch")
    rng, loc = machine.rng(1), torch.ones(2, requires_grad=True)
    for draw in rng.normal, rng.lazy_normal, lambda x: rng.multivariate_normal(x, np.eye(2)):
        with refused(rng, ValueError, r"requires grad.*write loc \+ scale \* z"):
            draw(loc)
    with torch.no_grad():
        assert_same(rng.normal(loc), machine.rng(1).normal([1, 1]))
    assert gpugauss.check(loc).samples == 2


def test_a_jax_tracer_is_called_one(machine):
    jax = pytest.importorskip("jax")
    rng = machine.rng(1)
    for use in rng.normal, lambda x: rng.standard_normal(out=x), gpugauss.check:
        with refused(rng, TypeError, "is a JAX tracer"):
            jax.grad(lambda x, use=use: use(x))(np.ones(3))
