"""Derivatives at ties: every nonsmooth operation takes the limit from the same direction.

``abs``, ``maximum`` and a comparison inside ``np.where`` each have two formulas, which meet at a
tie. If each chose its own, a smooth composite such as ``np.cos(abs(x))`` would get a wrong
derivative there. So we imagine that the inputs move along one *probe* direction, and each operation
uses the formula that holds just after the move (Kakade and Lee, 2018). In forward mode the probe is
the tangent. In reverse mode it is a fixed vector of distinct positive entries.
"""

from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import (
    ACTIVE_TRACES,
    PRIMITIVES,
    SAFE,
    SINGULAR,
    Args,
    Params,
    Primitive,
    Trace,
)
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.masking import apply_masked_jvp
from compmathai.autodiff.tracer import (
    ArraySpec,
    Tracer,
    get_concrete,
    get_dtype,
    get_shape,
    get_spec,
    is_abstract,
    snapshot,
)

#: The piecewise constant primitives, and their value as a function of the sign of ``a - b``.
_JUMPS = {
    "less": lambda side: side < 0,
    "less_equal": lambda side: side <= 0,
    "greater": lambda side: side > 0,
    "greater_equal": lambda side: side >= 0,
    "sign": lambda side: side,
}
_JUMP_HISTORY_SIZE = 16
NO_TIE = object()


def detach(x: Any) -> Any:
    """Return ``x`` without the tracers of any differentiation."""
    return PRIMITIVES["stop_gradient"](x) if type(x) is Tracer else x


def may_be_true(mask: Any) -> bool:
    """Return whether some entry of ``mask`` is true, or can be when a program runs."""
    return is_abstract(mask) or bool(np.count_nonzero(get_concrete(mask)))


def get_velocity(x: Any, axis: tuple[int, ...] = (), skip_innermost: bool = False) -> Any:
    """Return the derivative of ``x`` along the probe, or None if nothing differentiates ``x``.

    The outermost differentiation that moves an entry decides it, so that all levels agree. With
    ``axis``, whole vectors are decided, and only by forward mode.
    """
    if type(x) is not Tracer or x.owner.is_abstract:
        return None
    trace = x.owner
    if trace.batch_ndim:
        outer = get_velocity(x.value, tuple(k + 1 for k in axis), skip_innermost)
        return None if outer is None else Tracer(trace, snapshot(outer))
    outer = get_velocity(x.value, axis)
    is_decided = type(outer) is np.ndarray and not axis and outer.all()
    if skip_innermost or is_decided or (axis and not trace.is_forward):
        return outer
    own = detach(trace.get_probe(x))
    if outer is None:
        return own
    return np.where(np.any(outer != 0, axis, keepdims=True) if axis else outer != 0, outer, own)


def get_tie_side(a: Any, b: Any) -> Any:
    """Return the sign that ``a - b`` takes along the probe: one integer, if the same throughout.

    If the values are known and no entries are equal, return ``NO_TIE``.
    """
    if not may_be_true(detach(a) == detach(b)):
        return NO_TIE
    with np.errstate(all="ignore"):
        side = np.sign(get_velocity(snapshot(a if type(b) is int and not b else a - b)))
    if type(side) is not Tracer and side.size and (side == side.flat[0]).all():
        return int(side.flat[0])
    return side


def compute_probe(nodes: Args, index: int, probes: dict[int, Any]) -> Any:
    """Return the probe's tangent at node ``index`` of a tape, caching it in ``probes``.

    A node that is neither elementwise nor a view counts as an input, so that the probe costs no
    matrix products.
    """
    pending = [index]
    while pending:
        primitive, args, params, out, parents = nodes[current := pending[-1]]
        if current in probes:
            pending.pop()
        elif primitive is None or not (primitive.is_elementwise or primitive.is_view):
            probes[current] = _make_probe(current, get_spec(out))
        elif missing := [p for p in parents if p is not None and p not in probes]:
            pending += missing
        else:
            tangents = [None if p is None else probes[p] for p in parents]
            values = detach(out), [*map(detach, args)]
            probes[current] = apply_masked_jvp(primitive, tangents, *values, params, SINGULAR)
    return probes[index]


def _make_probe(index: int, spec: ArraySpec) -> Any:
    """Return numbers in [1, 2) that differ between entries and between nodes."""
    counts = np.arange(np.prod(spec.shape, dtype=int), dtype=np.finfo(spec.dtype).dtype)
    counts *= 1 / (counts.size + 1)
    counts += 1
    return (
        (counts * (1 + index * 0.6180339887498949 % 1)).astype(spec.dtype).reshape(spec.shape)[()]
    )


class Jump(NamedTuple):
    """A comparison, or a sign, whose ``value`` at a tie differs from its limit along the probe."""

    value: Any
    limit: Any
    is_tie: Any


class RevisableSides:
    """Makes the kinks on a tape follow comparisons that could not be replaced by their limits.

    A mask may be cast, combined or used as an index, and its branch is then final. A kink's side
    matters only to the backward pass, so it can be reversed afterwards, at the entries where such a
    comparison of the same shape has a tie and none depends on the original direction.
    """

    def __init__(self) -> None:
        self.kinks: list[list[Any]] = []  # the arguments of each kink's rules, its side last
        self._ties: dict[tuple[Any, bool], Any] = {}  # by shape and agreement with the probe

    def note_comparison(self, is_tie: Any, agrees: Any) -> None:
        for verdict in (agrees,) if type(agrees) is bool else (True, False):
            entries = is_tie if type(agrees) is bool else is_tie & (agrees == verdict)
            key = get_shape(entries), verdict
            self._ties[key] = (
                np.logical_or(self._ties[key], entries) if key in self._ties else entries
            )

    def revise(self) -> None:
        for args in self.kinks:
            shape = np.broadcast_shapes(*map(get_shape, args[:-1]))
            if (is_reversed := self._ties.get((shape, False))) is not None:
                is_fixed = self._ties.get((shape, True), False)
                is_reversed = np.logical_and(is_reversed, np.logical_not(is_fixed))
                args[-1] = args[-1] * (1 - 2 * is_reversed.astype(np.int8))
        self.kinks, self._ties = [], {}


class DifferentiationTrace(Trace):
    """What forward and reverse mode share: the treatment of ties and of constant operations."""

    is_forward = False

    def __init__(self) -> None:
        super().__init__()
        enclosing = [t._jumps for t in ACTIVE_TRACES.get() if isinstance(t, DifferentiationTrace)]
        self._jumps: dict[int, Jump] = enclosing[0] if enclosing else {}  # by id of the value
        # Python's if cannot take a limit, so note the scalar ties, each identified by its speed.
        self._unused_jumps: dict[int, float | None] = {}
        self._kinks: set[float | None] = set()
        self._revisable = None if self.is_forward else RevisableSides()

    def differentiate(self, primitive: Any, args: Args, values: Args, params: Params) -> Any:
        """Apply ``primitive``. ``values`` may end with an extra argument for its rules."""
        raise NotImplementedError

    def get_probe(self, x: Tracer) -> Any:
        """Return the derivative of this trace's ``x`` along the probe."""
        raise NotImplementedError

    def get_nan_risk(self, x: Tracer) -> int:
        """Return the highest NaN risk among the operations that led to this trace's ``x``."""
        raise NotImplementedError

    def process(self, primitive: Primitive, args: Args, values: Args, params: Params) -> Any:
        if not primitive.is_differentiable:
            if primitive.name not in _JUMPS:
                return primitive(*values, **params)
            return self._note_jump(primitive, args, primitive(*map(detach, values)))
        if primitive.resolve_ties is not None:
            side = primitive.resolve_ties(*args)
            values = [*values, 1 if side is NO_TIE else side]
            if side is not NO_TIE and self._revisable and self._is_only_level(values):
                self._revisable.kinks.append(values)
            elif side is not NO_TIE and not any(map(get_shape, args)):
                self._kinks.add(_get_speed(*args))
        elif self._jumps and primitive.name in ("where", "multiply"):
            args, values = list(args), list(values)
            for index, arg in enumerate(args):
                if id(arg) in self._jumps:
                    args[index] = values[index] = self._take_limit(primitive, args, index)
        return self.differentiate(primitive, args, values, params)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        self._jumps = {}
        if kind is None and self._revisable:
            self._revisable.revise()
        if kind is None and any(self._kinks.intersection(self._unused_jumps.values())):
            raise TracingError(
                "a comparison and abs, maximum or minimum both have a tie at this point, and take "
                "it from opposite sides. Pass the comparison directly to np.where."
            )

    def _is_only_level(self, values: Args) -> bool:
        """Return whether no other differentiation has seen, or will see, this operation."""
        traces = ACTIVE_TRACES.get()
        others = [*traces[traces.index(self) + 1 :]] if self in traces else []
        for x in values:
            while type(x) is Tracer:
                others, x = [*others, x.owner], x.value
        return not any(isinstance(trace, DifferentiationTrace) for trace in others)

    def _note_jump(self, primitive: Primitive, args: Args, out: Any) -> Any:
        """Remember the limit of a comparison along the probe, if it differs from its value."""
        (a, b), evaluate = (*args, 0)[:2], _JUMPS[primitive.name]
        side = NO_TIE if get_dtype(a).kind == "c" else get_tie_side(a, b)
        if side is NO_TIE:
            return out
        is_tie, agrees = detach(a) == detach(b), evaluate(side) == evaluate(0)
        if self._revisable and primitive.name != "sign":
            self._revisable.note_comparison(is_tie, agrees)
        if type(side) is int and agrees:
            return out
        if type(out) in (bool, np.bool_):  # which have only two instances, and so no useful id
            out = np.array(out)
            self._unused_jumps[id(out)] = _get_speed(*args)
        self._jumps[id(out)] = Jump(out, evaluate(side), is_tie)
        if len(self._jumps) > _JUMP_HISTORY_SIZE:
            del self._jumps[next(iter(self._jumps))]
        return out

    def _take_limit(self, primitive: Primitive, args: Args, index: int) -> Any:
        """Return the jump ``args[index]``, with its limit wherever the result stays the same."""
        value, limit, is_tie = self._jumps[id(args[index])]
        self._unused_jumps.pop(id(value), None)
        others = [*args[:index], *args[index + 1 :]]
        is_singular = [_get_nan_risk(x) == SINGULAR for x in others]
        if any(is_singular) != all(is_singular):  # a guard, as in where(x > 0, sqrt(x), 0)
            return snapshot(value) if type(value) is Tracer else value.copy()
        with np.errstate(all="ignore"):
            is_continuous = is_tie & np.equal(*[*map(detach, others), 0][:2])
            for x in others if all(is_singular) else ():
                is_continuous = is_continuous & np.isfinite(get_velocity(snapshot(x)))
        if self._revisable:
            is_switched = is_continuous if get_shape(is_continuous) == get_shape(is_tie) else is_tie
            self._revisable.note_comparison(is_switched, True)
        return np.where(is_continuous, limit, value)


def _get_speed(a: Any, b: Any = 0) -> float | None:
    """Return how fast two tied scalars separate along the probe, if that is one known number."""
    with np.errstate(all="ignore"):
        velocity = None if is_abstract(a) or is_abstract(b) else get_velocity(snapshot(a - b))
    return None if velocity is None or type(velocity) is Tracer else float(abs(velocity))


def _get_nan_risk(x: Any) -> int:
    if type(x) is not Tracer:
        return SAFE
    own = x.owner.get_nan_risk(x) if isinstance(x.owner, DifferentiationTrace) else SAFE
    return max(own, _get_nan_risk(x.value))
