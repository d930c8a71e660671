"""Euclidean norms, which have a kink at zero although their squares are smooth.

The gradient of a norm at zero is taken to be zero, so the chain rule would find no curvature in a
smooth function of it there. Two things restore that curvature. Under an enclosing forward mode, as
in ``hessian`` and ``hvp``, the norm is differentiated along that tangent. And in every mode a norm
remembers its square, as does a multiple of it, as in ``0.5 * k * r * r`` or ``(r / scale) ** 2``.
"""

from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import Rule
from compmathai.autodiff.primitives.elementwise import (
    absolute_p,
    divide_p,
    hypot_p,
    is_number,
    multiply_p,
    negative_p,
    power_p,
    where_p,
)
from compmathai.autodiff.rules import GeneralPrimitive, batch_by_shifting_axis, register_subject
from compmathai.autodiff.ties import DifferentiationTrace, detach, get_velocity, may_be_true
from compmathai.autodiff.tracer import Tracer, asarray, get_dtype, overload, snapshot

_MAX_FACTORS = 4  # so that a long chain of products does not keep all its operands alive


class ScaledNorm(NamedTuple):
    """A value that is the root of ``compute_square()``, multiplied or divided by ``factors``."""

    compute_square: Rule
    identity: Any  # equal for two norms of the same vector
    factors: tuple[tuple[Rule, Any], ...] = ()

    def scale(self, x: Any) -> Any:
        for operation, factor in self.factors:
            x = operation(x, factor)
        return x


def normalize(x: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
    """Return the unit vectors along ``x``, or zero for zero, without overflow or underflow."""
    largest = np.abs(x).max(axis, keepdims=True, initial=0)
    x = x / (largest + (largest == 0))
    length = np.sqrt((x * x).sum(axis, keepdims=True))
    return x / (length + (length == 0))


def _project(t: Any, u: Any, x: Any, axis: tuple[int, ...]) -> Any:
    """Apply the Jacobian of ``normalize``, which is symmetric."""
    length = np.sum(u * x, axis, keepdims=True)
    return (t - u * np.sum(u * t, axis, keepdims=True)) / (length + (length == 0))


_normalize_p = GeneralPrimitive(
    "normalize", normalize, [_project], [_project], cost=lambda out, x: 3 * x.size
)
_norm_p = GeneralPrimitive(
    "norm",
    lambda x, axis: np.sqrt((x * x).sum(axis, keepdims=True)),
    [lambda t, y, x, axis: np.sum(t * _normalize_p(x, axis=axis), axis, keepdims=True)],
    [lambda g, y, x, axis: g * _normalize_p(x, axis=axis)],
    source=lambda x, axis: f"np.sqrt(np.square({x}).sum({axis}, keepdims=True))",
    cost=lambda out, x: 2 * x.size,
)
_norm_p.propagate_mask = lambda index, mask, *_: mask  # type: ignore[method-assign]
batch_by_shifting_axis(_normalize_p)
batch_by_shifting_axis(_norm_p)


def _follow_tangent(norm: Any, get_vector: Rule, axis: tuple[int, ...]) -> Any:
    """Add to ``norm`` a zero whose gradient, at zero, is the direction of an outer tangent."""
    levels, inner = 0, norm
    while type(inner) is Tracer:
        levels, inner = levels + isinstance(inner.owner, DifferentiationTrace), inner.value
    if levels < 2 or not may_be_true(is_zero := detach(norm) == 0):
        return norm
    x = snapshot(get_vector())
    if (velocity := get_velocity(x, axis, skip_innermost=True)) is None:
        return norm
    is_zero = np.reshape(is_zero, [1 if k in axis else size for k, size in enumerate(x.shape)])
    slope = np.where(is_zero, x, 0) * _normalize_p(np.where(is_zero, velocity, 0), axis=axis)
    return norm + np.sum(slope, axis).reshape(norm.shape)


def _remember_square(norm: Any, compute_square: Rule, *identity: Any) -> Any:
    if type(norm) is Tracer:
        norm = snapshot(norm) if norm.alias else norm
    if type(norm) is Tracer:
        norm.norm = ScaledNorm(compute_square, identity)
    return norm


def _get_identity(x: Any) -> Any:
    return (id(x.value), id(x.state)) if type(x) is Tracer else id(x)


def compute_norm(x: Any, axis: tuple[int, ...], keepdims: Any = False) -> Any:
    """Return the Euclidean norm of a real or complex array, over the non-negative axes ``axis``."""
    x = snapshot(abs(x) if x.dtype.kind == "c" else x)
    if not x.ndim:
        return abs(x)
    norm = _follow_tangent(_norm_p(x, axis=axis), lambda: x, axis)
    norm = norm if keepdims else np.squeeze(norm, axis)[()]
    compute_square = lambda: np.sum(x**2, axis, keepdims=keepdims)
    return _remember_square(norm, compute_square, _get_identity(x), axis, keepdims)


def _freeze(x: Any) -> Any:
    """Return the present value of an operand, which its owner may overwrite."""
    return x.copy() if type(x) is np.ndarray else snapshot(x)


@overload(np.hypot)
def _hypot(a: Any, b: Any) -> Any:
    norm, a, b = hypot_p(a, b), _freeze(a), _freeze(b)
    get_vector = lambda: np.stack(np.broadcast_arrays(a, b), -1).astype(norm.dtype)
    norm = _follow_tangent(norm, get_vector, (norm.ndim,))
    compute_square = lambda: asarray(a, norm.dtype) ** 2 + asarray(b, norm.dtype) ** 2
    return _remember_square(norm, compute_square, _get_identity(a), _get_identity(b))


def _get_norm(x: Any) -> ScaledNorm | None:
    return x.norm if type(x) is Tracer and x.alias is None else None


def _record_factor(result: Any, norm: ScaledNorm | None, operation: Rule, factor: Any) -> Any:
    if norm and len(norm.factors) < _MAX_FACTORS and type(result) is Tracer:
        result.norm = norm._replace(factors=(*norm.factors, (operation, _freeze(factor))))
    return result


def _use_at_zero(result: Any, smooth: Any) -> Any:
    """Take the derivatives from the ``smooth`` formula at the kink, and nowhere else."""
    return where_p(result == 0, smooth, result)


@overload(np.multiply, "__mul__")
def _multiply(a: Any, b: Any) -> Any:
    result = multiply_p(a, b)
    if (type(a) is not Tracer or a.norm is None) and (type(b) is not Tracer or b.norm is None):
        return result
    left, right = _get_norm(a), _get_norm(b)
    if not left:
        return _record_factor(result, right, multiply_p, a)
    if right and left.identity == right.identity:
        return _use_at_zero(result, left.scale(right.scale(left.compute_square())))
    return _record_factor(result, left, multiply_p, b)


@overload(np.power, "__pow__")
def _power(x: Any, p: Any) -> Any:
    norm = _get_norm(x)
    if not (norm and type(p) in (int, float) and is_number(p) and p >= 2 and p % 2 == 0):
        return power_p(x, p)
    square = norm.scale(norm.scale(norm.compute_square()))
    smooth = square if p == 2 else power_p(square, p // 2)
    return _use_at_zero(power_p(x, p), smooth) if norm.factors else smooth


@overload(np.absolute, "__abs__")
def _absolute(x: Any) -> Any:
    return _hypot(x.real, x.imag) if get_dtype(x).kind == "c" else absolute_p(x)


@overload(np.divide, "__truediv__")
def _divide(a: Any, b: Any) -> Any:
    return _record_factor(divide_p(a, b), _get_norm(a), divide_p, b)


@overload(np.negative, "__neg__")
def _negative(x: Any) -> Any:
    return _record_factor(negative_p(x), _get_norm(x), multiply_p, -1)


overload(np.square)(lambda x: _power(x.astype(np.int8) if x.dtype == bool else x, 2))
overload(np.fabs)(lambda x: absolute_p(x.astype(np.result_type(x.dtype, np.float16), copy=False)))
register_subject("entry by entry")
