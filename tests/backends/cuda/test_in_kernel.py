"""Draws inside a user's kernel, and their replay in Python."""

import copy
import pickle
import re
import shutil
import subprocess

import numpy as np
import pytest

import gpugauss
from tests.helpers import BOUND, assert_same, assert_within, host, words_of

# (the statement, which passes its samples to `put`; the same draw in Python)
STEPS = [
    ("put(rng.normal())", lambda r: r.standard_normal(1, "f4")),
    ("float z[4]; rng.normal(z); for (auto v : z) put(v)", lambda r: r.standard_normal(4, "f4")),
    ("float z[3]; rng.normal(z); for (auto v : z) put(v)", lambda r: r.standard_normal(3, "f4")),
    ("float z[5]; rng.normal(z); for (auto v : z) put(v)", lambda r: r.standard_normal(5, "f4")),
    ("put(rng.uniform())", lambda r: r.random(1, "f4")),
    ("float u[2]; rng.uniform(u); for (auto v : u) put(v)", lambda r: r.random(2, "f4")),
    ("put(rng.normal<double>())", lambda r: r.standard_normal(1)),
    ("double z[2]; rng.normal(z); for (auto v : z) put(v)", lambda r: r.standard_normal(2)),
    ("double u[3]; rng.uniform(u); for (auto v : u) put(v)", lambda r: r.random(3)),
    ("put(rng.uniform<double>())", lambda r: r.random(1)),
    ("put(rng.raw())", lambda r: r.random_raw(1)),
    ("put(rng.normal_inverse_cdf())", lambda r: r.standard_normal(1, "f4", method="inverse-cdf")),
    ("put(rng.normal_inverse_cdf<double>())", lambda r: r.standard_normal(1, method="inverse-cdf")),
    ("put(rng.normal_clt())", lambda r: r.standard_normal(1, "f4", method="clt")),
    ("put(rng.normal_clt<double>(7))", lambda r: r.standard_normal(1, method="clt", terms=7)),
]
CASES = "".join(
    f"      case {i}: {{ {statement}; break; }}\n" for i, (statement, _) in enumerate(STEPS)
)
SOURCE = f"""
extern "C" __global__ void play(gpugauss::Streams streams, const unsigned long long* indices,
                                const int* script, int steps, double* out) {{
  auto rng = streams[indices[threadIdx.x]];
  out += threadIdx.x * 5 * steps;
  auto put = [&](double value) {{ *out++ = value; }};
  for (int step = 0; step < steps; ++step) {{
    switch (script[step]) {{
{CASES}    }}
  }}
}}"""
INDICES = [0, 1, 1023, 1024, 2**20, 2**32 + 5, 2**63, 2**64 - 1]


def play(cuda, streams, script):
    xp = cuda.xp
    out = xp.zeros((len(INDICES), 5 * len(script)))
    arguments = xp.asarray(INDICES, "uint64"), xp.asarray(script, "int32"), np.int32(len(script))
    kernel = xp.RawKernel(gpugauss.device_source() + SOURCE, "play")
    kernel((1,), (len(INDICES),), (streams, *arguments, out))
    return host(out)


@pytest.mark.parametrize("capturable", [False, True])
def test_a_generator_replays_a_thread(cuda, capturable):
    script = [step for first in range(len(STEPS)) for then in range(8) for step in (first, then)]
    streams = cuda.rng(1, capturable=capturable).streams()
    for index, row in zip(INDICES, play(cuda, streams, script), strict=True):
        twin, on_cpu, place = streams.generator(index), streams.generator(index, device="cpu"), 0
        for step in script:
            expected = host(STEPS[step][1](twin))
            made = row[place : place + len(expected)]
            assert_same(made, expected.astype("float64"))
            assert_within(made, STEPS[step][1](on_cpu), BOUND.get(expected.dtype.name, 0))
            place += len(expected)


def test_streams_are_numpys_jumped(machine):
    rng, bits = machine.rng(2), np.random.PCG64DXSM()
    w0, w1, w2, w3, following = words_of(2, 5).tolist()
    bits.state |= {"state": {"state": w0 << 64 | w1, "inc": w2 << 64 | w3 | 1}}
    streams = rng.streams()
    for index in INDICES:
        assert_same(streams.generator(index).random_raw(3), bits.jumped(index).random_raw(3))
    assert rng.random_raw() == following


@pytest.mark.parametrize("capturable", [False, True])
def test_streams_give_the_same_numbers_each_time(cuda, capturable):
    rng = cuda.rng(3, capturable=capturable)
    first, second = rng.streams(), rng.streams()
    expected = play(cuda, first, [1])
    for same in first, copy.copy(first), copy.deepcopy(first), pickle.loads(pickle.dumps(first)):
        assert_same(play(cuda, same, [1]), expected)
    assert not (play(cuda, second, [1])[:, :4] == expected[:, :4]).any()
    assert repr(first) == str(first) == "Streams(device='cuda:0')"


def test_what_a_replay_cannot_do(machine):
    streams = machine.rng(4).streams()
    with pytest.raises(TypeError, match="cannot spawn"):
        streams.generator(0).spawn(1)
    for index in -1, 2**64:
        with pytest.raises(ValueError, match="index must be from 0"):
            streams.generator(index)


def test_streams_of_the_cpu_cannot_reach_a_kernel(cuda):
    with pytest.raises(TypeError, match="Unsupported type"):
        play(cuda, gpugauss.default_rng(5, device="cpu").streams(), [0])


def first_values(cuda, streams, body, options=()):
    text = f"""{gpugauss.device_source()}
    __device__ float by_value(gpugauss::Rng rng) {{ return rng.normal(); }}
    __device__ gpugauss::Rng second(const gpugauss::Streams& s) {{ auto rng = s[1]; return rng; }}
    extern "C" __global__ void run(gpugauss::Streams streams, float* out) {{ {body}; }}"""
    out = cuda.xp.zeros(4, "float32")
    cuda.xp.RawKernel(text, "run", options)((1,), (1,), (streams, out))
    return host(out)


@pytest.mark.parametrize(
    "body",
    [
        "auto rng = streams[0]; out[0] = by_value(rng)",
        "auto rng = streams[0]; auto other = rng",
        "auto rng = streams[0], other = streams[1]; other = rng",
        "auto rng = streams[0]; out[0] = [=]() mutable { return rng.normal(); }()",
        "gpugauss::Streams seeded{42}",
        "gpugauss::Streams seeded = {42}",
    ],
)
def test_a_copy_of_a_stream_or_a_seed_in_a_kernel_does_not_compile(cuda, body):
    with pytest.raises(cuda.xp.cuda.compiler.CompileException, match=r"deleted|explicit"):
        first_values(cuda, cuda.rng(1).streams(), body)


def test_a_stream_can_be_returned_replaced_and_cloned(cuda):
    body = """auto rng = second(streams); out[0] = rng.normal();
        auto twin = rng.clone(); out[1] = rng.normal(); out[2] = twin.normal();
        rng = streams[2]; out[3] = rng.normal()"""
    streams = cuda.rng(1).streams()
    one, two = (host(streams.generator(i).standard_normal(2, "float32")) for i in (1, 2))
    assert_same(first_values(cuda, streams, body), np.array([*one, one[1], two[0]]))


def test_common_macros_do_no_harm(cuda):
    code = re.sub(r'//.*|"[^"]*"', "", gpugauss.device_source())
    assert set(re.findall(r"\b[A-Z][A-Z0-9_]*\b", code)) == {"GPUGAUSS_INLINE", "U128"}
    options = "-DN=4", "-DReal=double", "-Dreal=float", "-Ddt=0.1"
    streams = cuda.rng(1).streams()
    body = "Real z[N]; streams[0].normal(z); for (int i = 0; i < N; ++i) out[i] = z[i]"
    expected = host(streams.generator(0).standard_normal(4)).astype("float32")
    assert_same(first_values(cuda, streams, body, options), expected)


def test_one_minus_a_uniform_has_a_logarithm(cuda):
    """This stream's first uniform is 0, which cuRAND never gives."""
    body = "float u = streams[12263270].uniform(); out[0] = -logf(u); out[1] = -logf(1 - u)"
    assert first_values(cuda, cuda.rng(1).streams(), body)[:2].tolist() == [np.inf, 0]


ELEMENTWISE = "z = gpugauss::Streams::from(streams)[i].normal()"


@pytest.mark.parametrize("capturable", [False, True])
def test_streams_as_an_array_for_elementwise_kernels(cuda, capturable):
    streams, out = cuda.rng(6, capturable=capturable).streams(), cuda.xp.zeros(9, "float32")
    preamble = gpugauss.device_source()
    each = cuda.xp.ElementwiseKernel(
        "raw uint64 streams", "float32 z", ELEMENTWISE, preamble=preamble
    )
    each(streams, out)
    assert host(out).tolist() == [streams.generator(i).normal(dtype="float32") for i in range(9)]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_nvcc_takes_the_headers_in_two_translation_units(tmp_path):
    for name in "one", "two":
        (tmp_path / f"{name}.cu").write_text(
            f"#include <gpugauss.cuh>\n{SOURCE.replace('play', name)}"
        )
    options = [
        "-std=c++17",
        "-Werror",
        "all-warnings",
        "-rdc=true",
        "-dlink",
        "one.cu",
        "two.cu",
        "-o",
        "both.o",
    ]
    command = ["nvcc", "-I", gpugauss.get_include(), *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
