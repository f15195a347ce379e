"""A model's features are those of its own library, with its own processor."""

import json
import re

import pytest
import torch
import yaml
from helpers import ROOT
from replicas import (
    MEAN,
    SD,
    TIMM_VIT,
    VIT,
    assert_agree,
    by_classifier,
    by_open_clip,
    by_timm,
    named,
    ours,
    processed,
    save_open_clip,
    save_timm,
    save_transformers,
    trained,
)

from fairtrial.config.errors import UserError
from fairtrial.models.libraries import library_of
from fairtrial.models.normalisation import measured
from fairtrial.models.sources import own_size

TIMM = {
    "vit": ("vit_tiny_patch16_224", TIMM_VIT),
    "registers": ("vit_small_patch14_reg4_dinov2", TIMM_VIT),
    "eva": ("eva02_tiny_patch14_224", TIMM_VIT),
    "resnet": ("test_resnet", {}),
    "efficientnet": ("test_efficientnet", {}),
    "convnext": ("test_convnext", {}),
    "swin": ("swin_tiny_patch4_window7_224", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "img_size": 32}),
}
MOBILE = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "num_attention_heads": 1, "image_size": 32}
CLASSIFIERS = {
    "vit with a pooler": ("ViTModel", VIT),
    "vit": ("ViTForImageClassification", VIT),
    "deit": ("DeiTModel", VIT),
    "beit": ("BeitForImageClassification", VIT),
    "dinov2": ("Dinov2Model", VIT),
    "registers": ("Dinov2WithRegistersModel", VIT),
    "ijepa": ("IJepaModel", VIT),
    "swin": ("SwinModel", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "image_size": 32, "window_size": 2}),
    "resnet": ("ResNetModel", {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "convnext": ("ConvNextModel", {"hidden_sizes": [4, 8], "depths": [1, 1], "num_stages": 2}),
    "mobilevit": ("MobileViTModel", MOBILE, "MobileViT"),
    "efficientnet": (
        "EfficientNetModel",
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
        "EfficientNet",
    ),
}
CLIP_VIT = {"image_size": 32, "layers": 1, "width": 16, "head_width": 8, "patch_size": 8}
FROM_TIMM = {"timm_model_name": "test_vit", "timm_pool": "", "timm_proj": "linear", "image_size": 32}
TOWERS = {"vit": CLIP_VIT, "resnet": {"image_size": 32, "layers": [1] * 4, "width": 4}, "timm": FROM_TIMM}
TWO_TOWERS = {"vision_config": VIT, "text_config": VIT | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}}


@pytest.mark.parametrize("family", TIMM)
def test_timm(tmp_path, family):
    save_timm(tmp_path, *TIMM[family])
    assert_agree(ours(named(tmp_path)), by_timm(f"local-dir:{tmp_path}"))
    assert own_size(named(tmp_path)) == 32


@pytest.mark.parametrize("family", CLASSIFIERS)
def test_transformers(tmp_path, family):
    save_transformers(tmp_path, *CLASSIFIERS[family])
    assert_agree(ours(named(tmp_path)), by_classifier(tmp_path))


@pytest.mark.parametrize("kind", ["CLIPModel", "SiglipModel"])
def test_two_towers_of_transformers(tmp_path, kind):
    model = save_transformers(tmp_path, kind, TWO_TOWERS)
    assert_agree(ours(named(tmp_path)), model.get_image_features(processed(tmp_path)).pooler_output)


@pytest.mark.parametrize("family", TOWERS)
def test_open_clip(tmp_path, family):
    save_open_clip(tmp_path, TOWERS[family], quick_gelu=True)
    assert_agree(ours(named(tmp_path)), by_open_clip(f"local-dir:{tmp_path}"))
    assert own_size(named(tmp_path)) == 32 and ours(named(tmp_path), 64).shape == (1, 8)


def test_the_order_of_channels_and_a_second_scaling_are_measured(tmp_path):
    save_transformers(tmp_path / "bgr", *CLASSIFIERS["mobilevit"], crop_size={"height": 48, "width": 48})
    assert str(library_of(named(tmp_path / "bgr")).normalisation()) == "BGR, mean 0/0/0, SD 1/1/1"
    assert str(library_of(named(tmp_path / "bgr", mean=[0.5], sd=[2])).normalisation()).startswith("BGR, mean 0.5/")
    assert own_size(named(tmp_path / "bgr")) == 48
    save_transformers(tmp_path / "twice", *CLASSIFIERS["efficientnet"])
    assert library_of(named(tmp_path / "twice")).normalisation().sd == pytest.approx([0.09, 0.04, 0.16])


def test_a_processor_that_is_no_affine_map_is_not_taken_for_one():
    assert measured(lambda colour: (torch.tensor(colour) / 255).sqrt().numpy()) is None


def test_a_folder_without_a_processor_needs_a_mean_and_sd(tmp_path):
    save_transformers(tmp_path, "ViTModel", VIT)
    expected = by_classifier(tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(UserError, match=r"it has no processor.*Give `mean` and `sd`"):
        ours(named(tmp_path))
    assert_agree(ours(named(tmp_path, mean=MEAN, sd=SD)), expected)


def test_one_channel_models_get_grey_images(tmp_path):
    save_timm(tmp_path / "timm", "vit_tiny_patch16_224", TIMM_VIT | {"in_chans": 1}, channels=1)
    assert_agree(ours(named(tmp_path / "timm")), by_timm(f"local-dir:{tmp_path}/timm"))
    save_transformers(tmp_path / "vit", "ViTModel", VIT | {"num_channels": 1}, image_mean=[0.5], image_std=[0.25])
    assert str(library_of(named(tmp_path / "vit")).normalisation()) == "grey, mean 0.5, SD 0.25"
    assert ours(named(tmp_path / "vit")).shape == (1, 16)


def test_a_masked_autoencoder_reads_every_patch_in_one_order(tmp_path):
    model = save_transformers(tmp_path, "ViTMAEModel", VIT)
    model.config.mask_ratio = 0.0
    tokens = model(processed(tmp_path)).last_hidden_state
    assert_agree(ours(named(tmp_path)), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    assert torch.equal(ours(named(tmp_path), 48), ours(named(tmp_path), 48))


@pytest.mark.parametrize("pretrained", [True, False])
def test_half_precision_weights_run_in_float32(tmp_path, pretrained):
    save_transformers(tmp_path, *CLASSIFIERS["resnet"]).half().save_pretrained(tmp_path)
    assert ours(named(tmp_path, pretrained=pretrained)).shape == (1, 16)


def test_a_pooling_can_be_chosen_and_leaves_registers_out(tmp_path):
    tokens = save_transformers(tmp_path / "a", *CLASSIFIERS["registers"])(processed(tmp_path / "a")).last_hidden_state
    assert_agree(ours(named(tmp_path / "a", pooling="mean")), tokens[:, 5:].mean(1))
    tokens = save_timm(tmp_path / "b", *TIMM["registers"]).forward_features(processed(tmp_path / "a"))
    assert_agree(ours(named(tmp_path / "b", pooling="mean")), tokens[:, 5:].mean(1))
    save_timm(tmp_path / "c", *TIMM["resnet"])
    with pytest.raises(UserError, match="offers no `pooling: cls`, but only own, mean"):
        ours(named(tmp_path / "c", pooling="cls"))


def manuals_line(model, path):
    """The settings in the manual's row for a model, with a replica in place of its files."""
    row = re.search(rf"^\| {model} \| `(\{{.*?\}})` \|", (ROOT / "docs/models.md").read_text(), re.MULTILINE)
    settings = yaml.safe_load(row[1])
    del settings["model"]
    return named(path, **settings)


def test_biomedclip_needs_no_text_tower(tmp_path):
    save_open_clip(tmp_path, FROM_TIMM)
    expected, file = by_open_clip(f"local-dir:{tmp_path}"), tmp_path / "open_clip_config.json"
    config = json.loads(file.read_text())
    config["model_cfg"]["text_cfg"] = {"hf_model_name": str(tmp_path / "absent")}
    file.write_text(json.dumps(config))
    assert_agree(ours(manuals_line("BiomedCLIP", tmp_path)), expected)


def test_rad_dino_medsiglip_and_phikon(tmp_path):
    dino, siglip, vit = (tmp_path / name for name in "abc")
    expected = save_transformers(dino, "Dinov2Model", VIT)(processed(dino)).pooler_output
    assert_agree(ours(manuals_line("RAD-DINO", dino)), expected)
    expected = save_transformers(siglip, "SiglipModel", TWO_TOWERS).vision_model(processed(siglip)).pooler_output
    assert_agree(ours(manuals_line("MedSigLIP", siglip)), expected)
    expected = save_transformers(vit, "ViTModel", VIT)(processed(vit)).last_hidden_state[:, 0]
    assert_agree(ours(manuals_line("Phikon", vit)), expected)


def test_uni(tmp_path):
    published = {"init_values": 1e-5, "dynamic_img_size": True}
    save_timm(tmp_path, "vit_large_patch16_224", TIMM_VIT | {"num_classes": 0}, unsaid=published)
    assert_agree(ours(manuals_line("UNI", tmp_path)), by_timm(f"local-dir:{tmp_path}", **published))
    with pytest.raises(UserError, match=r"holds blocks\.0\.ls1\.gamma, for which the network has no place.*`options`"):
        ours(named(tmp_path))


def test_virchow(tmp_path):
    from timm.layers import SwiGLUPacked

    published = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    save_timm(tmp_path, "vit_huge_patch14_224", TIMM_VIT | {"global_pool": "", "num_classes": 0}, unsaid=published)
    tokens = by_timm(f"local-dir:{tmp_path}", **published)
    assert_agree(ours(manuals_line("Virchow", tmp_path)), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    with pytest.raises(UserError, match=r"size mismatch.*`options`"):
        ours(named(tmp_path))


def test_retfound(tmp_path):
    from argparse import Namespace

    import timm
    from replicas import photo
    from torchvision.transforms.functional import normalize, to_tensor

    network = trained(timm.create_model("vit_large_patch16_224", num_classes=0, **TIMM_VIT))
    state = network.state_dict() | {"mask_token": torch.ones(1, 1, 4), "decoder_blocks.0.norm1.weight": torch.ones(4)}
    torch.save({"model": state, "epoch": 800, "args": Namespace(lr=1)}, tmp_path / "retfound.pth")
    image = normalize(to_tensor(photo(32)), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None]
    settings = manuals_line("RETFound", tmp_path / "retfound.pth").model_copy(update={"options": TIMM_VIT})
    assert_agree(ours(settings), network.forward_features(image)[:, 0])
