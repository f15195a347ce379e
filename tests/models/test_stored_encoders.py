"""Files of formats 1 and 2 keep what they were trained with, and `check` says what each model is given."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import fairtrial, make_job
from PIL import Image
from replicas import MEAN, SD, TIMM_VIT, VIT, assert_agree, named, ours, processed, save_timm, save_transformers

from fairtrial.config.errors import UserError
from fairtrial.models.libraries import library_of
from fairtrial.models.settings import Pretrained
from fairtrial.storage import formats, migrations
from fairtrial.storage.model_files import read_model, save_model
from fairtrial.studies.fedmme.clients import Federation
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.studies.skewprune.networks import Network
from fairtrial.studies.skewprune.settings import Resnet

TWO_TOWERS = {"vision_config": VIT, "text_config": VIT | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}}


def stored(folder):
    """As a classifier of format 2 opens."""
    backbone = named(folder).model_dump(include={"model", "revision"})
    return Pretrained(**migrations.model_card({"settings": {"backbone": backbone}}, 2)["settings"]["backbone"])


def test_a_stored_model_keeps_its_pooling(tmp_path):
    vit, dino, clip = (tmp_path / name for name in "abc")
    expected = save_transformers(vit, "ViTModel", VIT)(processed(vit)).pooler_output
    assert_agree(ours(stored(vit)), expected)
    tokens = save_transformers(dino, "Dinov2WithRegistersModel", VIT)(processed(dino)).last_hidden_state
    assert_agree(ours(stored(dino)), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    expected = save_transformers(clip, "CLIPModel", TWO_TOWERS).vision_model(processed(clip)).pooler_output
    assert_agree(ours(stored(clip)), expected)


def test_a_stored_model_keeps_its_normalisation_and_the_weights_that_it_had(tmp_path):
    save_transformers(tmp_path / "bgr", "ViTModel", VIT, "MobileViT")
    assert str(library_of(stored(tmp_path / "bgr")).normalisation()) == "RGB, mean 0/0/0, SD 1/1/1"
    save_timm(folder := tmp_path / "unread", "vit_tiny_patch16_224", TIMM_VIT, rename="backbone.{}".format)
    assert torch.equal(ours(stored(folder)), ours(named(folder, pretrained=False)))


def test_every_encoder_of_an_earlier_card_is_marked_and_none_of_a_new_one():
    card = {"settings": {"model": {"model": "a"}, "side": {"encoder": {"model": "b"}}, "backbone": {"name": "c"}}}
    settings = migrations.model_card(card, 2)["settings"]
    assert settings["model"]["legacy"] and settings["side"]["encoder"]["legacy"] and len(settings["backbone"]) == 1
    assert migrations.model_card(card, 3)["settings"] == card["settings"] and "legacy" not in json.dumps(card)


def site(name, encoder):
    rng = np.random.default_rng(list(name.encode()))
    table = pd.DataFrame({"image": [f"{name}_{'abcdefgh'[row]}.png" for row in range(8)], "label": ["no", "yes"] * 4})
    for file in table.image:
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(file)
    table.to_csv(f"{name}.csv", index=False)
    settings = {"method": "moments", "model": encoder.model_dump(), "min_cell": 2}
    Path("recipe").write_text(yaml.safe_dump({"classes": ["no", "yes"], "image_size": 32, "settings": settings}))
    fairtrial("site", f"{name}.csv", "--recipe", "recipe", "--out", name, "--trusted")
    return name


def test_sums_of_two_poolings_are_never_added(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_transformers(folder := tmp_path / "vit", "ViTModel", VIT)  # its pooler is as wide as its class token
    card, sums = read_model(Path(site("old", stored(folder))))
    del card["same_as_legacy"], card["settings"]["model"]["legacy"]
    with monkeypatch.context() as then:
        then.setitem(formats.VERSIONS, "model", 2)
        save_model(Path("earlier"), card, sums)
    with pytest.raises(UserError, match=r"earlier is from an earlier release.*`legacy: true`"):
        fairtrial("combine", site("new", named(folder)), "earlier", "--out", "both")
    with pytest.raises(UserError, match="disagree on encoder"):
        fairtrial("combine", "new", site("mean", named(folder, pooling="mean")), "--out", "both")
    assert "2 sites" in fairtrial("combine", "earlier", site("same", named(folder, pooling="pooler")), "--out", "both")


def test_check_gives_each_models_size_and_normalisation_and_names_enlarged_arms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_timm(tmp_path / "vit", "vit_tiny_patch16_224", TIMM_VIT)
    arms = {"small": {}, "large": {"image_size": 32, "backbone": {"mean": SD, "sd": MEAN}}}
    train = {"seeds": [0], "settings": {"backbone": named("./vit").model_dump()}, "arms": arms}
    trial = {"cohort": "spots", "train": train, "judge": {"attributes": [], "compare": ["large:small"]}}
    params = {"profile": "a", "phantoms": {"spots": {"subjects": 40, "image_size": 16}}, "classifier": {"main": trial}}
    Path("params.yaml").write_text(yaml.safe_dump(params))
    said = " ".join(fairtrial("check").split())
    assert "./vit gets images of 16 px (its own size is 32 px): RGB, mean 0.2/0.5/0.7, SD 0.3/0.2/0.4." in said
    assert "./vit gets images of 32 px, its own size: RGB, mean 0.3/0.2/0.4, SD 0.2/0.5/0.7." in said
    assert "classifier.main: images are enlarged from 16 px to 32 px for large," in said


def test_a_studys_own_network_is_not_given_other_inputs_than_its_weights_had(cohort, tmp_path):
    save_timm(tmp_path, "resnet10t", {})
    weights = named(tmp_path).model_dump(include={"model", "revision"})

    def pruned(start):
        return Network(Resnet(family="resnet", name="resnet10t", weights=start), 2, 64).statistics

    def federated(start):
        federation = Federation(make_job(FedMme, cohort, {"backbone": {"name": "resnet10t", "weights": start}}), {})
        federation.model()
        return federation.pixels.statistics

    for statistics in (pruned, federated):
        with pytest.raises(UserError, match=r"Add `mean: \[0.2, 0.5, 0.7\]` and `sd: \[0.3, 0.2, 0.4\]`"):
            statistics(weights)
        assert statistics(weights | {"mean": MEAN, "sd": SD}) == (tuple(MEAN), tuple(SD))
