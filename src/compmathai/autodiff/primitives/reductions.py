"""Sums, extrema and products along axes, and their cumulative forms."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from compmathai.autodiff.core import SINGULAR, Args, Params, Primitive, Rule
from compmathai.autodiff.primitives.elementwise import promote_to_float
from compmathai.autodiff.rules import (
    BOOL,
    DataMovementPrimitive,
    GeneralPrimitive,
    batch_by_shifting_axis,
    expand,
    register_subject,
)
from compmathai.autodiff.tracer import OVERLOADS, asarray, overload

Axes = tuple[int, ...]


def normalize_axes(x: Any, axis: Any) -> Axes:
    """Return ``axis`` as a sorted tuple of non-negative axes of ``x``. None means all."""
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))


def _restore_axes(y: Any, x: Any, axis: Axes) -> Any:
    """Reshape ``y``, a reduction of ``x``, so that it broadcasts against ``x``."""
    if axis == tuple(range(len(axis))):
        return y
    return y.reshape([1 if k in axis else size for k, size in enumerate(x.shape)])


def _format_reduction(method: str) -> Any:
    def format_call(x: Any, axis: Axes, keepdims: Any) -> str:
        arguments = [] if len(axis) == x.ndim else [str(axis[0] if len(axis) == 1 else axis)]
        return f"{x.array}.{method}({', '.join(arguments + ['keepdims=True'] * keepdims)})"

    return format_call


class ExtremumPrimitive(GeneralPrimitive):
    """A maximum or minimum. Entries that tie for it share its derivative equally."""

    propagates_mask, selection_risk = True, SINGULAR

    def __init__(self, name: str) -> None:
        rules = [self._compute_tangent], [self._compute_cotangent]
        super().__init__(name, getattr(np, name), *rules, source=_format_reduction(name))

    def _compute_tangent(self, t: Any, y: Any, x: Any, axis: Axes, keepdims: Any) -> Any:
        is_extreme = x == _restore_axes(y, x, axis)
        tie_count = is_extreme.astype(x.dtype).sum(axis, keepdims=keepdims)
        return np.where(is_extreme, t, 0).sum(axis, keepdims=keepdims) / tie_count

    def _compute_cotangent(self, g: Any, y: Any, x: Any, axis: Axes, keepdims: Any) -> Any:
        is_extreme = (x == _restore_axes(y, x, axis)).astype(x.dtype)
        return is_extreme * _restore_axes(g / is_extreme.sum(axis, keepdims=keepdims), x, axis)

    def propagate_mask(self, index: int, mask: Any, out: Any, args: Args, params: Params) -> Any:
        x, axis = args[0], params["axis"]
        mask = _restore_axes(expand(mask, out.shape, BOOL), x, axis)
        return mask & ((x == _restore_axes(out, x, axis)) | np.isnan(x))


reduce_sum_p = DataMovementPrimitive(
    "sum",
    np.add.reduce,
    lambda index, g, args, axis, keepdims: _restore_axes(g, args[0], axis),
    source=_format_reduction("sum"),
    cost=None,
)
_reduce_max_p, _reduce_min_p = ExtremumPrimitive("max"), ExtremumPrimitive("min")
_cumsum_p = DataMovementPrimitive(
    "cumsum",
    np.cumsum,
    lambda index, g, args, axis: np.flip(np.flip(g, axis).cumsum(axis), axis),
    source=lambda x, axis: f"{x.array}.cumsum({axis})",
    cost=None,
)
for _primitive in (reduce_sum_p, _reduce_max_p, _reduce_min_p, _cumsum_p):
    batch_by_shifting_axis(_primitive)


def fill_excluded(a: Any, where: Any, value: Any) -> Any:
    """Return ``a``, with ``value`` in the entries that a reduction's ``where`` excludes."""
    if where is True:
        return a
    return np.where(np.broadcast_to(asarray(where), a.shape), a, asarray(value, a.dtype))


@overload(np.sum)
def reduce_sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    total = fill_excluded(asarray(a, dtype), where, 0)
    if total.ndim or total.dtype.kind in "biu":  # a small integer type is widened
        total = reduce_sum_p(total, axis=normalize_axes(total, axis), keepdims=bool(keepdims))
    total = total if initial is None else total + asarray(initial, total.dtype)
    return total if dtype is None else asarray(total, dtype)


def _define_extremum(primitive: Any, ufunc: Any, *functions: Any) -> None:
    @overload(*functions)
    def reduce(
        a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        a = asarray(a)
        params = {"axis": normalize_axes(a, axis), "keepdims": bool(keepdims)}
        if initial is None:
            if where is not True:
                raise ValueError(f"{primitive.name} has no identity, so where= requires initial=")
            return primitive(a, **params) if a.ndim else a
        initial = asarray(initial, a.dtype)
        if not a.size:
            return reduce_sum(a, dtype=a.dtype, initial=initial, **params)
        return ufunc(primitive(fill_excluded(a, where, initial), **params), initial)


_define_extremum(_reduce_max_p, np.maximum, np.max, np.amax)
_define_extremum(_reduce_min_p, np.minimum, np.min, np.amin)
overload(np.ptp)(
    lambda a, axis=None, *, keepdims=False: np.subtract(
        np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims)
    )
)


def merge_reduced_axes(a: Any, axis: Any, keepdims: Any) -> Any:
    """Return ``a`` with the axes ``axis`` merged into the first, before the shape of the result."""
    axes = normalize_axes(a, axis)
    shape = [1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    count = math.prod(a.shape[k] for k in axes)
    return np.moveaxis(a, axes, range(len(axes))).reshape((count, *shape))


def _reduce_pairwise(ufunc: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """Reduce by an associative and commutative ``ufunc``, in a logarithmic number of steps."""
    a = merge_reduced_axes(a, axis, keepdims)
    if not a.size:
        return ufunc.reduce(np.empty(a.shape, a.dtype), dtype=a.dtype)
    while (half := len(a) // 2) > 0:
        pairs = ufunc(a[:half], a[half : 2 * half])
        a = np.concatenate([pairs, a[-1:]]) if len(a) % 2 else pairs
    return a[0]


def _accumulate_by_doubling(ufunc: Any, a: Any, axis: int) -> Any:
    """Accumulate by an associative ``ufunc``, in a logarithmic number of steps."""
    a, span = np.moveaxis(a, axis, 0), 1
    while span < len(a):  # each entry combines up to ``span`` entries of the input
        a, span = np.concatenate([a[:span], ufunc(a[span:], a[:-span])]), 2 * span
    return np.moveaxis(a, 0, axis)


def _widen_integers(a: Any, dtype: Any) -> Any:
    """Convert ``a`` to ``dtype``, or by default to the dtype of its sum."""
    a = asarray(a)
    return asarray(a, np.zeros(1, a.dtype).sum().dtype if dtype is None else dtype)


@overload(np.prod)
def _prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    # Pairwise products need no division, so derivatives of every order are exact at zeros.
    a = fill_excluded(_widen_integers(a, dtype), where, 1)
    product = _reduce_pairwise(np.multiply, a, axis, keepdims)
    return product if initial is None else product * asarray(initial, a.dtype)


@overload(np.cumsum)
def _cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return asarray(_cumsum_p(asarray(a, dtype), axis=normalize_axis_index(axis, a.ndim)), dtype)


@overload(np.cumprod)
def _cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return _accumulate_by_doubling(np.multiply, _widen_integers(a, dtype), axis)


def _define_cumulative(function: Any, accumulate: Rule, identity: int) -> None:
    @overload(function)
    def call(x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
        if axis is None and x.ndim > 1:
            raise ValueError(f"axis is required for an array of shape {x.shape}")
        y = accumulate(x, axis, dtype)
        widths = [(int(k == (axis or 0) % y.ndim), 0) for k in range(y.ndim)]
        return np.pad(y, widths, constant_values=identity) if include_initial else y


_define_cumulative(np.cumulative_sum, _cumsum, 0)
_define_cumulative(np.cumulative_prod, _cumprod, 1)


def _define_ufunc_methods(ufunc: Any, reduce: Any = None, accumulate: Any = None) -> None:
    """Overload ``ufunc.reduce`` and ``ufunc.accumulate``. The defaults need only associativity."""
    is_inexact = ufunc in (np.logaddexp, np.logaddexp2)
    convert = lambda a: promote_to_float(a)[0] if is_inexact else asarray(a)
    reduce = reduce or (
        lambda a, axis, keepdims=False: _reduce_pairwise(ufunc, convert(a), axis, keepdims)
    )
    accumulate = accumulate or (lambda a, axis: _accumulate_by_doubling(ufunc, convert(a), axis))
    for method, function in (("reduce", reduce), ("accumulate", accumulate)):
        overload((ufunc, method))(functools.partial(_call_ufunc_method, function))


def _call_ufunc_method(function: Rule, array: Any, axis: Any = 0, **options: Any) -> Any:
    if options.get("dtype", True) is None:  # as np.max passes it
        del options["dtype"]
    return function(array, axis, **options)


_define_ufunc_methods(np.add, reduce_sum, _cumsum)
_define_ufunc_methods(np.multiply, _prod, _cumprod)
_define_ufunc_methods(np.maximum, OVERLOADS[np.max])
_define_ufunc_methods(np.minimum, OVERLOADS[np.min])
_function: Any
for _function in (np.fmax, np.fmin, np.logaddexp, np.logaddexp2):
    _define_ufunc_methods(_function)
register_subject("reductions")


def _define_logical_reduction(function: Any, ufunc: Any) -> None:
    primitive = batch_by_shifting_axis(Primitive(function.__name__, function))

    @overload(function)
    def reduce(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
        a = fill_excluded(asarray(a), where, ufunc.identity)
        return primitive(a, axis=normalize_axes(a, axis), **{"keepdims": True} if keepdims else {})

    if function is not np.count_nonzero:
        overload((ufunc, "reduce"))(lambda a, axis=0, dtype=None, **rest: reduce(a, axis, **rest))


_define_logical_reduction(np.any, np.logical_or)
_define_logical_reduction(np.all, np.logical_and)
_define_logical_reduction(np.count_nonzero, np.add)
overload(np.allclose, weak=True)(lambda *args, **kwargs: np.all(np.isclose(*args, **kwargs)))
overload(np.array_equal)(lambda a1, a2: np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2)))
register_subject("piecewise constant")
