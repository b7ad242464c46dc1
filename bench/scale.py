"""Samples off the card: host arrays, slices of lazy arrays, files and Dask."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import fills, installed, memory, peers
from bench.harness import Limit, Race, Setup, rng
from bench.installed import library
from gpugauss._cli.timing import Call
from gpugauss.typing import RealDtype


@peers.factory
def _draw_and_get(count: int) -> Call:
    generator = peers.default_rng("cuda")
    return lambda: generator.standard_normal(count, "float32").get()


@peers.factory
def _pinned_copy(out: np.ndarray) -> Call:
    return functools.partial(library("cupy").empty(out.shape, out.dtype).get, out=out)


def _transfers(count: int) -> Iterator[Race]:
    draw = rng("cuda").standard_normal
    rivals = {"CuPy draw and get": _draw_and_get(count)}
    name = "into a fresh NumPy array"
    yield Race(
        name, "cuda", count, lambda: draw(out=np.empty(count, "float32")), rivals, {"CuPy": 6}
    )
    pinned = np.frombuffer(library("cupy").cuda.alloc_pinned_memory(4 * count), "float32", count)
    rivals = {"a plain copy": _pinned_copy(pinned)}
    yield Race(
        "into pinned memory", "cuda", count, lambda: draw(out=pinned), rivals, {"a plain": 0.9}
    )


def _slices(device: str, count: int) -> Iterator[Race]:
    for name, row, columns in (
        ("whole rows", 4096, 4096),
        ("1,024 columns", 10**6, 1024),
        ("1,531 columns of odd rows", 10**6 + 1, 1531),
    ):
        array = rng(device).lazy_normal(size=(10**9, row), dtype="float32")
        rows = count // columns
        call = functools.partial(array.__getitem__, np.s_[7 : 7 + rows, :columns])
        yield fills.beside_plain(f"lazy block: {name}", device, rows * columns, call, 0.85, 0.7)
    rows = min(count, 10**6)
    call = functools.partial(array.__getitem__, np.s_[:rows, 5])
    yield fills.beside_plain("lazy column", device, rows, call, 0, 0.1)


def anew(path: Path, write: Call) -> Call:
    """Return a call that writes a file that does not exist yet."""

    def call() -> None:
        path.unlink(missing_ok=True)
        write()

    return call


@peers.factory
def _ready_bytes(path: Path, size: int) -> Call:
    return anew(path, functools.partial(path.write_bytes, np.ones(size, np.uint8).data))


@peers.factory
def _numpy_save(path: Path, shape: tuple[int, ...], dtype: str) -> Call:
    generator, save = np.random.default_rng(1), np.save if path.suffix == ".npy" else np.savetxt
    return anew(path, lambda: save(path, generator.standard_normal(shape, np.dtype(dtype))))


def _files(setup: Setup, device: str) -> Iterator[Race]:
    def saver(path: Path, shape: tuple[int, ...], dtype: RealDtype) -> Call:
        return anew(
            path,
            functools.partial(rng(device).lazy_normal(size=shape, dtype=dtype).save, path),
        )

    count, path = setup.size(1 << 28 if device == "cuda" else 1 << 26), setup.folder / "z.npy"
    rivals = {
        "ready bytes": _ready_bytes(path, 4 * count),
        "NumPy": _numpy_save(path, (count,), "float32"),
    }
    targets = {"ready bytes": 0.9} if device == "cuda" else {}
    ours = saver(path, (count,), "float32")
    yield Race("a .npy file", device, count, ours, rivals, targets, ["ready bytes"])
    count, path = setup.size(1 << 19), setup.folder / "z.txt"
    for shape in (count,), (count // 128, 128):
        rivals = {"numpy.savetxt": _numpy_save(path, shape, "float64")}
        ours = saver(path, shape, "float64")
        yield Race(f"text, {len(shape)}-D", device, count, ours, rivals, {"numpy": 3})


@peers.factory
def _dask_random(device: str, count: int, chunk: int) -> Call:
    dask, array = library("dask"), library("dask.array")
    if device == "cuda":
        installed.require_curand()
    with dask.config.set({"array.backend": "cupy" if device == "cuda" else "numpy"}):
        samples = array.random.default_rng(1).standard_normal(count, chunks=chunk, dtype="float32")
    return functools.partial(samples.sum().compute)


def _dask(device: str, count: int) -> Iterator[Race]:
    chunk = min(count // 4, 1 << 25)
    try:
        total = rng(device).lazy_normal(size=count, dtype="float32").to_dask(chunk).sum()
    except ImportError:
        return
    rivals = {"dask.array.random": _dask_random(device, count, chunk)}
    yield Race(
        "Dask sum", device, count, total.compute, rivals, {"dask": 1.5 if device == "cuda" else 1}
    )


def _memory(setup: Setup, device: str) -> Iterator[Limit]:
    for count in map(setup.size, (10**8, 10**9)):
        path = setup.folder / "z.bin"
        save = f"rng.lazy_normal(size={count}, dtype='float32').save({str(path)!r}, overwrite=True)"
        fill = f"rng.standard_normal(out=numpy.empty({count}, 'float32'))"
        for name, statement, output in ("a file", save, 0), ("a host array", fill, 4 * count):
            measure = functools.partial(memory.process_growth, device, statement, output)
            yield Limit(f"host memory for {name} of {count:,}", device, measure, 256, "MiB")
        path.unlink(missing_ok=True)
        if device == "cuda":
            call = functools.partial(
                np.asarray, rng(device).lazy_normal(size=count, dtype="float32")
            )
            measure = functools.partial(memory.device_peak, call)
            yield Limit(f"device memory for a host array of {count:,}", device, measure, 256, "MiB")


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        yield from _memory(setup, device)
        yield from _slices(device, fills.full_size(setup, device))
        yield from _files(setup, device)
        yield from _dask(device, setup.size(1 << 30))
    if setup.gpu:
        yield from _transfers(setup.size(1 << 28))
