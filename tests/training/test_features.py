"""Frozen features are kept for each image."""

import shutil

import numpy as np
import pytest
import timm
import torch
from helpers import ROOT

from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.models.weights import Weights
from fairtrial.storage import store
from fairtrial.storage.feature_files import FeatureFile
from fairtrial.training import threads

TINY_DINO = str(ROOT / "tests/released/0415a13/weights/dino")
MODELS = {name: Pretrained(model=name, pretrained=False) for name in ("test_resnet", "test_efficientnet", "test_vit")}
MODELS["dino"] = Pretrained(model=TINY_DINO, revision=Weights(model=TINY_DINO).checksum())


@pytest.fixture
def features(cohort):
    def features(rows, model="test_resnet", size=32):
        hashes = cohort.cases.image_hash.to_numpy()[rows].tolist()
        return FrozenEncoder(MODELS[model], size, cohort.images[rows], hashes).features[np.arange(len(rows))]

    return features


@pytest.mark.parametrize("size", [32, 80, 160])
@pytest.mark.parametrize("model", MODELS)
def test_a_new_image_costs_one_image_and_gives_the_bytes_of_a_cold_run(features, monkeypatch, capsys, model, size):
    rows = np.arange(41)
    features(np.delete(rows, 7)[::-1], model, size)
    warm = features(rows, model, size)
    assert "40 stored, 1 to compute" in capsys.readouterr().out
    monkeypatch.setattr(threads, "cores", lambda: 1)
    with store.temporary(), threads.threads(3):
        assert features(rows, model, size).tobytes() == warm.tobytes()
    assert len(np.unique(warm, axis=0)) == len(rows)


def test_a_killed_stage_goes_on_where_it_was(features, monkeypatch, capsys):
    add, rows = FeatureFile.add, np.arange(100)

    def add_and_die(file, *arguments):
        add(file, *arguments)
        with next(file.folder.iterdir()).open("ab") as records:
            records.write(b"half a record")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FeatureFile, "add", add_and_die)
        features(rows)
    resumed = features(rows)
    assert "32 stored, 68 to compute" in capsys.readouterr().out
    with store.temporary():
        assert features(rows).tobytes() == resumed.tobytes()


def test_a_damaged_record_is_computed_again(features, capsys):
    before = features(np.arange(5))
    [file] = store.root().glob("features/*/*.records")
    damaged = file.read_bytes()[:-2] + b"!!"
    file.unlink()
    file.write_bytes(damaged)
    assert features(np.arange(5)).tobytes() == before.tobytes()
    assert "4 stored, 1 to compute" in capsys.readouterr().out


def test_exported_features_refill_another_store_and_load_no_network(cohort, features, tmp_path, monkeypatch):
    before, hashes = features(np.arange(9)), cohort.cases.image_hash[:9].tolist()
    [key] = (folder.name for folder in store.root().glob("features/[!.]*"))
    FeatureFile(key).export(hashes, tmp_path / "out")
    shutil.rmtree(store.root())
    assert FeatureFile(key).refill(tmp_path / "out" / key) == 9
    monkeypatch.setattr(timm, "create_model", None)
    assert features(np.arange(9)).tobytes() == before.tobytes()


def test_random_weights_use_up_none_of_a_runs_numbers(features):
    state = torch.get_rng_state()
    features(np.arange(3))
    assert torch.equal(torch.get_rng_state(), state)
