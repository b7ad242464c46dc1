"""A sharded result, of which each device makes only its own part."""

import math
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from gpugauss._util.blocks import c_steps
from gpugauss.jax import _keys
from gpugauss.jax._fills import Draw
from gpugauss.jax._primitive import fill


def _named(sharding: Any) -> Any:
    if isinstance(sharding, NamedSharding):
        return sharding
    if not isinstance(sharding, PartitionSpec):
        raise TypeError(f"out_sharding must be a NamedSharding or PartitionSpec, not {sharding!r}")
    if (mesh := jax.sharding.get_abstract_mesh()).empty:
        raise ValueError("out_sharding is a PartitionSpec, which needs a mesh from jax.set_mesh")
    return NamedSharding(mesh, sharding)


def sharded_fill(draw: Draw, sharding: Any, seed: Any, *bounds: Any) -> Any:
    """Each run of consecutive samples in a shard is a row, whose seed has jumped to its start."""
    if sharding is None:
        return fill(draw, seed, *bounds)
    sharding, shape, method = _named(sharding), draw.shape, draw.distribution.method
    mesh, spec = sharding.mesh, (*sharding.spec, *[None] * len(shape))
    local = sharding.shard_shape(shape)
    last = max((axis for axis in range(len(shape)) if local[axis] < shape[axis]), default=-1)
    each = draw.distribution.samples_per_element
    run = math.prod(local[last:]) * each
    if last < 0 or 0 in shape or run % method.samples or any(bound.size > 1 for bound in bounds):
        place = jax.sharding.reshard if mesh.explicit_axes else jax.lax.with_sharding_constraint
        return place(fill(draw, seed, *bounds), sharding)
    # The last sharded axis has a run for each shard, and those before it one for each index.
    extents = *shape[:last], shape[last] // local[last]
    steps = *c_steps(shape, each)[:last], run

    def fill_shard(seeds: Any, *bounds: Any) -> Any:
        for axis, (extent, step) in enumerate(zip(extents, steps, strict=True)):
            jumps = _keys.jumps(step // method.samples * method.words, extent)
            if spec[axis] is not None:
                shards = jumps.reshape(shape[axis] // local[axis], -1, 8)
                jumps = shards[jax.lax.axis_index(spec[axis])]
            seeds = _keys.jumped(seeds, jumps)
        row_bounds = (bound.reshape(bound.shape[last:]) for bound in bounds)
        return fill(draw._replace(shape=local[last:]), seeds, *row_bounds).reshape(local)

    mapped = jax.shard_map(fill_shard, mesh=mesh, in_specs=PartitionSpec(), out_specs=sharding.spec)
    with jax.disable_jit(False):  # Otherwise each operation of a jump would be compiled apart.
        return jax.jit(mapped)(seed, *bounds)
