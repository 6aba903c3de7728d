"""Short vectors of doubles that numba keeps in SIMD registers, and the LLVM operations on them."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

DOUBLE = ir.DoubleType()
INDEX = ir.IntType(32)
FUSED = ("contract", "nsz")


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Lanes{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(DOUBLE, lanes.count))


def zeros(count: int) -> Any:
    return ir.Constant(ir.VectorType(DOUBLE, count), [0.0] * count)


def shuffle(builder: Any, picks: Iterable[int], first: Any, second: Any = None) -> Any:
    """Pick lanes from `first` followed by `second`, which defaults to zeros."""
    picks = list(picks)
    second = zeros(first.type.count) if second is None else second
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INDEX, len(picks)), picks))


def gather(builder: Any, numbers: Iterable[Any]) -> Any:
    numbers = list(numbers)
    vector = zeros(len(numbers))
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, INDEX(lane))
    return vector


def scale(builder: Any, vector: Any, factor: Any) -> Any:
    return builder.fmul(vector, shuffle(builder, [0] * vector.type.count, gather(builder, [factor])), flags=FUSED)


def define(operations: Iterable[Any], operands: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> None:
    """Teach numba that each operation on these operand types is the code from `emit(builder, *operands)`."""

    def match(*given: Any) -> Any:
        return result if given == operands else None

    typer = (lambda a: match(a)) if len(operands) == 1 else (lambda a, b: match(a, b))
    for operation in operations:
        type_callable(operation)(lambda context: typer)
        lower_builtin(operation, *operands)(lambda context, builder, signature, values: emit(builder, *values))
