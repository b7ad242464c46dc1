"""Draws inside a kernel, beside cuRAND's and cuRANDDx's."""

import functools
from collections.abc import Iterator

import numpy as np

import gpugauss
from bench import installed, peers
from bench.harness import Race, Setup, rng
from bench.installed import library
from gpugauss._cli.timing import Call

# Each thread walks an AR(1) path, so that no draw can be optimised away.
_WALK = """
extern "C" __global__ void walk({parameter}, float* out, int steps) {{
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  {start};
  {real} x = 0;
  auto use = [&]({real} z) {{ x = fma(x, ({real}).99, z); }};
  for (int k = 0; k < steps; k += {at_once}) {{ {draw}; }}
  out[i] = x;
}}"""

OURS, PHILOX, DX_PHILOX, DX_PCG = "gpugauss", "cuRAND Philox", "cuRANDDx Philox", "cuRANDDx PCG"
XORWOW, FAST_MATH = "cuRAND XORWOW", "fast-math "
_CURAND_STATES = {PHILOX: "curandStatePhilox4_32_10_t", XORWOW: "curandState"}

_USE_TWO = "use(z.x); use(z.y)"
_USE_FOUR = f"{_USE_TWO}; use(z.z); use(z.w)"
_DX_TWO = f"{{ auto z = normal.generate2(s); {_USE_TWO}; }}"
# For each style of drawing: the type, the samples at once, and each sampler's statement.
# cuRANDDx's Box-Muller gives no single sample.
STYLES = {
    "four at once": (
        "float",
        4,
        {
            OURS: "float z[4]; rng.normal(z); for (float v : z) use(v)",
            PHILOX: f"float4 z = curand_normal4(&s); {_USE_FOUR}",
            XORWOW: 2 * f"{{ float2 z = curand_normal2(&s); {_USE_TWO}; }}",
            DX_PHILOX: f"float4 z = normal.generate4(s); {_USE_FOUR}",
            DX_PCG: 2 * _DX_TWO,
        },
    ),
    "one at a time": (
        "float",
        1,
        {OURS: "use(rng.normal())", **dict.fromkeys(_CURAND_STATES, "use(curand_normal(&s))")},
    ),
    "float64": (
        "double",
        2,
        {
            OURS: "double z[2]; rng.normal(z); for (double v : z) use(v)",
            **dict.fromkeys(_CURAND_STATES, f"double2 z = curand_normal2_double(&s); {_USE_TWO}"),
            DX_PHILOX: _DX_TWO,
            DX_PCG: _DX_TWO,
        },
    ),
}
# A style, the draws a thread, and the targets.
ROWS: tuple[tuple[str, int, dict[str, float]], ...] = (
    ("four at once", 1024, {PHILOX: 1.5, FAST_MATH + PHILOX: 1}),
    ("four at once", 4096, {}),
    ("four at once", 16, {PHILOX: 1.2}),
    ("one at a time", 1024, {PHILOX: 2}),
    ("float64", 1024, {PHILOX: 1.8}),
)


def walk_source(style: str, sampler: str) -> tuple[str, tuple[str, ...]]:
    """Return the kernel `walk`, and the options that it compiles with."""
    real, at_once, draws = STYLES[style]
    walk = functools.partial(_WALK.format, real=real, at_once=at_once, draw=draws[sampler])
    if sampler == OURS:
        text = walk(parameter="gpugauss::Streams streams", start="auto rng = streams[i]")
        return gpugauss.device_source() + text, ()
    if sampler in _CURAND_STATES:
        # The set-up is timed, as ours is. XORWOW is slow to reach a subsequence, so it gets a seed
        # for each thread. That is its fastest use, though such streams may be correlated.
        place = "seed, i" if sampler == PHILOX else "seed + i, 0"
        start = f"{_CURAND_STATES[sampler]} s; curand_init({place}, 0, &s)"
        text = walk(parameter="long long seed", start=start)
        return "#include <curand_kernel.h>" + text, installed.curand_options()
    engine = "pcg" if sampler == DX_PCG else "philox4_32"
    start = f"""using namespace curanddx;
  decltype(Generator<{engine}>() + SM<800>() + Thread()) s(seed, i, 0);
  curanddx::normal<{real}, box_muller> normal"""  # Its code does not depend on the SM named.
    text = walk(parameter="long long seed", start=start)
    return "#include <curanddx.hpp>" + text, installed.curanddx_options()


def _walk(style: str, paths: int, steps: int, sampler: str, *options: str) -> Call:
    cupy, (text, needed) = library("cupy"), walk_source(style, sampler)
    kernel = cupy.RawKernel(text, "walk", (*needed, *options))
    seed = rng("cuda").streams() if sampler == OURS else 1
    arguments = seed, cupy.empty(paths, "float32"), np.int32(steps)
    return functools.partial(kernel, (paths // 256,), (256,), arguments)


def cases(setup: Setup) -> Iterator[Race]:
    if not setup.gpu:
        return
    paths, theirs = setup.size(1 << 22), peers.factory(_walk)
    for style, steps, targets in ROWS:
        name = f"in a kernel, {style}, {steps} draws a thread"
        steps = min(steps, 16) if setup.shrink else steps
        rivals = {}
        for sampler in sorted(STYLES[style][2].keys() - {OURS}):
            rivals[sampler] = theirs(style, paths, steps, sampler)
            rivals[FAST_MATH + sampler] = theirs(style, paths, steps, sampler, "--use_fast_math")
        yield Race(name, "cuda", paths * steps, _walk(style, paths, steps, OURS), rivals, targets)
