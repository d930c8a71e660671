"""In-place writes, expressed as functional updates.

A tracer is a mutable reference to an immutable value, and a write rebinds it to an updated value.
A view remembers how it was derived from its parent. Writing to a view updates the parent, and a
view is derived again when it is read after a write, so aliasing is the same as in NumPy.

An array such as ``np.zeros_like(x)`` depends on no input, but must be able to receive traced
values. It is a tracer whose owner is ``CONSTANT``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from compmathai.autodiff.core import PRIMITIVES, Args, Params, Rule
from compmathai.autodiff.errors import PLAIN_WRITE, TracingError
from compmathai.autodiff.rules import strengthen
from compmathai.autodiff.tracer import (
    CONSTANT,
    Tracer,
    asarray,
    call_overload,
    get_dtype,
    get_shape,
    overload,
    snapshot,
)


class Buffer:
    """The alias state of an array that owns its memory. Each write makes a new one."""

    epoch = object()  # replaced by every write to any array

    def __init__(self, is_private: bool = False) -> None:
        self.is_private = is_private  # nothing else refers to the value, so a write can reuse it

    def is_current(self) -> bool:
        """Return whether a primitive can use the tracer without a call of ``prepare_read``."""
        return False

    def prepare_read(self, x: Tracer) -> None:
        self.is_private = False

    def bind_current_values(self, primitive: Any, args: Args, params: Params) -> Any:
        """Apply ``primitive`` to up-to-date values. A result of constants stays writable."""
        out = primitive(*map(snapshot, args), **params)
        if type(out) is np.ndarray and out.dtype.kind in "fc":
            is_constant = any(type(x) is Tracer and x.owner is CONSTANT for x in args)
            return make_writable(out) if is_constant and primitive.name != "stop_gradient" else out
        return out


class View(Buffer):
    """The alias state of ``derive(parent)``.

    ``update(parent, value)`` returns the parent with this view replaced by ``value``, and is None
    for a read-only view. ``apply`` is the same view of a plain array.
    """

    def __init__(self, parent: Tracer, derive: Rule, update: Rule | None, apply: Rule) -> None:
        self.parent, self.derive, self.update, self.apply = parent, derive, update, apply
        self.parent_version, self.checked_epoch, self.is_private = parent.alias, Buffer.epoch, False

    def is_current(self) -> bool:
        return self.checked_epoch is Buffer.epoch and self.parent.owner is not CONSTANT

    def prepare_read(self, x: Tracer) -> None:
        if self.checked_epoch is Buffer.epoch:
            return
        for view in reversed(_get_view_chain(x)):
            alias = view.alias
            if alias.parent_version is not alias.parent.alias:
                if not _is_numpy_view(view):
                    view.alias = Buffer()
                    return self.prepare_read(x)
                _rebind(view, alias.derive(alias.parent), alias.renew())
            view.alias.checked_epoch = Buffer.epoch
        return None

    def renew(self) -> "View":
        return View(self.parent, self.derive, self.update, self.apply)


def _get_view_chain(x: Tracer) -> list[Tracer]:
    """Return ``x``, its parent and so on, for as long as they are views."""
    chain = []
    while type(x.alias) is View:
        chain.append(x)
        x = x.alias.parent
    return chain


def _get_example(x: Any) -> np.ndarray:
    """Return a plain array with the shape and the memory layout of ``x``."""
    value = x
    while type(value) is Tracer:
        value = value.value
    return np.asarray(value)[(0,) * (np.ndim(value) - x.ndim) + (...,)]


def _get_axis_order(x: Any) -> list[int]:
    """Return the axes of ``x`` that have several entries, from the shortest stride up."""
    example = _get_example(x)
    axes = (axis for axis, size in enumerate(example.shape) if size > 1)
    return sorted(axes, key=lambda axis: abs(example.strides[axis]))


def _get_layouts(x: Tracer) -> list[np.ndarray]:
    """Return plain arrays with the memory layout that NumPy would give to ``x`` and its parents."""
    chain = _get_view_chain(x)
    layouts = [np.empty_like(_get_example(chain[-1].alias.parent if chain else x), np.int8)]
    for view in reversed(chain):
        layouts.append(view.alias.apply(layouts[-1]))
    return layouts[::-1]


def _is_numpy_view(x: Tracer) -> bool:
    """Return whether NumPy would make ``x`` a view of its parent: a reshape may have to copy."""
    if not isinstance(x.alias.apply, Reshape):
        return True
    layout, parent_layout, *_ = _get_layouts(x)
    return not layout.size or np.may_share_memory(layout, parent_layout)


@dataclass(frozen=True)
class Reshape:
    """NumPy's reshape, which copies if the strides require it, or its ravel, which is stricter."""

    shape: tuple[int, ...]
    needs_contiguous: bool = False

    def __call__(self, array: np.ndarray) -> np.ndarray:
        return (array.ravel() if self.needs_contiguous else array).reshape(self.shape)


def _rebind(x: Tracer, value: Any, alias: Buffer) -> None:
    value = snapshot(value)
    if type(value) is Tracer:
        x.owner, x.value, x.state = value.owner, value.value, value.state
    else:
        x.owner, x.value, x.state = CONSTANT, value, None
    x.alias, x.norm = alias, None


def make_writable(x: Any) -> Any:
    """Return a new tracer with the value of ``x``, which may be a plain array."""
    if type(x := snapshot(x)) is Tracer:
        return x
    tracer = Tracer(CONSTANT, x)
    tracer.alias = Buffer()
    return tracer


overload("__copy__")(make_writable)


def make_view(parent: Any, derive: Rule, update: Rule | None, apply: Rule) -> Any:
    """Return ``derive(parent)``, linked to ``parent`` as a view. See :class:`View`."""
    out = derive(parent)
    if type(parent) is Tracer and (get_shape(out) or type(out) is np.ndarray):
        out = out if type(out) is Tracer else make_writable(out)
        out.alias = View(parent, derive, update, apply)
    return out


def peek(x: Any) -> tuple[Any, bool]:
    """Return the value of ``x`` for an operation that keeps no reference, and if it is private."""
    if type(x) is Tracer and x.alias is not None and x.alias.is_private:
        return x.value if x.owner is CONSTANT else Tracer(x.owner, x.value, x.state), True
    return x, False


def write(x: Any, value: Any, is_private: bool = False) -> None:
    """Make ``value``, of the same shape and dtype, the contents of ``x`` and its base."""
    if type(x) is not Tracer:
        raise TracingError(PLAIN_WRITE)
    x.owner.check_open()
    updates = []
    while type(x.alias) is View and _is_numpy_view(x):
        if x.alias.update is None:
            raise ValueError("assignment destination is read-only")
        updates.append((x.alias.update, x.alias.parent))
        x = x.alias.parent
    for update, parent in updates:
        value, is_private = update(parent, value)
    if x.ndim > 1 and not is_private and _get_axis_order(value) != _get_axis_order(x):
        # The layout decides whether a later reshape is a view, so a write must not change it.
        value = PRIMITIVES["set"](x, value, index=(...,))
    _rebind(x, value, Buffer(is_private))
    Buffer.epoch = object()


def assign(out: Any, result: Any, name: str, casting: Any = "same_kind", where: Any = True) -> Any:
    """Copy ``result`` into the entries ``where`` of ``out``, by NumPy's rules for ``out=``."""
    if type(out) is not Tracer:
        raise TracingError(PLAIN_WRITE)
    if not np.can_cast(get_dtype(result), out.dtype, casting):
        raise TypeError(f"cannot cast the {get_dtype(result)} result of {name} to {out.dtype}")
    result = strengthen(result, out.dtype)
    if where is not True:
        result = np.where(where, result, out)
    write(out, result if np.shape(result) == out.shape else np.broadcast_to(result, out.shape))
    return out


@overload("out=")
def _call_with_options(key: Any, args: Args, kwargs: dict[str, Any]) -> Any:
    """Call an overload with ``out``, and a ufunc also with ``where``, ``dtype`` or ``casting``."""
    out, options = kwargs.pop("out", None), {}
    out = out[0] if type(out) is tuple else out
    if isinstance(key, np.ufunc):
        if (dtype := kwargs.pop("dtype", None)) is not None:
            args = [asarray(x, dtype) for x in args]
        options = {name: kwargs.pop(name) for name in ("where", "casting") if name in kwargs}
        if kwargs or (out is None and "where" in options):
            raise TracingError(
                f"{key.__name__} cannot be traced with {', '.join(kwargs or ['where'])}="
                + ("." if kwargs else " and no out=. Use np.where to choose entries.")
            )
    with np.errstate(**({"all": "ignore"} if "where" in options else {})):  # type: ignore[arg-type]
        result = call_overload(key, args, kwargs)
    return result if out is None else assign(out, asarray(result), str(key), **options)


@overload(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    assign(dst, asarray(src), "copyto", casting, where)


def is_row_major(x: Tracer) -> bool:
    """Return whether the memory layout of ``x`` is that of a new array in C order."""
    return _get_layouts(x)[0].flags.c_contiguous
