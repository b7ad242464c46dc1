"""Filling each shard of a DTensor with its part of a single draw for the whole tensor."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from gpugauss._sequence.cursor import Cursor, PartCursor
from gpugauss._sequence.methods import Method
from gpugauss._util.blocks import c_steps


def is_sharded(tensor: object) -> bool:
    return hasattr(tensor, "device_mesh")


def meshes(tensors: Sequence[Any]) -> list[Any]:
    """Return the device meshes of any DTensors among these."""
    return list(dict.fromkeys(tensor.device_mesh for tensor in filter(is_sharded, tensors)))


def local(tensor: Any) -> Any:
    if not is_sharded(tensor):
        return tensor
    if any(placement.is_partial() for placement in tensor.placements):
        raise ValueError(
            "a DTensor with a Partial placement has no values to fill; redistribute it"
        )
    with torch.no_grad():
        return tensor.to_local().detach()


def agreed(device_meshes: Sequence[Any], key: bytes) -> bytes:
    """Broadcast the first rank's key, since ranks are often seeded differently."""
    for mesh in device_meshes:
        if mesh.get_coordinate() is not None:
            shared = torch.tensor(list(key), dtype=torch.uint8, device=mesh.device_type)
            for group in mesh.get_all_groups():
                torch.distributed.broadcast(
                    shared, torch.distributed.get_global_rank(group, 0), group
                )
            key = bytes(shared.tolist())
    return key


def fill_whole(
    fill: Callable[..., None], out: Any, key: Callable[[], bytes], parameters: Sequence[Any]
) -> None:
    """Have each rank make the whole draw and keep its shard. `fill` takes plain tensors."""
    shard, mesh = local(out), out.device_mesh
    whole = torch.empty(out.shape, dtype=out.dtype, device=shard.device)
    gathered = [x.full_tensor() if is_sharded(x) else x for x in parameters]
    fill(whole, lambda: agreed([mesh], key()), *gathered)
    distribute = torch.distributed.tensor.distribute_tensor
    shard.copy_(distribute(whole, mesh, out.placements, src_data_rank=None).to_local())


def _local_ranges(tensor: Any, axis: int) -> list[tuple[int, slice]]:
    """Return (global start, local slice) for each contiguous range of a shard's axis."""
    dtensor, extent = torch.distributed.tensor, tensor.shape[axis]
    placements = [
        placement if getattr(placement, "dim", None) == axis else dtensor.Replicate()
        for placement in tensor.placements
    ]
    if all(placement.is_replicate() for placement in placements):
        return [(0, slice(0, extent))]
    # Let PyTorch shard the indices, so that uneven and strided shards match its own layout.
    indices = torch.arange(extent, device="cpu").view([1] * axis + [extent])
    shard = dtensor.distribute_tensor(indices, tensor.device_mesh, placements, src_data_rank=None)
    mine = shard.to_local().cpu().numpy().ravel()
    cuts = [0, *(np.flatnonzero(np.diff(mine) != 1) + 1).tolist(), mine.size]
    return [(int(mine[start]), slice(start, stop)) for start, stop in itertools.pairwise(cuts)]


def pieces(tensor: Any, cursor: Cursor, method: Method) -> Iterator[tuple[PartCursor, Any]]:
    """Reserve the whole draw, and yield (cursor, view) for each block of this rank's shard."""
    shard = local(tensor)
    shape = (*tensor.shape, 2) if tensor.is_complex() else tuple(tensor.shape)
    whole, steps = cursor.reserve(method, math.prod(shape)), c_steps(shape, 1)
    if not shard.numel():
        return
    for box in itertools.product(*(_local_ranges(tensor, axis) for axis in range(tensor.ndim))):
        first = whole.first + sum(
            start * step for (start, _), step in zip(box, steps, strict=False)
        )
        span = whole._replace(first=first, steps=steps)
        yield PartCursor(span), shard[tuple(cut for _, cut in box)]
