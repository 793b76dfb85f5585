"""Machine instructions that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any, span: int = 1) -> Any:
    """The address of `array[index]`. With bounds checks on, the whole span must be inside."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        last = builder.add(args[1], args[1].type(span - 1))
        for index in (args[1], last):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [args[1]])


def _store_word(typing_context: Any, array: Any, index: Any, word: Any) -> Any:
    """Write the eight bytes of `word` to a byte array, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, span=8)
        builder.store(args[2], builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.void(array, types.int64, types.int64), generate


def _store_floats(typing_context: Any, array: Any, index: Any, word: Any) -> Any:
    """Write the eight bytes of `word` as eight numbers to a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        eight_floats = ir.VectorType(ir.FloatType(), 8)
        floats = builder.uitofp(
            builder.bitcast(args[2], ir.VectorType(ir.IntType(8), 8)), eight_floats
        )
        address = _address(context, builder, signature, args, span=8)
        builder.store(floats, builder.bitcast(address, eight_floats.as_pointer()), align=4)

    return types.void(array, types.int64, types.int64), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, types.int64), generate


store_word: Callable[[Any, int, int], None] = intrinsic(_store_word)
store_floats: Callable[[Any, int, int], None] = intrinsic(_store_floats)
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
