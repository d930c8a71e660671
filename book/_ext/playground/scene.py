"""Describe a session for ``_static/playground/draw.js``, in values that JSON can hold."""

import base64
from typing import Any

import numpy as np

from .session import Session
from .settings import REGRESSION

RESOLUTION, EXTENT = 48, 1.6  # heatmaps sample a square grid from -EXTENT to EXTENT
_CURVE_SAMPLE_COUNT = 200

_TICKS = (np.arange(RESOLUTION) + 0.5) / RESOLUTION * 2 * EXTENT - EXTENT
_GRID = np.stack(np.meshgrid(_TICKS, -_TICKS), axis=-1).reshape(-1, 2)


def _encode_heatmaps(columns: np.ndarray, normalize: bool = True) -> list[str]:
    """Encode each column in base64 with one byte a pixel, mapping [-1, 1] to [0, 255]."""
    if normalize:
        columns = columns / np.maximum(abs(columns).max(axis=0), 1e-12)
    pixels = np.rint(127.5 * (1 + np.nan_to_num(columns).clip(-1, 1))).astype(np.uint8)
    return [base64.b64encode(column.tobytes()).decode() for column in pixels.T]


def _sample_curves(session: Session) -> dict[str, list[float]]:
    """Subsample the loss curves, keeping the displayed model's epoch and the highest loss."""
    losses = np.array(session.losses)
    regular = np.linspace(0, session.epoch, _CURVE_SAMPLE_COUNT).astype(int)
    epochs = np.unique([*regular, session.model_epoch, losses[:, 0].argmax()])
    training, test = losses[epochs].clip(1e-300, 1e300).T  # the axis is logarithmic
    return {"epochs": epochs.tolist(), "training": training.tolist(), "test": test.tolist()}


def build_scene(session: Session) -> dict[str, Any]:
    """Return everything that the page displays or copies, all for ``session.result.model``."""
    model, namespace = session.result.model, session.namespace
    is_regression = session.settings["data"] in REGRESSION
    inputs = namespace["compute_features"](_GRID)
    with np.errstate(all="ignore"):
        layers = [inputs, *model.hidden(inputs)]
        output = model.layers[-1](layers[-1])
        output = output if is_regression else np.tanh(output / 2)  # 2 * probability - 1
        heatmaps = [*map(_encode_heatmaps, layers), _encode_heatmaps(output, normalize=False)]
    targets = namespace["y"] if is_regression else 2 * namespace["y"] - 1
    points = np.column_stack([namespace["X"] / EXTENT, targets]).round(3)
    training, test = session.losses[session.model_epoch]
    return {
        "resolution": RESOLUTION,
        "features": session.settings["features"].split(","),
        "heatmaps": heatmaps,
        "weights": [layer.weight.clip(-9, 9).round(2).tolist() for layer in model.layers],
        "points": {split: points[namespace[split]].tolist() for split in ("train", "test")},
        "curves": _sample_curves(session),
        "losses": {"training": f"{training:.4g}", "test": f"{test:.4g}"},
        "epoch": session.epoch,
        "modelEpoch": session.model_epoch,
        "paused": session.epoch == session.pause_epoch,
        "stopped": bool(session.stop_message),
        "message": session.get_message(),
        "script": session.export_script(),
    }
