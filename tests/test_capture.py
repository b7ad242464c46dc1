"""CUDA graphs: a replay continues the stream, or the capture is refused."""

import contextlib
import copy
import gc
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import gpugauss
from gpugauss.cuda import capturable
from tests.helpers import assert_same, host, refused

FIRST_NORMALS = """extern "C" __global__ void first(gpugauss::Streams streams, float* out) {
  out[threadIdx.x] = streams[threadIdx.x].normal(); }"""


@contextlib.contextmanager
def capture(cuda, non_blocking=True):
    """Yield an object whose `replay` runs the captured graph on the then current stream."""
    stream, graph = cuda.xp.cuda.Stream(non_blocking=non_blocking), SimpleNamespace()
    with stream:
        stream.begin_capture()
        try:
            yield graph
        finally:
            graph.replay = stream.end_capture().launch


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
@pytest.mark.parametrize("sizes", [(4096,), (4097,), (1, 2, 5000)], ids=str)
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


def test_a_capture_can_outgrow_the_slots_set_aside(cuda):
    rng, count = cuda.rng(5, capturable=True), capturable.SLOTS + 1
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
        (lambda *_: gpugauss.BatchGenerator([1]).standard_normal(3), "no batch is capturable"),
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
