"""Derivatives at repeated eigenvalues and singular values.

The derivative of an eigenvector divides by the gaps between eigenvalues. Where a gap is zero, a
smooth function such as ``V * f(w) @ V.T`` has a zero numerator too, and the quotient is a limit.

Forward mode chooses the eigenvectors that stay continuous along the tangent, which makes the term
vanish; their tangent has no part within their eigenspace. Reverse mode first gives NaN, which
starts the thorough pass of ``masking``. That pass separates the eigenvalues by an infinitesimal,
and applies l'Hopital's rule, accurately enough for a second derivative. A quotient that has no
limit, or whose limit needs a higher order, stays NaN.
"""

import contextlib
import copy
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from compmathai.autodiff.core import ACTIVE_TRACES, SAFE, Args, Params, Rule
from compmathai.autodiff.forward import JVPTrace
from compmathai.autodiff.masking import apply_masked_jvp
from compmathai.autodiff.rules import ElementwisePrimitive, MultiOutputPrimitive, broadcast_batch
from compmathai.autodiff.ties import DifferentiationTrace, detach, may_be_true
from compmathai.autodiff.tracer import ArraySpec, get_dtype, get_shape, is_abstract, snapshot

_KEEPS_BASES = ContextVar("keeps_bases", default=False)  # a tape already holds the eigenvectors


def _make_nan(mask: Any, like: Any) -> Any:
    """Return NaN at the entries ``mask`` and zero elsewhere, with the dtype of ``like``."""
    return np.where(mask, like.dtype.type(np.nan), like.dtype.type(0))


def _make_zeros(x: Any, mask: Any) -> Any:
    return np.zeros(np.broadcast_shapes(np.shape(x), np.shape(mask)), x.dtype)


#: Zero, but its derivative is NaN if any derivative passes through the entries ``mask`` of ``x``.
_forbid_derivative_p: ElementwisePrimitive = ElementwisePrimitive(
    "forbid_derivative",
    _make_zeros,
    lambda g, y, x, mask: _make_nan(mask & (g != 0), y) + _forbid_derivative_p(g + y, mask),
    None,
    nan_risk=SAFE,
)


#: The same, for derivatives of the second order and above.
_forbid_second_derivative_p = ElementwisePrimitive(
    "forbid_second_derivative",
    _make_zeros,
    lambda g, y, x, mask: g * _forbid_derivative_p(x, mask),
    None,
    nan_risk=SAFE,
)


def _compute_magnitude(x: Any) -> Any:
    return np.max(abs(detach(x)), (-2, -1), keepdims=True, initial=0)


def _get_tolerance(x: Any) -> Any:
    """Return the relative size below which a numerator is taken to be rounding error."""
    return np.finfo(x.dtype).eps ** 0.6


def _divide(numerator: Any, denominator: Any, is_zero: Any, is_significant: Any) -> Any:
    """Divide. At ``is_zero`` give NaN if the numerator ``is_significant``, and otherwise 0."""
    quotient = np.where(is_zero, 0, numerator / np.where(is_zero, 1, denominator))
    return quotient + _make_nan(is_zero & is_significant, quotient)


def _expand_in_series(x: Any, traces: Args) -> list[Any]:
    """Return ``x`` and its derivatives along the nested ``traces``, which have equal tangents."""
    series = [snapshot(x)]
    for trace in reversed(traces):
        slope = series[-1].state[0] if trace.owns(series[-1]) else 0 * series[-1]
        series = [*(term.value if trace.owns(term) else term for term in series), snapshot(slope)]
    return series


def _take_limit(numerator: Any, denominator: Any, is_zero: Any, traces: Args) -> Any:
    """Return the quotient at the entries ``is_zero``. A second trace makes it differentiable."""
    n, d = _expand_in_series(numerator, traces), _expand_in_series(denominator, traces)
    slope = np.where(is_zero, d[1], 1)
    limit = n[1] / slope
    if len(traces) == 1:
        limit = limit + _forbid_derivative_p(d[0], is_zero)
    else:
        limit = limit - d[0] * (n[2] - d[2] * limit) / (2 * slope * slope)
        limit = limit + _forbid_second_derivative_p(d[0], is_zero)
    limit = np.where(is_zero, limit, 0)
    # An earlier decomposition on the tape would need the limit's own slope, which is unknown.
    return traces[-1].make_tracer(limit, np.broadcast_to(_make_nan(is_zero, limit), limit.shape))


class SpectralPrimitive(MultiOutputPrimitive):
    """A decomposition of ``a`` whose result number ``value_index`` may have repeated entries.

    ``estimate_errors(a, *outs)`` bounds the rounding error of those values. The rules are
    ``jvp(t, outs, errors, divide)`` and ``vjp(gs, outs, errors, divide)``, the latter for the
    conjugate transpose. They call ``divide(numerator, denominator, is_zero)`` wherever a
    denominator can be zero. ``aligned`` is the primitive that takes a tangent as second argument,
    and returns vectors that are continuous along it.
    """

    def __init__(
        self, name: str, impl: Rule, rules: Args, value_index: int = 0, aligned: Any = None
    ) -> None:
        batch = lambda args, is_batched, **params: self(
            *broadcast_batch(args, is_batched), **params
        )
        cost = lambda out, a, *direction: a.size * min(a.shape[-2:])
        super().__init__(name, impl, self.compute_tangents, batch=batch, cost=cost)
        self._estimate_errors, self._jvp_rule, self._vjp_rule = rules
        self.value_index, self.aligned = value_index, aligned

    def _get_errors(self, a: Any, outs: Args) -> Any:
        return self._estimate_errors(*map(detach, (a, *outs)))

    def find_degenerate_values(self, a: Any, outs: Args) -> Any:
        """Return for each value whether it is repeated, or is a singular value of zero."""
        values, errors = detach(outs[self.value_index]), self._get_errors(a, outs)
        is_repeated = np.any(find_ties(values, errors), -1)
        return is_repeated | (values <= errors) if len(outs) == 3 else is_repeated

    def compute_tangents(self, tangents: Args, outs: Args, a: Any, *_: Any, **params: Any) -> Args:
        def divide(numerator: Any, denominator: Any, is_zero: Any) -> Any:
            if not may_be_true(is_zero):
                return numerator / denominator
            noise = _get_tolerance(numerator) * _compute_magnitude(tangents[0])
            quotient = _divide(numerator, denominator, is_zero, abs(detach(numerator)) > noise)
            return quotient + _forbid_derivative_p(numerator, is_zero)

        return self._jvp_rule(tangents[0], outs, self._get_errors(a, outs), divide, **params)

    def call_with_jvp(self, args: Args, tangents: Args, params: Params) -> tuple[Args, Args]:
        a, outs = args[0], self(*args, **params)
        can_align = self.aligned and not _KEEPS_BASES.get()
        if can_align and may_be_true(self.find_degenerate_values(a, outs)):
            outs = self.aligned(a, detach(tangents[0]), **params)
        return outs, self.compute_tangents(tangents, outs, a, **params)

    def call_with_vjp(self, args: Args, is_active: Args, params: Params) -> tuple[Args, Rule]:
        outs = self(*args, **params)
        return outs, functools.partial(self.pull_back, args[0], outs, params, ())

    def pull_back(self, a: Any, outs: Args, params: Params, traces: Args, gs: Args) -> list[Any]:
        """Return the cotangent of ``a``. Along the JVP ``traces``, if any, the values separate."""
        gs, k = [g if g is None else g.conj() for g in gs], self.value_index
        vector_gs = [g for index, g in enumerate(gs) if index != k and g is not None]
        if not vector_gs:
            gs[k] = _require_symmetry(gs[k], outs[k])
            return [self._vjp_rule(gs, outs, None, None, **params).conj()]
        errors = self._get_errors(a, outs)
        noise = _get_tolerance(a) * sum(map(_compute_magnitude, vector_gs))

        def divide(numerator: Any, denominator: Any, is_zero: Any) -> Any:
            if not may_be_true(is_zero):
                return numerator / denominator
            is_significant = abs(detach(numerator)) > noise
            is_resolved = abs(detach(denominator)) > 4 * errors[..., None, :]
            is_zero = is_zero & ~(is_significant & is_resolved)
            quotient = _divide(numerator, denominator, is_zero, is_significant)
            if traces:
                return quotient + _take_limit(numerator, denominator, is_zero, traces)
            for trace in ACTIVE_TRACES.get() if is_abstract(is_zero) else ():
                trace.needs_thorough_masks = True  # type: ignore[attr-defined]
            return quotient + _make_nan(is_zero, quotient)

        # For nearly equal values the limit is also more accurate than the quotient.
        margins = errors + _get_tolerance(a) / 16 * abs(detach(outs[k]))
        return [self._vjp_rule(gs, outs, margins, divide, **params).conj()]


def find_ties(values: Any, errors: Any) -> Any:
    """Flag the pairs of distinct indices whose ``values`` agree within ``errors``."""
    is_close = (
        abs(values[..., None, :] - values[..., None]) <= errors[..., None, :] + errors[..., None]
    )
    return is_close & ~np.eye(values.shape[-1], dtype=bool)


def _require_symmetry(g: Any, values: Any) -> Any:
    """Return ``g``, with NaN where equal ``values`` have different cotangents: that is a kink."""
    values, plain = detach(values), detach(g)[..., None, :]
    tolerance = np.sqrt(np.finfo(g.dtype).eps) * _compute_magnitude(plain)
    is_kink = (values[..., None, :] == values[..., None]) & (abs(plain - plain.mT) > tolerance)
    return g + _make_nan(np.any(is_kink, -1), g)


def has_spectral_node(nodes: Args) -> bool:
    return any(isinstance(node.primitive, SpectralPrimitive) for node in nodes)


@contextlib.contextmanager
def _keep_bases() -> Iterator[None]:
    token = _KEEPS_BASES.set(True)
    try:
        yield
    finally:
        _KEEPS_BASES.reset(token)


def _get_results(nodes: Args, index: int) -> list[Any]:
    return [result.out for result in nodes[index + 1 : index + 1 + nodes[index].out[0]]]


def replay_jvp(nodes: Args, index: int, tangents: Args) -> list[Any]:
    """Return the tangents of the results of node ``index``, for the eigenvectors on the tape."""
    primitive, args, params, *_ = nodes[index]
    if isinstance(primitive, SpectralPrimitive):
        return [*primitive.compute_tangents(tangents, _get_results(nodes, index), *args, **params)]
    with _keep_bases():
        return primitive.call_with_jvp(args, tangents, params)[1]


def _separate_values(traces: Args, nodes: Args, risks: Args) -> list[Any]:
    """Return ``nodes`` with tracers of the last of ``traces``, along which all ties separate."""
    trace, lifted_nodes, tangents = traces[-1], list(nodes), dict[Any, Any]()
    lift = lambda x, t: x if type(x) is ArraySpec else trace.make_tracer(snapshot(x), t)
    for index, (primitive, args, params, out, parents) in enumerate(nodes):
        given = [tangents.get(parent) for parent in parents]
        has_tangent = any(t is not None for t in given)
        if not (has_tangent or isinstance(primitive, SpectralPrimitive)):
            continue
        lifted = [*map(lift, args, given), *args[len(given) :]]
        if isinstance(primitive, SpectralPrimitive):
            outs, k = _get_results(nodes, index), primitive.value_index
            slopes = replay_jvp(nodes, index, given) if has_tangent else [None] * len(outs)
            offsets = np.arange(outs[k].shape[-1], 0, -1).astype(outs[k].dtype)
            offsets = np.broadcast_to(offsets, outs[k].shape)
            slopes[k] = slopes[k] + offsets if has_tangent else offsets
            outs = [*map(lift, outs, slopes)]
            out = len(outs), functools.partial(primitive.pull_back, lifted[0], outs, params, traces)
            for position, result in enumerate(outs, index + 1):
                lifted_nodes[position] = nodes[position]._replace(out=result)
            tangents.update(enumerate(slopes, index + 1))
        elif primitive.multiple_results:
            is_active = [parent is not None for parent in parents]
            with _keep_bases():
                outs, pullback = primitive.call_with_vjp(lifted, is_active, params)
            slopes = [y.state[0] if trace.owns(y) else None for y in map(snapshot, outs)]
            out = len(outs), pullback
            tangents.update(enumerate(slopes, index + 1))
        else:
            options = params | {"in_place": False} if primitive.is_update else params
            tangents[index] = apply_masked_jvp(primitive, given, out, args, options, risks[index])
            out = lift(out, tangents[index])
        lifted_nodes[index] = nodes[index]._replace(args=lifted, out=out)
    return lifted_nodes


def run_with_separated_values(run_pass: Rule, tape: Any, seeds: Args) -> list[Any]:
    """Return the backward pass ``run_pass(tape, seeds)``, with its limit at repeated values."""
    if not has_spectral_node(tape.nodes):
        return run_pass(tape, seeds)
    is_nested = any(isinstance(trace, DifferentiationTrace) for trace in ACTIVE_TRACES.get())
    lifted, risks, traces = copy.copy(tape), tape.nan_risks.update().upstream, []
    with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
        for _ in range(1 + is_nested):
            traces.append(stack.enter_context(JVPTrace()))
            lifted.nodes = _separate_values(tuple(traces), lifted.nodes, risks)
        unwrap = lambda g: g if g is None else _expand_in_series(g, traces)[0]
        cotangents = [*map(unwrap, run_pass(lifted, seeds))]
        if not any(get_shape(g) for _, g in seeds):
            return cotangents
        # The seeds may themselves depend on the gaps, as those of a loop's body do. That matters
        # only if a result depends on the choice of eigenvectors, which other seeds reveal as NaN.
        make_probe = lambda g: (
            np.cos(np.arange(np.size(g)) ** 2).reshape(get_shape(g)).astype(get_dtype(g))
        )
        probes = map(unwrap, run_pass(lifted, [(index, make_probe(g)) for index, g in seeds]))
    pairs: Any = zip(cotangents, probes, strict=True)
    return [g if g is None else g + _make_nan(np.isnan(probe), g) for g, probe in pairs]
