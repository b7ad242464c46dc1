"""Arrays of samples that are computed on demand."""

import hashlib
import math
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np

from gpugauss import _files
from gpugauss._backends import devices
from gpugauss._backends.cpu.backend import CPU
from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import normal
from gpugauss._draw import arguments, arrays
from gpugauss._draw.draw import Drawer
from gpugauss._draw.indexing import select
from gpugauss._sequence import state
from gpugauss._sequence.cursor import position_after
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Span
from gpugauss._util import dtypes, dynamo, extras
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape
from gpugauss.typing import Array

_NOT_CAPTURABLE = "a lazy array cannot be part of a graph"


@documented
class LazyArray:
    """An array of normal samples that computes only the elements that you index.

    Create one with `Generator.lazy_normal`. An element has exactly the same value however it is
    read. Indexing returns a CuPy array on a GPU and a NumPy array on the CPU, and `numpy.asarray`
    returns the whole array on the host. The array can be pickled, without computing any samples.

    An index may hold integers, slices, `None`, `...` and at most one array of integers. That array
    may be on the host or on this array's GPU. An index that is out of range raises `IndexError`,
    unless it is in an array on the GPU, where it gives NaN.

    Examples
    --------
    >>> a = gpugauss.default_rng(42).lazy_normal(size=(10**9, 10**9))
    >>> a[7, :3].round(4)
    array([0.5276, 0.4095, 0.9268])
    >>> a[7, [2, 0]].round(4)
    array([0.9268, 0.5276])
    >>> a[-1, :: 10**8].shape
    (10,)
    """

    _job: Job
    _method: tuple[str, int | None]  # the `method` and `terms` arguments
    _request: str
    _backend: Backend

    def __init__(self, *_: object) -> None:
        raise TypeError("a LazyArray cannot be created directly; get one from lazy_normal()")

    def _raise_not_comparable(self, *_: object) -> NoReturn:
        raise TypeError(
            "a lazy array has no truth value and cannot be compared; index it first, as in a[...]"
        )

    __eq__ = __ne__ = __bool__ = _raise_not_comparable
    __hash__ = object.__hash__

    @property
    def shape(self) -> Shape:
        """The length of each axis, as a tuple.

        Examples
        --------
        >>> gpugauss.default_rng(1).lazy_normal(size=(2, 3)).shape
        (2, 3)
        """
        return self._job.shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        Examples
        --------
        >>> gpugauss.default_rng(1).lazy_normal(size=(2, 3)).ndim
        2
        """
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements.

        Examples
        --------
        >>> gpugauss.default_rng(1).lazy_normal(size=(2, 3)).size
        6
        """
        return math.prod(self.shape)

    @property
    def dtype(self) -> Dtype:
        """The NumPy dtype of the elements.

        Examples
        --------
        >>> gpugauss.default_rng(1).lazy_normal(size=2).dtype
        dtype('float64')
        """
        return self._job.distribution.dtype

    @property
    def device(self) -> str:
        """The device that computes the samples: "cpu" or "cuda:N".

        Examples
        --------
        >>> gpugauss.default_rng(1, device="cpu").lazy_normal(size=2).device
        'cpu'
        """
        return self._backend.name

    @property
    def method(self) -> tuple[str, int | None]:
        """The `method` and `terms` that were passed to `lazy_normal`, as a tuple.

        Examples
        --------
        >>> gpugauss.default_rng(1).lazy_normal(size=2, method="clt", terms=3).method
        ('clt', 3)
        """
        return self._method

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a lazy array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"LazyArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __getitem__(self, key: Any) -> Array:
        return self.read(key)[()]

    @dynamo.untraced
    def read(self, key: Any = ..., out: HostArray | None = None) -> Array:
        """Compute `self[key]`, optionally into an existing NumPy array.

        With `out`, a GPU sends the samples to the host in pieces, so they need not fit in the GPU's
        memory.

        Parameters
        ----------
        key : index, optional
            Any index that the array accepts. `numpy.s_` is a convenient way to write slices. The
            default selects the whole array.
        out : numpy.ndarray, optional
            An array to fill and return. It must have the selection's shape and this array's dtype.

        Returns
        -------
        samples : array
            `out`, if it is given. Otherwise a new CuPy array on a GPU, or a NumPy array on the CPU.

        Raises
        ------
        IndexError
            If `key` is out of range or is not a supported kind of index.
        ValueError
            If `out` is not a writable NumPy array of the right shape and dtype, or `key` holds an
            array on a GPU that is not this array's device.
        RuntimeError
            If a CUDA graph is being captured.

        Examples
        --------
        >>> a = gpugauss.default_rng(42).lazy_normal(size=10**12)
        >>> a.read(np.s_[:2], out=np.empty(2)).round(6)
        array([0.896807, 0.038368])
        """
        selection = select(key, self.shape, self._backend)
        if out is not None and not (
            isinstance(out, np.ndarray) and (out.shape, out.dtype) == (selection.shape, self.dtype)
        ):
            raise ValueError(
                f"out must be a NumPy array of {self.dtype} and shape {selection.shape}"
            )
        backend, picked = self._backend, selection.picked
        with backend.session(None, [picked.indices] if picked else ()):
            backend.require_no_capture(_NOT_CAPTURABLE)
            if out is None:
                array: Array = backend.empty(selection.shape, self.dtype)
            else:
                array = arrays.borrow_out(out, backend).array
            if array.size:
                job = self._job.part(selection.forward)
                if picked:
                    job = job.picked(picked.axis, picked.indices.array, picked.place)
                backend.fill(job, array[selection.view])
        return array if out is None else out

    def __array__(self, dtype: Dtype | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a lazy array has no memory for NumPy to view; leave out copy=False")
        whole: HostArray = self.read(out=CPU.empty(self.shape, self.dtype))
        return whole if dtype is None else whole.astype(dtype, copy=False)

    def batches(self, rows: int) -> Iterator[Array]:
        """Iterate over the first axis in batches, computing one batch at a time.

        Parameters
        ----------
        rows : int
            The number of rows in each batch. The last batch may have fewer.

        Returns
        -------
        batches : iterator of arrays
            CuPy arrays on a GPU, or NumPy arrays on the CPU.

        Raises
        ------
        ValueError
            If `rows` is less than 1.
        TypeError
            If `rows` is not an integer, or the array has no axes.

        Examples
        --------
        >>> a = gpugauss.default_rng(1).lazy_normal(size=(5, 3))
        >>> [batch.shape for batch in a.batches(2)]
        [(2, 3), (2, 3), (1, 3)]
        """
        if (rows := dtypes.integer(rows, "rows")) < 1:
            raise ValueError(f"rows must be at least 1, not {rows}")
        return (self[start : start + rows] for start in range(0, len(self), rows))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the array to a file, using a constant amount of memory.

        The file is written under a temporary name and renamed when it is complete, so a failure
        leaves any old file as it was.

        Parameters
        ----------
        path : str or path-like
            The file. Its suffix chooses the format: `.npy` for NumPy's, `.bin` for raw
            little-endian values in C order, or `.txt`, `.dat` or `.csv` for text.
        overwrite : bool, optional
            Whether to replace an existing file. The default is False.

        Raises
        ------
        FileExistsError
            If the file exists and `overwrite` is false.
        ValueError
            If the suffix is unknown, or the format cannot hold the dtype: `.npy` has no bfloat16,
            and text has no complex numbers.
        OSError
            If the file cannot be written, or the disk has too little free space.

        Examples
        --------
        >>> import tempfile
        >>> a = gpugauss.default_rng(42).lazy_normal(size=2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     a.save(f"{folder}/z.npy")
        ...     np.load(f"{folder}/z.npy").round(4)
        array([0.8968, 0.0384])
        """
        with _files.destination(self, Path(path), overwrite) as write:
            write(lambda _: None)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """Return a Dask array with the same values.

        If this array is on a GPU, each worker computes its chunks on its own current GPU.

        Parameters
        ----------
        chunks : int, tuple or str, optional
            The chunk sizes, as for `dask.array.from_array`. The default is "auto".

        Returns
        -------
        array : dask.array.Array
            Its chunks are CuPy arrays if this array is on a GPU, and otherwise NumPy arrays.

        Raises
        ------
        ImportError
            If Dask is not installed.

        Examples
        --------
        >>> a = gpugauss.default_rng(42).lazy_normal(size=(100, 100)).to_dask(chunks=50)
        >>> a.numblocks
        (2, 2)
        >>> round(float(a.std().compute()), 1)
        1.0
        """
        dask_array = extras.require("dask.array", "dask")
        with self._backend.session():
            meta = self._backend.empty((0,) * self.ndim, self.dtype)
        # Send array parameters to each worker once, instead of inside every task.
        is_small = all(type(parameter) is float for parameter in self._job.parameters)
        return dask_array.from_array(
            ChunkSource(self), chunks, asarray=False, fancy=False, meta=meta, inline_array=is_small
        )

    def __getstate__(self) -> dict[str, Any]:
        distribution, span, parameters, shape, *_ = self._job
        start = position_after(cast(PcgState, span.origin), distribution.method, span.first)
        return {
            "state": state.dump(start, None),
            "shape": shape,
            "dtype": distribution.dtype.name,
            "method": self._method[0],
            "terms": self._method[1],
            "parameters": parameters,
            "device": self._request,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        start, _ = state.load(saved["state"])
        self._method = saved["method"], saved["terms"]
        distribution = normal.shifted(saved["dtype"], *self._method)
        span = Span(start.pcg, 1 if start.spare else 0)
        self._job = Job(distribution, span, saved["parameters"], saved["shape"])
        self._request = saved["device"]
        self._backend = devices.backend_or_cpu(self._request)


def reserve(
    drawer: Drawer,
    loc: object,
    scale: object,
    size: object,
    dtype: object,
    method: str,
    terms: int | None,
) -> LazyArray:
    """Reserve the samples that `normal` would draw, and return them as a lazy array."""
    backend, distribution = drawer.backend, normal.shifted(dtype, method, terms)
    # Copy the parameters to the host, where they can be checked.
    given = drawer.on_host(loc, "loc", distribution.is_complex), drawer.on_host(scale, "scale")
    parameters, common = arguments.checked_parameters(distribution, given, backend)
    shape = arguments.draw_shape((), (), common, size, None)
    with backend.session():
        backend.require_no_capture(_NOT_CAPTURABLE)
    copies = tuple(  # The caller may change the originals later.
        p if type(p) is float else arrays.compact(arrays.with_axes(p.array, shape)).copy()
        for p in parameters
    )
    count = math.prod(shape) * distribution.samples_per_element
    array = object.__new__(LazyArray)
    array._job = Job(distribution, drawer.cursor.reserve(distribution.method, count), copies, shape)
    array._method = method, terms and dtypes.integer(terms, "terms")
    array._request, array._backend = drawer.request, backend
    return array


class ChunkSource:
    """A lazy array as it is stored in a Dask graph. Each worker chooses its own device."""

    def __init__(self, array: LazyArray) -> None:
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self._saved = array.__getstate__() | {"device": array.device.partition(":")[0]}

    def __dask_tokenize__(self) -> str:
        return hashlib.sha256(pickle.dumps(self._saved)).hexdigest()

    def __getitem__(self, key: Any) -> AnyArray:
        # Raise on a worker that lacks the GPU, instead of mixing NumPy chunks with CuPy ones.
        devices.backend(self._saved["device"])
        array = object.__new__(LazyArray)
        array.__setstate__(self._saved)
        return array[key]
