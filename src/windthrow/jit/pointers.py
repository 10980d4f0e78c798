"""Raw pointers in compiled code, with which one call accesses any key's memory block or calls back into Python."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from windthrow.jit.decorators import intrinsic


@intrinsic
def cast_to_pointer(_typing: Any, address: Any) -> Any:
    """Cast an integer `address` to a pointer, for `numba.carray`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], ir.IntType(8).as_pointer())

    return types.voidptr(types.int64), generate_code


@intrinsic
def get_record_pointer(_typing: Any, record: Any, offset: Any) -> Any:
    """Return a pointer `offset` bytes past the start of `record`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.gep(builder.bitcast(args[0], ir.IntType(8).as_pointer()), [args[1]])

    return types.voidptr(record, types.int64), generate_code


@intrinsic
def call_function_pointer(
    _typing: Any, function: Any, stage: Any, key: Any, rows: Any, count: Any, results: Any
) -> Any:
    """Call the C function `void(int64, void *, int64, int64, int64)` at address `function`. `key` is a record."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in args[1:]])
        builder.call(builder.inttoptr(args[0], function_type.as_pointer()), args[1:])

    return types.void(types.int64, types.int64, key, types.int64, types.int64, types.int64), generate_code


@intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    """Prefetch the cache line at `address` into the L2 cache. An invalid address does not fault."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, locality, data_cache = int32(0), int32(2), int32(1)
        builder.call(function, [builder.inttoptr(args[0], pointer), read_access, locality, data_cache])

    return types.void(types.int64), generate_code
