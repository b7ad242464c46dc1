"""The text that several public docstrings share, and the decorator that inserts it."""

from types import FunctionType
from typing import Any, TypeVar

Documented = TypeVar("Documented")

# In a docstring, a line that holds only `{name}` is replaced by SHARED[name].
SHARED = {
    "seed": """
seed : None, int, sequence of ints or numpy.random.SeedSequence, optional
    The seed. Integers must not be negative. The default, None, takes fresh entropy
    from the operating system. A seed can hold at most 2^24 integers, each of at most
    2^20 bits. A `SeedSequence` is not copied, so `spawn` advances it.""",
    "device": """
device : str or torch.device, optional
    Where the samples are computed: "cpu", "cuda" (the current GPU) or "cuda:N". The
    default, "auto", is the current GPU if one works, and otherwise the CPU.""",
    "capturable": """
capturable : bool, optional
    If true, keep the generator's position on the GPU, so that draws can be captured in
    a CUDA graph and each replay gives new samples. It has no effect on the CPU.""",
    "size": """
size : int or tuple of ints, optional
    The shape of the result. The default is the shape of `out`, or else the broadcast
    shape of any array parameters. With neither, one value is drawn.""",
    "n": """
n : int, optional
    The number of points. The default is `len(out)`, or 1 if `out` is not given.""",
    "loc_scale": """
loc : float or array_like, optional
    The mean. It may be complex if `dtype` is. The default is 0.
scale : float or array_like, optional
    The standard deviation, which must not be negative. The default is 1.""",
    "dtype": """
dtype : dtype, optional
    float64 (the default), float32, float16, bfloat16, complex128 or complex64, as a
    name, a NumPy type or a PyTorch dtype. The real and imaginary parts of a complex
    sample each have half of the variance.""",
    "real_dtype": """
dtype : dtype, optional
    float64 (the default), float32, float16 or bfloat16, as a name, a NumPy type or a
    PyTorch dtype.""",
    "uniform_dtype": """
dtype : dtype, optional
    float64 (the default) or float32, as a name, a NumPy type or a PyTorch dtype.""",
    "out": """
out : array, optional
    An array to fill and return: a NumPy or CuPy array, a PyTorch tensor, or any
    writable array that supports DLPack or `__cuda_array_interface__`. Its shape and
    dtype become the defaults. Its strides do not affect the values. Drawing on a GPU
    can fill a NumPy array, but drawing on the CPU cannot fill an array on a GPU.""",
    "method": """
method : {"box-muller", "inverse-cdf", "clt"}, optional
    How random bits become normal samples. "box-muller", the default, is the fastest.
    "inverse-cdf" applies the normal quantile function to one 64-bit word per sample.
    "clt" adds up `terms` uniform numbers, and is only approximately normal.
terms : int, optional
    The number of uniform numbers that "clt" adds up, from 1 to 65,536. The default is
    12. It cannot be given with another method.""",
    "samples": """
samples : array or scalar
    `out`, if it is given. Otherwise a new CuPy array on a GPU, or a NumPy array on the
    CPU. With no `size`, no `out` and no array parameters, it is a Python number.""",
    "points": """
points : array of shape (n, d)
    `out`, if it is given. Otherwise a new CuPy array on a GPU, or a NumPy array on the
    CPU.""",
    "draw_errors": """
RuntimeError
    If another process inherited this object and drew from it first, or if a CUDA graph
    is being captured and could not replay the draw. Also under `jax.jit`, where the
    samples would become a constant.
TypeError
    If an argument has the wrong type, or `dtype` is unsupported or is not that of `out`.""",
    "seed_errors": """
TypeError
    If a seed has the wrong type.
RuntimeError
    If `device` asks for a GPU that cannot be used. The message says why.
ValueError
    If a seed is negative or too large, or `device` is not a valid name.""",
    "state_errors": """
TypeError
    If the assigned value is not a dict of this kind.
ValueError
    If the assigned state is corrupt, or has a newer format than this release reads.""",
    "device_parameters": """
Parameter arrays on a GPU are not checked, because that would mean waiting for the GPU.
An invalid element there gives NaN in the result, and one that is too large for the
dtype gives infinity.""",
    # gpugauss.reference
    "words": """
words : ndarray of uint64
    A contiguous vector of random 64-bit words, such as `Generator.random_raw` returns.""",
    "words_error": """
TypeError
    If `words` is not an array of uint64.""",
    "z": """
z : ndarray of float64 or float32
    Standard normal samples. The parameters are rounded to this array's dtype.""",
    # gpugauss.jax
    "key": """
key : jax.Array
    One key, from `jax.random.key` or `jax.random.PRNGKey`. Use `jax.vmap` for many.""",
    "out_sharding": """
out_sharding : NamedSharding or PartitionSpec, optional
    How to shard the result. It does not affect the values.""",
    # gpugauss.torch
    "generator": """
generator : torch.Generator, list of torch.Generator or gpugauss generator, optional
    The source of the values. By default it is PyTorch's default generator, so
    `torch.manual_seed` applies. A list, or a `gpugauss.BatchGenerator`, has one
    generator for each index of the first axis. A `gpugauss.Generator` continues its
    own stream.""",
    "tensor": """
tensor : torch.Tensor
    The tensor to fill. Its strides do not affect the values.""",
    "mean_std": """
mean : float, optional
    The mean of the normal distribution. The default is 0.
std : float, optional
    Its standard deviation, which must not be negative. The default is 1.""",
    "alpha": """
alpha : float, optional
    The factor that multiplies the noise. It may be negative. The default is 1.""",
    "requires_grad": """
requires_grad : bool, optional
    Whether autograd should record operations on the result. The default is False.""",
    "torch_errors": """
TypeError
    If an argument has the wrong type, or the dtype is not supported.
RuntimeError
    Under `torch.vmap` or `torch.jit.trace`, which would repeat the noise. Also while a
    CUDA graph is being captured, unless `generator` is a capturable gpugauss generator.""",
    "samplers": """
samplers : {"all", "normal"}, optional
    Which of PyTorch's samplers to replace. "all", the default, includes the uniform and
    integer samplers and dropout. "normal" is only `randn`, `randn_like`, `normal`,
    `normal_`, `nn.init.trunc_normal_` and whatever calls them. If several overrides
    are active at once, "all" takes precedence.""",
}


def expanded(docstring: str) -> str:
    """Return a docstring with the shared text in place of each `{name}` line."""
    done, *rest = docstring.split("}\n")
    for following in rest:
        start, _, name = done.rpartition("{")
        before, _, indent = start.rpartition("\n")
        if name.isidentifier() and not indent.strip():
            done = before + SHARED[name].replace("\n", "\n" + indent) + "\n" + following
        else:
            done += "}\n" + following
    return done


def _prepare(item: Any) -> None:
    if item.__doc__:  # It is None under `python -OO`.
        item.__doc__ = expanded(item.__doc__)
    while isinstance(item, FunctionType):
        item.__annotations__ = {}
        item = getattr(item, "__wrapped__", None)


def documented(item: Documented) -> Documented:
    """Prepare a function, or a class and its public members, for `help()`.

    This inserts the shared text, and removes the annotations at run time: `help()` would expand
    each type alias in them to hundreds of characters. Type checkers read the source, so they still
    see the annotations. The same object is returned, so calls cost nothing extra.
    """
    _prepare(item)
    if isinstance(item, type):
        for name, member in vars(item).items():
            is_public = not name.startswith("_") or name.endswith("__")
            if is_public and isinstance(member, (FunctionType, property)):
                _prepare(member)
    return item
