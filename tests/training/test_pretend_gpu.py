"""Every study, method and `predict` on a pretend CUDA device."""

import dataclasses
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, make_job, trial_of
from pretend_gpu import PlacementError, on_gpu, pretend_gpu
from toys import ARMS, DINO, METHODS, toy_study

from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.storage import store
from fairtrial.studies.fedmme import distil
from fairtrial.text.describe import describe
from fairtrial.text.embed import embed
from fairtrial.text.settings import Encoder, Local
from fairtrial.training import devices, loop, pixels
from fairtrial.training.job import Job
from fairtrial.training.result import SavedModel
from fairtrial.training.settings import Train
from fairtrial.trials.runs import list_runs

MINILM = {"model": "sentence-transformers/all-MiniLM-L6-v2", "revision": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
SMOLVLM = {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "revision": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3"}
SHORT = {"train": {"epochs": 1}}
WITH_FILES = {
    "classifier": {
        "own_class": {"method": "methods.prototypes:Prototypes"},
        "own_function": {"own": {"function": "methods.logit_adjustment:train"}},
        "dinov2": {"backbone": DINO | {"pretrained": True}, "image_size": 28, "mode": "blocks"} | SHORT,
    },
    "fairmoe": {"towers": {"backbone": {"image": DINO, "text": MINILM, "max_tokens": 8, "frozen_trunk": True}}},
    "skewprune": {"resnet": {"network": {"family": "resnet", "name": "resnet10t"}, "finetune": {"epochs": 1}} | SHORT},
    "fedmme": {"image_encoder": {"side": {"kind": "image_encoder", "encoder": DINO, "encoder_size": 28}}},
}
WITH_FILES["fairmoe"]["towers"] |= {
    "image_size": 28,
    "experts": {"num_experts": 3},
    "train": {"epochs": 1, "augment": {"flip": "none", "rotate": 0}},
}
EVERY = [(study, name, change) for own in (METHODS, WITH_FILES) for study in own for name, change in own[study].items()]


@pytest.fixture(autouse=True)
def two_penalties(monkeypatch):
    """Each further one would only repeat the same operations."""
    monkeypatch.setattr("fairtrial.models.heads.PENALTIES", [1.0, 0.1])


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda", **options)


@pytest.mark.parametrize(
    "fault",
    [
        lambda: ones(2) + torch.ones(2),
        lambda: torch.cat([ones(2), torch.zeros(2)]),
        lambda: torch.nn.Linear(2, 2)(ones(1, 2)),
        lambda: F.cross_entropy(torch.nn.Linear(2, 2).to("cuda")(ones(1, 2)), torch.tensor([0])),
        lambda: (ones(2) * 2)[:1].numpy(),
        lambda: np.mean(np.asarray(ones(2))),
        lambda: torch.arange(3)[ones(2).long()],
        lambda: ones(3).index_select(0, torch.tensor([1])),
        lambda: ones(3).__setitem__(ones(1).long(), torch.ones(1)),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    ],
)
def test_planted_faults_are_caught(fault):
    with pytest.raises(PlacementError), pretend_gpu():
        fault()


@pytest.mark.parametrize(
    "wait",
    [
        lambda: ones(1).item(),
        lambda: bool(ones(1) > 0),
        lambda: ones(2).cpu(),
        lambda: ones(2).nonzero(),
        lambda: ones(2)[ones(2) > 0],
        lambda: ones(2)[[0]],
        lambda: torch.ones(2).to("cuda", non_blocking=True),
        lambda: torch.tensor([1.0], device="cuda"),
    ],
)
def test_planted_waits_are_counted(wait):
    with pretend_gpu() as gpu:
        wait()
    assert gpu.waits.total() == 1


def test_what_cuda_allows_is_allowed_and_has_real_values():
    with pretend_gpu() as gpu:
        weight = pixels.to_device(np.float32([1, 2])).requires_grad_()
        (weight.square() * torch.tensor(3.0)).sum().backward()
        assert on_gpu(weight.grad) and weight.device.type == "cuda" and not gpu.waits
        assert weight.grad.cpu().numpy().tolist() == [6, 12]


def one_run(study, cohort, change):
    train = Train(
        seeds=[0],
        settings=merge(ARMS[study], change, toy_study(study, cohort).kind),
        arms={"a": {}},
        save_weights=["a"],
    )
    [run] = list_runs(trial_of(toy_study(study, cohort), cohort, train))
    return run


def test_a_fault_planted_in_the_loop_is_caught(cohort, monkeypatch):
    monkeypatch.setattr(loop, "to_device", torch.from_numpy)
    with pytest.raises(PlacementError, match="cross_entropy"), pretend_gpu():
        one_run("fedmme", cohort, {}).result()


@pytest.fixture
def waits_in_steps(monkeypatch):
    """Call it with the device. It gathers what the host waits for between one step of an epoch and the next."""
    found, watched = [], {}

    def between(function, owner):
        def step(*arguments):
            gpu, result = watched.get("gpu"), function(*arguments)
            seen = watched.setdefault("seen", [])
            if gpu and owner(*arguments) in seen:
                found.extend(gpu.waits)
            if gpu:
                seen.append(owner(*arguments))
                gpu.waits.clear()
            return result

        return step

    def end_of_epoch(function):
        def means(*arguments):
            watched.pop("seen", None)
            return function(*arguments)

        return means

    monkeypatch.setattr(loop.Learner, "learn", between(loop.Learner.learn, lambda learner, _: learner))
    monkeypatch.setattr(distil, "_step", between(distil._step, lambda optimiser, _: optimiser))
    for module in (loop, distil):
        monkeypatch.setattr(module, "finite_means", end_of_epoch(module.finite_means))
    return lambda gpu: watched.update(gpu=gpu) or found


@pytest.mark.parametrize(("study", "name", "change"), EVERY, ids=[f"{study}-{name}" for study, name, _ in EVERY])
def test_a_method_trains_and_predicts_without_a_fault_or_a_wait_in_its_steps(
    cohort, monkeypatch, waits_in_steps, study, name, change
):
    monkeypatch.chdir(ROOT)
    with pretend_gpu() as gpu:
        waits, run = waits_in_steps(gpu), one_run(study, cohort, change)
        result = run.result()
        job = Job(run.planned.candidates[""], run.seed, run.data, "predict")
        again = run.trial.study.predict(job, SavedModel(result.about, result.weights))
    assert waits == []
    assert result.made_with["device"] == "pretend GPU" and (gpu.operations or name == "majority")
    np.testing.assert_allclose(again.scores, result.scores, atol=1e-4)


def test_a_wait_planted_in_a_step_is_found(cohort, monkeypatch, waits_in_steps):
    monkeypatch.setattr(pixels, "flip", lambda images, *_: images.max().item())
    with pretend_gpu() as gpu:
        waits = waits_in_steps(gpu)
        one_run("fedmme", cohort, {"method": "pooled"}).result()
    assert waits and all(wait.startswith("item at ") for wait in waits)


@pytest.mark.parametrize("study", ARMS)
def test_the_devices_own_code_paths_give_the_cpus_scores(cohort, study):
    scores = []
    for device in (nullcontext, pretend_gpu):
        with store.temporary(), device():
            scores.append(one_run(study, cohort, SHORT).result().scores)
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("study", ARMS)
def test_bfloat16_runs_whole(cohort, study):
    with pretend_gpu():
        scores = one_run(study, cohort, {"train": {"epochs": 1, "precision": "bfloat16"}}).result().scores
    np.testing.assert_allclose(scores.sum(1), 1)


def test_reports_and_vectors_are_the_cpus(cohort):
    few = dataclasses.replace(cohort, images=cohort.images[:2], cases=cohort.cases[:2])
    reporter, found = Local(engine="transformers", weights=SMOLVLM, prompt="Colour?", max_new_tokens=3, tile=64), []
    for device in (nullcontext, pretend_gpu):
        with store.temporary(), device():
            texts = describe(few, reporter).text.tolist()
            found.append((texts, embed(texts, Encoder(weights=MINILM)).distinct))
    assert found[0][0] == found[1][0]
    np.testing.assert_allclose(found[0][1], found[1][1], atol=1e-4)


@pytest.fixture
def deterministic(monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_DETERMINISTIC", "1")
    yield
    torch.use_deterministic_algorithms(False)
    devices.device.cache_clear()


@pytest.mark.parametrize("study", ARMS)
def test_every_study_trains_in_deterministic_mode(cohort, deterministic, study):
    with pretend_gpu():
        assert np.isfinite(one_run(study, cohort, SHORT).result().scores).all()


def test_dinov2s_position_embeddings_learn_in_deterministic_mode(cohort, deterministic, monkeypatch):
    job = make_job(
        toy_study("classifier", cohort).kind, cohort, ARMS["classifier"] | {"backbone": DINO, "image_size": 28}
    )
    with pretend_gpu():
        task = toy_study("classifier", cohort).untrained(job)
        task.model.head.reset_parameters()
        learner = loop.Learner(task, job.settings.train)
        learner.learn(learner.terms(task.rows[:2], np.random.default_rng(0)))
        assert task.model.backbone.network.embeddings.position_embeddings.grad[0, 1:].abs().sum() > 0
        monkeypatch.setattr(loop, "repeatable_gradients", nullcontext)
        with pytest.raises(UserError, match=r"needs interpolate_backward_cuda.*unset FAIRTRIAL_DETERMINISTIC"):
            one_run("classifier", cohort, {"backbone": DINO | {"pretrained": True}, "image_size": 28}).result()
