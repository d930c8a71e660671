"""The tape: the list of primitives that a function applied, with their arguments and results."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.core import SINGULAR, Args, Params
from compmathai.autodiff.masking import NanRisks
from compmathai.autodiff.sparsity import apply_outside_zeros
from compmathai.autodiff.ties import DifferentiationTrace, compute_probe
from compmathai.autodiff.tracer import NUMBERS, Tracer, get_spec, snapshot


class Node(NamedTuple):
    """One step, ``out = primitive(*args, **params)``. An input has no primitive.

    For a primitive with several results, ``out`` is their count and their pullback, and each
    result has a node without a primitive after this one.
    """

    primitive: Any
    args: Args
    params: Params
    out: Any
    parents: Sequence[int | None]  # the index of the node of each argument; None for a constant


_make_node = functools.partial(tuple.__new__, Node)  # without the cost of a Python call


class ConstantPool:
    """Immutable copies of arrays that their owners may overwrite. Equal arrays share one copy."""

    def __init__(self) -> None:
        self._copies: dict[Any, tuple[bytes, np.ndarray]] = {}

    def freeze(self, x: Any) -> Any:
        if type(x) is not np.ndarray:
            return snapshot(x)
        if x.size > 1 and not any(x.strides):  # a broadcast number
            return np.broadcast_to(x.flat[0], x.shape)
        data = x.tobytes()
        key = (x.shape, x.dtype, data[:: len(data) // 512 | 1])
        if key not in self._copies or self._copies[key][0] != data:
            self._copies[key] = data, np.frombuffer(data, x.dtype).reshape(x.shape)
        return self._copies[key][1]


class Tape(DifferentiationTrace):
    """A tracer's ``state`` is the index of its node. The tape holds none of its own tracers."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.nan_risks = NanRisks(self.nodes)
        self._constants = ConstantPool()
        self._probes: dict[int, Any] = {}
        self._structural_zeros: dict[int, Any] = {}
        self._compiled_nodes: dict[Any, int] = {}

    def add_input(self, value: Any) -> Tracer:
        self.nodes.append(Node(None, (), {}, value, ()))
        return Tracer(self, value, len(self.nodes) - 1)

    def differentiate(self, primitive: Any, args: Args, values: Args, params: Params) -> Any:
        if (
            primitive.name in ("sqrt", "power")
            and args[0] is not values[0]
            and not primitive.is_custom
        ):
            out = apply_outside_zeros(primitive, args, self.nodes, self._structural_zeros)
            if out is not None:
                return out
        saved: Any = values  # not a copy, since the side of a tie may be revised in it later
        parents: list[int | None] = []
        target = values[0]
        for index, arg in enumerate(args):
            if arg is not saved[index]:
                parents.append(arg.state)
                continue
            parents.append(None)
            if type(arg) not in NUMBERS:
                saved[index] = self._constants.freeze(arg)
        if primitive.is_custom:
            params = {name: self._constants.freeze(value) for name, value in params.items()}
        if primitive.multiple_results:
            return self._add_results(Node(primitive, saved, params, None, parents))
        first = target if primitive.is_update else saved[0]  # which an update may overwrite
        out = saved_out = primitive(first, *saved[1 : len(args)], **params)
        if primitive.is_view or primitive.is_update:  # keep no version of a buffer alive
            count, saved_out = primitive.data_count or 1, get_spec(out)
            saved[:count] = map(get_spec, saved[:count])
        index = len(self.nodes)
        if type(out) is Tracer and out.owner.is_abstract and not primitive.is_update:
            # A repeated expression shares one node, and so is pulled back once.
            index = self._compiled_nodes.setdefault((primitive, *parents, out.state), index)
        if index == len(self.nodes):
            self.nodes.append(_make_node((primitive, saved, params, saved_out, parents)))
        if primitive.selection_risk <= SINGULAR:
            self.nan_risks.note_selection(parents)
        return Tracer(self, out, index)

    def _add_results(self, node: Node) -> list[Any]:
        is_active = [parent is not None for parent in node.parents]
        outs, pullback = node.primitive.call_with_vjp(node.args, is_active, node.params)
        self.nodes.append(node._replace(out=(len(outs), pullback)))
        return [y if y.dtype.kind in "fc" else y.value for y in map(self.add_input, outs)]

    def get_probe(self, x: Tracer) -> Any:
        return compute_probe(self.nodes, x.state, self._probes)

    def get_nan_risk(self, x: Tracer) -> int:
        return self.nan_risks.update().upstream[x.state]
