"""Solves, inverses and Cholesky factors, and what the other matrix primitives share."""

from typing import Any

import numpy as np

from compmathai.autodiff.core import Args, Params, Rule
from compmathai.autodiff.primitives.products import find_used_entries
from compmathai.autodiff.rules import (
    GeneralPrimitive,
    batch_by_broadcasting,
    register_subject,
    unbroadcast,
)
from compmathai.autodiff.tracer import asarray, overload


@overload(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    if n <= 0:
        eye = np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)
        return _matrix_power(inverse_p(a), -n) if n else eye
    if n == 1:
        return a
    return a @ _matrix_power(a, n - 1) if n % 2 else _matrix_power(a @ a, n // 2)


def get_adjoint(a: Any) -> Any:
    """Return the conjugate transpose of each matrix in a stack."""
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def require_square(a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last two axes must be square, got shape {a.shape}")
    return a


def make_hermitian(a: Any, upper: bool = False) -> Any:
    """Return the matrix that NumPy reads from one triangle of ``a``."""
    size = require_square(a).shape[-1]
    is_read = np.tri(size, dtype=bool)
    a = np.where(is_read.T if upper else is_read, a, get_adjoint(a))
    return np.where(np.eye(size, dtype=bool), a.real, a) if a.dtype.kind == "c" else a


def count_factorization(out: Any, a: Any, *others: Any) -> int:
    """Return the operation count of a factorization, which is taken to be n^3 for each matrix."""
    return a.size * min(a.shape[-2:])


class SolvePrimitive(GeneralPrimitive):
    """A linear solve, which uses its matrix and its right-hand sides as a product does."""

    def propagate_mask(self, index: int, mask: Any, out: Any, args: Args, params: Params) -> Any:
        return find_used_entries(index, mask, args)

    def zero_unused_operands(self, mask: Any, out: Any, args: Args) -> tuple[Any, Args]:
        return np.where(mask.any(-2, keepdims=True), out, 0), args


solve_p: GeneralPrimitive = SolvePrimitive(
    "solve",
    np.linalg.solve,
    [lambda t, x, a, b: -solve_p(a, t @ x), lambda t, x, a, b: solve_p(a, t)],
    [
        lambda g, x, a, b: -unbroadcast(solve_p(a.mT, g) @ x.mT, a.shape),
        lambda g, x, a, b: unbroadcast(solve_p(a.mT, g), b.shape),
    ],
    cost=lambda out, a, b: (a.size + 2 * out.size) * a.shape[-1],
)
batch_by_broadcasting(solve_p, 2, 2)


def define_matrix_function(
    name: str, impl: Rule, jvp: Rule, vjp: Any = None, **options: Any
) -> Any:
    """Define a primitive of one stack of matrices. The default ``vjp`` transposes ``jvp``."""
    primitive = GeneralPrimitive(
        name, impl, [jvp], vjp and [vjp], cost=count_factorization, **options
    )
    return batch_by_broadcasting(primitive, 2)


inverse_p = define_matrix_function(
    "inv", np.linalg.inv, lambda t, y, a: -(y @ t @ y), lambda g, y, a: -(y.mT @ g @ y.mT)
)
overload(np.linalg.inv)(lambda a: inverse_p(a))


@overload(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return solve_p(a, b[:, None])[..., 0] if b.ndim == 1 else solve_p(a, b)


def _take_lower(a: Any) -> Any:
    """Keep the lower triangle, and half of the diagonal."""
    n = a.shape[-1]
    return a * (np.tri(n) - np.eye(n) / 2).astype(a.dtype)


# NumPy reads only the lower triangle, so it factorizes _take_lower(a) plus its adjoint.
def _compute_cholesky_jvp(t: Any, L: Any, a: Any) -> Any:
    s = solve_p(L, get_adjoint(solve_p(L, _take_lower(t))))
    return L @ _take_lower(s + get_adjoint(s))


def _compute_cholesky_vjp(g: Any, L: Any, a: Any) -> Any:
    s = solve_p(L.mT, get_adjoint(solve_p(L.mT, _take_lower(L.mT @ g))))
    return _take_lower(s + get_adjoint(s))


cholesky_p = define_matrix_function(
    "cholesky", np.linalg.cholesky, _compute_cholesky_jvp, _compute_cholesky_vjp
)
overload(np.linalg.cholesky)(
    lambda a, *, upper=False: cholesky_p(a.mT).mT if upper else cholesky_p(a)
)


register_subject("linear algebra")
