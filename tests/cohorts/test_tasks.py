"""Cohorts of findings and of grades."""

import io

import numpy as np
import pandas as pd
import pytest
from cohorts import own_data
from PIL import Image
from tasks import FINDINGS, as_lists, cohort_of, patients

from fairtrial.config.errors import UserError
from fairtrial.trials.folds import fold_rows

IDS = ["image", "subject", "sex"]


def in_form(form, table):
    lists, long = table[IDS].assign(label=as_lists(table)), table.melt(IDS, FINDINGS, "finding", "label")
    return {
        "columns": (table, {"findings": FINDINGS}),
        "lists": (lists, {"findings": True}),
        "rows": (
            lists.assign(label=lists.label.str.split("|")).explode("label"),
            {"findings": True, "repeated_images": "findings"},
        ),
        "answers": (long, {"findings": True}),
        "positive answers": (
            long[(long.label == 1) | (long.finding == "Mass")],
            {"findings": True, "blank_labels": "negative"},
        ),
    }[form]


@pytest.mark.parametrize("form", ["columns", "lists", "rows", "answers", "positive answers"])
def test_every_form_of_table_gives_the_same_labels(tmp_path, form):
    table, vectors = patients()
    written, settings = in_form(form, table)
    cohort = cohort_of(tmp_path / "all", written, vectors, **settings)
    assert (cohort.task, cohort.classes) == ("findings", FINDINGS)
    assert cohort.labels.tolist() == table[FINDINGS].to_numpy().tolist()
    picked = cohort_of(tmp_path / "picked", written, vectors, **settings, positive=["pleural_effusion", "Edema"])
    assert picked.marks().to_dict("list") == table[["Pleural Effusion", "Edema"]].to_dict("list")


@pytest.mark.parametrize("form", ["columns", "answers"])
@pytest.mark.parametrize(
    ("rules", "first"), [({}, [-1, -1, -1]), ({"blank_labels": "negative", "uncertain_labels": "positive"}, [1, 0, -1])]
)
def test_unknown_and_uncertain_labels_are_masked_unless_a_rule_says_otherwise(tmp_path, form, rules, first):
    table, vectors = patients()
    table["Mass"] = ["-1", "", "unknown", *table["Mass"][3:]]
    table = table.astype(str)
    table.loc[3, FINDINGS] = "NA"
    written, settings = in_form(form, table)
    cohort = cohort_of(tmp_path, written, vectors, **settings, **rules)
    assert cohort.marks()["Mass"][:3].tolist() == first and (cohort.marks()["Edema"] >= 0).all()
    assert len(cohort.cases) == 399 and "1 cases have no known label" in own_data.shown(cohort)


@pytest.mark.parametrize(
    ("form", "change", "message"),
    [
        ("columns", {"Edema": 7}, "must say whether the finding is there"),
        ("columns", {"Edema": lambda row: 1 - row.Edema}, "repeated with other labels"),
        ("lists", {"label": "Edema|Mass|Pleural Effusion"}, "differs between the rows of one case"),
        ("answers", {"label": lambda row: 1 - row.label}, "say yes and no"),
    ],
)
def test_rows_that_conflict_are_refused(tmp_path, form, change, message):
    table, vectors = patients()
    written, settings = in_form(form, table)
    with pytest.raises(UserError, match=message):
        cohort_of(
            tmp_path,
            pd.concat([written, written.head(1).assign(**change)]),
            vectors,
            repeated_images="merge",
            **settings,
        )


def test_a_column_of_yes_and_no_is_no_list(tmp_path):
    with pytest.raises(UserError, match="says yes or no, and names no finding"):
        cohort_of(tmp_path, *patients(), findings=True, columns={"label": "Edema"})


def test_a_rare_finding_is_listed_and_left_out_and_a_note_on_one_patient_reaches_no_page(tmp_path):
    table, vectors = patients()
    labels = as_lists(table)
    labels[:30] += "|Hernia"
    labels[40] += "|seen by Dr Who"
    cohort = cohort_of(tmp_path, table[IDS].assign(label=labels), vectors, findings=True)
    assert cohort.classes == FINDINGS and cohort.labels.tolist() == table[FINDINGS].to_numpy().tolist()
    assert "Findings left out: Hernia (15 with, 185 without), 1 rarer finding." in own_data.shown(cohort)
    assert "Who" in own_data.local(cohort) and "Who" not in own_data.shown(cohort)
    assert (
        "Hernia"
        in cohort_of(tmp_path, table[IDS].assign(label=labels), vectors, findings=True, min_subjects=15).classes
    )
    with pytest.raises(UserError, match=r"every finding is too rare.*min_subjects"):
        cohort_of(tmp_path, table, vectors, findings=FINDINGS, min_subjects=190)


def test_a_finding_that_a_part_of_a_given_split_lacks_is_left_out(tmp_path):
    table, vectors = patients()
    table["split"] = np.repeat(["train", "train", "val", "test"], 100)
    table.loc[table.split == "val", "Mass"] = 0
    cohort = cohort_of(tmp_path, table, vectors, findings=FINDINGS)
    assert cohort.classes == ["Edema", "Pleural Effusion"] and "all without it: Mass" in own_data.shown(cohort)


def test_splits_and_folds_share_each_finding_out_evenly_and_part_no_subject(tmp_path):
    table, vectors = patients()
    cohort = cohort_of(tmp_path, table, vectors, findings=FINDINGS)
    subjects = cohort.cases["subject"]

    def having(rows):
        return cohort.marks().iloc[rows].groupby(subjects).max().sum().to_numpy()

    total = having(np.arange(len(subjects)))
    assert (cohort.cases.groupby("subject")["split"].nunique() == 1).all()
    assert having(np.flatnonzero(cohort.cases["split"] == "test")) == pytest.approx(total / 5, abs=1.5)
    tested = []
    for seed in range(5):
        folds = fold_rows(cohort, 5, 0.2, seed, ["sex"])
        assert sorted(np.concatenate([rows.test for rows in folds.values()])) == list(range(len(subjects)))
        for rows in (folds[fold] for fold in range(5)):
            assert sum(subjects[part].nunique() for part in (rows.train, rows.val, rows.test)) == 200
            assert having(rows.test) == pytest.approx(total / 5, abs=2.5)
            assert having(rows.val) == pytest.approx(total * 0.16, abs=2.5)
        tested.append(tuple(folds[0].test))
    assert len(set(tested)) == 5


def test_copies_of_an_image_are_one_subject_and_their_findings_are_named(tmp_path):
    own_data.write_files(raw := tmp_path / "raw", own_data.images(offset=1) | {"0.png": noise(), "1.png": noise()})
    own_data.write_table(raw, label=["A", "A|B", *["A", "B"] * 19])
    cohort = own_data.cohort_of(raw, findings=True, min_subjects=5)
    assert cohort.cases["subject"].nunique() == 39
    assert "0.png (A) and 1.png (A, B)" in own_data.local(cohort)


def noise():
    Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)).save(
        file := io.BytesIO(), "PNG"
    )
    return file.getvalue()


@pytest.mark.parametrize(
    ("names", "ordinal"),
    [
        (["0", "1", "2", "10"], True),
        (["-2", "-1", "0.5", "1"], True),
        (["R0 none", "R1 mild", "R2 moderate", "R3 severe"], True),
        (["none", "mild", "moderate", "severe"], ["None", "mild", "moderate", "severe"]),
    ],
)
def test_grades_stand_in_their_order(tmp_path, names, ordinal):
    table, vectors = patients()
    written = table[IDS].assign(label=np.array(names)[table.grade])
    cohort = cohort_of(tmp_path, written, vectors, ordinal=ordinal, cut=[names[3], names[1]])
    assert (cohort.task, cohort.classes, cohort.cuts) == ("grades", names, [names[1], names[3]])
    assert cohort.labels.tolist() == table.grade.tolist()


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        (["none", "mild", "moderate", "severe"], {"ordinal": True}, "no plain order"),
        (["-1", "0", "1", "2"], {"ordinal": True}, "or mean ungradable"),
        (["0", "0", "1", "1"], {"ordinal": True}, "three or more grades"),
        (["a", "b", "c", "d"], {"ordinal": ["a", "b", "c"]}, "each exactly once; see d"),
        ("0123", {"ordinal": True, "cut": 0}, "every case is of grade 0 or more"),
        ("0123", {"ordinal": True, "cut": 4}, "no class '4'"),
        ("0123", {"cut": 2}, "needs `ordinal`"),
        ("0123", {"ordinal": True, "positive": 2}, "give a `cut`"),
        ("0123", {"ordinal": True, "findings": True}, "does not go with `findings`"),
    ],
)
def test_doubtful_grades_and_cuts_are_refused(tmp_path, names, settings, message):
    table, vectors = patients()
    with pytest.raises(UserError, match=message):
        cohort_of(tmp_path, table[IDS].assign(label=np.array(list(names))[table.grade]), vectors, **settings)
