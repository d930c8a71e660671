"""``vmap``: run a function once on a whole batch, whose axis the tracers hide."""

import functools
from typing import Any

import numpy as np

from compmathai import tree
from compmathai.autodiff.core import Args, Params, Primitive, Rule, Trace
from compmathai.autodiff.errors import TracingError
from compmathai.autodiff.rules import merge_lists, partition_list
from compmathai.autodiff.tracer import OVERLOADS, Tracer, asarray, get_shape, snapshot


class BatchTrace(Trace):
    """A tracer's value holds the whole batch, along its first axis."""

    batch_ndim = 1

    def __init__(self, batch_size: int) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.entry_count = 0  # in all the results so far

    def process(self, primitive: Primitive, args: Args, values: Args, params: Params) -> Any:
        if primitive.name == "nonzero":
            raise TracingError("under vmap the shape of np.nonzero(mask) varies: use np.where.")
        is_batched = [arg is not value for arg, value in zip(args, values, strict=True)]
        if primitive.batch is None or (primitive.is_custom and params):
            out = map_by_loop(primitive, values, is_batched, params)
        else:
            out = primitive.batch(values, is_batched, **params)
        if primitive.multiple_results:  # a rule may mark a result that has no batch axis
            return [y.value if type(y) is Unbatched else Tracer(self, y) for y in out]
        self.entry_count += out.size
        return Tracer(self, snapshot(out))

    def to_bool(self, x: Tracer) -> bool:
        raise TracingError(
            "under vmap a condition differs between examples, so Python cannot branch on it. "
            "Write np.where(condition, a, b)."
        )

    def get_batch(self, x: Any) -> Any:
        """Return the value of ``x`` for each example, along a new first axis."""
        x = snapshot(x)
        return x.value if self.owns(x) else np.broadcast_to(x, (self.batch_size, *get_shape(x)))


class Unbatched:
    """A result of a batching rule that is the same for all examples."""

    def __init__(self, value: Any) -> None:
        self.value = value


def map_by_loop(primitive: Primitive, args: Args, is_batched: Args, params: Params) -> Any:
    def apply(carry: None, example: Args) -> tuple[None, Any]:
        return None, primitive(*merge_lists(is_batched, example, args), **params)

    return snapshot(OVERLOADS["scan"](apply, None, partition_list(is_batched, args)[0])[1])


def call_batched(f: Rule, args: Args, is_batched: Args, batch_outputs: Any = None) -> list[Any]:
    """Return the list ``f(*args)``, mapped over the first axis of the flagged arguments.

    A result that is the same for all examples is wrapped in :class:`Unbatched`, unless it is
    flagged in ``batch_outputs``, or that is None.
    """
    with BatchTrace(len(partition_list(is_batched, args)[0][0])) as trace:
        pairs = zip(map(snapshot, args), is_batched, strict=True)
        outs = list(map(snapshot, f(*[Tracer(trace, x) if flag else x for x, flag in pairs])))
    return [
        trace.get_batch(y) if flag or trace.owns(y) else Unbatched(y)
        for y, flag in zip(outs, batch_outputs or [True] * len(outs), strict=True)
    ]


def _broadcast_prefix(axes: Any, structure: tree.Structure, name: str) -> list[Any]:
    """Return an axis for each leaf of ``structure``, from a tree that stops at or above them."""
    if axes is None or isinstance(axes, int | np.integer):
        return [axes] * len(structure.paths())
    if isinstance(axes, list | tuple) and len(axes) == len(structure.children):
        children = list(axes)
    elif isinstance(axes, dict) and axes.keys() == set(structure.keys):
        children = [axes[key] for key in structure.keys]
    elif structure.kind == "record" and type(axes) is structure.detail:
        children = [getattr(axes, key) for key in structure.keys]
    else:
        raise ValueError(
            f"{name} must be an integer, None, or a container with the entries "
            f"{list(structure.keys)}, got {axes!r}"
        )
    pairs = zip(children, structure.children, strict=True)
    return [
        axis
        for child_axes, child in pairs
        if child.kind != "static"
        for axis in _broadcast_prefix(child_axes, child, name)
    ]


def vmap(f: Rule, in_axes: Any = 0, out_axes: Any = 0) -> Rule:
    """Vectorize ``f``: map it over an axis of its arguments, with no Python loop.

    Parameters
    ----------
    f : callable
        Plain NumPy code for one example. It cannot branch on a mapped value: use ``np.where``.
    in_axes : int, None or tuple
        The axis to map over, for all positional arguments or for each. None passes an argument
        whole to every example. Inside a tree, give one value or a matching tree of them. Keyword
        arguments are mapped over axis 0.
    out_axes : int, None or tree
        Where the mapped axis goes in each result. None is for a result that does not depend on it.

    Examples
    --------
    >>> from compmathai import grad
    >>> loss = lambda w, x: (w @ x) ** 2
    >>> vmap(grad(loss), in_axes=(None, 0))(np.ones(2), np.array([[1.0, 0.0], [1.0, 2.0]]))
    array([[ 2.,  0.],
           [ 6., 12.]])
    """

    @functools.wraps(f, assigned=("__name__", "__doc__"), updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        axes = _broadcast_prefix((in_axes, 0), structure, "in_axes")
        paths = [path.replace("[0]", "args", 1) for path in structure.paths()]
        sizes = {}
        for index, (path, axis) in enumerate(zip(paths, axes, strict=True)):
            if axis is not None:
                leaf = asarray(leaves[index])
                if not -leaf.ndim <= axis < leaf.ndim:
                    raise ValueError(
                        f"in_axes maps axis {axis} of {path}, which has shape {leaf.shape}. Use "
                        "None for an argument that is not mapped, and an array in place of a list."
                    )
                leaves[index] = snapshot(np.moveaxis(leaf, axis, 0) if axis else leaf)
                sizes[path] = leaf.shape[axis]
        if len(set(sizes.values())) != 1:
            raise ValueError(f"vmap needs mapped axes of one size, got the sizes {sizes}")
        with BatchTrace(sizes.popitem()[1]) as trace:
            pairs = zip(leaves, axes, strict=True)
            positional, keywords = structure.unflatten(
                x if axis is None else Tracer(trace, x) for x, axis in pairs
            )
            outs, out_structure = tree.flatten(f(*positional, **keywords))
            outs = [snapshot(asarray(y)) for y in outs]
        for index, axis in enumerate(_broadcast_prefix(out_axes, out_structure, "out_axes")):
            if axis is not None:
                outs[index] = np.moveaxis(trace.get_batch(outs[index]), 0, axis)
            elif trace.owns(outs[index]):
                raise ValueError("out_axes is None for a result that depends on the mapped axis")
        inputs = [x for x in leaves if type(x) is np.ndarray]
        return out_structure.unflatten(_copy_shared(outs, inputs))

    return mapped


def _copy_shared(outs: Args, inputs: list[np.ndarray]) -> list[Any]:
    """Copy each result that is read-only, or shares memory with an input or an earlier result."""
    results = []
    for y in outs:
        if type(y) is np.ndarray:
            is_shared = not y.flags.writeable or any(np.may_share_memory(y, x) for x in inputs)
            inputs.append(y := y.copy() if is_shared else y)
        results.append(snapshot(y))
    return results
