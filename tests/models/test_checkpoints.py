"""Every weight is loaded, or the model is refused. Files and options run no code."""

import shutil

import numpy as np
import pytest
import timm
import torch
from replicas import (
    MEAN,
    SD,
    TIMM_VIT,
    VIT,
    assert_agree,
    by_classifier,
    by_open_clip,
    named,
    ours,
    photo,
    save_open_clip,
    save_timm,
    save_transformers,
    trained,
)
from safetensors.torch import load_file, save_file

from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.config.settings import parse
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.settings import Pretrained

TINY = "vit_tiny_patch16_224"
CLIP_VIT = {"image_size": 32, "layers": 1, "width": 16, "head_width": 8, "patch_size": 8}


@pytest.fixture(params=["timm", "transformers", "open_clip"])
def weights(request, tmp_path):
    """The file of weights in a model's folder."""
    if request.param == "timm":
        save_timm(tmp_path, TINY, TIMM_VIT)
    elif request.param == "transformers":
        save_transformers(tmp_path, "ViTModel", VIT)
    else:
        save_open_clip(tmp_path, CLIP_VIT, "open_clip_model.safetensors")
    return next(tmp_path.glob("*.safetensors"))


def under(prefix, state, gain=1):
    return {prefix + name: gain * tensor for name, tensor in state.items()}


@pytest.mark.parametrize("prefix", ["backbone.", "module._orig_mod.model."])
def test_a_prefix_is_understood(weights, prefix):
    expected = ours(named(weights.parent))
    save_file(under(prefix, load_file(weights)) | {"head.weight": torch.ones(2, 2)}, weights)
    assert torch.equal(ours(named(weights.parent)), expected)


def test_a_missing_weight_is_named(weights):
    state = load_file(weights)
    del state[next(name for name in state if name.endswith(("cls_token", "class_embedding")))]
    save_file(state, weights)
    with pytest.raises(UserError, match=r"has no weights for \S*(cls_token|class_embedding)"):
        ours(named(weights.parent))


def test_weights_of_unknown_names_are_refused(weights):
    save_file({f"weight{index}": one for index, one in enumerate(load_file(weights).values())}, weights)
    with pytest.raises(UserError, match="has no weights for"):
        ours(named(weights.parent))


def test_of_two_networks_one_must_be_chosen(weights):
    expected, state = ours(named(weights.parent)), load_file(weights)
    save_file(under("student.", state, 2) | under("teacher.", state), weights)
    with pytest.raises(UserError, match=r"several such networks, under '(student|teacher).*`prefix`"):
        ours(named(weights.parent))
    assert torch.equal(ours(named(weights.parent, prefix="teacher")), expected)


def test_a_lightning_checkpoint_loads_but_not_one_with_objects(tmp_path):
    network, file = trained(timm.create_model("test_resnet", num_classes=3)), tmp_path / "last.ckpt"
    torch.save({"epoch": 3, "state_dict": under("net.", network.state_dict()), "optimizer_states": [{}]}, file)
    encoder = ImageEncoder(named(file, architecture="test_resnet"), 32)
    assert torch.equal(encoder.network.conv1[0].weight, network.conv1[0].weight)
    torch.save({"state_dict": network.state_dict(), "folder": tmp_path}, file)
    with pytest.raises(UserError, match="holds Python objects"):
        ImageEncoder(named(file, architecture="test_resnet"), 32)
    file.write_bytes(b"")
    with pytest.raises(UserError, match="no readable file of weights"):
        ImageEncoder(named(file, architecture="test_resnet"), 32)


def test_a_single_file_gets_the_normalisation_beside_it_or_must_be_told_one(tmp_path):
    save_timm(tmp_path, TINY, TIMM_VIT)
    expected, file = ours(named(tmp_path)), tmp_path / "model.safetensors"
    beside = named(file, architecture=TINY)
    assert torch.equal(ours(beside), expected)
    (tmp_path / "config.json").unlink()
    with pytest.raises(UserError, match="set `revision: sha-"):  # it would now get other inputs
        ours(beside)
    alone = {"architecture": "vit_base_patch16_224", "options": TIMM_VIT}
    with pytest.raises(UserError, match=r"does not say how its images were normalised.*`mean` and `sd`"):
        ours(named(file, **alone))
    assert torch.equal(ours(named(file, **alone, mean=MEAN, sd=SD)), expected)
    assert ImageEncoder(named(file, **alone, legacy=True), 32).statistics[0] == (0.5, 0.5, 0.5)


def test_a_single_file_of_open_clip_gets_the_config_beside_it(tmp_path):
    save_open_clip(tmp_path, CLIP_VIT, "mine.safetensors")
    settings = named(tmp_path / "mine.safetensors", architecture="open_clip:ViT-B-16")
    assert_agree(ours(settings), by_open_clip(f"local-dir:{tmp_path}"))


def test_a_hub_name_may_be_written_as_timm_and_open_clip_write_it(tmp_path, monkeypatch):
    """From the hub's cache alone, as on a node that is offline. Like BiomedCLIP, it has no config.json."""
    commit, repository = "1" * 40, tmp_path / "hub/models--some--clip"
    (repository / "snapshots").mkdir(parents=True)
    save_open_clip(repository / "snapshots" / commit, CLIP_VIT)
    (repository / ".no_exist" / commit).mkdir(parents=True)
    for name in ("config.json", "open_clip_model.safetensors"):
        (repository / ".no_exist" / commit / name).touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    found = ours(Pretrained(model="hf-hub:some/clip", revision=commit))
    assert_agree(found, by_open_clip(f"local-dir:{repository}/snapshots/{commit}"))


@pytest.mark.parametrize(
    "options",
    [
        {"checkpoint_path": "other.pth"},
        {"pretrained_cfg_overlay": "other"},
        {"attn_implementation": "someone/kernel"},
        {"trust_remote_code": True},
        {"timm_model_name": "other"},
        {"act_layer": "collections.Counter"},
        {"layer_norm_eps": "word"},
    ],
)
def test_options_only_shape_the_network(weights, options):
    with pytest.raises(UserError, match=r"has no option|is no layer of|takes a number"):
        ours(named(weights.parent, options=options))


@pytest.mark.parametrize("wrong", [{"mean": [0.5]}, {"mean": [0.5, 0.5], "sd": [1]}, {"mean": [128], "sd": [60]}])
def test_a_mean_and_sd_go_together_on_the_unit_scale(wrong):
    with pytest.raises(UserError, match="mean"):
        parse(Pretrained, {"model": "resnet18"} | wrong, "backbone")


def test_a_network_that_is_random_in_evaluation_is_refused(monkeypatch):
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, values: torch.nn.functional.dropout(values, 0.5))
    with pytest.raises(UserError, match="other features on a second pass"):
        ImageEncoder(Pretrained(model="test_vit", pretrained=False), 32)


def test_each_way_of_reading_has_its_own_features_and_goes_with_its_model():
    changes = [{}, {"pooling": "mean"}, {"mean": MEAN, "sd": SD}, {"mean": SD, "sd": SD}, {"mean": SD, "sd": MEAN}]
    changes += [{"legacy": True}, {"prefix": "a"}, {"options": {"depth": 1}}]
    all_settings = [Pretrained(model="test_vit", pretrained=False, **change) for change in changes]
    assert len({FrozenEncoder(one, 32, photo(32)[None], ["a"]).key for one in all_settings}) == len(changes)
    for change in changes:
        assert merge({"model": "a"} | change, {"model": "b"}, Pretrained) == {"model": "b"}


def test_a_changed_config_is_another_revision(tmp_path):
    save_transformers(tmp_path / "a", "ViTModel", VIT)
    save_transformers(tmp_path / "b", "ViTModel", VIT, image_mean=[0.1, 0.1, 0.1])
    before = named(tmp_path / "a")
    shutil.copy(tmp_path / "b/preprocessor_config.json", tmp_path / "a")
    assert named(tmp_path / "a").revision != before.revision
    assert_agree(ours(named(tmp_path / "a")), by_classifier(tmp_path / "a"))


def test_the_cpu_is_used_without_starting_an_old_driver(weights, monkeypatch):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", too_old)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", too_old)
    with pytest.raises(RuntimeError, match="too old"):
        torch.cuda.get_rng_state()
    features = FrozenEncoder(named(weights.parent), 32, photo(32)[None], ["a"]).features
    assert np.isfinite(features[np.arange(1)]).all()
