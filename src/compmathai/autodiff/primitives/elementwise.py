"""Derivatives of the operations that act on each entry separately.

In each rule ``g`` is a tangent or a cotangent, ``y`` is the result, and the arguments follow.
"""

import functools
import math
import operator
from typing import Any

import numpy as np

from compmathai.autodiff.core import NONLINEAR, SAFE, SINGULAR, Primitive, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.rules import (
    DataMovementPrimitive,
    ElementwisePrimitive,
    batch_by_broadcasting,
    register_subject,
    strengthen,
)
from compmathai.autodiff.ties import detach, get_tie_side
from compmathai.autodiff.tracer import (
    NUMBERS,
    OVERLOADS,
    Tracer,
    asarray,
    get_dtype,
    is_weak,
    overload,
)

LN2, LN10 = math.log(2), math.log(10)


def define_ufunc(
    ufunc: Any, *partials: Rule | None, method: str = "", name: str = "", **options: Any
) -> ElementwisePrimitive:
    """Define the primitive for ``ufunc``, and for the operator whose special ``method`` it is."""
    impl = options.pop("impl", getattr(operator, method, ufunc))
    primitive = ElementwisePrimitive(name or ufunc.__name__, impl, *partials, **options)
    return overload(ufunc, *[method] * bool(method))(primitive)


def is_number(x: Any) -> bool:
    """Return whether ``x`` is one finite real number, and not traced."""
    return (
        type(x) in NUMBERS and not isinstance(x, complex | np.complexfloating) and math.isfinite(x)
    )


def to_inexact(x: Any) -> Any:
    """Convert integers and booleans to float64, as most NumPy functions that divide do."""
    x = asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def promote_to_float(*args: Any) -> list[Any]:
    """Convert ``args`` to the dtype in which a floating-point ufunc would evaluate them."""
    dtype = np.result_type(*[x if type(x) in NUMBERS else asarray(x) for x in args])
    return [strengthen(asarray(x), np.promote_types(dtype, np.float16)) for x in args]


def evaluate_polynomial(coefficients: Any, x: Any) -> Any:
    """Return the sum of ``coefficients[k] * x**k``, by Horner's rule."""
    return functools.reduce(lambda total, c: total * x + c, reversed(coefficients))


def select_formula(condition: Any, x: Any, if_true: Rule, if_false: Rule, boundary: Any) -> Any:
    """Return ``if_true(x)`` where ``condition`` holds, and ``if_false(x)`` elsewhere.

    Each formula gets ``boundary``, at which both are finite, in place of the other's entries.
    """
    return np.where(
        condition,
        if_true(np.where(condition, x, boundary)),
        if_false(np.where(condition, boundary, x)),
    )


def _avoid_python_errors(ufunc: np.ufunc, python_operator: Rule) -> Rule:
    """Keep Python numbers weak, but let 1/0 be infinite and a negative number's root NaN."""

    def impl(a: Any, b: Any) -> Any:
        if hasattr(a, "dtype") or hasattr(b, "dtype") or complex in (type(a), type(b)):
            return python_operator(a, b)
        is_exact = ufunc is np.power and type(a) is type(b) is int and b >= 0
        return python_operator(a, b) if is_exact else float(ufunc(float(a), b))

    return impl


def _differentiate_base(g: Any, y: Any, x: Any, p: Any) -> Any:
    if is_number(p):
        return g * 0 if p == 0 else g if p == 1 else g * p * (x if p == 2 else power_p(x, p - 1))
    # The slope of x**0 is zero even at x = 0, where the formula would give 0 * inf.
    return g * p * power_p(x, np.where((p == 0) & (x == 0), 1, p) - 1)


def _differentiate_exponent(g: Any, y: Any, x: Any, p: Any) -> Any:
    base = strengthen(x, get_dtype(y))
    return g * y * np.log(np.where((base == 0) & (y == 0), 1, base))


def _get_power_risk(x: Any, p: Any) -> int:
    return NONLINEAR if is_number(p) and p >= 0 and p == int(p) else SINGULAR


def _get_division_risk(a: Any, b: Any) -> int:
    return SAFE if is_number(b) and b != 0 else SINGULAR


def _differentiate_sinc(g: Any, y: Any, x: Any) -> Any:
    """Use the Taylor series near zero, where the closed form has cancellation."""
    series = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 11)]
    slope = select_formula(
        abs(detach(x)) < 1 / math.pi,
        math.pi * x,
        lambda t: t * evaluate_polynomial(series, t * t),
        lambda t: (np.cos(t) - np.sin(t) / t) / t,
        1,
    )
    return g * math.pi * slope


def _identity(g: Any, *values: Any) -> Any:
    return g


def _negate(g: Any, *values: Any) -> Any:
    return -g


add_p = define_ufunc(np.add, _identity, _identity, method="__add__", nan_risk=SAFE)
subtract_p = define_ufunc(np.subtract, _identity, _negate, method="__sub__", nan_risk=SAFE)
negative_p = define_ufunc(np.negative, _negate, method="__neg__", nan_risk=SAFE)
multiply_p = define_ufunc(
    np.multiply,
    lambda g, y, a, b: g * b,
    lambda g, y, a, b: g * a,
    method="__mul__",
    nan_risk=lambda a, b: SAFE if is_number(a) or is_number(b) else NONLINEAR,
)
divide_p: ElementwisePrimitive = define_ufunc(
    np.divide,
    lambda g, y, a, b: divide_p(g, b),
    lambda g, y, a, b: -(divide_p(g, b) * y),
    method="__truediv__",
    nan_risk=_get_division_risk,
    impl=_avoid_python_errors(np.divide, operator.truediv),
)
power_p = define_ufunc(
    np.power,
    _differentiate_base,
    _differentiate_exponent,
    method="__pow__",
    nan_risk=_get_power_risk,
    impl=_avoid_python_errors(np.power, operator.pow),
)
define_ufunc(
    np.remainder,
    _identity,
    lambda g, y, a, b: -g * (a // b),
    method="__mod__",
    nan_risk=_get_division_risk,
)
define_ufunc(
    np.fmod, _identity, lambda g, y, a, b: -g * np.rint((a - y) / b), nan_risk=_get_division_risk
)
define_ufunc(np.ldexp, lambda g, y, x, n: np.ldexp(strengthen(g, y.dtype), n), None)
define_ufunc(np.sinc, _differentiate_sinc)
define_ufunc(np.exp, lambda g, y, x: g * y)
define_ufunc(np.exp2, lambda g, y, x: g * LN2 * y)
define_ufunc(np.expm1, lambda g, y, x: g * np.exp(x))
define_ufunc(np.sin, lambda g, y, x: g * np.cos(x))
define_ufunc(np.cos, lambda g, y, x: -g * np.sin(x))
define_ufunc(np.tan, lambda g, y, x: g * (1 + y * y))
define_ufunc(np.sinh, lambda g, y, x: g * np.cosh(x))
define_ufunc(np.cosh, lambda g, y, x: g * np.sinh(x))
define_ufunc(np.tanh, lambda g, y, x: g * (1 - y**2))
define_ufunc(np.arctan, lambda g, y, x: g / (1 + x * x))
define_ufunc(np.arcsinh, lambda g, y, x: g / (np.cosh(y) if y.dtype.kind == "c" else hypot_p(x, 1)))


def _define_logaddexp(ufunc: Any, exp: Any) -> None:
    # exp(a - y) would lose the difference between a and y when both are large.
    rule = lambda g, y, a, b: g * exp(-ufunc(0, strengthen(b - a, y.dtype)))
    define_ufunc(ufunc, rule, lambda g, y, a, b: rule(g, y, b, a))


_define_logaddexp(np.logaddexp, np.exp)
_define_logaddexp(np.logaddexp2, np.exp2)

define_singular_ufunc = functools.partial(define_ufunc, nan_risk=SINGULAR)
define_singular_ufunc(np.log, lambda g, y, x: divide_p(g, x))
define_singular_ufunc(np.log2, lambda g, y, x: divide_p(g, LN2 * x))
define_singular_ufunc(np.log10, lambda g, y, x: divide_p(g, LN10 * x))
define_singular_ufunc(np.log1p, lambda g, y, x: divide_p(g, 1 + x))
define_singular_ufunc(np.sqrt, lambda g, y, x: 0.5 * g / y)
define_singular_ufunc(np.cbrt, lambda g, y, x: g / (3 * y * y))
define_singular_ufunc(np.arcsin, lambda g, y, x: g / np.sqrt((1 - x) * (1 + x)))
define_singular_ufunc(np.arccos, lambda g, y, x: -g / np.sqrt((1 - x) * (1 + x)))
define_singular_ufunc(np.arccosh, lambda g, y, x: g / np.sinh(y))
define_singular_ufunc(np.arctanh, lambda g, y, x: divide_p(g, (1 - x) * (1 + x)))
define_singular_ufunc(  # a * a + b * b could overflow or underflow
    np.arctan2,
    lambda g, y, a, b: g * (b / hypot_p(a, b) / hypot_p(a, b)),
    lambda g, y, a, b: -g * (a / hypot_p(a, b) / hypot_p(a, b)),
)
# The gradient of a norm at zero is taken to be zero: see ``norms``.
hypot_p: ElementwisePrimitive = define_ufunc(
    np.hypot,
    lambda g, y, a, b: g * (a / (y + (y == 0))),
    lambda g, y, a, b: g * (b / (y + (y == 0))),
)


# The rules of a kink get one more argument, ``side``: the sign of a - b just beside a tie.
def _differentiate_abs(g: Any, y: Any, x: Any, side: Any) -> Any:
    x = strengthen(detach(x), get_dtype(x))
    if type(side) is int and side:
        return g * (np.sign(x) + (x == 0) if side > 0 else np.sign(x) - (x == 0))
    return g * np.where(x == 0, side, np.sign(x))


def _is_not_less(a: Any, b: Any, side: Any) -> Any:
    a, b = detach(a), detach(b)
    if type(side) is int:
        return np.logical_not(a <= b if side < 0 else a < b)
    return np.logical_not(np.where(a == b, side < 0, a < b))


def _differentiate_maximum(g: Any, y: Any, a: Any, b: Any, side: Any) -> Any:
    """Return ``g`` where ``a`` exceeds ``b``, and half of it at a tie that ``side`` leaves."""
    a, b, g = detach(a), detach(b), strengthen(g, get_dtype(y))
    if type(side) is int and side:
        return g * (a >= b if side > 0 else a > b)
    return g * strengthen(np.where(a == b, (side + 1) / 2, a > b), get_dtype(y))


def _swap(rule: Rule) -> Rule:
    """Return ``rule`` with the roles of the two arguments exchanged."""
    return lambda *values: rule(*values[:-3], values[-2], values[-3], -values[-1])


absolute_p = define_ufunc(np.absolute, _differentiate_abs, method="__abs__")
absolute_p.source, absolute_p.resolve_ties = lambda x: f"abs({x})", lambda x: get_tie_side(x, 0)
_partials = _differentiate_maximum, _swap(_differentiate_maximum)
maximum_p = define_ufunc(np.maximum, *_partials, nan_risk=SAFE)
minimum_p = define_ufunc(np.minimum, *_partials[::-1], nan_risk=SAFE)
maximum_p.selections = _is_not_less, _swap(_is_not_less)
minimum_p.selections = maximum_p.selections[::-1]
maximum_p.selection_risk = minimum_p.selection_risk = SINGULAR
maximum_p.resolve_ties = minimum_p.resolve_ties = get_tie_side

where_p: ElementwisePrimitive = define_ufunc(
    np.where,
    None,
    lambda g, y, condition, a, b: where_p(condition, strengthen(g, y.dtype), 0),
    lambda g, y, condition, a, b: where_p(condition, 0, strengthen(g, y.dtype)),
    nan_risk=SAFE,
)
where_p.selections = None, lambda c, a, b: c, lambda c, a, b: np.logical_not(c)
where_p.selection_risk = NONLINEAR


@overload(np.where, weak=True)
def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None or y is None:
        return np.nonzero(condition)
    condition = asarray(condition)  # a comparison must stay the same object: see ``ties``
    return where_p(condition if condition.dtype == bool else astype(condition, bool), x, y)


def _convert(x: Any, dtype: np.dtype) -> Any:
    return x.astype(dtype) if hasattr(x, "astype") else dtype.type(x)


def _format_conversion(x: Any, dtype: np.dtype) -> str:
    return f"np.{dtype.name}({x})" if x.is_weak else f"{x.atom}.astype(np.{dtype.name})"


_conversion: Any = {"source": _format_conversion, "cost": lambda *_: 0}
convert_p = ElementwisePrimitive(
    "convert", _convert, lambda g, y, x, dtype: g, nan_risk=SAFE, **_conversion
)
_convert_to_integer_p = ElementwisePrimitive("convert_to_integer", _convert, **_conversion)


@overload(np.astype, view=True)
def astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiubc":
        raise TracingError(f"a traced value must stay numeric, and cannot become {dtype}")
    if get_dtype(x) == dtype and not is_weak(x):
        return OVERLOADS["__copy__"](x) if copy and type(x) is Tracer else x
    if get_dtype(x).kind == "c" and dtype.kind in "fiu":
        raise TracingError(f"converting to {dtype} discards the imaginary part: take .real first")
    return (convert_p if dtype.kind in "fc" else _convert_to_integer_p)(x, dtype=dtype)


@overload(np.clip, weak=True)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    lower, upper = (min if a_min is None else a_min), (max if a_max is None else a_max)
    a = asarray(a)
    a = a.astype(a.dtype) if is_weak(a) else a
    a = a if lower is None else maximum_p(a, lower)
    return a if upper is None else minimum_p(a, upper)


def _define_complex_part(name: str, transpose: Rule) -> DataMovementPrimitive:
    function = getattr(np, name)
    primitive = DataMovementPrimitive(
        name,
        lambda z: np.copy(function(z))[()],  # NumPy's real and imag return views
        lambda index, g, args: g if g.dtype == bool else transpose(g),
        source=lambda z: f"np.{name}({z.array})" + ".copy()[()]" * (name != "conjugate"),
    )
    return batch_by_broadcasting(primitive)


real_p = _define_complex_part("real", lambda g: g)
imag_p = _define_complex_part("imag", lambda g: -1j * g)
conjugate_p = _define_complex_part("conjugate", np.conjugate)
overload(np.conjugate)(
    lambda x: conjugate_p(x) if x.dtype.kind == "c" else x.astype(np.int8) if x.dtype == bool else x
)
overload(np.angle)(
    lambda z, deg=False: (
        np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real) * (180 / math.pi if deg else 1)
    )
)
overload(np.positive)(lambda x: x)
overload(np.divmod)(lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
overload(np.float_power)(lambda a, b: np.power(*promote_to_float(a, b, np.float64(0))[:2]))
define_singular_ufunc(np.reciprocal, lambda g, y, x: -g * y * y)
define_ufunc(np.deg2rad, lambda g, y, x: g * (math.pi / 180), nan_risk=SAFE)
define_ufunc(np.rad2deg, lambda g, y, x: g * (180 / math.pi), nan_risk=SAFE)
OVERLOADS[np.radians], OVERLOADS[np.degrees] = OVERLOADS[np.deg2rad], OVERLOADS[np.rad2deg]
register_subject("entry by entry")

# These are constant between jumps. Under grad they return plain arrays, and trace records them.
_ufunc: Any
for _ufunc, _method in {
    np.less: "__lt__",
    np.less_equal: "__le__",
    np.greater: "__gt__",
    np.greater_equal: "__ge__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.invert: "__invert__",
    np.bitwise_and: "__and__",
    np.bitwise_or: "__or__",
    np.bitwise_xor: "__xor__",
}.items():
    define_ufunc(_ufunc, method=_method)
define_ufunc(np.floor_divide, method="__floordiv__", name="floordiv")
for _ufunc in (
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.isnan),
    *(np.isinf, np.isfinite, np.signbit, np.floor, np.ceil, np.trunc, np.rint),
):
    define_ufunc(_ufunc)
_isclose_p = ElementwisePrimitive("isclose", np.isclose)
overload(np.isclose, weak=True)(
    lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: _isclose_p(
        a, b, rtol, atol, equal_nan=equal_nan
    )
)
overload(np.isposinf)(lambda x: x == np.inf)
overload(np.isneginf)(lambda x: x == -np.inf)
overload(np.isreal)(lambda x: np.imag(x) == 0)
overload(np.iscomplex)(lambda x: np.imag(x) != 0)
_sign_p, _round_p = define_ufunc(np.sign), define_ufunc(np.round)
overload(np.round, np.around)(lambda a, decimals=0: _round_p(a, decimals=decimals))
overload(np.sign)(lambda x: x / (abs(x) + (x == 0)) if x.dtype.kind == "c" else _sign_p(x))

#: The shape of its result depends on the values, so ``trace`` and ``vmap`` refuse it.
nonzero_p = overload(np.nonzero)(Primitive("nonzero", np.nonzero))
overload(np.flatnonzero)(lambda a: nonzero_p(a.ravel())[0])
overload(np.argwhere)(lambda a: np.stack(nonzero_p(a), -1))
#: The identity, with derivative zero.
stop_gradient_p = ElementwisePrimitive(
    "stop_gradient", lambda x: x, source=lambda x: x.atom, cost=lambda *_: 0
)
stop_gradient_p.is_view = True
register_subject("piecewise constant")
