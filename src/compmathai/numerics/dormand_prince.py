"""The explicit Runge-Kutta pair of orders 5 and 4 by Dormand and Prince, with dense output.

The coefficients are those of Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from compmathai.inputs import Array
from compmathai.numerics.error_control import ErrorControl

_NODES = 1 / 5, 3 / 10, 4 / 5, 8 / 9
_A = np.array(
    [
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],  # the solution
    ]
)
_ERROR_WEIGHTS = np.array(
    [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
)
_QUARTIC_WEIGHTS = np.array(
    [
        -12715105075 / 11282082432,
        0,
        87487479700 / 32700410799,
        -10690763975 / 1880347072,
        701980252875 / 199316789632,
        -1453857185 / 822651844,
        69997945 / 29380423,
    ]
)


def _get_stage_times(t: Any, h: Any, t_next: Any) -> list[Any]:
    return [*[t + c * h for c in _NODES], t_next, t_next]


class DormandPrince:
    """Trial steps for ``f(t, x)`` on plain vectors, from the last accepted state ``x``."""

    error_order = 5  # the error estimate is proportional to this power of h
    min_growth = 1.0  # of the step size; a smaller increase is not applied

    def __init__(
        self, f: Callable[[float, Array], Array], t: float, x: Array, control: ErrorControl
    ) -> None:
        self.f, self.x, self.control = f, x, control
        # With x in the first row and the slopes below it, a stage's argument is one product.
        self._rows, self._weights = np.empty((8, len(x))), np.ones((6, 8))
        self._rows[0], self._rows[1] = x, f(t, x)
        self._stages = [
            (self._weights[i, : i + 2], self._rows[: i + 2], self._rows[i + 2]) for i in range(6)
        ]
        self.rate, self._slopes = self._rows[1], self._rows[1:]

    def try_step(self, t: float, h: float, t_next: float, needs_interpolation: bool) -> float:
        """Compute a trial step, and return its error as a multiple of the tolerance."""
        np.multiply(_A, h, out=self._weights[:, 1:])
        f, times = self.f, _get_stage_times(t, h, t_next)
        for time, (weights, rows, slope) in zip(times, self._stages, strict=True):
            x_new = weights.dot(rows)
            slope[...] = f(time, x_new)
        self._h, self.x_new = h, x_new
        self.control.update_tolerance(x_new)
        return abs(h) * self.control.compute_norm(_ERROR_WEIGHTS.dot(self._slopes))

    def accept_step(self, t_next: float) -> None:
        self._rows[0] = self.x = self.x_new
        self._rows[1] = self._rows[7]

    def propagate_rate_error(self, error: Array) -> Array:
        """Return the effect on the trial step of an ``error`` in the values of ``f``."""
        return self._h * error

    def estimate_stiffness(self) -> float:
        """Estimate ``h`` times the spectral radius of the Jacobian, from the last two stages."""
        weights, rows, _ = self._stages[4]
        distance = self.control.compute_norm(self.x_new - weights.dot(rows))
        change = self.control.compute_norm(self._rows[7] - self._rows[6])
        return abs(self._h) * change / distance if distance else 0.0

    def get_increments(self) -> Array:
        """Return the rows that :meth:`compute_interpolation_weights` combines."""
        return self._h * self._slopes

    @staticmethod
    def compute_interpolation_weights(fractions: Array) -> Array:
        """Return for each fraction of a step the weights that give the change in the state."""
        s, (first, *_, last) = fractions[:, None], np.eye(7)
        quadratic, cubic = first - _A[-1], 2 * _A[-1] - first - last
        return s * (_A[-1] + (1 - s) * (quadratic + s * (cubic + (1 - s) * _QUARTIC_WEIGHTS)))

    def get_replay_inputs(self, t: float, h: float, t_next: float, linearization: Any) -> Any:
        """Return the constants that :meth:`replay_step` needs for the trial step."""
        return ()

    @staticmethod
    def replay_step(
        linearization: Any, t: Any, h: Any, t_next: Any, x: Any, rate: Any
    ) -> tuple[Any, Any, Any]:
        """Repeat a step on tracers. Return the new state, its rate and the increments."""
        slopes = [rate]
        for time, weights in zip(_get_stage_times(t, h, t_next), _A, strict=True):
            x_new = x + (h * weights[: len(slopes)]) @ np.stack(slopes)
            slopes.append(linearization.function(time, x_new))
        return x_new, slopes[-1], h * np.stack(slopes)
