"""PyTorch's sampling operators, written in terms of our draws.

Eager kernels, compiled graphs and DTensors all use these, each with its own `draw` function. `draw`
takes the name of a draw in `_draws`, the tensor to fill and the parameters, and returns the tensor.
A sampler takes `draw`, followed by its operator's arguments except the generator.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from gpugauss.torch._choices import require_within
from gpugauss.torch._levels import ALL, NORMAL

Draw = Callable[..., Any]
Function = Callable[..., Any]


def _normal_(draw: Draw, self: Any, mean: float = 0.0, std: float = 1.0) -> Any:
    return draw("normal", self, mean, std)


def _uniform_(draw: Draw, self: Any, low: float = 0.0, high: float = 1.0) -> Any:
    return draw("uniform", self, low, high)


def _log_normal_(draw: Draw, self: Any, mean: float = 1.0, std: float = 2.0) -> Any:
    return draw("log_normal", self, mean, std)


def _exponential_(draw: Draw, self: Any, rate: float = 1.0) -> Any:
    return draw("exponential", self, rate)


def _cauchy_(draw: Draw, self: Any, median: float = 0.0, sigma: float = 1.0) -> Any:
    return draw("cauchy_", self, median, sigma)


def _geometric_(draw: Draw, self: Any, p: float) -> Any:
    return draw("geometric_", self, p)


def _random_(draw: Draw, self: Any, *bounds: int | None) -> Any:
    """The bounds are (), (high,), (low, None) or (low, high)."""
    bounds = (0, *bounds) if len(bounds) == 1 else bounds
    return draw("integers", self, *(bound for bound in bounds if bound is not None))


def _bernoulli_(draw: Draw, self: Any, p: Any = 0.5) -> Any:
    if not isinstance(p, torch.Tensor):
        return draw("bernoulli", self, p)
    if not p.dtype.is_floating_point:
        raise RuntimeError(f"bernoulli expects probabilities of a floating dtype, not {p.dtype}")
    require_within(p, 0, 1, "bernoulli expects all elements of p to be in [0, 1]")
    p = p.to(self.device).expand(self.shape)
    u = _uniform_(draw, torch.empty_like(self, dtype=torch.float64))
    # In place is faster, but DTensor lacks `lt_` in PyTorch 2.11.
    return self.copy_(u.lt_(p) if type(u) is torch.Tensor else u < p)


def _contiguous_like(tensor: Any) -> Any:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def _bernoulli(draw: Draw, self: Any, p: Any = None) -> Any:
    return _bernoulli_(draw, _contiguous_like(self), self if p is None else p)


def _normal(draw: Draw, mean: Any, std: Any = 1.0, size: Any = None, **options: Any) -> Any:
    if size is not None:
        return _normal_(draw, torch.empty(size, **options), mean, std)
    if not isinstance(std, torch.Tensor):
        if not std >= 0:
            raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    elif std.is_complex():
        raise RuntimeError("normal expects standard deviation to be non-complex")
    else:
        require_within(std, 0, torch.inf, "normal expects all elements of std >= 0.0")
    first = torch.broadcast_tensors(*(x for x in (mean, std) if isinstance(x, torch.Tensor)))[0]
    z = torch.empty_like(first, memory_format=torch.contiguous_format, **options)
    return _normal_(draw, z).mul_(std).add_(mean)


def _dropout(draw: Draw, self: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    """Implement `native_dropout`, which `dropout` calls on CUDA and when compiled.

    Otherwise `dropout` calls `bernoulli_`. Either way, it takes one key.
    """
    mask = torch.empty_like(self, dtype=torch.bool)
    if train is False or p == 0 or not self.numel():
        return self.clone(), mask.fill_(True)
    if p == 1:
        return self * 0, mask.fill_(False)
    return (self * _bernoulli_(draw, mask, 1 - p)).mul_(1 / (1 - p)), mask


def _rrelu(
    draw: Draw, self: Any, noise: Any, low: float = 1 / 8, high: float = 1 / 3, train: bool = False
) -> Any:
    if not train:
        return torch.nn.functional.leaky_relu(self, (low + high) / 2)
    slopes = _uniform_(draw, torch.empty_like(self), low, high)
    return (self * noise.copy_(slopes.masked_fill_(self > 0, 1))).contiguous()


def _multinomial(draw: Draw, self: Any, count: int, replacement: bool = False) -> Any:
    if self.dim() not in (1, 2):
        raise RuntimeError("prob_dist must be 1 or 2 dim")
    if not self.dtype.is_floating_point:
        raise RuntimeError(f"multinomial only supports floating-point dtypes, not {self.dtype}")
    if count <= 0:
        raise RuntimeError("cannot sample n_sample <= 0 samples")
    if count > self.shape[-1] and not (replacement and self.shape[-1]):
        raise RuntimeError(
            "cannot sample n_sample > prob_dist.size(-1) samples without replacement"
        )
    out = self.new_empty((*self.shape[:-1], count), dtype=torch.int64)
    return draw("multinomial", out, self, replacement)


def _resized(out: Any, size: Any, warns: bool = False) -> Any:
    """Resize only if needed: a traced tensor cannot be resized to a dynamic size, even its own."""
    if out.shape == tuple(size):
        return out
    if warns and out.numel():
        warnings.warn(
            f"An output with one or more elements was resized since it had shape {list(out.shape)},"
            f" which does not match the required output shape {list(size)}. PyTorch has deprecated"
            " this; resize it to zero elements first, with resize_(0)",
            stacklevel=2,
        )
    return out.resize_(size)


def _new(size: Any, out: Any = None, **options: Any) -> Any:
    return torch.empty(size, **options) if out is None else _resized(out, size)


def _randperm(draw: Draw, count: int, dtype: torch.dtype = torch.int64, **options: Any) -> Any:
    return draw("permutation", _new([count], dtype=dtype, **options))


def _randint(draw: Draw, *arguments: Any, dtype: torch.dtype = torch.int64, **options: Any) -> Any:
    return _random_(draw, _new(arguments[-1], dtype=dtype, **options), *arguments[:-1])


def _randint_like(draw: Draw, self: Any, *bounds: Any, **options: Any) -> Any:
    numbers = (int(bound) if isinstance(bound, torch.Tensor) else bound for bound in bounds)
    return _random_(draw, torch.empty_like(self, **options), *numbers)


def _of_size(fill: Function) -> Function:
    return lambda draw, size, **options: fill(draw, _new(size, **options))


def _like(fill: Function) -> Function:
    return lambda draw, self, *given, **options: fill(
        draw, torch.empty_like(self, **options), *given
    )


def _pytorchs(name: str) -> Function:
    """Let PyTorch compute the values, but consume exactly one key for them."""

    def sample(draw: Draw, *given: Any) -> Any:
        return draw(name, _contiguous_like(torch.broadcast_tensors(*given)[0]), *given)

    return sample


_NORMAL_FAMILY: dict[str, Function] = {
    "normal_": _normal_,
    "normal": _normal,
    "normal_functional": _like(_normal_),
    "randn": _of_size(_normal_),
    "randn_like": _like(_normal_),
}
_IN_PLACE: dict[str, Function] = {
    "uniform": _uniform_,
    "log_normal": _log_normal_,
    "exponential": _exponential_,
    "random": _random_,
    "cauchy": _cauchy_,
    "geometric": _geometric_,
}
_OTHERS: dict[str, Function] = {
    **{f"{name}_": fill for name, fill in _IN_PLACE.items()},
    **{name: _like(fill) for name, fill in _IN_PLACE.items()},
    **{n: _pytorchs(n) for n in ("poisson", "binomial", "_standard_gamma", "_sample_dirichlet")},
    "rand": _of_size(_uniform_),
    "rand_like": _like(_uniform_),
    "randint": _randint,
    "randint_like": _randint_like,
    "randperm": _randperm,
    "bernoulli_": _bernoulli_,
    "bernoulli": _bernoulli,
    "multinomial": _multinomial,
    "native_dropout": _dropout,
    "rrelu_with_noise": _rrelu,
    "rrelu_with_noise_": lambda draw, self, *given: self.copy_(_rrelu(draw, self, *given)),
}
# These write directly to `out`. The result of any other sampler is copied to it.
_WRITE_TO_OUT = ("randn", "rand", "randint", "randperm")
# These take different arguments from the other overloads, and no Python function of PyTorch calls
# them.
_LEFT_OUT = ("normal.out", "bernoulli.float_out", "native_dropout.out")


def _copied_to_out(function: Function, draw: Draw, *given: Any, out: Any, **options: Any) -> Any:
    if function is _multinomial and out.dtype is not torch.int64:
        raise RuntimeError(f"multinomial expects Long tensor out, got: {out.dtype}")
    if function is _normal:  # As in PyTorch, the noise has the output's dtype.
        options["dtype"] = out.dtype
    result = function(draw, *given, **options)
    warns = function not in (_bernoulli, _multinomial)
    return _resized(out, result.shape, warns).copy_(result)


class Sampler(NamedTuple):
    name: str  # such as "bernoulli_.float"
    level: int  # the lowest level at which it is overridden
    function: Function


def _samplers() -> Iterator[Sampler]:
    for level, functions in (NORMAL, _NORMAL_FAMILY), (ALL, _OTHERS):
        for packet, function in functions.items():
            for overload in getattr(torch.ops.aten, packet).overloads():
                name = packet if overload == "default" else f"{packet}.{overload}"
                if name in _LEFT_OUT:
                    continue
                if name.endswith("out") and name != packet and packet not in _WRITE_TO_OUT:
                    yield Sampler(name, level, functools.partial(_copied_to_out, function))
                else:
                    yield Sampler(name, level, function)


SAMPLERS = list(_samplers())


def split_generator(
    arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[torch.Generator | None, tuple[Any, ...], dict[str, Any]]:
    """Split an operator's generator from its other arguments. A few pass it by position."""
    if "generator" in options:
        options = dict(options)
        return options.pop("generator"), arguments, options
    if torch.Generator in type(arguments[-1]).__mro__:  # isinstance is slow for this class.
        return arguments[-1], arguments[:-1], options
    return None, arguments, options
