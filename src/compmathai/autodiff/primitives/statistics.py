"""Means, variances and quantiles, and the reductions that skip NaN."""

import math
from typing import Any

import numpy as np

from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.primitives.elementwise import promote_to_float, to_inexact
from compmathai.autodiff.primitives.norms import compute_norm
from compmathai.autodiff.primitives.reductions import (
    fill_excluded,
    merge_reduced_axes,
    normalize_axes,
    reduce_sum,
)
from compmathai.autodiff.rules import register_subject
from compmathai.autodiff.ties import detach
from compmathai.autodiff.tracer import Tracer, asarray, is_weak, overload, snapshot

_INDEX_ROUNDING = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_QUANTILE_METHODS = ("linear", "midpoint", *_INDEX_ROUNDING)


def _count_entries(a: Any, axis: Any, keepdims: Any, where: Any, ddof: float = 0) -> Any:
    """Return the number of entries in each reduction of the inexact ``a``, minus ``ddof``."""
    if where is True:
        return max(math.prod(a.shape[k] for k in normalize_axes(a, axis)) - ddof, 0)
    count = reduce_sum(np.broadcast_to(asarray(where), a.shape), axis, keepdims=keepdims)
    return np.maximum(count - ddof, 0).astype(np.finfo(a.dtype).dtype)


@overload(np.mean)
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    a = to_inexact(asarray(a, dtype))
    if a.dtype == np.float16:  # whose sum overflows long before its mean
        return _mean(a, axis, np.float32, keepdims=keepdims, where=where).astype(np.float16)
    total = reduce_sum(a, axis, keepdims=keepdims, where=where)
    return asarray(total / _count_entries(a, axis, keepdims, where), dtype)


@overload(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    a = to_inexact(a)
    if weights is None:
        average, total = _mean(a, axis, keepdims=keepdims), _count_entries(a, axis, keepdims, True)
    else:
        weights = asarray(weights)
        dtype = np.result_type(a.dtype, weights.dtype)
        a, weights = asarray(a, dtype), asarray(weights, dtype)
        if weights.shape != a.shape:
            if np.ndim(axis) or axis is None or weights.shape != (a.shape[axis],):
                raise ValueError(
                    f"weights must have the shape of a, {a.shape}, or of its one reduced axis, "
                    f"got {weights.shape}"
                )
            weights = weights.reshape(weights.shape + (1,) * (a.ndim - 1 - axis % a.ndim))
        total = reduce_sum(np.broadcast_to(weights, a.shape), axis, keepdims=keepdims)
        average = reduce_sum(a * weights, axis, keepdims=keepdims) / total
    if not returned:
        return average
    return average, np.broadcast_to(asarray(total, average.dtype), average.shape).copy()


def _define_dispersion(function: Any, is_variance: bool, skips_nan: bool) -> None:
    @overload(function)
    def reduce(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: Any = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        a = to_inexact(asarray(a, dtype))
        where = _exclude_nan(a, where) if skips_nan else where
        mean = _mean(a, axis, keepdims=True, where=where) if mean is None else mean
        deviations = fill_excluded(a - mean, where, 0)
        count = _count_entries(a, axis, keepdims, where, ddof if correction is None else correction)
        count = np.where(count > 0, count, np.nan) if skips_nan else count
        if not is_variance:
            root = math.sqrt(count) if where is True else np.sqrt(count)
            return compute_norm(deviations, normalize_axes(a, axis), keepdims) / root
        squares = (abs(deviations) if a.dtype.kind == "c" else deviations) ** 2
        return reduce_sum(squares, axis, keepdims=keepdims) / count


_define_dispersion(np.var, is_variance=True, skips_nan=False)
_define_dispersion(np.std, is_variance=False, skips_nan=False)
_define_dispersion(np.nanvar, is_variance=True, skips_nan=True)
_define_dispersion(np.nanstd, is_variance=False, skips_nan=True)


def _exclude_nan(a: Any, where: Any = True) -> Any:
    return ~np.isnan(a) if where is True else ~np.isnan(a) & asarray(where)


def _define_nan_fill(function: Any, reduce: Any, identity: int) -> None:
    overload(function)(
        lambda a, *args, **kwargs: reduce(
            fill_excluded(a, _exclude_nan(a), identity), *args, **kwargs
        )
    )


def _define_nan_extremum(function: Any, reduce: Any, identity: float) -> None:
    @overload(function)
    def call(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        if a.dtype.kind in "biu":
            return reduce(a, axis, keepdims=keepdims)
        is_included = _exclude_nan(a)
        extremum = reduce(fill_excluded(a, is_included, identity), axis, keepdims=keepdims)
        return np.where(np.any(is_included, axis, keepdims=keepdims), extremum, np.nan)


_define_nan_fill(np.nansum, np.sum, 0)
_define_nan_fill(np.nanprod, np.prod, 1)
_define_nan_fill(np.nancumsum, np.cumsum, 0)
_define_nan_fill(np.nancumprod, np.cumprod, 1)
_define_nan_extremum(np.nanmax, np.max, -np.inf)
_define_nan_extremum(np.nanmin, np.min, np.inf)
overload(np.nanmean)(
    lambda a, axis=None, dtype=None, *, keepdims=False, where=True: _mean(
        a, axis, dtype, keepdims=keepdims, where=_exclude_nan(a, where)
    )
)


def _compute_quantiles(samples: Any, q: Any, method: str, skips_nan: bool) -> Any:
    """Return the quantiles ``q``, a float64 array, along the first axis of ``samples``."""
    ordered, last = np.sort(samples, 0), len(samples) - 1
    if skips_nan:  # sorting puts NaN last
        last = np.maximum(np.count_nonzero(_exclude_nan(ordered), 0) - 1, 0)
    if type(snapshot(q)) is Tracer:  # an invalid value must raise when a program runs
        q = np.where((detach(q) >= 0) & (detach(q) <= 1), q, len(samples) + 1)
    position = q.reshape((q.size,) + (1,) * (samples.ndim - 1)) * last
    gather = lambda index: np.take_along_axis(ordered, index.astype(np.intp), 0)
    if method in _INDEX_ROUNDING:
        result = gather(_INDEX_ROUNDING[method](position))
    elif method == "midpoint":
        result = gather(np.floor(position)) / 2 + gather(np.ceil(position)) / 2
    else:
        index = np.floor(position)
        lower, upper = gather(index), gather(np.minimum(index + 1, last))
        result = lower + (upper - lower) * (position - index).astype(samples.dtype)
    if not skips_nan and samples.dtype.kind in "fc":
        result = np.where(np.isnan(ordered[-1]), np.nan, result)
    return asarray(result.reshape(q.shape + samples.shape[1:]), samples.dtype).copy()


def _define_quantile(function: Any, q_scale: int, skips_nan: bool) -> None:
    @overload(function, weak=True)
    def reduce(
        a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
    ) -> Any:
        if method not in _QUANTILE_METHODS:
            raise TracingError(
                f"on traced values method must be in {_QUANTILE_METHODS}, got {method!r}"
            )
        a, q = asarray(a), q if is_weak(q) else asarray(q)
        if skips_nan and not a.size:
            return _mean(a, axis, keepdims=keepdims)
        example = q
        if type(q) is Tracer:
            example = q.dtype.type(0).item() if is_weak(q) else np.zeros(q.shape, q.dtype)
        dtype = function(np.zeros(1, a.dtype), example, method=method).dtype  # and validate q
        if dtype.kind in "biu" and method == "linear":  # q is an integer, 0 or 1
            method = "lower"
        samples = merge_reduced_axes(a.astype(dtype, copy=False), axis, keepdims)
        return _compute_quantiles(samples, asarray(q, np.float64) / q_scale, method, skips_nan)


def _define_median(function: Any, skips_nan: bool) -> None:
    @overload(function)
    def reduce(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        if not a.size:
            return _mean(a, axis, keepdims=keepdims)
        samples = merge_reduced_axes(to_inexact(a), axis, keepdims)
        return _compute_quantiles(samples, np.float64(0.5), "midpoint", skips_nan)


_define_quantile(np.quantile, 1, skips_nan=False)
_define_quantile(np.percentile, 100, skips_nan=False)
_define_quantile(np.nanquantile, 1, skips_nan=True)
_define_quantile(np.nanpercentile, 100, skips_nan=True)
_define_median(np.median, skips_nan=False)
_define_median(np.nanmedian, skips_nan=True)


@overload(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    *arrays, _ = promote_to_float(*[asarray(x) for x in (m, y) if x is not None], np.float64(0))
    if any(x.ndim > 2 for x in arrays):
        raise ValueError(f"m and y must have at most 2 axes, got {[x.shape for x in arrays]}")
    rows = [np.atleast_2d(x if rowvar else x.T) for x in arrays]
    if not len(rows[0]):
        return np.zeros((0, 0))
    if y is not None and not rowvar and arrays[1].shape[:-1] == (1,):  # NumPy keeps a single row
        rows[1] = arrays[1]
    X, ddof = asarray(np.concatenate(rows), dtype), (not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        X = X - _mean(X, 1, keepdims=True)
        return np.squeeze(X @ X.conj().T / max(X.shape[1] - ddof, 0))
    f, a = (1.0 if w is None else asarray(w, np.float64) for w in (fweights, aweights))
    weights = f * a
    X, total = X - _average(X, 1, weights, keepdims=True), np.sum(weights)
    count = np.maximum(total - ddof * np.sum(weights * a) / total, 0)
    return asarray(np.squeeze(X @ (X * weights).conj().T / count), dtype)


@overload(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(np.diag(covariance).real)
    r = covariance / deviations[:, None] / deviations
    # Clipping only removes rounding errors, so it must not change the derivatives.
    value = detach(r).real
    return r + (np.clip(value, -1, 1) - value)


register_subject("reductions")
