"""Eigenvalue and singular value decompositions. ``degeneracy`` handles repeated values.

A complex eigenvector is defined up to a phase. LAPACK fixes that by making one entry, the pivot,
real, so the rules keep the phase of the pivot constant.
"""

from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import Args, Primitive, Rule
from compmathai.autodiff.degeneracy import SpectralPrimitive, find_ties
from compmathai.autodiff.primitives.elementwise import to_inexact
from compmathai.autodiff.primitives.linalg import get_adjoint, make_hermitian, require_square
from compmathai.autodiff.primitives.orthogonal import append_complement
from compmathai.autodiff.rules import add_terms, batch_by_broadcasting, register_subject
from compmathai.autodiff.ties import detach
from compmathai.autodiff.tracer import get_concrete, is_abstract, overload


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def estimate_value_errors(a: Any, values: Any, left: Any, right: Any) -> Any:
    """Bound the rounding error of each value by the residual of ``a @ right = left * values``."""
    residuals = abs(a @ right - left * values[..., None, :])
    return 32 * (residuals + np.finfo(a.dtype).eps * (abs(a) @ abs(right))).max(-2, initial=0)


_errors_p = batch_by_broadcasting(Primitive("value_errors", estimate_value_errors), 2, 1, 2, 2)


def _estimate_eigenvalue_errors(a: Any, w: Any, V: Any) -> Any:
    return _errors_p(a, w, V, V)


def _get_diagonal(matrix: Any) -> Any:
    return np.diagonal(matrix, 0, -2, -1)


def _make_diagonal(values: Any) -> Any:
    return values[..., None, :] * np.eye(values.shape[-1], dtype=values.dtype)


def _divide_by_gaps(numerator: Any, values: Any, errors: Any, divide: Rule) -> Any:
    """Divide entry ``(i, j)`` by ``values[j] - values[i]``, and set the diagonal to zero."""
    is_diagonal = np.eye(values.shape[-1], dtype=bool)
    gaps = np.where(is_diagonal, 1, values[..., None, :] - values[..., None])
    return divide(np.where(is_diagonal, 0, numerator), gaps, find_ties(detach(values), errors))


def _invert_pivots(vectors: Any, is_pivot: Any) -> Any:
    """Return the reciprocal of each column's pivot, and zero elsewhere or if the pivot is tiny."""
    is_pivot = is_pivot & (abs(detach(vectors)) > np.finfo(vectors.dtype).eps ** 0.25)
    return np.where(is_pivot, 1 / np.where(is_pivot, vectors, 1), 0)


def _invert_row(vectors: Any, row: int) -> Any:
    size = vectors.shape[-2]
    return _invert_pivots(vectors, np.arange(size)[:, None] == row % size)


def _sum_columns(x: Any) -> Any:
    return np.sum(x, -2, keepdims=True)


def _get_phase_rate(tangent: Any, inverse_pivots: Any) -> Any:
    return 1j * _sum_columns(tangent * inverse_pivots).imag


def _get_phase_cotangent(g: Any, vectors: Any, inverse_pivots: Any) -> Any:
    """Return the adjoint of the map from ``t`` to ``-vectors * _get_phase_rate(t, ...)``."""
    return 1j * _sum_columns(g.conj() * vectors).imag * inverse_pivots.conj()


def find_clusters(values: Any, errors: Any) -> list[slice]:
    """Return the runs of sorted ``values`` that agree within their ``errors``."""
    edges = [0, *np.flatnonzero(abs(np.diff(values)) > errors[1:] + errors[:-1]) + 1, len(values)]
    return [slice(edges[k], edges[k + 1]) for k in range(len(edges) - 1)]


def compute_aligned_eigh(a: Any, direction: Any, UPLO: Any) -> Any:
    """Return ``eigh(a)``, with the basis of each eigenspace that diagonalizes ``direction``."""
    w, V = np.linalg.eigh(a, UPLO)
    errors = estimate_value_errors(a, w, V, V)
    for index in np.ndindex(a.shape[:-2]):
        for cluster in find_clusters(w[index], errors[index]):
            basis = V[index][:, cluster]
            if basis.shape[1] > 1 and np.isfinite(direction[index]).all():
                basis[:] = basis @ np.linalg.eigh(basis.conj().T @ direction[index] @ basis)[1]
    return w, V


def _compute_eigh_jvp(t: Any, outs: Args, errors: Any, divide: Rule, UPLO: str) -> Args:
    w, V = outs
    M = get_adjoint(V) @ t @ V
    dV = V @ _divide_by_gaps(M, w, errors, divide)
    if V.dtype.kind == "c":
        dV = dV - V * _get_phase_rate(dV, _invert_row(V, 0 if UPLO == "L" else -1))
    return _get_diagonal(M).real, dV


def _compute_eigh_vjp(gs: Args, outs: Args, errors: Any, divide: Rule, UPLO: str) -> Any:
    (gw, gV), (w, V) = gs, outs
    if gV is None:
        return (V * gw[..., None, :]) @ get_adjoint(V)
    if V.dtype.kind == "c":
        gV = gV + _get_phase_cotangent(gV, V, _invert_row(V, 0 if UPLO == "L" else -1))
    X = get_adjoint(V) @ gV
    M = _divide_by_gaps((X - get_adjoint(X)) / 2, w, errors, divide)
    return V @ (M if gw is None else M + _make_diagonal(gw)) @ get_adjoint(V)


_rules: Args = _estimate_eigenvalue_errors, _compute_eigh_jvp, _compute_eigh_vjp
_eigh_p = SpectralPrimitive("eigh", np.linalg.eigh, _rules)
_aligned_eigh_p = SpectralPrimitive("aligned_eigh", compute_aligned_eigh, _rules)
_eigh_p.aligned = _aligned_eigh_p.aligned = _aligned_eigh_p


@overload(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> EighResult:
    if (UPLO := UPLO.upper()) not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', got {UPLO!r}")
    return EighResult(*_eigh_p(make_hermitian(to_inexact(a), UPLO == "U"), UPLO=UPLO))


def compute_complex_eig(a: Any) -> Any:
    """Return ``eig(a)`` as complex arrays, whatever the values and the version of NumPy."""
    return [x.astype(np.result_type(a.dtype, 1j)) for x in np.linalg.eig(a)]


def _invert_eigenvectors(V: Any) -> tuple[Any, Any, Any]:
    """Return the inverse of ``V``, its inverse pivots, and which eigenvalues are defective."""
    inverse, plain = np.linalg.inv(V), detach(V)
    pivot_rows = np.argmax(abs(plain) * (plain.imag == 0), axis=-2)
    is_pivot = np.arange(V.shape[-1])[:, None] == pivot_rows[..., None, :]
    is_defective = np.max(abs(detach(inverse)), -1) > np.finfo(V.dtype).eps ** -0.4
    return inverse, _invert_pivots(V, is_pivot), is_defective


def _compute_eig_jvp(t: Any, outs: Args, errors: Any, divide: Rule) -> Args:
    w, V = outs
    inverse, inverse_pivots, is_defective = _invert_eigenvectors(V)
    M = inverse @ t @ V
    dV = V @ _divide_by_gaps(M, w, errors, divide)
    dV = dV - V * (_sum_columns(V.conj() * dV).real + _get_phase_rate(dV, inverse_pivots))
    factor = np.where(is_defective, np.nan, w.dtype.type(1))
    return _get_diagonal(M) * factor, dV * np.prod(factor, -1)[..., None, None]


def _compute_eig_vjp(gs: Args, outs: Args, errors: Any, divide: Rule) -> Any:
    (gw, gV), (w, V) = gs, outs
    inverse, inverse_pivots, is_defective = _invert_eigenvectors(V)
    factor, terms = np.where(is_defective, np.nan, w.dtype.type(1)), []
    if gw is not None:
        terms.append(_make_diagonal(gw * np.where(gw == 0, 1, factor)))
    if gV is not None:
        normal = V * _sum_columns(gV.conj() * V).real
        X = get_adjoint(V) @ (gV - normal + _get_phase_cotangent(gV, V, inverse_pivots))
        terms.append(_divide_by_gaps(X, w.conj(), errors, divide) * factor[..., None])
    return get_adjoint(inverse) @ add_terms(terms) @ get_adjoint(V)


_rules = _estimate_eigenvalue_errors, _compute_eig_jvp, _compute_eig_vjp
_eig_p = SpectralPrimitive("eig", compute_complex_eig, _rules)


@overload(np.linalg.eig)
def _eig(a: Any) -> EigResult:
    """Where NumPy's dtype depends on the values, a traced program has the complex one."""
    w, V = _eig_p(require_square(to_inexact(a)))
    may_be_real = np.linalg.eigvals(np.ones((1, 1), a.dtype)).dtype.kind == "f"
    if may_be_real and not is_abstract(w) and not get_concrete(w).imag.any():
        return EigResult(w.real, V.real)
    return EigResult(w, V)


def compute_aligned_svd(a: Any, direction: Any, full_matrices: Any) -> Any:
    """Return ``svd(a)``, with the bases of singular subspaces that diagonalize ``direction``."""
    U, s, Vh = np.linalg.svd(a, full_matrices)
    V = Vh.mT.conj().copy()
    errors = estimate_value_errors(a, s, U, V)
    for index in np.ndindex(a.shape[:-2]):
        for cluster in find_clusters(s[index], errors[index]):
            left, right = U[index][:, cluster], V[index][:, cluster]
            block = left.conj().T @ direction[index] @ right
            if not np.isfinite(block).all():
                continue
            if s[index][cluster][-1] <= errors[index][cluster][-1]:  # the values are zero
                left_rotation, _, right_rotation = np.linalg.svd(block)
                left[:], right[:] = left @ left_rotation, right @ right_rotation.conj().T
            else:
                rotation = np.linalg.eigh(block + block.conj().T)[1][:, ::-1]
                left[:], right[:] = left @ rotation, right @ rotation
    return U, s, V.mT.conj()


def _divide_by_sums(numerator: Any, s: Any, errors: Any, divide: Rule) -> Any:
    """Divide entry ``(i, j)`` by ``s[i] + s[j]``. A real numerator has a zero diagonal."""
    sums, is_zero = s[..., None, :] + s[..., None], detach(s) <= errors
    is_zero = is_zero[..., None, :] & is_zero[..., None]
    if numerator.dtype.kind != "c":
        is_diagonal = np.eye(s.shape[-1], dtype=bool)
        sums, is_zero = np.where(is_diagonal, 1, sums), is_zero & ~is_diagonal
    return divide(numerator, sums, is_zero)


def _compute_svd_jvp(t: Any, outs: Args, errors: Any, divide: Rule, **params: Any) -> Args:
    U, s, V = outs[0], outs[1], get_adjoint(outs[2])
    row_count, column_count = t.shape[-2:]
    M, is_zero = get_adjoint(U) @ t @ V, (detach(s) <= errors)[..., None, :]
    common = _divide_by_gaps((M + get_adjoint(M)) / 2, s, errors, divide)
    relative = _divide_by_sums((M - get_adjoint(M)) / 2, s, errors, divide)
    dU, dV = U @ (common + relative), V @ (common - relative)
    if row_count > column_count:
        dU = dU + divide(t @ V - U @ M, s[..., None, :], is_zero)
    elif row_count < column_count:
        dV = dV + divide(get_adjoint(t) @ U - V @ get_adjoint(M), s[..., None, :], is_zero)
    if U.dtype.kind == "c":
        tangent, vectors = (dU, U) if row_count < column_count else (dV, V)
        rate = _get_phase_rate(tangent, _invert_row(vectors, 0))
        dU, dV = dU - U * rate, dV - V * rate
    return dU, _get_diagonal(M).real, get_adjoint(dV)


def _compute_svd_vjp(gs: Args, outs: Args, errors: Any, divide: Rule, **params: Any) -> Any:
    (gU, g_values, gVh), (U, s, Vh), V = gs, outs, get_adjoint(outs[2])
    if gU is None and gVh is None:
        return (U * g_values[..., None, :]) @ Vh
    gU = np.zeros(U.shape, U.dtype) if gU is None else gU
    gV = np.zeros(V.shape, V.dtype) if gVh is None else get_adjoint(gVh)
    row_count, column_count = U.shape[-2], V.shape[-2]
    if U.dtype.kind == "c":
        pivots = _invert_row(U if row_count < column_count else V, 0)
        term = _get_phase_cotangent(gU, U, pivots) + _get_phase_cotangent(gV, V, pivots)
        gU, gV = (gU + term, gV) if row_count < column_count else (gU, gV + term)
    X, Y, is_zero = get_adjoint(U) @ gU, Vh @ gV, (detach(s) <= errors)[..., None, :]
    skew_X, skew_Y = (X - get_adjoint(X)) / 2, (Y - get_adjoint(Y)) / 2
    M = _divide_by_gaps(skew_X + skew_Y, s, errors, divide)
    M = M + _divide_by_sums(skew_X - skew_Y, s, errors, divide)
    left = U @ (M if g_values is None else M + _make_diagonal(g_values))
    if row_count > column_count:
        left = left + divide(gU - U @ X, s[..., None, :], is_zero)
    elif row_count < column_count:
        return left @ Vh + U @ get_adjoint(divide(gV - V @ Y, s[..., None, :], is_zero))
    return left @ Vh


_rules = lambda a, U, s, Vh: _errors_p(a, s, U, get_adjoint(Vh)), _compute_svd_jvp, _compute_svd_vjp
_svd_p = SpectralPrimitive("svd", np.linalg.svd, _rules, value_index=1)
_aligned_svd_p = SpectralPrimitive("aligned_svd", compute_aligned_svd, _rules, value_index=1)
_svd_p.aligned = _aligned_svd_p.aligned = _aligned_svd_p


def compute_full_singular_vectors(a: Any) -> Any:
    """Return all the singular vectors on the longer side of ``a``, as columns."""
    U, _, Vh = np.linalg.svd(a)
    return U if a.shape[-2] > a.shape[-1] else Vh.mT.conj()


_full_vectors_p = batch_by_broadcasting(Primitive("full_svd", compute_full_singular_vectors), 2)


def _compute_hermitian_svd(a: Any) -> SVDResult:
    w, V = _eigh(a)
    order = np.argsort(abs(w), axis=-1)[..., ::-1]
    w, U = np.take_along_axis(w, order, -1), np.take_along_axis(V, order[..., None, :], -1)
    signs = np.where(detach(w) < 0, -1, w.dtype.type(1))
    return SVDResult(U, w * signs, get_adjoint(U * signs[..., None, :]))


@overload(np.linalg.svd)
def _svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = to_inexact(a)
    U, s, Vh = _compute_hermitian_svd(a) if hermitian else _svd_p(a, full_matrices=False)
    if not compute_uv:
        return s
    if full_matrices and a.shape[-2] > a.shape[-1]:
        U = append_complement(U, _full_vectors_p(a))
    elif full_matrices and a.shape[-2] < a.shape[-1]:
        Vh = get_adjoint(append_complement(get_adjoint(Vh), _full_vectors_p(a)))
    return SVDResult(U, s, Vh)


overload(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigh(a, UPLO).eigenvalues)
overload(np.linalg.eigvals)(lambda a: _eig(a).eigenvalues)
overload(np.linalg.svdvals)(lambda x: _svd(x, compute_uv=False))
register_subject("linear algebra")
