"""Reading entries of an array, and writing them.

A primitive takes either a basic ``index``, of integers, slices and new axes, or integer arrays for
the leading axes. The overloads reduce every other NumPy index to these two forms.
"""

import copy
import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from compmathai.autodiff.core import NONLINEAR, SINGULAR, Args
from compmathai.autodiff.cotangents import SparseCotangent, UpdatedCotangent
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.mutation import make_view, peek, write
from compmathai.autodiff.primitives.elementwise import nonzero_p
from compmathai.autodiff.proxies import MaskedSelection
from compmathai.autodiff.rules import (
    DataMovementPrimitive,
    align_batch_axes,
    broadcast_batch,
    register_subject,
    strengthen,
    unbroadcast,
)
from compmathai.autodiff.tracer import (
    OVERLOADS,
    Tracer,
    asarray,
    get_dtype,
    get_shape,
    overload,
    snapshot,
)

ALL = slice(None)
_ARRAY_TYPES, _BOUND_TYPES = {np.ndarray, Tracer}, {int, type(None)}
Index = tuple[Any, ...]


def format_index(index: Index | None, arrays: Args) -> str:
    """Return the text between the brackets."""

    def format_item(item: Any) -> str:
        if type(item) is not slice:
            return "..." if item is ... else str(item)
        parts = (item.start, item.stop) + (() if item.step is None else (item.step,))
        return ":".join("" if part is None else str(part) for part in parts)

    return ", ".join(map(format_item, arrays or index or ())) or "()"


def _read(x: Any, *arrays: Any, index: Index | None = None, copy: bool = False) -> Any:
    out = np.asarray(x)[arrays or index]
    return out.copy() if copy else out


def add_at(out: np.ndarray, arrays: Any, values: Any) -> None:
    """Do ``np.add.at(out, arrays, values)``, through flat indices, which is much faster."""
    if not out.flags.c_contiguous or not out.size:
        return np.add.at(out, tuple(arrays), values)
    shape, row_shape = out.shape[: len(arrays)], out.shape[len(arrays) :]
    arrays = [
        np.where(np.less(a, 0), np.intp(n) + a, a) for a, n in zip(arrays, shape, strict=True)
    ]
    flat = np.ravel_multi_index(arrays, shape)
    row_size = math.prod(row_shape)
    positions = np.add.outer(flat * row_size, np.arange(row_size)) if row_shape else flat
    values = np.broadcast_to(values, flat.shape + row_shape)
    return np.add.at(out.reshape(-1), positions.ravel(), values.ravel())


def _set(x: Any, values: Any, *arrays: Any, index: Any, in_place: bool = False) -> Any:
    x = x if in_place else np.array(x, order="C" if 0 in np.shape(x) + x.strides else "K")
    x[arrays or index] = values
    return x


def _scatter(x: Any, values: Any, *arrays: Any, index: Any, in_place: bool = False) -> Any:
    x = x if in_place else np.array(x, order="C" if 0 in np.shape(x) + x.strides else "K")
    if any(map(np.ndim, arrays)):
        add_at(x, arrays, values)
    else:
        x[arrays or index] += values
    return x


def _transpose_read(i: int, g: Any, args: Args, index: Any = None, copy: bool = False) -> Any:
    return SparseCotangent(g, args[1:], index)


def _make_update_transpose(is_replaced: bool) -> Any:
    def transpose(position: int, g: Any, args: Args, index: Any, in_place: bool = False) -> Any:
        x, values, *arrays = args
        if position == 0:
            return UpdatedCotangent(g, arrays, index, is_replaced)
        g = (gather_p if arrays else slice_p)(g, *arrays, index=index, copy=True)
        shape = np.broadcast_shapes(*map(get_shape, arrays))
        if is_replaced and math.prod(shape) > 1:  # of the writes to one entry, the last one counts
            order = np.arange(math.prod(shape)).reshape(shape)
            table = np.broadcast_to(-1, x.shape[: len(arrays)])
            is_last = gather_p(set_p(table, order, *arrays, index=None), *arrays) == order
            g = np.where(is_last.reshape(shape + (1,) * (g.ndim - len(shape))), g, g.dtype.type(0))
        return unbroadcast(g, values.shape)

    return transpose


def _batch_indices(x: Any, arrays: Args, is_batched: Args) -> tuple[list[Any], int]:
    """Return index arrays whose broadcast has the batch axis first, and its number of axes."""
    if is_batched[0]:
        arrays = [np.arange(len(x)), *arrays]
    arrays = align_batch_axes(arrays, is_batched if is_batched[0] else is_batched[1:])
    return arrays, max(len(get_shape(a)) for a in arrays)


def _batch_gather(args: Args, is_batched: Args, index: Any = None, copy: bool = False) -> Any:
    x, *arrays = args
    if not any(is_batched[1:]) and not any(map(get_shape, arrays)):
        return gather_p(np.moveaxis(x, 0, len(arrays)), *arrays, copy=copy)
    return gather_p(x, *_batch_indices(x, arrays, is_batched)[0])


def _make_update_batch(name: str) -> Any:
    def batch(args: Args, is_batched: Args, index: Any, in_place: bool = False) -> Any:
        x, values, *arrays = args
        x = x if is_batched[0] else broadcast_batch(args, is_batched)[0]
        if arrays:
            arrays, ndim = _batch_indices(x, arrays, [True, *is_batched[2:]])
            ndim += x.ndim - len(arrays)
        else:
            index = (ALL, *index)
            ndim = np.empty(x.shape, [])[index].ndim
        if is_batched[1]:
            values = values[(ALL,) + (None,) * (ndim - values.ndim)]
        update = set_p if name == "set" else scatter_p
        return update(x, values, *arrays, index=index, in_place=in_place and is_batched[0])

    return batch


def _define_read(name: str, batch: Any, selection_risk: int) -> DataMovementPrimitive:
    source = lambda x, *arrays, index=None: f"{x.array}[{format_index(index, arrays)}]"
    primitive = DataMovementPrimitive(
        name, _read, _transpose_read, source=source, batch=batch, is_view=True
    )
    primitive.selection_risk, primitive.data_count = selection_risk, 1
    return primitive


def _define_update(name: str, impl: Any, **options: Any) -> DataMovementPrimitive:
    transpose, batch = _make_update_transpose(name == "set"), _make_update_batch(name)
    primitive = DataMovementPrimitive(name, impl, transpose, batch=batch, **options)
    primitive.is_update, primitive.data_count = True, 2
    return primitive


slice_p: DataMovementPrimitive = _define_read(
    "slice",
    lambda args, is_batched, index, **params: slice_p(args[0], index=(ALL, *index), **params),
    SINGULAR,
)
gather_p = _define_read("gather", _batch_gather, SINGULAR)
_select_p = _define_read("select", _batch_gather, NONLINEAR)  # by a mask, so a kind of where
set_p = _define_update("set", _set)
set_p.selection_risk = SINGULAR
scatter_p = _define_update("scatter", _scatter, cost=lambda out, x, values, *arrays: values.size)


class AdvancedIndex(NamedTuple):
    """An index with arrays: take the view ``basic``, then index its ``axes`` by the ``arrays``."""

    basic: Index
    axes: list[int]
    arrays: list[Any]
    destination: int  # where NumPy puts the axes of the broadcast arrays
    has_mask: bool

    def get_view(self, x: Any) -> Any:
        """Return the view of ``x`` whose leading axes the arrays index."""
        view = x if all(item == ALL for item in self.basic) else _getitem(x, self.basic)
        if self.axes == list(range(len(self.axes))):
            return view
        return np.moveaxis(view, self.axes, range(len(self.axes)))

    def get_array_axes(self) -> tuple[range, range]:
        """Return the axes of the broadcast arrays in the gather's result, and in NumPy's."""
        ndim = max(len(get_shape(a)) for a in self.arrays)
        return range(ndim), range(self.destination, self.destination + ndim)


def _convert_index_item(item: Any) -> Any:
    kind = type(item)
    if kind is slice:
        bounds = (item.start, item.stop, item.step)
        if _BOUND_TYPES.issuperset(map(type, bounds)):
            return item
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if kind is int or item is None or item is ...:
        return item
    if kind is not Tracer and isinstance(item, np.integer):
        return int(item)
    array = snapshot(asarray(item, np.intp if kind is list and not item else None))
    if array.dtype.kind not in "iub" or (array.dtype == bool and not array.ndim):
        raise IndexError(f"an index must hold integers or be a mask, got {array.dtype} values")
    return array


def _parse_index(shape: tuple[int, ...], key: Any) -> Index | AdvancedIndex:
    items = (
        tuple(map(_convert_index_item, key)) if type(key) is tuple else (_convert_index_item(key),)
    )
    if _ARRAY_TYPES.isdisjoint(map(type, items)):
        return items
    is_mask = [hasattr(item, "dtype") and item.dtype == bool for item in items]
    used = sum(x.ndim if m else x is not None and x is not ... for x, m in zip(items, is_mask))  # noqa: B905
    if used > len(shape):
        raise IndexError(f"too many indices: {used}, for an array of shape {shape}")
    basic: list[Any] = []
    axes, arrays, positions = [], [], []
    for position, item in enumerate(items):
        if item is ...:
            basic += [ALL] * (len(shape) - used)
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            start = sum(entry is not None for entry in basic)
            if is_mask[position] and item.shape != shape[start : start + item.ndim]:
                raise IndexError(f"a mask of shape {item.shape} does not match the shape {shape}")
            for array in nonzero_p(item) if is_mask[position] else [item]:
                axes.append(len(basic))
                basic.append(ALL)
                arrays.append(array)
            positions.append(position)
    is_adjacent = positions[-1] - positions[0] < len(positions)
    return AdvancedIndex(tuple(basic), axes, arrays, axes[0] * is_adjacent, any(is_mask))


def _get_unknown_mask(x: Any, key: Any) -> Any:
    """Return ``key`` if it is a mask whose entries are not known, as under trace and vmap."""
    if type(key) is not Tracer or key.dtype != bool or type(mask := snapshot(key)) is not Tracer:
        return None
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match the shape {x.shape}")
    return None if getattr(mask.owner, "allows_branching", False) else mask


@dataclass(frozen=True)
class _Selector:
    """The view of a plain array at ``index``, which is only a stand-in unless ``is_exact``."""

    index: Any
    is_exact: bool

    def __call__(self, array: np.ndarray) -> np.ndarray:
        return array[self.index]


def _get_slice_index(view: Any) -> Index | None:
    """Return the index by which ``view`` was taken from its parent, if it is a basic slice."""
    selector = getattr(view.alias, "apply", None) if type(view) is Tracer else None
    return selector.index if type(selector) is _Selector and selector.is_exact else None


def _read_view(x: Any, primitive: Any, arrays: Args, index: Any) -> Any:
    def derive(parent: Any) -> Any:
        value, is_private = peek(parent)  # a private buffer will be overwritten, so copy from it
        if is_private:
            return primitive(value, *arrays, index=index, copy=True)
        return primitive(value, *arrays, index=index)

    def update(parent: Any, values: Any) -> tuple[Any, bool]:
        value, is_private = peek(parent)
        return set_p(value, values, *arrays, index=index, in_place=is_private), True

    return make_view(x, derive, update, _Selector(index or (0,) * len(arrays), not arrays))


@overload("__getitem__")
def _getitem(x: Any, key: Any) -> Any:
    if (mask := _get_unknown_mask(x, key)) is not None:
        return MaskedSelection(OVERLOADS["__copy__"](x), mask)
    index = _parse_index(x.shape, key)
    if type(index) is not AdvancedIndex:
        return _read_view(x, slice_p, (), index)
    view = index.get_view(x)
    if not any(map(get_shape, index.arrays)):  # traced integers, which give a view as others do
        return _read_view(view, gather_p, index.arrays, None)
    out = (_select_p if index.has_mask else gather_p)(peek(view)[0], *index.arrays, index=None)
    out = np.moveaxis(out, *index.get_array_axes()) if index.destination else out
    return OVERLOADS["__copy__"](out) if type(x) is Tracer else out


def _update(x: Any, key: Any, values: Any, primitive: Any) -> None:
    """Replace the entries ``key`` of ``x`` by ``values``, or add to them."""
    if type(x) is not Tracer:
        return write(x, values)  # which raises
    if (mask := _get_unknown_mask(x, key)) is not None:
        selection = MaskedSelection(x, mask)
        values = strengthen(asarray(selection.get_operand(values)), x.dtype)
        values = values if primitive is set_p else x + values
        return write(x, np.where(selection.get_included(), values, x))
    index, arrays = _parse_index(x.shape, key), []
    is_same_slice = type(index) is tuple and _get_slice_index(values) == index
    if is_same_slice and primitive is set_p and values.alias.parent is x:
        return None  # Python ends x[index] += y by assigning the view to itself
    values = snapshot(strengthen(asarray(values), get_dtype(x)))
    if type(index) is AdvancedIndex:
        x, arrays = index.get_view(x), index.arrays
        shape = np.broadcast_shapes(*map(get_shape, arrays)) + x.shape[len(arrays) :]
    else:
        shape = np.shape(np.empty(x.shape, [])[index])
    if (extra := values.ndim - len(shape)) > 0 and values.shape[:extra] == (1,) * extra:
        values = values.reshape(values.shape[extra:])
    if type(index) is AdvancedIndex and index.destination and values.ndim:
        values = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
        values = np.moveaxis(values, *index.get_array_axes()[::-1])
    if np.broadcast_shapes(values.shape, shape) != shape:
        raise ValueError(f"could not broadcast values of shape {values.shape} into shape {shape}")
    value, is_private = peek(x)
    key = None if arrays else index
    return write(x, primitive(value, values, *arrays, index=key, in_place=is_private), True)


@overload("in place")
def _apply_in_place(ufunc: Any, x: Any, y: Any) -> Any:
    """Do ``x += y`` and its like. Adding to a slice is a scatter, whose transpose is a slice."""
    index = _get_slice_index(x)
    is_plain_sum = ufunc is np.add and type(y) in (Tracer, np.ndarray) and y.dtype == x.dtype
    if index is None or not is_plain_sum or y.ndim > x.ndim:
        return ufunc(x, y, out=(x,))
    _update(x.alias.parent, index, y, scatter_p)
    return x


overload("__setitem__")(lambda x, key, values: _update(x, key, values, set_p))
overload((np.add, "at"))(lambda a, indices, b: _update(a, indices, b, scatter_p))
overload((np.subtract, "at"))(
    lambda a, indices, b: _update(a, indices, -asarray(b, a.dtype), scatter_p)
)


def index_along(axis: int, ndim: int, item: Any) -> Index:
    """Return the index that applies ``item`` to one axis."""
    return (ALL,) * normalize_axis_index(axis, ndim) + (item,)


def take(table: Any, indices: Any, axis: int = 0) -> Any:
    """Return ``table[indices]``, along an axis, where either or both may be traced.

    A traced array can simply be indexed. This is for a plain table and traced integers, a case
    that NumPy gives no way to intercept.

    >>> from compmathai import trace
    >>> one_hot = trace(lambda labels: take(np.eye(3), labels), np.array([0, 0]))
    >>> one_hot(np.array([2, 1]))
    array([[0., 0., 1.],
           [0., 1., 0.]])
    """
    table = asarray(table)
    entries = _getitem(table, index_along(axis, table.ndim, indices))
    return (
        entries if type(indices) is list or get_shape(indices) else copy.copy(entries)
    )  # never a view


@overload(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (asarray(a), axis)
    indices, size = asarray(indices, np.intp), a.shape[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode != "raise":
        indices = indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)
    return take(a, indices, axis).copy()  # in C order


overload(np.compress)(
    lambda condition, a, axis=None: _take(a, np.nonzero(asarray(condition))[0], axis)
)
overload(np.extract)(lambda condition, arr: _take(arr, np.flatnonzero(asarray(condition))))


def _make_index_along(arr: Any, indices: Any, axis: int) -> Index:
    if indices.ndim != arr.ndim:
        raise ValueError(
            f"indices must have {arr.ndim} dimensions, as arr does, got {indices.ndim}"
        )
    index = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


@overload(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if axis is None:
        arr, axis = np.ravel(arr), 0
    return _getitem(arr, _make_index_along(arr, indices, axis))


@overload(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    _update(arr, _make_index_along(arr, indices, axis), values, set_p)


@overload(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    _update(a, (np.arange(min(a.shape)),) * a.ndim, val, set_p)


class FlatIterator:
    """``x.flat``: the entries in C order. Reading gives a copy, and writing changes ``x``."""

    def __init__(self, base: Any) -> None:
        self.base = base

    def to_tracer(self) -> Any:
        return self.base.flatten()

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.base.flatten()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        _put(self.base, np.arange(len(self))[key], values)


overload("flat")(FlatIterator)


@overload(np.put)
def _put(a: Any, ind: Any, v: Any) -> None:
    indices, entries = asarray(ind, np.intp).ravel(), a.flatten()
    _update(entries, indices, np.resize(asarray(v), indices.shape), set_p)
    write(a, entries.reshape(a.shape))


@overload(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    values = np.resize(asarray(values, a.dtype), a.shape)
    write(a, np.where(asarray(mask).reshape(a.shape), values, a))


@overload(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x = snapshot(asarray(x))
    if type(x) is np.ndarray:
        minlength = max(minlength, len(np.bincount(x)))
    elif not minlength:
        raise TracingError("with traced integers, np.bincount needs minlength to fix its size.")
    weights = np.intp(1) if weights is None else asarray(weights, np.float64)
    return scatter_p(np.broadcast_to(weights.dtype.type(0), minlength), weights, x, index=None)


register_subject("indexing")
