"""Lazy arrays as Dask arrays."""

import numpy as np
import pytest

import gpugauss
from gpugauss import lazy as lazy_module
from tests.helpers import assert_same, host

distributed = pytest.importorskip("distributed")


@pytest.mark.parametrize("chunks", [20, 7, "auto", (1, 50)], ids=str)
def test_chunks_change_nothing(machine, chunks):
    lazy = machine.rng(1).lazy_normal([[1], [2]] * 20, 2, (40, 50), dtype="float32")
    array, whole = lazy.to_dask(chunks), np.asarray(lazy)
    assert isinstance(array._meta, machine.xp.ndarray)
    blocks = [[block.compute() for block in row] for row in array.to_delayed()]
    assert isinstance(blocks[0][0], machine.xp.ndarray)
    assert_same(np.block([list(map(host, row)) for row in blocks]), whole)


def test_slices_and_names():
    rng = gpugauss.default_rng(2, device="cpu")
    lazy = rng.lazy_normal(size=(10**5, 10**5))
    assert_same(lazy.to_dask()[-1, ::-9999].compute(), lazy[-1, ::-9999])
    assert lazy.to_dask().name == lazy.to_dask().name
    assert lazy.to_dask().name != rng.lazy_normal(size=lazy.shape).to_dask().name


def test_each_worker_uses_its_own_gpu(software):
    source = lazy_module.ChunkSource(gpugauss.default_rng(3, device="cuda:0").lazy_normal(size=9))
    on_cpu = lazy_module.ChunkSource(gpugauss.default_rng(3, device="cpu").lazy_normal(size=9))
    assert source.__dask_tokenize__() != on_cpu.__dask_tokenize__()
    with software.xp.cuda.Device(1):
        assert source[:4].data.device_id == 1


@pytest.mark.slow
def test_a_cluster_of_two_processes():
    lazy = gpugauss.default_rng(4, device="cpu").lazy_normal(size=(600, 501), dtype="float32")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        array = client.persist(lazy.to_dask((37, 100)))
        distributed.wait(array)
        assert all(client.has_what().values()) and len(client.has_what()) == 2
        assert_same(array.compute(), np.asarray(lazy))
