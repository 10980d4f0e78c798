"""SIMD vectors for loops that numba does not vectorise automatically.

`+ - * / & < > ==` work lane by lane, with a vector or a scalar on the right, and so do `abs` and `math.sqrt`. LLVM
splits a vector to the width of the CPU. Each lane is plain IEEE arithmetic, so results are identical on all CPUs.
A `width` must be a compile-time constant. `load`, `store`, `repeat` and `where` are named as in LLVM and NumPy.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from windthrow.jit.decorators import intrinsic

FLOAT_LANES = 16
"""The default width: one cache line of float32. An array written in such vectors must be padded to a multiple of it."""

_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@extending.register_model(_Vector)
def _create_data_model(models: Any, vector_type: _Vector) -> Any:
    vector = ir.VectorType(models.lookup(vector_type.dtype).get_value_type(), vector_type.width)
    return extending.models.PrimitiveModel(models, vector_type, vector)


def _shuffle_lanes(builder: Any, vector: Any, indices: Iterable[int]) -> Any:
    mask = list(indices)
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(mask))(mask))


def _split_vector(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    return [_shuffle_lanes(builder, vector, range(start, start + half)) for start in (0, half)]


def _broadcast_value(context: Any, builder: Any, value: Any, source_type: Any, target_type: _Vector) -> Any:
    """Return a vector unchanged, or a scalar repeated in every lane."""
    if isinstance(source_type, _Vector):
        return value
    number = context.cast(builder, value, source_type, target_type.dtype)
    first = builder.insert_element(context.get_value_type(target_type)(None), number, _INDEX(0))
    return _shuffle_lanes(builder, first, [0] * target_type.width)


def _define_arithmetic(operation: Callable[..., Any], float_instruction: str, int_instruction: str) -> None:
    def infer_type(left: Any, _right: Any) -> Any:
        return left if isinstance(left, _Vector) else None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type, right_type = signature.args
        instruction = getattr(builder, float_instruction if vector_type.dtype in types.real_domain else int_instruction)
        return instruction(args[0], _broadcast_value(context, builder, args[1], right_type, vector_type))

    extending.type_callable(operation)(lambda _context: infer_type)
    extending.lower_builtin(operation, _Vector, types.Any)(generate_code)


def _define_comparison(operation: Callable[..., Any], predicate: str) -> None:
    def infer_type(left: Any, _right: Any) -> Any:
        return _Vector(types.boolean, left.width) if isinstance(left, _Vector) else None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type, right_type = signature.args
        compare = builder.fcmp_ordered if vector_type.dtype in types.real_domain else builder.icmp_signed
        return compare(predicate, args[0], _broadcast_value(context, builder, args[1], right_type, vector_type))

    extending.type_callable(operation)(lambda _context: infer_type)
    for right in (_Vector, types.Number):
        extending.lower_builtin(operation, _Vector, right)(generate_code)


def _call_llvm(builder: Any, name: str, vector_type: _Vector, vector: Any) -> Any:
    signature = ir.FunctionType(vector.type, [vector.type])
    suffix = f"v{vector_type.width}f{vector_type.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), [vector])


def _define_function(function: Callable[..., Any], name: str) -> None:
    extending.type_callable(function)(
        lambda _context: lambda vector_type: vector_type if isinstance(vector_type, _Vector) else None
    )
    extending.lower_builtin(function, _Vector)(
        lambda _context, builder, signature, args: _call_llvm(builder, name, signature.args[0], args[0])
    )


_define_arithmetic(operator.add, "fadd", "add")
_define_arithmetic(operator.sub, "fsub", "sub")
_define_arithmetic(operator.mul, "fmul", "mul")
_define_arithmetic(operator.truediv, "fdiv", "sdiv")
_define_arithmetic(operator.and_, "", "and_")
_define_comparison(operator.lt, "<")
_define_comparison(operator.gt, ">")
_define_comparison(operator.eq, "==")
_define_function(abs, "fabs")
_define_function(math.sqrt, "sqrt")


def _get_pointer(context: Any, builder: Any, signature: Any, args: Any, vector_type: _Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(cgutils.gep(builder, array.data, args[1]), context.get_value_type(vector_type).as_pointer())


@intrinsic
def load(_typing: Any, array: Any, start: Any, width: Any) -> Any:
    """Load `width` values of a C-contiguous `array` from flat index `start`, without a bounds check."""
    vector_type = _Vector(array.dtype, width.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, args, vector_type), align=1)

    return (vector_type(array, types.int64, width), generate_code) if array.layout == "C" else None


@intrinsic
def store(_typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _get_pointer(context, builder, signature, args, lanes), align=1)

    is_compatible = array.layout == "C" and array.dtype == lanes.dtype
    return (types.void(array, types.int64, lanes), generate_code) if is_compatible else None


@intrinsic
def repeat(_typing: Any, number: Any, width: Any) -> Any:
    vector_type = _Vector(number, width.literal_value)

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _broadcast_value(context, builder, args[0], number, vector_type)

    return vector_type(number, width), generate_code


@intrinsic
def where(_typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _broadcast_value(context, builder, args[2], if_false, if_true))

    return if_true(condition, if_true, if_false), generate_code


@intrinsic
def pack_mask(_typing: Any, condition: Any) -> Any:
    """Return `condition` as a bit mask, with lane 0 in the least significant bit."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(condition.width)), ir.IntType(64))

    return types.uint64(condition), generate_code


@intrinsic
def count_trailing_zeros(_typing: Any, number: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), generate_code


@intrinsic
def cast_lanes(_typing: Any, lanes: Any, dtype: Any) -> Any:
    """Cast integers to floats, or floats to narrower floats or to the nearest integers, which must be in range."""
    vector_type = _Vector(dtype.instance_type, lanes.width)

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        target_type = context.get_value_type(vector_type)
        if vector_type.dtype not in types.real_domain:
            return builder.fptosi(_call_llvm(builder, "rint", lanes, args[0]), target_type)
        return (builder.fptrunc if lanes.dtype in types.real_domain else builder.sitofp)(args[0], target_type)

    return vector_type(lanes, dtype), generate_code


@intrinsic
def reduce_min(_typing: Any, lanes: Any, width: Any) -> Any:
    """Reduce to `width` lanes. Lane `i` is the minimum of the lanes with an index congruent to `i` modulo `width`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if lanes.dtype in types.real_domain else builder.icmp_signed
        vector = args[0]
        while vector.type.count // 2 >= width.literal_value:
            lower, upper = _split_vector(builder, vector)
            vector = builder.select(compare("<", upper, lower), upper, lower)
        return vector

    return _Vector(lanes.dtype, width.literal_value)(lanes, width), generate_code


@intrinsic
def reduce_sum(_typing: Any, lanes: Any) -> Any:
    """Sum float lanes in a fixed order."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = args[0]
        while vector.type.count > 1:
            vector = builder.fadd(*_split_vector(builder, vector))
        return builder.extract_element(vector, _INDEX(0))

    return lanes.dtype(lanes), generate_code


@intrinsic
def deinterleave(_typing: Any, pairs: Any) -> Any:
    """Return the even lanes and the odd lanes."""
    vector_type = types.UniTuple(_Vector(pairs.dtype, pairs.width // 2), 2)

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        parts = [_shuffle_lanes(builder, args[0], range(side, pairs.width, 2)) for side in (0, 1)]
        return context.make_tuple(builder, vector_type, parts)

    return vector_type(pairs), generate_code


@intrinsic
def compute_pair_distances(_typing: Any, pairs: Any, pair: Any) -> Any:
    """Return the int32 squared distance from each pair of int16 lanes to `pair`; a multiply-add on most CPUs."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        word = builder.bitcast(args[1], ir.VectorType(_INDEX, 1))
        differences = builder.sub(
            args[0], builder.bitcast(_shuffle_lanes(builder, word, [0] * (pairs.width // 2)), args[0].type)
        )
        wide = builder.sext(differences, ir.VectorType(_INDEX, pairs.width))
        squares = builder.mul(wide, wide)
        return builder.add(*(_shuffle_lanes(builder, squares, range(side, pairs.width, 2)) for side in (0, 1)))

    return _Vector(types.int32, pairs.width // 2)(pairs, pair), generate_code
