"""The running sums of a backward pass.

Indexing reads or writes a few entries of a large array. Its cotangent is kept as a description of
those entries, so that a loop over the n rows of an array costs O(n) and not O(n^2).
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import PRIMITIVES, Args
from compmathai.autodiff.rules import cast, expand, make_zeros, strengthen
from compmathai.autodiff.tracer import ArraySpec, Tracer, get_dtype, get_shape, is_weak


class SparseCotangent(NamedTuple):
    """An array of zeros with ``values`` added at ``index``, or at the integer ``arrays``."""

    values: Any
    arrays: Args
    index: Any


class UpdatedCotangent(NamedTuple):
    """The cotangent of a write's target: ``g``, with zeros at the entries if they were replaced."""

    g: Any
    arrays: Args
    index: Any
    is_replaced: bool


class CotangentAccumulator:
    """A sum for each node of a tape. A sum with too small a shape stands for its broadcast."""

    def __init__(self, nodes: Args, dtype: np.dtype | None = None) -> None:
        self.nodes, self.dtype = nodes, dtype
        self._dense: dict[int, Any] = {}
        self._sparse: dict[int, list[SparseCotangent]] = defaultdict(list)
        self._private: dict[int, Any] = {}  # dense sums that nothing else refers to
        self._last_private: Any = None
        self._pending: Any = None

    def _get_dtype(self, index: int) -> np.dtype:
        return get_dtype(self.nodes[index].out) if self.dtype is None else self.dtype

    def add(self, index: int, term: Any) -> None:
        """Add ``term`` to the sum of node ``index``. None stands for zero."""
        kind = type(term)
        if kind is SparseCotangent:
            self._sparse[index].append(term)
        elif kind is UpdatedCotangent:  # wait until the node's other rules have read g
            self._pending = index, term
        elif term is not None:
            if kind is not float:  # which adopts the dtype when it needs one
                term = cast(term, self._get_dtype(index))
            self._dense[index] = self._dense[index] + term if index in self._dense else term

    def _add_pending(self) -> None:
        (index, term), self._pending = self._pending, None
        g, is_private = term.g, term.g is self._last_private
        if term.is_replaced:
            zero = get_dtype(g).type(0)
            g = PRIMITIVES["set"](g, zero, *term.arrays, index=term.index, in_place=is_private)
        if is_private or term.is_replaced:
            self._private[index] = g
        self.add(index, g)

    def pop(self, index: int) -> Any:
        """Remove and return the sum of node ``index``, or None if it has no terms."""
        if self._pending:
            self._add_pending()
        total, out = self._dense.pop(index, None), self.nodes[index].out
        if self._private or index in self._sparse:
            total = self._apply_sparse_terms(index, total)
        else:
            self._last_private = None
        if type(out) is Tracer:
            out.owner.note_cotangent(out, total)
        return total

    def _apply_sparse_terms(self, index: int, total: Any) -> Any:
        is_private = self._private.pop(index, False) is total
        if index in self._sparse:
            dtype, shape = self._get_dtype(index), get_shape(self.nodes[index].out)
            if total is None:
                total = make_zeros(ArraySpec(shape, dtype))
            total = expand(total, shape, dtype)
            for values, arrays, key in self._sparse.pop(index):
                total = PRIMITIVES["scatter"](
                    total, values, *arrays, index=key, in_place=is_private
                )
                is_private = True
        self._last_private = total if is_private else None
        return total

    def pop_expanded(self, index: int, keep_weak: bool = False) -> Any:
        """Remove and return the sum of node ``index``, with the full shape of its value."""
        if (total := self.pop(index)) is None:
            return None
        dtype = self._get_dtype(index)
        if not keep_weak and type(total) is not np.ndarray and is_weak(total):
            total = strengthen(total, dtype)
        return expand(total, get_shape(self.nodes[index].out), dtype)
