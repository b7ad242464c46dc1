"""Tallying arrays on a GPU, with kernels/reduce.cuh."""

import functools

import numpy as np

from gpugauss._backends.cuda import abi, source
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._check import tally
from gpugauss._check.tally import Reducer, Scorer
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray

THREADS = 512
BLOCK_BYTES = 512 << 10  # large enough to amortise clearing and merging a block's histogram
_WAIT_EVERY = 64  # launches; keeps the progress accurate and Ctrl-C responsive
_PAIRS_PER_THREAD = 64  # A thread sums this many in the working precision.
_SCORE = abi.Struct("Score<double>", z=abi.DOUBLE, y=abi.DOUBLE)


@functools.cache
def _structs(dtype: Dtype) -> tuple[abi.Struct, abi.Struct]:
    value, count, real = abi.number(dtype), abi.U64, abi.DOUBLE
    samples, counts, sums = value.pointer(), count.pointer(""), real.pointer("")
    scoring = {"count": count, "loc": real, "inverse_scale": real}
    totals = {
        "counts": counts,
        "sums": sums,
        "before": _SCORE.pointer(),
        "last": _SCORE.pointer(""),
    }
    anchors = {"far": real, "prints": counts, "row": count, "largest": counts}
    return (
        abi.Struct(f"Reduce<{value.name}>", values=samples, **scoring, **totals, **anchors),
        abi.Struct(f"Pairs<{value.name}>", earlier=samples, later=samples, **scoring, sums=sums),
    )


def kernel_source(dtype: Dtype) -> str:
    reduce, pairs = _structs(dtype)
    return f"""{source.inlined("reduce.cuh")}
using namespace gpugauss;
{abi.assertions(reduce, pairs)}
static_assert(kReduceThreads == {THREADS});
static_assert(kBinsPerSigma == {tally.BINS_PER_SIGMA} && kNonFiniteBin == {tally.BINS});
static_assert(kSums == {tally.SUMS} && kLargestScore == {tally.LARGEST_SCORE});
static_assert(kWindow == {tally.WINDOW} && kMixer == {tally.MIXER}u);
static_assert(kMostPrints == {tally.CAPACITY});
extern "C" __global__ void __launch_bounds__(kReduceThreads, {1 if dtype.itemsize == 8 else 2})
gpugauss_reduce(const {reduce.name} launch) {{ launch(); }}
extern "C" __global__ void __launch_bounds__(kReduceThreads)
gpugauss_pairs(const {pairs.name} launch) {{ launch(); }}
"""


@functools.cache
def _kernel(gpu: Gpu, dtype: Dtype, name: str) -> Kernel:
    return gpu.compile(kernel_source(dtype), f"gpugauss_{name}")


class DeviceReducer(Reducer):
    """Tallies chunks on a GPU. Use it within one session of the back end."""

    def __init__(self, gpu: Gpu, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._gpu = gpu
        self._counts = self._zeros(tally.BINS + 1, np.int64)
        self._sums = self._zeros(tally.SUMS, np.float64)
        self._last = self._zeros(4, np.float64)  # A launch reads one score and writes the other.
        self._prints = self._zeros(1 + tally.CAPACITY, np.uint64)
        self._largest = self._zeros(1, np.float64)
        self._of_axes = self._zeros(2 * tally.MAX_AXES, np.float64)
        self._launches = 0

    def _zeros(self, count: int, dtype: type) -> AnyArray:
        array = self._gpu.empty((count,), np.dtype(dtype))
        array[...] = 0
        return array

    def _add_values(self, values: AnyArray, row: int) -> None:
        turn = self._launches % 2
        argument = _structs(values.dtype)[0].pack(
            values=values.data.ptr,
            count=values.size,
            loc=self._scorer.loc,
            inverse_scale=self._scorer.inverse_scale,
            counts=self._counts.data.ptr,
            sums=self._sums.data.ptr,
            before=self._last.data.ptr + _SCORE.size * turn,
            last=self._last.data.ptr + _SCORE.size * (1 - turn),
            far=tally.anchor_score(self._seen),
            prints=self._prints.data.ptr,
            row=row,
            largest=self._largest.data.ptr,
        )
        blocks = -(-values.nbytes // BLOCK_BYTES)
        _kernel(self._gpu, values.dtype, "reduce")((blocks,), (THREADS,), (np.void(argument),))
        self._launches += 1
        if self._launches % _WAIT_EVERY == 0:
            self._gpu.current_stream().synchronize()

    def _add_pairs(self, axis: int, earlier: AnyArray, later: AnyArray) -> None:
        argument = _structs(later.dtype)[1].pack(
            earlier=earlier.data.ptr,
            later=later.data.ptr,
            count=later.size,
            loc=self._scorer.loc,
            inverse_scale=self._scorer.inverse_scale,
            sums=self._of_axes[2 * axis :].data.ptr,
        )
        blocks = -(-later.size // (THREADS * _PAIRS_PER_THREAD))
        _kernel(self._gpu, later.dtype, "pairs")((blocks,), (THREADS,), (np.void(argument),))

    def _totals(self) -> tuple[HostArray, HostArray, HostArray, float, HostArray]:
        download = self._gpu.download
        found = min(int(download(self._prints[:1])[0]), tally.CAPACITY)
        prints, largest = download(self._prints[: 1 + found])[1:], download(self._largest).item()
        of_axes = download(self._of_axes).reshape(-1, 2)
        return download(self._counts), download(self._sums), prints, largest, of_axes
