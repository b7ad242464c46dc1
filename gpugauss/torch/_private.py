"""Every private name of PyTorch that the package uses. A missing one fails the import."""

import pkgutil
import sys
from types import FunctionType
from typing import Any, TypeVar

import torch

Function = TypeVar("Function")

if not hasattr(torch.library, "EffectType"):
    raise ImportError(f"gpugauss.torch needs PyTorch 2.11 or later, not {torch.__version__}")


def find(name: str) -> Any:
    """Return the object that "module:attribute" names."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"gpugauss.torch needs {name.replace(':', '.')}, which PyTorch {torch.__version__}"
            " does not have; upgrade gpugauss, or use an earlier PyTorch"
        ) from error


# Calling a kernel that has been replaced.
DispatchKey = find("torch._C:DispatchKey")
DispatchKeySet = find("torch._C:DispatchKeySet")
has_kernel = find("torch._C:_dispatch_has_kernel_for_dispatch_key")
find("torch:default_generator._cdata")
assert_async = find("torch:_assert_async")

# Repeating a draw in a backward pass.
backward_id = find("torch._C:_current_graph_task_id")
is_forward_ad_enabled = find("torch._C:_is_fwd_grad_enabled")
CheckpointFrame = find("torch.utils.checkpoint:_CheckpointFrame")
FunctionContext = find("torch.autograd.function:BackwardCFunction")
find("torch.autograd.function:BackwardCFunction.apply")

# Detecting dual tensors.
forward_ad = torch.autograd.forward_ad
find("torch.autograd.forward_ad:_current_level")
find("torch._C:_dispatch_tls_is_dispatch_key_excluded")

# Detecting tracers and transforms.
dispatch_modes = find("torch._C:_len_torch_dispatch_stack")
function_modes = find("torch._C:_len_torch_function_stack")
is_transformed = find("torch._C:_are_functorch_transforms_active")
is_jit_tracing = find("torch._C:_is_tracing")
find("torch._C._functorch:get_interpreter_stack")
find("torch._C._functorch:TransformType.Vmap")

# Taking part in compilation.
FakeTensorMode = find("torch._subclasses.fake_tensor:FakeTensorMode")
FunctionalTensorMode = find("torch._subclasses.functional_tensor:FunctionalTensorMode")
GraphBreak = find("torch._subclasses.fake_tensor:UnsupportedOperatorException")
compilation = find("torch._guards:TracingContext.try_get")
_set_strategy = find("torch._C._dynamo.eval_frame:set_code_exec_strategy")
_Strategy = find("torch._C._dynamo.eval_frame:_FrameExecStrategy")
_SKIP = find("torch._C._dynamo.eval_frame:_FrameAction.SKIP")

# Functions that `override()` wraps, since they have no kernel to replace.
TRUNC_NORMAL = "torch.nn.init:_no_grad_trunc_normal_"
find(TRUNC_NORMAL)

# These are in modules that take seconds to load, so each is looked up when it is first needed.
DTENSOR_FACTORY = "torch.distributed.tensor._api:_dtensor_init_helper"
DTENSOR_PARTS = [f"torch.distributed.tensor:DTensor.{name}" for name in ("_spec", "_local_tensor")]
INSTALL_GUARD = "torch._dynamo.guards:install_guard"
GLOBAL_STATE = "torch._dynamo.source:GlobalStateSource"
TRANSLATOR = "torch._dynamo.symbolic_convert:InstructionTranslator.current_tx"
MEMORY_BUDGET = "torch._functorch.config:activation_memory_budget"
FORGET_COMPILED_CODE = "torch._dynamo:reset_code_caches"

# Lower layers use these when they are given a tensor, but cannot import this module.
if torch.version.cuda:
    find("torch._C:_cuda_getCurrentRawStream")


def enclosing_operators() -> list[str]:
    """Return the higher-order operators, such as "cond", that torch.compile is now tracing into."""
    if "torch._dynamo.symbolic_convert" not in sys.modules:
        return []
    current = find(TRANSLATOR)
    try:
        translator = current()
    except AttributeError:  # This thread has never compiled.
        return []
    names, tracer = [], translator and translator.output and translator.output.current_tracer
    while tracer and tracer.parent:
        names.append(str(getattr(tracer.source_target, "__name__", tracer.source_target)))
        tracer = tracer.parent
    return names


def never_compiled(function: Function) -> Function:
    """Stop torch.compile from starting at or inside this function, with no overhead per call.

    It can still trace through the function from a caller.
    """
    assert isinstance(function, FunctionType)
    _set_strategy(function.__code__, _Strategy(_SKIP, _SKIP))
    return function
