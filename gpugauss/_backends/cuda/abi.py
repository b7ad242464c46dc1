"""The structs that Python hands to kernels, each described once.

A description packs a struct's bytes from its named fields. It also generates static assertions of
each field's type and offset, so a kernel whose struct differs does not compile.
"""

import functools
import struct
from collections.abc import Iterator
from typing import Any

from gpugauss._util.dtypes import Dtype


class Type:
    """A C++ type, and its code in `struct`'s notation. Arrays and structs are given as bytes."""

    def __init__(self, name: str, code: str, *parts: "Type") -> None:
        self.name, self.code, self.parts = name, code, parts
        self.size = struct.calcsize(f"<{code}")

    def array(self, count: int) -> "Type":
        element, bracket, extents = self.name.partition("[")
        return Type(f"{element}[{count}]{bracket}{extents}", f"{count * self.size}s", self)

    def pointer(self, qualifier: str = "const") -> "Type":
        return Type(f"{qualifier} {self.name}*", "Q", self)


class Struct(Type):
    """A struct with no gaps between its fields, padded at the end to a multiple of 8 bytes."""

    def __init__(self, name: str, /, **fields: Type) -> None:
        used = sum(field.size for field in fields.values())
        self.fields, self._padding = fields, -used % 8
        self.packer = functools.cache(self._packer)
        super().__init__(name, f"{used + self._padding}s", *fields.values())

    def _codes(self, prefix: str, paths: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for name, field in self.fields.items():
            if isinstance(field, Struct) and prefix + name not in paths:
                yield from field._codes(f"{prefix}{name}.", paths)
            else:
                yield prefix + name, field.code
        yield "", f"{self._padding}x"

    def _packer(self, *paths: str) -> struct.Struct:
        """Return a packer for field paths such as "origin.first". List every field, in order."""
        found, codes = zip(*self._codes("", paths), strict=True)
        if (expected := tuple(filter(None, found))) != paths:
            raise TypeError(f"{self.name} has the fields {expected}, not {paths}")
        return struct.Struct("<" + "".join(codes))

    def pack(self, **values: Any) -> bytes:
        return self.packer(*values).pack(*values.values())

    def unpack(self, data: bytes) -> dict[str, Any]:
        return dict(zip(self.fields, self.packer(*self.fields).unpack(data), strict=True))


def _structs(kind: Type) -> Iterator[Struct]:
    for part in kind.parts:
        yield from _structs(part)
    if isinstance(kind, Struct) and kind.fields:
        yield kind


def assertions(*kinds: Type) -> str:
    """Return C++ that compiles only if these types, and all within them, are as described."""
    lines = ["template <class A, class B> constexpr bool kSame = false;"]
    lines += ["template <class A> constexpr bool kSame<A, A> = true;"]
    for each in {found.name: found for kind in kinds for found in _structs(kind)}.values():
        # The structured binding checks the number of fields. NVRTC 12 has __INTADDR__ but no
        # offsetof.
        lines += [f"__device__ inline void check(const {each.name}& s) {{ using S = {each.name};"]
        lines += [f"  [[maybe_unused]] auto& [{', '.join(each.fields)}] = s;"]
        lines += [f'  static_assert(sizeof(S) == {each.size}, "{each.name} is not as described");']
        offset = 0
        for name, field in each.fields.items():
            is_placed = f"__INTADDR__(&((S*)0)->{name}) == {offset}"
            lines += [
                f"  static_assert({is_placed} && kSame<decltype(S::{name}), {field.name}>,"
                f' "{each.name}::{name} is not as described");'
            ]
            offset += field.size
        lines += ["}"]
    return "\n".join(lines)


_FLOATS = {"float64": ("double", "d"), "float32": ("float", "f")}
_FLOATS |= {"float16": ("Half", "H"), "bfloat16": ("Bfloat16", "H")}
_INTEGERS = {1: ("char", "B"), 2: ("short", "H"), 4: ("int", "I"), 8: ("long long", "Q")}


def number(dtype: Dtype) -> Type:
    if dtype.name in _FLOATS:
        return Type(*_FLOATS[dtype.name])
    name, code = _INTEGERS[dtype.itemsize]
    return Type(f"{'signed' if dtype.kind == 'i' else 'unsigned'} {name}", code)


U32, U64, I64, DOUBLE = Type("u32", "I"), Type("u64", "Q"), Type("i64", "q"), Type("double", "d")
WORD, U128 = Type("Word", "Q"), Type("U128", "16s")

PCG_STATE = Struct("PcgState", state=U128, increment=U128)  # as PcgState.packed
JUMP_DIGIT = Struct("JumpDigit", sum=U128.array(1024), power=U128.array(1024))  # as pcg.jump_table
TABLES = Struct(
    "Tables",
    multiplier=WORD,
    jumps=JUMP_DIGIT.pointer(),
    box_muller=Type("double2", "16s").pointer(),
)
PLAN = Struct(
    "Plan",
    length=U64,
    rounds=U64,
    runs=U64,
    segments=U64,
    team_bits=U64,
    leap_power=U128,
    leap_sum=U128,
    tables=TABLES,
)
POSITION = Struct("Position", pcg=PCG_STATE, spare_kind=U32, spare_words=U32)
STORED = Struct("Stored", position=POSITION, before=POSITION)
STREAMS = Struct("Streams", pcg=PCG_STATE, stored=PCG_STATE.pointer(), tables=TABLES)
ADVANCE = Struct(
    "Advance",
    stored=STORED.pointer(""),
    sum=U128,
    multiplier=WORD,
    kind=U32,
    words=U32,
    odd=U32,
)
DERIVE_STREAMS = Struct(
    "DeriveStreams", position=POSITION.pointer(""), slot=STREAMS.pointer(""), tables=TABLES
)

AXIS = Struct("Axis", extent=U64, step=U64)
HOST_START = Struct("HostStart", pcg=PCG_STATE, first=U64)
BATCH_START = Struct("BatchStart", moved=HOST_START, seeds=PCG_STATE.pointer())
DEVICE_START = Struct("DeviceStart", move=ADVANCE, first=U64, moves=U64)


@functools.cache
def slice_start(axes: int) -> Struct:
    return Struct(f"SliceStart<{axes}>", corner=HOST_START, axes=AXIS.array(axes))


@functools.cache
def net_start(digits: int) -> Struct:
    fields = {"tables": U64.pointer(), "offset": U64, "dimensions": U32, "digit_bits": U32}
    return Struct(f"NetStart<{digits}>", **fields)


@functools.lru_cache(maxsize=256)
def packed_axes(*axes: tuple[int, ...]) -> bytes:
    return b"".join(AXIS.pack(extent=extent, step=step) for extent, step in axes)


def grid(index: str, axes: int, crossings: int) -> Struct:
    return Struct(f"Grid<{index}, {axes}, {crossings}>", axes=AXIS.array(axes))


def scalar(value: Type) -> Struct:
    return Struct(f"Scalar<{value.name}>", value=value)


def dense(value: Type, may_shift: bool) -> Struct:
    return Struct(f"Dense<{value.name}, {int(may_shift)}>", data=value.pointer(""))


def strided(value: Type, axes: int, inner: int) -> Struct:
    name = f"Strided<{value.name}, {axes}, {inner}>"
    return Struct(name, data=value.pointer(""), strides=I64.array(axes))


def packed_strided(address: int, strides: tuple[int, ...]) -> bytes:
    """Return a `strided` operand, or a `dense` one if there are no strides."""
    return struct.pack(f"<Q{len(strides)}q", address, *strides)


def events(method: str, transform: str, real: Type, values: int, samples: int) -> Struct:
    name = f"{transform}<{real.name}, {values}, {samples}>"
    table = Struct(name, coefficients=real.array(samples + 1).array(values))
    return Struct(f"Events<{method}, {name}>", transform=table)


@functools.cache
def bridge(working: Dtype) -> Struct:
    real, index = number(working), U64 if working.itemsize == 8 else U32
    types = f"<{real.name}, {index.name}>"
    knot = Struct(f"Knot{types}", left=real, right=real, deviation=real, normal=index)
    arrays = {"normals": real.pointer(), "knots": knot.pointer(), "out": real.pointer("")}
    return Struct(f"Bridge{types}", **arrays, count=U32, steps=U32)
