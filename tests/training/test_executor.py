import dataclasses
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import logged, make_job, run_trial
from sklearn import metrics
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.storage import store
from fairtrial.training import criteria, loop
from fairtrial.training.data import Groups
from fairtrial.training.job import weights_of
from fairtrial.training.log import Log
from fairtrial.training.pixels import IMAGENET, SYMMETRIC, Pixels, augmented
from fairtrial.training.result import Result, stored
from fairtrial.training.settings import Arm, Augment, Schedule
from fairtrial.training.study import Study
from fairtrial.trials.outputs import read_runs
from fairtrial.trials.rows import blind

SETTINGS = {
    "image_size": 4,
    "train": {"epochs": 3, "batch_size": 16, "lr": 0.05, "augment": {"flip": "both", "rotate": 20}},
}
TRAINED = []


def linear_task(job):
    model, pixels = nn.Sequential(nn.Flatten(), nn.Linear(48, 2)), Pixels(job.data.images, 4, SYMMETRIC)

    def forward(rows, rng):
        return model(pixels(rows, job.settings.train.augment, rng))

    return loop.Task(model, forward, job.data, job.groups, job.data.train, job.data.val)


def run(job):
    TRAINED.append(job)
    task, log = linear_task(job), Log()
    loop.fit(task, job.settings.train, job.seed, log, "train")
    return Result(task.predict(job.data.scored, 64), log, weights=weights_of(task.model))


@pytest.fixture
def trial(cohort, tmp_path):
    def trial(arms=None, cohort=cohort, **train):
        TRAINED.clear()
        return run_trial(Study("toy", Arm, run), cohort, tmp_path, SETTINGS, arms or {"plain": {}}, **train)

    return trial


def test_only_missing_runs_are_trained(trial):
    first = trial(seeds=[0, 1])
    both = trial({"same": {}, "plain": {}, "longer": {"train": {"epochs": 4}}}, seeds=[0, 1, 2])
    assert sorted((job.settings.train.epochs, job.seed) for job in TRAINED) == [(3, 2), (4, 0), (4, 1), (4, 2)]
    again = both["predictions"].query("arm == 'plain' and seed < 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(again, first["predictions"])


def test_a_run_does_not_depend_on_what_ran_before_it(trial):
    after = trial({"other": {"train": {"epochs": 1}}, "plain": {}})["predictions"].query("arm == 'plain'")
    shutil.rmtree(store.root())
    assert np.array_equal(trial()["predictions"].score, after.score)


def test_training_sees_nothing_of_a_test_case_but_its_image(trial, cohort):
    predictions = trial({"plain": {"attribute": "tone"}})["predictions"].set_index("case")
    test = TRAINED[0].data.cases.query("split == 'test'")
    assert set(test.label) == {-1} and set(test.tone) == {""} and "note" not in test and "sex" not in test
    assert set(blind(cohort).cases.query("split == 'test'").note) == {""}
    truth = cohort.cases.set_index("case").loc[predictions.index]
    assert predictions.label.tolist() == truth.label.astype(str).tolist() and predictions.tone.equals(truth.tone)


@pytest.mark.parametrize(
    ("split", "column", "value", "runs"),
    [("train", "label", 1, 1), ("test", "image_hash", "x", 1), ("test", "label", 1, 0)],
)
def test_changed_data_is_trained_on_again(trial, cohort, split, column, value, runs):
    trial()
    cases = cohort.cases.copy()
    cases.loc[cases.query("split == @split and label == 0").index[0], column] = value
    trial(cohort=dataclasses.replace(cohort, cases=cases))
    assert len(TRAINED) == runs


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!")]
)
@pytest.mark.parametrize("name", ["scores.safetensors", "manifest.json"])
def test_a_damaged_entry_is_computed_again(trial, damage, name):
    before = trial()["predictions"]
    damage(next(store.root().glob(f"runs/*/{name}")))
    pd.testing.assert_frame_equal(trial()["predictions"], before)
    assert len(TRAINED) == 1


def test_a_failed_write_leaves_no_entry():
    def write(draft):
        (draft / "half").write_text("written")
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        store.Store("runs").once("key", write)
    assert [path.name for path in (store.root() / "runs").iterdir()] == [".locks"]


def test_outputs_refill_an_empty_store(trial, tmp_path):
    arms = {"plain": {}, "swept": {"sweep": {"by": "auc", "values": {"train.lr": [0.01, 0.1]}}}}
    trial(arms, seeds=[0, 1], save_weights=["plain"])
    before = {path: path.read_bytes() for part in ("runs", "models") for path in (tmp_path / part).iterdir()}
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["plain.seed0.safetensors"]
    shutil.rmtree(store.root())
    for old in read_runs(tmp_path / "runs", tmp_path / "models"):
        stored(old.key, lambda old=old: old.result, weights=bool(old.result.weights))
    trial(arms, seeds=[0, 1], save_weights=["plain"])
    assert not TRAINED and {path: path.read_bytes() for path in before} == before


def test_a_sweep_keeps_the_best_on_validation(trial):
    tables = trial({"fast": {}, "swept": {"sweep": {"by": "accuracy", "values": {"train.lr": [1e-9, 0.05]}}}})
    assert logged(tables, "mechanism", "swept", "sweep_chosen").set_index("part").value.to_dict() == {
        "train.lr=1e-09": 0,
        "train.lr=0.05": 1,
    }
    assert np.array_equal(*(rows.score for _, rows in tables["predictions"].groupby("arm")))


def test_the_best_validation_epoch_is_the_one_kept(cohort):
    job = make_job(Arm, cohort, SETTINGS, train={"select": "auc", "epochs": 4})
    torch.manual_seed(0)
    task, log = linear_task(job), Log()

    def losses(rows, rng):  # the last epoch unlearns
        loss = task.terms(rows, rng)["loss"].mean()
        return {"loss": -1000 * loss if log.tables()["history"].epoch.max() == 3 else loss}

    schedule = job.settings.train.model_copy(update={"optimizer": "sgd"})
    loop.fit(dataclasses.replace(task, losses=losses), schedule, 0, log, "train")
    history = log.tables()["history"].query("name == 'val_auc'").value
    kept = criteria.auc(job.data.labels[job.data.val], task.predict(job.data.val, 16))
    assert history.iloc[-1] < kept == history.max()


def test_the_first_non_finite_term_is_blamed():
    steps = [torch.tensor([1.0, 2]), torch.tensor([1.0, math.inf]), torch.tensor([math.nan, math.nan])]
    with pytest.raises(UserError, match="'second' is inf at step 2"):
        loop.finite_means(steps, ["first", "second"], "here")


def test_no_batch_holds_a_single_case():
    assert [[len(rows) for rows in loop.batches(np.arange(count), 4)] for count in (8, 9, 10)] == [
        [4, 4],
        [4, 5],
        [4, 4, 2],
    ]


def test_balanced_sampling_gives_each_cell_an_equal_chance(cohort):
    job = make_job(Arm, cohort, SETTINGS, attribute="tone", train={"balance": "group_class"})
    cases = job.data.cases.iloc[job.data.train].assign(
        chance=loop.sampling_chances(linear_task(job), job.settings.train)
    )
    assert cases.groupby(["tone", "label"]).chance.sum().tolist() == pytest.approx([0.25] * 4)


def test_balanced_sampling_takes_unknown_for_no_group(cohort):
    job = make_job(Arm, cohort, SETTINGS, attribute="tone", train={"balance": "group"})
    groups = Groups(np.array([0] * 7 + [1] * 2 + [-1]), ["a", "b"])
    task = dataclasses.replace(linear_task(job), rows=np.arange(10), groups=groups)
    assert loop.sampling_chances(task, job.settings.train) == pytest.approx([0.45 / 7] * 7 + [0.225] * 2 + [0.1])


def test_group_dro_moves_weight_to_the_worst_group(cohort):
    task = linear_task(make_job(Arm, cohort, SETTINGS))
    task = dataclasses.replace(task, rows=np.arange(4), groups=Groups(np.array([0, 0, 1, -1]), ["a", "b"]))
    reduce = loop.GroupWeights(task, Schedule(group_dro=math.log(3)))
    assert reduce(torch.tensor([0.5, 1.5, 2]), np.arange(3)) == pytest.approx(0.25 * 1 + 0.75 * 2)
    # An unknown case counts at its share of the batch, and the groups divide the rest.
    worst = 3**1.75 / (1 + 3**1.75)
    expected = 0.75 * ((1 - worst) * 1 + worst * 2) + 0.25 * 8
    assert reduce(torch.tensor([0.5, 1.5, 2, 8]), np.arange(4)) == pytest.approx(expected)


def test_pixels_are_normalised_and_flipped_one_by_one(cohort):
    pixels, rows = Pixels(cohort.images, 64, IMAGENET), np.zeros(32, int)
    plain = torch.tensor((cohort.images[0] / 255 - IMAGENET[0]) / IMAGENET[1]).permute(2, 0, 1).float()
    flipped = pixels(rows, Augment(flip="both"), np.random.default_rng(0)).unique(dim=0)
    expected = torch.stack([plain.flip(axes) for axes in ([], [1], [2], [1, 2])]).unique(dim=0)
    torch.testing.assert_close(flipped, expected)
    torch.testing.assert_close(pixels(rows)[0], plain)


def test_augmentation_draws_for_each_image():
    images = torch.rand(1, 3, 8, 8).expand(32, -1, -1, -1)
    assert torch.equal(augmented(images, Augment(), np.random.default_rng(0)), images)
    assert len(augmented(images, Augment(crop=0.5, contrast=0.1), np.random.default_rng(0)).unique(dim=0)) == 32


@pytest.mark.parametrize("classes", [2, 4])
def test_criteria_equal_scikit_learns(classes):
    rng = np.random.default_rng(0)
    labels, scores, groups = rng.integers(classes, size=200), rng.integers(9, size=(200, classes)), np.zeros(200)
    expected = {
        "auc": np.mean([metrics.roc_auc_score(labels == k, scores[:, k]) for k in range(classes)]),
        "macro_f1": metrics.f1_score(labels, scores.argmax(1), average="macro"),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, scores.argmax(1)),
    }
    assert {name: criteria.criterion(name, labels, scores, groups) for name in expected} == pytest.approx(expected)


def test_an_unknown_attribute_is_named(cohort):
    with pytest.raises(UserError, match="did you mean 'tone'"):
        blind(cohort).groups("tones")
