"""The GPU path, as far as a CPU can show it: meta tensors, CPU autocast and an eager compiler."""

import copy
from functools import partial

import numpy as np
import pytest
import timm
import torch
from helpers import make_job, run_trial, scores_by_arm
from toys import ARMS, note_vectors, toy_study

from fairtrial.config.errors import UserError
from fairtrial.models.resnet import create_resnet
from fairtrial.studies.fairmoe import experts
from fairtrial.studies.fairmoe.settings import Experts
from fairtrial.studies.fairmoe.study import training_task
from fairtrial.studies.fedmme.clients import Federation
from fairtrial.studies.skewprune.base import Base
from fairtrial.studies.skewprune.networks import Network
from fairtrial.training import devices
from fairtrial.training.log import Log
from fairtrial.training.loop import Learner
from fairtrial.training.pixels import SYMMETRIC, Pixels


@pytest.fixture
def machine(monkeypatch):
    def machine(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"FAIRTRIAL_{name.upper()}", value)
        devices.device.cache_clear()

    yield machine
    devices.device.cache_clear()
    torch.use_deterministic_algorithms(False)


def learner(name, cohort, **changes):
    job = make_job(toy_study(name, cohort).kind, cohort, ARMS[name], **changes)
    if name == "fairmoe":
        task = training_task(job, Log())
    elif name == "classifier":
        task = toy_study(name, cohort).untrained(job)
        task.model.head.reset_parameters()  # a head of zeros gives the same loss in any precision
    elif name == "skewprune":
        task = Base(job).task(Network(job.settings.network, 2, job.size).to(devices.device()), job.settings.train)
    else:
        federation = Federation(job, note_vectors(cohort))
        task = federation.task(federation.model(), job.data.train, job.data.val)
    return Learner(task, job.settings.train)


def step(learner):
    terms = learner.terms(learner.task.rows[:8], np.random.default_rng(0))
    learner.learn(terms)
    return terms


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("fairmoe", {}),
        ("skewprune", {"train": {"group_dro": 0.1, "augment": {"contrast": 0.1}}}),
        ("skewprune", {"network": {"family": "vit", "width": 8, "depth": 1, "heads": 2}, "prune": []}),
        ("fedmme", {"side": {"kind": "reports"}}),
    ],
)
def test_a_step_stays_on_the_device_and_reads_nothing_back(cohort, machine, monkeypatch, name, changes):
    """A meta tensor has no values, so a read or a stray CPU tensor raises."""
    monkeypatch.setattr(devices, "KINDS", ("meta",))
    monkeypatch.setitem(ARMS, "skewprune", ARMS["skewprune"] | {"network": {}} if "network" in changes else ARMS[name])
    machine(device="meta")
    assert all(term.is_meta for term in step(learner(name, cohort, **changes)).values())


def test_the_gpus_way_through_the_experts_equals_the_cpus(monkeypatch):
    torch.manual_seed(0)
    layer = experts.embedding_layer(experts._mlp(8, 16, 8, torch.nn.GELU()), Experts())
    for parameter in layer.parameters():
        parameter.data.normal_()
    other, tokens, pooled = copy.deepcopy(layer), torch.randn(3, 9, 8), torch.tensor([0, 4, 8])
    sparse = layer(tokens, pooled)[0]
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False)
        masked = other(tokens, pooled)[0]
    torch.testing.assert_close(masked, sparse)
    (sparse.sum() + masked.sum()).backward()
    torch.testing.assert_close([p.grad for p in other.parameters()], [p.grad for p in layer.parameters()])


@pytest.mark.parametrize("name", ARMS)
def test_bfloat16_changes_the_products_and_keeps_losses_in_32_bits(cohort, name):
    losses = []
    for precision in ("float32", "bfloat16"):
        torch.manual_seed(0)
        own = learner(name, cohort, train={"precision": precision})
        with devices.precision(precision):
            terms = own.task.terms(own.task.rows[:8], np.random.default_rng(0))
        assert {term.dtype for term in terms.values()} == {torch.float32}
        losses.append(float(next(iter(step(own).values())).detach()))
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.1)


def test_recomputed_activations_give_the_same_gradients_and_keep_less(cohort):
    gradients, kept = [], []
    for recompute in (False, True):
        own, sizes = learner("fairmoe", cohort, backbone={"gradient_checkpointing": recompute}), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, s=sizes: s.append(t.numel()) or t, lambda t: t):
            step(own)
        gradients.append([parameter.grad for parameter in own.trained])
        kept.append(sum(sizes))
    torch.testing.assert_close(*gradients)
    assert kept[1] < 0.9 * kept[0]


@pytest.mark.parametrize("name", ["fairmoe", "skewprune"])
def test_compiled_and_deterministic_runs_give_the_same_scores(cohort, tmp_path, machine, monkeypatch, name):
    graphs, scores = [], []
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(1) or graph))
    for switch in "01":
        machine(compile=switch, deterministic=switch, store=str(tmp_path / switch))
        arms = {"arm": {"train": {"epochs": 1}}}
        scores.append(scores_by_arm(run_trial(toy_study(name, cohort), cohort, tmp_path, ARMS[name], arms))["arm"])
        assert bool(graphs) == torch.are_deterministic_algorithms_enabled() == (switch == "1")
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_a_prefetched_batch_is_the_right_one(cohort):
    pixels, parts = Pixels(cohort.images, 64, SYMMETRIC), np.arange(12).reshape(4, 3)
    expected = [pixels(rows) for rows in parts]
    for rows, coming, images in zip(parts, np.roll(parts, -1, 0), expected, strict=True):
        pixels.prefetch(coming)
        assert torch.equal(pixels(rows), images)


def test_out_of_memory_names_the_setting(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "learn", lambda *_: torch.empty(2**50))
    with pytest.raises(UserError, match=r"arm seed 0: out of memory on cpu.*backbone\.gradient_checkpointing"):
        run_trial(toy_study("fairmoe", cohort), cohort, tmp_path, ARMS["fairmoe"], {"arm": {}})


def test_the_resnet_equals_timms_at_28_pixels():
    ours, stock = create_resnet("resnet18", None, 3).eval(), timm.create_model("resnet18", num_classes=3).eval()
    for parameter in stock.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)  # a block's last gain starts at 0
    ours.load_state_dict(stock.state_dict())
    images = torch.randn(2, 3, 28, 28)
    torch.testing.assert_close(ours(images), stock(images), atol=1e-4, rtol=1e-4)
