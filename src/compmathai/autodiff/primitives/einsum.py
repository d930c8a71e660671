"""``np.einsum``, as a sequence of batched matrix products."""

import math
import string
from typing import Any

import numpy as np

from compmathai.autodiff.core import Args
from compmathai.autodiff.primitives.shapes import make_diagonal_view
from compmathai.autodiff.rules import register_subject
from compmathai.autodiff.tracer import asarray, overload

_LABELS = string.ascii_uppercase + string.ascii_lowercase


def _convert_sublists(args: Args) -> list[Any]:
    """Convert ``a, [0, 1], b, [1], [0]`` to ``"AB,B->A", a, b``."""
    format_term = lambda sublist: "".join("..." if k is ... else _LABELS[k] for k in sublist)
    output = f"->{format_term(args[-1])}" if len(args) % 2 else ""
    return [",".join(map(format_term, args[1::2])) + output, *args[:-1:2]]


def _parse_subscripts(subscripts: str, arrays: Args) -> tuple[list[str], str]:
    """Return the labels of each operand and of the result, with one for each axis of a ``...``."""
    np.einsum(subscripts, *[np.ones((1,) * x.ndim) for x in arrays])  # validates the subscripts
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    counts = [x.ndim - len(t) + 3 if "..." in t else 0 for t, x in zip(terms, arrays, strict=True)]
    ellipsis = "".join(chr(0x3B1 + k) for k in range(max(counts)))  # Greek letters are unused
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    pairs = zip(terms, counts, strict=True)
    terms = [term.replace("...", ellipsis[len(ellipsis) - count :]) for term, count in pairs]
    return terms, output.replace("...", ellipsis)


@overload(np.einsum, view=True)
def _einsum(*args: Any, optimize: Any = None, dtype: Any = None) -> Any:
    """Contract the operands from left to right."""
    subscripts, *operands = args if isinstance(args[0], str) else _convert_sublists(args)
    arrays = [*map(asarray, operands)]
    dtype = np.result_type(*[x.dtype for x in arrays]) if dtype is None else dtype
    arrays = [asarray(x, dtype) for x in arrays]
    terms, output = _parse_subscripts(subscripts, arrays)
    a, a_labels = _reduce_operand(arrays[0], terms[0], "".join(terms[1:]) + output)
    for k in range(1, len(terms)):
        kept = "".join(terms[k + 1 :]) + output
        b, b_labels = _reduce_operand(arrays[k], terms[k], a_labels + kept)
        a, a_labels = _contract_pair(a, a_labels, b, b_labels, kept)
    return a.transpose([a_labels.index(c) for c in output])


def _reduce_operand(x: Any, labels: str, kept: str) -> tuple[Any, str]:
    """Take the diagonal for each repeated label, and sum over the labels not in ``kept``."""
    for c in labels:
        while labels.count(c) > 1:
            i, j = labels.index(c), labels.rindex(c)
            if x.shape[i] != x.shape[j]:
                raise ValueError(f"subscript {c} has sizes {x.shape[i]} and {x.shape[j]}")
            x = make_diagonal_view(x, 0, (i, j), is_writable=True)
            labels = labels[:i] + labels[i + 1 : j] + labels[j + 1 :] + c
    summed_axes = tuple(axis for axis, c in enumerate(labels) if c not in kept)
    x = np.sum(x, summed_axes, x.dtype) if summed_axes else x
    return x, "".join(c for c in labels if c in kept)


def _contract_pair(a: Any, a_labels: str, b: Any, b_labels: str, kept: str) -> tuple[Any, str]:
    """Return the product of ``a`` and ``b``, summed over shared labels not in ``kept``."""
    batch = [c for c in a_labels if c in b_labels and c in kept]
    inner = [c for c in a_labels if c in b_labels and c not in kept]
    rows = [c for c in a_labels if c not in b_labels]
    columns = [c for c in b_labels if c not in a_labels]
    sizes = dict(zip(b_labels + a_labels, b.shape + a.shape, strict=True))
    for c in batch + inner:
        (sizes[c],) = np.broadcast_shapes(sizes[c], b.shape[b_labels.index(c)])

    def reshape_to_matrices(x: Any, labels: str, first: list[str], second: list[str]) -> Any:
        x = np.broadcast_to(x, [sizes[c] for c in labels])
        x = x.transpose([labels.index(c) for c in batch + first + second])
        matrix_shape = [math.prod(sizes[c] for c in group) for group in (first, second)]
        return x.reshape([sizes[c] for c in batch] + matrix_shape)

    a = reshape_to_matrices(a, a_labels, rows, inner)
    b = reshape_to_matrices(b, b_labels, inner, columns)
    labels = "".join(batch + rows + columns)
    return (a @ b if inner else a * b).reshape([sizes[c] for c in labels]), labels


register_subject("linear algebra")
