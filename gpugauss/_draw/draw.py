"""The general path, which can serve any draw."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend, Borrowed
from gpugauss._distributions.base import Distribution, Factory
from gpugauss._draw import arguments, arrays
from gpugauss._sequence.cursor import BaseCursor, Cursor
from gpugauss._util import dtypes, dynamo, staging
from gpugauss._util.dtypes import AnyArray, HostArray, Shape

NEEDS_HOST = "a scalar result, or an array or list on the host, cannot be part of a graph"

if TYPE_CHECKING:
    import typing_extensions

    C = typing_extensions.TypeVar("C", bound=BaseCursor, default=Cursor)
else:
    C = TypeVar("C")


class Drawer(Generic[C]):
    """Performs a generator's draws, using its back end and its cursor."""

    __slots__ = ("backend", "cursor", "request")

    def __init__(self, request: str, backend: Backend, cursor: C) -> None:
        self.request = request  # the device as the user named it, which a pickle stores
        self.backend = backend
        self.cursor = cursor

    def on_host(
        self, value: object, name: str, complex_ok: bool = False, *, max_size: int | None = None
    ) -> HostArray:
        """Return a caller's numbers on the host, waiting for a copy if they are on a GPU."""
        plain = value
        if type(value) is list and len(value) <= 4096 and arguments.are_plain(map(type, value)):
            plain = np.array(value)
        if type(plain) is np.ndarray and plain.dtype.kind in "fi":  # These need no further checks.
            arguments.require_size(plain.size, name, max_size)
            return plain
        if max_size:  # A long range would take minutes to convert.
            arguments.require_size(arguments.apparent_size(value), name, max_size)
        borrowed = arguments.number_array(value, name, self.backend, complex_ok)
        arguments.require_size(borrowed.array.size, name, max_size)
        if isinstance(array := borrowed.array, np.ndarray):
            return array
        with self.backend.session(None, [borrowed]):
            self.backend.require_no_capture(f"{name} would have to be read back from the device")
            return np.broadcast_to(self.backend.to_host(arrays.compact(array)), array.shape)

    def draw_any(
        self,
        make: Factory,
        given: tuple[Any, ...],
        size: object,
        dtype: object,
        out: AnyArray,
        options: tuple[object, ...] = (),
    ) -> Any:
        """Draw from `make(dtype, *options)`, with the parameters that the caller has given."""
        staging.require_none()
        backend, cursor, target = self.backend, self.cursor, None
        if out is not None:
            target = arrays.borrow_out(out, backend)
            if dtype is not None and (dtype := dtypes.named(dtype)) != target.array.dtype:
                raise TypeError(f"out holds {target.array.dtype}, but dtype is {dtype}")
            dtype = target.array.dtype
        distribution = make(dtype, *options)
        parameters: tuple[Any, ...] = distribution.defaults
        common = None
        if given:
            parameters, common = arguments.checked_parameters(distribution, given, backend)
        shape = arguments.draw_shape(cursor.rows, distribution.event_shape, common, size, target)
        whole_shape = shape + distribution.event_shape
        if backend.array_type is np.ndarray and target is None and common is None and shape:
            # A new CPU array with scalar parameters needs no session or synchronization.
            array = backend.empty(whole_shape, distribution.dtype)
            self._fill(distribution, parameters, shape, array)
            return array

        inputs = [parameter for parameter in parameters if type(parameter) is Borrowed]
        is_scalar = size is None and out is None and common is None and not whole_shape
        refusal = cursor.capture_refusal
        if not refusal and (is_scalar or any(map(arrays.is_on_host, (*inputs, target)))):
            refusal = NEEDS_HOST
        with backend.session(target, inputs):
            if refusal:
                backend.require_no_capture(refusal)
            with cursor.turn():
                array = target.array if target else backend.empty(whole_shape, distribution.dtype)
                in_place = False
                if inputs:
                    parameters, is_first_out = self._operands(parameters, shape, target)
                    in_place = is_first_out and len(inputs) == 1 and distribution.transform.in_place
                elif common is not None:  # a batch of parameters, from `distribution.prepare`
                    parameters = (parameters[0].for_output(array),)
                try:
                    self._fill(distribution, parameters, shape, array, in_place)
                finally:  # An interrupted draw may also have written to it.
                    if target and target.written:
                        target.written()
        if target is None:
            return backend.to_host(array).item() if is_scalar else array
        return out

    draw = dynamo.untraced(draw_any)  # A subclass may add a fast path for common draws.

    def _operands(
        self, parameters: tuple[Any, ...], shape: Shape, target: Borrowed | None
    ) -> tuple[tuple[Any, ...], bool]:
        """Return the parameters as a job holds them, and whether the first is `out` itself."""
        operands, out = [], target and target.array
        for operand in parameters:
            if type(operand) is Borrowed:
                operand = arrays.with_axes(operand.array, shape)
                if target and operand is not out and arrays.may_overlap(out, operand):
                    # `out` itself needs no copy: each element is read just before it is written.
                    operand = out if arrays.is_same(out, operand) else self.backend.copy(operand)
            operands.append(operand)
        return tuple(operands), operands[0] is out

    def _fill(
        self,
        distribution: Distribution,
        parameters: tuple[Any, ...],
        shape: Shape,
        out: AnyArray,
        in_place: bool = False,
    ) -> None:
        """Fill `out` with the next samples. A failure rolls back only if nothing was written."""
        if not out.size:
            return
        each, unused = distribution.samples_per_element, [True]
        span = self.cursor.reserve_array(distribution.method, shape, each, out)
        try:
            self.backend.fill(
                Job(distribution, span, parameters, shape, unused.clear, in_place), out
            )
        except BaseException:
            if unused:
                self.cursor.release(span)
            raise
