"""Discrete Fourier transforms. They are linear, and the transpose of each is another one."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from compmathai.autodiff.core import Args, Rule
from compmathai.autodiff.rules import LinearPrimitive, batch_by_shifting_axis, register_subject
from compmathai.autodiff.tracer import asarray, overload

#: The ``norm`` that gives an inverse transform the scale factor of a forward one, and vice versa.
_DUAL_NORMS: Any = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _resize_like(g: Any, x: Any, axis: int) -> Any:
    """Crop or pad ``g`` to the length of ``x``: the transpose of what the parameter ``n`` does."""
    if (missing := x.shape[axis] - g.shape[axis]) > 0:
        zeros = np.zeros((*g.shape[:axis], missing, *g.shape[axis + 1 :]), g.dtype)
        return np.concatenate([g, zeros], axis)
    return g[(slice(None),) * axis + (slice(x.shape[axis]),)] if missing else g


def _count_conjugates(g: Any, n: int, axis: int) -> Any:
    """Return how many terms of a full spectrum each entry of a half spectrum stands for."""
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1).astype(np.finfo(g.dtype).dtype)
    return counts.reshape(-1, *[1] * (g.ndim - axis - 1))


def _transpose_rfft(g: Any, n: int, axis: int, norm: Any) -> Any:
    return np.fft.irfft(g.conj() / _count_conjugates(g, n, axis), n, axis, _DUAL_NORMS[norm])


def _transpose_irfft(g: Any, n: int, axis: int, norm: Any) -> Any:
    return np.fft.rfft(g, n, axis, _DUAL_NORMS[norm]).conj() * _count_conjugates(g, n, axis)


def _define_transform(function: Rule, transposed: Rule) -> Rule:
    """Define the primitive and the overload for a one-dimensional transform."""

    def transpose(index: int, g: Any, args: Args, n: int, axis: int, norm: Any) -> Any:
        return _resize_like(transposed(g, n, axis, norm), args[0], axis)

    cost = lambda out, x: 5 * out.size * max(out.shape).bit_length()
    primitive = LinearPrimitive(function.__name__, function, transpose, cost=cost)
    batch_by_shifting_axis(primitive)

    @overload(function)
    def transform(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        a = asarray(a)
        axis = normalize_axis_index(axis, a.ndim)
        if n is None:
            n = 2 * (a.shape[axis] - 1) if function is np.fft.irfft else a.shape[axis]
        return primitive(a, n=n, axis=axis, norm=norm)

    return transform


_fft = _define_transform(np.fft.fft, np.fft.fft)  # the Fourier matrix is symmetric
_ifft = _define_transform(np.fft.ifft, np.fft.ifft)
_rfft = _define_transform(np.fft.rfft, _transpose_rfft)
_irfft = _define_transform(np.fft.irfft, _transpose_irfft)


@overload(np.fft.hfft)
def _hfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _irfft(a.conj(), n, axis, _DUAL_NORMS.get(norm, norm))


@overload(np.fft.ihfft)
def _ihfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _rfft(a, n, axis, _DUAL_NORMS.get(norm, norm)).conj()


def _compose_transforms(last: Rule, others: Rule, default_axes: Any) -> Rule:
    """Return the transform that applies ``last`` on the last of its axes, and ``others`` before."""

    def transform(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Any:
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        if s is None:
            s = [a.shape[axis] for axis in axes]
            s = [*s[:-1], 2 * (s[-1] - 1)] if last is _irfft else s
        if len(s) != len(axes):
            raise ValueError(f"s and axes must have the same length, got {s} and {tuple(axes)}")
        steps = [
            (last if index == len(s) - 1 else others, a.shape[axis] if n == -1 else n, axis)
            for index, (n, axis) in enumerate(zip(s, axes, strict=True))
        ]
        for function, n, axis in steps if last is _irfft else reversed(steps):
            a = function(a, n, axis, norm)
        return a

    return transform


for _name, _transforms in {
    "fft": (_fft, _fft),
    "ifft": (_ifft, _ifft),
    "rfft": (_rfft, _fft),
    "irfft": (_irfft, _ifft),
}.items():
    overload(getattr(np.fft, f"{_name}2"))(_compose_transforms(*_transforms, (-2, -1)))
    overload(getattr(np.fft, f"{_name}n"))(_compose_transforms(*_transforms, None))


def _shift_halves(x: Any, axes: Any, sign: int) -> Any:
    for axis in range(x.ndim) if axes is None else np.atleast_1d(axes).tolist():
        x = np.roll(x, sign * (x.shape[axis] // 2), axis)
    return x


overload(np.fft.fftshift)(lambda x, axes=None: _shift_halves(x, axes, 1))
overload(np.fft.ifftshift)(lambda x, axes=None: _shift_halves(x, axes, -1))
register_subject("Fourier transforms")
