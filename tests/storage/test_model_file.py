import datetime as dt
import errno
import json
import os
from decimal import Decimal

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from every_estimator import mixed_table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import feedfwd as ff
from feedfwd.storage import model_file
from feedfwd.storage.model_file import ModelFileError
from feedfwd.storage.packing import pack, unpack


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = ff.MLPRegressor(2, members=1, curves=0, max_iter=3, random_state=0)
    X, y = mixed_table(model)
    path = tmp_path_factory.mktemp("saved") / "model.ffwd"
    model.fit(X, y).save(path)
    return path, model, X


def rewritten(path, folder, edit):
    """A copy whose document is edited, with a checksum to match."""
    with safetensors.safe_open(path, "pt") as file:
        content = json.loads(file.metadata()["feedfwd"])
    edit(content)
    tensors, document = safetensors.torch.load_file(path), json.dumps(content)
    metadata = {"feedfwd": document, "sha256": model_file._checksum(document.encode(), tensors)}
    safetensors.torch.save_file(tensors, folder / "edited.ffwd", metadata)
    return folder / "edited.ffwd"


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(scalars, inner),
    max_leaves=8,
)


@given(values)
def test_values_come_back_with_their_types(value):
    assert repr(unpack(json.loads(json.dumps(pack(value, {}))), {})) == repr(value)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2], np.uint8),
        np.array(["猫", "dog"]),
        np.array([b"a", b"b"]),
        np.array(["2020-01-01T00:00:00.000000001"], "M8[ns]"),
        np.array([1, "1", True, Decimal("0.1"), dt.date(2020, 1, 1)], object),
    ],
)
def test_labels_come_back_with_their_types(labels):
    tensors = {}
    assert repr(unpack(json.loads(json.dumps(pack(labels, tensors))), tensors)) == repr(labels)


@settings(max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(saved, place, flipped_bits, cut):
    path, model, X = saved
    content = bytearray(path.read_bytes())
    position = int(place * len(content))
    content[position] ^= flipped_bits
    damaged = path.with_name("damaged.ffwd")
    damaged.write_bytes(content[:position] if cut else content)
    try:
        loaded = ff.load(damaged)
    except ModelFileError as error:
        assert "damaged.ffwd" in str(error)  # noqa: PT017
    else:
        assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_changed_weight_fails_the_checksum(saved, tmp_path):
    content = bytearray(saved[0].read_bytes())
    content[-1] ^= 1
    (tmp_path / "model.ffwd").write_bytes(content)
    with pytest.raises(ModelFileError, match="checksum"):
        ff.load(tmp_path / "model.ffwd")


def test_a_newer_format_is_refused_by_name(saved, tmp_path):
    with pytest.raises(ModelFileError, match=r"edited\.ffwd has format version 99"):
        ff.load(rewritten(saved[0], tmp_path, lambda content: content.update(version=99)))


def test_enormous_shapes_are_refused_unallocated(saved, tmp_path):
    def enlarge(content):
        content["state"]["module_"]["module"][0]["arguments"]["hidden"] = [10**7, 10**7]

    with pytest.raises(ModelFileError, match="valid model") as refusal:
        ff.load(rewritten(saved[0], tmp_path, enlarge))
    assert "size mismatch" in str(refusal.value.__cause__)


def test_other_files_are_refused(tmp_path):
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "other.ffwd")
    with pytest.raises(ModelFileError, match="not a feedfwd model"):
        ff.load(tmp_path / "other.ffwd")
    with pytest.raises(FileNotFoundError):
        ff.load(tmp_path / "missing.ffwd")


def test_a_full_disk_leaves_the_earlier_file_whole(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model.ffwd"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.ffwd"):
        saved[1].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"
