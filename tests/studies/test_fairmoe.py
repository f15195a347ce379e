import dataclasses
import gc
import json
import math
import weakref

import numpy as np
import ot
import pytest
import torch
from helpers import logged, make_job, run_trial, scores_by_arm
from sklearn.linear_model import LogisticRegression
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.epoch_chosen_on_test import with_test_selected
from fairtrial.models.weights import Weights
from fairtrial.storage import migrations
from fairtrial.studies.fairmoe import backbones, experts, losses, study
from fairtrial.studies.fairmoe.model import Clip, shorten
from fairtrial.studies.fairmoe.settings import LAYERS, Backbone, Experts, FairMoe, Variance
from fairtrial.studies.fairmoe.towers import Tower
from fairtrial.training.data import Data, shuffled
from fairtrial.training.description import describe_run
from fairtrial.training.job import count_parameters, weights_of
from fairtrial.training.result import SavedModel
from fairtrial.trials.rows import blind

SHAPE = {
    "vision_cfg": {"layers": 2, "width": 32, "head_width": 16},
    "text_cfg": {"layers": 2, "width": 32, "heads": 2, "context_length": 12},
}
TINY = {
    "attribute": "tone",
    "prompts": ["a calm even lesion", "a red inflamed lesion"],
    "backbone": {"clip": "ViT-B-16", "random": True, "shape": SHAPE, "width": 16},
    "group_batch_size": 8,
    "train": {"epochs": 2, "batch_size": 30},
}
PAIRED = {
    "image": {"model": "facebook/dinov2-small"},
    "text": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
    "max_tokens": 12,
}
FIRST_CARD = migrations.model_card({"groups": 2, "settings": {"prompts": []}}, version=1)


def moe(without=(), **changes):
    arm = {
        "experts": {
            "layers": [layer for layer in LAYERS if not any(word in layer for word in without)],
            "num_experts": 4,
        },
        "sinkhorn": {"weight": 0.1},
        "variance": {"weight": 1000},
    }
    return {
        **arm,
        **{key: arm.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()},
    }


ARMS = {
    "zero_shot": {"objective": "zero_shot"},
    "probe": {"objective": "linear_probe"},
    "clip": {},
    "supervised": {"text": "prompts"},
    "fairclip": {"sinkhorn": {"weight": 0.1}},
    "fairclip_official": {"sinkhorn": {"weight": 1e-3, "form": "official"}},
    "resampling": {"train": {"balance": "group_class"}},
    "group_dro": {"train": {"group_dro": 0.1}},
    "fairmoe": moe(),
    "no_variance": moe(variance={"weight": 0}),
    "no_sinkhorn": moe(sinkhorn={"weight": 0}),
    **{f"no_variance_{gone}": moe(variance={"layers": [n for n in LAYERS if n != gone]}) for gone in LAYERS},
    **{f"no_{word}_experts": moe([word]) for word in ("embedding", "feature", "text", "image")},
    "shuffled": moe(shuffle_groups=True),
    "dense": moe(experts={"dense": True}),
    "no_capacity": moe(experts={"capacity_factor": None}),
    "random_drop": moe(experts={"drop": "random"}),
    "released": moe(
        experts={
            "capacity_tokens": 9,
            "relu": True,
            "subtract_input": True,
            "copy_block": 0,
            "untrained": ["feature_image"],
        },
        variance={"form": "averaged", "reward": True},
    ),
    "frozen": moe(backbone={"frozen_trunk": True}),
    "swept": moe(sweep={"by": "es_auc", "values": {"variance.weight": [1, 10]}}),
}


def test_every_arm_runs_and_differs_from_every_other(cohort, tmp_path):
    tables = run_trial(study.STUDY, cohort, tmp_path, TINY, ARMS)
    scores = scores_by_arm(tables)
    assert set(scores) == set(ARMS)
    assert all(np.isfinite(values).all() for values in scores.values())
    assert len({values.tobytes() for values in scores.values()}) == len(ARMS)
    size = {arm: logged(tables, "cost", arm, "parameters").value.item() for arm in ("clip", "fairmoe", "dense")}
    assert size["dense"] - size["clip"] == pytest.approx(size["fairmoe"] - size["clip"], rel=1e-3)
    assert logged(tables, "mechanism", "no_capacity", "tokens_dropped").value.max() == 0
    assert logged(tables, "mechanism", "fairmoe", "pooled_token_crowded").value.max() > 0
    assert logged(tables, "history", "fairmoe", "gradient_variance_embedding_image").value.min() > 0
    assert logged(tables, "history", "no_variance_feature_text", "variance_feature_text").empty


def test_a_finished_run_lets_go_of_its_model_at_once(cohort, monkeypatch):
    """At full size it is 1.2 GB with its gradients, and the collector of cycles seldom runs."""
    job, models, add = make_job(FairMoe, cohort, TINY, **ARMS["frozen"]), [], Clip._add_experts
    study.run(job)  # a library's first import may hold on to the frames that caused it
    monkeypatch.setattr(
        Clip, "_add_experts", lambda self, *given: (models.append(weakref.ref(self)), add(self, *given))
    )
    gc.disable()
    try:
        study.run(job)
        assert [model() for model in models] == [None]
    finally:
        gc.enable()


def test_routing_keeps_top_k_then_each_experts_largest():
    gates = torch.tensor([[[0.5, 0.3, 0.2], [0.6, 0.1, 0.3], [0.7, 0.2, 0.1], [0.1, 0.5, 0.4]]])
    free = [[0.5, 0.3, 0], [0.6, 0, 0.3], [0.7, 0.2, 0], [0, 0.5, 0.4]]
    assert torch.equal(experts.route(gates, 2, None).weights[0], torch.tensor(free))
    limited = [[0, 0, 0], [0, 0, 0], [0.7, 0, 0], [0, 0.5, 0.4]]
    assert torch.equal(experts.route(gates, 2, 1).weights[0], torch.tensor(limited))


def test_random_dropping_keeps_as_many_routed_tokens():
    torch.manual_seed(0)
    gates = torch.randn(4, 50, 10).softmax(2)
    weakest, random = experts.route(gates, 3, 12), experts.route(gates, 3, 12, at_random=True)
    assert torch.equal(weakest.kept.sum(1), random.kept.sum(1))
    assert not (random.kept & ~random.chosen).any()
    assert not torch.equal(weakest.kept, random.kept)


@pytest.mark.parametrize(("tokens", "limit"), [(197, 47), (257, 61), (77, 18), (50, 12), (2, 1)])
def test_capacity(tokens, limit):
    assert experts.capacity(0.8, tokens, 3, 10) == limit


def test_sparse_dispatch_equals_dense_masking_in_output_and_gradient():
    torch.manual_seed(0)
    layer = experts.embedding_layer(
        nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)), Experts(num_experts=5, top_k=2)
    )
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5)
    tokens, pooled = torch.randn(32, 9, 8, requires_grad=True), torch.randint(9, (32,))
    sparse, routing = layer(tokens, pooled)
    every = torch.stack([expert(tokens) for expert in layer.experts], 2)
    dense = (every * layer.route(tokens).weights[..., None]).sum(2)[torch.arange(32), pooled]
    assert (routing.chosen & ~routing.kept)[torch.arange(32), pooled].any()
    torch.testing.assert_close(sparse, dense)
    inputs = [tokens, *layer.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), inputs, materialize_grads=True) for out in (sparse, dense)),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_dense_control_starts_as_the_pretrained_mlp():
    mlp, tokens = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 8)), torch.randn(3, 4, 8)
    output, _ = experts.embedding_layer(mlp, Experts(dense=True))(tokens, torch.zeros(3, dtype=torch.long))
    torch.testing.assert_close(output, mlp(tokens[:, 0]))


def test_variance_loss():
    overall = losses.gate_variances(torch.tensor([[[0.0, 0.5], [1.0, 0.5]]]))
    group = losses.gate_variances(torch.tensor([[[0.5, 0.0]], [[0.5, 0.4]]]))
    assert overall.tolist() == [0.5, 0]
    assert losses.variance_gap(overall, [group, overall], Variance()) == pytest.approx(0.5**2 + 0.08**2)
    assert losses.variance_gap(overall, [group], Variance(form="averaged")) == pytest.approx(0.21**2)
    assert losses.variance_gap(overall, [overall], Variance(reward=True)) == pytest.approx(-0.25)


@pytest.mark.parametrize("blur", [1e-6, 1e-4])
def test_sinkhorn_at_the_papers_blur(blur):
    x, y = torch.tensor([0.0, 1, 2, 3], requires_grad=True), torch.tensor([0.5, 1, 3, 5])
    value = losses.sinkhorn(x, y, blur)
    assert value.item() == pytest.approx(0.65625)
    torch.testing.assert_close(torch.autograd.grad(value, x)[0], (x.detach() - y) / 4)
    assert losses.sinkhorn(y, y, blur) == 0
    assert losses.sinkhorn(x * 1e4, y / 32, blur).isfinite()


def test_sinkhorn_at_a_wide_blur_equals_pots_solver():
    x, y = torch.tensor([0.0, 1, 2, 3]), torch.tensor([0.5, 1, 3, 5, 4])

    def transport(a, b):
        return ot.solve(((a[:, None] - b) ** 2 / 2).double().numpy(), reg=1.0, reg_type="KL", tol=1e-12).value

    expected = transport(x, y) - transport(x, x) / 2 - transport(y, y) / 2
    assert losses.sinkhorn(x, y, 1.0).item() == pytest.approx(expected, abs=1e-5)


def test_sinkhorn_has_no_jump_where_it_takes_the_limit():
    x, y, edge = torch.tensor([0.0, 1, 2, 3]), torch.tensor([0.5, 1, 3, 5]), losses.SHARP * 5
    assert losses.sinkhorn(x, y, edge * 1.01) == pytest.approx(0.65625, abs=edge**2 * math.log(4))


def test_the_official_similarities_mix_pairs_and_normalise_one_side():
    logits = torch.tensor([[1.0, 2], [3, 4]])
    assert losses.similarities(logits, "paper", of_group=True).tolist() == [1, 4]
    assert losses.similarities(logits, "official", of_group=False).tolist() == [7, 22]
    assert losses.similarities(logits, "official", of_group=True).tolist() == pytest.approx([7 / 29, 22 / 29])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ViT-B-16-quickgelu", SHAPE), ("RN50", {"vision_cfg": {"width": 8}, "text_cfg": SHAPE["text_cfg"]})],
)
def test_cut_towers_equal_open_clips_own(name, shape):
    model, tokenise, width = backbones.open_clip_model(Backbone(clip=name, random=True, shape=shape), 64)
    images, ids = torch.randn(3, 3, 64, 64), tokenise(["short", "a longer text", "word " * 500])
    expected = model.eval().encode_image(images), model.encode_text(ids)
    assert ids[2, -1] == ids.max()  # the cut text keeps its end token
    loaded = backbones.cut_clip(model, tokenise, width)
    for parts, inputs, features in zip((loaded.image, loaded.text), (images, ids), expected, strict=True):
        tower = Tower(parts).eval()
        torch.testing.assert_close(tower(tower.trunk(inputs), tower.positions(inputs))[0], features)


def test_cut_towers_equal_dinov2_and_bert():
    from transformers import AutoModel

    loaded = backbones.load(Backbone(**PAIRED), 28)
    images, ids = torch.randn(2, 3, 28, 28), loaded.tokenise(["short", "word " * 500])
    dino, bert = (AutoModel.from_pretrained(PAIRED[side]["model"]) for side in ("image", "text"))
    expected = dino(images).pooler_output, bert(ids, attention_mask=ids != 0).last_hidden_state[:, 0]
    for parts, inputs, features in zip((loaded.image, loaded.text), (images, ids), expected, strict=True):
        tower = Tower(parts).eval()
        own = tower(tower.trunk(inputs), tower.positions(inputs))[0]
        torch.testing.assert_close(own, tower.head[-1](features), atol=1e-4, rtol=1e-4)


def test_openai_weights_get_quick_gelu(monkeypatch):
    import open_clip

    asked = {}
    monkeypatch.setattr(open_clip, "create_model", lambda name, source, **options: asked.update(options))
    for name in ("ViT-B-16", "ViT-L-14"):
        backbones.open_clip_model(Backbone(clip=name, pretrained="openai"), 224)
        assert asked.pop("force_quick_gelu")


def test_a_local_checkpoint_loads_once_its_checksum_is_named(tmp_path):
    from safetensors.torch import save_file

    model = backbones.open_clip_model(Backbone(clip="ViT-B-16", random=True, shape=SHAPE), 32)[0]
    save_file(model.state_dict(), path := tmp_path / "clip.safetensors")
    with pytest.raises(UserError, match="revision: sha-") as error:
        backbones.open_clip_model(Backbone(clip="ViT-B-16", checkpoint={"model": str(path)}, shape=SHAPE), 32)
    checkpoint = {"model": str(path), "revision": str(error.value).split("revision: ")[1][:16]}
    again = backbones.open_clip_model(Backbone(clip="ViT-B-16", checkpoint=checkpoint, shape=SHAPE), 32)[0]
    torch.testing.assert_close(again.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("config", "stated", "quick"),
    [(True, None, True), (False, None, False), (None, "quick_gelu", True), (None, None, False)],
)
def test_a_checkpoint_gets_the_activation_that_it_was_trained_with(cohort, tmp_path, config, stated, quick):
    from safetensors.torch import save_file

    model = backbones.open_clip_model(Backbone(clip="ViT-B-16", random=True, shape=SHAPE), 64)[0]
    save_file(model.state_dict(), path := tmp_path / "clip.safetensors")
    if config is not None:
        (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": {"quick_gelu": config}}))
    checkpoint = {"model": str(path), "revision": Weights(model=str(path)).checksum()}
    backbone = {"clip": "ViT-B-16", "checkpoint": checkpoint, "shape": SHAPE, "activation": stated}
    job = make_job(FairMoe, cohort, TINY | {"backbone": backbone, "objective": "zero_shot"}, keep=True)
    assert ("QuickGELU" in repr(backbones.open_clip_model(job.settings.backbone, 64)[0])) == quick
    assert any("quick_gelu" in line for line in study.STUDY.advice(job.settings)) == (config is stated is None)
    result = study.run(job)
    # A released card does not name the activation, and its model was trained with GELU.
    for card, same in ((result.about, True), (FIRST_CARD, not quick)):
        assert np.array_equal(study.predict(job, SavedModel(card, result.weights)).scores, result.scores) == same


def test_a_checkpoint_gets_the_normalisation_of_its_config_and_a_stored_model_its_own(cohort, tmp_path):
    from safetensors.torch import save_file

    model = backbones.open_clip_model(Backbone(clip="ViT-B-16", random=True, shape=SHAPE), 64)[0]
    save_file(model.state_dict(), path := tmp_path / "clip.safetensors")
    checkpoint = {"model": str(path), "revision": Weights(model=str(path)).checksum()}
    backbone = {"clip": "ViT-B-16", "checkpoint": checkpoint, "shape": SHAPE, "activation": "gelu"}
    settings = TINY | {"backbone": backbone, "objective": "zero_shot"}
    job, config = make_job(FairMoe, cohort, settings, keep=True), tmp_path / "open_clip_config.json"
    as_openai = study.run(job)
    config.write_text(json.dumps({"preprocess_cfg": {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.5]}}))
    own = study.run(job)
    assert Clip(job, 2).pixels.statistics == ((0.1, 0.2, 0.3), (0.5, 0.5, 0.5))
    assert not np.allclose(own.scores, as_openai.scores)
    card = migrations.model_card({"groups": 2, "settings": settings, "activation": "gelu", "unprojected": True}, 2)
    earlier = study.predict(make_job(FairMoe, cohort, card["settings"]), SavedModel(card, as_openai.weights))
    np.testing.assert_array_equal(earlier.scores, as_openai.scores)
    config.unlink()
    np.testing.assert_array_equal(study.predict(job, SavedModel(own.about, own.weights)).scores, own.scores)
    with pytest.raises(UserError, match="Give `mean` and `sd`"):
        backbones.normalisation(Backbone(clip="ViT-L-14", checkpoint=checkpoint))


def test_a_dinov2_tower_gets_the_normalisation_of_its_processor(tmp_path):
    from replicas import MEAN, VIT, save_transformers

    save_transformers(tmp_path, "Dinov2Model", VIT)
    image = {"model": str(tmp_path), "revision": Weights(model=str(tmp_path)).checksum()}
    settings = {"prompts": [], "backbone": PAIRED | {"image": image}}
    assert backbones.normalisation(Backbone(**settings["backbone"])).mean == tuple(MEAN)
    earlier = migrations.model_card({"settings": settings}, 2)["settings"]
    assert backbones.normalisation(Backbone(**earlier["backbone"])).mean == (0.485, 0.456, 0.406)


@pytest.mark.parametrize("backbone", [TINY["backbone"], PAIRED, {**PAIRED, "frozen_trunk": True}])
def test_every_trainable_part_is_optimised(cohort, backbone):
    settings = {
        **TINY,
        "backbone": backbone,
        "image_size": 32,
        "train": {"epochs": 1, "batch_size": 30, "weight_decay": 0},
    }
    job = make_job(FairMoe, cohort, settings, keep=True, **moe(experts={"top_k": 4, "capacity_factor": None}))
    before = {name: value for name, value in Clip(job, 2).named_parameters() if value.requires_grad}
    after = study.run(job).weights
    assert {f"{side}.{kind}" for side in ("image", "text") for kind in ("embedding", "feature")} <= {
        ".".join(name.split(".")[:2]) for name in before
    }
    # A key's bias shifts all of a query's logits alike, so its true gradient is 0.
    idle = [name for name, value in before.items() if np.array_equal(value.detach().numpy(), after[name])]
    assert not [name for name in idle if not name.endswith(("key.bias", "k_proj.bias"))]


def test_a_test_note_changes_no_score(cohort):
    job = make_job(FairMoe, cohort, TINY, **moe())
    # Even if such a note got past the blinding.
    cases = job.data.cases.assign(note=np.where(job.data.cases.split == "test", "glaucoma", job.data.cases.note))
    leaked = dataclasses.replace(job, data=Data(job.data.images, cases, job.data.classes))
    assert np.array_equal(study.run(job).scores, study.run(leaked).scores)


def test_empty_notes_and_absent_groups_are_counted(cohort, tmp_path):
    cases = cohort.cases.copy()
    train = cases.index[cases.split == "train"]
    cases.loc[train[:5], "note"] = ""
    cases.loc[train[5:8], "tone"] = ""
    cases.loc[cases.index[cases.split == "val"][0], "tone"] = "rare"
    tables = run_trial(study.STUDY, dataclasses.replace(cohort, cases=cases), tmp_path, TINY, {"fairmoe": moe()})
    assert logged(tables, "mechanism", "fairmoe", "empty_notes").value.item() == 5
    counts = logged(tables, "mechanism", "fairmoe", "training_cases").set_index("group").value
    assert (counts["rare"], counts["unknown"], counts.sum()) == (0, 3, len(train) - 5)


def test_a_non_finite_term_is_named(cohort):
    with pytest.raises(UserError, match="'sinkhorn' is inf at step 1"):
        study.run(make_job(FairMoe, cohort, TINY, sinkhorn={"weight": 1e300}))


def test_shuffled_groups_keep_their_sizes_and_subjects(cohort):
    data = blind(cohort)
    true = data.groups("tone")
    dealt = shuffled(true, data, np.random.default_rng(0)).codes
    assert sorted(dealt[data.train]) == sorted(true.codes[data.train])
    assert not np.array_equal(dealt, true.codes)
    assert data.cases.assign(code=dealt).groupby("subject").code.nunique().max() == 1


def test_the_test_selected_epoch_is_a_labelled_arm_and_changes_no_training(cohort, tmp_path):
    from sklearn.metrics import roc_auc_score

    arms = {"plain": moe(experts={"drop": "random"}), "watched": moe(experts={"drop": "random"}, epoch_scores=True)}
    tables = run_trial(study.STUDY, cohort, tmp_path, {**TINY, "train": {"epochs": 3, "batch_size": 30}}, arms)
    assert np.array_equal(*scores_by_arm(tables).values())
    assert "label" not in tables["epochs"]
    predictions, notes = with_test_selected(tables["predictions"], tables["epochs"])
    assert list(notes) == ["watched+test_selected"]
    test = predictions.query("split == 'test' and arm == 'watched+test_selected'")
    epochs = tables["epochs"].merge(test[["case", "label"]]).groupby("epoch")
    assert roc_auc_score(test.label == "1", test.score) == max(
        roc_auc_score(e.label == "1", e.score) for _, e in epochs
    )


def test_notes_are_cut_at_a_space():
    assert [shorten(note, 7) for note in (" one two ", "one three", "unbreakable")] == ["one two", "one", "unbreak"]


def test_the_expert_layers_add_74m_parameters_to_vit_b():
    def added(width):
        mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        layers = nn.ModuleList([experts.embedding_layer(mlp, Experts()), experts.feature_layer(512, 3, Experts())])
        return count_parameters(layers) - count_parameters(mlp)

    with torch.device("meta"):
        assert round((added(768) + added(512)) / 1e6) == 74


def test_a_mechanism_that_never_acts_is_recorded(cohort, tmp_path):
    arms = {"acting": moe(experts={"capacity_factor": None}), "clip": {}}
    arms["inert"] = moe(experts={"capacity_factor": None}, variance={"weight": 1e-4}, sinkhorn={"weight": 1e-9})
    tables = run_trial(study.STUDY, cohort, tmp_path, TINY, arms)
    assert json.loads((tmp_path / "runs/reservations.json").read_text()) == {
        "": {"inert": [f"the {term} loss stayed under 0.1% of the gradient" for term in ("sinkhorn", "variance")]}
    }
    assert logged(tables, "mechanism", "acting", "gradient_share").value.sum() == pytest.approx(1)
    assert logged(tables, "mechanism", "acting", "pooled_token_reach").value.tolist() == [1, 1]


def test_experts_that_no_pooled_token_reaches_are_recorded(cohort, monkeypatch):
    def without_the_first_token(*arguments, route=experts.route, **options):
        routing = route(*arguments, **options)
        return dataclasses.replace(routing, kept=routing.kept & (torch.arange(routing.kept.shape[1]) > 0)[:, None])

    monkeypatch.setattr(experts, "route", without_the_first_token)
    job = make_job(FairMoe, cohort, TINY, **moe(["feature"], experts={"capacity_factor": None}))
    result = study.run(job)
    reservations = describe_run(FairMoe, result.about | {"settings": job.settings.model_dump()}, 64).reservations
    assert reservations == ["under 10% of the pooled tokens reached an expert of embedding_image"]


def test_the_probe_is_the_converged_regression_on_unprojected_features(cohort, monkeypatch):
    monkeypatch.setattr("fairtrial.models.heads.PENALTIES", [0.03, 0.01])
    job = make_job(FairMoe, cohort, TINY, keep=True, objective="linear_probe")
    result, data = study.run(job), job.data
    features = study.build(job, 2).model.features().numpy()
    assert features.shape[1] == SHAPE["vision_cfg"]["width"]
    features = (features - features[data.train].mean(0)) / np.sqrt(features[data.train].var(0, ddof=1) + 1e-5)
    penalty = result.log.tables()["mechanism"].query("name == 'penalty'").value.item()
    # With two classes, the softmax's penalty is half that on the difference of their weights.
    expected = LogisticRegression(C=2 / (penalty * len(data.train)), tol=1e-8, max_iter=5000)
    expected.fit(features[data.train], data.labels[data.train])
    np.testing.assert_allclose(result.scores, expected.predict_proba(features[data.scored]), atol=0.01)
    np.testing.assert_allclose(study.predict(job, SavedModel(result.about, result.weights)).scores, result.scores)


def test_a_saved_probe_of_the_projection_still_scores(cohort):
    job = make_job(FairMoe, cohort, TINY, objective="linear_probe")
    task = study.build(job, 2, unprojected=False)
    weights = weights_of(task.model, frozen_too=True)
    assert weights["head.1.weight"].shape == (2, 16)
    np.testing.assert_allclose(study.predict(job, SavedModel(FIRST_CARD, weights)).scores, study.score(task, job))
