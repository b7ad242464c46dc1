"""Permutations and weighted choices, in which each value depends on many samples."""

from typing import Any

import torch

from gpugauss._backends.cpu.backend import CPU
from gpugauss._util import forks
from gpugauss.torch import _eager, _private, _shards
from gpugauss.torch._keys import Key

_LOG_OF_ZERO = -1000.0  # Even with the best luck, it ranks below the smallest positive weight.
_FLOAT64 = torch.finfo(torch.float64)


def require_within(tensor: Any, low: float, high: float, message: str) -> None:
    """Raise RuntimeError unless all values are in [low, high].

    As in PyTorch, the check is asynchronous on a GPU.
    """
    if type(tensor) is not torch.Tensor or not tensor.is_cpu:
        holds = ((tensor >= low) & (tensor <= high)).all()
        _private.assert_async(holds.full_tensor() if _shards.is_sharded(holds) else holds, message)
    elif tensor.numel():
        minimum, maximum = torch.aminmax(tensor)
        if not (minimum.item() >= low and maximum.item() <= high):
            raise RuntimeError(message)


def _compiled(name: str, tensor: Any) -> Any:
    """Return the compiled loop with this name, or None if it cannot be used for this tensor."""
    if not (tensor.is_cpu and CPU.engine.name == "numba"):
        return None
    return forks.imported("gpugauss._backends.cpu.compiled.native").function(f"choices.{name}").call


def _new(like: Any, shape: Any, dtype: torch.dtype) -> Any:
    return _eager.new(shape, dtype=dtype, device=like.device)


def _shuffled(targets: Any) -> Any:
    """Return the Fisher-Yates shuffle in which item i swaps with item targets[i] <= i, in parallel.

    Step i puts i at its target, and moves the value that was there to position i. So a position
    ends up with the last step that targets it, if any does. Otherwise it keeps the value that its
    own step moved there: the previous step with the same target or, failing that, the value that
    the target's own step moved.
    """
    steps = torch.arange(count := len(targets), device=targets.device)
    ordered, order = targets.sort(stable=True)
    previous = torch.full_like(steps, -1)
    previous[order[1:]] = order[:-1].where(ordered[1:] == ordered[:-1], -1)
    source = steps.where(previous >= 0, targets)
    for _ in range(count.bit_length()):  # Each round doubles the length of the chains followed.
        source = source[source]
    last = torch.full_like(steps, -1).scatter_reduce_(0, targets, steps, "amax")
    return last.where(last >= 0, previous[source])


def permutation(out: Any, key: Key) -> None:
    count = out.numel()
    if out.dtype.is_floating_point or out.dtype.is_complex:
        maximum = 2 / torch.finfo(out.dtype).eps
    else:
        maximum = 1 if out.dtype is torch.bool else torch.iinfo(out.dtype).max
    if count - 1 > maximum:
        raise RuntimeError(f"randperm: {out.dtype} does not hold each integer below n={count}")
    is_direct = out.dtype is torch.int64 and _eager.has_dense_memory(out)
    items = out if is_direct else _new(out, [count], torch.int64)
    if shuffle := _compiled("shuffle", out):
        if not _eager.write("words_", items, -1, (), key):
            _eager.fill_by_key("words_", (items,), (), key)
        shuffle(items.data_ptr(), count)
    else:
        counts = torch.arange(1, count + 1, device=out.device)
        _eager.fill_in_steps(items, key, ("integers_", (0, 0, counts)))
        items = _shuffled(items)
    if items is not out:
        out.copy_(items)


def _searched(sums: Any, u: Any) -> Any:
    """Return how many of a row's sums are at most u times its last, for each u in the row."""
    if search := _compiled("search", sums):
        search(sums.data_ptr(), sums.shape[-1], u.data_ptr(), u.shape[-1], u.numel())
        return u.view(torch.int64)
    return torch.searchsorted(sums, u.mul_(sums[..., -1:]), right=True)


def multinomial(out: Any, key: Key, weights: Any, replacement: bool) -> None:
    """Choose along the last axis. The sums use float64, so that devices almost always agree."""
    if not weights.numel():
        key()
        return
    require_within(weights, 0, torch.inf, "probability tensor contains `nan` or element < 0")
    scores = _new(weights, weights.shape, torch.float64).copy_(weights)
    totals = scores.cumsum_(-1)[..., -1] if replacement else scores.sum(-1)
    message = "invalid multinomial distribution (the sum of probabilities is 0 or `inf`)"
    require_within(totals, _FLOAT64.tiny, _FLOAT64.max, message)
    if replacement:
        _eager.fill_by_key("uniform_", (u := _new(out, out.shape, torch.float64),), (0, 1), key)
        out.copy_(_searched(scores, u))
        return
    times = _new(scores, scores.shape, torch.float64)
    _eager.fill_by_key("exponential_", (times,), (1.0,), key)
    if (count := out.shape[-1]) == 1:  # The best ratio is then far from 0 and from infinity.
        out.copy_(scores.div_(totals[..., None]).div_(times).max(-1, keepdim=True).indices)
    else:  # Without the floor, weights of zero would tie, and devices break ties differently.
        out.copy_(scores.log_().clamp_(min=_LOG_OF_ZERO).sub_(times.log_()).topk(count).indices)
