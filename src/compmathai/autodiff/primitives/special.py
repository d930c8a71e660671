"""SciPy's special functions. SciPy is imported only once one of them has been used.

Where the textbook derivative is a difference of nearly equal terms, the rule uses an asymptotic
series or double precision, so that it stays accurate for large arguments and in float32.
"""

import math
from importlib import import_module
from typing import Any

import numpy as np

from compmathai.autodiff.core import NONLINEAR, PRIMITIVES, SINGULAR, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.primitives.elementwise import (
    absolute_p,
    divide_p,
    evaluate_polynomial,
    select_formula,
)
from compmathai.autodiff.rules import ElementwisePrimitive, register_subject, strengthen
from compmathai.autodiff.ties import detach, get_tie_side
from compmathai.autodiff.tracer import get_dtype, overload

SQRT_PI, SQRT_2 = math.sqrt(math.pi), math.sqrt(2)


def define_special(name: str, *partials: Rule | str, nan_risk: int = NONLINEAR) -> Any:
    """Define the primitive for the ufunc ``scipy.special.<name>``.

    A string among ``partials`` is the name of an argument that has no derivative rule.
    """

    def make_error_rule(argument: str) -> Rule:
        def raise_error(*values: Any) -> None:
            raise TracingError(
                f"scipy.special.{name} has no derivative rule for its argument {argument}. Pass a "
                "constant, or define the derivative with autodiff.primitive."
            )

        return raise_error

    primitive = ElementwisePrimitive(
        name,
        lambda *args: getattr(import_module("scipy.special"), name)(*args),
        *[make_error_rule(rule) if isinstance(rule, str) else rule for rule in partials],
        nan_risk=nan_risk,
        source=lambda *args: f"scipy.special.{name}({', '.join(args)})",
    )
    return overload("_zeta" if name == "zeta" else name)(primitive)  # zeta(s, q) calls _zeta


def define_singular(name: str, *partials: Rule | str) -> Any:
    return define_special(name, *partials, nan_risk=SINGULAR)


def _to_double(*args: Any) -> list[Any]:
    return [strengthen(x, np.promote_types(get_dtype(x), np.float64)) for x in args]


def _require_real(name: str, x: Any) -> Any:
    if get_dtype(x).kind == "c":
        raise TracingError(f"scipy.special.{name} has no derivative rule for complex arguments")
    return x


# The logistic function and entropies


def _divide_unless_zero(a: Any, b: Any) -> Any:
    """Return ``a / b``, with 0 / 0 = 0."""
    return divide_p(a, b + ((a == 0) & (b == 0)))


def _compute_log_ratio(a: Any, b: Any) -> Any:
    return np.log(divide_p(*_to_double(a, b)))


expit_p: Any = define_special("expit", lambda g, y, x: g * (y * expit_p(-x)))
define_special("log_expit", lambda g, y, x: g * expit_p(-x))
define_singular("logit", lambda g, y, x: divide_p(g, x * (1 - x)))
define_singular("entr", lambda g, y, x: -g * (np.log(x) + 1))
xlogy_p = define_singular(
    "xlogy",
    lambda g, y, a, b: g * np.log(strengthen(b, y.dtype)),
    lambda g, y, a, b: g * _divide_unless_zero(a, b),
)
xlog1py_p = define_singular(
    "xlog1py",
    lambda g, y, a, b: g * np.log1p(strengthen(b, y.dtype)),
    lambda g, y, a, b: g * _divide_unless_zero(a, 1 + b),
)
define_singular(
    "rel_entr",
    lambda g, y, a, b: g * (_compute_log_ratio(a, b) + 1),
    lambda g, y, a, b: -g * _divide_unless_zero(a, b),
)
define_singular(
    "kl_div",
    lambda g, y, a, b: g * _compute_log_ratio(a, b),
    lambda g, y, a, b: g * (1 - _divide_unless_zero(a, b)),
)


# Error functions


def _differentiate_erfcx(g: Any, y: Any, x: Any) -> Any:
    series = [(-0.5) ** k * math.prod(range(1, 2 * k + 2, 2)) for k in range(20)]
    slope = select_formula(
        np.real(detach(x)) > 8,
        x,
        lambda x: -evaluate_polynomial(series, (1 / x) ** 2) / x / x / SQRT_PI,
        lambda x: 2 * x * erfcx_p(x) - 2 / SQRT_PI,
        8,
    )
    return g * slope


def _differentiate_log_ndtr(g: Any, y: Any, x: Any) -> Any:
    slope = select_formula(
        np.real(detach(x)) < 0,
        x,
        lambda x: SQRT_2 / SQRT_PI / erfcx_p(-x / SQRT_2),
        lambda x: np.exp(-0.5 * x * x) / (SQRT_2 * SQRT_PI) / ndtr_p(x),
        0,
    )
    return g * slope


define_special("erf", lambda g, y, x: g * (2 / SQRT_PI) * np.exp(-x * x))
define_special("erfc", lambda g, y, x: g * (-2 / SQRT_PI) * np.exp(-x * x))
erfcx_p: Any = define_special("erfcx", _differentiate_erfcx)
ndtr_p: Any = define_special("ndtr", lambda g, y, x: g / (SQRT_2 * SQRT_PI) * np.exp(-0.5 * x * x))
define_special("log_ndtr", _differentiate_log_ndtr)
define_singular("erfinv", lambda g, y, x: g * (SQRT_PI / 2) * np.exp(y * y))
define_singular("erfcinv", lambda g, y, x: g * (-SQRT_PI / 2) * np.exp(y * y))
define_singular("ndtri", lambda g, y, x: g * (SQRT_2 * SQRT_PI) * np.exp(0.5 * y * y))


# Gamma and beta functions


def _differentiate_rgamma(g: Any, y: Any, x: Any) -> Any:
    """Use the reflection formula on the left, where psi has a pole at each zero of rgamma."""

    def differentiate_reflection(x: Any) -> Any:
        angle = math.pi * x
        return gamma_p(1 - x) * (np.cos(angle) - psi_p(1 - x) * np.sin(angle) / math.pi)

    differentiate_directly = lambda x: -rgamma_p(x) * psi_p(x)
    is_left = np.real(detach(x)) < 0.5
    return g * select_formula(is_left, x, differentiate_reflection, differentiate_directly, 0.5)


def _subtract_digammas(a: Any, b: Any) -> Any:
    """Return ``psi(a) - psi(a + b)``."""
    a, b = _to_double(a, b)
    is_large = (detach(a) > 100) & (detach(a + b) > 100)
    large_a, large_b = np.where(is_large, a, 100), np.where(is_large, b, 0)
    u, w = 1 / large_a, 1 / (large_a + large_b)
    correction = large_b * u * w * (1 / 2 + (u + w) * (1 / 12 - (u * u + w * w) / 120))
    return np.where(is_large, -np.log1p(large_b * u) - correction, psi_p(a) - psi_p(a + b))


def _compute_gamma_density(a: Any, x: Any) -> Any:
    a, x = _to_double(a, x)
    return np.exp(xlogy_p(a - 1, x) - x - gammaln_p(a))


def _compute_beta_density(a: Any, b: Any, x: Any) -> Any:
    a, b, x = _to_double(a, b, x)
    return np.exp(xlogy_p(a - 1, x) + xlog1py_p(b - 1, -x) - betaln_p(a, b))


zeta_p: Any = define_singular("zeta", "x", lambda g, y, s, q: -g * s * zeta_p(s + 1.0, q))
psi_p: Any = define_singular("psi", lambda g, y, x: g * zeta_p(2.0, _require_real("psi", x)))
gamma_p: Any = define_singular("gamma", lambda g, y, x: g * y * psi_p(x))
gammaln_p: Any = define_singular("gammaln", lambda g, y, x: g * psi_p(x))
define_singular("loggamma", lambda g, y, x: g * psi_p(x))
rgamma_p: Any = define_special("rgamma", _differentiate_rgamma)
define_special("gammasgn")
define_singular("gammainc", "a", lambda g, y, a, x: g * _compute_gamma_density(a, x))
define_singular("gammaincc", "a", lambda g, y, a, x: -g * _compute_gamma_density(a, x))
betaln_p: Any = define_singular(
    "betaln",
    lambda g, y, a, b: g * _subtract_digammas(a, b),
    lambda g, y, a, b: g * _subtract_digammas(b, a),
)
define_singular(
    "beta",
    lambda g, y, a, b: g * y * _subtract_digammas(a, b),
    lambda g, y, a, b: g * y * _subtract_digammas(b, a),
)
define_singular("betainc", "a", "b", lambda g, y, a, b, x: g * _compute_beta_density(a, b, x))
define_singular("betaincc", "a", "b", lambda g, y, a, b, x: -g * _compute_beta_density(a, b, x))


# Bessel functions. The recurrences in both adjacent orders do not divide by x, so they hold at 0.


def _make_bessel_rule(name: str, lower_sign: int, upper_sign: int) -> Rule:
    def differentiate(g: Any, y: Any, v: Any, x: Any) -> Any:
        bessel = PRIMITIVES[name]
        return g * (lower_sign / 2 * bessel(v - 1.0, x) + upper_sign / 2 * bessel(v + 1.0, x))

    return differentiate


def _differentiate_scaled(y: Any, v: Any, x: Any, sign: Any, differentiate: Rule) -> Any:
    """Return ``differentiate(x)``, or for large ``x`` the derivative of Hankel's expansion.

    ``sign * x`` is the variable of that expansion: ``x`` for ``kve``, and ``-abs(x)`` for ``ive``.
    """
    v = v + 0.0

    def differentiate_expansion(x: Any) -> Any:
        reciprocal, term, total, weighted = sign / x, 1.0, 1.0, 0.5
        for k in range(1, 12):
            term = term * reciprocal * ((4 * v * v - (2 * k - 1) ** 2) / (8 * k))
            total, weighted = total + term, weighted + (k + 0.5) * term
        return -y * weighted / total / x

    threshold = 30 * (1 + v * v)
    is_large = abs(np.real(detach(x))) > threshold
    return select_formula(is_large, x, differentiate_expansion, differentiate, threshold)


def _differentiate_ive(g: Any, y: Any, v: Any, x: Any, side: Any) -> Any:
    sign = absolute_p.partials[0](1.0, y, _require_real("ive", x), side)  # the slope of abs(x)
    differentiate = lambda x: _make_bessel_rule("ive", 1, 1)(1, y, v, x) - sign * y
    return g * _differentiate_scaled(y, v, x, -sign, differentiate)


def _differentiate_kve(g: Any, y: Any, v: Any, x: Any) -> Any:
    differentiate = lambda x: _make_bessel_rule("kve", -1, -1)(1, y, v, x) + y
    return g * _differentiate_scaled(y, v, x, 1, differentiate)


def _fix_order(rule: Rule, v: int) -> Rule:
    return lambda g, y, *rest: rule(g, y, v, *rest)


for _kind, _signs in {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}.items():
    _rule = _make_bessel_rule(f"{_kind}v", *_signs)
    _risk = NONLINEAR if _kind in "ji" else SINGULAR
    define_singular(f"{_kind}v", "v", _rule)
    _order_one_p = define_special(f"{_kind}1", _fix_order(_rule, 1), nan_risk=_risk)
    define_special(
        f"{_kind}0", lambda g, y, x, f=_order_one_p, s=_signs[1]: s * g * f(x), nan_risk=_risk
    )
    if _kind in "yk":  # which truncate their order to an integer
        define_singular(f"{_kind}n", "n", lambda g, y, n, x, f=_rule: f(g, y, np.trunc(n), x))
define_singular("kve", "v", _differentiate_kve)
define_singular("ive", "v", _differentiate_ive).resolve_ties = lambda v, x: get_tie_side(x, 0)
for _order in (0, 1):
    define_singular(f"k{_order}e", _fix_order(_differentiate_kve, _order))
    _scaled_p = define_special(f"i{_order}e", _fix_order(_differentiate_ive, _order))
    _scaled_p.resolve_ties = absolute_p.resolve_ties
register_subject("special functions")
