"""Every order of vector and matrix norm, and condition numbers. ``norms`` has the Euclidean one."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from compmathai.autodiff.primitives.elementwise import to_inexact
from compmathai.autodiff.primitives.norms import compute_norm
from compmathai.autodiff.rules import register_subject
from compmathai.autodiff.tracer import overload


def _get_axes(x: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


@overload(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = to_inexact(x)
    axes = _get_axes(x, axis)
    if isinstance(ord, str):
        raise ValueError(f"ord must be a number for a vector norm, got {ord!r}")
    if ord is None or ord == 2:
        return compute_norm(x, tuple(sorted(axes)), keepdims)
    if ord == 0:
        return np.sum(x != 0, axes, keepdims=keepdims).astype(x.real.dtype)
    if abs(ord) == np.inf and (x.size or ord < 0):  # the other formula gives 0 for no entries
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdims)
    ord = float(ord)
    powers = np.sum(abs(x) ** ord, axes, keepdims=keepdims)
    return (
        powers if ord == 1 else np.where(powers == 0, 0, (powers + (powers == 0)) ** (1 / ord))[()]
    )


@overload(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = to_inexact(x)
    axes = _get_axes(x, axis)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"a norm takes one or two axes, got {len(axes)}")
    if len(axes) == 1 or ord in (None, "fro", "f"):
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord if len(axes) == 1 else 2)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(matrices)
    elif ord in (1, -1, np.inf, -np.inf):
        values = np.sum(abs(matrices), -2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(
            f"ord must be 'fro', 'nuc', or +-1, +-2 or +-inf for a matrix, got {ord!r}"
        )
    if ord == "nuc" or (ord > 0 and not x.size):
        norm = np.sum(values, -1)
    else:
        norm = np.max(values, -1) if ord > 0 else np.min(values, -1)
    return np.expand_dims(norm, axes) if keepdims else norm


@overload(np.linalg.matrix_norm)
def _matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)


@overload(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return _matrix_norm(x, ord=p) * _matrix_norm(np.linalg.inv(x), ord=p)
    s = np.linalg.svdvals(x)
    largest, smallest = np.max(s, -1), np.min(s, -1)
    with np.errstate(all="ignore"):
        return np.where(
            largest == 0, np.inf, smallest / largest if p == -2 else largest / smallest
        )[()]


register_subject("linear algebra")
