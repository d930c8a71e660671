"""Views that change the shape or order of an array, and the primitives that join arrays."""

import functools
import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from compmathai.autodiff.core import Args, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.mutation import Reshape, make_view, make_writable
from compmathai.autodiff.primitives.elementwise import imag_p, real_p
from compmathai.autodiff.primitives.indexing import index_along, scatter_p
from compmathai.autodiff.rules import (
    DataMovementPrimitive,
    batch_by_shifting_axis,
    make_zeros,
    register_subject,
    unbroadcast,
)
from compmathai.autodiff.ties import detach
from compmathai.autodiff.tracer import asarray, get_concrete, get_shape, is_weak, overload


def _format_transpose(x: Any, axes: tuple[int, ...]) -> str:
    ndim = len(axes)
    if axes == (*range(ndim - 2), ndim - 1, ndim - 2):
        return f"{x.atom}.{'T' if ndim == 2 else 'mT'}"
    return f"{x.atom}.transpose{axes}"


def _format_join(name: str, xs: Args, axis: int) -> str:
    return f"np.{name}([{', '.join(xs)}]{f', {axis}' if axis else ''})"


def _invert_permutation(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(axes.index, range(len(axes))))


def _transpose_concatenate(index: int, g: Any, args: Args, axis: int, edges: Any) -> Any:
    return g[index_along(axis, g.ndim, slice(edges[index], edges[index + 1]))]


def _transpose_windows(index: int, g: Any, args: Args, size: int, axis: int) -> Any:
    total, count = np.broadcast_to(g.dtype.type(0), args[0].shape), g.shape[axis]
    if count < size:  # loop over the windows or over their entries, whichever are fewer
        g, size, count = np.swapaxes(g, axis, -1), count, size
    for offset in range(size):
        key = index_along(axis, total.ndim, slice(offset, offset + count))
        total = scatter_p(total, g[..., offset], index=key, in_place=offset > 0)
    return total


def _batch_broadcast(args: Args, is_batched: Args, shape: tuple[int, ...]) -> Any:
    x = args[0][(slice(None),) + (None,) * (len(shape) + 1 - args[0].ndim)]
    return np.broadcast_to(x, (len(x), *shape))


reshape_p: DataMovementPrimitive = DataMovementPrimitive(
    "reshape",
    lambda x, shape: np.asarray(x).reshape(shape),
    lambda index, g, args, shape: np.reshape(g, get_shape(args[0])),
    source=lambda x, shape: f"{x.array}.reshape({', '.join(map(str, shape)) or '()'})",
    batch=lambda args, is_batched, shape: reshape_p(args[0], shape=(len(args[0]), *shape)),
    is_view=True,
)
transpose_p: DataMovementPrimitive = DataMovementPrimitive(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda index, g, args, axes: transpose_p(g, axes=_invert_permutation(axes)),
    source=_format_transpose,
    batch=lambda args, is_batched, axes: transpose_p(args[0], axes=(0, *(k + 1 for k in axes))),
    is_view=True,
)
broadcast_p = DataMovementPrimitive(
    "broadcast_to",
    np.broadcast_to,
    lambda index, g, args, shape: unbroadcast(g, get_shape(args[0])),
    source=lambda x, shape: f"np.broadcast_to({x}, {shape})",
    batch=_batch_broadcast,
    is_view=True,
)
_concatenate_p = DataMovementPrimitive(
    "concatenate",
    lambda *xs, axis, edges: np.concatenate(xs, axis),
    _transpose_concatenate,
    source=lambda *xs, axis, edges: _format_join("concatenate", xs, axis),
)
_stack_p = DataMovementPrimitive(
    "stack",
    lambda *xs, axis: np.stack(xs, axis) if axis else np.array(xs),
    lambda index, g, args, axis: g[index_along(axis, g.ndim, index)],
    source=lambda *xs, axis: _format_join("stack" if axis else "array", xs, axis),
)
_windows_p = DataMovementPrimitive(
    "sliding_window_view",
    lambda x, size, axis: sliding_window_view(x, size, axis),
    _transpose_windows,
    source=lambda x, size, axis: f"np.lib.stride_tricks.sliding_window_view({x}, {size}, {axis})",
    is_view=True,
)
for _primitive in (_concatenate_p, _stack_p, _windows_p):
    batch_by_shifting_axis(_primitive)


def make_placeholder(x: Any) -> np.ndarray:
    """Return a plain array with the shape of ``x`` and no data, on which NumPy can check shapes."""
    return np.empty(x.shape if hasattr(x, "shape") else np.shape(x), dtype=[])


def make_read_only_view(x: Any, derive: Rule) -> Any:
    """Return ``derive(x)``, as a view that follows writes to ``x`` and accepts none itself."""
    return make_view(x, derive, None, derive)


def _as_integers(values: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, values if np.iterable(values) else [values]))


@overload(np.reshape, view=True)
def _reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return _reshape(a.T, _as_integers(shape)[::-1]).T
    if order != "C":
        raise TracingError(f"on traced values order must be 'C' or 'F', got {order!r}")
    shape = make_placeholder(a).reshape(shape).shape
    return a if shape == a.shape else _make_reshaped_view(a, Reshape(shape))


def _make_reshaped_view(a: Any, reshape: Reshape) -> Any:
    derive = lambda x: (
        make_writable(x) if x.shape == reshape.shape else reshape_p(x, shape=reshape.shape)
    )
    update = lambda parent, value: (reshape_p(value, shape=parent.shape), False)
    return make_view(a, derive, update, reshape)


@overload(np.transpose, view=True)
def _transpose(a: Any, axes: Any = None) -> Any:
    order = tuple(range(a.ndim))
    axes = order[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if axes == order:
        return a
    derive = functools.partial(transpose_p, axes=axes)
    update = lambda parent, value: (transpose_p(value, axes=_invert_permutation(axes)), False)
    return make_view(a, derive, update, derive)


@overload(np.swapaxes, view=True)
def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return _transpose(a, axes)


@overload(np.moveaxis, view=True)
def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return _transpose(a, np.moveaxis(np.empty(range(a.ndim), []), source, destination).shape)


@overload(np.rollaxis, view=True)
def _rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return _transpose(a, np.rollaxis(np.empty(range(a.ndim), []), axis, start).shape)


@overload(np.broadcast_to, view=True)
def _broadcast_to(array: Any, shape: Any) -> Any:
    shape = _as_integers(shape)
    if shape == array.shape:
        return make_view(array, make_writable, None, np.asarray) if shape else array
    return make_read_only_view(array, functools.partial(broadcast_p, shape=shape))


@overload(np.broadcast_arrays, view=True)
def _broadcast_arrays(*args: Any) -> Any:
    arrays = list(map(asarray, args))
    shape = np.broadcast_shapes(*map(get_shape, arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


def _define_reshaping(function: Any) -> None:
    """Overload a function that only inserts or removes axes of length one."""

    @overload(function, view=True)
    def reshape_like(a: Any, *args: Any, **kwargs: Any) -> Any:
        return _reshape(a, function(make_placeholder(a), *args, **kwargs).shape)


def _define_atleast(function: Any) -> None:
    @overload(function, view=True)
    def add_axes(*arys: Any) -> Any:
        results = [x.reshape(function(make_placeholder(x)).shape) for x in map(asarray, arys)]
        return results[0] if len(results) == 1 else tuple(results)


_define_reshaping(np.squeeze)
_define_reshaping(np.expand_dims)
_function: Any
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _define_atleast(_function)
overload(np.matrix_transpose, np.linalg.matrix_transpose, view=True)(lambda x: _swapaxes(x, -1, -2))


@overload(np.ravel, view=True)
def _ravel(a: Any, order: str = "C") -> Any:
    if order not in ("C", "F"):
        raise TracingError(f"on traced values order must be 'C' or 'F', got {order!r}")
    return _make_reshaped_view(a.T if order == "F" else a, Reshape((a.size,), True))


@overload(np.real, view=True, weak=True)
def _real(val: Any) -> Any:
    if val.dtype.kind != "c":
        return val
    update = lambda z, value: (value + 1j * imag_p(z), False)
    return make_view(val, real_p, update, np.real)


@overload(np.imag, view=True, weak=True)
def _imag(val: Any) -> Any:
    if val.dtype.kind != "c":
        return type(get_concrete(val))() if is_weak(val) else make_zeros(val)[()]
    return make_view(val, imag_p, lambda z, value: (real_p(z) + 1j * value, False), np.real)


@overload(np.real_if_close, view=True)
def _real_if_close(a: Any, tol: float = 100) -> Any:
    if a.dtype.kind != "c":
        return a
    tolerance = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if np.all(abs(detach(a).imag) < tolerance) else a


@overload(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    arrays = [asarray(x, dtype) for x in arrays]
    arrays = [x.reshape(-1) for x in arrays] if axis is None else arrays
    if any(x.ndim != arrays[0].ndim or not x.ndim for x in arrays):
        raise ValueError(f"cannot concatenate arrays of shapes {[x.shape for x in arrays]}")
    axis = normalize_axis_index(axis or 0, arrays[0].ndim)
    edges = (0, *itertools.accumulate(x.shape[axis] for x in arrays))
    return _concatenate_p(*arrays, axis=axis, edges=edges)


@overload(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    arrays = [x if type(x) is float and dtype is None else asarray(x, dtype) for x in arrays]
    if len(shapes := set(map(get_shape, arrays))) > 1:
        raise ValueError(f"all arrays to stack must have the same shape, got {sorted(shapes)}")
    return _stack_p(*arrays, axis=normalize_axis_index(axis, len(shapes.pop()) + 1))


@overload(np.flip, view=True)
def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else None) for k in range(m.ndim))]


overload(np.flipud, view=True)(lambda m: _flip(m, 0))
overload(np.fliplr, view=True)(lambda m: _flip(m, 1))


@overload(np.rot90, view=True)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim, "axes")
    for _ in range(k % 4):
        m = _swapaxes(_flip(m, second), first, second)
    return m


@overload(sliding_window_view, view=True)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    for size, k in zip(_as_integers(window_shape), axes, strict=True):
        x = make_read_only_view(x, functools.partial(_windows_p, size=size, axis=k))
    return x


def make_diagonal_view(a: Any, offset: int, axes: Any, is_writable: bool = False) -> Any:
    """Return ``a.diagonal(offset, *axes)``, as a view."""
    get_diagonal = lambda x: x.diagonal(offset, *axes)
    steps = np.arange(get_diagonal(make_placeholder(a)).shape[-1])
    index = (..., steps + max(-offset, 0), steps + max(offset, 0))

    def update(parent: Any, values: Any) -> tuple[Any, bool]:
        parent = make_writable(parent)
        _moveaxis(parent, axes, (-2, -1))[index] = values
        return parent, False

    derive = lambda x: _moveaxis(x, axes, (-2, -1))[index]
    return make_view(a, derive, update if is_writable else None, get_diagonal)


overload(np.diagonal, view=True)(
    lambda a, offset=0, axis1=0, axis2=1: make_diagonal_view(a, offset, (axis1, axis2))
)
overload(np.linalg.diagonal, view=True)(lambda x, *, offset=0: np.diagonal(x, offset, -2, -1))
register_subject("shapes")
