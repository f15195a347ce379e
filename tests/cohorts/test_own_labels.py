"""Labels mean what they say."""

import numpy as np
import openpyxl
import pytest
from cohorts.own_data import ROWS, cohort_of, images, local, png, shown, write_files, write_table

from fairtrial.cohorts.readers import medmnist
from fairtrial.config.errors import UserError
from fairtrial.project.survey import Headers, survey

HEADERS = Headers("image", "label", None, [])


@pytest.fixture
def raw(tmp_path):
    write_files(tmp_path / "raw", images())
    return tmp_path / "raw"


@pytest.mark.parametrize("word", ["unknown", "NA", "n/a", "Not reported", "?"])
@pytest.mark.parametrize("settings", [{}, {"positive": "flu"}])
def test_an_unknown_label_needs_a_rule(raw, word, settings):
    write_table(raw, label=["flu", "cold", "well", word] * 10)
    with pytest.raises(UserError, match="`blank_labels` can be negative, skip or class"):
        cohort_of(raw, **settings)
    assert cohort_of(raw, blank_labels="skip", **settings).cases.level.tolist() == [n for n in ROWS if n % 4 < 3]


def test_unknown_can_be_a_class_but_not_a_negative_one(raw):
    write_table(raw, label=["flu", "cold", "well", "unknown"] * 10)
    assert cohort_of(raw, blank_labels="class").classes == ["cold", "flu", "unknown", "well"]
    merged = [{"name": "a", "of": ["unknown", "well"]}, {"name": "b", "of": ["flu", "cold"]}]
    assert cohort_of(raw, classes=merged).cases.label.tolist() == [1, 1, 0, 0] * 10
    with pytest.raises(UserError, match="'unknown' cannot be a class"):
        cohort_of(raw, blank_labels="class", positive="flu")


def test_a_rule_for_blanks_makes_no_unknown_label_negative(raw):
    write_table(raw, label=["1", "0", "", "unknown"] * 10)
    assert cohort_of(raw, blank_labels="negative").cases.label.tolist() == [1, 0, 0] * 10


def test_a_folder_of_unknown_images_needs_a_rule(tmp_path):
    write_files(raw := tmp_path / "raw", {f"{['flu', 'well', 'Unknown'][n % 3]}/{n}.png": png(n) for n in ROWS})
    with pytest.raises(UserError, match="folder 'Unknown' has no class"):
        cohort_of(raw, reader="folders", positive="flu")
    assert cohort_of(raw, reader="folders", positive="flu", blank_labels="skip").classes == ["well", "flu"]


@pytest.mark.parametrize("finding", ["1", "2"])
def test_minus_one_is_no_negative_without_a_rule(raw, finding):
    write_table(raw, label=[finding, "0", "-1", "0"] * 10)
    with pytest.raises(UserError, match="`uncertain_labels`"):
        cohort_of(raw, positive=finding)
    assert cohort_of(raw, positive=finding, uncertain_labels="positive").cases.label.tolist() == [1, 0, 1, 0] * 10


@pytest.mark.parametrize("both", ["flu, cold", "['cold', 'flu']", "cold;flu", "cold+flu", "flu and cold", "{cold,flu}"])
def test_a_list_holds_its_findings(raw, both):
    write_table(raw, label=["flu", both, "cold", "well"] * 10)
    assert cohort_of(raw, positive="flu").cases.label.tolist() == [1, 1, 0, 0] * 10


@pytest.mark.parametrize("stray", ["flu?", "**flu**", "<b>flu</b>", "possible flu", "flu (mild)"])
def test_a_stray_spelling_of_the_finding_is_no_negative(raw, stray):
    write_table(raw, label=[stray, "no flu", "reflux", "well", *["flu", "well"] * 18])
    with pytest.raises(UserError, match="names the finding, but would count as negative"):
        cohort_of(raw, positive="flu")
    assert cohort_of(raw, positive=["flu", stray]).cases.label.tolist() == [1, 0, 0, 0, *[1, 0] * 18]


def test_a_row_that_the_table_of_labels_lacks_is_no_negative(raw):
    write_table(raw, study=[990 + n for n in ROWS])
    (raw / "labels.csv").write_text("study;flu\n" + "".join(f"{990 + n:,};{n % 2 or ''}\n" for n in ROWS[4:]))
    join = [{"file": "labels.csv", "key": ["study"]}]
    cases = cohort_of(raw, columns={"label": "flu"}, join=join, blank_labels="negative").cases
    assert cases.level.tolist() == list(ROWS[4:]) and cases.label.tolist() == [0, 1] * 18


def test_a_list_is_one_class_in_any_order(raw):
    write_table(raw, label=["flu", "flu, cold", "cold, flu", "well"] * 10)
    assert cohort_of(raw).cases.label.tolist() == [1, 0, 0, 2] * 10


@pytest.mark.parametrize("positive", [[2, 3, 4], "2,3,4"])
def test_several_classes_are_positive_together(raw, positive):
    write_table(raw, label=[n % 5 for n in ROWS])
    cohort = cohort_of(raw, positive=positive)
    assert cohort.cases.label.tolist() == [0, 0, 1, 1, 1] * 8 and cohort.classes[1] == "2 or 3 or 4"


def test_the_rest_is_named_without_free_text(raw):
    write_table(raw, label=[*["flu", "cold, mild", "well"] * 13, "Mr Smith is fine"])
    cohort = cohort_of(raw, positive="flu")
    assert "'cold, mild', 'well' and 1 rare" in shown(cohort) and "Smith" not in shown(cohort)
    assert "Smith" in local(cohort)


def test_an_image_may_have_a_row_for_each_finding(raw):
    rows = [(n, name) for n in ROWS for name in [["No finding"], ["Mass", "Edema"], ["Mass", "Nodule"]][n % 3]]
    table = write_table(raw, image=[n for n, _ in rows], label=[name for _, name in rows])
    expected = [int(n % 3 == 1) for n in ROWS]
    found = survey(table, HEADERS, ["Edema"])
    assert (found.cases.label == "Edema").tolist() == expected
    assert cohort_of(raw, **found.settings).cases.label.tolist() == expected
    with pytest.raises(UserError, match=r"differs between the rows of one image .*repeated_images: findings"):
        cohort_of(raw, positive="Edema", repeated_images="merge")


@pytest.mark.parametrize("labels", [["flu", "well"], ["1", "2", "3"], ["flu", "cold", "normal"]])
def test_readers_who_disagree_are_no_findings(raw, labels):
    table = write_table(raw, image=[n // 2 for n in ROWS], label=[labels[n % len(labels)] for n in ROWS])
    with pytest.raises(UserError, match="differs between the rows of one image"):
        survey(table, HEADERS, labels[:1])


def test_merged_cells_hold_for_all_their_rows(raw):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["image", "patient_id", "label"])
    for n in ROWS:
        sheet.append([f"{n}.png", f"P{n // 2}", 1 if n // 2 % 2 else None])
    for row in range(2, 42, 2):
        for column in "BC":
            sheet.merge_cells(f"{column}{row}:{column}{row + 1}")
    book.save(raw / "labels.xlsx")
    cases = cohort_of(raw, file="labels.xlsx", blank_labels="negative").cases
    assert cases.label.tolist() == [0, 0, 1, 1] * 10 and cases.subject.nunique() == 20


def test_every_medmnist_set_of_two_classes_has_its_finding():
    sets = {name: info for name, info in medmnist._catalogue().items() if "3d" not in name and len(info["label"]) == 2}
    assert sets.keys() == medmnist.FINDINGS.keys()


@pytest.mark.parametrize(
    ("name", "positive", "finding", "expected"),
    [
        ("breastmnist", None, "malignant", [1, 0]),
        ("breastmnist", "normal, benign", "normal, benign", [0, 1]),
        ("pneumoniamnist", None, "pneumonia", [0, 1]),
        ("retinamnist", [1, 2], "1 or 2", [0, 1]),
    ],
)
def test_medmnists_finding_is_positive(raw, name, positive, finding, expected):
    arrays = {}
    for start, split in ((0, "train"), (2, "val"), (4, "test")):
        arrays[f"{split}_images"] = np.stack([np.full((28, 28), start + n, np.uint8) for n in (0, 1)])
        arrays[f"{split}_labels"] = np.array([[0], [1]])
    np.savez(raw / f"{name}.npz", **arrays)
    cohort = cohort_of(raw, reader="medmnist", name=name, positive=positive)
    assert cohort.classes[1] == finding and cohort.cases.label.tolist() == expected * 3
