"""Transformations of a finished IR."""

from collections import Counter
from typing import Any

from compmathai.autodiff.compiler.ir import IR, Equation, Var, get_type
from compmathai.autodiff.core import Args


def eliminate_dead_code(ir: IR, outputs: Args | None = None) -> IR:
    """Return ``ir`` with only the equations that ``outputs``, by default its own, depend on."""
    outputs = ir.outputs if outputs is None else outputs
    used, kept = {x for x in outputs if type(x) is Var}, []
    for equation in reversed(ir.equations):
        if used.isdisjoint(equation.outputs):
            continue
        if hasattr(equation.primitive, "prune"):
            equation = equation.primitive.prune(equation, [y in used for y in equation.outputs])
        used.update(x for x in equation.inputs if type(x) is Var)
        kept.append(equation)
    return IR(ir.inputs, kept[::-1], outputs)


def find_used_inputs(ir: IR) -> list[bool]:
    """Return for each input of ``ir`` whether an equation or an output refers to it."""
    operands = [*ir.outputs, *(x for equation in ir.equations for x in equation.inputs)]
    used = {x for x in operands if type(x) is Var}
    return [var in used for var in ir.inputs]


def lower(ir: IR) -> IR:
    """Remove what matters only to differentiation: ``stop_gradient`` and the borders of calls."""
    equations: list[Equation] = []

    def inline(function: IR, args: Args, caller: Equation | None) -> list[Any]:
        values = dict(zip(function.inputs, args, strict=True))
        read = lambda x: values[x] if type(x) is Var else x
        for equation in function.equations:
            primitive, inputs, params, outputs, *_ = equation
            inputs, results = tuple(map(read, inputs)), outputs
            if primitive.name == "stop_gradient":
                results = inputs
            elif type(params.get("function")) is IR:
                results = tuple(inline(params["function"], inputs, caller or equation))
            else:
                if caller:  # the same function may be inlined more than once
                    results = tuple(Var(*get_type(y)) for y in outputs)
                    equation = equation._replace(is_backward=caller.is_backward)
                if "body" in params and type(params["body"]) is IR:
                    params = params | {"body": lower(params["body"])}
                equations.append(equation._replace(inputs=inputs, params=params, outputs=results))
            values.update(zip(outputs, results, strict=True))
        return [*map(read, function.outputs)]

    outputs = inline(ir, ir.inputs, None)
    return eliminate_dead_code(IR(ir.inputs, equations, outputs))


def count_operations(ir: IR) -> Counter[str]:
    """Return the arithmetic in one run of a lowered ``ir``, by primitive."""
    counts: Counter[str] = Counter()
    for primitive, inputs, params, outputs, *_ in ir.equations:
        if type(params.get("body")) is IR:
            counts.update(
                {k: n * params["length"] for k, n in count_operations(params["body"]).items()}
            )
            continue
        out, operands = outputs[0], [Var(*get_type(x)) for x in inputs]
        if primitive.cost:
            counts[primitive.name] += primitive.cost(out, *operands)
        else:
            counts[primitive.name] += (
                out.size if primitive.is_custom else max(out.size, operands[0].size)
            )
    return +counts
