"""Keep NaN in unused entries out of a derivative.

In ``np.where(x > 0, np.sqrt(x), 0)`` the unselected entries get a cotangent of zero. The chain rule
multiplies that by an infinite or NaN slope, which gives NaN. Testing for zero cotangents would hide
real singularities and break second derivatives. So a mask follows the selection itself back along
the tape, for as long as some operation behind it has a NaN risk.

A *thorough* search also distrusts the data, and continues through products and solves. It is slow,
so it runs only if the first backward pass gave NaN. A traced program holds both versions.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from compmathai.autodiff.core import ACTIVE_TRACES, NONLINEAR, SAFE, SINGULAR, Args, Params
from compmathai.autodiff.cotangents import CotangentAccumulator
from compmathai.autodiff.rules import BOOL, cast, expand, strengthen
from compmathai.autodiff.tracer import Tracer, get_concrete, get_dtype, get_shape, is_abstract

Masks = dict[int, Any]  # for some nodes, the entries on which the results depend
IS_THOROUGH = ContextVar("is_thorough", default=False)


class NanRisks:
    """The NaN risk of each node of a tape, computed when it is first needed."""

    def __init__(self, nodes: Args) -> None:
        self.nodes = nodes
        self.own: list[int] = []
        self.upstream: list[int] = []  # the highest risk here or behind, as far as masks propagate
        self.may_hold_nan: list[bool] = []  # something here or behind can spread NaN in the data
        self.has_selection = self.needs_masks = self.needs_thorough_masks = False

    def note_selection(self, parents: Args) -> None:
        """Record that a node selects entries of ``parents``. Selecting from inputs is harmless."""
        self.has_selection |= any(p is not None and self.nodes[p].primitive for p in parents)

    def update(self) -> Self:
        upstream, may_hold_nan = self.upstream, self.may_hold_nan
        for primitive, args, _, _, parents in self.nodes[len(upstream) :]:
            own = inherited = SAFE
            suspect = False
            if primitive is not None and primitive.propagates_mask:
                for parent in parents:
                    if parent is not None:
                        inherited = max(inherited, upstream[parent])
                        suspect = suspect or may_hold_nan[parent]
                if primitive.selection_risk <= SINGULAR:
                    self.needs_masks |= inherited >= primitive.selection_risk
                    self.needs_thorough_masks |= suspect and discards_nan(primitive)
                if primitive.is_elementwise:
                    pairs = zip(args, parents, strict=False)
                    own = primitive.get_nan_risk([x if p is None else None for x, p in pairs])
            self.own.append(own)
            upstream.append(max(own, inherited))
            opaque = primitive is not None and not primitive.propagates_mask
            may_hold_nan.append(suspect or own > SAFE or opaque)
        return self


def discards_nan(primitive: Any) -> bool:
    """Return whether a selection can drop a NaN. A maximum cannot: it selects it."""
    return primitive.selection_risk <= NONLINEAR or primitive.is_view or primitive.is_update


def find_masks(risks: NanRisks, results: set[int], thorough: bool) -> Masks:
    """Return the mask of each risky node of which only some entries reach the ``results``."""
    nodes, masks = risks.nodes, dict[int, Any]()
    if not risks.has_selection or not (
        risks.update().needs_masks or (thorough and risks.needs_thorough_masks)
    ):
        return masks
    fully_used, sums = set(results), CotangentAccumulator(nodes, BOOL)
    for index in reversed(range(len(nodes))):
        primitive, args, params, out, parents = nodes[index]
        if primitive is None or primitive.multiple_results:
            fully_used.update(parent for parent in parents if parent is not None)
            continue
        mask = True if index in fully_used else sums.pop(index)
        if mask is None:
            continue
        if type(mask) is not Tracer and np.all(mask):
            mask = True
        elif not primitive.propagates_mask:
            masks[index] = mask = expand(mask, get_shape(out), BOOL)
        elif risks.own[index] > SAFE:
            masks[index] = mask
        for position, parent in enumerate(parents):
            if parent is None or parent in fully_used:
                continue
            risk = risks.upstream[parent]
            if thorough and risks.may_hold_nan[parent]:
                risk = SINGULAR if mask is not True or discards_nan(primitive) else risk
            if risk == SAFE or (mask is True and risk < primitive.selection_risk):
                fully_used.add(parent)
                continue
            used = primitive.propagate_mask(position, mask, out, args, params)
            if primitive.is_elementwise and get_shape(args[position]) != get_shape(out):
                used = primitive.unbroadcast(
                    used, expand(True, get_shape(out), BOOL), args[position]
                )
            sums.add(parent, used)
    return masks


def run_with_masks(run: Callable[[Masks], Args], risks: NanRisks, results: set[int]) -> Any:
    """Return ``run(masks)``, a backward pass, and repeat it with thorough masks if it gives NaN."""
    masks = find_masks(risks, results, IS_THOROUGH.get())
    cotangents = run(masks)
    if IS_THOROUGH.get():
        return cotangents
    if any(map(is_abstract, cotangents)):
        if risks.needs_thorough_masks and find_masks(risks, results, True).keys() != masks.keys():
            for trace in ACTIVE_TRACES.get():
                trace.needs_thorough_masks = True  # type: ignore[attr-defined]
    elif any(g is not None and has_nan(get_concrete(g)) for g in cotangents):
        token = IS_THOROUGH.set(True)
        try:
            return run(find_masks(risks, results, True))
        finally:
            IS_THOROUGH.reset(token)
    return cotangents


def has_nan(x: Any) -> bool:
    """Return whether a plain value contains NaN, in one pass and without a temporary array."""
    total = np.vdot(x, x) if type(x) is np.ndarray else x
    return bool(total != total)


def apply_masked_vjp(node: Any, position: int, g: Any, mask: Any) -> Any:
    """Apply the VJP rule of ``node`` to ``g``, ignoring the entries outside ``mask``."""
    primitive, args, params, out, _ = node
    out, args = primitive.zero_unused_operands(mask, out, args)
    with np.errstate(all="ignore"):
        if not primitive.is_elementwise:
            term = primitive.vjp(position, g, out, args, params)
            return np.where(primitive.propagate_mask(position, mask, out, args, params), term, 0)
        if not (rule := primitive.partials[position]):
            return None
        term = strengthen(cast(rule(g, out, *args, **params), get_dtype(out)), get_dtype(out))
    return primitive.unbroadcast(np.where(mask, term, 0), out, args[position])


def apply_masked_jvp(
    primitive: Any, tangents: Args, out: Any, args: Args, params: Params, risk: int
) -> Any:
    """Apply a JVP rule, ignoring unselected tangents: the loser of a maximum may have a NaN one."""
    if primitive.is_elementwise and risk >= primitive.selection_risk:
        tangents = [
            t if t is None else np.where(primitive.propagate_mask(k, True, out, args, params), t, 0)
            for k, t in enumerate(tangents)
        ]
    return primitive.jvp(tangents, out, args, params)
