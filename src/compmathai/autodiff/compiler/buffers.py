"""Decide which updates can write in place, and which results need a copy.

A variable and its views share a buffer. An update may overwrite a buffer that the program allocated
if no later equation reads it. A slice that is read later is copied when it is taken, which costs
much less than copying the whole buffer.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from compmathai.autodiff.compiler.ir import IR, Equation, Var

_SLICES = ("slice", "gather", "select")


def is_view(equation: Equation) -> bool:
    """Return whether the result of ``equation`` may share memory with its inputs."""
    if equation.primitive.name in _SLICES:  # index arrays give a copy, and integers a scalar
        is_array = bool(equation.outputs[0].shape) or ... in (equation.params.get("index") or ())
        return is_array and not any(getattr(x, "shape", ()) for x in equation.inputs[1:])
    return equation.primitive.is_view


class BufferPlan:
    """The use of memory by the equations of ``ir``, which may overwrite its ``donated`` inputs.

    Attributes
    ----------
    in_place : set of Var
        The results of the updates that overwrite their first input.
    copied : set of Var
        The slices that must be copies.
    """

    def __init__(self, ir: IR, donated: Collection[Var] = ()) -> None:
        self.in_place: set[Var] = set()
        self.copied: set[Var] = set()
        self._parent: dict[Var, Var] = {}
        self._children: dict[Var, list[Var]] = defaultdict(list)
        self._slices: set[Var] = set()
        self._writable, self._pinned = set(donated), set[Var]()
        self._last_use = {y: len(ir.equations) for y in ir.outputs if type(y) is Var}
        for position in reversed(range(len(ir.equations))):
            for x in ir.equations[position].inputs:
                if type(x) is Var:
                    self._last_use.setdefault(x, position)
        for position, equation in enumerate(ir.equations):
            self._plan(position, equation)

    def _plan(self, position: int, equation: Equation) -> None:
        primitive, (source, *_), out = (
            equation.primitive,
            equation.inputs or [None],
            equation.outputs[0],
        )
        if not is_view(equation):
            self._writable.update(equation.outputs)
            if primitive.is_update and type(source) is Var and self._release(source, position):
                self.in_place.add(out)
        elif primitive.multiple_results or primitive.name not in (*_SLICES, "reshape", "transpose"):
            # Its results are read-only, or may be any of its inputs.
            self._pinned.update(self.get_root(x) for x in equation.inputs if type(x) is Var)
        elif type(source) is Var:
            self._parent[out] = source
            self._children[source].append(out)
            if primitive.name in _SLICES:
                self._slices.add(out)

    def get_root(self, var: Var) -> Var:
        while var in self._parent:
            var = self._parent[var]
        return var

    def _release(self, target: Var, position: int) -> bool:
        """Return whether the equation at ``position`` may overwrite the buffer of ``target``."""
        root = self.get_root(target)
        if root not in self._writable or root in self._pinned or not target.shape:
            return False
        ancestors = [target]
        while ancestors[-1] is not root:
            ancestors.append(self._parent[ancestors[-1]])
        pending: list[tuple[Var, Any]] = [(root, None)]
        to_copy = set()
        while pending:  # each entry is a view, and the outermost slice that could detach it
            var, outer_slice = pending.pop()
            if outer_slice is None and var in self._slices and var not in ancestors:
                outer_slice = var
            if self._last_use.get(var, -1) > position:
                if outer_slice is None:
                    return False
                to_copy.add(outer_slice)
            pending += [(child, outer_slice) for child in self._children[var]]
        for var in to_copy:
            self._children[self._parent.pop(var)].remove(var)
        self.copied |= to_copy
        return True

    def claim(self, var: Any) -> bool:
        """Return whether ``var`` can be returned without a copy, and reserve its buffer if so."""
        if type(var) is not Var:
            return False
        root = self.get_root(var)
        view = var
        while view is not root and view not in self._slices:
            view = self._parent[view]
        is_owned = view is root and (root in self._writable or root in self.copied)
        if is_owned and root not in self._pinned:
            self._pinned.add(root)
            return True
        return False
