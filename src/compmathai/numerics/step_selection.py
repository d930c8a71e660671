"""The loop of the adaptive integrator: step size control, and the switch to a stiff method."""

import bisect
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from compmathai.inputs import Array
from compmathai.numerics.dormand_prince import DormandPrince
from compmathai.numerics.error_control import ErrorControl
from compmathai.numerics.radau import Radau
from compmathai.numerics.stepping import DivergenceError

#: The adaptive methods. The first starts as ``"dopri5"``, and becomes ``"radau"`` if it is stiff.
ADAPTIVE_METHODS = "auto", "dopri5", "radau"
_MIN_INTERPOLATED_COUNT = 4  # a step that would pass fewer output times ends at the first
_CHECK_INTERVAL = 4  # accepted steps between two estimates of stiffness
_NOISE_INTERVAL = 16  # and between two estimates of the rounding errors
_STALL_INTERVAL = 10_000  # and between two checks of progress


class AcceptedStep(NamedTuple):
    """A step that is still the trial step of ``stepper``, and covers ``times[outputs]``."""

    stepper: Any
    t: float
    h: float
    t_next: float
    outputs: slice


def generate_steps(
    f: Callable[[float, Array], Array],
    times: list[float],
    control: ErrorControl,
    method: str,
    max_step: float,
) -> Iterator[AcceptedStep]:
    """Integrate from ``control.x0`` through the distinct ``times``, and yield each step."""
    t, span = times[0], abs(times[-1] - times[0])
    direction = math.copysign(1, times[-1] - t)
    ordered = [direction * time for time in times]
    stepper: Any = (Radau if method == "radau" else DormandPrince)(f, t, control.x0, control)
    size, max_growth, index = min(span / 1000, max_step), 10.0, 1
    step_count = forced_count = stiff_count = 0
    checked_t, checked_progress = t, 0.0
    while index < len(times):
        min_size = 4 * math.ulp(max(abs(t), 1e-200 * span))
        size = max(size, min_size)
        t_next, stop = _choose_end(ordered, index, direction * t, size)
        t_next *= direction
        h = t_next - t
        error = stepper.try_step(t, h, t_next, stop > index + 1)
        if error > 1 or step_count % _NOISE_INTERVAL == 0:
            rate_noise = f(t, control.perturb(stepper.x)) - stepper.rate
            control.set_noise(stepper.propagate_rate_error(rate_noise))
        factor = max(0.2, 0.9 * max(error, 1e-10) ** (-1 / stepper.error_order))
        if error > 1:
            if size > min_size:
                size, max_growth = min(size, abs(h)) * factor, 1.0
                continue
            forced_count += 1  # a jump in f is crossed by one step of the smallest size
            if forced_count > 3 or error == math.inf:
                raise DivergenceError(
                    f"the step size fell to the rounding error of t at t = {t:.9g}. The solution "
                    "is unbounded there, or f(t, x) is infinite, NaN or discontinuous in x."
                )
        elif size > 1000 * min_size:
            forced_count = 0
        yield AcceptedStep(stepper, t, h, t_next, slice(index, stop))

        step_count += 1
        may_switch = method == "auto" and type(stepper) is DormandPrince
        if may_switch and step_count % _CHECK_INTERVAL == 0:
            # If accuracy rather than stability limits the step, this is near 4 * rtol**(1/5).
            is_stiff = stepper.estimate_stiffness() > min(2.5, 16 * control.rtol**0.2)
            stiff_count = max(0, stiff_count + (1 if is_stiff else -1))
        control.accept_step()
        stepper.accept_step(t_next)
        t, index = t_next, stop
        if not 1 <= factor < stepper.min_growth:
            size = min(abs(h) * factor, size * max_growth, max_step)
        max_growth = 10.0
        if may_switch and stiff_count >= 4:
            # The dense matrices of the stiff method cost as much as this many explicit steps.
            break_even_count = 100 + 2 * len(stepper.x) + (len(stepper.x) / 16) ** 3
            if abs(times[-1] - t) > break_even_count * size:
                stepper = Radau(f, t, stepper.x, control)
        if step_count % _STALL_INTERVAL == 0:
            progress = abs(t - checked_t)
            if progress < min(1e-5 * span, 2 * checked_progress):
                raise DivergenceError(
                    f"the step size has stalled at {abs(h):.3g} near t = {t:.9g}, so over 1e9 "
                    "steps remain. If f(t, x) is noisy or discontinuous in x, smooth it or pass "
                    "steps; if it is stiff, pass method='radau'."
                )
            checked_t, checked_progress = t, progress


def _choose_end(times: list[float], index: int, t: float, size: float) -> tuple[float, int]:
    """Return the end of a step of at most ``size``, and the index of the first time after it.

    ``times`` increases, and ``times[index]`` is the first entry after ``t``.
    """
    remaining = times[index] - t
    if remaining > size:  # two equal steps, instead of a full one and a very short one
        return t + (remaining / 2 if remaining < 2 * size else size), index
    stop = bisect.bisect_right(times, t + size, index)
    stop = stop if stop - index >= _MIN_INTERPOLATED_COUNT else index + 1
    return times[stop - 1], stop
