import io

import numpy as np
import pandas as pd
import pytest
from helpers import trial_of
from PIL import Image
from toys import ARMS, note_vectors, toy_study

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config.errors import UserError
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.thresholds import tuned_threshold
from fairtrial.storage.text_files import Vectors
from fairtrial.text import new_cases
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.external_cohort import ExternalCohort

FURTHER = {
    "classifier": {"method": "dfr"},
    "fairmoe": {"experts": {"layers": []}, "variance": {"weight": 0}},
    "skewprune": {"prune": []},
    "fedmme": {"method": "fedavg", "side": {"kind": "reports"}},
}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    generate(Phantoms(subjects=60, image_size=64, signal=5, seed=1), folder)
    return Cohort.read(folder)


@pytest.mark.parametrize("name", ARMS)
def test_the_fitted_models_are_applied_unchanged(cohort, tmp_path, monkeypatch, capsys, name):
    """The trial's own test cases, passed off as an external cohort, must get their own predictions."""
    tested, vectors = (cohort.cases.split == "test").to_numpy(), note_vectors(cohort)["notes"]
    test = ExternalCohort(
        "twin", Cohort(cohort.images[tested], cohort.cases[tested].reset_index(drop=True), cohort.card)
    )
    monkeypatch.setattr(new_cases, "vectors_for", lambda *_: Vectors(vectors.distinct, vectors.index[tested], []))
    train = Train(seeds=[0], settings=ARMS[name], arms={"a": {}, "b": FURTHER[name]})
    for _ in range(2):
        execute(
            trial_of(toy_study(name, cohort), cohort, train, external=[test]), tmp_path / "runs", tmp_path / "models"
        )
    assert "2 stored, 0 to train" in capsys.readouterr().out and not list((tmp_path / "models").iterdir())
    inside = pd.read_parquet(tmp_path / "runs/predictions.parquet").query("split == 'test'")
    outside = pd.read_parquet(tmp_path / "runs/external.parquet")
    assert outside.score.to_numpy() == pytest.approx(inside.score.to_numpy(), abs=1e-4)
    assert (
        outside[["arm", "case", "prediction"]].to_numpy().tolist()
        == inside[["arm", "case", "prediction"]].to_numpy().tolist()
    )


def test_shared_subjects_are_refused_unless_the_ids_are_the_cohorts_own(cohort, other):
    with pytest.raises(UserError, match=r"60 of its subjects .* such as subject000000"):
        ExternalCohort.of("b", other, cohort, own_ids=False)
    assert set(ExternalCohort.of("b", other, cohort, own_ids=True).cohort.cases.split) == {"test"}


@pytest.mark.parametrize("saved_anew", [False, True])
def test_a_shared_image_is_refused(cohort, other, saved_anew):
    images, cases = np.array(other.images), other.cases.copy()
    images[7] = cohort.images[3]
    if saved_anew:
        Image.fromarray(images[7]).save(file := io.BytesIO(), "JPEG", quality=98)
        images[7] = Image.open(file)
    else:
        cases.loc[7, "image_hash"] = cohort.cases.image_hash[3]
    with pytest.raises(UserError, match=r"1 of its images .*\ncase000007 is case000003"):
        ExternalCohort.of("b", Cohort(images, cases, other.card), cohort, own_ids=True)


def test_classes_are_matched_by_name(cohort, other):
    def named(*classes):
        return ExternalCohort.of(
            "b", Cohort(other.images, other.cases, other.card | {"classes": classes}), cohort, own_ids=True
        )

    assert named("Malignant", "Benign").cohort.cases.label.tolist() == (1 - other.cases.label).tolist()
    with pytest.raises(UserError, match="its classes are benign, melanoma, but the models know benign, malignant"):
        named("benign", "melanoma")


def test_a_claim_is_judged_on_its_own_cohort_with_the_internal_thresholds():
    rng = np.random.default_rng(0)

    def rows(split, signals, shift=0, **columns):
        labels = np.arange(400) % 2
        ids = {"case": [f"{split}{n}" for n in range(400)], "split": split, "label": labels.astype(str), **columns}
        scores = {
            arm: 1 / (1 + np.exp(-signal * labels - shift - rng.normal(size=400))) for arm, signal in signals.items()
        }
        return pd.concat(
            pd.DataFrame(ids | {"subject": ids["case"], "arm": arm, "score": own}) for arm, own in scores.items()
        )

    internal = pd.concat(
        [rows(split, {"a": 2, "b": 0.5}, sex=["f", "m"] * 200) for split in ("val", "test")], ignore_index=True
    )
    outside = rows("test", {"a": 0.5, "b": 2}, shift=-1, external_cohort="far", site=["x"] * 200 + ["y"] * 200)
    claims = {
        name: {"statement": name, "comparisons": [{"arm": "a", "control": "b", "metric": "auc", "cohort": cohort}]}
        for name, cohort in (("here", None), ("there", "far"))
    }
    settings = JudgeSettings(claims=claims, posthoc=["a"], resamples=200)
    found = judge(internal, settings, external=outside.reset_index(drop=True))
    assert found.claims.verdict.tolist() == ["better", "worse"]
    assert found.comparisons.query("claim != ''").condition.tolist() == ["", "on far"]
    there = found.estimates.query("condition == 'on far'")
    assert set(there.attribute) == {"", "site"}
    val = internal.query("split == 'val' and arm == 'a'")
    threshold = tuned_threshold(val.score.to_numpy(), val.label.astype(int).to_numpy())
    sensitivity = (outside.query("arm == 'a' and label == '1'").score >= threshold).mean()
    assert there.query("arm == 'a+tuned' and metric == 'tpr' and attribute == ''").value.item() == pytest.approx(
        sensitivity
    )
    with pytest.raises(UserError, match="the cohort 'far', which has no predictions"):
        judge(internal, settings)
