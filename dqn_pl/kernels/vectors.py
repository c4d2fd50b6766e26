"""A vector for Numba: a few dozen numbers that stay in the CPU's registers.

LLVM maps it to whatever vector instructions the CPU has. Vectors can be added to each other and
multiplied by a number. The functions here see an array as flat, and do not check its bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SQUARE = 16  # the side of the squares that `transpose_square` takes
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FUSED = ["contract"]  # a product and its sum may be one instruction


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def _address(context: Any, builder: Any, kind: Any, array_type: Any, *place: Any) -> Any:
    array, at = place
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, width: Any) -> Any:
    """array[at : at + width]. The width must be a constant."""
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        kind = context.get_value_type(vector)
        return builder.load(_address(context, builder, kind, array, *given[:2]), align=1)

    return vector(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """array[at : at + width] = vector."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, given[2].type, array, *given[:2])
        builder.store(given[2], address, align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def load_two(_: Any, array: Any, at: Any) -> Any:
    """array[at] and array[at + 1] in one read, for a loop whose reads are all its cost."""
    two, bits = types.UniTuple(array.dtype, 2), array.dtype.bitwidth

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        word = builder.load(
            _address(context, builder, ir.IntType(2 * bits), array, *given), align=1
        )
        halves = word, builder.lshr(word, word.type(bits))  # Numba's CPUs are all little-endian
        kind = context.get_value_type(array.dtype)
        values = [builder.bitcast(builder.trunc(half, ir.IntType(bits)), kind) for half in halves]
        return context.make_tuple(builder, two, values)

    return two(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Asks for array[at] to be brought near, without waiting. Any place may be named."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, ir.IntType(8), array, *given)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_second_cache, as_data = _INT32(0), _INT32(2), _INT32(1)
        builder.call(fetch, [address, to_read, into_second_cache, as_data])

    return types.none(array, types.intp), emit


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """The memory at an address, as an array. `numba.carray` would need Numba's runtime."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        array, itemsize = (
            context.make_array(kind)(context, builder),
            _INT64(kind.dtype.bitwidth // 8),
        )
        array.data = builder.inttoptr(given[0], array.data.type)
        array.nitems, array.shape = given[1], cgutils.pack_array(builder, [given[1]])
        array.itemsize, array.strides = itemsize, cgutils.pack_array(builder, [itemsize])
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), emit


@intrinsic
def zeros_like(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, _, given: given[0].type(None)


@intrinsic
def relu(_: Any, vector: Any) -> Any:
    """NaN passes, as in torch."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        zeros = given[0].type(None)
        return builder.select(builder.fcmp_ordered("<", given[0], zeros), zeros, given[0])

    return vector(vector), emit


def _sums(builder: Any, vectors: list[Any]) -> Any:
    """A vector of each one's sum. Each round adds the second half of every run to its first."""
    run = vectors[0].type.count
    while run > 1:
        run, width = run // 2, vectors[0].type.count
        pairs = list(zip(vectors, vectors, strict=True))
        if width <= SQUARE and len(vectors) > 1:  # two now share a register, and its additions
            pairs, width = list(zip(vectors[::2], vectors[1::2], strict=True)), 2 * width
        halves = [[i for i in range(width) if i & run == half] for half in (0, run)]
        vectors = [
            builder.fadd(*(_shuffle(builder, *pair, half) for half in halves), flags=_FUSED)
            for pair in pairs
        ]
    return vectors[0]


@intrinsic
def sum_of(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.extract_element(_sums(builder, list(given)), _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def sums_of(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The four sums as a vector, in little more time than one takes."""
    return Vector(a.dtype, 4)(a, b, c, d), lambda _, builder, __, given: _sums(builder, list(given))


@intrinsic
def nonzero_bits(_: Any, vector: Any) -> Any:
    """A word whose bit i says whether vector[i] is other than zero."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        is_float = isinstance(vector.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_unsigned
        flags = compare("!=", given[0], given[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), _INT64)

    return types.int64(vector), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. `bits &= bits - 1` then clears it."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def transpose_square(
    _: Any, into: Any, to: Any, to_stride: Any, source: Any, at: Any, stride: Any
) -> Any:
    """into[to + i * to_stride + j] = source[at + j * stride + i], for i and j below SQUARE."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        kind = context.get_value_type(Vector(source.dtype, SQUARE))

        def addresses(array_type: Any, array: Any, first: Any, step: Any) -> list[Any]:
            starts = [builder.add(first, builder.mul(step, _INT64(i))) for i in range(SQUARE)]
            return [_address(context, builder, kind, array_type, array, i) for i in starts]

        rows = [builder.load(address, align=1) for address in addresses(source, *given[3:])]
        # Each round swaps the blocks of one size that lie across the diagonal.
        for size in 8, 4, 2, 1:
            upper = [SQUARE + i - size if i & size else i for i in range(SQUARE)]
            lower = [lane + size for lane in upper]
            rows = [
                _shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(SQUARE)
            ]
        for row, address in zip(rows, addresses(into, *given[:3]), strict=True):
            builder.store(row, address, align=1)

    return types.none(into, types.intp, types.intp, source, types.intp, types.intp), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Gives vectors an operator. A number on its left stands for a vector full of it."""

    @type_callable(operation)
    def result_type(context: Any) -> Any:
        def of(left: Any, right: Any) -> Vector | None:
            return right if isinstance(right, Vector) and left in (right, right.dtype) else None

        return of

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, types.float32, Vector)
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        left, right = given
        if left.type != right.type:
            left = builder.insert_element(right.type(None), left, _INT32(0))
            left = _shuffle(builder, left, left, [0] * right.type.count)
        return getattr(builder, instruction)(left, right, flags=_FUSED)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
