"""Generate the script that the playground executes, and the version with a checkpoint to export.

``settings`` must come from ``parse_settings``, because its values are inserted into source code.
"""

import itertools
import textwrap
from collections.abc import Mapping

from compmathai import tree
from compmathai.inputs import Array
from compmathai.training import Result

from .settings import ACTIVATIONS, FEATURES, REGRESSION


def _generate_data(settings: Mapping[str, str]) -> str:
    name, point_count, noise = settings["data"], settings["points"], settings["noise"]
    if name in REGRESSION:
        source = f"X = rng.uniform(-1.5, 1.5, ({point_count}, 2))\n"
        source += f"y = {REGRESSION[name]} + {noise} * rng.standard_normal(len(X))\n"
    else:
        source = f"X, y = datasets.{name}({point_count}, noise={noise}, rng=rng)\n"
    test_start = round(int(point_count) * float(settings["share"]))
    if settings["patience"] == "off":
        return source + f"train, test = slice({test_start}), slice({test_start}, None)"
    train_stop = test_start - test_start // 4
    return source + (
        "# The validation set for early stopping is a quarter of the training points.\n"
        f"train, validation = slice({train_stop}), slice({train_stop}, {test_start})\n"
        f"test = slice({test_start}, None)"
    )


def generate_setup(settings: Mapping[str, str]) -> str:
    """Return source that defines the data, the initial ``model`` and ``create_trainer``."""
    features = [FEATURES[name] for name in settings["features"].split(",")]
    widths = [int(width) for width in settings["layers"].split(",") if width]
    sizes, activation = [len(features), *widths, 1], ACTIVATIONS[settings["activation"]]
    loss_name = "mse" if settings["data"] in REGRESSION else "binary_cross_entropy"
    penalties = "".join(
        f"\n    value = value + {settings[norm]} * regularization.{norm}"
        "(regularization.weights(model))"
        for norm in ("l1", "l2")
        if settings[norm] != "0"
    )
    dropout = early_stopping = ""
    if (rate := settings["dropout"]) != "0":
        dropout = f"\nbatches = regularization.with_dropout(batches, {widths}, {rate}, rng=rng)"
    if settings["patience"] != "off":
        early_stopping = (
            "\n        validation=lambda model: evaluate_loss(model, validation),"
            f"\n        patience={settings['patience']},"
        )
    return f'''\
import itertools

import numpy as np

import compmathai as cm
from compmathai import datasets, nn, optim, regularization, tree

rng = np.random.default_rng({settings["seed"]})
{_generate_data(settings)}


def compute_features(X):
    x1, x2 = X.T
    return np.column_stack([{", ".join(features)}])


def loss(model, Phi, y, masks=None):
    value = nn.{loss_name}(model(Phi, masks)[:, 0], y){penalties}
    return value


def evaluate_loss(model, rows):
    """Return the loss on these rows, without penalties or dropout."""
    return nn.{loss_name}(model(Phi[rows])[:, 0], y[rows])


Phi = compute_features(X)
model = nn.MLP.init({sizes}, {activation}, rng=rng)
optimizer = optim.{settings["optimizer"]}({settings["rate"]})
batches = cm.minibatches(Phi[train], y[train], size={settings["batch"]}, rng=rng)
steps_per_epoch = batches.steps_per_epoch{dropout}


def create_trainer(start, step=0, **options):
    """Train from `start`, a model or a checkpoint, skipping the first `step` minibatches."""
    return cm.training.Trainer(
        loss,
        start,
        itertools.islice(batches, step, None),
        optimizer,
        every=steps_per_epoch,{early_stopping}
        **options,
    )
'''


def _format_array(vector: Array) -> str:
    """Return an expression for ``vector``. The repr of a float round-trips exactly."""
    rows = itertools.batched(map(repr, vector.tolist()), 4, strict=False)
    return "np.array([\n" + "".join(f"    {', '.join(row)},\n" for row in rows) + "])"


def generate_export(settings: Mapping[str, str], result: Result, epoch: int) -> str:
    """Return a script that restores ``result``, optionally trains on, and prints both losses.

    It holds a checkpoint because retraining would not reproduce the page: WebAssembly and native
    NumPy round differently, and training can amplify the difference.
    """
    (buffers,) = result.state.memory  # the largest network fits in one block of parameters
    buffer_source = "".join(f"{_format_array(buffer)},\n" for buffer in buffers)
    return f"""\
{generate_setup(settings)}

# The playground's checkpoint at epoch {epoch}. Training from the start would round differently on
# another machine, and can end at other weights. To do that, use create_trainer(model).run(step).
step = {result.step}
parameters = {_format_array(tree.ravel(result.model)[0])}
optimizer_buffers = (
{textwrap.indent(buffer_source, "    ")})
restored = tree.ravel(model)[1](parameters)
checkpoint = cm.training.Result(
    model=restored,
    history={{"loss": np.full(step, np.nan)}},  # past minibatch losses are not exported
    step=step,
    stopped="finished",
    iterate=restored,
    state=optimizer.init(restored)._replace(step=step, memory=[optimizer_buffers]),
)

extra_epochs = 0  # increase this to continue training
result = create_trainer(checkpoint, step).run(extra_epochs * steps_per_epoch)
print(f"training loss {{evaluate_loss(result.model, train):.4g}}")
print(f"test loss {{evaluate_loss(result.model, test):.4g}}")
"""
