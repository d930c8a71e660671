"""Record the names in the API reference, and compare their signatures with the current ones."""

import inspect
import pkgutil
import re
from importlib import import_module
from inspect import Parameter

import compmathai

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def is_from_package(value):
    return (getattr(value, "__module__", None) or "").startswith("compmathai")


def get_signature(value):
    """Return the signature with ``...`` for each default, or None if the package defines none."""
    if inspect.isclass(value):
        constructors = (base for base in value.__mro__ if {"__init__", "__new__"} & {*vars(base)})
        if not is_from_package(next(constructors)):
            return None
    elif not (callable(value) and is_from_package(value)):
        return None
    return inspect.Signature(
        [
            Parameter(p.name, p.kind, default=p.empty if p.default is p.empty else ...)
            for p in inspect.signature(value).parameters.values()
        ]
    )


def parse_signature(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def iterate_documented(reference_directory):
    """Yield each dotted name that the reference's pages document, with its object."""
    yield from (
        (f"compmathai.{name}", value)
        for name in dir(compmathai)
        if not name.startswith("_")
        and callable(value := getattr(compmathai, name))
        and is_from_package(value)
    )
    text = "".join(page.read_text("utf-8") for page in sorted(reference_directory.glob("*.md")))
    for name in re.findall(r"auto(?:class|function):: (\S+)", text):
        yield name, pkgutil.resolve_name(name)
    for module_name in re.findall(r"automodule:: (\S+)", text):
        module = import_module(module_name)
        defined = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module_name
        ]
        for name in getattr(
            module,
            "__all__",
            [n for n in defined if not n.startswith("_") and callable(vars(module)[n])],
        ):
            value = getattr(module, name)
            yield f"{module_name}.{name}", value
            for base in getattr(value, "__mro__", ()):
                for member, definition in vars(base).items() if is_from_package(base) else ():
                    is_public = not member.startswith("_") and inspect.getdoc(
                        getattr(value, member)
                    )
                    is_method = inspect.isroutine(definition) or isinstance(definition, property)
                    is_default = member in getattr(value, "__dataclass_fields__", ())
                    if is_method and not is_default and (is_public or member == "__call__"):
                        yield f"{module_name}.{name}.{member}", getattr(value, member)


def format_documented(reference_directory):
    """Return one line for each documented name: the name, then its signature if it has one."""
    lines = {
        f"{name}{get_signature(value) or ''}".replace("Ellipsis", "...")
        for name, value in iterate_documented(reference_directory)
    }
    return "".join(f"{line}\n" for line in sorted(lines))


def find_incompatibilities(released, current):
    """Yield a message for each way in which a call to ``released`` could fail on ``current``."""
    positional = [p for p in current.parameters.values() if p.kind in POSITIONAL]
    kinds = {p.kind for p in current.parameters.values()}
    matched = set()
    for index, old in enumerate(released.parameters.values()):
        if old.kind in VARIADIC:
            if old.kind not in kinds:
                yield f"{old} was removed"
            elif old.kind == Parameter.VAR_POSITIONAL and len(positional) > index:
                yield f"{positional[index].name} takes a position from {old}"
            continue
        new = current.parameters.get(old.name)
        at_index = positional[index] if index < len(positional) else None
        if old.kind == Parameter.POSITIONAL_ONLY:
            new = at_index
        if new is None or new.kind in VARIADIC:
            yield f"{old.name} was removed or renamed"
            continue
        matched.add(new.name)
        if old.kind in POSITIONAL and new is not at_index:
            yield f"{old.name} is no longer at position {index}"
        if new.kind == Parameter.POSITIONAL_ONLY != old.kind:
            yield f"{old.name} is no longer accepted as a keyword"
        if old.default is not old.empty and new.default is new.empty:
            yield f"{old.name} became required"
    for new in current.parameters.values():
        if new.name not in matched and new.kind not in VARIADIC and new.default is new.empty:
            yield f"{new.name} is a new required parameter"
