import pytest
from evaluation.samples import claim

from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.evaluation.settings import JudgeSettings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"metrics": ["es-auc"]}, "did you mean 'es_auc'"),
        ({"compare": ["new"]}, "expected ARM:CONTROL"),
        ({"bins": {"age": [60, 40]}}, "rising numbers"),
        ({"contrasts": {"sex": ["male", "Male"]}}, "two different groups"),
        ({"claims": {"c": claim()}}, "at least 1 item"),
        ({"claims": {"c": claim({"metric": "auc", "margin": 2})}}, "less than 1"),
        ({"claims": {"c": claim({"metric": "auc", "group": "male"})}}, "exactly one attribute"),
        ({"claims": {"c": claim({"metric": "eod", "attribute": "sex", "group": "male"})}}, "takes no group"),
    ],
)
def test_mistakes_are_rejected_when_parsed(values, message):
    with pytest.raises(UserError, match=message):
        parse(JudgeSettings, values, "judge")


def test_check_names_unknown_arms_and_conditions():
    comparison = {"metric": "auc", "control": "old+tuned", "condition": "vit"}
    settings = JudgeSettings(posthoc=["old"], claims={"c": claim(comparison)})
    settings.check(["new", "old"], ["vit"])
    with pytest.raises(UserError, match=r"unknown arm 'new' \(did you mean 'newer'"):
        settings.check(["newer", "old"], ["vit"])
    with pytest.raises(UserError, match="unknown condition 'vit'"):
        settings.check(["new", "old"], ["vgg"])


def test_columns_include_the_parts_of_intersections():
    claims = {"c": claim({"metric": "eod", "attribute": "race"})}
    settings = JudgeSettings(attributes=["sex x site"], bins={"age": [60]}, claims=claims)
    assert settings.columns() == {"sex", "site", "age", "race"}
