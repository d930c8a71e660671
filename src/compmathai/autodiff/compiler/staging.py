"""Staging: run a function on tracers that record every primitive in an IR.

A tracer also carries an example of its value, from which NumPy itself gives the shape and dtype of
each result. The IR keeps no examples, so each is freed as soon as the function drops it.
"""

from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.compiler.ir import IR, Var, get_type
from compmathai.autodiff.compiler.passes import eliminate_dead_code
from compmathai.autodiff.compiler.simplification import EquationBuilder
from compmathai.autodiff.core import Args, Params, Primitive, Rule, Trace
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.tape import ConstantPool
from compmathai.autodiff.tracer import NUMBERS, Tracer, asarray, snapshot

ENCLOSING_TRACER = (
    "trace met a value of an enclosing transformation. Trace the outermost function instead, as "
    "in trace(grad(f), x)."
)
_EAGER_PARAMS = ("in_place", "copy")  # the back end makes its own analysis of buffers


def get_example(x: Any) -> Any:
    """Return a plain value with the type of ``x``: under ``vmap``, the first of the batch."""
    if type(x := snapshot(x)) is not Tracer:
        return x
    example = get_example(x.value)
    return example[0] if x.owner.batch_ndim else example


def compute_example(primitive: Any, values: Args, params: Params) -> Any:
    """Apply ``primitive`` to plain values. For a loop, the results are only plausible ones."""
    return getattr(primitive, "compute_example", primitive.impl)(*values, **params)


class StagingTrace(Trace):
    """A tracer's ``state`` is its variable in the IR.

    If ``is_nested``, tracers of enclosing traces that the function closes over are *captured* as
    extra inputs. If ``allows_branching``, the IR is only for the present values of the inputs.
    """

    is_abstract = True

    def __init__(self, is_nested: bool = False, allows_branching: bool = False) -> None:
        super().__init__()
        self.is_nested, self.allows_branching = is_nested, allows_branching
        self.builder = EquationBuilder()
        self.inputs: dict[Var, Any] = {}  # with their examples
        self.captured: dict[Any, tuple[Tracer, Tracer]] = {}
        self.has_loop = self.needs_thorough_masks = False
        self._constants, self._error_state = ConstantPool(), np.geterr()

    def add_input(self, x: Any) -> Tracer:
        var = Var(*get_type(example := get_example(x)))
        self.inputs[var] = example
        return Tracer(self, example, var)

    def to_operand(self, x: Any) -> Any:
        """Return the variable or the constant that stands for ``x`` in the IR."""
        if type(x := x if self.owns(x) and x.alias is None else snapshot(x)) is not Tracer:
            return self._constants.freeze(x)
        if x.owner is not self:
            x.owner.check_open()
            if not self.is_nested:
                raise TracingError(ENCLOSING_TRACER)
            key = x.owner, id(x.value), x.state if type(x.state) is int else id(x.state)
            if key not in self.captured:
                self.captured[key] = x, self.add_input(x)
            x = self.captured[key][1]
        return x.state

    def process(self, primitive: Primitive, args: Args, values: Args, params: Params) -> Any:
        if primitive.name == "nonzero":
            if self.allows_branching:
                return np.nonzero(*values)
            raise TracingError(
                "the shape of this result depends on the values in a mask, but a traced program "
                "has fixed shapes. Write np.where(mask, a, b)."
            )
        if hasattr(primitive, "stage"):
            args, params = primitive.stage(args, params)
            values = args
        operands, values = [*map(self.to_operand, args)], [*map(get_example, values)]
        errors = np.geterr()
        self.builder.ignored_errors = frozenset(
            ()
            if errors == self._error_state
            else (k for k, mode in errors.items() if mode == "ignore")
        )
        out = self._evaluate(primitive, operands, values, params)
        if primitive.is_custom:
            params = {name: self._constants.freeze(value) for name, value in params.items()}
        elif params:
            params = {name: value for name, value in params.items() if name not in _EAGER_PARAMS}
        if not primitive.multiple_results:
            return Tracer(self, out, *self.builder.add(primitive, operands, params, get_type(out)))
        if _contains_loop(params):
            self.has_loop, self.allows_branching = True, False
        variables = self.builder.add(primitive, operands, params, *map(get_type, out))
        return [Tracer(self, *pair) for pair in zip(out, variables, strict=True)]

    def _evaluate(self, primitive: Any, operands: Args, values: Args, params: Params) -> Any:
        if not (self.has_loop or self.is_nested):
            return compute_example(primitive, values, params)
        with np.errstate(all="ignore"):
            try:
                return compute_example(primitive, values, params)
            except (ArithmeticError, ValueError):
                if not self.has_loop:
                    raise
            # The examples after a loop were unsuitable, as a singular matrix is: run the loop.
            return compute_example(primitive, self.make_ir(operands)(*self.inputs.values()), params)

    def make_ir(self, outputs: Args) -> IR:
        """Return the IR for the operands ``outputs``. Captured values are its first inputs."""
        captured = [tracer.state for _, tracer in self.captured.values()]
        declared = [var for var in self.inputs if var not in set(captured)]
        self.inputs = {var: self.inputs[var] for var in (*captured, *declared)}
        return eliminate_dead_code(IR([*self.inputs], self.builder.equations, outputs))

    def get_captured(self) -> list[Tracer]:
        return [original for original, _ in self.captured.values()]

    def to_bool(self, x: Tracer) -> bool:
        if self.allows_branching:
            return bool(x.value)
        raise TracingError(
            "a traced program cannot branch on a value that depends on its arguments, because "
            "only one branch would be recorded. Write np.where(condition, a, b) for if, and "
            "np.maximum for max."
        )

    def note_cotangent(self, x: Tracer, g: Any) -> None:
        self.builder.is_backward = True
        if self.owns(g):
            g.state.cotangent_of = x.state


def _contains_loop(params: Params) -> bool:
    function = params.get("function")
    equations = function.equations if type(function) is IR else ()
    return type(params.get("body")) is IR or any(_contains_loop(e.params) for e in equations)


class Staged(NamedTuple):
    """A function as an ``ir``, whose first inputs are the traced values that it ``captured``."""

    ir: IR
    captured: list[Tracer]


def stage(f: Rule, args: Args, allows_branching: bool = False) -> Staged:
    """Record ``f(*args)``, which returns a list, as a function of values like ``args``."""
    with StagingTrace(is_nested=True, allows_branching=allows_branching) as trace:
        outs = f(*map(trace.add_input, args))
        outputs = [trace.to_operand(y if type(y) in NUMBERS else asarray(y)) for y in outs]
    return Staged(trace.make_ir(outputs), trace.get_captured())
