"""A Numba type that holds one float32 for each row of a tile, in vector registers.

Kernels written with it are vectorised by construction, on any CPU. Every row passes through the same instructions
whatever its neighbours are, so a score never depends on the batch. Inside a kernel, lanes take `+ - * /`, unary
minus, `abs` and comparisons, with each other or with plain numbers.

Numba's cache does not notice edits to this file: delete the `__pycache__` folders after changing it.
"""

import contextlib
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
# Four registers' worth: enough independent work to hide latency, few enough to stay in registers.
WIDTH = 64 if "+avx512bw" in _FEATURES else 32
# The instruction by which each lane of a register picks an entry of another, and the bits in an entry's number.
_PERMUTE, _PERMUTE_BITS = None, 0
if "+avx512bw" in _FEATURES:
    _PERMUTE, _PERMUTE_BITS = "llvm.x86.avx512.permvar.sf.512", 4
elif "+avx2" in _FEATURES:
    _PERMUTE, _PERMUTE_BITS = "llvm.x86.avx2.permps", 3

inlined = njit(inline="always", error_model="numpy")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, and keep the code for later processes if there is a place for it."""
    compiled = njit(function, nogil=True, error_model="numpy")
    with contextlib.suppress(RuntimeError):  # neither the install nor the home folder can be written
        compiled.enable_caching()
    return compiled


_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):
    """`lanes` of float32, a `mask` of booleans, or `integers` of 32 bits."""


lanes, mask, integers = _Vector("lanes"), _Vector("mask"), _Vector("integers")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, {lanes: _FLOATS, mask: _BITS, integers: _INTS}[kind])


def _repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors: a plain number is repeated in every lane."""
    vectors = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if not isinstance(kind, _Vector):
            value = _repeated(builder, context.cast(builder, value, kind, types.float32))
        vectors.append(value)
    return vectors


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(builder, *_operands(context, builder, signature, args))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: _call(builder, f"llvm.{name}.v{WIDTH}f32", _FLOATS, *vectors)


def _operator(function: Any, emit: Callable[..., Any], result: _Vector = lanes, of: _Vector = lanes) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result if of in (a, b) else None

    type_callable(function)(lambda _: typer)
    for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *pair)(_lowering(emit))


def _unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a: lanes if a == lanes else None)
    lower_builtin(function, _Vector)(_lowering(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _method in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _operator(getattr(operator, _name), getattr(ir.IRBuilder, _method))
    _operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _method))
for _name, _symbol in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="):
    _operator(getattr(operator, _name), _comparison(_symbol), mask)
_operator(operator.and_, ir.IRBuilder.and_, mask, of=mask)
_operator(operator.or_, ir.IRBuilder.or_, mask, of=mask)
_unary(operator.neg, ir.IRBuilder.fneg)
_unary(abs, _llvm("fabs"))


def _align_stack(builder: Any) -> None:
    """Lanes that do not fit the registers wait on the stack, which LLVM aligns only if a variable there needs it.

    Otherwise one of them lies across two pages in about one process of fifty, and the kernel runs at half its speed.
    """
    with builder.goto_entry_block():
        variable = builder.alloca(ir.IntType(8))
        variable.align = 64
        builder.asm(ir.FunctionType(ir.VoidType(), [variable.type]), "", "r", [variable], side_effect=True)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    line = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [builder.mul(line, line.type(WIDTH))]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, line: Any) -> Any:
    """Line number `line` of a contiguous float32 array seen as (-1, WIDTH). No bounds are checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _FLOATS), align=4, typ=_FLOATS)

    return (lanes(array, line), emit) if array.layout == "C" and array.dtype == types.float32 else None


@intrinsic
def load_scaled(_: Any, array: Any, line: Any, centre: Any, factor: Any) -> Any:
    """(value - centre) * factor for a line of a contiguous array of any numbers, worked out in float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        values = builder.load(_address(context, builder, signature, arguments, stored), align=1, typ=stored)
        if array.dtype == types.float32:
            values = builder.fpext(values, _DOUBLES)
        elif array.dtype != types.float64:
            values = (builder.sitofp if array.dtype in types.signed_domain else builder.uitofp)(values, _DOUBLES)
        shifted = builder.fsub(values, _repeated(builder, arguments[2]))
        return builder.fptrunc(builder.fmul(shifted, _repeated(builder, arguments[3])), _FLOATS)

    return (lanes(array, line, types.float64, types.float64), emit) if array.layout == "C" else None


@intrinsic
def prefetch(_: Any, array: Any, line: Any) -> Any:
    """Start to bring a line into the cache. One past the array's end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        start = builder.bitcast(_address(context, builder, signature, arguments, stored), cgutils.voidptr_t)
        to_read, keep_close, is_data = map(ir.IntType(32), (0, 3, 1))
        for offset in range(0, context.get_abi_sizeof(stored), 64):
            address = builder.gep(start, [ir.IntType(32)(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, keep_close, is_data)

    return types.none(array, line), emit


@intrinsic
def store(_: Any, array: Any, line: Any, value: Any) -> Any:
    """Write a line of a contiguous float32 or float64 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _align_stack(builder)
        vector = arguments[2] if array.dtype == types.float32 else builder.fpext(arguments[2], _DOUBLES)
        builder.store(vector, _address(context, builder, signature, arguments, vector.type), align=4)

    writable = array.layout == "C" and isinstance(array.dtype, types.Float) and value == lanes
    return (types.none(array, line, value), emit) if writable else None


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return lanes(number), _lowering(lambda builder, vector: vector)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it."""
    return lanes(a, b, c), _lowering(_llvm("fmuladd"))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return lanes(a), _lowering(_llvm("sqrt"))


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    return lanes(condition, a, b), _lowering(ir.IRBuilder.select)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    whole = ir.IntType(WIDTH)
    return types.boolean(condition), _lowering(lambda b, bits: b.icmp_unsigned("!=", b.bitcast(bits, whole), whole(0)))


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
        return builder.shuffle_vector(entries, entries, _INTS(None))
    parts = [_call(builder, _PERMUTE, kind, entries, part) for part in _registers(builder, numbers, size)]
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
        numbers = _INTS(None)
        for place, bit in enumerate(masks[:_PERMUTE_BITS]):
            numbers = builder.select(bit, builder.or_(numbers, _INTS([2**place] * WIDTH)), numbers)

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
    return integers(types.int32), lambda context, builder, signature, arguments: _repeated(builder, arguments[0])


@intrinsic
def least_integer(_: Any, a: Any, b: Any) -> Any:
    return integers(a, b), _lowering(lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))


@intrinsic
def to_float(_: Any, whole: Any) -> Any:
    return lanes(integers), _lowering(lambda builder, vector: builder.sitofp(vector, _FLOATS))


@intrinsic
def push_byte(_: Any, packed: Any, value: Any) -> Any:
    """The bits of `packed`, moved up by a byte, with a whole value from 0 to 255 below them."""

    def emit(builder: Any, packed: Any, value: Any) -> Any:
        moved = builder.shl(builder.bitcast(packed, _INTS), _INTS([8] * WIDTH))
        return builder.bitcast(builder.or_(moved, builder.fptosi(value, _INTS)), _FLOATS)

    return lanes(packed, value), _lowering(emit)


def _byte_products(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """`dot_bytes` for one register."""
    size = total.type.count
    if _PERMUTE is None:
        for shift in range(0, 32, 8):
            up, down = total.type([shift] * size), total.type([24] * size)
            one, other = builder.lshr(builder.shl(unsigned, up), down), builder.ashr(builder.shl(signed, up), down)
            total = builder.add(total, builder.mul(one, other))
        return total
    in_bytes = [builder.bitcast(each, ir.VectorType(ir.IntType(8), 4 * size)) for each in (unsigned, signed)]
    if "+avx512vnni" in _FEATURES:
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", total.type, total, *in_bytes)
    name = "llvm.x86.avx512.{}.512" if WIDTH == 64 else "llvm.x86.avx2.{}"
    of_bytes, of_pairs = ("pmaddubs.w", "pmaddw.d") if WIDTH == 64 else ("pmadd.ub.sw", "pmadd.wd")
    pairs = ir.VectorType(ir.IntType(16), 2 * size)
    sums = _call(builder, name.format(of_bytes), pairs, *in_bytes)
    return builder.add(total, _call(builder, name.format(of_pairs), total.type, sums, pairs([1] * 2 * size)))


@intrinsic
def dot_bytes(_: Any, total: Any, packed: Any, weights: Any) -> Any:
    """The total, plus the dot product of each lane's four unsigned bytes with the four signed ones of an int32.

    Those must lie between -64 and 64, so that two products fit 16 bits.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = arguments[0], builder.bitcast(arguments[1], _INTS), _repeated(builder, arguments[2])
        registers = [_registers(builder, vector, WIDTH // 4) for vector in vectors]
        return _joined(builder, [_byte_products(builder, *parts) for parts in zip(*registers, strict=True)])

    return integers(integers, lanes, types.int32), emit


@intrinsic
def _times_power(_: Any, value: Any, rounded: Any) -> Any:
    """value * 2**n, where the low bits of `rounded` hold n."""

    def emit(builder: Any, value: Any, rounded: Any) -> Any:
        exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)

    return lanes(value, rounded), _lowering(emit)


@intrinsic
def _split(_: Any, value: Any) -> Any:
    """(n, m) with value = m * 2**n and m between sqrt(1/2) and sqrt(2)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _INTS)
        shift = _INTS([23] * WIDTH)
        power = builder.ashr(builder.sub(bits, _INTS([0x3F3504F3] * WIDTH)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(power, _FLOATS), mantissa])

    return types.UniTuple(lanes, 2)(value), emit


@inlined
def maximum(a: Any, b: Any) -> Any:
    return where(a > b, a, b)


@inlined
def minimum(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in a float32's low bits
_E1, _E2, _E3, _E4, _E5, _E6 = (LN2**n / math.factorial(n) for n in range(1, 7))


@inlined
def rounded(x: Any) -> Any:
    """The nearest whole number, for |x| up to 2**22."""
    return x + _ROUNDER - _ROUNDER


@inlined
def exp2(x: Any) -> Any:
    """2**x for x up to 127, to 2e-7. Below -100 it gives 2**-100, which keeps sums clear of slow subnormals."""
    x = maximum(x, -100.0)
    f = x - rounded(x)
    series = fma(fma(fma(fma(fma(fma(f, _E6, _E5), f, _E4), f, _E3), f, _E2), f, _E1), f, 1.0)
    return _times_power(series, x + _ROUNDER)


@inlined
def log(x: Any) -> Any:
    """The natural logarithm of a positive normal number, by the series of 2 atanh((m - 1) / (m + 1))."""
    power, mantissa = _split(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    q = s * s
    return fma(s, fma(fma(fma(q, 2 / 7, 2 / 5), q, 2 / 3), q, 2.0), power * LN2)


@inlined
def asinh(x: Any) -> Any:
    """For |x| up to 1e18."""
    size = log(abs(x) + sqrt(fma(x, x, 1.0)))
    return where(x < 0.0, -size, size)
