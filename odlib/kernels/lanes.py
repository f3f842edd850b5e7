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

FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
# Four registers' worth: enough independent work to hide latency, few enough to stay in registers.
WIDTH = 64 if "+avx512bw" in FEATURES else 32

inlined = njit(inline="always", error_model="numpy")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, and keep the code for later processes if there is a place for it."""
    compiled = njit(function, nogil=True, error_model="numpy")
    with contextlib.suppress(RuntimeError):  # neither the install nor the home folder can be written
        compiled.enable_caching()
    return compiled


FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTS = ir.VectorType(ir.IntType(32), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


class _Vector(types.Type):
    """`lanes` of float32, a `mask` of booleans, or `integers` of 32 bits."""


lanes, mask, integers = _Vector("lanes"), _Vector("mask"), _Vector("integers")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, {lanes: FLOATS, mask: _BITS, integers: INTS}[kind])


def repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTS(None))


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors: a plain number is repeated in every lane."""
    vectors = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if not isinstance(kind, _Vector):
            value = repeated(builder, context.cast(builder, value, kind, types.float32))
        vectors.append(value)
    return vectors


def lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(builder, *_operands(context, builder, signature, args))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: call_llvm(builder, f"llvm.{name}.v{WIDTH}f32", FLOATS, *vectors)


def _operator(function: Any, emit: Callable[..., Any], result: _Vector = lanes, of: _Vector = lanes) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result if of in (a, b) else None

    type_callable(function)(lambda _: typer)
    for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *pair)(lowering(emit))


def _unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a: lanes if a == lanes else None)
    lower_builtin(function, _Vector)(lowering(emit))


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
        return builder.load(_address(context, builder, signature, arguments, FLOATS), align=4, typ=FLOATS)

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
        shifted = builder.fsub(values, repeated(builder, arguments[2]))
        return builder.fptrunc(builder.fmul(shifted, repeated(builder, arguments[3])), FLOATS)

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
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, keep_close, is_data)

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
    return lanes(number), lowering(lambda builder, vector: vector)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it."""
    return lanes(a, b, c), lowering(_llvm("fmuladd"))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return lanes(a), lowering(_llvm("sqrt"))


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    return lanes(condition, a, b), lowering(ir.IRBuilder.select)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    whole = ir.IntType(WIDTH)
    return types.boolean(condition), lowering(lambda b, bits: b.icmp_unsigned("!=", b.bitcast(bits, whole), whole(0)))


@intrinsic
def _times_power(_: Any, value: Any, rounded: Any) -> Any:
    """value * 2**n, where the low bits of `rounded` hold n."""

    def emit(builder: Any, value: Any, rounded: Any) -> Any:
        exponent = builder.shl(builder.bitcast(rounded, INTS), INTS([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(value, INTS), exponent), FLOATS)

    return lanes(value, rounded), lowering(emit)


@intrinsic
def _split(_: Any, value: Any) -> Any:
    """(n, m) with value = m * 2**n and m between sqrt(1/2) and sqrt(2)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], INTS)
        shift = INTS([23] * WIDTH)
        power = builder.ashr(builder.sub(bits, INTS([0x3F3504F3] * WIDTH)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), FLOATS)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(power, FLOATS), mantissa])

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
