"""A Numba type for LANES floats in vector registers, which LLVM maps to AVX, AVX-512 or NEON.

Loops that are vectorised automatically keep their running sums in memory, and are several times slower here.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


VECTOR = _Vector("vector")


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(element, _stored(context, kind).as_pointer())


def _stored(context: Any, kind: Any) -> Any:
    return ir.VectorType(context.get_data_type(kind.dtype), LANES)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """LANES values of a contiguous float32 or uint8 array, from a flat index on. Bounds aren't checked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, array, *values), align=1)
        return vector if array.dtype == types.float32 else builder.uitofp(vector, _FLOATS)

    return VECTOR(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2] if array.dtype == types.float32 else builder.fptoui(values[2], _stored(context, array))
        builder.store(value, _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, VECTOR), build


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return VECTOR(types.float32), build


def _comparison(comparison: str) -> Any:
    def compare(typing: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            bits = builder.bitcast(builder.fcmp_ordered(comparison, *values), ir.IntType(LANES))
            return builder.zext(bits, ir.IntType(64))

        return types.int64(VECTOR, VECTOR), build

    return intrinsic(compare)


at_most, below = _comparison("<="), _comparison("<")  # Of (a, b): an integer with a bit set for each lane that is so


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """Of its lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        step = LANES // 2
        while step:
            swap = ir.VectorType(ir.IntType(32), LANES)([lane ^ step for lane in range(LANES)])
            other = builder.shuffle_vector(value, value, swap)
            step = step // 2
            value = builder.select(builder.fcmp_ordered(">", value, other), value, other)
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(VECTOR), build


def _choice(comparison: str) -> Any:
    def choose(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *values[:2]), *values[2:])

        return VECTOR(VECTOR, VECTOR, VECTOR, VECTOR), build

    return intrinsic(choose)


if_greater, if_equal = _choice(">"), _choice("==")  # (a, b, then, otherwise), lane by lane


def _define(symbol: Callable, instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda a, b: VECTOR if a == b == VECTOR else None)
    lower_builtin(symbol, _Vector, _Vector)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
