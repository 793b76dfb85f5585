"""Machine instructions that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_EIGHT_BYTES = ir.VectorType(ir.IntType(8), 8)


def _address(context: Any, builder: Any, signature: Any, args: Any, span: int = 1) -> Any:
    """The address of `array[index]`. With bounds checks on, the whole span must be inside."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        from numba.core.cgutils import do_boundscheck  # Private, so only where it is asked for.

        last = builder.add(args[1], args[1].type(span - 1))
        for index in (args[1], last):
            do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [args[1]])


def _store_flags(typing_context: Any, array: Any, index: Any, word: Any) -> Any:
    """Write, for each of the eight bytes of `word`, whether it is nonzero, to a byte array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        counts = builder.bitcast(args[2], _EIGHT_BYTES)
        flags = builder.zext(builder.icmp_unsigned("!=", counts, _EIGHT_BYTES(None)), _EIGHT_BYTES)
        address = _address(context, builder, signature, args, span=8)
        builder.store(flags, builder.bitcast(address, _EIGHT_BYTES.as_pointer()), align=1)

    return types.void(array, types.int64, types.int64), generate


def _store_floats(typing_context: Any, array: Any, index: Any, word: Any) -> Any:
    """Write the eight bytes of `word` as eight numbers to a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        eight_floats = ir.VectorType(ir.FloatType(), 8)
        floats = builder.uitofp(builder.bitcast(args[2], _EIGHT_BYTES), eight_floats)
        address = _address(context, builder, signature, args, span=8)
        builder.store(floats, builder.bitcast(address, eight_floats.as_pointer()), align=4)

    return types.void(array, types.int64, types.int64), generate


def _lowest_bit(typing_context: Any, word: Any) -> Any:
    """The place of the lowest set bit of a word that has one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=shape)
        address = builder.bitcast(_address(context, builder, signature, args), pointer)
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, types.int64), generate


store_flags: Callable[[Any, int, int], None] = intrinsic(_store_flags)
store_floats: Callable[[Any, int, int], None] = intrinsic(_store_floats)
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
