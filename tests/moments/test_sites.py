"""`site`, `combine` and `predict` with sums."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fairtrial
from PIL import Image
from safetensors.numpy import load_file
from toys import FROZEN

from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.storage.model_files import read_model, save_model, save_site_file

RECIPE = {
    "classes": ["benign", "malignant"],
    "image_size": 32,
    "settings": {"method": "moments", "model": FROZEN["model"], "min_cell": 1},
}
BY_TONE = {"attribute": "tone"}


@pytest.fixture
def table(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = cohort.cases[["subject", "tone"]].assign(
        image=cohort.cases.case + ".png", label=np.array(cohort.classes)[cohort.cases.label]
    )
    for name, image in zip(table.image, cohort.images, strict=True):
        Image.fromarray(np.array(image)).save(name)
    table[90:][["image", "label"]].to_csv("new.csv", index=False)
    return table[:90]


def site(name, rows, *flags, **change):
    rows.to_csv(f"{name}.csv", index=False)
    Path(f"{name}.yaml").write_text(json.dumps(merge(RECIPE, change)))
    return fairtrial("site", f"{name}.csv", "--recipe", f"{name}.yaml", "--out", name, *flags)


def predicted(model):
    fairtrial("predict", model, "new.csv", "--force")
    return pd.read_csv("predictions.csv")


def test_the_shortest_recipe_serves_sites_of_one_class(table):
    Path("recipe.yaml").write_text(
        "classes: [benign, malignant]\nimage_size: 28\nsettings: {method: moments, model: facebook/dinov2-small}\n"
    )
    for label, rows in table.groupby("label"):
        rows.to_csv(f"{label}.csv", index=False)
        assert "Sums are not private" in fairtrial("site", f"{label}.csv", "--recipe", "recipe.yaml", "--out", label)
    with pytest.raises(UserError, match="fewer than two classes"):
        predicted("benign")
    assert "the sums of 2 sites" in fairtrial("combine", "benign", "malignant", "--out", "both")
    assert (predicted("both").prediction == pd.read_csv("new.csv").label).mean() > 0.7
    assert len(read_model(Path("both"))[0]["revision"]) == 40
    assert not [word for word in (b"case0", b"subject0", str(Path.cwd()).encode()) if word in Path("both").read_bytes()]


@pytest.mark.parametrize("change", [{}, BY_TONE, BY_TONE | {"settings": {"moments": {"random_features": 30}}}])
def test_sites_join_in_any_order_and_withdraw(table, change):
    darker, rest = table[table.tone == "darker"][:12], table.drop(table[table.tone == "darker"][:12].index)
    parts = {"a": darker.assign(tone="Darker"), "b": rest[:40], "c": rest[40:], "all": table, "rest": rest}
    for name, rows in parts.items():
        site(name, rows, **change)
    fairtrial("combine", "c", "b", "--out", "cb")
    fairtrial("combine", "a", "cb", "--out", "acb")
    for joint, pooled in (("acb", "all"), ("cb", "rest")):
        np.testing.assert_allclose(predicted(joint).score_malignant, predicted(pooled).score_malignant, atol=1e-4)


def test_an_attribute_changes_the_head_and_is_not_needed_to_predict(table):
    site("plain", table, settings={"moments": {"balance": "class"}})
    site("cell", table, **BY_TONE)
    assert (predicted("plain").score_malignant - predicted("cell").score_malignant).abs().max() > 0.01


def test_a_small_cell_is_in_no_sum_and_its_group_is_not_named(table):
    rare = table.subject.isin(table.subject[table.label == "benign"].unique()[:4]) & (table.label == "benign")
    guarded = BY_TONE | {"settings": {"min_cell": 5}}
    said = site("with", table.assign(tone=np.where(rare, "albinism", "usual")), **guarded)
    assert f"benign, tone albinism has under 5 subjects, so its {rare.sum()} images will be left out" in said
    site("without", table[~rare].assign(tone="usual"), **guarded)
    for name, array in load_file("without").items():
        np.testing.assert_array_equal(load_file("with")[name], array)
    assert b"albinism" not in Path("with").read_bytes()
    with pytest.raises(UserError, match="nothing to share"):
        site("few", table[:4], **guarded)


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"settings": {"model": {"model": "test_convnext"}}}, "encoder"),
        ({"image_size": 64}, "image size"),
        ({"classes": ["malignant", "benign"]}, "classes"),
        ({"attribute": "shade"}, "attribute"),
        ({"groups": ["darker", "lighter", "middle"]}, "groups"),
        ({"settings": {"moments": {"shrinkage": 0.5}}}, "moments"),
    ],
)
def test_files_that_differ_are_refused(table, change, what):
    shared = BY_TONE | {"groups": ["darker", "lighter"] if "groups" in change else []}
    site("a", table[:40], **shared)
    site("b", table[40:].assign(shade=table.tone), **merge(shared, change))
    with pytest.raises(UserError, match=f"disagree on {what}"):
        fairtrial("combine", "a", "b", "--out", "both")
    assert not Path("both").exists()


def test_other_spellings_revisions_and_methods_are_refused(table):
    site("a", table[:40], **BY_TONE)
    site("spelt", table[40:].replace({"darker": "D", "lighter": "L"}), **BY_TONE)
    site("b", table[40:], **BY_TONE)
    card, sums = read_model(Path("b"))
    save_site_file(Path("later"), card | {"revision": "0" * 40}, sums)
    site("voter", table[:8], settings={"method": "vote", "backbone": {"width": 0.125}, "train": {"epochs": 1}})
    for other, what in (("spelt", "groups"), ("later", "revision"), ("voter", "method")):
        with pytest.raises(UserError, match=f"disagree on {what}"):
            fairtrial("combine", "a", other, "--out", "both")


def test_a_site_cannot_count_twice(table):
    site("a", table[:40], "--name", "North")
    site("again", table[:40][::-1])
    site("grown", table[:42], "--name", "north")
    site("b", table[50:])
    fairtrial("combine", "a", "b", "--out", "both")
    for repeat in ("a", "again", "grown"):
        with pytest.raises(UserError, match=f"{repeat} repeats a site of both"):
            fairtrial("combine", "both", repeat, "--out", "twice")


def test_a_damaged_file_is_refused_by_name(table):
    site("a", table[:40])
    site("b", table[40:])
    whole, (card, sums) = Path("b").read_bytes(), read_model(Path("b"))
    Path("flipped").write_bytes(whole[:-16] + bytes([whole[-16] ^ 1]) + whole[-15:])
    Path("cut").write_bytes(whole[:-100])
    save_model(Path("relabelled"), card | {"classes": card["classes"][::-1]}, sums)
    save_site_file(Path("nan"), card, sums | {"gram": sums["gram"] * np.nan})
    for name, cause in {
        "flipped": " is damaged",
        "relabelled": " is damaged",
        "cut": " is not a",
        "nan": ".*not finite",
    }.items():
        for command in (["combine", "a", name], ["predict", name, "new.csv"]):
            with pytest.raises(UserError, match=name + cause):
                fairtrial(*command, "--out", "out")


def test_numbers_need_bins_and_groups_must_be_listed_ones(table):
    aged = table.assign(age=np.arange(len(table)) + 0.5)
    with pytest.raises(UserError, match="`bins`"):
        site("a", aged, attribute="age")
    site("a", aged, attribute="age", bins=[60])
    card, sums = read_model(Path("a"))
    assert dict(zip(card["groups"], sums["counts"].sum(0), strict=False)) == {"under 60": 60, "60 and over": 30}
    with pytest.raises(UserError, match="'lighter' is none of the recipe's groups"):
        site("b", table, groups=["darker", "fair"], **BY_TONE)
