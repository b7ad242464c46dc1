"""SIMD arithmetic that is written like NumPy code and emits LLVM IR.

Numba leaves loops to LLVM's vectoriser, which takes seconds and gives up if a loop has a rare
branch. Here the vectors are explicit. No operation is fused or reordered unless it says so, and
lanes are independent, so a sample has the same bits in any lane of any loop.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64, I128 = (ir.IntType(bits) for bits in (8, 16, 32, 64, 128))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()

Operand: TypeAlias = "Lanes | float"


def _bits(element: Any) -> int:
    return {"half": 16, "float": 32, "double": 64}.get(str(element)) or int(element.width)


def _operator(
    on_integers: str, on_floats: str = "", reflected: bool = False
) -> "Callable[[Lanes, Operand], Lanes]":
    def apply(self: "Lanes", other: Operand) -> "Lanes":
        emit = getattr(self.builder, on_floats if self.is_float else on_integers)
        operands = self.value, self.like(other).value
        return self.new(emit(*(operands[::-1] if reflected else operands)))

    return apply


class Lanes:
    """A vector of floats, or of integers, which are unsigned unless an operation says otherwise."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.count: int = value.type.count
        self.element = value.type.element
        self.is_float, self.bits = not isinstance(self.element, ir.IntType), _bits(self.element)

    @classmethod
    def load(cls, builder: Any, pointer: Any, element: Any, count: int, index: Any = 0) -> "Lanes":
        """Load vector number `index` of an array with any alignment."""
        place = _vector_at(builder, pointer, ir.VectorType(element, count), index)
        return cls(builder, builder.load(place, align=1))

    @classmethod
    def of(cls, builder: Any, scalars: Sequence[Any]) -> "Lanes":
        vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = builder.insert_element(vector, scalar, I32(lane))
        return cls(builder, vector)

    def store(self, pointer: Any, index: Any = 0) -> None:
        self.builder.store(self.value, _vector_at(self.builder, pointer, self.value.type, index), 1)

    def new(self, value: Any) -> "Lanes":
        return Lanes(self.builder, value)

    def like(self, other: Operand) -> "Lanes":
        """Broadcast a number or a single lane to as many lanes as this vector has."""
        if isinstance(other, Lanes):
            return other if other.count == self.count else other.take([0] * self.count)
        number = float(other) if self.is_float else int(other) % 2**self.bits
        return self.new(self.value.type([number] * self.count))

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", reflected=True)
    __truediv__ = _operator("udiv", "fdiv")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__, signed_shift = _operator("shl"), _operator("lshr"), _operator("ashr")

    def __lt__(self, other: Operand) -> "Lanes":
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_unsigned
        return self.new(compare("<", self.value, self.like(other).value))

    def is_nan(self) -> "Lanes":
        return self.new(self.builder.fcmp_unordered("uno", self.value, self.value))

    def top_bit(self) -> "Lanes":
        """Return the condition that an integer's highest bit is set."""
        return self.new(self.builder.icmp_signed("<", self.value, self.like(0).value))

    def where(self, condition: "Lanes", instead: Operand) -> "Lanes":
        return self.new(self.builder.select(condition.value, self.like(instead).value, self.value))

    def minimum(self, other: Operand) -> "Lanes":
        return self.like(other).where(self < other, self)

    def maximum(self, other: Operand) -> "Lanes":
        return self.like(other).where(self.like(other) < self, self)

    def _call(self, name: str, *others: Operand) -> "Lanes":
        values = [self.value, *(self.like(other).value for other in others)]
        signature = ir.FunctionType(self.value.type, [self.value.type] * len(values))
        name = f"llvm.{name}.v{self.count}f{self.bits}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.new(self.builder.call(function, values))

    def __abs__(self) -> "Lanes":
        return self._call("fabs")

    def sqrt(self) -> "Lanes":
        return self._call("sqrt")

    def fma(self, factor: Operand, term: Operand) -> "Lanes":
        """Return self * factor + term, fused if the processor can."""
        return self._call("fmuladd", factor, term)

    def high_product(self, factor: Operand, term: Operand) -> "Lanes":
        """Return the high 64 bits of self * factor + term, for 64-bit integers."""
        (x0, x1), (y0, y1), (t0, t1) = (
            (whole & 0xFFFFFFFF, whole >> 32) for whole in map(self.like, (self, factor, term))
        )
        # SIMD has only a 32 x 32 -> 64-bit multiply. None of these sums can overflow.
        middle = x1 * y0 + ((x0 * y0 + t0) >> 32) + t1
        return x1 * y1 + (middle >> 32) + ((x0 * y1 + (middle & 0xFFFFFFFF)) >> 32)

    def long_polynomial(self, coefficients: Sequence[float]) -> "Lanes":
        """Evaluate a polynomial's odd and even powers separately, which halves the latency."""
        square, odd = self * self, len(coefficients) % 2
        odds, evens = (square.polynomial(coefficients[k::2]) for k in (odd, 1 - odd))
        return odds.fma(self, evens)

    def polynomial(self, coefficients: Sequence[float]) -> "Lanes":
        """Horner's rule, highest power first."""
        total = self.like(coefficients[0])
        for coefficient in coefficients[1:]:
            total = total.fma(self, coefficient)
        return total

    def convert(self, instruction: str, element: Any) -> "Lanes":
        """Convert each lane by an LLVM instruction, such as "sitofp" or "trunc"."""
        emit = getattr(self.builder, instruction)
        return self.new(emit(self.value, ir.VectorType(element, self.count)))

    def view(self, element: Any) -> "Lanes":
        """Read the same bits as another type."""
        kind = ir.VectorType(element, self.count * self.bits // _bits(element))
        return self.new(self.builder.bitcast(self.value, kind))

    def take(self, lanes: Iterable[int], following: "Lanes | None" = None) -> "Lanes":
        chosen = list(lanes)
        mask = ir.VectorType(I32, len(chosen))(chosen)
        return self.new(self.builder.shuffle_vector(self.value, (following or self).value, mask))

    def unzipped(self) -> "tuple[Lanes, Lanes]":
        return self.take(range(0, self.count, 2)), self.take(range(1, self.count, 2))

    def zipped(self, other: "Lanes") -> "Lanes":
        return self.take((i // 2 + i % 2 * self.count for i in range(2 * self.count)), other)

    def rarely(self, condition: "Lanes", make: "Callable[[], Lanes]") -> "Lanes":
        """Return `self.where(condition, make())`, but skip `make`'s code if no lane needs it."""
        builder, before = self.builder, self.builder.block
        some = builder.bitcast(condition.value, ir.IntType(self.count))
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", some, some.type(0))):
            replaced, within = self.where(condition, make()), builder.block
        result = builder.phi(self.value.type)
        result.add_incoming(self.value, before)
        result.add_incoming(replaced.value, within)
        return self.new(result)


def _vector_at(builder: Any, pointer: Any, kind: Any, index: Any) -> Any:
    index = I64(index) if isinstance(index, int) else index
    return builder.gep(builder.bitcast(pointer, kind.as_pointer()), [index])
