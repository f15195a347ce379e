"""Compare the features of real pretrained models with those of their own library and processor."""

import argparse
import sys
from pathlib import Path

import torch

from fairtrial.config.errors import UserError
from fairtrial.models.settings import Pretrained
from fairtrial.models.sources import origin, own_size

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import replicas

MODELS = [
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/convnext_tiny.fb_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "hf-hub:microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224",
]


def by_its_library(settings: Pretrained, size: int) -> torch.Tensor:
    library = origin(settings).library
    if library == "transformers":
        return replicas.by_classifier(settings.model, size)
    return (replicas.by_timm if library == "timm" else replicas.by_open_clip)(f"hf-hub:{settings.model}", size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="Hugging Face names")
    for name in parser.parse_args().models:
        settings = Pretrained(model=name)
        try:
            size = own_size(settings) or 224
            found = replicas.ours(settings, size)
        except UserError as error:
            print(f"{name}: not run: {str(error)[:120]}", flush=True)
            continue
        expected = by_its_library(settings, size)
        cosine, largest = torch.cosine_similarity(found, expected).item(), (found - expected).abs().max().item()
        print(
            f"{name}: {size} px, {found.shape[1]} features, cosine {cosine:.6f}, differing by {largest:.0e}", flush=True
        )


if __name__ == "__main__":
    main()
