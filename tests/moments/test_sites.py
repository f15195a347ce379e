"""`site`, `combine` and `predict` with sums."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, fairtrial
from PIL import Image
from safetensors.numpy import load_file
from toys import FROZEN

from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.federation import exposure, repeats
from fairtrial.storage.model_files import read_model, save_model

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


def site(name, rows, *flags, trusted=True, **change):
    flags += ("--trusted",) * trusted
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
        said = fairtrial("site", f"{label}.csv", "--recipe", "recipe.yaml", "--out", label, "--trusted")
        assert "Sums are not private" in said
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
    save_model(Path("later"), card | {"revision": "0" * 40}, sums)
    site("voter", table[:8], settings={"method": "vote", "backbone": {"width": 0.125}, "train": {"epochs": 1}})
    for other, what in (("spelt", "groups"), ("later", "revision"), ("voter", "method")):
        with pytest.raises(UserError, match=f"disagree on {what}"):
            fairtrial("combine", "a", other, "--out", "both")


def test_a_site_cannot_count_twice(table):
    site("a", table[:40], "--name", "North")
    site("again", table[:40][::-1])
    site("grown", table[:42], "--name", "north")
    site("unnamed", table[:42])
    site("partly", table[30:50])
    site("renewed", table[42:50], "--name", "NORTH")
    site("b", table[50:])
    fairtrial("combine", "a", "b", "--out", "both")
    for repeat in ("a", "again", "grown", "unnamed", "partly", "renewed"):
        with pytest.raises(UserError, match=f"{repeat} repeats a site of both"):
            fairtrial("combine", "both", repeat, "--out", "twice")


def test_a_damaged_file_is_refused_by_name(table):
    site("a", table[:40])
    site("b", table[40:])
    whole, (card, sums) = Path("b").read_bytes(), read_model(Path("b"))
    Path("flipped").write_bytes(whole[:-16] + bytes([whole[-16] ^ 1]) + whole[-15:])
    Path("cut").write_bytes(whole[:-100])
    Path("relabelled").write_bytes(whole.replace(b"benign", b"benigm"))
    save_model(Path("nan"), card, sums | {"gram": sums["gram"] * np.nan})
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


NARROW = {"settings": {"moments": {"random_features": 3}}}


def test_sums_that_give_images_away_need_trust_which_no_recipe_can_grant(table):
    own = table.drop(columns="subject")
    for rows, change, message in (
        (own, {}, r"features need [\d,]+ subjects, and there are 90.*--trusted"),
        (own[:29], NARROW, "3 features need 30 subjects, and there are 29"),
        (own.assign(patient_id=np.arange(90) // 5), NARROW, "need 30 subjects, and there are 18"),
        (own.assign(tone=["rare", *["usual"] * 89]), NARROW | BY_TONE, "3 subjects in each cell, and .*rare has 1"),
    ):
        with pytest.raises(UserError, match=message):
            site("a", rows, trusted=False, **change)
        assert not Path("a").exists() and not list(Path().glob(".draft-*"))
    Path("a.yaml").write_text(json.dumps(RECIPE | {"trusted": True}))
    with pytest.raises(UserError, match="each site passes --trusted"):
        fairtrial("site", "a.csv", "--recipe", "a.yaml", "--out", "a")
    site("a", own, trusted=False, **NARROW)
    site("b", own, **NARROW)
    np.testing.assert_array_equal(load_file("a")["gram"], load_file("b")["gram"])


def test_copies_of_an_image_are_one_subject_of_a_site(table):
    own = table[:20].drop(columns="subject")
    for name in own.image:
        Image.open(name).save(f"{name}.bmp")
    with pytest.raises(UserError, match="need 30 subjects, and there are 20"):
        site("a", pd.concat([own, own.assign(image=own.image + ".bmp")]), trusted=False, **NARROW)


def test_an_image_with_a_feature_of_its_own_is_recognised_in_any_crowd():
    features, hashes = np.random.default_rng(0).normal(size=(1000, 4)) * [1, 1, 1, 0], pd.Series(range(1000))
    exposure.require_none_alone(features.T @ features, [features], hashes)
    features[:2], hashes[1] = 1, hashes[0]  # with a copy
    with pytest.raises(UserError, match="the features of 1 are unlike"):
        exposure.require_none_alone(features.T @ features, [features], hashes)


def test_a_sketch_tells_an_overlap_and_hides_single_images():
    def card(start, count, trusted=False):
        return {"sites": [repeats.site_entry(None, map(str, range(start, start + count)), trusted=trusted)]}

    apart = [card(start, 2000) for start in range(0, 20_000, 2000)] + [card(-20, 10), card(-10, 10, trusted=True)]
    repeats.require_each_once([Path("site")] * len(apart), apart, "count")
    with pytest.raises(UserError, match=r"about [45]\d% of their images"):
        repeats.require_each_once([Path("a"), Path("b")], [apart[0], card(1000, 2000, trusted=True)], "count")
    sketch = np.array(apart[0]["sites"][0]["sketch"])
    inside, outside = np.reshape([repeats.sketch([str(n)], len(sketch)) @ sketch for n in range(4000)], (2, -1))
    assert (inside[:, None] > outside).mean() < 0.62


@pytest.mark.parametrize("old", ["site", "site_sums"])
def test_a_file_of_an_earlier_release_joins_once_the_recipe_has_what_the_error_says(table, old):
    release = ROOT / "tests/released/0415a13"
    Path("weights").symlink_to(release / "weights")
    table.assign(age=np.arange(90)).to_csv("site.csv", index=False)
    Path("recipe.yaml").write_text(recipe := (release / f"{old.replace('site', 'recipe')}.yaml").read_text())
    fairtrial("site", "site.csv", "--recipe", "recipe.yaml", "--out", "new", "--trusted")
    with pytest.raises(UserError, match=r"disagree on fit.*Make new again.*\nfit: .crop.") as error:
        fairtrial("combine", "new", release / f"{old}.safetensors", "--out", "both")
    Path("recipe.yaml").write_text(recipe + str(error.value).partition("\n")[2])
    fairtrial("site", "site.csv", "--recipe", "recipe.yaml", "--out", "again", "--trusted")
    fairtrial("combine", "again", release / f"{old}.safetensors", "--out", "both")
    assert read_model(Path("both"))[0]["fit"] == "crop" and len(predicted("both")) == 30
    if old == "site_sums":
        cards = [read_model(path)[0] for path in (release / f"{old}.safetensors", Path("both"))]
        assert [card["settings"]["moments"]["calibrate"] for card in cards] == [False, True]
