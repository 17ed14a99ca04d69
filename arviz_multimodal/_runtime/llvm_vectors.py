"""The fast form of `simd`, on LLVM's portable vector types, which it splits to suit the processor.

They live in registers, so a loop that sums into one never writes to memory. This file uses
llvmlite and numba's private API. `simd` tries it before it relies on it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16

intrinsic: Any = extending.intrinsic  # its own annotations describe the builder, not the call


class Vector(types.Type):
    """`LANES` numbers of one type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    record = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        n_vectors = builder.udiv(record.nitems, record.nitems.type(LANES))
        cgutils.do_boundscheck(context, builder, index, n_vectors)
    vector_type = context.get_value_type(Vector(array_type.dtype))
    return builder.gep(builder.bitcast(record.data, vector_type.as_pointer()), [index])


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Vector number ``index`` of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return Vector(array.dtype)(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write vector number ``index`` of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, Vector(array.dtype)), build


@intrinsic
def zeros_like(typing: Any, array: Any) -> Any:
    """A vector of zeros of the array's type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Vector(array.dtype)(array), build


def _repeated(builder: Any, number: Any) -> Any:
    zero = ir.IntType(32)(0)
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, zero)
    return builder.shuffle_vector(first, first, ir.VectorType(zero.type, LANES)(None))


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """A vector with this number in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0])

    return Vector(number)(number), build


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector of floats, taken by halves."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, index = arguments[0], ir.IntType(32)
        while size := sums.type.count // 2:
            halves = (ir.VectorType(index, size)(list(range(i, i + size))) for i in (0, size))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in halves))
        return builder.extract_element(sums, index(0))

    return vector.dtype(vector), build


def _define_arithmetic(operation: Any, instruction: str) -> None:
    @extending.type_callable(operation)
    def result_type(context: Any) -> Any:
        def of(left: Any, right: Any) -> Any:
            is_floats = isinstance(left, Vector) and isinstance(left.dtype, types.Float)
            return left if is_floats and left == right else None

        return of

    @extending.lower_builtin(operation, Vector, Vector)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")


@intrinsic
def mark_differences(typing: Any, marks: Any, vector: Any, word: Any) -> Any:
    """``marks | (vector ^ word)``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        marks, vector, word = arguments
        return builder.or_(marks, builder.xor(vector, _repeated(builder, word)))

    return marks(marks, marks, marks.dtype), build


@intrinsic
def add_bit_counts(typing: Any, totals: Any, vector: Any) -> Any:
    """``totals`` plus the number of set bits in each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        totals, vector = arguments
        name = f"llvm.ctpop.v{LANES}i{vector.type.element.width}"
        function_type = ir.FunctionType(vector.type, [vector.type])
        count = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.add(totals, builder.call(count, [vector]))

    return totals(totals, totals), build


@intrinsic
def prefetch_entry(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        read, keep, data_cache = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, read, keep, data_cache])
        return context.get_dummy_value()

    return types.none(array, types.intp), build
