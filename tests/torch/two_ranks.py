"""One of the two processes of test_shards.py."""

import sys

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

import gpugauss
import gpugauss.torch as gt


def overridden(tensor):
    with gt.override():
        return torch.nn.init.kaiming_normal_(tensor)


DRAWS = [
    gt.randn_like,
    lambda tensor: gt.normal_(tensor, 1, 2),
    lambda tensor: gt.trunc_normal_(tensor, std=0.5),
    lambda tensor: gt.add_noise_([torch.ones(3), tensor], -0.5)[1],
    lambda tensor: gt.normal_(tensor, generator=gpugauss.default_rng(1, device="cpu")),
    overridden,
]


def main(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    line, square = init_device_mesh("cpu", (2,)), init_device_mesh("cpu", (1, 2))
    cases = [(line, [p], (5, 3, 7)) for p in (Shard(0), Shard(1), Shard(2), Replicate())]
    cases += [(line, [Shard(0)], (1, 9)), (line, [_StridedShard(1, split_factor=2)], (3, 8))]
    cases += [(square, [Shard(0), Shard(1)], (3, 301))]
    for mesh, placements, shape in cases:
        for dtype in torch.float32, torch.float64, torch.complex64:
            for draw in DRAWS[:2] if dtype.is_complex else DRAWS:
                torch.manual_seed(0)
                expected = draw(torch.ones(shape, dtype=dtype))
                torch.manual_seed(rank)  # The first rank's key counts.
                ones = torch.ones(shape, dtype=dtype)
                sharded = draw(distribute_tensor(ones, mesh, placements, src_data_rank=None))
                mine = distribute_tensor(expected, mesh, placements, src_data_rank=None)
                assert torch.equal(sharded.to_local(), mine.to_local()), (placements, dtype)

    column = distribute_tensor(torch.full((4, 2), 100.0), line, [Shard(1)])
    gt.add_noise_(column, 1e-3)
    assert 0 < (column.full_tensor() - 100).abs().max() < 0.01

    weight = torch.nn.Parameter(distribute_tensor(torch.zeros(5, 3), line, [Shard(1)]))
    gt.normal_(weight, generator=torch.Generator().manual_seed(2))
    assert torch.equal(
        weight.full_tensor(), gt.randn(5, 3, generator=torch.Generator().manual_seed(2))
    )
    try:
        gt.normal_(DTensor.from_local(torch.zeros(3), line, [Partial()]))
    except ValueError as error:
        print(error)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
