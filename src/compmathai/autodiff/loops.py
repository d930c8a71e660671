"""The primitive behind ``scan``: a loop whose body is an IR, and the rules that keep it a loop.

Its arguments are the constants that the body reads, the initial carry, and the arrays whose rows it
receives. Its results are the final carry and the stacked outputs.
"""

from typing import Any

import numpy as np

from compmathai.autodiff.batching import Unbatched, call_batched
from compmathai.autodiff.compiler.ir import IR, Equation, Var
from compmathai.autodiff.compiler.numpy_backend import BlockPrinter, get_compiled, indent
from compmathai.autodiff.compiler.passes import eliminate_dead_code, find_used_inputs
from compmathai.autodiff.compiler.staging import StagingTrace, compute_example, stage
from compmathai.autodiff.core import SAFE, Args, Params, Rule
from compmathai.autodiff.forward import compute_jvp
from compmathai.autodiff.reverse import compute_vjp, instantiate_zeros
from compmathai.autodiff.rules import (
    ElementwisePrimitive,
    MultiOutputPrimitive,
    broadcast_batch,
    make_zeros,
    merge_lists,
    partition_list,
    strengthen,
)
from compmathai.autodiff.tracer import get_dtype, get_shape, is_weak, snapshot

#: A NumPy number as a Python number, which adopts the precision of other operands.
item_p = ElementwisePrimitive(
    "item",
    lambda x: x if np.ndim(x) else np.asarray(x).item(),
    lambda g, y, x: g,
    nan_risk=SAFE,
    source=lambda x: x.atom if x.ndim or x.is_weak else f"{x.atom}.item()",
    cost=lambda *_: 0,
)
item_p.is_view = True


def _split(items: Args, *counts: int) -> list[list[Any]]:
    """Cut ``items`` into lists of the lengths ``counts``, and the rest."""
    edges = np.cumsum([0, *counts]).tolist()
    return [list(items[start:stop]) for start, stop in zip(edges, [*edges[1:], None], strict=True)]


def bind_loop(step: Rule, init: Args, xs: Args, length: int, reverse: bool) -> list[list[Any]]:
    """Stage ``step(carry, x) -> (carry, ys)``, on lists, and return the final carry and the ys."""

    def body(*args: Any) -> list[Any]:
        carry, ys = step(*_split(args, len(init)))
        pairs = zip(carry, init, strict=True)
        return [*(c if is_weak(c0) else strengthen(c, get_dtype(c0)) for c, c0 in pairs), *ys]

    ir, constants = stage(body, [*init, *(x[-1 if reverse else 0] for x in xs)])
    counts = len(constants), len(init)
    outs = scan_p(*constants, *init, *xs, body=ir, counts=counts, length=length, reverse=reverse)
    return _split(outs, len(init))


class ScanPrimitive(MultiOutputPrimitive):
    """``counts`` holds the number of constants and of carried values."""

    is_view = True  # a final carry may be an input that the body passed on

    def __init__(self) -> None:
        super().__init__("scan", self._run, batch=self._batch)

    def _run(self, *args: Any, body: IR, counts: Args, length: int, reverse: bool) -> list[Any]:
        (constants, carry, xs), run_body = _split(args, *counts), get_compiled(body)
        ys = [np.empty((length, *get_shape(y)), get_dtype(y)) for y in body.outputs[len(carry) :]]
        for index in range(length)[:: -1 if reverse else 1]:
            outs = run_body(*constants, *carry, *[x[index] for x in xs])
            carry = outs[: len(carry)]
            for stacked, y in zip(ys, outs[len(carry) :], strict=True):
                stacked[index] = y
        return [*carry, *ys]

    def compute_example(
        self, *args: Any, body: IR, counts: Args, length: int, reverse: bool
    ) -> Any:
        """Run only the first iteration, so that staging takes the same time for any length."""
        constants, carry, xs = _split(args, *counts)
        with np.errstate(all="ignore"):
            outs = body.evaluate([*constants, *carry, *(x[-reverse] for x in xs)], compute_example)
        carry, ys = _split(outs, len(carry))
        return [*carry, *(np.broadcast_to(y, (length, *get_shape(y))) for y in ys)]

    def find_dependents(self, is_source: Args, differentiable_only: bool, **params: Any) -> Args:
        return self._find_fixed_point(is_source, differentiable_only, **params)[1]

    def _find_fixed_point(
        self, flags: Args, differentiable_only: bool, body: IR, counts: Args, **_: Any
    ) -> tuple[list[bool], list[bool]]:
        """Return the inputs and outputs of ``body`` that come to depend on the flagged ones."""
        constants, carry, xs = _split(flags, *counts)
        while True:
            outs = body.find_dependents([*constants, *carry, *xs], differentiable_only)
            if (merged := [a or b for a, b in zip(carry, outs, strict=False)]) == carry:
                return [*constants, *carry, *xs], [*carry, *outs[len(carry) :]]
            carry = merged

    def _batch(self, args: Args, is_batched: Args, **params: Any) -> list[Any]:
        body, counts, length, reverse = (
            params["body"],
            params["counts"],
            params["length"],
            params["reverse"],
        )
        in_flags, out_flags = self._find_fixed_point(is_batched, False, **params)
        widened = zip(args, broadcast_batch(args, is_batched), in_flags, strict=True)
        constants, carry, xs = _split([wide if flag else x for x, wide, flag in widened], *counts)
        xs = [
            np.swapaxes(x, 0, 1) if flag else x
            for x, flag in zip(xs, in_flags[sum(counts) :], strict=True)
        ]

        def step(carry: Args, x: Args) -> Any:
            outs = call_batched(body, [*constants, *carry, *x], in_flags, out_flags)
            return _split([y.value if type(y) is Unbatched else y for y in outs], len(carry))

        carry, ys = bind_loop(step, carry, xs, length, reverse)
        ys = [
            np.swapaxes(y, 0, 1) if flag else y
            for y, flag in zip(ys, out_flags[len(carry) :], strict=True)
        ]
        return [
            snapshot(y) if flag else Unbatched(y)
            for y, flag in zip([*carry, *ys], out_flags, strict=True)
        ]

    def call_with_jvp(self, args: Args, tangents: Args, params: Params) -> tuple[Args, Args]:
        """Carry a tangent beside each value that has one."""
        body, counts = params["body"], params["counts"]
        in_flags, out_flags = self._find_fixed_point(
            [t is not None for t in tangents], True, **params
        )
        (constants, carry, xs), (constant_ts, carry_ts, x_ts) = (
            _split(args, *counts),
            _split(tangents, *counts),
        )
        _, carry_flags, x_flags = _split(in_flags, *counts)
        select = lambda flags, items: partition_list(flags, items)[0]

        def step(both_carries: Args, both_xs: Args) -> Any:
            (c, c_ts), (x, ts) = _split(both_carries, len(carry)), _split(both_xs, len(xs))
            given = [*constant_ts, *merge_lists(carry_flags, c_ts), *merge_lists(x_flags, ts)]
            outs, out_ts = compute_jvp(body, [*constants, *c, *x], given)
            out_ts = instantiate_zeros(select(out_flags, out_ts), select(out_flags, outs))
            (c, ys), (c_ts, y_ts) = _split(outs, len(c)), _split(out_ts, len(c_ts))
            return [*c, *c_ts], [*ys, *y_ts]

        init = [
            *carry,
            *instantiate_zeros(select(carry_flags, carry_ts), select(carry_flags, carry)),
        ]
        final, stacked = bind_loop(
            step, init, [*xs, *select(x_flags, x_ts)], params["length"], params["reverse"]
        )
        (carry, carry_ts), (ys, y_ts) = (
            _split(final, len(carry)),
            _split(stacked, len(out_flags) - len(carry)),
        )
        return [*carry, *ys], merge_lists(out_flags, [*carry_ts, *y_ts])

    def call_with_vjp(self, args: Args, is_active: Args, params: Params) -> tuple[Args, Rule]:
        """Stack the residuals in one loop, and read them in a loop in the other direction."""
        counts, length, reverse = params["counts"], params["length"], params["reverse"]
        in_flags, out_flags = self._find_fixed_point(is_active, True, **params)
        constants, carry, xs = _split(args, *counts)
        first = [*constants, *carry, *(x[-reverse] for x in xs)]
        forward, backward = _split_vjp(params["body"], first, in_flags, out_flags, counts)
        step = lambda c, x: _split(forward(*constants, *c, *x), len(c))
        final, stacked = bind_loop(step, carry, xs, length, reverse)
        ys, residuals = _split(stacked, len(out_flags) - len(carry))
        outs, select = [*final, *ys], lambda flags, items: partition_list(flags, items)[0]
        constant_flags, carry_flags, _ = _split(in_flags, *counts)
        are_weak = [var.is_weak for var in forward.outputs[len(outs) :]]

        def backward_step(sums_and_gs: Args, row: Args) -> Any:
            (sums, carry_gs), (x, saved, y_gs) = (
                _split(sums_and_gs, sum(constant_flags)),
                _split(row, len(xs), len(residuals)),
            )
            saved = [
                item_p(r) if is_weak else r for r, is_weak in zip(saved, are_weak, strict=True)
            ]
            gs = backward(*constants, *x, *saved, *carry_gs, *y_gs)
            terms, carry_gs, x_gs = _split(gs, len(sums), len(carry_gs))
            return [
                *(total + term for total, term in zip(sums, terms, strict=True)),
                *carry_gs,
            ], x_gs

        def pullback(gs: Args) -> list[Any]:
            gs = instantiate_zeros(select(out_flags, gs), select(out_flags, outs))
            carry_gs, y_gs = _split(gs, sum(carry_flags))
            init = [*(make_zeros(c)[()] for c in select(constant_flags, constants)), *carry_gs]
            results = bind_loop(backward_step, init, [*xs, *residuals, *y_gs], length, not reverse)
            return select(is_active, merge_lists(in_flags, [*results[0], *results[1]]))

        return outs, pullback

    def prune(self, equation: Equation, is_used: Args) -> Equation:
        """Remove the unused results, and the arguments that only they needed."""
        body, (constant_count, carry_count) = equation.params["body"], equation.params["counts"]
        while True:
            pruned = eliminate_dead_code(body, partition_list(is_used, body.outputs)[0])
            constants, carry, xs = _split(find_used_inputs(pruned), constant_count, carry_count)
            carry = [a or b for a, b in zip(carry, is_used, strict=False)]
            if carry == is_used[:carry_count]:
                break
            is_used = [*carry, *is_used[carry_count:]]
        is_needed = [*constants, *carry, *xs]
        body = IR(partition_list(is_needed, body.inputs)[0], pruned.equations, pruned.outputs)
        return equation._replace(
            inputs=tuple(partition_list(is_needed, equation.inputs)[0]),
            params=equation.params | {"body": body, "counts": (sum(constants), sum(carry))},
            outputs=tuple(partition_list(is_used, equation.outputs)[0]),
        )

    def format_statements(self, printer: BlockPrinter, equation: Equation) -> list[str]:
        body, counts, length = (equation.params[key] for key in ("body", "counts", "length"))
        constants, init, xs = _split(equation.inputs, *counts)
        carry, stacked = _split(
            [printer.name_result(y, equation) for y in equation.outputs], len(init)
        )
        updated = {e.outputs[0] for e in body.equations if e.primitive.is_update}
        new_carry = [y for y in body.outputs[: len(init)] if type(y) is Var]
        is_view_made = any(
            y in new_carry for e in body.equations if e.primitive.is_view for y in e.outputs
        )
        pairs = zip(body.inputs[len(constants) :], body.outputs[: len(init)], strict=False)
        # A carry that the body writes to is copied once, and then updated in place.
        donated = [
            x for x, y in pairs if type(y) is Var and y in updated and new_carry.count(y) == 1
        ]
        donated = [] if is_view_made else donated
        lines = [
            f"{name} = {printer.format_copy(x) if var in donated else printer.format_operand(x)}"
            for name, x, var in zip(carry, init, body.inputs[len(constants) :], strict=False)
        ]
        for name, y in zip(stacked, equation.outputs[len(init) :], strict=True):
            lines.append(f"{name} = np.empty({y.shape}, np.{y.dtype.name})")
        index = printer.namespace.make_name("k")
        rows = [printer.namespace.make_name("row", numbered=True) for _ in xs]
        names = [*map(printer.format_operand, constants), *carry, *rows]
        inner = BlockPrinter(printer.namespace, body, names, donated)
        values, ys = _split([*map(inner.format_operand, body.outputs)], len(init))
        statements = [
            f"{row} = {printer.format_operand(x).atom}[{index}]"
            for row, x in zip(rows, xs, strict=True)
        ]
        statements += [line for line in inner.lines if line and line != "# backward pass"]
        statements += [f"{name}[{index}] = {y}" for name, y in zip(stacked, ys, strict=True)]
        if changed := [pair for pair in zip(carry, values, strict=True) if pair[0] != pair[1]]:
            statements.append(" = ".join(map(", ".join, zip(*changed, strict=True))))
        indices = f"reversed(range({length}))" if equation.params["reverse"] else f"range({length})"
        return [*lines, f"for {index} in {indices}:", *indent(statements or ["pass"])]


def _split_vjp(
    body: IR, examples: Args, in_flags: Args, out_flags: Args, counts: Args
) -> tuple[IR, IR]:
    """Stage one iteration and its pullback, and cut the equations between the two.

    The first IR maps the body's inputs to its outputs and the residuals. The second maps the
    constants, the rows, the residuals and the outputs' cotangents to the inputs' cotangents.
    """
    with StagingTrace(is_nested=True) as trace:
        inputs = [*map(trace.add_input, examples)]
        call_body = lambda *active: body(*merge_lists(in_flags, active, inputs))
        active = partition_list(in_flags, inputs)[0]
        outs, pullback = compute_vjp(call_body, active)
        outputs, split = [*map(trace.to_operand, outs)], len(trace.builder.equations)
        gs = [trace.add_input(make_zeros(y)[()]) for y in partition_list(out_flags, outs)[0]]
        cotangents = [
            *map(trace.to_operand, instantiate_zeros(pullback(merge_lists(out_flags, gs)), active))
        ]
    constants, carry, xs = _split([x.state for x in inputs], *counts)
    # What depends only on the constants, or merely rearranges a value, is not worth storing.
    invariant, recomputed = set(constants), []
    for equation in trace.builder.equations[:split]:
        if all(type(x) is not Var or x in invariant for x in equation.inputs):
            invariant.update(equation.outputs)
            recomputed.append(equation)
        elif equation.primitive.name in ("transpose", "reshape", "broadcast_to", "stop_gradient"):
            recomputed.append(equation)
    equations = eliminate_dead_code(
        IR([], recomputed + trace.builder.equations[split:], cotangents)
    ).equations
    known = {*constants, *xs, *(g.state for g in gs), *(y for e in equations for y in e.outputs)}
    operands = [*(x for equation in equations for x in equation.inputs), *cotangents]
    residuals = [*dict.fromkeys(x for x in operands if type(x) is Var and x not in known)]
    forward = IR([*constants, *carry, *xs], trace.builder.equations[:split], [*outputs, *residuals])
    backward = IR([*constants, *xs, *residuals, *(g.state for g in gs)], equations, cotangents)
    return eliminate_dead_code(forward), backward


scan_p = ScanPrimitive()
