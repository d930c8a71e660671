"""Find the operation that made a gradient NaN or infinite."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from compmathai.autodiff.core import Args, Params, Rule
from compmathai.autodiff.cotangents import CotangentAccumulator
from compmathai.autodiff.masking import find_masks
from compmathai.autodiff.reverse import run_backward_pass
from compmathai.autodiff.tape import Tape
from compmathai.autodiff.tracer import ArraySpec, get_concrete, snapshot
from compmathai.autodiff.transforms import flatten_point, flatten_result

_LIBRARY_DIRECTORIES = str(Path(__file__).parents[1]), str(Path(np.__file__).parent)


def _is_finite(x: Any) -> bool:
    return type(x) is ArraySpec or bool(np.isfinite(get_concrete(x)).all())


class _LocatingTape(Tape):
    """A tape that also records the line of the user's code behind each node."""

    def __init__(self) -> None:
        super().__init__()
        self.locations: dict[int, str] = {}

    def differentiate(self, primitive: Any, args: Args, values: Args, params: Params) -> Any:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_DIRECTORIES):
            frame = frame.f_back
        self.locations[len(self.nodes)] = (
            f"line {frame.f_lineno} of {Path(frame.f_code.co_filename).name}"
        )
        return super().differentiate(primitive, args, values, params)


class _CheckingAccumulator(CotangentAccumulator):
    """Notes the first node whose rule returns a cotangent that is not finite."""

    culprit: int | None = None
    current: int | None = None

    def pop(self, index: int) -> Any:
        if self.nodes[index].primitive is not None:
            self.current = index
        elif (
            index
            and self.nodes[index - 1].primitive
            and self.nodes[index - 1].primitive.multiple_results
        ):
            self.current = index - 1
        return super().pop(index)

    def add(self, index: int, term: Any) -> None:
        values = term[0] if isinstance(term, tuple) else term
        if self.culprit is None and values is not None and not _is_finite(values):
            self.culprit = self.current
        super().add(index, term)


def _find_origin(nodes: Args, index: int) -> int:
    """Follow non-finite values back from node ``index``, to the node that first made one."""
    while True:
        earlier = [p for p in nodes[index].parents if p is not None]
        while earlier and type(nodes[earlier[-1]].out) is ArraySpec:  # views keep no values
            earlier += [p for p in nodes[earlier.pop()].parents if p is not None]
        suspects = [
            p
            for p in earlier
            if type(nodes[p].out) is not ArraySpec and not _is_finite(nodes[p].out)
        ]
        if not suspects or nodes[suspects[0]].primitive is None:
            return index
        index = suspects[0]


def explain_nan(f: Rule, x: Any, *args: Any) -> str | None:
    """Return which operation makes ``f(x, *args)``, or its gradient in ``x``, NaN or infinite.

    For a result that is not one number, it examines the sum of the entries. It returns None if all
    is finite.

    >>> explain_nan(lambda x: np.sum(np.sqrt(x)), np.array([0.0, 1.0]))  # doctest: +ELLIPSIS
    'the derivative of sqrt (line 1 of ...) is not finite, for arguments from 0 to 1; ...'
    """
    leaves, unflatten, _ = flatten_point(x)
    with np.errstate(all="ignore"):
        with _LocatingTape() as tape:
            outs = flatten_result(f(unflatten([*map(tape.add_input, leaves)]), *args), False)[0]
            total = snapshot(sum(np.sum(y).real for y in outs))
        if not tape.owns(total):
            return None
        nodes, index = tape.nodes, total.state
        if _is_finite(total):
            sums, masks = _CheckingAccumulator(nodes), find_masks(tape.nan_risks, {index}, True)
            run_backward_pass(tape, [(index, 1.0)], len(leaves), masks, sums)
            if (index := sums.culprit) is None:
                return None
    origin = _find_origin(nodes, index)
    primitive, operands, _, out, parents = nodes[origin]
    is_value_finite = primitive.multiple_results or _is_finite(out)
    variables = [
        x
        for x, p in zip(operands, parents, strict=False)
        if p is not None and type(x) is not ArraySpec
    ]
    numbers = np.concatenate([np.ravel(x).real for x in variables] or [np.full(1, np.nan)])
    subject = f"the {'derivative' if is_value_finite else 'value'} of {primitive.name}"
    detail = f", for arguments from {numbers.min():.3g} to {numbers.max():.3g}" if variables else ""
    if not all(_is_finite(x) for x, p in zip(operands, parents, strict=False) if p is None):
        detail = ", because a constant or the data is not"
    elif is_value_finite and primitive.name in ("sqrt", "power") and (numbers == 0).any():
        detail += "; if the zeros are constant, exclude them, as in np.where(x > 0, np.sqrt(x), 0)"
    return f"{subject} ({tape.locations[origin]}) is not finite{detail}"
