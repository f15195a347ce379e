import copy
import dataclasses
import math

import numpy as np
import pytest
import torch
from helpers import logged, make_job, run_trial, scores_by_arm
from safetensors.numpy import load_file
from scipy import stats

from fairtrial.models.weights import Weights
from fairtrial.storage.model_files import read_model_card
from fairtrial.studies.skewprune import baselines, cost, mechanism, scoring
from fairtrial.studies.skewprune.base import Base, restore
from fairtrial.studies.skewprune.networks import Network, watching
from fairtrial.studies.skewprune.settings import Resnet, Scoring, SkewPrune, Vgg, Vit
from fairtrial.studies.skewprune.study import STUDY
from fairtrial.training.job import count_parameters
from fairtrial.training.log import Log

VGG = {"family": "vgg11", "width": 0.125, "batch_norm": True}
VIT = {"family": "vit", "patch_size": 16, "width": 24, "depth": 2, "heads": 4}
SCHEDULE = {"epochs": 1, "batch_size": 20}
SHARED = {"attribute": "tone", "train": SCHEDULE, "finetune": SCHEDULE, "scoring": {"ratio": 0.25}}
RULES = ("random", "magnitude", "activation", "highest_skew")


def random_network(settings):
    torch.manual_seed(0)
    network = Network(settings, 3, 64).eval()
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1 and tensor.is_floating_point():  # zero biases and gains would hide a wrong slice
            tensor.uniform_(0.5, 1) if "var" in name or "weight" in name else tensor.uniform_(-0.2, 0.2)
    return network


@pytest.mark.parametrize(
    ("settings", "kind", "saved"),
    [
        (Vgg(**VGG), "channels", 2 * (27 + 72 + 288 + 576 + 576 + 5 * 3 + 144 + 288 + 576 + 576 + 4 * 512) - 2 * 2 * 9),
        (Vgg(family="vgg11", width=0.125), "channels", 2 * (1539 + 5 + 1584 + 4 * 512) - 2 * 2 * 9),
        (Resnet(family="resnet"), "channels", 2 * (9 * (1472 + 1920) + 8 * 2)),
        (Resnet(family="resnet", name="resnet26"), "channels", None),
        (Vit(**VIT), "patches", 2 * (3 * 16 * 16 + 1)),
        (Vit(**VIT), "heads", 2 * 2 * (3 * (6 * 24 + 6) + 6 * 24)),
    ],
)
def test_a_pruned_model_equals_the_masked_original(settings, kind, saved):
    original, images = random_network(settings), torch.randn(4, 3, 64, 64)
    layers = original.of_kind(kind)
    pruned = random_network(settings).prune({s.name: [i for i in range(s.units) if i not in (0, 2)] for s in layers})
    unmasked = original(images)

    def mask(name, maps):
        maps[:, [0, 2]] = 0

    with torch.no_grad(), watching({layer.name: layer.tap for layer in layers}, mask):
        masked = original(images)
    torch.testing.assert_close(pruned(images), masked, atol=1e-5, rtol=1e-5)
    assert not torch.allclose(masked, unmasked, atol=1e-4)
    assert saved is None or count_parameters(original) - count_parameters(pruned) == saved


def test_pruning_twice_keeps_the_original_indices():
    once = random_network(Vgg(**VGG)).prune({"features.0": [1, 6]})
    twice = random_network(Vgg(**VGG)).prune({"features.0": [1, 3, 6]}).prune({"features.0": [1, 6]})
    torch.testing.assert_close(once.state_dict(), twice.state_dict())


@pytest.mark.parametrize(
    ("settings", "parameters", "gmac"), [(Vgg(family="vgg11"), 128_799_112, 7.6), (Vit(family="vit"), 85_804_808, 17.6)]
)
def test_the_published_networks_sizes(settings, parameters, gmac):
    with torch.device("meta"):
        network = Network(settings, 8, 224)
        assert count_parameters(network) == parameters
        assert round(cost.macs(network, torch.empty(1, 3, 224, 224)) / 1e9, 1) == gmac


def test_macs_count_attention_on_a_cpu():
    tokens, width = 17, 24
    block = tokens * 12 * width**2 + 2 * tokens**2 * width
    assert cost.macs(random_network(Vit(**VIT)), torch.randn(2, 3, 64, 64)) == 16 * 768 * width + 2 * block + width * 3


def test_a_vit_checkpoint_gives_what_transformers_gives(tmp_path):
    from transformers import ViTConfig, ViTModel

    from fairtrial.storage.digests import digest, file_digest

    config = ViTConfig(hidden_size=24, num_hidden_layers=2, num_attention_heads=4, intermediate_size=96, image_size=64)
    config.initializer_range = 0.2
    theirs, images = ViTModel(config).eval(), torch.randn(2, 3, 64, 64)
    theirs.save_pretrained(tmp_path / "vit")
    path = tmp_path / "vit/model.safetensors"
    ours = Network(
        Vit(**VIT, weights={"model": str(path), "revision": "sha-" + digest([file_digest(path)])[:12]}), 3, 64
    )
    torch.testing.assert_close(
        ours.model.forward_features(images), theirs(images).last_hidden_state, atol=1e-4, rtol=1e-4
    )


def test_a_vit_of_timm_at_another_size_gives_what_timm_gives(tmp_path):
    from safetensors.torch import save_file
    from timm.models.vision_transformer import VisionTransformer

    theirs, images = VisionTransformer(64, embed_dim=24, depth=2, num_heads=4).eval(), torch.randn(2, 3, 96, 96)
    torch.nn.init.normal_(theirs.pos_embed)
    save_file(theirs.state_dict(), path := tmp_path / "model.safetensors")
    ours = Network(Vit(**VIT, weights={"model": str(path), "revision": Weights(model=str(path)).checksum()}), 3, 96)
    theirs.set_input_size(img_size=(96, 96))
    torch.testing.assert_close(ours.model.forward_features(images), theirs.forward_features(images), atol=1e-3, rtol=0)


def test_skewness_equals_scipys():
    maps = torch.randn(5, 7, 200, generator=torch.Generator().manual_seed(0)).exp() + 100
    np.testing.assert_allclose(scoring.skewness(maps), stats.skew(maps.double().numpy(), axis=2), rtol=1e-10)
    assert scoring.skewness(torch.tensor([0.0, 0, 0, 1])) == pytest.approx(1.1547, abs=1e-4)
    assert scoring.skewness(torch.full((49,), 0.1)).isnan()


def test_scores_are_true_medians_and_dead_units_are_counted_apart():
    network, images = random_network(Vgg(family="vgg11", width=0.125)), torch.randn(6, 3, 64, 64)
    layer = network.of_kind("channels")[0]
    layer.source.bias.data[3] = -100
    images[:4] = 0  # with this bias, unit 5 is silent on these four
    layer.source.bias.data[5] = -0.01
    maps = network.model.features[:3](images).detach().flatten(2).double().numpy()
    scores, ignoring = (
        scoring.score(network, [layer], images.split(4), Scoring(ignore_constant=ignore))[layer.name]
        for ignore in (False, True)
    )
    assert scores.dead[[3, 5]].all()
    assert scores.skewness[3] == scores.skewness[5] == ignoring.skewness[3] == 0
    assert ignoring.skewness[5] == pytest.approx(stats.skew(maps[4:, 5], axis=1).mean())


def test_no_layer_is_emptied():
    negative = scoring.Scores(-np.arange(1.0, 5), np.zeros(4, bool), np.zeros(4))
    assert scoring.removal_count(negative, Scoring()) == scoring.removal_count(negative, Scoring(ratio=0.99)) == 3
    assert scoring.without_lowest(negative.skewness, 3) == [0]
    with pytest.raises(ValueError, match="no unit"):
        random_network(Vgg(**VGG)).prune({"features.0": []})


def test_soft_nearest_neighbour_loss():
    separating, mixing = [[1.0, 0], [1, 0], [0, 1], [0, 1]], [[1.0, 0], [0, 1], [1, 0], [0, 1]]
    maps = torch.tensor([separating, mixing]).transpose(0, 1)[:, :, None]
    far = math.exp(-1)
    expected = [-math.log(2 / (1 + 2 * far)), -math.log((1 + far) / (1 + 2 * far))]
    assert scoring.soft_nearest_neighbour(maps, torch.tensor([0, 0, 1, 1])).tolist() == pytest.approx(expected)


def test_fairprune_saliency():
    assert baselines.saliency(torch.tensor(2.0), torch.tensor(3.0), torch.tensor(4.0), 0.5) == 2


def test_perturbations_are_equally_large_and_local(cohort):
    image = np.array(cohort.images[0])
    tone, lesion, brightness = changes = mechanism.perturbations(image)
    assert np.linalg.norm(changes.reshape(3, -1), axis=1) == pytest.approx(np.linalg.norm(tone), rel=1e-4)
    assert (tone[0, 0] < 0).all() and not tone[32, 32].any()
    assert (lesion[32, 32] < 0).all() and not lesion[0, 0].any()
    assert (brightness < 0).all()
    assert mechanism.perturbations(np.zeros_like(image)) is None


@pytest.mark.parametrize(("removed", "sign"), [(0, 1), (1, -1)])
def test_the_mechanism_test_finds_a_planted_tone_unit(cohort, monkeypatch, removed, sign):
    network = random_network(Vgg(family="vgg11", width=0.125))
    conv = network.layers["features.0"].source
    conv.weight.data.zero_(), conv.bias.data.zero_()
    # Unit 0 is on only where green is high, which is skin; unit 1 only where it is low, which is the lesion.
    conv.weight.data[:2, 1, 1, 1] = torch.tensor([1.0, -1.0])
    base, log = Base(make_job(SkewPrune, cohort, SHARED, network=VGG, mechanism_cases=10)), Log()
    monkeypatch.setattr(base, "network", lambda: network)
    mechanism.examine(base, {"features.0": [unit for unit in range(8) if unit != removed]}, log)
    assert sign * log.tables()["mechanism"].query("name == 'tone_share_pruned_minus_kept'").value.item() > 0.2


def test_every_cnn_arm(cohort, tmp_path):
    arms = {
        "unpruned": {},
        "skewprune": {"prune": ["channels"], "mechanism_cases": 5},
        "last": {"prune": ["channels"], "scoring": {"layers": "last"}},
        **{rule: {"prune": ["channels"], "rule": rule} for rule in (*RULES, "snnl")},
        "scp": {"method": "scp", "scp": {"rounds": 2, "batch_size": 30}},
        "fairprune": {"method": "fairprune", "fairprune": {"cases": 5}},
        "resampling": {"finetune": {"balance": "group_class"}},
        "group_dro": {"finetune": {"group_dro": 0.1}},
        "resnet": {"network": {"family": "resnet", "name": "resnet10t"}, "prune": ["channels"]},
    }
    arms = {name: {"network": VGG, **arm} for name, arm in arms.items()}
    tables = run_trial(STUDY, cohort, tmp_path, SHARED, arms, save_weights=["fairprune"])
    assert len({scores.tobytes() for scores in scores_by_arm(tables).values()}) == len(arms)
    sizes = tables["cost"].query("name == 'parameters'").set_index("arm").value
    assert set(sizes[[*RULES, "snnl"]]) == {sizes["skewprune"]}
    assert sizes["skewprune"] < sizes["last"] < sizes["unpruned"] == sizes["fairprune"]
    # One trained model: even the time that it took is the same.
    assert tables["cost"].query("part == 'train' and arm != 'resnet'").value.nunique() == 1
    weights = load_file(tmp_path / "models/fairprune.seed0.safetensors")
    flat = np.concatenate([array.ravel() for name, array in weights.items() if name.endswith("weight")])
    assert (flat == 0).mean() == pytest.approx(0.35, abs=1e-3)


def test_every_vit_pattern_and_a_saved_model_loads_back(cohort, tmp_path):
    both = ["patches", "heads"]
    arms = {
        "unpruned": {},
        "patches": {"prune": ["patches"]},
        "heads": {"prune": ["heads"]},
        "patches_frozen": {"prune": ["patches"], "freeze_embedding": True},
        "patches_heads": {"prune": both},
        "patches_heads_frozen": {"prune": both, "freeze_embedding": True, "mechanism_cases": 5},
        **{rule: {"prune": both, "rule": rule} for rule in RULES},
    }
    shared = {**SHARED, "network": VIT}
    tables = run_trial(STUDY, cohort, tmp_path, shared, arms, save_weights=["patches_heads_frozen"])
    scores = scores_by_arm(tables)
    assert len({values.tobytes() for values in scores.values()}) == len(arms)
    assert {logged(tables, "mechanism", arm, "units_removed").value.item() for arm in (*RULES, "patches_heads")} == {8}

    path = tmp_path / "models/patches_heads_frozen.seed0.safetensors"
    card = read_model_card(path)
    job = make_job(SkewPrune, cohort, card["settings"])
    network = restore(job, load_file(path), card["kept"])
    np.testing.assert_allclose(
        Base(job).finish(network, Log()).scores[:, 1:], scores["patches_heads_frozen"], atol=1e-7
    )


def test_a_frozen_embedding_stays_as_it_was(cohort):
    base = Base(make_job(SkewPrune, cohort, SHARED, keep=True, network=VIT, freeze_embedding=True))
    before, after = copy.deepcopy(base.result.weights), base.tuned({}).weights
    assert {name for name in before if np.array_equal(before[name], after[name])} == {
        "model.patch_embed.proj.conv.weight",
        "model.patch_embed.proj.conv.bias",
    }


def test_an_arm_that_prunes_nothing_is_the_unpruned_run(cohort, tmp_path):
    arms = {"unpruned": {}, "heads": {"prune": ["heads"], "scoring": {"ratio": 0.1}}}
    tables = run_trial(STUDY, cohort, tmp_path, {**SHARED, "network": VIT}, arms)
    assert logged(tables, "mechanism", "heads", "units_removed").value.item() == 0
    assert np.array_equal(*scores_by_arm(tables).values())
    assert tables["cost"].query("part == 'tune'").value.nunique() == 1


def test_a_class_missing_from_a_group_stops_no_baseline(cohort, tmp_path):
    cases = cohort.cases.assign(tone=np.where(cohort.cases.label == 1, "lighter", cohort.cases.tone))
    arms = {"scp": {"method": "scp"}, "fairprune": {"method": "fairprune", "fairprune": {"cases": 3}}}
    tables = run_trial(STUDY, dataclasses.replace(cohort, cases=cases), tmp_path, {**SHARED, "network": VGG}, arms)
    assert logged(tables, "mechanism", "scp", "rounds").value.item() == 1  # an undefined gap cannot shrink
    assert tables["predictions"].score.notna().all()


@pytest.mark.parametrize(("epochs", "tolerance"), [(1, 1), (4, 1), (4, 0)])
@pytest.mark.parametrize("method", ["structured", "scp", "fairprune"])
def test_every_method_is_fine_tuned_for_the_same_epochs(cohort, monkeypatch, method, epochs, tolerance):
    def counting(base, network, log, part, epochs=None):  # a layer's bias keeps the count, so undone rounds lose theirs
        network.model.classifier[6].bias.data[0] += 1000 * (base.settings.finetune.epochs if epochs is None else epochs)

    monkeypatch.setattr(Base, "tune", counting)
    changes = {"finetune": {"epochs": epochs}, "scp": {"tolerance": tolerance}, "fairprune": {"cases": 2}}
    result = STUDY.run(make_job(SkewPrune, cohort, SHARED, keep=True, network=VGG, method=method, **changes))
    assert round(result.weights["model.classifier.6.bias"][0] / 1000) == epochs


def test_fairprunes_zeros_stay_zero_while_the_rest_is_fine_tuned(cohort):
    settings = {"network": VGG, "method": "fairprune", "fairprune": {"cases": 4}}
    before, after = (
        STUDY.run(make_job(SkewPrune, cohort, SHARED, keep=True, finetune={"epochs": epochs}, **settings)).weights
        for epochs in (0, 1)
    )
    before, after = before["model.features.8.weight"], after["model.features.8.weight"]
    assert 0 < (before == 0).mean() < 1 and ((before == 0) == (after == 0)).all() and (before != after).any()


def test_check_tells_of_fine_tuning_that_nobody_asked_for():
    assert "10 more epochs" in next(STUDY.advice(SkewPrune(network=VGG)))
    assert not list(STUDY.advice(SkewPrune(network=VGG, finetune={"epochs": 10})))
