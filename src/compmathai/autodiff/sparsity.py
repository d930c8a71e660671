"""Structural zeros: entries that are zero for every input, because a constant factor is zero.

In ``np.sqrt(2 * D * t)`` the entry for ``t = 0`` does not depend on ``D``, but the chain rule gives
it an infinite slope times zero, which is NaN. Reverse mode therefore takes such an entry out of a
root or a power, and treats it as a constant.
"""

from typing import Any

import numpy as np

from compmathai.autodiff.core import SINGULAR, Args
from compmathai.autodiff.ties import DifferentiationTrace, detach, may_be_true
from compmathai.autodiff.tracer import Tracer, get_shape, is_weak

#: The positions of the arguments whose zeros make the result zero: any of them, or all together.
_ANY = {"multiply": (0, 1), "divide": (0,), "negative": (0,), "absolute": (0,), "sqrt": (0,)}
_ALL = {"add": (0, 1), "subtract": (0, 1), "sum": (0,)}


def _get_positions(node: Any) -> tuple[int, ...]:
    primitive = node.primitive
    if primitive is None or primitive.is_custom or primitive.multiple_results:
        return ()
    if primitive.name == "power":
        return (0,) if type(node.args[1]) in (int, float) and node.args[1] > 0 else ()
    return (0,) if primitive.is_view else _ANY.get(primitive.name, _ALL.get(primitive.name, ()))


def _combine(node: Any, masks: Args) -> Any:
    primitive, args, params, out, _ = node
    known = [mask for mask in masks if mask is not None]
    if not known or (primitive.name in _ALL and len(known) < len(masks)):
        return None
    if primitive.name == "sum":
        return np.all(known[0], **params)
    if primitive.name != "item" and primitive.is_view:
        return primitive(known[0], *args[1:], **params)
    merge = np.logical_and if primitive.name in _ALL else np.logical_or
    return np.broadcast_to(merge(*known) if len(known) > 1 else known[0], get_shape(out))


def _is_differentiated(x: Any) -> bool:
    return type(x) is Tracer and (
        isinstance(x.owner, DifferentiationTrace) or _is_differentiated(x.value)
    )


def find_structural_zeros(nodes: Args, index: int, cache: dict[int, Any]) -> Any:
    """Return the mask of the structural zeros of node ``index``, or None if it has none."""

    def find_constant_zeros(x: Any) -> Any:
        if _is_differentiated(x):  # a constant on this tape, but not for an enclosing derivative
            return None
        mask = np.equal(x, 0)
        return None if type(mask) in (np.ndarray, np.bool_) and not mask.any() else mask

    pending = [index]
    while pending:
        node = nodes[current := pending[-1]]
        positions = () if current in cache else _get_positions(node)
        parents = [node.parents[position] for position in positions]
        if missing := [parent for parent in parents if parent is not None and parent not in cache]:
            pending += missing
        elif pending.pop() not in cache:
            pairs = zip(positions, parents, strict=True)
            masks = [find_constant_zeros(node.args[k]) if p is None else cache[p] for k, p in pairs]
            cache[current] = _combine(node, masks)
    return cache[index]


def apply_outside_zeros(primitive: Any, args: Args, nodes: Args, cache: dict[int, Any]) -> Any:
    """Apply a root or a power, but not to the structural zeros of its base. None if it has none."""
    base, *others = args
    if primitive.get_nan_risk([None, *others]) < SINGULAR or not may_be_true(detach(base) == 0):
        return None
    if is_weak(base) or (is_zero := find_structural_zeros(nodes, base.state, cache)) is None:
        return None
    regular = primitive(np.where(is_zero, 1, base), *others)
    return np.where(is_zero, primitive(*map(detach, args)), regular)[()]
