"""Low-rank adapters reach every matrix, change nothing else, and are all that is saved of a backbone."""

import numpy as np
import pytest
import torch
from helpers import make_job
from replicas import TIMM_VIT, VIT, named, save_open_clip, save_timm, save_transformers

from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.lora import Lora
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.studies.classifier.study import STUDY
from fairtrial.training import resume
from fairtrial.training.result import SavedModel

CLIP_VIT = {"image_size": 32, "layers": 1, "width": 16, "head_width": 8, "patch_size": 8}
TWO_TOWERS = {"vision_config": VIT, "text_config": VIT | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}}
# How each is saved, and a part of the name of a weight that must get an adapter.
MODELS = {
    "fused": (save_timm, ("vit_tiny_patch16_224", TIMM_VIT), "qkv"),
    "read without a call": (save_timm, ("beit_base_patch16_224", TIMM_VIT), "qkv"),
    "resnet": (save_timm, ("test_resnet", {}), "downsample"),
    "padded": (save_timm, ("test_efficientnet", {"pad_type": "same"}), "conv_stem"),
    "transformers": (save_transformers, ("ViTModel", VIT), "attention"),
    "projected": (save_transformers, ("CLIPModel", TWO_TOWERS), "visual_projection"),
    "multihead": (save_transformers, ("SiglipModel", TWO_TOWERS), "in_proj_weight"),
    "open_clip": (save_open_clip, (CLIP_VIT,), "in_proj"),
}


def backbone(folder, model):
    save, arguments, _ = MODELS[model]
    save(folder, *arguments)
    return named(folder)


@pytest.mark.parametrize("model", MODELS)
def test_every_adapter_learns_and_nothing_else_changes(tmp_path, model):
    encoder, images = ImageEncoder(backbone(tmp_path, model), 32), torch.randn(4, 3, 32, 32)
    plain = encoder(images)
    encoder.train_only_adapters(Lora(rank=2))
    torch.testing.assert_close(encoder.eval()(images), plain, rtol=1e-4, atol=1e-4)
    before = {name: tensor.clone() for name, tensor in encoder.state_dict().items()}
    optimiser = torch.optim.Adam([one for one in encoder.parameters() if one.requires_grad], 0.01)
    for _ in range(2):  # the first matrix of a pair learns once the second has left 0
        optimiser.zero_grad()
        (encoder.train()(images) * torch.randn_like(plain)).sum().backward()
        optimiser.step()
    changed = {name for name, tensor in encoder.state_dict().items() if not torch.equal(tensor, before[name])}
    assert changed == {name for name in before if "lora_" in name}
    assert any(MODELS[model][2] in name for name in changed)
    adapted = encoder.eval()(images)
    with torch.no_grad():  # attention then takes a faster path
        torch.testing.assert_close(encoder(images), adapted, rtol=1e-3, atol=1e-3)
    assert not torch.allclose(adapted, plain, atol=1e-2)


def job_for(cohort, settings):
    shared = {"backbone": settings.model_dump(), "mode": "lora", "image_size": 32, "lora": {"rank": 2}}
    return make_job(Classifier, cohort, shared, seed=3, keep=True, train={"epochs": 2, "lr": 0.01, "select": "last"})


@pytest.mark.parametrize(("model", "pretrained"), [("resnet", True), ("open_clip", True), ("transformers", False)])
def test_a_run_repeats_and_its_small_model_predicts_the_same(cohort, tmp_path, model, pretrained):
    job = job_for(cohort, backbone(tmp_path, model).model_copy(update={"pretrained": pretrained}))
    first, second = STUDY.run(job), STUDY.run(job)
    np.testing.assert_array_equal(first.scores, second.scores)
    assert {name for name in first.weights if "lora_" not in name} == {"head.weight", "head.bias"}
    assert all(array.any() for array in first.weights.values())
    np.testing.assert_array_equal(STUDY.predict(job, SavedModel(first.about, first.weights)).scores, first.scores)


@pytest.mark.parametrize("model", ["resnet", "multihead"])
def test_an_interrupted_run_goes_on_to_the_same_scores(cohort, tmp_path, monkeypatch, capsys, model):
    job, epochs = job_for(cohort, backbone(tmp_path, model)), resume.epochs

    def interrupted(*arguments):
        for epoch in epochs(*arguments):
            if epoch == 2:
                raise KeyboardInterrupt
            yield epoch

    expected = STUDY.run(job).scores
    monkeypatch.setattr(resume, "INTERVAL", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), resume.within("run"):
        patch.setattr(resume, "epochs", interrupted)
        STUDY.run(job)
    with resume.within("run"):
        np.testing.assert_array_equal(STUDY.run(job).scores, expected)
    assert "resuming after epoch 1 of 2" in capsys.readouterr().out
