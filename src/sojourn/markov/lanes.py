"""A short vector of floats that kernels hold in registers. LLVM splits it to suit whatever the processor has.

The loop vectoriser cannot keep a sum in registers across an inner loop, and that is most of a kernel's speed.
Nothing here checks bounds. After editing this file, touch the kernels that use it: numba's cache does not notice.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types

from sojourn.markov.factored import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)
_FUSING = ("contract",)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("lanes")
extending.register_model(_Lanes)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR))


def _intrinsic(result: Any, emit: Callable[..., Any]) -> Any:
    """`emit(builder, *values)` writes the instructions. An array comes to it as a pointer to its data."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *values)

    # numba reads the number of arguments off the function that types them.
    by_count = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return extending.intrinsic(by_count[emit.__code__.co_argcount - 1])


def _address(builder: Any, data: Any, index: Any, vector: Any = _VECTOR) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZEROS, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, _ZEROS, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _store(builder: Any, data: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, index), align=8)


def _masked(builder: Any, data: Any, index: Any, vector: Any) -> Any:
    flags = ir.VectorType(ir.IntType(8), LANES)
    loaded = builder.load(_address(builder, data, index, flags), align=1)
    return builder.select(builder.icmp_unsigned("!=", loaded, ir.Constant(flags, None)), vector, _ZEROS)


load = _intrinsic(_LANES, lambda builder, data, index: builder.load(_address(builder, data, index), align=8))
store = _intrinsic(types.void, _store)
splat = _intrinsic(_LANES, _splat)
masked = _intrinsic(_LANES, _masked)
"""(flags, index, vector): the vector, with 0 where the flags from that index on are false."""
add = _intrinsic(_LANES, lambda builder, a, b: builder.fadd(a, b, flags=_FUSING))
subtract = _intrinsic(_LANES, lambda builder, a, b: builder.fsub(a, b))
multiply = _intrinsic(_LANES, lambda builder, a, b: builder.fmul(a, b, flags=_FUSING))


def _prefetch(builder: Any, data: Any, index: Any) -> None:
    pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    for line in range(0, LANES, 8):
        address = builder.bitcast(builder.gep(data, [builder.add(index, index.type(line))]), pointer)
        builder.call(hint, [address, number(0), number(3), number(1)])  # To read, into the nearest cache, as data.


prefetch = _intrinsic(types.void, _prefetch)
"""(array, index): start bringing a vector into cache. An index out of bounds does no harm."""
