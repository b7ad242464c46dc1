"""The path that serves every draw."""

from typing import Any

import numpy as np

from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend, Borrowed
from gpugauss._distributions.base import Distribution, Factory
from gpugauss._draw import arguments, arrays
from gpugauss._sequence.cursor import Cursor
from gpugauss._util import dtypes, dynamo
from gpugauss._util.dtypes import AnyArray, HostArray, Shape

NEEDS_HOST = "a scalar result, or an array or list on the host, cannot be part of a graph"


class Drawer:
    """What a generator draws with."""

    __slots__ = ("backend", "cursor", "request")

    def __init__(self, request: str, backend: Backend, cursor: Cursor) -> None:
        self.request = request  # the device as the user named it, which is what a pickle keeps
        self.backend = backend
        self.cursor = cursor

    def on_host(self, value: object, name: str, complex_ok: bool = False) -> HostArray:
        """Return a caller's numbers on the host, waiting for a copy if they are on a GPU."""
        borrowed = arguments.number_array(value, name, self.backend, complex_ok)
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
            # A new array on the CPU, from plain numbers, has nothing to wait for.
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
                if inputs:
                    parameters = tuple(self._operand(p, shape, array) for p in parameters)
                try:
                    self._fill(distribution, parameters, shape, array)
                finally:  # A draw that was cut short has written too.
                    if target and target.written:
                        target.written()
        if target is None:
            return backend.to_host(array).item() if is_scalar else array
        return out

    draw = dynamo.untraced(draw_any)  # A subclass may serve the commonest draws in fewer steps.

    def _operand(self, parameter: object, shape: Shape, out: AnyArray) -> Any:
        if type(parameter) is not Borrowed:
            return parameter
        view = arrays.with_axes(parameter.array, shape)
        return self.backend.copy(view) if arrays.would_clobber(out, view) else view

    def _fill(
        self, distribution: Distribution, parameters: tuple[Any, ...], shape: Shape, out: AnyArray
    ) -> None:
        """Fill `out` with the next samples. They are given back only if none can be in it."""
        if not out.size:
            return
        each, unused = distribution.samples_per_element, [True]
        span = self.cursor.reserve_array(distribution.method, shape, each, out)
        try:
            self.backend.fill(Job(distribution, span, parameters, shape, unused.clear), out)
        except BaseException:
            if unused:
                self.cursor.release(span)
            raise


class OnDevice:
    """The base of the public objects that hold a drawer."""

    _drawer: Drawer

    @property
    def device(self) -> str:
        """Where the samples are made: "cpu" or "cuda:N".

        >>> gpugauss.default_rng(device="cpu").device
        'cpu'
        """
        return self._drawer.backend.name
