"""Static data-flow analysis of a page's cells: which cell wrote each global that a cell reads."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

_MUTATING_METHODS = frozenset(
    {"add", "append", "clear", "extend", "fill", "fit", "insert", "partial_fit", "pop", "remove"}
    | {"reverse", "set_params", "setdefault", "sort", "update"}
)


@dataclass(frozen=True)
class Access:
    """One access to a name. ``deferred`` holds the accesses made by calling the bound value."""

    kind: Literal["read", "bind", "mutate"]
    name: str
    deferred: tuple[Access, ...] = ()


def _iter_all(*nodes: ast.AST) -> Iterator[Access]:
    for node in nodes:
        yield from _iter_accesses(node)


def _get_free_accesses(scope: ast.AST) -> tuple[Access, ...]:
    """Return the accesses that a function, class or comprehension makes to enclosing scopes."""
    accesses = list(_iter_all(*ast.iter_child_nodes(scope)))
    accesses += [inner for access in accesses for inner in access.deferred]
    local_names = {access.name for access in accesses if access.kind == "bind"}
    declarations = [node for node in ast.walk(scope) if isinstance(node, ast.Global)]
    local_names -= {name for declaration in declarations for name in declaration.names}
    return tuple(access for access in accesses if access.name not in local_names)


def _iter_mutation(target: ast.expr) -> Iterator[Access]:
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    if isinstance(target, ast.Name):
        yield Access("mutate", target.id)


def _iter_accesses(node: ast.AST) -> Iterator[Access]:
    """Yield the accesses that executing ``node`` makes in its own scope, in evaluation order."""
    match node:
        case ast.Name("rng", ast.Load()):  # drawing advances the generator's state
            yield Access("mutate", "rng")
        case ast.Name(name, context):
            yield Access("read" if isinstance(context, ast.Load) else "bind", name)
        case ast.arg(name):
            yield Access("bind", name)
        case ast.alias(name, alias):
            yield Access("bind", alias or name.partition(".")[0])
        case ast.FunctionDef(name, arguments, decorator_list=decorators):
            yield from _iter_all(*decorators, *arguments.defaults)
            yield Access("bind", name, _get_free_accesses(node))
        case ast.ClassDef(name, bases, decorator_list=decorators):
            yield from _iter_all(*decorators, *bases)
            yield Access("bind", name, _get_free_accesses(node))
        case ast.Assign([ast.Name(name)], ast.Lambda() as function):
            yield Access("bind", name, _get_free_accesses(function))
        case ast.Lambda():
            yield from _get_free_accesses(node)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            yield from _iter_accesses(node.generators[0].iter)  # evaluated in the enclosing scope
            yield from _get_free_accesses(node)
        case ast.Assign(targets, value):
            yield from _iter_all(value, *targets)
        case ast.AnnAssign(target, value=ast.expr() as value) | ast.NamedExpr(target, value):
            yield from _iter_all(value, target)
        case ast.AugAssign(target, value=value):
            yield from _iter_mutation(target)
            yield from _iter_all(value, target)
        case ast.For(target, iterable, body, else_body):
            yield from _iter_all(iterable, target, *body, *else_body)
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            yield from _iter_all(*ast.iter_child_nodes(node))
            yield from _iter_mutation(node)
        case ast.Call(ast.Attribute(receiver, method)) if method in _MUTATING_METHODS:
            yield from _iter_all(*ast.iter_child_nodes(node))
            yield from _iter_mutation(receiver)
        case _:
            yield from _iter_all(*ast.iter_child_nodes(node))


def find_dependencies(sources: Iterable[str]) -> Iterator[set[tuple[str, int]]]:
    """Yield, for each cell, the pairs (global name that it reads, index of a cell that wrote it).

    The writers of a name are the last cell that bound it and every cell that has mutated it since.
    Reading a function's name counts as calling it. Mutation through an alias is not detected.
    """
    writers: dict[str, set[int]] = {}
    deferred: dict[str, tuple[Access, ...]] = {}
    module_names: set[str] = set()

    def apply_access(access: Access, index: int, visited: set[str]) -> Iterator[tuple[str, int]]:
        name = access.name
        if access.kind == "bind":
            writers[name], deferred[name] = {index}, access.deferred
            return
        yield from [(name, writer) for writer in writers.get(name, ()) if writer != index]
        if access.kind == "mutate" and name not in module_names:  # np.append mutates nothing
            writers.setdefault(name, set()).add(index)
        if name not in visited:
            visited.add(name)
            for inner in deferred.get(name, ()):
                yield from apply_access(inner, index, visited)

    for index, source in enumerate(sources):
        try:
            tree = ast.parse(source)
        except SyntaxError:  # the kernel reports it, with a traceback
            tree = ast.parse("")
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import)]
        module_names.update(access.name for access in _iter_all(*imports))
        yield {
            pair for access in _iter_accesses(tree) for pair in apply_access(access, index, set())
        }
