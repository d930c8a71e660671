"""Joining, splitting, padding and repeating arrays, composed from indexing and concatenation."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.mutation import make_writable
from compmathai.autodiff.primitives.indexing import index_along, set_p, take
from compmathai.autodiff.primitives.shapes import make_placeholder
from compmathai.autodiff.rules import make_zeros, register_subject
from compmathai.autodiff.tracer import Tracer, asarray, overload, snapshot

_INDEXED_PAD_MODES = ("edge", "wrap", "reflect", "symmetric")


@overload(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    arrays = [np.atleast_1d(asarray(x, dtype)) for x in tup]
    return np.concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@overload(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return np.concatenate([np.atleast_2d(asarray(x, dtype)) for x in tup])


@overload(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return np.concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(asarray, tup)], 1)


overload(np.dstack)(lambda tup: np.concatenate([np.atleast_3d(asarray(x)) for x in tup], 2))
overload(np.append)(
    lambda arr, values, axis=None: np.concatenate([asarray(arr), asarray(values)], axis)
)


@overload(np.block)
def _block(arrays: Any) -> Any:
    def make_placeholders(item: Any) -> Any:
        return [*map(make_placeholders, item)] if type(item) is list else make_placeholder(item)

    def get_depth(item: Any) -> int:
        return 1 + get_depth(item[0]) if type(item) is list else 0

    def join(item: Any) -> Any:
        if type(item) is list:
            return np.concatenate([*map(join, item)], -get_depth(item))
        item = asarray(item)
        return item.reshape((1,) * (ndim - item.ndim) + item.shape)

    ndim = np.block(make_placeholders(arrays)).ndim  # which validates the nesting and the shapes
    return join(arrays)


def _define_split(function: Any) -> Any:
    @overload(function, view=True)
    def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
        ranges = function(np.arange(ary.shape[axis]), _require_constant(indices_or_sections))
        slices = [
            slice(indices[0], indices[-1] + 1) if len(indices) else slice(0) for indices in ranges
        ]
        return [ary[index_along(axis, ary.ndim, item)] for item in slices]

    return split


_split = _define_split(np.split)
_define_split(np.array_split)
overload(np.vsplit, view=True)(lambda ary, indices_or_sections: _split(ary, indices_or_sections))
overload(np.dsplit, view=True)(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2))
overload(np.hsplit, view=True)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, int(ary.ndim > 1))
)
overload(np.unstack, view=True)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@overload(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    for offset, k in np.broadcast(shift, axis):
        if start := -int(offset) % max(a.shape[k], 1):
            parts = [a[index_along(k, a.ndim, item)] for item in (slice(start, None), slice(start))]
            a = np.concatenate(parts, k)
    return a


@overload(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    if mode in _INDEXED_PAD_MODES:
        for axis, width in enumerate(widths):
            if any(width):
                array = take(array, np.pad(np.arange(array.shape[axis]), width, mode), axis)
        return array.copy()  # in C order
    if mode != "constant":
        raise TracingError(
            f"on traced values mode must be 'constant' or in {_INDEXED_PAD_MODES}, got {mode!r}"
        )
    if not array.ndim:
        return array
    padded = np.pad(np.zeros(array.shape, array.dtype), widths, constant_values=constant_values)
    index = tuple(slice(w[0], w[0] + size) for w, size in zip(widths, array.shape, strict=True))
    return set_p(padded if padded.any() else make_zeros(padded), array, index=index)


@overload(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    return take(a, np.arange(a.shape[axis]).repeat(repeats), axis).copy()  # in C order


def _require_constant(argument: Any) -> Any:
    if type(argument := snapshot(argument)) is Tracer:
        raise TracingError("an argument that sets the shape of the result cannot be traced")
    return argument


def _make_flat_indices(a: Any) -> np.ndarray:
    return np.arange(a.size).reshape(a.shape)


def _define_by_flat_indices(function: Any) -> None:
    """Overload a function that only copies entries, by applying it to their flat indices."""

    @overload(function)
    def gather(a: Any, *args: Any, **kwargs: Any) -> Any:
        a, kwargs = asarray(a), {name: _require_constant(x) for name, x in kwargs.items()}
        indices = function(_make_flat_indices(a), *map(_require_constant, args), **kwargs)
        return take(a.ravel(), indices) if a.size else make_writable(indices.astype(a.dtype))


_function: Any
for _function in (np.tile, np.delete, np.resize):
    _define_by_flat_indices(_function)


@overload(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr = asarray(arr)
    values = asarray(values, arr.dtype)
    value_indices = arr.size + _make_flat_indices(values)
    indices = np.insert(_make_flat_indices(arr), _require_constant(obj), value_indices, axis)
    return take(np.concatenate([arr, values], None), indices)


@overload(np.diagflat)
def _diagflat(v: Any, k: int = 0) -> Any:
    steps, size = np.arange(v.size), v.size + abs(k)
    zeros = np.broadcast_to(v.dtype.type(0), (size, size))
    return set_p(zeros, v.ravel(), steps + max(-k, 0), steps + max(k, 0), index=None)


@overload(np.diag, view=True)
def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"v must have 1 or 2 dimensions, got shape {v.shape}")
    return _diagflat(v, k) if v.ndim == 1 else np.diagonal(v, k)


def _make_lower_mask(m: Any, k: int) -> Any:
    return np.tri(*m.shape[-2:], k=k, dtype=bool)  # type: ignore[call-overload]


overload(np.tril)(lambda m, k=0: np.where(_make_lower_mask(m, k), m, m.dtype.type(0)))
overload(np.triu)(lambda m, k=0: np.where(_make_lower_mask(m, k - 1), m.dtype.type(0), m))


@overload(np.meshgrid)
def _meshgrid(*xi: Any, sparse: bool = False, indexing: Any = "xy") -> Any:
    vectors = [asarray(x).ravel() for x in xi]
    grids = np.meshgrid(*[np.arange(x.size) for x in vectors], sparse=sparse, indexing=indexing)
    return type(grids)(take(x, grid) for x, grid in zip(vectors, grids, strict=True))


@overload(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    vectors = np.moveaxis(arr, axis, -1)
    outer_shape = vectors.shape[:-1]
    results = [asarray(func1d(vectors[k], *args, **kwargs)) for k in np.ndindex(outer_shape)]
    if not results:
        raise ValueError(f"the axes other than axis={axis} must not be empty, got {arr.shape}")
    first = results[0]
    stacked = np.stack(results, dtype=first.dtype).reshape(outer_shape + first.shape)
    return np.moveaxis(stacked, range(-first.ndim, 0), range(axis, axis + first.ndim))


register_subject("shapes")
