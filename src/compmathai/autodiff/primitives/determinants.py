"""Determinants. The determinant is a polynomial, so its derivatives exist at singular matrices."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import Args, Params, Primitive, Rule
from compmathai.autodiff.primitives.linalg import count_factorization, define_matrix_function
from compmathai.autodiff.rules import (
    add_terms,
    batch_by_broadcasting,
    register_subject,
)
from compmathai.autodiff.tracer import overload


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def multiply_others(x: Any) -> Any:
    """Return for each entry the product of the others in its row, without dividing."""
    ones = np.ones_like(x[..., :1])
    before = np.cumprod(np.concatenate([ones, x[..., :-1]], -1), -1)
    return before * np.cumprod(np.concatenate([ones, x[..., :0:-1]], -1), -1)[..., ::-1]


def differentiate_diagonal_cofactors(s: Any, directions: Any) -> Any:
    """Return ``compute_cofactors(np.diag(s), *directions)``, for descending ``s >= 0``."""
    size = s.shape[-1]
    identity = np.eye(size, dtype=s.dtype)
    if not directions:
        return identity * multiply_others(s)[..., None]
    first, *others = directions
    if not others:
        products = multiply_others(np.where(identity, 1, s[..., None, :])) * (1 - identity)
        diagonal = np.diagonal(first, 0, -2, -1)[..., None]
        return identity * (products @ diagonal) - products * first.mT
    # The cofactors are polynomials of degree below size, so Cauchy's integral is a finite sum.
    radius = s[..., max(size - len(directions) - 2, 0), None, None]
    magnitude = size * abs(first).max((-2, -1), keepdims=True)
    radius = (radius + (radius == 0)) / (magnitude + (magnitude == 0))
    points = [radius * z for z in np.exp(2j * np.pi * np.arange(size + 1) / (size + 1))]
    terms = (compute_cofactors(identity * s[..., None] + z * first, *others) / z for z in points)
    return sum(terms) / len(points)


def compute_cofactors(a: Any, *directions: Any) -> Any:
    """Return the gradient of ``det`` at ``a``, differentiated along each of ``directions``."""
    if not directions:
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            inverse = np.linalg.inv(a)
            if np.all(abs(inverse) * abs(a).max((-2, -1), keepdims=True, initial=0) < 1e4):
                return np.linalg.det(a)[..., None, None] * inverse.mT
    dtype, is_finite = np.result_type(a, *directions), np.isfinite(a).all((-2, -1), keepdims=True)
    a = np.where(is_finite, a, 0).astype(np.result_type(dtype, float))
    # Equilibrate, because the SVD is not accurate for rows or columns in very different units.
    rows = 2.0 ** np.frexp(abs(a).max(-1, keepdims=True))[1]
    columns = 2.0 ** np.frexp(abs(a / rows).max(-2, keepdims=True))[1]
    scales = rows * columns
    U, s, Vh = np.linalg.svd(a / scales)
    rotated = [U.conj().mT @ (t / scales) @ Vh.conj().mT for t in directions]
    cofactors = U.conj() @ differentiate_diagonal_cofactors(s, rotated) @ Vh.conj()
    factor = np.linalg.det(U @ Vh) * np.prod(rows[..., 0] * columns[..., 0, :], -1)
    result = np.where(is_finite, factor[..., None, None] / scales * cofactors, np.nan)
    return (result if dtype.kind == "c" else result.real).astype(dtype)


class CofactorPrimitive(Primitive):
    """``compute_cofactors``. Derivatives of ``det`` are symmetric, so both modes have one rule."""

    is_differentiable = True

    def jvp(self, tangents: Args, out: Any, args: Args, params: Params) -> Any:
        active = [(index, t) for index, t in enumerate(tangents) if t is not None]
        return add_terms(self.vjp(index, t, out, args, params) for index, t in active)

    def vjp(self, index: int, g: Any, out: Any, args: Args, params: Params) -> Any:
        return self(*args[:index], g, *args[index + 1 :]) if index else self(*args, g)


_cofactors_p = CofactorPrimitive("cofactors", compute_cofactors, cost=count_factorization)
batch_by_broadcasting(_cofactors_p)


def _define_scalar_function(name: str, impl: Rule, gradient: Rule, **options: Any) -> Any:
    """Define a primitive that maps a matrix to a number, from its ``gradient``."""
    jvp = lambda t, y, a: np.sum(t * gradient(a), (-2, -1))
    vjp = lambda g, y, a: g[..., None, None] * gradient(a)
    return define_matrix_function(name, impl, jvp, vjp, **options)


def _select_slogdet(index: int) -> dict[str, Any]:
    return {
        "impl": lambda a: np.linalg.slogdet(a)[index],
        "source": lambda a: f"np.linalg.slogdet({a})[{index}]",
    }


_determinant_p = _define_scalar_function("det", np.linalg.det, _cofactors_p)
_log_determinant_p = _define_scalar_function(
    "slogdet", gradient=lambda a: np.linalg.inv(a).mT, **_select_slogdet(1)
)
_sign_p = batch_by_broadcasting(Primitive("slogdet_sign", **_select_slogdet(0)), 2)
_phase_p = define_matrix_function(
    "slogdet_phase",
    jvp=lambda t, y, a: 1j * y * np.sum(t * np.linalg.inv(a).mT, (-2, -1)).imag,
    vjp=lambda g, y, a: 1j * (g * y).imag[..., None, None] * np.linalg.inv(a).mT,
    **_select_slogdet(0),
)


@overload(np.linalg.slogdet)
def _slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult((_phase_p if a.dtype.kind == "c" else _sign_p)(a), _log_determinant_p(a))


overload(np.linalg.det)(lambda a: _determinant_p(a))
register_subject("linear algebra")
