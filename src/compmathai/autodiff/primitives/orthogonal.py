"""Orthogonal projections: QR factorization, the pseudoinverse and least squares."""

from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import Args, Primitive
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.primitives.elementwise import to_inexact
from compmathai.autodiff.primitives.linalg import (
    count_factorization,
    define_matrix_function,
    get_adjoint,
    make_hermitian,
)
from compmathai.autodiff.rules import (
    GeneralPrimitive,
    MultiOutputPrimitive,
    batch_by_broadcasting,
    broadcast_batch,
    register_subject,
)
from compmathai.autodiff.ties import detach
from compmathai.autodiff.tracer import get_concrete, is_abstract, overload

_MAX_NEGLIGIBLE_RTOL = 1e-10  # singular values below a larger cutoff affect the derivative


class QRResult(NamedTuple):
    Q: Any
    R: Any


def get_complement(basis: Any, complete: Any) -> Any:
    """Return the columns of ``complete`` after those of ``basis``, which determine their span."""
    shape = *np.broadcast_shapes(basis.shape[:-2], complete.shape[:-2]), *complete.shape[-2:]
    return np.broadcast_to(complete, shape)[..., basis.shape[-1] :].copy()


# Only the span of a complement is determined. Except for one real vector, the tangent of its basis
# is therefore NaN, and so is the gradient of a function that depends on the choice of that basis.
def _compute_complement_jvp(t: Any, complement: Any, basis: Any, complete: Any) -> Any:
    tangent = -(basis @ (get_adjoint(t) @ complement))
    return tangent if complement.shape[-1] == 1 and t.dtype.kind != "c" else tangent * np.nan


def _compute_complement_vjp(g: Any, complement: Any, basis: Any, complete: Any) -> Any:
    magnitude = np.max(abs(detach(g)), (-2, -1), keepdims=True)
    overlap = detach(complement).mT @ detach(g)
    asymmetry = np.max(abs(overlap - get_adjoint(overlap)), (-2, -1), keepdims=True)
    factor = np.where(
        asymmetry > np.finfo(g.dtype).eps ** 0.6 * magnitude, np.nan, g.dtype.type(-1)
    )
    complement = np.where(magnitude > 0, complement, detach(complement))
    return factor * (complement.conj() @ (get_adjoint(g) @ basis.conj()))


_complement_p = GeneralPrimitive(
    "complement", get_complement, [_compute_complement_jvp], [_compute_complement_vjp]
)
_complement_p.batch = lambda args, is_batched: _complement_p(*broadcast_batch(args, is_batched))


def append_complement(basis: Any, complete: Any) -> Any:
    """Extend the orthonormal columns ``basis`` by the other columns of ``complete``."""
    return np.concatenate([basis, _complement_p(basis, complete)], -1)


def _compute_qr_jvp(tangents: Args, outs: Args, a: Any) -> Args:
    (t,), (Q, R), size = tangents, outs, min(a.shape[-2:])
    scaled = np.linalg.solve(R[..., :size].mT, t[..., :size].mT).mT
    M = get_adjoint(Q) @ scaled
    lower = M * (np.tri(size) - np.eye(size) / 2).astype(M.dtype)
    upper = M - (lower - get_adjoint(lower))  # the diagonal of R stays real
    dQ, dR = scaled - Q @ upper, upper @ R[..., :size]
    if size < a.shape[-1]:
        dR = np.concatenate([dR, get_adjoint(Q) @ (t[..., size:] - dQ @ R[..., size:])], -1)
    return dQ, dR


def compute_complete_q(a: Any) -> Any:
    return np.linalg.qr(a, "complete").Q


_qr_p = MultiOutputPrimitive("qr", np.linalg.qr, _compute_qr_jvp, cost=count_factorization)
_complete_q_p = Primitive("complete_qr", compute_complete_q, cost=count_factorization)
batch_by_broadcasting(_qr_p, 2)
batch_by_broadcasting(_complete_q_p, 2)


@overload(np.linalg.qr)
def _qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise TracingError(f"mode must be 'reduced', 'complete' or 'r' when traced, got {mode!r}")
    Q, R = _qr_p(a := to_inexact(a))
    if mode == "complete" and (extra_count := a.shape[-2] - a.shape[-1]) > 0:
        zeros = np.zeros((*a.shape[:-2], extra_count, a.shape[-1]), a.dtype)
        Q, R = append_complement(Q, _complete_q_p(a)), np.concatenate([R, zeros], -2)
    return R if mode == "r" else QRResult(Q, R)


# The derivative at constant rank (Golub and Pereyra, 1973). No product is larger than ``a``.
def _compute_pinv_jvp(t: Any, P: Any, a: Any, rcond: float) -> Any:
    if a.shape[-2] < a.shape[-1]:
        return _compute_pinv_jvp(t.mT, P.mT, a.mT, rcond).mT
    t_adjoint, P_adjoint = get_adjoint(t), get_adjoint(P)
    from_residual = (P @ P_adjoint) @ (t_adjoint - (t_adjoint @ a) @ P)
    from_null_space = (t_adjoint @ P_adjoint) @ P
    return from_residual + from_null_space - (P @ a) @ from_null_space - (P @ t) @ P


_pinv_p = define_matrix_function("pinv", np.linalg.pinv, _compute_pinv_jvp)


@overload(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Any:
    a = make_hermitian(to_inexact(a)) if hermitian else to_inexact(a)
    if rcond is not None and rtol is not ...:
        raise ValueError("rtol and rcond cannot both be set")
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
        rcond = 1e-15 if rtol is ... else rcond
    if np.ndim(rcond) == 0 and rcond <= _MAX_NEGLIGIBLE_RTOL:
        return _pinv_p(a, rcond=float(rcond))
    U, s, Vh = np.linalg.svd(a, full_matrices=False)
    is_kept = s > np.asarray(rcond)[..., None] * s[..., :1]
    reciprocals = np.where(is_kept, 1 / np.where(is_kept, s, 1), 0)
    return (get_adjoint(Vh) * reciprocals[..., None, :]) @ get_adjoint(U)


@overload(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    """NumPy gives no residuals for a rank-deficient ``a``. A traced program gives NaN instead."""
    a, b = to_inexact(a), to_inexact(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"a must be a matrix with a row for each row of b, got shapes {a.shape} and {b.shape}"
        )
    a = a.astype(np.result_type(a.dtype, b.real.dtype), copy=False)
    eps, (row_count, column_count) = np.finfo(float).eps, a.shape
    rcond = eps * max(a.shape) if rcond is None else rcond if rcond >= 0 else eps / 2
    x, s = _pinv(a, rcond) @ b, np.linalg.svdvals(a)
    rank = np.sum(s > rcond * s[:1]).astype(np.int32)
    residuals = np.zeros(0, s.dtype)
    if row_count > column_count and (
        is_abstract(rank) or np.any(get_concrete(rank) == column_count)
    ):
        errors = (b - a @ x).reshape(row_count, -1)
        residuals = np.where(rank == column_count, np.sum((errors * errors.conj()).real, 0), np.nan)
    return x, residuals, rank, s


register_subject("linear algebra")
