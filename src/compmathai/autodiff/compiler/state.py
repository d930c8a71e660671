"""Find the mutable state that a function can reach, and detect when it changes.

A program is a snapshot of everything that its function reads besides its arguments. The search
follows closures, defaults, containers, and the globals and attributes that the code names. It does
not enter the globals of libraries.
"""

import collections
import dis
import functools
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from compmathai.autodiff.tracer import NUMBERS, Tracer

_LIBRARIES = {"compmathai", "numpy", *sys.stdlib_module_names}
_SAMPLE_SIZE = 256  # entries of a large array that a partial check compares


class Watch(NamedTuple):
    """``read()`` returns a tuple of objects, which are compared by identity, or a plain value."""

    read: Callable[[], Any]
    saved: Any
    cost: int  # roughly, the bytes that a check reads

    def has_changed(self) -> bool:
        current = self.read()
        if type(current) is not tuple:
            return current != self.saved
        return len(current) != len(self.saved) or not all(map(operator.is_, current, self.saved))


def _is_library(module_name: Any) -> bool:
    package = str(module_name).partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in _LIBRARIES or "site-packages" in path or "dist-packages" in path


@functools.lru_cache(4096)
def _get_names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Return the globals that ``code`` uses, and every name by which it may get an attribute."""
    global_names = {i.argval for i in dis.get_instructions(code) if i.opname.endswith("_GLOBAL")}
    attributes = {*code.co_names, *(x for x in code.co_consts if type(x) is str)}
    for nested in code.co_consts:
        if isinstance(nested, types.CodeType):
            global_names |= _get_names(nested)[0]
            attributes |= _get_names(nested)[1]
    return frozenset(global_names), frozenset(attributes)


def _read_cells(cells: Iterable[types.CellType]) -> tuple[Any, ...]:
    return tuple(None if cell == types.CellType() else cell.cell_contents for cell in cells)


def _read_random_state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return str(generator.bit_generator.state)
    if isinstance(generator, random.Random):
        return str(hash(generator.getstate()))
    _, key, *position = generator.get_state()
    return str((hash(key.tobytes()), position))


class StateMonitor:
    """The state that is reachable from ``roots``, as it is at construction.

    Attributes
    ----------
    is_opaque : bool
        Whether some of it cannot be compared, as the position of an iterator cannot.
    """

    def __init__(self, *roots: Any) -> None:
        self.is_opaque = False
        self._watches: list[Watch] = []
        self._attributes = {"__call__", "__getitem__", "__getattr__"}
        self._objects: list[tuple[Any, set[str]]] = []  # with the attributes followed so far
        visited: dict[int, Any] = {}
        pending = list(roots)
        while pending:
            x = pending.pop()
            if (
                x is not None
                and type(x) not in NUMBERS
                and type(x) is not str
                and id(x) not in visited
            ):
                visited[id(x)] = x
                pending += self._visit(x)
            if not pending:  # the code seen since may name more attributes of earlier objects
                pending = [
                    value for entry in self._objects for value in self._visit_attributes(*entry)
                ]

    def has_changed(self, max_cost: float = np.inf) -> bool:
        """Return whether the state differs. An array of over ``max_cost`` bytes is only sampled."""
        return any(watch.has_changed() for watch in self._watches if watch.cost <= max_cost)

    def _watch(self, read: Callable[[], Any], cost: int = 0) -> Any:
        self._watches.append(Watch(read, saved := read(), cost))
        return saved

    def _visit(self, x: Any) -> Iterable[Any]:
        """Watch what can change in ``x`` itself, and return the objects that it refers to."""
        if type(x) is Tracer:
            self._watch(lambda: (x.value, x.state, x.alias and x.alias.__class__))
        elif isinstance(x, tuple | frozenset):
            return x
        elif isinstance(x, list | set | collections.deque):
            return self._watch(lambda: tuple(x), 100 * len(x))
        elif isinstance(x, dict):
            return self._watch(lambda: (*x, *x.values()), 200 * len(x))
        elif isinstance(x, np.random.Generator | np.random.RandomState | random.Random):
            self._watch(lambda: _read_random_state(x))
        elif isinstance(x, types.FunctionType):
            return self._visit_function(x)
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            return getattr(x, "__func__", None), x.__self__
        elif isinstance(x, functools.partial):
            return x.func, x.args, x.keywords
        elif isinstance(x, property | staticmethod | classmethod | functools.cached_property):
            return [getattr(x, name, None) for name in ("fget", "__func__", "func")]
        elif isinstance(x, Iterator) and not hasattr(x, "__dict__"):
            self.is_opaque = True
        elif not isinstance(x, type) and hasattr(type(x), "__array__"):
            self._watch_array(x)
        elif isinstance(x, types.ModuleType):
            self._objects += [] if _is_library(x.__name__) else [(x, set())]
        elif not type(x).__module__.startswith("compmathai.autodiff"):
            self._objects.append((x, set()))
            return x.__mro__[:-1] if isinstance(x, type) else [type(x)]
        return ()

    def _watch_array(self, x: Any) -> None:
        array = np.asarray(x)
        self._watch(lambda: np.asarray(x).tobytes(), array.nbytes)
        if array.size > _SAMPLE_SIZE and type(x) is np.ndarray:
            positions = np.linspace(0, x.size - 1, _SAMPLE_SIZE).astype(np.intp)
            self._watch(lambda: x.flat[positions].tobytes())

    def _visit_function(self, function: types.FunctionType) -> list[Any]:
        scope = function.__globals__
        if scope.get("__name__", "").startswith("compmathai.autodiff.compiler"):
            return []
        global_names, attributes = _get_names(function.__code__)
        self._attributes |= attributes | ({"__next__"} if "next" in global_names else set())
        found: list[Any] = [function.__defaults__, function.__kwdefaults__]
        if function.__closure__:
            found += self._watch(functools.partial(_read_cells, function.__closure__))
        if not _is_library(scope.get("__name__")):
            found += self._watch(lambda: tuple(map(scope.get, global_names)))
            if "random" in attributes:
                found += [np.random.mtrand._rand, random.random.__self__]  # type: ignore[attr-defined]
            found += [sys.modules[name] for name in attributes if name in sys.modules]  # imports
        self._objects.append((function, set()))
        return found

    def _visit_attributes(self, x: Any, followed: set[str]) -> tuple[Any, ...]:
        scope = getattr(x, "__dict__", None)
        stored = getattr(type(x), "__slots__", ()) if scope is None else scope
        if not followed and scope is not None and not _is_library(getattr(x, "__module__", None)):
            self._watch(lambda: len(scope))  # for a new attribute
        names = [name for name in stored if name in self._attributes and name not in followed]
        followed.update(names, [""])
        if not names:
            return ()
        if scope is None:
            return self._watch(lambda: tuple(getattr(x, name, None) for name in names))
        if isinstance(x, type) and _is_library(x.__module__):
            return tuple(map(scope.get, names))
        return self._watch(lambda: tuple(map(scope.get, names)))
