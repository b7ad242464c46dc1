"""One of the two processes of test_shards.py."""

import sys

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

import gpugauss
import gpugauss.torch as gt
from tests.torch import calls
from tests.torch.helpers import seeded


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


def each_sampler(rank, mesh):
    x = calls.weights(5, 7)
    for name, call in (calls.NORMAL | calls.OTHERS | calls.ONE_KEY).items():
        for placement in Shard(0), Shard(1), Replicate():
            sharded = distribute_tensor(x, mesh, [placement], src_data_rank=None)
            with gt.override():
                torch.manual_seed(0)
                expected, after = call(x), torch.get_rng_state()
                torch.manual_seed(rank)
                drawn = call(sharded)
            assert torch.equal(drawn.full_tensor(), expected), (name, placement)
            assert rank or torch.equal(torch.get_rng_state(), after), name


def factories(mesh):
    for name in "rand", "randn":
        torch.manual_seed(0)
        make = getattr(torch.distributed.tensor, name)
        with gt.override():
            drawn = make(5, 3, device_mesh=mesh, placements=[Shard(0)])
            torch.manual_seed(0)
            assert torch.equal(drawn.full_tensor(), getattr(torch, name)(5, 3))


def after_the_override(mesh):
    """PyTorch's own samplers fill each shard from the rank's generator."""
    ones = distribute_tensor(torch.ones(6, 3), mesh, [Shard(0)])
    for draw in torch.rand_like, torch.nn.functional.dropout, torch.Tensor.normal_:
        torch.manual_seed(0)
        expected = draw(torch.ones(3, 3))
        torch.manual_seed(0)
        drawn = draw(ones)
        assert type(drawn) is DTensor and torch.equal(drawn.to_local(), expected)


def fsdp(rank, mesh):
    """PyTorch's `trunc_normal_` redraws until a rank's own shard is within the bounds."""
    sharded, whole = fully_shard(torch.nn.Linear(16, 9), mesh=mesh), torch.nn.Linear(16, 9)
    for seed in range(10):
        for model in whole, sharded:
            torch.manual_seed(seed if model is whole else seed + 100 * rank)
            with gt.override():
                model.reset_parameters()
                torch.nn.init.trunc_normal_(model.weight, std=0.02, a=-0.06, b=0.06)
        assert torch.equal(sharded.weight.full_tensor(), whole.weight)
        assert torch.equal(sharded.bias.full_tensor(), whole.bias)
    trial = gt.add_noise(sharded.weight, 0.5, seeded(1), out=torch.empty_like(sharded.weight))
    assert torch.equal(trial.full_tensor(), gt.add_noise_(whole.weight, 0.5, seeded(1)))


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

    each_sampler(rank, line)
    factories(line)
    after_the_override(line)
    fsdp(rank, line)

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
