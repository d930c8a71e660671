"""Writable traced arrays: copies, ``np.zeros_like(x)``, ``np.zeros(n, like=x)`` and ranges."""

from typing import Any

import numpy as np

from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.mutation import is_row_major, make_writable
from compmathai.autodiff.primitives.elementwise import promote_to_float
from compmathai.autodiff.primitives.indexing import set_p
from compmathai.autodiff.rules import make_zeros, register_subject, strengthen
from compmathai.autodiff.tracer import Tracer, asarray, get_concrete, is_weak, overload


@overload(np.copy)
def _copy(a: Any, order: Any = "K") -> Any:
    if order == "F":
        return _copy(a.T, "C").T
    if order == "C" and a.ndim > 1 and not is_row_major(a):  # a later reshape must be a view
        a = set_p(make_zeros(a), a, index=(...,))
    return make_writable(a)


@overload(np.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", device: Any = None
) -> Any:
    fill_value = asarray(fill_value, dtype)
    out = make_writable(np.empty(shape, fill_value.dtype, order))
    if type(fill_value) is not Tracer:
        return make_writable(np.full(shape, fill_value, order=order))
    return make_writable(set_p(make_zeros(out), fill_value, index=(...,)))


@overload(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


@overload(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 0, dtype, shape=shape)


@overload(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 1, dtype, shape=shape)


def _define_constructor(function: Any, equivalent: Any) -> None:
    overload(function)(lambda *args, **kwargs: make_writable(equivalent(*args, **kwargs)))


_function: Any
for _function in (np.zeros, np.ones, np.eye, np.identity, np.tri, np.arange):
    _define_constructor(_function, _function)
_define_constructor(np.empty, np.zeros)  # a program must not depend on uninitialized memory
_define_constructor(np.array, lambda object, dtype=None: asarray(object, dtype).copy())
overload(np.asarray, view=True)(
    lambda a, dtype=None: (
        a if type(a) is Tracer and dtype is None else np.array(a, dtype, like=make_writable(0))
    )
)


def _get_placeholder(x: Any) -> Any:
    if type(x) is not Tracer:
        return x
    return type(get_concrete(x))() if is_weak(x) else make_zeros(x)


def _define_query(function: Any) -> None:
    """Overload a function that reads only the shapes and dtypes of its arguments."""
    query = lambda *args, **kwargs: function(*map(_get_placeholder, args), **kwargs)
    overload(function, weak=True)(query)


for _function in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj):
    _define_query(_function)
for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _define_query(_function)


@overload(np.linspace, weak=True)
def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    inexact = np.result_type(*(x if is_weak(x) else asarray(x) for x in (start, stop)), 1.0)
    start, stop = np.broadcast_arrays(*(strengthen(asarray(x), inexact) for x in (start, stop)))
    interval_count = num - bool(endpoint)
    step = (stop - start) / max(interval_count, 1)
    points = start + np.multiply.outer(np.arange(num, dtype=inexact), step)
    if endpoint and num > 1:  # without a rounding error
        points = np.concatenate([points[:-1], stop[None]])
    if dtype is not None:
        points = asarray(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    points = np.moveaxis(points, 0, axis)
    return (points, step if interval_count > 0 else np.nan) if retstep else points


@overload(np.logspace, weak=True)
def _logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        raise TracingError(f"on traced values base must be a scalar, got shape {np.shape(base)}")
    return np.power(base, _linspace(start, stop, num, endpoint))


@overload(np.geomspace)
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop, _ = promote_to_float(asarray(start), asarray(stop), np.float64(0))
    sign = np.sign(start)
    return sign * np.exp(_linspace(np.log(start / sign), np.log(stop / sign), num, endpoint))


register_subject("array creation")
