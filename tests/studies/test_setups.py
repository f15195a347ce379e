"""In every study, a verdict warns of arms that differ in more than their method."""

import pytest
from evaluation.samples import claim, judged, row, trial
from toys import ARMS, VIT

from fairtrial.config.merging import merge
from fairtrial.config.settings import parse
from fairtrial.studies.registry import arm_class
from fairtrial.training.description import describe_run

LONGER = {"train": {"epochs": 30}}


@pytest.mark.parametrize(
    ("study", "change", "named"),
    [
        ("classifier", LONGER, "budget (30 epochs in batches of 20 against 3 epochs in batches of 20)"),
        ("classifier", {"method": "balance_cells"}, None),
        ("fairmoe", LONGER, "budget (30 epochs"),
        ("fairmoe", {"backbone": {"clip": "ViT-L-14"}}, "model (CLIP ViT-L-14"),
        ("fairmoe", {"variance": {"weight": 0}}, None),
        ("skewprune", LONGER, "training (30 epochs"),
        ("skewprune", {"network": VIT, "prune": ["heads"]}, "model (a vision transformer"),
        ("skewprune", {"rule": "random"}, None),
        ("fedmme", LONGER, "budget (30 epochs"),
        ("fedmme", {"backbone": {"width": 0.5}}, "model (resnet10t at width 0.5, trained against resnet10t at width"),
        ("fedmme", {"method": "fedavg"}, None),
    ],
)
def test_another_model_or_budget_is_named_and_another_method_is_not(study, change, named):
    kind, setups = arm_class(study), {}
    for arm, settings in {"new": merge(ARMS[study], change, kind), "old": ARMS[study]}.items():
        about = {"settings": parse(kind, settings, arm).model_dump(mode="json"), "backbone_used": True}
        setups[arm] = describe_run(kind, about, 64).setup
    claims = {"claims": {"c": claim({"metric": "auc"})}, "resamples": 100}
    found = judged(trial({"new": 2, "old": 1}, cases=100), claims, setups={"": setups})
    warnings = row(found.comparisons, claim="c").warnings
    assert f"more than their method: {named}" in warnings if named else "more than their method" not in warnings
