import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms


@pytest.mark.parametrize("bias", [0, 0.6])
def test_the_planted_gap_has_its_stated_size(tmp_path, bias):
    generate(Phantoms(subjects=3000, cases_per_subject=1, image_size=16, bias=bias), tmp_path)
    cohort = Cohort.read(tmp_path)
    cases = cohort.cases.assign(redness=cohort.images[:, 7:9, 7:9].mean((1, 2)) @ [24, -9, 4])
    for group, signal in (("lighter", 2.5), ("darker", 2.5 * (1 - bias))):
        own = cases[cases.tone == group]
        assert roc_auc_score(own.label, own.redness) == pytest.approx(norm.cdf(signal / np.sqrt(2)), abs=0.03)
    visible = roc_auc_score(cases.tone == "lighter", cohort.images[:, 0, 0].sum(1))
    assert visible == pytest.approx(1 if bias else 0.5, abs=0.04)


def test_splits_are_stratified_and_cut_no_subject(cohort):
    assert cohort.cases.groupby("subject").split.nunique().max() == 1
    assert cohort.cases.groupby(["split", "label"]).size().to_dict() == {
        (split, label): count for split, count in (("train", 30), ("val", 14), ("test", 16)) for label in (0, 1)
    }
