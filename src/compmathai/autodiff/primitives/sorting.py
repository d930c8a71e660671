"""Sorting and searching. Indices are piecewise constant, and a gather carries the derivative."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from compmathai.autodiff.batching import map_by_loop
from compmathai.autodiff.core import Args, Primitive
from compmathai.autodiff.rules import ElementwisePrimitive, batch_by_shifting_axis, register_subject
from compmathai.autodiff.tracer import asarray, overload


def _bind_along_axis(primitive: Primitive, a: Any, axis: int | None, **params: Any) -> Any:
    """Apply ``primitive`` along ``axis``, or to the flattened array if that is None."""
    a, axis = (a.reshape(-1), 0) if axis is None or not a.ndim else (a, axis)
    return primitive(a, axis=normalize_axis_index(axis, a.ndim), **params)


def _define_along_axis(function: Any) -> Primitive:
    return batch_by_shifting_axis(Primitive(function.__name__, function))


_argsort_p, _argpartition_p, _partition_p = map(
    _define_along_axis, (np.argsort, np.argpartition, np.partition)
)


@overload(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(a, _argsort(a, axis, "stable"), axis)


@overload(np.partition)
def _partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    """Reproduce the order of NumPy's result, which ``np.argpartition`` does not."""
    partitioned = _bind_along_axis(_partition_p, a, axis, kth=_convert_kth(kth))
    ranks = np.argsort(np.argsort(partitioned, axis, kind="stable"), axis)
    return np.take_along_axis(_sort(a, axis), ranks, axis)


def _convert_kth(kth: Any) -> tuple[int, ...]:
    return tuple(np.ravel(kth).tolist())


register_subject("indexing")


@overload(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None, **options: Any) -> Any:
    return _bind_along_axis(_argsort_p, a, axis, **({"kind": kind} if kind else {}), **options)


@overload(np.argpartition)
def _argpartition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return _bind_along_axis(_argpartition_p, a, axis, kth=_convert_kth(kth))


def _define_argument_reduction(function: Any) -> None:
    primitive = _define_along_axis(function)

    @overload(function)
    def reduce(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        indices = _bind_along_axis(primitive, a, axis)
        axes = range(a.ndim) if axis is None else axis
        return np.expand_dims(indices, tuple(np.ravel(axes))) if keepdims else indices


_function: Any
for _function in (np.argmax, np.argmin, np.nanargmax, np.nanargmin):
    _define_argument_reduction(_function)


def _define_search(function: Any, table_index: int) -> Primitive:
    """Define a search, elementwise in one argument, of the table at position ``table_index``."""

    def batch(args: Args, is_batched: Args, **params: Any) -> Any:
        if not is_batched[table_index]:
            return primitive(*args, **params)
        return map_by_loop(primitive, args, is_batched, params)

    primitive = Primitive(function.__name__, function, batch=batch)
    return primitive


_searchsorted_p, _digitize_p = _define_search(np.searchsorted, 0), _define_search(np.digitize, 1)
overload(np.searchsorted)(lambda a, v, side="left": _searchsorted_p(asarray(a), v, side=side))
overload(np.digitize)(lambda x, bins, right=False: _digitize_p(x, asarray(bins), right=right))


_unravel_p = ElementwisePrimitive(
    "unravel_index",
    lambda indices, shape, axis: np.unravel_index(indices, shape)[axis],
    source=lambda indices, shape, axis: f"np.unravel_index({indices}, {shape})[{axis}]",
)
_isin_p = _define_search(np.isin, 1)
overload(np.isin)(
    lambda element, test_elements, *, invert=False: _isin_p(element, test_elements, invert=invert)
)


@overload(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> Any:
    shape = tuple(np.ravel(shape).tolist())
    return tuple(_unravel_p(indices, shape=shape, axis=axis) for axis in range(len(shape)))


register_subject("piecewise constant")
