import copy
import dataclasses
import math

import numpy as np
import pytest
import torch
from helpers import logged, make_job, run_trial, scores_by_arm
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.storage.text_files import Vectors
from fairtrial.studies.fedmme import combine, distil, synthesis
from fairtrial.studies.fedmme.clients import Federation
from fairtrial.studies.fedmme.model import Fusion
from fairtrial.studies.fedmme.partition import dirichlet, partition
from fairtrial.studies.fedmme.settings import Dafl, Dense, Fedisca, FedMme, Partition
from fairtrial.studies.fedmme.side import side_input
from fairtrial.studies.fedmme.study import study
from fairtrial.training.data import Data
from fairtrial.training.description import describe_run
from fairtrial.training.result import SavedModel
from fairtrial.trials.rows import blind

TINY = {
    "image_size": 16,
    "partition": {"clients": 2, "alpha": 1.0},
    "backbone": {"name": "resnet10t", "width": 0.125},
    "train": {"epochs": 2, "batch_size": 16},
    "dafl": {"epochs": 1, "steps": 2, "batch_size": 8, "latent_dim": 8, "channels": 8},
    "dense": {"epochs": 2, "steps": 2, "batch_size": 8, "latent_dim": 8, "channels": 8},
    "fedisca": {"epochs": 1, "steps": 3, "batch_size": 8},
}


@pytest.fixture
def vectors(cohort):
    index = cohort.cases.note.factorize()[0] + 1
    distinct = np.random.default_rng(0).normal(size=(index.max() + 1, 12)).astype(np.float32)
    return {"notes": Vectors(distinct, index, [""] * len(distinct))}


def test_every_arm(cohort, vectors, tmp_path):
    encoder = {"kind": "image_encoder", "encoder": {"model": "facebook/dinov2-small"}, "encoder_size": 28}
    arms = {
        "ensemble": {},
        **{kind: {"side": {"kind": kind}} for kind in ("reports", "constant", "shuffled", "random")},
        "image_encoder": {"side": encoder},
        "text_only": {"side": {"kind": "reports"}, "vision": False},
        **{
            method: {"method": method}
            for method in ("fedavg", "pooled", "single", "majority", "dafl", "dense", "fedisca")
        },
        "rounds": {"method": "fedavg", "rounds": 2},
        "width": {"side": {"kind": "reports"}, "sweep": {"by": "accuracy", "values": {"side.width": [4, 8]}}},
        "iid": {"partition": {"kind": "iid"}},
        "sites": {"partition": {"kind": "site", "column": "sex"}},
        "selected": {"train": {"select": "accuracy"}},
    }
    tables = run_trial(study(vectors), cohort, tmp_path, TINY, arms, save_weights=["reports"])
    assert len({scores.tobytes() for scores in scores_by_arm(tables).values()}) == len(arms)
    # One set of trained clients, and one partition.
    sharing = ["ensemble", "fedavg", "dafl", "dense", "fedisca"]
    assert len({tuple(logged(tables, "cost", arm, "seconds").value[:2]) for arm in sharing}) == 1
    assert len({tuple(logged(tables, "mechanism", arm, "client_cases").value) for arm in [*sharing, "reports"]}) == 1
    assert (
        logged(tables, "cost", "reports", "upload_bytes").value.min()
        > logged(tables, "cost", "ensemble", "upload_bytes").value.max()
    )
    assert logged(tables, "mechanism", "reports", "probe_val_accuracy").value.item() > 0.8


class Scripted:
    """A generator that shuffles nothing and hands out the given shares."""

    def __init__(self, *shares):
        self.shares = iter(shares)

    def permutation(self, values):
        return values

    def dirichlet(self, alphas):
        return np.array(next(self.shares))


def test_dirichlet_cuts_at_the_floor_and_skips_full_clients():
    labels, settings = np.repeat([0, 1], [7, 5]), Partition(clients=3, min_cases=2)
    # Class 0: cuts at floor(4.2) and floor(5.6). Client 0 then holds 12 / 3 cases, so class 1 is split 0.25 : 0.75.
    owner = dirichlet(labels, np.ones(12), settings, Scripted([0.6, 0.2, 0.2], [0.6, 0.1, 0.3]))
    assert owner.tolist() == [0, 0, 0, 0, 1, 2, 2, 1, 2, 2, 2, 2]


def test_dirichlet_draws_again_when_all_shares_are_zero():
    draws = Scripted([1.0, 0], [1.0, 0], [1.0, 0], [0.0, 1])
    assert dirichlet(np.repeat([0, 1], 2), np.ones(4), Partition(clients=2, min_cases=2), draws).tolist() == [
        0,
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    "settings", [{"alpha": 0.1, "min_cases": 2}, {"kind": "iid"}, {"kind": "site", "column": "sex"}]
)
def test_a_partition_deals_out_each_training_subject_once(cohort, settings):
    data = blind(cohort)
    for seed in range(5):
        shares = partition(data, Partition(**settings), np.random.default_rng(seed))
        assert sorted(np.concatenate(shares)) == data.train.tolist()
        assert sum(data.cases.subject.iloc[rows].nunique() for rows in shares) == len(data.train) / 2


def test_a_hopeless_partition_gives_up_and_says_why(cohort):
    with pytest.raises(UserError, match=r"20 Dirichlet draws at alpha 0\.3 .* 7 clients 10 of the 60"):
        partition(blind(cohort), Partition(clients=7, attempts=20), np.random.default_rng(0))


def test_the_vote_and_its_ties():
    cases = [
        [[0.4, 0.35, 0.25], [0.4, 0.35, 0.25], [0.0, 1.0, 0.0]],  # two votes beat a higher mean
        [[0.5, 0.3, 0.2], [0.0, 0.6, 0.4], [0.0, 0.1, 0.9]],  # a tie goes to the highest mean
        [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],  # and then to the first
    ]
    assert combine.vote(np.array(cases).transpose(1, 0, 2)).tolist() == [0, 2, 0]
    tied = np.array([[[0.51, 0.0, 0.49]], [[0.0, 0.52, 0.48]]])  # the highest mean has no vote
    assert combine.vote(tied).tolist() == [1]


def test_fedavg_weights_by_cases():
    states = [{"w": np.float32([0, 4]), "count": np.array(2)}, {"w": np.float32([4, 8]), "count": np.array(6)}]
    merged = combine.average(states, [3, 1])
    assert (merged["w"].tolist(), merged["w"].dtype, merged["count"].item()) == ([1, 5], np.float32, 3)


def test_fusion_sizes_and_a_shared_start():
    def build(side_width, **settings):
        torch.manual_seed(0)
        return Fusion(FedMme(**settings), 8, side_width)

    fused, plain = build(768, side={"kind": "reports"}), build(0)
    assert (fused.reduce.weight.shape, fused.head.weight.shape) == ((128, 768), (8, 640))
    assert build(768, side={"kind": "reports"}, vision=False).head.weight.shape == (8, 128)
    torch.testing.assert_close(fused.vision.state_dict(), plain.vision.state_dict())
    assert torch.equal(fused.head.weight[:, :512], plain.head.weight)


def test_the_controls_lack_only_the_reports_content(cohort, vectors):
    data, real = blind(cohort), vectors["notes"]
    sides = {
        k: side_input(make_job(FedMme, cohort, TINY, side={"kind": k}), vectors)
        for k in ("constant", "shuffled", "random")
    }
    assert (sides["constant"][data.scored] == real.distinct[0]).all()
    assert sorted(sides["shuffled"].index[data.train]) == sorted(real.index[data.train])
    assert (sides["shuffled"].index != real.index).mean() > 0.5
    assert len(np.unique(sides["random"][data.train], axis=0)) == len(data.train)


@pytest.mark.parametrize("select", ["last", "accuracy"])
def test_a_client_reads_only_its_own_rows(cohort, vectors, select):
    job = make_job(FedMme, cohort, TINY, side={"kind": "reports"}, train={"select": select})
    federation = Federation(job, vectors)
    others = ~np.isin(np.arange(len(cohort.cases)), federation.shares[0])
    images = np.where(others[:, None, None, None], 0, cohort.images).astype(np.uint8)
    cases = job.data.cases.assign(label=np.where(others, 0, job.data.labels))
    texts = dataclasses.replace(vectors["notes"], index=np.where(others, 0, vectors["notes"].index))
    blanked = Federation(dataclasses.replace(job, data=Data(images, cases, cohort.classes)), {"notes": texts})
    blanked.shares = federation.shares
    np.testing.assert_equal(blanked.client(0, weights=True).weights, federation.client(0, weights=True).weights)


@pytest.mark.parametrize("method", ["dafl", "dense", "fedisca"])
def test_data_free_methods_see_no_real_image(cohort, method):
    job = make_job(FedMme, cohort, TINY, keep=True, method=method)
    student = study({}).run(job).weights
    # The clients are stored by now, under the images' hashes.
    blank = dataclasses.replace(job, data=Data(np.zeros_like(cohort.images), job.data.cases, cohort.classes))
    np.testing.assert_equal(study({}).run(blank).weights, student)


LOGITS = torch.tensor([[math.log(3), 0.0], [0.0, math.log(3)]])  # probabilities 3/4 and 1/4
KL = 0.5 * math.log(3)  # between its two rows


def test_distillation_losses():
    assert synthesis.divergence(LOGITS, LOGITS.flip(0)).tolist() == pytest.approx([KL, KL])
    assert synthesis.divergence(20 * LOGITS, 20 * LOGITS.flip(0), 20).tolist() == pytest.approx([400 * KL] * 2)
    assert distil.fedisca_loss(LOGITS, LOGITS.flip(0), LOGITS, 0.25, 1) == pytest.approx(0.75 * KL)


def test_dafl_losses():
    terms = distil.dafl_terms(LOGITS, torch.tensor(2.0), Dafl())
    expected = {"one_hot": -0.05 * math.log(0.75), "entropy": 5 * math.log10(0.5), "activation": -0.02}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected)


def test_dense_losses_count_disagreement_only_where_top_classes_differ():
    student = torch.tensor([[9.0, 0.0], [math.log(3), 0.0]])
    terms = distil.dense_terms(LOGITS, torch.tensor(2.0), student, torch.tensor([0, 1]), Dense(batch_norm=1))
    expected = {"class": -math.log(0.75), "batch_norm": 2, "boundary": -KL / 2}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected)


@pytest.mark.parametrize("black_border", [False, True])
def test_dense_shifts_its_images_and_adds_a_border_only_if_asked(black_border):
    images = torch.arange(1.0, 65).view(1, 1, 8, 8)
    seen = distil.shifted(images, np.random.default_rng(0), Dense(black_border=black_border))
    assert seen.shape == images.shape and not seen.equal(images)
    assert (seen.min() == 0) == black_border
    assert seen.flatten().sort().values.equal(images.flatten()) != black_border


def test_fedisca_losses():
    image = torch.tensor([[[[0.0, 3], [4, 0]]]])  # differences: 5 across, 5 down, 1 and 0 on the diagonals
    terms = distil.fedisca_terms(LOGITS, torch.tensor(2.0), image, torch.tensor([1, 0]), Fedisca())
    expected = {"class": -math.log(0.25), "batch_norm": 20, "variation": 2.5e-5 * 11}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected)


def test_batch_norm_gap_uses_the_biased_variance_and_plain_norms():
    inputs = torch.tensor([[1.0, 2.0], [5.0, 6.0]])[..., None, None]  # means 3 and 4, variances 4 and 4
    assert synthesis.statistics_gap(nn.BatchNorm2d(2), inputs) == pytest.approx(5 + math.sqrt(18))


def test_passing_batches_through_the_adapted_teacher_changes_nothing():
    """Why FedISCA need not keep its batches."""
    fresh = synthesis.Teacher([Fusion(FedMme(**TINY), 2, 0)]).train()
    used, images = copy.deepcopy(fresh), torch.randn(4, 3, 16, 16)
    used(5 + torch.randn(4, 3, 16, 16))
    assert torch.equal(used(images), fresh(images))
    used.with_statistics(images)
    assert not any(layer._forward_pre_hooks for layer in used.modules())


@pytest.mark.parametrize("size", [28, 30, 224])
def test_the_generator_stays_small(size):
    with torch.device("meta"):
        generator = synthesis.Generator(1000, 128, size, dense=False)
        assert generator(torch.empty(2, 1000)).shape == (2, 3, size, size)
    assert sum(parameter.numel() for parameter in generator.parameters()) < 10e6


def test_a_sweep_chooses_by_the_vote_that_is_judged(cohort, tmp_path):
    from fairtrial.training.result import Result
    from fairtrial.training.study import Study

    def run(job):
        """More clients have the better mean probabilities here, and the worse vote."""
        truth = job.data.labels[job.data.scored].clip(0)
        many = job.settings.partition.clients == 9
        return Result(np.eye(2)[truth if many else 1 - truth], predictions=1 - truth if many else truth)

    arms = {"a": {"sweep": {"by": "accuracy", "values": {"partition.clients": [9, 2]}}}}
    chosen = logged(
        run_trial(Study("fedmme", FedMme, run), cohort, tmp_path, {}, arms), "mechanism", "a", "sweep_chosen"
    )
    assert chosen[chosen.value == 1].part.tolist() == ["partition.clients=2"]


def test_a_centred_text_cannot_act_as_a_class_prior(cohort, vectors):
    def scores(offset=0, **side):
        moved = {"notes": dataclasses.replace(vectors["notes"], distinct=vectors["notes"].distinct + offset)}
        return study(moved).run(make_job(FedMme, cohort, TINY, side=side)).scores

    np.testing.assert_allclose(scores(kind="constant", centred=True), scores(), atol=1e-5)
    np.testing.assert_allclose(scores(8, kind="reports", centred=True), scores(kind="reports", centred=True), atol=1e-5)
    assert np.abs(scores(kind="constant") - scores()).max() > 1e-3


def test_a_saved_centred_ensemble_keeps_each_clients_centre(cohort, vectors):
    job = make_job(FedMme, cohort, TINY, keep=True, side={"kind": "reports", "centred": True})
    result, federation = study(vectors).run(job), Federation(job, vectors)
    for rows, weights in zip(federation.shares, combine.members(result.weights), strict=True):
        np.testing.assert_allclose(weights["reduce.centre"], federation.side[rows].mean(0), atol=1e-5)
    np.testing.assert_allclose(
        study(vectors).predict(job, SavedModel(result.about, result.weights)).scores, result.scores
    )


def test_pooled_class_weights_come_from_all_clients_labels(cohort):
    federation = Federation(make_job(FedMme, cohort, TINY, class_weights="pooled"), {})
    data, rows = federation.job.data, federation.shares[0]
    task = federation.task(federation.model().eval(), rows, rows[:0])
    weights = torch.tensor(1 / (np.bincount(data.labels[data.train]) + 1), dtype=torch.float32)
    expected = nn.functional.cross_entropy(task.forward(rows, None), torch.tensor(data.labels[rows]), weights)
    assert task.terms(rows, None)["loss"].mean().item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("method", ["dafl", "dense", "fedisca"])
def test_a_student_is_unverified_unless_it_follows_its_teacher(cohort, monkeypatch, method):
    def reservations(sign):
        def imitate(server, settings):
            server.student.forward = lambda images, side: sign * server.teacher(images)

        monkeypatch.setattr(distil, method, imitate)
        job = make_job(FedMme, cohort, TINY, method=method)
        return job.settings.describe(16, study({}).run(job).about).reservations

    assert not reservations(1) and "unverified" in reservations(-1)[0]


@pytest.mark.parametrize("standardised", [False, True])
def test_dafl_draws_images_in_the_clients_own_range(cohort, monkeypatch, standardised):
    seen, look = [], synthesis.Teacher.with_activation
    monkeypatch.setattr(
        synthesis.Teacher, "with_activation", lambda own, images: seen.append(images) or look(own, images)
    )
    study({}).run(make_job(FedMme, cohort, TINY, method="dafl", dafl={"standardised": standardised}))
    assert (torch.cat(seen).abs().max() > 1) == standardised


@pytest.mark.parametrize(
    ("kind", "size", "expected"),
    [("reports", 28, "28 px, and 192 px for the side input"), ("reports", 192, "192 px"), ("constant", 28, "28 px")],
)
def test_a_reporter_that_sees_more_than_the_clients_is_named(kind, size, expected):
    about = {"settings": {"image_size": size, "side": {"kind": kind}}}
    about["text"] = {"reporter": {"engine": "transformers", "prompt": "Describe.", "tile": 192}}
    assert describe_run(FedMme, about, 224).setup["image size"] == expected
