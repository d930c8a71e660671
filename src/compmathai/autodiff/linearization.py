"""Evaluate a function that closes over tracers on plain values, with a directional derivative.

An adaptive algorithm makes its decisions on plain values, and only then repeats the accepted
operations on tracers. To make the derivatives accurate too it must estimate their error, although
in reverse mode they do not exist yet. A derivative along one random direction represents them.
"""

import functools
from typing import Any

import numpy as np

from compmathai.autodiff.batching import call_batched
from compmathai.autodiff.compiler.numpy_backend import get_compiled
from compmathai.autodiff.compiler.staging import stage
from compmathai.autodiff.compiler.state import StateMonitor
from compmathai.autodiff.core import ACTIVE_TRACES, SINGULAR, Args, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.forward import compute_jvp
from compmathai.autodiff.masking import apply_masked_jvp
from compmathai.autodiff.reverse import instantiate_zeros
from compmathai.autodiff.tape import Tape
from compmathai.autodiff.ties import DifferentiationTrace
from compmathai.autodiff.tracer import Tracer, get_concrete, get_dtype, get_shape


class Linearization:
    """The function ``f(t, x)`` and its derivative, while ``f`` is being differentiated.

    Attributes
    ----------
    function : callable
        The same as ``f``, for tracers.
    is_compiled : bool
        Whether ``f`` could be staged. If not, each evaluation runs ``f`` itself on tracers.
    parameters : list of tracers
        The traced values in the closure of ``f``, if it ``is_compiled``.
    order : int
        The number of enclosing differentiations, which bounds the order of any derivative.
    """

    def __init__(self, f: Rule, t: float, x: np.ndarray, vmap_message: str) -> None:
        traces = [trace for trace in ACTIVE_TRACES.get() if isinstance(trace, DifferentiationTrace)]
        self.function, self.order, self.is_compiled = f, len(traces), False
        self._vmap_message, self._rng = vmap_message, np.random.default_rng(0)
        # For each tape, its present length and the tangents of its nodes that are known.
        self._tapes: dict[Any, Any] = {t: (len(t.nodes), {}) for t in traces if type(t) is Tape}
        self.parameters: list[Any] = []
        monitor = StateMonitor(f)
        f(t, x)
        if monitor.is_opaque or monitor.has_changed():
            return
        try:
            ir, captured = stage(lambda t, x: [f(t, x)], [t, x])
        except Exception:  # the ordinary call succeeded, so this is a limit of staging
            return
        self.function, self.is_compiled = lambda t, x: ir(*captured, t, x)[0], True
        self.parameters, self._ir, self._examples = captured, ir, (t, x)
        self._constants = [*map(self.get_value, captured)]

    def _apply_jvp(self, t: Any, x: Any, dx: Any, *directions: Any) -> Args:
        ys, dys = compute_jvp(self._ir, [*self._constants, t, x], [*directions, None, dx])
        return [*ys, *instantiate_zeros(dys, ys)]

    @functools.cached_property
    def _compiled_jvp(self) -> Rule:
        (t, x), directions = self._examples, [*map(self.draw_direction, self._constants)]
        apply = lambda t, x, dx, weight: self._apply_jvp(
            t, x, dx, *(weight * direction for direction in directions)
        )
        return get_compiled(stage(apply, [t, x, x, 1.0]).ir)

    def compile_batched_jvp(self, dxs: np.ndarray, directions: Args) -> Rule:
        """Return the map from ``t``, ``x`` and rows like ``dxs`` to ``f(t, x)`` and its tangents.

        ``directions`` holds the matching rows of tangents for each of ``parameters``.
        """

        def apply(t: Any, x: Any, dxs: Any) -> Args:
            args, is_batched = [dxs, *directions], [True] * (1 + len(directions))
            apply_jvp = functools.partial(self._apply_jvp, t, x)
            y, dys = call_batched(apply_jvp, args, is_batched, [False, True])
            return [y.value, dys]

        return get_compiled(stage(apply, [*self._examples, dxs]).ir)

    def compute_jvp(self, t: float, x: np.ndarray, dx: np.ndarray, weight: float) -> Args:
        """Return ``f(t, x)`` and its tangent, as plain values.

        The tangent of ``x`` is ``dx``. That of the traced values in the closure of ``f`` is
        ``weight`` times a fixed direction.
        """
        if self.is_compiled:
            return self._compiled_jvp(t, x, dx, weight)
        ys, dys = compute_jvp(lambda x: [self.function(t, x)], [x], [dx])
        y, dy = self.get_value(ys[0]), get_concrete(instantiate_zeros(dys, ys)[0])
        tangent = self._get_closure_tangent(ys[0]) if weight else None
        return y, dy if tangent is None else dy + weight * tangent

    def get_value(self, x: Any) -> Any:
        """Return the plain value of ``x``, which must not be mapped by ``vmap``."""
        if get_shape(value := get_concrete(x)) != get_shape(x):
            raise TracingError(self._vmap_message)
        return value

    def draw_direction(self, x: Any) -> Any:
        """Return a random tangent with the magnitude of ``x``, or of order one if that is zero."""
        magnitude = np.where(x == 0, np.max(np.abs(x), initial=0) or 1, np.abs(x))
        return (magnitude * self._rng.uniform(0.5, 1.5, get_shape(x))).astype(get_dtype(x))

    def _get_closure_tangent(self, y: Any) -> Any:
        if type(y) is not Tracer:
            return None
        if y.owner in self._tapes:
            return self._replay_tape(y.owner.nodes, y.state, *self._tapes[y.owner])
        tangents = np.reshape(get_concrete(y.state[0]), (-1, *y.shape))  # vmap may add axes
        return np.tensordot(np.linspace(1, 2, len(tangents)), tangents, 1)

    def _replay_tape(self, nodes: Args, index: int, first_index: int, tangents: Any) -> Any:
        """Return the tangent of node ``index``. Values from before ``first_index`` are inputs."""
        pending = [index]
        while pending:
            if (current := pending.pop()) in tangents:
                continue
            primitive, args, params, out, parents = nodes[current]
            producer = current
            while producer >= first_index and nodes[producer].primitive is None:
                producer -= 1  # each result of a multi-output primitive has a node after it
            if producer != current:
                primitive, args, params, out, parents = nodes[producer]
            is_view = (
                primitive is not None
                and not primitive.multiple_results
                and (primitive.is_view or primitive.is_update)
            )
            if current < first_index and not is_view:  # a view has no stored value
                tangents[current] = self.draw_direction(get_concrete(out))
            elif missing := [p for p in parents if p is not None and p not in tangents]:
                pending += [current, *missing]
            else:
                given, args = [*map(tangents.get, parents)], [*map(get_concrete, args)]
                if all(tangent is None for tangent in given):
                    tangents[current] = None
                elif primitive.multiple_results:
                    results = primitive.call_with_jvp(args, given, params)[1]
                    tangents.update(enumerate(results, producer + 1))
                else:
                    params = params | {"in_place": False} if "in_place" in params else params
                    out = get_concrete(out)
                    tangents[current] = apply_masked_jvp(
                        primitive, given, out, args, params, SINGULAR
                    )
        return tangents[index]
