"""CUDA graphs: a replay continues the stream, or the capture is refused."""

import copy
import gc
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import gpugauss
from tests.helpers import assert_same, capture, host, python, refused

FIRST_NORMALS = """extern "C" __global__ void first(gpugauss::Streams streams, float* out) {
  out[threadIdx.x] = streams[threadIdx.x].normal(); }"""


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.standard_normal(8),
        lambda rng: rng.normal(),
        lambda rng: rng.streams(),
        lambda rng: rng.multivariate_normal([0], [[1]], 3),
    ],
)
def test_without_the_flag_a_capture_is_refused(cuda, call):
    rng = cuda.rng(1)
    with capture(cuda), refused(rng, RuntimeError, "capturable=True"):
        call(rng)


def test_the_null_stream_is_refused_while_a_blocking_stream_captures(cuda):
    rng = cuda.rng(1)
    with (
        capture(cuda, non_blocking=False),
        cuda.xp.cuda.Stream.null,
        refused(rng, RuntimeError, "capturable=True"),
    ):
        rng.standard_normal(8)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("sizes", [(4096,), (4097,), (1, 2, 5000), (20_001, 3, 20_001)], ids=str)
def test_replays_continue_the_stream(cuda, dtype, sizes):
    rng, twin = cuda.rng(2, capturable=True), cuda.rng(2)
    outs = [cuda.xp.empty(size, dtype) for size in sizes]
    with capture(cuda) as graph:
        for out in outs:
            rng.standard_normal(out=out)
    for _ in range(3):
        graph.replay()
        for out in outs:
            assert_same(out, twin.standard_normal(out.shape, dtype))
        assert_same(rng.standard_normal(3, dtype), twin.standard_normal(3, dtype))
    assert rng.state == twin.state


def test_every_kind_of_call_in_one_graph(cuda):
    kernel = cuda.xp.RawKernel(gpugauss.device_source() + FIRST_NORMALS, "first")

    def calls(rng, x, out):
        results = [rng.random(3, "float32"), rng.normal(x[::-1], 1, out=x), rng.random_raw(2)]
        rng.advance(2**70)
        kernel((1,), (5,), (rng.streams(), out))
        results += [
            rng.multivariate_normal([0, 1, 2], np.eye(3), 3),
            rng.truncated_normal(size=4, low=1),
        ]
        return [*results, out]

    rng, twin = cuda.rng(3, capturable=True), cuda.rng(3)
    ours, theirs = ([cuda.xp.zeros(n, "float32") for n in (601, 5)] for _ in range(2))
    with capture(cuda) as graph:
        results = calls(rng, *ours)
    for _ in range(3):
        graph.replay()
        for result, expected in zip(results, calls(twin, *theirs), strict=True):
            assert_same(result, expected)


def test_streams_from_a_capture_name_the_last_replay(cuda):
    rng, twin = cuda.rng(4, capturable=True), cuda.rng(4)
    with capture(cuda) as graph:
        streams = rng.streams()
    for _ in range(2):
        graph.replay()
        assert streams.generator(9).random() == twin.streams().generator(9).random()


def test_a_capture_takes_thousands_of_streams(cuda):
    rng, count = cuda.rng(5, capturable=True), 4097
    with capture(cuda) as graph:
        made = [rng.streams() for _ in range(count)]
    graph.replay()
    for place in 0, count - 1:
        expected = cuda.rng(5).advance(4 * place).streams()
        assert made[place].generator(0).random() == expected.generator(0).random()


def test_setting_the_state_steers_a_graph(cuda):
    rng, out = cuda.rng(6, capturable=True), cuda.xp.empty(5)
    with capture(cuda) as graph:
        rng.standard_normal(out=out)
    rng.state = cuda.rng(7).state
    graph.replay()
    assert_same(out, cuda.rng(7).standard_normal(5))


def test_a_graph_outlives_its_generator(cuda):
    rng, out = cuda.rng(8, capturable=True), cuda.xp.empty(5)
    with capture(cuda) as graph:
        rng.standard_normal(out=out)
    del rng
    gc.collect()
    graph.replay(), graph.replay()
    assert_same(out, cuda.rng(8).standard_normal(10)[5:])


def test_a_change_of_stream_is_ordered(cuda):
    rng, out = cuda.rng(9, capturable=True), cuda.xp.empty(3)
    twin = cuda.rng(9)
    expected = host(twin.standard_normal(15)).reshape(5, 3)
    streams = [cuda.xp.cuda.Stream(non_blocking=True) for _ in range(3)]
    with streams[0]:
        rng.standard_normal(3)
    with streams[1]:
        assert_same(rng.standard_normal(3), expected[1])
        rng.standard_normal(3)
    with capture(cuda) as graph:
        rng.standard_normal(out=out)
    with streams[2]:
        graph.replay()
        assert_same(out, expected[3])
    with streams[0]:
        graph.replay()
    assert rng.state == twin.state
    with streams[0]:
        assert_same(out, expected[4])


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda rng, _: rng.state, "wait for the position"),
        (lambda rng, _: pickle.dumps(rng), "wait for the position"),
        (lambda rng, _: copy.copy(rng), "wait for the position"),
        (lambda _, streams: streams.generator(0), "wait for the position"),
        (lambda rng, _: rng.lazy_normal(size=5), "lazy array"),
        (lambda rng, _: rng.normal(), "a scalar result"),
        (lambda rng, _: rng.normal([1, 2]), "on the host"),
        (lambda rng, _: rng.normal(out=np.empty(3)), "on the host"),
        (lambda rng, _: rng.multivariate_normal(np.zeros(17), np.eye(17), 2), "cuBLAS"),
        (lambda *_: gpugauss.default_rng(1, capturable=True), "before the capture begins"),
        (
            lambda *_: gpugauss.BatchGenerator([1]).standard_normal(3),
            "a batch cannot be capturable",
        ),
    ],
)
def test_what_a_capture_refuses(cuda, call, match):
    rng = cuda.rng(10, capturable=True)
    streams, before = rng.streams(), rng.state
    with capture(cuda) as graph, pytest.raises(RuntimeError, match=f"graph capture: .*{match}"):
        call(rng, streams)
    graph.replay()
    assert rng.state == before


def test_torch_graphs(cuda, torch):
    rng, twin = cuda.rng(11, capturable=True), cuda.rng(11)
    tensor, graph = torch.empty((1001,), device="cuda"), torch.cuda.CUDAGraph()
    scale = cuda.xp.asarray(np.full(1001, 2.0))
    with torch.cuda.graph(graph):
        rng.normal(0, scale, out=tensor)
        with cuda.xp.cuda.Stream.from_external(torch.cuda.current_stream()):
            streams = rng.streams()
    for _ in range(3):
        graph.replay()
        assert tensor.tolist() == host(twin.normal(0, 2, 1001, dtype="float32")).tolist()
        assert streams.generator(0).random() == twin.streams().generator(0).random()


def test_torch_capture_refuses_what_would_not_replay(cuda, torch):
    plain, flagged = cuda.rng(12), cuda.rng(12, capturable=True)
    tensor, before = torch.empty((8,), device="cuda"), plain.state
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor.fill_(0)
        for options in {"out": tensor}, {"size": 8}:
            with pytest.raises(RuntimeError, match="capturable=True"):
                plain.standard_normal(**options)
        for call in lambda: flagged.standard_normal(8), flagged.streams:
            with pytest.raises(RuntimeError, match="outside the graph"):
                call()
    assert plain.state == flagged.state == before


def test_a_tensor_outside_cupys_capture_is_refused(cuda, torch):
    rng, tensor = cuda.rng(13, capturable=True), torch.empty((8,), device="cuda")
    with capture(cuda), pytest.raises(RuntimeError, match="outside the graph"):
        rng.standard_normal(out=tensor)


def test_a_torch_graph_holds_what_a_draw_allocates(cuda, torch):
    rng, twin = cuda.rng(14, capturable=True), cuda.rng(14)
    x, y, graph = cuda.xp.zeros(70_001), cuda.xp.zeros(70_001), torch.cuda.CUDAGraph()
    pool = cuda.xp.get_default_memory_pool()
    before = pool.total_bytes()
    with torch.cuda.graph(graph), cuda.xp.cuda.Stream.from_external(torch.cuda.current_stream()):
        rng.normal(rng.standard_normal(x.size), out=x)
        rng.normal(x[::-1], out=x)
    assert pool.total_bytes() == before
    pool.free_all_blocks()
    for _ in range(2):
        graph.replay()
        twin.normal(twin.standard_normal(y.size), out=y)
        assert_same(x, twin.normal(y[::-1], out=y))


EAGER_CALLS = {
    "a new array": lambda rng, x: rng.standard_normal(300_007),
    "out": lambda rng, x: rng.standard_normal(out=x),
    "an overlap": lambda rng, x: rng.normal(x[::-1], out=x),
    "a scalar": lambda rng, x: rng.normal(),
    "host parameters": lambda rng, x: rng.normal(np.arange(70_000)),
    "a host array": lambda rng, x: rng.standard_normal(out=np.empty(3 << 19)),
    "the state": lambda rng, x: copy.copy(rng).random(3),
    "a new state": lambda rng, x: setattr(rng, "state", rng.state) or rng.random(3),
    "streams": lambda rng, x: rng.streams().generator(3).random(3),
    "a lazy array": lambda rng, x: rng.lazy_normal(size=(99, 99))[:, 3],
    "a check": lambda rng, x: gpugauss.check(rng.standard_normal(999))["mean"].observed,
    "a batch": lambda rng, x: gpugauss.BatchGenerator([1, 2]).standard_normal(9),
    "cuBLAS": lambda rng, x: rng.multivariate_normal(np.zeros(17), np.eye(17), 2),
}


@pytest.mark.parametrize("call", EAGER_CALLS.values(), ids=EAGER_CALLS)
@pytest.mark.parametrize("capturable", [False, True])
def test_eager_calls_on_another_stream_leave_a_capture_whole(cuda, call, capturable):
    xp, rng, twin = cuda.xp, cuda.rng(15, capturable=capturable), cuda.rng(15)
    captured = rng if capturable else cuda.rng(16, capturable=True)
    other = xp.cuda.Stream(non_blocking=True)
    x, y, out = xp.zeros(999), xp.zeros(999), xp.zeros(5)
    xp.cuda.runtime.deviceSynchronize()
    with capture(cuda) as graph:
        captured.standard_normal(out=out)
        with other:
            result = call(rng, x)
    other.synchronize()
    graph.replay()
    assert_same(result, call(twin, y))
    assert_same(out, (twin if capturable else cuda.rng(16)).standard_normal(5))


def test_an_eager_draw_follows_a_replay_on_any_stream(cuda):
    rng, out = cuda.rng(17, capturable=True), cuda.xp.empty(4)
    with capture(cuda) as graph:
        rng.standard_normal(out=out)
    expected = host(cuda.rng(17).standard_normal((6, 4)))
    for turn in range(3):
        graph.replay(cuda.xp.cuda.Stream(non_blocking=True))
        assert_same(rng.standard_normal(4), expected[2 * turn + 1])


def test_branches_of_one_capture_take_turns(cuda):
    rng, outs = cuda.rng(18, capturable=True), cuda.xp.empty((2, 1 << 16))
    side = cuda.xp.cuda.Stream(non_blocking=True)
    with capture(cuda) as graph:
        trunk = cuda.xp.cuda.get_current_stream()
        side.wait_event(trunk.record())
        with side:
            rng.standard_normal(out=outs[0])
        rng.standard_normal(out=outs[1])  # Nothing else joins the branch.
    graph.replay()
    assert_same(outs, cuda.rng(18).standard_normal(outs.shape))


def test_a_capture_after_one_whose_stream_is_gone(cuda):
    rng, out, streams = cuda.rng(19, capturable=True), cuda.xp.empty(5), cuda.xp.cuda.Stream
    pointer = cuda.xp.cuda.runtime.streamCreateWithFlags(cuda.xp.cuda.runtime.streamNonBlocking)
    with streams.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, pointer))) as foreign:
        foreign.begin_capture()
        rng.standard_normal(out=out)
        first = foreign.end_capture()
    cuda.xp.cuda.runtime.streamDestroy(pointer)
    with capture(cuda) as second:
        rng.standard_normal(out=out)
    first.launch(), second.replay()
    assert_same(out, cuda.rng(19).standard_normal(10)[5:])


OLD_DRIVER = """
    import cupy, gpugauss, pytest
    x, stream = cupy.zeros(9), cupy.cuda.Stream(non_blocking=True)

    def captured(call):
        with stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            try:
                call()
            finally:
                stream.end_capture().launch()

    def refused_only_at_first(call):
        with pytest.raises(RuntimeError, match="graph capture: .*before CUDA 12.3"):
            captured(call)
        call()
        captured(call)

    refused_only_at_first(gpugauss.default_rng)
    rng = gpugauss.default_rng(1, capturable=True)
    refused_only_at_first(lambda: rng.normal(x, out=x))
    refused_only_at_first(lambda: rng.normal(x[::-1], out=x))
    print(rng.standard_normal() == gpugauss.default_rng(1).standard_normal(37)[-1])
"""


def test_an_old_driver_cannot_load_a_kernel_in_a_capture(software):
    assert python(OLD_DRIVER, SOFTGPU_DRIVER="12020") == "True"
