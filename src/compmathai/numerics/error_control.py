"""The tolerance with which an adaptive integrator compares the local error of each component."""

from typing import Any

import numpy as np

from compmathai.inputs import Array

#: A relative change of the state that cannot be distinguished from rounding errors.
ROUNDING = 100 * np.finfo(float).eps
_DECAY_LIMIT = 1e-9  # the fraction of its displacement down to which a component is resolved
_START_LIMIT = 1e-6  # the fraction of its scale from which one that starts at zero is resolved


class ErrorControl:
    """Error tolerances for one run from ``x0``.

    With ``atol``, the tolerance is ``atol + rtol * abs(x)``. Without, it is ``rtol`` times the
    smaller of ``abs(x)`` and the largest displacement from ``x0`` so far, so that neither the unit
    nor the offset of a component matters. Both vanish at first for a component that starts at zero,
    so it needs an estimate of its scale: see :meth:`find_smaller_scales`.

    Attributes
    ----------
    tolerance : array
        That of the last trial step.
    """

    def __init__(self, x0: Array, rtol: float, atol: Array | None, scales: Array) -> None:
        self.x0, self.rtol, self.atol, self.scales = x0, rtol, atol, scales
        minimum = np.where(x0 == 0, rtol * _START_LIMIT * scales, 0) if atol is None else atol
        self._minimum = self._floor = minimum + np.finfo(float).tiny
        self._noise = self._displacement = np.zeros_like(x0)
        self._magnitude = abs(x0)
        self._rng: Any = None
        self.update_tolerance(x0)

    def update_tolerance(self, x_new: Array) -> Array:
        """Set and return ``tolerance`` for a trial step that ends at ``x_new``."""
        new_magnitude, displacement = abs(x_new), self._displacement
        magnitude = np.maximum(new_magnitude, self._magnitude)
        if self.atol is None:
            displacement = np.maximum(abs(x_new - self.x0), displacement)
            scale = np.minimum(magnitude + _DECAY_LIMIT * displacement, displacement)
            self.tolerance = self.rtol * scale + ROUNDING * magnitude + self._floor
        else:
            self.tolerance = (self.rtol + ROUNDING) * magnitude + self._floor
        self._trial = new_magnitude, displacement
        return self.tolerance

    def compute_norm(self, error: Array) -> float:
        """Return the largest ratio of ``error`` to ``tolerance``, or infinity for NaN."""
        norm = float(np.maximum.reduce(abs(error / self.tolerance), None))
        return norm if norm == norm else np.inf

    def accept_step(self) -> None:
        self._magnitude, self._displacement = self._trial

    def perturb(self, x: Array) -> Array:
        """Return ``x`` with random errors of the relative size ``ROUNDING``."""
        self._rng = self._rng or np.random.default_rng(0)
        return x * self._rng.normal(1, ROUNDING, len(x))

    def set_noise(self, noise: Array) -> None:
        """Add to the tolerance the ``noise`` that rounding errors put into an error estimate.

        Otherwise a component that is zero by cancellation would demand ever smaller steps.
        """
        self._noise = np.where(np.isfinite(noise), abs(noise), 0)
        self._floor = self._minimum + self._noise

    def find_smaller_scales(self) -> Array | None:
        """After a run, return corrected ``scales`` if one was too large for ``rtol`` to hold."""
        is_resolved = self.rtol * self._displacement > 10 * self._minimum
        is_negligible = self._displacement <= self._noise
        if self.atol is not None or np.all(is_resolved | is_negligible):
            return None
        return np.where(is_negligible, self.scales, np.minimum(self._displacement, self.scales))
