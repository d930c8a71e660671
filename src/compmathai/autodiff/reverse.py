"""Reverse mode: read a tape from its end to its start."""

from typing import Any

from compmathai.autodiff import masking
from compmathai.autodiff.core import Args, Rule
from compmathai.autodiff.cotangents import CotangentAccumulator
from compmathai.autodiff.degeneracy import run_with_separated_values
from compmathai.autodiff.rules import expand, make_zeros, strengthen
from compmathai.autodiff.tape import Tape
from compmathai.autodiff.tracer import get_dtype, get_shape, overload, snapshot

Seeds = list[tuple[int, Any]]  # pairs of the index of a node and its cotangent


def run_backward_pass(
    tape: Tape, seeds: Seeds, input_count: int, masks: masking.Masks, sums: CotangentAccumulator
) -> list[Any]:
    """Return the cotangents of the first ``input_count`` nodes, with None for zero."""
    for index, g in seeds:
        sums.add(index, g)
    for index in range(len(tape.nodes) - 1, input_count - 1, -1):
        primitive, args, params, out, parents = node = tape.nodes[index]
        if primitive is None:
            continue
        if primitive.multiple_results:
            count, pullback = out
            gs = [sums.pop_expanded(k) for k in range(index + 1, index + 1 + count)]
            if any(g is not None for g in gs):
                active = [parent for parent in parents if parent is not None]
                for pair in zip(active, pullback(gs), strict=True):
                    sums.add(*pair)
            continue
        # An elementwise rule broadcasts, so the cotangent of a large sum can remain one number.
        g = sums.pop(index) if primitive.is_elementwise else sums.pop_expanded(index)
        if g is None:
            continue
        for position, parent in enumerate(parents):
            if parent is None:
                continue
            if index in masks:
                sums.add(parent, masking.apply_masked_vjp(node, position, g, masks[index]))
            else:
                sums.add(parent, primitive.vjp(position, g, out, args, params))
    return [sums.pop_expanded(index, keep_weak=True) for index in range(input_count)]


def compute_cotangents(tape: Tape, seeds: Seeds, input_count: int) -> list[Any]:
    """Run the backward pass, with masks that keep unused NaN entries out of the result."""

    def run(masks: masking.Masks) -> list[Any]:
        def run_pass(tape: Tape, seeds: Seeds) -> list[Any]:
            sums = CotangentAccumulator(tape.nodes)
            return run_backward_pass(tape, seeds, input_count, masks, sums)

        if masking.IS_THOROUGH.get():  # the NaN may also come from repeated eigenvalues
            return run_with_separated_values(run_pass, tape, seeds)
        return run_pass(tape, seeds)

    return masking.run_with_masks(run, tape.nan_risks, {index for index, _ in seeds})


def make_pullback(tape: Tape, input_count: int, outs: Args) -> Rule:
    """Return the map from the cotangents of ``outs`` to those of the inputs of ``tape``."""
    indices = [y.state if tape.owns(y) else None for y in outs]

    def pullback(gs: Args) -> list[Any]:
        seeds = [
            (k, g) for k, g in zip(indices, gs, strict=True) if k is not None and g is not None
        ]
        return compute_cotangents(tape, seeds, input_count)

    return pullback


def compute_vjp(f: Rule, values: Args) -> tuple[list[Any], Rule]:
    """Return the list ``f(*values)`` and its pullback, on lists in which None stands for zero."""
    with Tape() as tape:
        outs = list(map(snapshot, f(*[tape.add_input(snapshot(x)) for x in values])))
    return [y.value if tape.owns(y) else y for y in outs], make_pullback(tape, len(values), outs)


@overload("transpose_linear")
def transpose_linear(linear_map: Rule, likes: Args, gs: Args) -> list[Any]:
    """Apply the transpose of ``linear_map``, whose arguments resemble ``likes``, to ``gs``."""
    zeros = list(map(make_zeros, likes))
    return instantiate_zeros(compute_vjp(linear_map, zeros)[1](gs), likes)


def instantiate_zeros(derivatives: Args, likes: Args, keep_weak: bool = False) -> list[Any]:
    """Replace each None among ``derivatives`` by zeros with the shape and dtype of ``likes``."""
    if not keep_weak:
        derivatives = [d if d is None else strengthen(d, get_dtype(d)) for d in derivatives]
    pairs = zip(derivatives, likes, strict=True)
    return [make_zeros(x) if d is None else expand(d, get_shape(x), get_dtype(x)) for d, x in pairs]
