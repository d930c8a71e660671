"""Pickles written by each release load completely and give the outputs that they gave then."""

import dataclasses
import pickle
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import compmathai as cm
from compmathai import serialization
from pickle_cases import collect_outputs

FIXTURES = sorted(Path(__file__).parent.glob("fixtures/*/*.pickle"))


def assert_outputs_match(path, instance):
    actual = collect_outputs(path.stem, instance)
    with np.load(path.with_name("expected.npz")) as archive:
        prefix = f"{path.stem}/"
        expected = {k.removeprefix(prefix): archive[k] for k in archive if k.startswith(prefix)}
    assert expected
    for key, value in expected.items():
        assert actual[key].shape == value.shape, key
        if value.dtype.kind == "f":
            # Models that compute in float32 may return float64.
            tolerance = 2e-5 * np.abs(value[np.isfinite(value)]).max(initial=0)
            np.testing.assert_allclose(actual[key], value, rtol=0, atol=tolerance, err_msg=key)
        else:
            np.testing.assert_array_equal(actual[key], value, err_msg=key)


def assert_fields_exist(value):
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            assert_fields_exist(getattr(value, field.name))
    elif isinstance(value, tuple | list):
        for item in value:
            assert_fields_exist(item)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_pickle_gives_its_recorded_outputs(path):
    instance = cm.load_pickle(path)
    assert_fields_exist(instance)
    assert repr(instance)
    assert_outputs_match(path, pickle.loads(pickle.dumps(instance)))
    # A pickle that names nothing in MIGRATIONS must not need load_pickle.
    if not list_globals(path) & serialization.MIGRATIONS.keys():
        assert_outputs_match(path, pickle.loads(path.read_bytes()))


def list_globals(path):
    names = set()

    class RecordingUnpickler(serialization.MigratingUnpickler):
        def find_class(self, module, name):
            names.add(f"{module}:{name}")
            return super().find_class(module, name)

    with path.open("rb") as file:
        RecordingUnpickler(file).load()
    return names


def test_first_release_has_its_fixtures():
    assert sum(path.parent.name == "0.1.0" for path in FIXTURES) == 100


def test_load_pickle_finds_a_moved_class(tmp_path, monkeypatch):
    old_module = types.ModuleType("old_module")
    old_module.Record = type("Record", (), {"__module__": "old_module"})
    record = old_module.Record()
    record.value = 3
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "old_module", old_module)
        (tmp_path / "record.pickle").write_bytes(pickle.dumps(record))
    with pytest.raises(ModuleNotFoundError, match="old_module"):
        cm.load_pickle(tmp_path / "record.pickle")
    monkeypatch.setitem(serialization.MIGRATIONS, "old_module:Record", "types:SimpleNamespace")
    assert cm.load_pickle(str(tmp_path / "record.pickle")) == types.SimpleNamespace(value=3)
