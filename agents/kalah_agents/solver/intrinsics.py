"""Machine instructions that the searches need and Numba has no spelling for."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic


def _lowest_bit(typing_context: Any, bits: Any) -> Any:
    """The index of the lowest set bit. There must be one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, True))

    return types.int64(types.int64), generate


def _reversed_bytes(typing_context: Any, word: Any) -> Any:
    """The eight bytes of `word` in the opposite order."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bswap(args[0])

    return types.int64(types.int64), generate


def _compare_and_swap(typing_context: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Set `array[index]` to `new` if it is `old`, in one step, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(signature.args[0])(context, builder, args[0])
        address = builder.gep(words.data, [args[1]])
        return builder.extract_value(builder.cmpxchg(address, *args[2:], "acquire"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


def _fence(ordering: str) -> Any:
    def define(typing_context: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            builder.fence(ordering)

        return types.void(), generate

    return intrinsic(define)


lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
reversed_bytes: Callable[[int], int] = intrinsic(_reversed_bytes)
compare_and_swap: Callable[[Any, int, int, int], bool] = intrinsic(_compare_and_swap)
acquire_fence: Callable[[], None] = _fence("acquire")
release_fence: Callable[[], None] = _fence("release")
