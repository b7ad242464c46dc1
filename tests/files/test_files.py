"""Saving lazy arrays: the formats, and that nothing is lost."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import gpugauss
from gpugauss._files import formats
from tests.helpers import REAL_DTYPES, assert_same

SHAPES = [(), (0,), (3, 0), (1001,), (40, 25), (2, 700), (3, 4, 5)]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(formats, "BINARY_BLOCK_BYTES", 1000)
    monkeypatch.setattr(formats, "TEXT_BLOCK_ELEMENTS", 99)
    monkeypatch.setattr(formats, "TEXT_THREAD_ELEMENTS", 40)


def lazy(size=10, **options):
    return gpugauss.default_rng(1, device="cpu").lazy_normal(size=size, **options)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["float64", "float16", "complex64"])
def test_binary(machine, small_blocks, tmp_path, shape, dtype):
    array = machine.rng(1).lazy_normal(size=shape, dtype=dtype)
    array.save(tmp_path / "z.NPY")
    array.save(str(tmp_path / "z.bin"))
    assert_same(np.load(tmp_path / "z.NPY"), np.asarray(array))
    assert (tmp_path / "z.bin").read_bytes() == np.asarray(array).tobytes()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize(("suffix", "separator"), [(".txt", " "), (".dat", " "), (".csv", ",")])
def test_text_reads_back_exactly(small_blocks, tmp_path, shape, dtype, suffix, separator):
    array, path = lazy(shape, dtype=dtype), tmp_path / f"z{suffix}"
    array.save(path)
    text = path.read_text()
    rows = [list(map(float, line.split(separator))) for line in text.splitlines()]
    assert text.endswith("\n") or not array.size
    assert {len(row) for row in rows} <= {shape[-1] if len(shape) > 1 else 1}
    assert_same(np.array(rows).astype(dtype).reshape(shape), np.asarray(array))


def test_text_of_every_magnitude(tmp_path):
    values = [np.inf, 1e-300, -np.inf, 5e-324, np.nan, 1e22]
    gpugauss.default_rng(1, device="cpu").lazy_normal(values, 0, (2, 6)).save(tmp_path / "z.csv")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "z.csv", delimiter=","), [values] * 2)


@pytest.mark.parametrize(
    ("name", "options", "error", "match"),
    [
        ("z.npy", {"dtype": "bfloat16"}, ValueError, ".npy file cannot hold bfloat16"),
        ("z.csv", {"dtype": "complex64"}, ValueError, "text file cannot hold complex64"),
        ("z.npz", {}, ValueError, "suffix must be one of .* not '.npz'"),
        ("z", {}, ValueError, "suffix must be one of"),
        ("nowhere/z.npy", {}, FileNotFoundError, "no such folder"),
        ("z.npy", {"size": 2**60}, OSError, "it needs 9,223,372,036,854,775,936 bytes"),
        ("z.txt", {"size": 2**60}, OSError, "the disk has .* free"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, options, error, match):
    with pytest.raises(error, match=match):
        lazy(**options).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_replacing_needs_consent_and_keeps_links_and_modes(tmp_path):
    path, link = tmp_path / "z.npy", tmp_path / "link.npy"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        lazy().save(link)
    assert path.read_text() == "old"
    lazy().save(link, overwrite=True)
    assert_same(np.load(path), np.asarray(lazy()))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_only_regular_files_are_replaced(tmp_path):
    (tmp_path / "folder.npy").mkdir()
    os.mkfifo(tmp_path / "pipe.npy")
    for path in tmp_path.iterdir():
        with pytest.raises(OSError, match="not a regular file"):
            lazy().save(path, overwrite=True)


def test_a_file_that_appears_meanwhile_is_kept(tmp_path, monkeypatch):
    path, usage = tmp_path / "z.npy", shutil.disk_usage
    monkeypatch.setattr(
        shutil, "disk_usage", lambda folder: path.write_text("new") and usage(folder)
    )
    with pytest.raises(FileExistsError):
        lazy().save(path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["new"]


def test_a_write_that_fails_keeps_the_old_file(tmp_path):
    path, limits = tmp_path / "z.npy", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, limits[1]))
    try:
        with pytest.raises(OSError, match=r"z\.npy") as caught:
            lazy(1 << 20).save(path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_a_signal_keeps_the_old_file(tmp_path, sent, status):
    path = tmp_path / "z.txt"
    path.write_text("old")
    arguments = f"-m gpugauss sample 5e7 --seed 1 --device cpu --force -o {path}".split()
    with subprocess.Popen(
        [sys.executable, *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # Background jobs ignore it.
    ) as process:
        while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*")):
            time.sleep(0.01)
        process.send_signal(sent)
        assert (process.wait(60), process.stderr.read()) == (status, b"")
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_replacing_keeps_the_owner_or_refuses(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = tmp_path / "z.npy"
    path.write_text("old")
    os.chown(path, 1234, 5678)
    os.utime(path, (0, 0))
    with monkeypatch.context() as patch, pytest.raises(PermissionError, match="keep its owner"):
        patch.setattr(os, "chown", refuse)
        lazy().save(path, overwrite=True)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]
    lazy().save(path, overwrite=True)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678) and path.stat().st_mtime > 0
