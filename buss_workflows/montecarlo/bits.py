"""A 512-bit register for numba. LLVM lowers it to whatever vector instructions the processor has."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

LANES = 64  # bytes
_VECTOR = ir.VectorType(ir.IntType(8), LANES)


class BlockType(types.Type):
    pass


_block = BlockType("Block")


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_typing: Any, array: Any, row: Any) -> Any:
    """Bytes 64 * row onwards of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1, typ=_VECTOR)

    return _block(array, row), generate


@intrinsic
def both(_typing: Any, first: Any, second: Any) -> Any:
    """Bitwise and."""
    return _block(first, second), lambda context, builder, signature, arguments: builder.and_(*arguments)


@intrinsic
def store_counts(_typing: Any, array: Any, row: Any, block: Any) -> Any:
    """Write the number of set bits of each byte to bytes 64 * row onwards."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        count = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{LANES}i8")
        builder.store(
            builder.call(count, [arguments[2]]), _address(context, builder, signature, arguments), align=1
        )
        return context.get_dummy_value()

    return types.none(array, row, block), generate
