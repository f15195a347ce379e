"""Tiny random models, saved as their libraries save them, and each library's own pipeline for them."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained

VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
VIT |= {"image_size": 32, "patch_size": 8}
TIMM_VIT = {"embed_dim": 16, "depth": 2, "num_heads": 2, "patch_size": 8, "img_size": 32}
TEXT = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
MEAN, SD = [0.2, 0.5, 0.7], [0.3, 0.2, 0.4]


def photo(size):
    """Its channels differ, so that their order and scale matter."""
    noise = np.random.default_rng(0).integers(0, 100, (size, size, 3))
    return (noise + np.array([150, 60, 0])).astype(np.uint8)


def named(path, **settings):
    plain = Pretrained(model=str(path), **settings)
    return plain.at_revision(plain.checksum()) if plain.local else plain


def ours(settings, size=32):
    return torch.from_numpy(FrozenEncoder(settings, size, photo(size)[None], []).unstored_features(np.arange(1)))


def trained(network):
    """No weight keeps a first value such as 0 or 1, so that one which is not loaded shows."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in network.parameters():
            spread = 0.3 if weight.ndim < 2 else weight[0].numel() ** -0.5
            weight += spread * torch.randn(weight.shape, generator=generator)
    return network.eval()


def save_timm(folder, architecture, arguments, *, unsaid=None, size=32, channels=3, rename=str):
    """`unsaid` are arguments that its config leaves out."""
    import timm

    network = trained(timm.create_model(architecture, **arguments, **(unsaid or {})))
    config = {key: network.pretrained_cfg.get(key) for key in ("first_conv", "classifier", "fixed_input_size")}
    config |= {"input_size": [channels, size, size], "mean": MEAN[:channels], "std": SD[:channels]}
    Path(folder).mkdir(exist_ok=True)
    whole = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": config}
    Path(folder, "config.json").write_text(json.dumps(whole | {"num_classes": network.num_classes}))
    save_file({rename(name): one for name, one in network.state_dict().items()}, Path(folder, "model.safetensors"))
    return network


@torch.no_grad()
def by_timm(name, size=32, **arguments):
    import timm

    network = timm.create_model(name, pretrained=True, num_classes=0, **arguments).eval()
    config = timm.data.resolve_data_config({}, model=network) | {"crop_pct": 1.0}
    image = Image.fromarray(photo(size)).convert("L" if config["input_size"][0] == 1 else "RGB")
    return network(timm.data.create_transform(**config)(image)[None])


def save_transformers(folder, kind, config, processor="ViT", **processing):
    import transformers

    kind = getattr(transformers, kind)
    network = trained(kind(kind.config_class(**config)))
    network.save_pretrained(folder)
    processing = {"image_mean": MEAN, "image_std": SD, "size": {"height": 32, "width": 32}} | processing
    getattr(transformers, f"{processor}ImageProcessor")(**processing).save_pretrained(folder)
    return network


def processed(name, size=32):
    from transformers import AutoImageProcessor

    processor, image = AutoImageProcessor.from_pretrained(name), Image.fromarray(photo(size))
    return processor(images=image, do_resize=False, do_center_crop=False, return_tensors="pt")["pixel_values"]


@torch.no_grad()
def by_classifier(name, size=32):
    """What transformers' own classifier hands to its last layer."""
    from transformers import AutoModelForImageClassification

    model, read = AutoModelForImageClassification.from_pretrained(name), []
    model.classifier.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].flatten(1)))
    model(pixel_values=processed(name, size))
    return read[0]


def save_open_clip(folder, vision, file="open_clip_pytorch_model.bin", **more):
    import open_clip

    config = {"embed_dim": 8, "vision_cfg": vision, "text_cfg": TEXT, **more}
    Path(folder).mkdir(exist_ok=True)
    whole = {"model_cfg": config, "preprocess_cfg": {"mean": MEAN, "std": SD}}
    Path(folder, "open_clip_config.json").write_text(json.dumps(whole))
    state = trained(open_clip.CLIP(**config)).state_dict()
    (save_file if file.endswith("safetensors") else torch.save)(state, Path(folder, file))


@torch.no_grad()
def by_open_clip(name, size=32):
    import open_clip

    model, process = open_clip.create_model_from_pretrained(name)
    return model.eval().encode_image(process(Image.fromarray(photo(size)))[None])


def assert_agree(found, expected):
    assert found.shape == expected.shape
    assert torch.cosine_similarity(found, expected).item() > 0.99999
    assert (found - expected).abs().max() < 0.01 * expected.std()
