"""Forward mode: compute each tangent together with its value."""

from typing import Any

from compmathai.autodiff.core import SAFE, Args, Params, Rule
from compmathai.autodiff.masking import apply_masked_jvp
from compmathai.autodiff.ties import DifferentiationTrace
from compmathai.autodiff.tracer import Tracer, snapshot


class JVPTrace(DifferentiationTrace):
    """A tracer is a dual number. Its ``state`` is the tangent and the tangent's NaN risk."""

    is_forward = True

    def make_tracer(self, value: Any, tangent: Any, nan_risk: int = SAFE) -> Any:
        return value if tangent is None else Tracer(self, value, (tangent, nan_risk))

    def differentiate(self, primitive: Any, args: Args, values: Args, params: Params) -> Any:
        tangents, constants, risk = [], [], SAFE
        for arg, value in zip(args, values, strict=False):
            tangents.append(None if arg is value else arg.state[0])
            constants.append(value if arg is value else None)
            if arg is not value and primitive.propagates_mask:
                risk = max(risk, arg.state[1])
        if primitive.multiple_results:
            return list(map(self.make_tracer, *primitive.call_with_jvp(values, tangents, params)))
        out = primitive(*values[: len(args)], **params)
        tangent = apply_masked_jvp(primitive, tangents, out, values, params, risk)
        return self.make_tracer(out, tangent, max(risk, primitive.get_nan_risk(constants)))

    def get_probe(self, x: Tracer) -> Any:
        return x.state[0]

    def get_nan_risk(self, x: Tracer) -> int:
        return x.state[1]


def compute_jvp(f: Rule, values: Args, tangents: Args) -> tuple[list[Any], list[Any]]:
    """Return the list ``f(*values)`` and its tangents. None stands for a zero tangent."""
    with JVPTrace() as trace:
        outs = list(map(snapshot, f(*map(trace.make_tracer, map(snapshot, values), tangents))))
    return (
        [y.value if trace.owns(y) else y for y in outs],
        [y.state[0] if trace.owns(y) else None for y in outs],
    )
