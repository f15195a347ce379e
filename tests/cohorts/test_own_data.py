import shutil
import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairtrial.cohorts import census
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings
from fairtrial.errors import UserError
from fairtrial.settings import parse

COUNT = 20


@pytest.fixture
def raw(tmp_path):
    """Image n is grey level n, so a cohort shows which file each row got."""
    (folder := tmp_path / "raw/my scans").mkdir(parents=True)
    for n in range(COUNT):
        Image.new("L", (8, 8), n).save(folder / unicodedata.normalize("NFD", f"é{n:02d}.png"))
    return folder.parent


@pytest.fixture
def table():
    n = np.arange(COUNT)
    columns = {"image": [f"my scans/é{i:02d}.png" for i in n], "label": np.where(n // 2 % 2, "yes", "no")}
    columns |= {"subject": [f"{i // 2:03d}" for i in n], "sex": np.where(n < 10, "female", "male"), "age": n * 5}
    return pd.DataFrame(columns).astype(str)


@pytest.fixture
def read(raw):
    def read(table=None, csv=None, **settings):
        if table is not None:
            table.to_csv(raw / "manifest.csv", index=False, **csv or {})
            settings = {"reader": "manifest", "attributes": ["Sex"], "bins": {"age": [50]}, **settings}
        prepare(parse(CohortSettings, {"dataset": "raw", "size": 4, **settings}, "test"), raw, raw.parent / "out")
        cohort = Cohort.read(raw.parent / "out")
        return Cohort(np.array(cohort.images), cohort.cases, cohort.card)

    return read


def test_a_manifest_is_read(read, table):
    cohort = read(table.assign(text="a note", site="north"), attributes=["sex", "site"])
    cases = cohort.cases
    assert cohort.classes == ["no", "yes"] and cohort.images[:, 0, 0, 0].tolist() == list(range(COUNT))
    assert cases.label.tolist() == [0, 0, 1, 1] * 5 and cases.subject[14] == "007"
    assert cases.age.tolist() == ["under 50"] * 10 + ["50 and over"] * 10
    assert set(cases.note) == {"a note"} and set(cases.site) == {"north"}
    assert cases.groupby("subject").split.nunique().max() == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda t, raw: t.assign(image=t.image.str.replace("/", "\\")),
        lambda t, raw: t.assign(image="./" + t.image.str.upper()),
        lambda t, raw: t.assign(image=t.image.str.removesuffix(".png")),
        lambda t, raw: t.assign(image=f"{raw}/" + t.image),
        lambda t, raw: t.assign(label=t.label.mask(t.index == 2, " YES"), sex=t.sex.mask(t.index == 0, "Female ")),
        lambda t, raw: t.assign(label=t.label.mask(t.index == 2, "yes."), sex=t.sex.mask(t.index == 0, "female.")),
        lambda t, raw: t.assign(age=t.age + ",0").rename(columns=str.title),
    ],
)
def test_spellings_give_the_same_cohort(read, table, raw, change):
    clean, messy = read(table), read(change(table, raw), {"sep": ";", "encoding": "cp1252"})
    pd.testing.assert_frame_equal(messy.cases.drop(columns="case"), clean.cases.drop(columns="case"))


def test_a_zipped_copy_gives_the_same_cohort(read, table, raw):
    clean = read(table)
    shutil.make_archive(raw / "scans", "zip", raw, "my scans")
    shutil.rmtree(raw / "my scans")
    pd.testing.assert_frame_equal(read(table).cases, clean.cases)


def test_every_problem_is_listed_at_once_with_its_row(read, table, raw):
    Image.new("L", (8, 8)).save(raw.parent / "outside.png")
    table.loc[[0, 1, 2], "image"] = "../outside.png", "absent.png", table.image[3]
    table.loc[4, "label"], table.loc[5, "age"] = "", "old"
    next(raw.glob("*/*19.png")).write_bytes(b"broken")
    with pytest.raises(UserError) as error:
        read(table.rename(columns={"subject": "Patient ID"}))
    for part in (
        "names no file in the data set's folder (`missing_images: skip` leaves such rows out): rows 2 ('../outside",
        "lists an image more than once: rows 4",
        "column 'label' has no class: row 6",
        "not a number: row 7 ('old')",
        "set `columns: {subject: patient_id}`",
        "manifest.csv, row 21: ",
        "unreadable_images: skip",
    ):
        assert part in str(error.value)


def test_skipped_images_are_counted_by_group(read, table, raw):
    next(raw.glob("*/*03.png")).write_bytes(b"broken")
    cohort = read(table, unreadable_images="skip")
    assert cohort.images[:, 0, 0, 0].tolist() == [n for n in range(COUNT) if n != 3] and len(cohort.cases) == 19
    assert "Skipped by sex: female 1 of 10, male 0 of 10." in cohort.card["remarks"]


def test_the_positive_class_is_never_guessed(read, table):
    table["label"] = table.label.map({"yes": "abnormal", "no": "normal"})
    with pytest.raises(UserError, match="which of abnormal and normal is the finding"):
        read(table)
    assert read(table, positive="Abnormal").classes == ["normal", "abnormal"]


def test_a_given_split_is_kept_and_its_leaks_are_shown(read, table, raw):
    shutil.copy(next(raw.glob("*/*00.png")), next(raw.glob("*/*19.png")))
    cohort = read(table.assign(split=["Training"] * 13 + ["Valid"] * 3 + ["test"] * 4))
    assert cohort.cases.split.tolist() == ["train"] * 13 + ["val"] * 3 + ["test"] * 4
    said = " ".join([*cohort.card["remarks"], *census.concerns(cohort)])
    assert "1 of 3 val cases share a subject" in said and "2 of 4 test cases share a subject" in said
    assert "1 of them in more than one split" in said and "judge by sex: female with no (0)" in said


@pytest.mark.parametrize("splits", [[""], ["train", "train", "Validation", "test"]])
def test_a_folder_per_class(read, raw, splits):
    for n, file in enumerate(sorted(raw.glob("*/*.png"))):
        (folder := raw / "set" / splits[n // 2 % len(splits)] / ("sick" if n % 2 else "well")).mkdir(0o777, True, True)
        file.rename(folder / file.name)
    cohort = read(reader="folders", positive="sick")
    levels = cohort.images[:, 0, 0, 0]
    assert cohort.classes == ["well", "sick"] and (cohort.cases.label == levels % 2).all()
    assert len(splits) == 1 or ((cohort.cases.split == "test") == (levels // 2 % 4 == 3)).all()
