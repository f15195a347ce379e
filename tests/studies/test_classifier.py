import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import ROOT, logged, make_job, run_trial, scores_by_arm
from safetensors.numpy import load_file
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.config.settings import parse
from fairtrial.evaluation.statistics.thresholds import tuned_threshold
from fairtrial.models.heads import Regression, Sample, best_head
from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.models.weights import Weights
from fairtrial.project.prediction import score
from fairtrial.storage import store
from fairtrial.storage.model_files import read_model_card
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.studies.classifier.study import STUDY
from fairtrial.training import loop, resume
from fairtrial.training.job import Job
from fairtrial.trials.rows import Rows, blind

TINY = {"backbone": {"model": "test_resnet", "pretrained": False}, "image_size": 32, "attribute": "tone"}
EXAMPLE = "methods.prototypes:Prototypes"
HEADER = "import torch\nfrom torch import nn\nfrom fairtrial.training.method import Method\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "methods", "methods")
    return tmp_path


def run(cohort, seed=0, **changes):
    return STUDY.run(make_job(Classifier, cohort, TINY, seed, keep=True, **changes))


@pytest.mark.parametrize(("classes", "cases", "width"), [(2, 300, 20), (4, 60, 100)])
def test_a_probe_reaches_scikit_learns_optimum(classes, cases, width):
    rng = np.random.default_rng(0)
    labels, weights = np.arange(cases) % classes, rng.uniform(0.2, 2, cases)
    features = rng.normal(size=(cases, width)) @ rng.normal(size=(width, width)) / width**0.5 + labels[:, None] / 4
    sample = Sample(torch.tensor(features).float(), torch.tensor(labels), torch.tensor(weights).float())
    head = Regression(sample, classes).fit(0.01)
    # With two classes scikit-learn has one vector w, where we have w / 2 and -w / 2.
    inverse = (2 if classes == 2 else 1) / (0.01 * weights.sum())
    theirs = LogisticRegression(C=inverse, tol=1e-9, max_iter=5000).fit(features, labels, weights)
    ours = (sample.features @ head.weight.T + head.bias).softmax(1)
    assert ours.numpy() == pytest.approx(theirs.predict_proba(features), abs=2e-3)


def test_the_penalty_is_strong_on_noise_and_weak_on_signal():
    rng, labels = np.random.default_rng(0), torch.arange(200) % 2

    def sample(signal):
        return Sample(
            torch.tensor(rng.normal(size=(200, 50))).float() + signal * (labels[:, None] - 0.5), labels, torch.ones(200)
        )

    assert best_head(sample(0), sample(0), 2).penalty >= 1 > 0.05 > best_head(sample(1), sample(1), 2).penalty


def test_features_are_shared_by_arms_seeds_and_splits_but_not_by_sizes(cohort, tmp_path):
    arms = {"plain": {}, "balanced": {"method": "balance_cells"}, "dro": {"method": "group_dro"}}
    run_trial(STUDY, cohort, tmp_path, TINY, arms, seeds=[0, 1])
    stated = Rows.stated(cohort)
    swapped = blind(cohort, Rows(stated.train, stated.test, stated.val))
    STUDY.run(Job(parse(Classifier, TINY, "test"), 0, swapped, "other code"))
    assert len(list(store.root().glob("features/*/*.records"))) == 1
    run(cohort, image_size=48)
    assert len(list(store.root().glob("features/*/*.records"))) == 2


def test_the_threshold_is_fitted_on_validation_cases(cohort, tmp_path):
    arms = {"tuned": {}, "sensitive": {"threshold": {"sensitivity": 1}}, "fixed": {"threshold": 0.3}}
    tables = run_trial(STUDY, cohort, tmp_path, TINY, arms)
    thresholds = {arm: logged(tables, "mechanism", arm, "threshold").value.item() for arm in arms}
    for arm, rows in tables["predictions"].groupby("arm"):
        assert np.array_equal(rows.prediction == "1", rows.score >= thresholds[arm])
    val = tables["predictions"].query("arm == 'sensitive' and split == 'val'")
    assert thresholds["tuned"] == tuned_threshold(val.score.to_numpy(), val.label.astype(int).to_numpy()) != 0.5
    assert set(val[val.label == "1"].prediction) == {"1"} != set(val.prediction)
    assert thresholds["fixed"] == 0.3


def test_blocks_trains_the_last_blocks_alone_and_full_trains_all(cohort):
    job = make_job(Classifier, cohort, TINY, mode="full")
    before = {name: value.numpy().copy() for name, value in STUDY.untrained(job).model.state_dict().items()}

    def changed(**changes):
        after = run(cohort, train={"epochs": 1}, **changes).weights
        return {
            name.removeprefix("backbone.network.").split(".")[0]
            for name in after
            if (after[name] != before[name]).any()
        }

    assert changed(mode="blocks") == {"layer3", "layer4", "head"}
    assert changed(mode="full") == {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4", "head"}
    with pytest.raises(UserError, match="`blocks` is 9, but the model has 4"):
        changed(mode="blocks", blocks=9)


def test_a_local_file_gives_its_own_weights_and_its_architectures_normalisation(tmp_path):
    network, file = timm.create_model("test_vit").eval(), tmp_path / "mine.safetensors"
    save_file(network.state_dict(), file)
    named = {"model": str(file), "architecture": "test_vit"}
    with pytest.raises(UserError, match="set `revision: sha-"):
        ImageEncoder(Pretrained(**named), 160)
    settings = Pretrained(**named, revision=Weights(model=str(file)).checksum())
    encoder, images = ImageEncoder(settings, 160), torch.randn(2, 3, 160, 160)
    assert torch.allclose(encoder(images), network.forward_head(network.forward_features(images), pre_logits=True))
    assert tuple(encoder.statistics[0]) == (0.5, 0.5, 0.5)
    assert ImageEncoder(settings, 64)(torch.randn(2, 3, 64, 64)).shape == (2, encoder.width)


def test_a_hugging_face_classifier_gives_features_without_a_random_pooler(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    config = ViTConfig(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=8, image_size=32)
    ViTForImageClassification(config).save_pretrained(tmp_path / "vit")
    ViTImageProcessor(image_mean=[0.1, 0.2, 0.3]).save_pretrained(tmp_path / "vit")
    settings = Pretrained(model=str(tmp_path / "vit"), revision=Weights(model=str(tmp_path / "vit")).checksum())
    first, second, images = ImageEncoder(settings, 48), ImageEncoder(settings, 48), torch.randn(2, 3, 48, 48)
    assert torch.equal(first(images), second(images)) and tuple(first.statistics[0]) == (0.1, 0.2, 0.3)
    first.train_only_last(1)
    trained = [name for name, parameter in first.named_parameters() if parameter.requires_grad]
    assert any(".1." in name for name in trained) and not any(".0." in name or "embed" in name for name in trained)


def test_an_open_clip_tower_gets_clips_normalisation():
    encoder = ImageEncoder(Pretrained(model="open_clip:ViT-S-32-alt", pretrained=False), 64)
    assert encoder.width == 256 and encoder.statistics[0][0] == pytest.approx(0.4814, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": {"model": "resnet19", "pretrained": False}}, "did you mean 'resnet"),
        ({"backbone": {"model": "open_clip:ViT-B-16:opnai"}}, "did you mean 'openai'"),
        ({"backbone": {"model": "a.safetensors"}}, "needs its `architecture`"),
        ({"method": "groupdro"}, "did you mean 'group_dro'"),
        ({"method": "dfr", "attribute": None}, "needs an `attribute`"),
        ({"method": "group_dro", "options": {"stop": 1}}, "unexpected keyword argument 'stop'"),
        ({"train": {"augment": {"flip": "both"}}}, "needs `mode: blocks`"),
    ],
)
def test_a_mistake_is_named(cohort, changes, message):
    with pytest.raises(UserError, match=message):
        run(cohort, **changes)


def test_another_model_or_method_inherits_no_revision_or_options():
    base = {"backbone": {"model": "a", "revision": "1"}, "method": "dfr", "options": {"cases": "train"}}
    assert merge(base, {"backbone": {"model": "b"}, "method": "plain"}, Classifier) == {
        "backbone": {"model": "b"},
        "method": "plain",
    }
    assert merge(base, {"backbone": {"model": "a"}, "method": "dfr"}, Classifier) == base


@pytest.fixture(scope="module")
def shortcut(tmp_path_factory):
    """Phantoms on which darker skin goes with malignancy in 90% of the training and validation cases."""
    folder = tmp_path_factory.mktemp("shortcut")
    settings = Phantoms(
        subjects=3000, cases_per_subject=1, image_size=16, signal=2, bias=0.3, split={"val": 0.25, "test": 0.3}
    )
    generate(settings, folder)
    cohort = Cohort.read(folder)
    cases, rng = cohort.cases, np.random.default_rng(0)
    kept = ((cases.tone == "darker") == (cases.label == 1)) | (rng.random(len(cases)) < 0.11) | (cases.split == "test")
    cases = cases[kept].assign(shuffled=lambda table: rng.permutation(table.tone.to_numpy())).reset_index(drop=True)
    return Cohort(cohort.images[kept], cases, cohort.card | {"attributes": ["tone", "shuffled"]})


def worst_recall(cohort, result, by=("label", "tone")):
    test = cohort.cases[cohort.cases.split == "test"]
    right = test.label == result.scores[-len(test) :].argmax(1)
    return right.groupby([test[column] for column in by]).mean().min()


@pytest.mark.parametrize("mode", ["probe", "full"])
def test_each_mitigation_undoes_a_shortcut_and_with_a_shuffled_attribute_does_not(shortcut, mode):
    shared = {"mode": mode, "image_size": 16, "train": {"epochs": 30 if mode == "probe" else 4}}
    plain = worst_recall(shortcut, run(shortcut, **shared))
    for method in ("balance_cells", "group_dro", "dfr", "adversarial"):
        real, control = (
            worst_recall(shortcut, run(shortcut, **shared, method=method, attribute=attribute))
            for attribute in ("tone", "shuffled")
        )
        assert real > max(plain, control) + 0.1 and control < plain + 0.1, method


def test_balancing_classes_lifts_the_rare_class(shortcut):
    cases = shortcut.cases
    kept = (cases.split == "test") | (cases.label == 0) | (cases.index % 12 == 0)
    rare = Cohort(shortcut.images[kept], cases[kept].reset_index(drop=True), shortcut.card)
    plain, balanced = (worst_recall(rare, run(rare, method=name), ["label"]) for name in ("plain", "balance_classes"))
    assert balanced > plain + 0.1


def test_the_example_is_short_and_its_ablation_is_one_line(cohort, project):
    assert len((ROOT / "methods/prototypes.py").read_text().splitlines()) < 30
    arms = {"mine": {"method": EXAMPLE}, "no_pull": {"extends": "mine", "options": {"pull": 0}}}
    tables = run_trial(STUDY, cohort, project, TINY, arms, save_weights=["mine"])
    assert not np.allclose(*scores_by_arm(tables).values())
    assert logged(tables, "history", "mine", "gradient_pull").value.min() > 0
    assert logged(tables, "history", "no_pull", "gradient_pull").value.max() == 0
    assert np.abs(load_file(project / "models/mine.seed0.safetensors")["centres"]).max() > 0


@pytest.mark.parametrize(
    "arm", [{"method": EXAMPLE}, {"method": EXAMPLE, "mode": "full"}, {"method": "group_dro", "mode": "blocks"}]
)
def test_a_method_that_is_killed_resumes_to_the_same_predictions(cohort, project, monkeypatch, capsys, arm):
    def scores(folder):
        monkeypatch.setenv("FAIRTRIAL_STORE", str(project / folder))
        return scores_by_arm(run_trial(STUDY, cohort, project, TINY | {"train": {"epochs": 4}}, {"mine": arm}))["mine"]

    whole, learn, steps = scores("whole"), loop.Learner.learn, iter(range(5))

    def learn_until_killed(self, terms):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return learn(self, terms)

    monkeypatch.setattr(resume, "INTERVAL", 0)
    with monkeypatch.context() as killing, pytest.raises(KeyboardInterrupt):
        killing.setattr(loop.Learner, "learn", learn_until_killed)
        scores("killed")
    assert np.array_equal(scores("killed"), whole) and "resuming after epoch 2 of 4" in capsys.readouterr().out


OWN_NETWORK = """
class Mine(Method):
    def __init__(self, backbone, task):
        super().__init__(backbone, task)
        self.net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))

    def forward(self, images):
        return self.net(images)
"""


@pytest.mark.parametrize("backbone", [None, TINY["backbone"]])
def test_a_method_may_bring_its_whole_network_and_is_described_so(cohort, project, backbone):
    Path("methods/mine.py").write_text(HEADER + OWN_NETWORK)
    arms = {"mine": {"method": "methods.mine:Mine", "backbone": backbone, "train": {"epochs": 2}}}
    run_trial(STUDY, cohort, project, TINY, arms)
    setup = json.loads((project / "runs/setups.json").read_text())[""]["mine"]
    assert (setup["model"], setup["trained"]) == ("the network of methods.mine:Mine", "every layer")


def test_a_head_without_the_penalty_of_its_control_is_named(cohort, project):
    arms = {"mine": {"method": EXAMPLE}, "looped": {"solver": "loop"}}
    run_trial(STUDY, cohort, project, TINY | {"train": {"epochs": 1}}, arms)
    setups = json.loads((project / "runs/setups.json").read_text())[""]
    assert [setups[arm]["L2 penalty on the head"] for arm in arms] == ["none", "a probe's"]


@pytest.mark.parametrize("change", ["images.flip(3)", "images.neg_()", "images.clone()"])
def test_images_that_a_method_changes_do_not_get_the_stored_features(cohort, project, change):
    text = f"class Mine(Method):\n    def forward(self, images):\n        return super().forward({change})\n"
    Path("methods/mine.py").write_text(HEADER + text)
    mine, plain = (
        run(cohort, train={"epochs": 2}, **arm).scores for arm in ({"method": "methods.mine:Mine"}, {"solver": "loop"})
    )
    assert np.allclose(mine, plain, atol=1e-4) == (change == "images.clone()")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def forward(self, images):\n        return self.haed(images)",
            r"methods/mine.py, line 6: AttributeError.*haed",
        ),
        (
            "def forward(self, images):\n        return self.backbone(images)",
            r"methods/mine.py, line 5: `forward` must",
        ),
        ("def losses(self, batch):\n        return torch.zeros(())", r"methods/mine.py, line 5: `losses` must"),
        ("def losses(self, batch):\n        return {'a': torch.zeros(())}", "no term that depends"),
    ],
)
def test_a_methods_fault_is_cited_by_file_and_line(cohort, project, body, message):
    Path("methods/mine.py").write_text(f"{HEADER}class Mine(Method):\n    {body}\n")
    with pytest.raises(UserError, match=message):
        run(cohort, method="methods.mine:Mine")


@pytest.mark.parametrize(
    "arm", [{}, {"method": "dfr", "mode": "blocks"}, {"method": "adversarial"}, {"method": EXAMPLE}]
)
def test_a_saved_model_gives_the_runs_scores_and_predictions(cohort, project, arm):
    tables = run_trial(STUDY, cohort, project, TINY | {"train": {"epochs": 2}}, {"a": arm}, save_weights=["a"])
    file, tested = project / "models/a.seed0.safetensors", (cohort.cases.split == "test").to_numpy()
    new = Cohort(cohort.images[tested], cohort.cases[tested].reset_index(drop=True), cohort.card)
    result, expected = (
        score(read_model_card(file), load_file(file), new),
        tables["predictions"].query("split == 'test'"),
    )
    assert result.scores[:, 1] == pytest.approx(expected.score.to_numpy(), abs=1e-4)
    assert result.predictions.astype(str).tolist() == expected.prediction.tolist()


def test_a_model_file_runs_no_code_but_the_projects_unchanged_method(cohort, project):
    run_trial(STUDY, cohort, project, TINY, {"a": {"method": EXAMPLE, "train": {"epochs": 1}}}, save_weights=["a"])
    file, new = (
        project / "models/a.seed0.safetensors",
        Cohort(cohort.images, cohort.cases.assign(split="test"), cohort.card),
    )
    card, weights = read_model_card(file), load_file(file)
    Path("methods/later.py").write_text("open('ran', 'w').close()\n")
    assert len(score(card, weights, new).scores) == len(cohort.cases)
    for method, message in (("methods.later:A", "methods/later.py has changed"), ("os:system", "built-in method")):
        with pytest.raises(UserError, match=message):
            score(card | {"settings": card["settings"] | {"method": method}}, weights, new)
    with Path("methods/prototypes.py").open("a") as source:
        source.write("open('ran', 'w').close()\n")
    with pytest.raises(UserError, match=r"methods/prototypes\.py has changed"):
        score(card, weights, new)
    assert not Path("ran").exists()
