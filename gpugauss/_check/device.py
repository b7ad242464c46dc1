"""Tallying arrays on a GPU, with kernels/reduce.cuh."""

import functools
import struct

import numpy as np

from gpugauss._backends.cuda import source, variants
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._check import repeats
from gpugauss._check.tally import (
    BINS,
    BINS_PER_SIGMA,
    LARGEST_SCORE,
    MOST_AXES,
    SUMS,
    Reducer,
    Scorer,
)
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray

THREADS = 512
BLOCK_BYTES = 512 << 10  # enough that clearing and publishing a histogram costs a block little
_WAIT_EVERY = 64  # launches; keeps progress true and an interrupt prompt
_ARGUMENT = struct.Struct("<QQddQQQQdQQQ")
_PAIRS_ARGUMENT = struct.Struct("<QQQddQ")
_PAIRS_A_THREAD = 64  # It sums them in the working precision.
_SCORE_BYTES = 16


def kernel_source(dtype: Dtype) -> str:
    return f"""{source.inlined("reduce.cuh")}
using namespace gpugauss;
using Launch = Reduce<{variants.c_type(dtype)}>;
static_assert(sizeof(Launch) == {_ARGUMENT.size} && kReduceThreads == {THREADS});
static_assert(kBinsPerSigma == {BINS_PER_SIGMA} && kNonFiniteBin == {BINS});
static_assert(kSums == {SUMS} && kLargestScore == {LARGEST_SCORE});
static_assert(kWindow == {repeats.WINDOW} && kMixer == {repeats.MIXER}u);
static_assert(kMostPrints == {repeats.CAPACITY});
extern "C" __global__ void __launch_bounds__(kReduceThreads, {1 if dtype.itemsize == 8 else 2})
gpugauss_reduce(const Launch launch) {{ launch(); }}

using PairsLaunch = Pairs<{variants.c_type(dtype)}>;
static_assert(sizeof(PairsLaunch) == {_PAIRS_ARGUMENT.size});
extern "C" __global__ void __launch_bounds__(kReduceThreads)
gpugauss_pairs(const PairsLaunch launch) {{ launch(); }}
"""


@functools.cache
def _kernel(gpu: Gpu, dtype: Dtype, name: str) -> Kernel:
    return gpu.compile(kernel_source(dtype), f"gpugauss_{name}")


class DeviceReducer(Reducer):
    """Use it within one session of the back end."""

    def __init__(self, gpu: Gpu, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._gpu = gpu
        self._counts = self._zeros(BINS + 1, np.int64)
        self._sums = self._zeros(SUMS, np.float64)
        self._last = self._zeros(4, np.float64)  # A launch reads one score and writes the other.
        self._prints = self._zeros(1 + repeats.CAPACITY, np.uint64)
        self._largest = self._zeros(1, np.float64)
        self._of_axes = self._zeros(2 * MOST_AXES, np.float64)
        self._launches = 0

    def _zeros(self, count: int, dtype: type) -> AnyArray:
        array = self._gpu.empty((count,), np.dtype(dtype))
        array[...] = 0
        return array

    def _add_values(self, values: AnyArray, row: int) -> None:
        turn = self._launches % 2
        argument = _ARGUMENT.pack(
            values.data.ptr,
            values.size,
            self._scorer.loc,
            self._scorer.inverse_scale,
            self._counts.data.ptr,
            self._sums.data.ptr,
            self._last.data.ptr + _SCORE_BYTES * turn,
            self._last.data.ptr + _SCORE_BYTES * (1 - turn),
            repeats.threshold(self._seen),
            self._prints.data.ptr,
            row,
            self._largest.data.ptr,
        )
        blocks = -(-values.nbytes // BLOCK_BYTES)
        _kernel(self._gpu, values.dtype, "reduce")((blocks,), (THREADS,), (np.void(argument),))
        self._launches += 1
        if self._launches % _WAIT_EVERY == 0:
            self._gpu.current_stream().synchronize()

    def _add_pairs(self, axis: int, earlier: AnyArray, later: AnyArray) -> None:
        (loc, inverse_scale, _), sums = self._scorer, self._of_axes[2 * axis :]
        argument = _PAIRS_ARGUMENT.pack(
            earlier.data.ptr, later.data.ptr, later.size, loc, inverse_scale, sums.data.ptr
        )
        blocks = -(-later.size // (THREADS * _PAIRS_A_THREAD))
        _kernel(self._gpu, later.dtype, "pairs")((blocks,), (THREADS,), (np.void(argument),))

    def _totals(self) -> tuple[HostArray, HostArray, HostArray, float, HostArray]:
        download = self._gpu.download
        found = min(int(download(self._prints[:1])[0]), repeats.CAPACITY)
        prints, largest = download(self._prints[: 1 + found])[1:], download(self._largest).item()
        of_axes = download(self._of_axes).reshape(-1, 2)
        return download(self._counts), download(self._sums), prints, largest, of_axes
