"""The state of a training run, and its result."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from compmathai.inputs import Array
from compmathai.optim import State


class TrainState(NamedTuple):
    """The input of a training step. It is immutable, so keeping it needs no copy."""

    w: Array
    optimizer_state: State
    averaged_w: Array  # the average of the iterates, or else w itself

    @property
    def step(self) -> int:
        return self.optimizer_state.step

    def is_finite(self) -> bool:
        arrays = itertools.chain([self.w], *self.optimizer_state.memory)
        return all(np.isfinite(x).all() for x in arrays)


@dataclass(frozen=True, eq=False)
class Result:
    """A trained model and its history. To resume training, pass it to ``train`` as the model.

    Attributes
    ----------
    model : tree
        The last model; with ``average``, the average; with ``patience``, the best.
    history : dict of ndarray
        ``history["loss"][k]`` is the loss on the batch of step ``k + 1``, before its update.
        If there were checks, ``history["step"]`` holds the number of steps taken before each,
        and ``history["validation"]`` and an entry for each of the ``metrics`` hold their values.
    step : int
        The number of steps that led to ``model``.
    stopped : str
        Why training ended: ``"finished"``, ``"early stopping"``, ``"callback"``, ``"diverged"``,
        ``"interrupted"`` or ``"error"``.
    iterate : tree
        The optimizer's own parameters at ``step``, which differ from ``model`` under ``average``.
    state : compmathai.optim.State
        The optimizer's state at ``step``.
    """

    model: Any = field(repr=False)
    history: dict[str, Array] = field(repr=False)
    step: int
    stopped: str
    iterate: Any = field(repr=False)
    state: State = field(repr=False)
