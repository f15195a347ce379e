"""CPU seconds of one batch through the backbone of lora.yaml: frozen, with adapters, and trained whole."""

import time
from statistics import median

import torch

from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.lora import Lora
from fairtrial.models.settings import Pretrained

MODEL, SIZE, BATCH = Pretrained(model="timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"), 64, 32


def seconds_per_batch(mode: str) -> float:
    encoder, images = ImageEncoder(MODEL, SIZE), torch.randn(BATCH, 3, SIZE, SIZE)
    if mode == "lora":
        encoder.train_only_adapters(Lora())
    optimiser = torch.optim.AdamW([one for one in encoder.parameters() if one.requires_grad], 1e-5, fused=True)
    times = []
    for _ in range(7):
        started = time.process_time()
        with torch.set_grad_enabled(mode != "probe"):
            loss = encoder(images).square().mean()
        if mode != "probe":
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        times.append(time.process_time() - started)
    return median(times)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in ("probe", "lora", "full"):
        print(f"{name}: {seconds_per_batch(name):.2f} s")
