"""Forward-mode differentiation, so that the physics is written once and its Jacobian is exact.

Every term of the discretisation involves at most two cells, a and b. A Dual carries a value and its eight derivatives,
by the four unknowns of a and then those of b, which is one or two SIMD registers.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, make_attribute_wrapper, models, register_model

from neptune_kernels.jit.blocks import BLOCK, QUAD, from_rows
from neptune_kernels.jit.compiler import inlined
from neptune_kernels.jit.lanes import DOUBLE, FUSED, INDEX, Lanes, define, gather, scale, shuffle, zeros

Dual = Any
SIDE_A, SIDE_B = 0, 4


class _DualType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Dual")


@register_model(_DualType)
class _DualModel(models.StructModel):
    def __init__(self, manager: Any, dual: _DualType) -> None:
        super().__init__(manager, dual, [("value", types.float64), ("slopes", Lanes(8))])


make_attribute_wrapper(_DualType, "value", "value")
DUAL = _DualType()


def _join(builder: Any, value: Any, slopes: Any) -> Any:
    empty = ir.Constant(ir.LiteralStructType([DOUBLE, slopes.type]), ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, value, 0), slopes, 1)


def _parts(builder: Any, number: Any) -> tuple[Any, Any]:
    """Return the value and the slopes, which are None for a plain number."""
    if number.type == DOUBLE:
        return number, None
    return builder.extract_value(number, 0), builder.extract_value(number, 1)


def _combine(builder: Any, value: Any, *terms: tuple[Any, Any]) -> Any:
    """Apply the chain rule, given each operand's slopes and the partial derivative by that operand."""
    slopes = [scale(builder, slopes, partial) for slopes, partial in terms if slopes is not None]
    return _join(builder, value, slopes[0] if len(slopes) == 1 else builder.fadd(*slopes, flags=FUSED))


def _add(builder: Any, left: Any, right: Any) -> Any:
    (a, da), (b, db) = _parts(builder, left), _parts(builder, right)
    return _combine(builder, builder.fadd(a, b, flags=FUSED), (da, DOUBLE(1.0)), (db, DOUBLE(1.0)))


def _subtract(builder: Any, left: Any, right: Any) -> Any:
    (a, da), (b, db) = _parts(builder, left), _parts(builder, right)
    return _combine(builder, builder.fsub(a, b, flags=FUSED), (da, DOUBLE(1.0)), (db, DOUBLE(-1.0)))


def _multiply(builder: Any, left: Any, right: Any) -> Any:
    (a, da), (b, db) = _parts(builder, left), _parts(builder, right)
    return _combine(builder, builder.fmul(a, b, flags=FUSED), (da, b), (db, a))


def _divide(builder: Any, left: Any, right: Any) -> Any:
    (a, da), (b, db) = _parts(builder, left), _parts(builder, right)
    reciprocal = builder.fdiv(DOUBLE(1.0), b)
    ratio = builder.fmul(a, reciprocal)
    return _combine(builder, ratio, (da, reciprocal), (db, builder.fneg(builder.fmul(ratio, reciprocal))))


for _operands in ((DUAL, DUAL), (DUAL, types.float64), (types.float64, DUAL)):
    define([operator.add, operator.iadd], _operands, DUAL, _add)
    define([operator.sub, operator.isub], _operands, DUAL, _subtract)
    define([operator.mul], _operands, DUAL, _multiply)
    define([operator.truediv], _operands, DUAL, _divide)
define([operator.neg], (DUAL,), DUAL, lambda builder, a: _multiply(builder, a, DOUBLE(-1.0)))


@intrinsic
def dual(typing: Any, value: Any, slopes: Any, side: Any) -> Any:
    """Return a value that depends on one cell only: `slopes` is a Quad, and `side` is SIDE_A or SIDE_B."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        on_a, on_b = (shuffle(builder, picks, values[1]) for picks in (range(8), [4, 4, 4, 4, 0, 1, 2, 3]))
        is_a = builder.icmp_signed("==", values[2], values[2].type(SIDE_A))
        return _join(builder, values[0], builder.select(is_a, on_a, on_b))

    return DUAL(types.float64, QUAD, types.intp), emit


@intrinsic
def constant(typing: Any, value: Any) -> Any:
    return DUAL(types.float64), lambda context, builder, signature, values: _join(builder, values[0], zeros(8))


@intrinsic
def slopes_on_b(typing: Any, number: Any) -> Any:
    """Return the derivatives by cell b's unknowns, as a Quad."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, range(4, 8), _parts(builder, values[0])[1])

    return QUAD(DUAL), emit


@intrinsic
def slope(typing: Any, number: Any, lane: Any) -> Any:
    """Return one derivative: `lane` is a side plus the number of an unknown."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_parts(builder, values[0])[1], builder.trunc(values[1], INDEX))

    return types.float64(DUAL, types.intp), emit


@intrinsic
def chain(typing: Any, inner: Any, value: Any, derivative: Any) -> Any:
    """Return f(inner), given the value and the derivative of f there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _combine(builder, values[1], (_parts(builder, values[0])[1], values[2]))

    return DUAL(DUAL, types.float64, types.float64), emit


@intrinsic
def linearise(typing: Any, particles: Any, momentum: Any, energy: Any, atoms: Any) -> Any:
    """Return the terms of four equations as a Quad, and their Jacobian Blocks by cell a and by cell b."""
    result = types.Tuple([QUAD, BLOCK, BLOCK])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms, slopes = zip(*[_parts(builder, value) for value in values])
        blocks = [
            from_rows(builder, [shuffle(builder, range(side, side + 4), row) for row in slopes])
            for side in (SIDE_A, SIDE_B)
        ]
        return context.make_tuple(builder, result, [gather(builder, terms), *blocks])

    return result(DUAL, DUAL, DUAL, DUAL), emit


@inlined
def as_side_a(number: Dual) -> Dual:
    """Return a quantity of cell b as it is seen from the next face, where that cell is a."""
    return dual(number.value, slopes_on_b(number), SIDE_A)


@inlined
def exp(number: Dual) -> Dual:
    value = math.exp(number.value)
    return chain(number, value, value)


@inlined
def sqrt(number: Dual) -> Dual:
    value = math.sqrt(number.value)
    return chain(number, value, 0.5 / value)
