"""Operations on lanes that need a processor's own instructions to be quick: table look-ups, and products of bytes.

Each has a form for AVX-512, one for AVX2 and a plain one, and all three give the same result. As with `lanes`, Numba's
cache does not notice edits to this file.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from odlib.kernels.lanes import FEATURES, FLOATS, INTS, WIDTH, call_llvm, integers, lanes, lowering, repeated

# The instruction by which each lane of a register picks an entry of another, and the bits in an entry's number.
_PERMUTE, _PERMUTE_BITS = None, 0
if "+avx512bw" in FEATURES:
    _PERMUTE, _PERMUTE_BITS = "llvm.x86.avx512.permvar.sf.512", 4
elif "+avx2" in FEATURES:
    _PERMUTE, _PERMUTE_BITS = "llvm.x86.avx2.permps", 3


def _registers(builder: Any, vector: Any, size: int) -> list[Any]:
    """A vector, cut into parts of this size."""
    kind = ir.VectorType(ir.IntType(32), size)
    firsts = range(0, vector.type.count, size)
    return [builder.shuffle_vector(vector, vector, kind(list(range(first, first + size)))) for first in firsts]


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        size = 2 * parts[0].type.count
        both = ir.VectorType(ir.IntType(32), size)(list(range(size)))
        parts = [builder.shuffle_vector(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _permuted(builder: Any, address: Any, numbers: Any) -> Any:
    """For each lane, the entry of its number among the few that start at this address."""
    size = 2**_PERMUTE_BITS
    kind = ir.VectorType(ir.FloatType(), size)
    entries = builder.load(builder.bitcast(address, kind.as_pointer()), align=4, typ=kind)
    if _PERMUTE is None:
        return builder.shuffle_vector(entries, entries, INTS(None))
    parts = [call_llvm(builder, _PERMUTE, kind, entries, part) for part in _registers(builder, numbers, size)]
    return _joined(builder, parts)


@intrinsic
def pick(_: Any, table: Any, first: Any, bits: Any) -> Any:
    """For each lane, table.flat[first + n], where n has this tuple of at least four masks as its bits, lowest first.

    The low bits steer a permute, and the others choose among the results. That is much quicker than a gather.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(table)(context, builder, arguments[0]).data
        start = builder.gep(data, [context.cast(builder, arguments[1], first, types.intp)])
        masks = cgutils.unpack_tuple(builder, arguments[2])
        numbers = INTS(None)
        for place, bit in enumerate(masks[:_PERMUTE_BITS]):
            numbers = builder.select(bit, builder.or_(numbers, INTS([2**place] * WIDTH)), numbers)

        def chosen(offset: int, count: int) -> Any:
            """Among the entries from this offset on, by the lowest so many bits."""
            if count == _PERMUTE_BITS:
                return _permuted(builder, builder.gep(start, [ir.IntType(32)(offset)]), numbers)
            low, high = chosen(offset, count - 1), chosen(offset + 2 ** (count - 1), count - 1)
            return builder.select(masks[count - 1], high, low)

        return chosen(0, len(masks))

    return (lanes(table, first, bits), emit) if table.layout == "C" and table.dtype == types.float32 else None


@intrinsic
def splat_integer(_: Any, number: Any) -> Any:
    return integers(types.int32), lambda context, builder, signature, arguments: repeated(builder, arguments[0])


@intrinsic
def least_integer(_: Any, a: Any, b: Any) -> Any:
    return integers(a, b), lowering(lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))


@intrinsic
def to_float(_: Any, whole: Any) -> Any:
    return lanes(integers), lowering(lambda builder, vector: builder.sitofp(vector, FLOATS))


@intrinsic
def push_byte(_: Any, packed: Any, value: Any) -> Any:
    """The bits of `packed`, moved up by a byte, with a whole value from 0 to 255 below them."""

    def emit(builder: Any, packed: Any, value: Any) -> Any:
        moved = builder.shl(builder.bitcast(packed, INTS), INTS([8] * WIDTH))
        return builder.bitcast(builder.or_(moved, builder.fptosi(value, INTS)), FLOATS)

    return lanes(packed, value), lowering(emit)


def _byte_products(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """`dot_bytes` for one register."""
    size = total.type.count
    if _PERMUTE is None:
        for shift in range(0, 32, 8):
            up, down = total.type([shift] * size), total.type([24] * size)
            one, other = builder.lshr(builder.shl(unsigned, up), down), builder.ashr(builder.shl(signed, up), down)
            total = builder.add(total, builder.mul(one, other))
        return total
    if "+avx512vnni" in FEATURES:
        return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", total.type, total, unsigned, signed)
    in_bytes = [builder.bitcast(each, ir.VectorType(ir.IntType(8), 4 * size)) for each in (unsigned, signed)]
    name = "llvm.x86.avx512.{}.512" if WIDTH == 64 else "llvm.x86.avx2.{}"
    of_bytes, of_pairs = ("pmaddubs.w", "pmaddw.d") if WIDTH == 64 else ("pmadd.ub.sw", "pmadd.wd")
    pairs = ir.VectorType(ir.IntType(16), 2 * size)
    sums = call_llvm(builder, name.format(of_bytes), pairs, *in_bytes)
    return builder.add(total, call_llvm(builder, name.format(of_pairs), total.type, sums, pairs([1] * 2 * size)))


@intrinsic
def dot_bytes(_: Any, total: Any, packed: Any, weights: Any) -> Any:
    """The total, plus the dot product of each lane's four unsigned bytes with the four signed ones of an int32.

    Those must lie between -64 and 64, so that two products fit 16 bits.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = arguments[0], builder.bitcast(arguments[1], INTS), repeated(builder, arguments[2])
        registers = [_registers(builder, vector, WIDTH // 4) for vector in vectors]
        return _joined(builder, [_byte_products(builder, *parts) for parts in zip(*registers, strict=True)])

    return integers(integers, lanes, types.int32), emit
