"""The draws that PyTorch's samplers are made of. Each fills a tensor from exactly one key.

docs/stream.md defines them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from gpugauss._util import tensors
from gpugauss.torch import _choices, _eager, _originals, _shards
from gpugauss.torch._eager import Step
from gpugauss.torch._keys import Key

_ARGUMENT_ERRORS = (TypeError, ValueError, OverflowError)
# Up to this count, one word gives probabilities that are equal to within 2^-32.
_ONE_WORD_COUNT = 1 << 32
_SMALLEST_FLOAT16 = 2.0**-24


class Plan(NamedTuple):
    """How to make a draw in which each element has its own samples."""

    steps: list[Step]
    dtype: torch.dtype  # If it differs from the output's, the values are converted by a copy.
    finish: Callable[[Any], object] | None = None  # modifies the values in place


def _normal(dtype: torch.dtype, mean: float, std: float) -> Plan:
    is_standard = mean == 0 and std == 1
    return Plan([("standard_normal_", ()) if is_standard else ("normal_", (mean, std))], dtype)


def _uniform(dtype: torch.dtype, low: float, high: float) -> Plan:
    return Plan([("uniform_", (low, high))], dtype)


def _log_normal(dtype: torch.dtype, mean: float, std: float) -> Plan:
    if not std > 0:
        raise ValueError(f"std must be positive, not {std}")
    return Plan([("log_normal_", (mean, std))], dtype)


def _exponential(dtype: torch.dtype, rate: float) -> Plan:
    if not rate > 0:
        raise ValueError(f"lambd must be positive, not {rate}")
    plan = Plan([("exponential_", (1 / rate,))], dtype)
    if dtype is torch.float16:  # Avoid 0, since callers take the log or divide by it.
        return plan._replace(finish=lambda x: x.clamp_(min=_SMALLEST_FLOAT16))
    return plan


def _bernoulli(dtype: torch.dtype, p: float) -> Plan:
    is_direct = dtype.is_floating_point or dtype.is_complex
    return Plan([("bernoulli_", (p,))], dtype if is_direct else torch.bool)


def _range(dtype: torch.dtype, low: int = 0, high: int | None = None) -> tuple[int, int]:
    """Return the first integer and the count. Raise unless the dtype holds each one exactly."""
    if dtype.is_floating_point and dtype.itemsize > 1:
        maximum = int(2 / torch.finfo(dtype).eps)
        minimum = -maximum
    elif dtype is torch.bool:
        minimum, maximum = 0, 1
    else:
        minimum, maximum = torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1)
    high = maximum + 1 if high is None else high
    if not minimum <= low < high <= maximum + 1:
        raise ValueError(f"{dtype} does not hold each integer in [{low}, {high}), or there is none")
    return low, high - low


def _integers(dtype: torch.dtype, *bounds: int) -> Plan:
    low, count = _range(dtype, *bounds)
    parts = divmod(count, 1 << 32)
    steps: list[Step] = [("integers_", (0, *parts))]
    if count == 1 << 64:  # The count does not fit in 64 bits, so use the raw words.
        steps = [("words_", ())]
    elif count > _ONE_WORD_COUNT and count.bit_count() > 1:
        steps.append(("carried_integers_", parts))
    return Plan(steps, torch.int64, (lambda x: x.add_(low)) if low else None)


# For each name: our plan, and the PyTorch operator to fall back on if we reject the arguments. That
# operator raises PyTorch's usual error, or handles a case that we do not, such as an 8-bit dtype.
_ELEMENTWISE: dict[str, tuple[Callable[..., Plan], str]] = {
    "normal": (_normal, "normal_"),
    "uniform": (_uniform, "uniform_"),
    "log_normal": (_log_normal, "log_normal_"),
    "exponential": (_exponential, "exponential_"),
    "bernoulli": (_bernoulli, "bernoulli_.float"),
    "integers": (_integers, "random_.from"),
}
_WHOLE: dict[str, Callable[..., None]] = {
    "permutation": _choices.permutation,
    "multinomial": _choices.multinomial,
}


def only_step(name: str, dtype: torch.dtype, *parameters: Any) -> Step | None:
    """Return the step that makes a whole draw, or None if one step is not enough."""
    try:
        plan = _ELEMENTWISE[name][0](dtype, *parameters)
    except (KeyError, *_ARGUMENT_ERRORS):
        return None
    is_one = len(plan.steps) == 1 and plan.dtype is dtype and not plan.finish
    return plan.steps[0] if is_one else None


def _run_plan(plan: Plan, out: Any, key: Key) -> Any:
    drawn = out if plan.dtype is out.dtype else torch.empty_like(out, dtype=plan.dtype)
    _eager.fill_in_steps(drawn, key, *plan.steps)
    if plan.finish:
        plan.finish(drawn)
    return out if drawn is out else out.copy_(drawn)


def _whole(name: str, out: Any, key: Key, *parameters: Any) -> None:
    """Make a draw that cannot be sharded. A name that is not in `_WHOLE` is a PyTorch operator."""
    if name in _WHOLE:
        _WHOLE[name](out, key, *parameters)
    elif name.endswith("_"):
        _originals.draw(name, key, out, *parameters)
    else:
        out.copy_(_originals.draw(name, key, *parameters))


def draw(key: Key, name: str, out: Any, *parameters: Any) -> Any:
    """Fill a tensor or a DTensor, and return it. With `key` bound, this is `_samplers`' `draw`."""
    if name not in _ELEMENTWISE:
        if _shards.is_sharded(out):
            _shards.fill_whole(functools.partial(_whole, name), out, key, parameters)
        else:
            _whole(name, out, key, *parameters)
        return out
    make_plan, operator = _ELEMENTWISE[name]
    try:
        return _run_plan(make_plan(out.dtype, *parameters), out, key)
    except _ARGUMENT_ERRORS:
        if _shards.is_sharded(out):
            raise
    if out.is_cpu or out.is_cuda:
        tensors.require_plain(out, "the tensor")  # PyTorch would crash on freed storage.
    if name == "integers":
        parameters = (*parameters, None)[:2] if parameters else (0, None)
    # Try a dummy key first, so that an error consumes no key.
    _originals.draw(operator, lambda: bytes(32), out, *parameters)
    return _originals.draw(operator, key, out, *parameters)
