"""Functions of sampled data: differences, quadrature, interpolation and convolution."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from compmathai.autodiff.core import Args, Primitive
from compmathai.autodiff.primitives.elementwise import promote_to_float, to_inexact
from compmathai.autodiff.primitives.indexing import index_along, take
from compmathai.autodiff.primitives.products import ProductPrimitive
from compmathai.autodiff.rules import batch_by_shifting_axis, register_subject
from compmathai.autodiff.ties import detach
from compmathai.autodiff.tracer import asarray, is_weak, overload


def _get_adjacent_pairs(a: Any, axis: int) -> tuple[Any, Any]:
    """Return ``a[1:]`` and ``a[:-1]``, along ``axis``."""
    return a[index_along(axis, a.ndim, slice(1, None))], a[index_along(axis, a.ndim, slice(-1))]


@overload(np.diff, view=True)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = asarray(a)
    if n < 0:
        raise ValueError(f"n must be non-negative, got {n}")
    if n and (prepend is not None or append is not None):
        shape = [1 if k == axis % a.ndim else size for k, size in enumerate(a.shape)]
        parts = [asarray(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, shape) for x in parts], axis)
    for _ in range(n):
        following, preceding = _get_adjacent_pairs(a, axis)
        a = following != preceding if a.dtype == bool else following - preceding
    return a


@overload(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    differences = _diff(asarray(ary).ravel())
    parts = [x for x in (to_begin, differences, to_end) if x is not None]
    return np.concatenate([asarray(x, differences.dtype) for x in parts], None)


@overload(np.trapezoid, weak=True)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, dx = asarray(y), dx if is_weak(dx) else asarray(dx)
    if x is not None:
        x = asarray(x)
        if x.ndim == 1:
            x = x.reshape(x.shape + (1,) * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))
            dx = _diff(x, axis=0)
        else:
            dx = _diff(x, axis=axis)
    return np.sum(dx * np.add(*_get_adjacent_pairs(y, axis)) / 2.0, axis)


def _differentiate_samples(f: Any, spacing: Any, edge_order: int) -> Any:
    """Return the finite differences along the first axis, for a step or for coordinates."""
    if edge_order not in (1, 2) or len(f) <= edge_order:
        raise ValueError(
            f"edge_order must be 1 or 2, and less than the {len(f)} samples, got {edge_order}"
        )
    if not np.ndim(spacing):
        slopes, weights = _diff(f, axis=0) / spacing, [0.5]
        interior = (f[2:] - f[:-2]) / (2.0 * spacing)
    elif np.shape(spacing) == (len(f),):
        steps = _diff(to_inexact(spacing)).reshape((-1,) + (1,) * (f.ndim - 1))
        slopes, weights = _diff(f, axis=0) / steps, steps[:-1] / (steps[:-1] + steps[1:])
        interior = slopes[:-1] + weights * _diff(slopes, axis=0)
    else:
        raise ValueError(f"coordinates must have shape {(len(f),)}, got {np.shape(spacing)}")
    first, last = slopes[:1], slopes[-1:]
    if edge_order == 2:  # the derivatives of the parabolas through three samples
        first = first - weights[0] * (slopes[1] - first)
        last = last + (1 - weights[-1]) * (last - slopes[-2])
    return asarray(np.concatenate([first, interior, last]), f.dtype)


@overload(np.gradient, weak=True)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, spacings = to_inexact(f), [x if is_weak(x) else asarray(x) for x in varargs or [1.0]]
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"expected one scalar spacing or {len(axes)} spacings, got {len(spacings)}")
    derivatives = [
        np.moveaxis(_differentiate_samples(np.moveaxis(f, k, 0), spacing, edge_order), 0, k).copy()
        for k, spacing in zip(axes, spacings, strict=True)
    ]
    return derivatives[0] if len(derivatives) == 1 else tuple(derivatives)


@overload(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """At a knot, the derivative is that of the next interval, or of the last one."""
    x, xp = asarray(x, np.float64), asarray(xp, np.float64)
    fp, _ = promote_to_float(asarray(fp), np.float64(0))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, got {xp.shape} and {fp.shape}")
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        xp, fp = (take(values, np.argsort(xp)) for values in (xp, fp))
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    is_left, is_right = detach(x) < detach(xp)[0], detach(x) > detach(xp)[-1]
    upper = np.minimum(np.searchsorted(xp, x, side="right"), len(xp) - 1)
    lower = np.maximum(upper - 1, 0)
    x0, x1, f0, f1 = (take(values, index) for values in (xp, fp) for index in (lower, upper))
    is_degenerate = is_left | is_right | ((x0 == x1) & (~np.isnan(x) | (len(xp) == 1)))
    fraction = np.where(is_degenerate, 1, x - x0) / np.where(is_degenerate, 1, x1 - x0)
    y = (1 - fraction) * f0 + fraction * f1
    # At a knot, the other end of the interval may be NaN or infinite.
    y = np.where(np.isnan(y) & (fraction * (1 - fraction) == 0), np.where(fraction, f1, f0), y)
    y = np.where(is_left, fp[0] if left is None else left, y)
    return np.where(is_right, fp[-1] if right is None else right, y)


_unwrap_p = batch_by_shifting_axis(Primitive("unwrap", np.unwrap))


@overload(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    y = _unwrap_p(p, discont=discont, axis=normalize_axis_index(axis, p.ndim), period=period)
    return y + (p - detach(p)) if p.dtype.kind == "f" else y


def _define_convolution(mode: Any) -> ProductPrimitive:
    def transpose(index: int, g: Any, args: Args) -> Any:
        other = args[1 - index]
        is_full = mode == "valid" and len(args[index]) >= len(other)
        return _CONVOLUTIONS["full" if is_full else "valid"](g, other[::-1])

    def count_operations(out: Any, a: Any, v: Any) -> int:
        return 2 * (a.size * v.size if mode == "full" else out.size * min(a.size, v.size))

    return ProductPrimitive(
        "convolve" if mode == "full" else "convolve_valid",
        lambda a, v: np.convolve(a, v, mode),
        transpose,
        source=lambda a, v: f'np.convolve({a}, {v}, "{mode}")',
        cost=count_operations,
    )


_CONVOLUTIONS = {mode: _define_convolution(mode) for mode in ("full", "valid")}


def _convolve(a: Any, v: Any, mode: str, rounds_center_up: bool = False) -> Any:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', got {mode!r}")
    if mode != "same":
        return _CONVOLUTIONS[mode](a, v)
    start = (min(len(a), len(v)) - 1 + rounds_center_up) // 2
    return _CONVOLUTIONS["full"](a, v)[start : start + max(len(a), len(v))]


overload(np.convolve)(
    lambda a, v, mode="full": _convolve(np.atleast_1d(asarray(a)), np.atleast_1d(asarray(v)), mode)
)
overload(np.correlate)(
    lambda a, v, mode="valid": _convolve(asarray(a), asarray(v).conj()[::-1], mode, len(v) > len(a))
)
register_subject("sampled data")
