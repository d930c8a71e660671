"""Run a solver on plain values, and differentiate its equation instead of its iterations.

``call_solver`` finds ``x`` and has derivative zero. ``attach_derivative`` is the identity on ``x``,
with the derivative that the implicit function theorem gives. Both stage their functions, which
turns the traced values that those close over into arguments of a primitive.
"""

import functools
import itertools
from typing import Any

import numpy as np

from compmathai.autodiff.batching import call_batched
from compmathai.autodiff.compiler.ir import IR, Equation
from compmathai.autodiff.compiler.numpy_backend import BlockPrinter, get_compiled, indent
from compmathai.autodiff.compiler.passes import eliminate_dead_code, lower
from compmathai.autodiff.compiler.staging import get_example, stage
from compmathai.autodiff.core import ACTIVE_TRACES, Args, Params, Primitive, Rule
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.forward import compute_jvp
from compmathai.autodiff.mutation import make_writable
from compmathai.autodiff.reverse import compute_vjp, instantiate_zeros
from compmathai.autodiff.rules import (
    LinearPrimitive,
    MultiOutputPrimitive,
    broadcast_batch,
    merge_lists,
    partition_list,
)
from compmathai.autodiff.tracer import Tracer, get_concrete, snapshot
from compmathai.autodiff.transforms import copy_value


def has_final_values() -> bool:
    """Return whether every tracer holds its actual value, and not an example or a batch."""
    return not any(trace.is_abstract or trace.batch_ndim for trace in ACTIVE_TRACES.get())


def make_private_copy(x: Any) -> Any:
    """Return a copy of ``x``, to which a user's function can write traced values."""
    x = copy_value(x)
    return make_writable(x) if np.ndim(x) and ACTIVE_TRACES.get() else x


def make_traceable(matvec: Rule, example: Any, transpose: Rule | None = None) -> Rule:
    """Return the linear map ``matvec``, as a primitive if it accepts only plain arrays.

    Reverse mode then needs its ``transpose``. For a symmetric map that is ``matvec`` itself.
    """
    if not ACTIVE_TRACES.get():
        return matvec
    try:
        ir, captured = stage(lambda v: [matvec(v)], [example])
    except TracingError:
        if type(snapshot(matvec(np.array(get_example(example))))) is Tracer:
            raise
    else:
        return lambda v: ir(*captured, v)[0]

    def apply_transpose(index: int, g: Any, args: Args) -> Any:
        if transpose is None:
            raise TracingError(
                "reverse mode needs the transpose of A, a function that cannot be traced. Pass a "
                "LinearOperator with rmatvec, or symmetric=True if that holds."
            )
        return transposed_p(g)

    def define_product(function: Any, transpose_rule: Rule) -> LinearPrimitive:
        def multiply(v: Any) -> Any:
            return np.array(function(v.copy()))

        return LinearPrimitive("matvec", multiply, transpose_rule, is_custom=True)

    product_p = define_product(matvec, apply_transpose)
    transposed_p = define_product(transpose, lambda index, g, args: product_p(g))
    return product_p


def _bind_captured(ir: IR, captured: Args) -> Rule:
    compiled = get_compiled(ir)
    return lambda *args: compiled(*captured, *args)[0]


class SolverPrimitive(Primitive):
    """``solver(*functions, *arrays, **options)``, where each of ``functions`` is an IR.

    The arguments are the ``counts[i]`` values that each function captured, and then the arrays.
    """

    def __init__(self) -> None:
        super().__init__("solver", self._run)

    def _run(self, *args: Any, solver: Rule, functions: Args, counts: Args, options: Args) -> Any:
        remaining = iter(args)
        pairs = zip(functions, counts, strict=True)
        bound = [_bind_captured(ir, [*itertools.islice(remaining, n)]) for ir, n in pairs]
        return solver(*bound, *remaining, **dict(options))

    def format_statements(self, printer: BlockPrinter, equation: Equation) -> list[str]:
        """Define each function as a closure, and call the solver."""
        params, namespace = equation.params, printer.namespace
        operands, lines, names = (printer.format_operand(x).atom for x in equation.inputs), [], []
        for ir, count in zip(params["functions"], params["counts"], strict=True):
            names.append(namespace.make_name("function", numbered=True))
            parameters = [namespace.make_name("u", numbered=True) for _ in ir.inputs[count:]]
            captured = [*itertools.islice(operands, count)]
            inner = BlockPrinter(namespace, lower(ir), [*captured, *parameters])
            body = [line for line in inner.lines if line and line != "# backward pass"]
            lines.append(f"def {names[-1]}({', '.join(parameters)}):")
            lines += indent([*body, f"return {inner.format_results()[0]}"])
        keywords = [f"{key}={namespace.format_constant(x)}" for key, x in params["options"]]
        solver = namespace.format_constant(params["solver"])
        result = printer.name_result(equation.outputs[0], equation)
        return [*lines, f"{result} = {solver}({', '.join([*names, *operands, *keywords])})"]


_solver_p = SolverPrimitive()


def _make_plain(f: Rule, examples: Args) -> Rule:
    """Return ``f`` on plain values, compiled if possible so that it adds nothing to a tape."""
    try:
        ir, captured = stage(lambda *args: [f(*args)], examples)
    except TracingError:  # it branches on its arguments
        return lambda *args: get_concrete(f(*args))
    return _bind_captured(ir, [*map(get_concrete, captured)])


def call_solver(solver: Rule, functions: Args, /, *arrays: Any, **options: Any) -> Any:
    """Return ``solver(*functions, *arrays, **options)``, called on plain values.

    Each of ``functions`` is a pair of a function and a list of example arguments. ``solver``
    returns one new array, and should be a module-level function that uses only NumPy.
    """
    if not ACTIVE_TRACES.get():
        return solver(*(f for f, _ in functions), *arrays, **options)
    if has_final_values():
        plain = [*itertools.starmap(_make_plain, functions)]
        token = ACTIVE_TRACES.set(())
        try:
            return solver(*plain, *map(get_concrete, arrays), **options)
        finally:
            ACTIVE_TRACES.reset(token)
    staged = [stage(lambda *args, f=f: [f(*args)], examples) for f, examples in functions]
    return _solver_p(
        *(x for _, captured in staged for x in captured),
        *arrays,
        solver=solver,
        functions=tuple(ir for ir, _ in staged),
        counts=tuple(len(captured) for _, captured in staged),
        options=tuple(options.items()),
    )


class ImplicitPrimitive(MultiOutputPrimitive):
    r"""The identity on a root ``x`` of :math:`F(x, p)`, as a function of the parameters ``p``.

    Differentiating :math:`F = 0` gives :math:`\partial_x F\,dx = -\partial_p F\,dp`. Here
    ``residual(x, *p)`` is :math:`F`, and ``solve(b, x, *p, transpose=False)`` applies the inverse
    of :math:`\partial_x F`. The rules use the traced result, so they hold to every order.
    """

    is_view = True

    def __init__(self) -> None:
        super().__init__(
            "implicit",
            lambda x, *parameters, **rules: [x],
            source=lambda x, *parameters, **rules: f"[{x}]",
            batch=self._batch,
            cost=lambda *_: 0,
        )

    def _batch(self, args: Args, is_batched: Args, residual: Rule, solve: Rule) -> Any:
        def map_rule(rule: Rule, vector_count: int) -> Rule:
            flags = [True] * vector_count + list(is_batched[1:])
            return lambda *values, **options: call_batched(
                lambda *example: [rule(*example, **options)], values, flags
            )[0]

        x = broadcast_batch(args, is_batched)[0]
        return self(x, *args[1:], residual=map_rule(residual, 1), solve=map_rule(solve, 2))

    def call_with_jvp(self, args: Args, tangents: Args, params: Params) -> tuple[Args, Args]:
        (x,), parameters = self(*args, **params), args[1:]
        (change,) = compute_jvp(lambda *p: [params["residual"](x, *p)], parameters, tangents[1:])[1]
        if change is None:
            return [x], [None]
        return [x], [params["solve"](-change, x, *parameters, transpose=False)]

    def call_with_vjp(self, args: Args, is_active: Args, params: Params) -> tuple[Args, Rule]:
        (x,), parameters = self(*args, **params), args[1:]

        def compute_residual(*active: Any) -> list[Any]:
            return [params["residual"](x, *merge_lists(is_active[1:], active, parameters))]

        def pullback(gs: Args) -> list[Any]:
            adjoint = params["solve"](-gs[0], x, *parameters, transpose=True)
            active = partition_list(is_active[1:], parameters)[0]
            return [None] * is_active[0] + compute_vjp(compute_residual, active)[1]([adjoint])

        return [x], pullback


_implicit_p = ImplicitPrimitive()


def attach_derivative(x: Any, residual: Rule, solve: Rule, *auxiliaries: Rule) -> Any:
    """Return ``x``, a root of ``residual``, as a function of the values that this closes over.

    ``solve(matvec, b, *auxiliaries)`` solves a linear system differentiably, and must not close
    over a traced value. The ``auxiliaries``, such as a preconditioner, take a vector and may do so.
    """
    if not ACTIVE_TRACES.get():
        return x
    evaluate_all = lambda x: [f(copy_value(x)) for f in (residual, *auxiliaries)]
    try:
        ir, captured = stage(evaluate_all, [x], allows_branching=has_final_values())
    except TracingError:
        if type(snapshot(residual(x))) is Tracer:
            raise
        return x  # it cannot be traced, and depends on no traced value
    irs = [eliminate_dead_code(ir, [output]) for output in ir.outputs]
    evaluate = lambda index, parameters, x: irs[index](*parameters, x)[0]

    def solve_linearized(b: Any, x: Any, *parameters: Any, transpose: bool) -> Any:
        f = functools.partial(irs[0], *parameters)
        if transpose:
            pullback = compute_vjp(f, [x])[1]
            matvec = lambda v: instantiate_zeros(pullback([v]), [x])[0]
        else:
            matvec = lambda v: instantiate_zeros(compute_jvp(f, [x], [v])[1], [x])[0]
        bound = [functools.partial(evaluate, k, parameters) for k in range(1, len(irs))]
        return solve(matvec, b, *bound)

    residual_rule = lambda x, *parameters: evaluate(0, parameters, x)
    return _implicit_p(x, *captured, residual=residual_rule, solve=solve_linearized)[0]
