import shutil
import unicodedata

import numpy as np
import pandas as pd
import pytest
from cohorts.test_images import dicom
from PIL import Image

from fairtrial.cohorts.cohort import COPY_OF, Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.reporting import data_card
from fairtrial.reporting.contact_sheet import write_sheet

COUNT = 20
NAMES = ["case", COPY_OF]  # as the table spells them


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
        parsed = parse(CohortSettings, {"dataset": "raw", "image_size": 4, **settings}, "test")
        prepare(parsed, Folder(raw), raw.parent / "out")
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
    pd.testing.assert_frame_equal(messy.cases.drop(columns=NAMES), clean.cases.drop(columns=NAMES))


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
        read(table.assign(data_split="train"))
    for part in (
        "names no file in the data set's folder (`missing_images: skip` leaves such rows out): rows 2 ('../outside",
        "lists an image more than once (`repeated_images: merge` makes one case of rows that agree): rows 4",
        "column 'label' has no class (`blank_labels` can be negative or skip): row 6",
        "not a number: row 7 ('old')",
        "set `columns: {split: data_split}`",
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


def test_a_table_of_test_rows_alone_says_how_to_read_it(read, table):
    with pytest.raises(UserError, match=r"no row's split is train.*columns: \{split: null\}"):
        read(table.assign(split="test"))
    assert len(read(table.assign(split="test"), columns={"split": None}).cases) == len(table)


def test_a_given_split_is_kept_and_its_leaks_are_shown(read, table, raw):
    Image.radial_gradient("L").save(next(raw.glob("*/*00.png")))  # a flat image is no copy
    shutil.copy(next(raw.glob("*/*00.png")), next(raw.glob("*/*19.png")))
    cohort = read(table.assign(split=["Training"] * 13 + ["Valid"] * 3 + ["test"] * 4), parted_subjects="keep")
    assert cohort.cases.split.tolist() == ["train"] * 13 + ["val"] * 3 + ["test"] * 4
    said = " ".join([*cohort.card["remarks"], *data_card.concerns(cohort)])
    assert "1 of 3 val cases share a subject" in said and "2 of 4 test cases share a subject" in said
    assert "1 of them are in more than one split" in said and "judge by sex: female with no (0)" in said


@pytest.mark.parametrize("splits", [[""], ["train", "train", "Validation", "test"]])
def test_a_folder_per_class(read, raw, splits):
    for n, file in enumerate(sorted(raw.glob("*/*.png"))):
        (folder := raw / "set" / splits[n // 2 % len(splits)] / ("sick" if n % 2 else "well")).mkdir(0o777, True, True)
        file.rename(folder / file.name)
    cohort = read(reader="folders", positive="sick")
    levels = cohort.images[:, 0, 0, 0]
    assert cohort.classes == ["well", "sick"] and (cohort.cases.label == levels % 2).all()
    assert len(splits) == 1 or ((cohort.cases.split == "test") == (levels // 2 % 4 == 3)).all()


def said(cohort):
    return " ".join(cohort.card["remarks"] + cohort.card["local_remarks"])


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(image="Data-v1/" + t.image),
        lambda t: t.assign(image=t.image.str.removeprefix("my scans/")),
        lambda t: t.assign(age=t.age.str.zfill(3) + "Y"),
        lambda t: t.assign(age=t.age.replace({"95": "90+", "90": "> 89", "0": "006M", "5": "010D"})),
    ],
)
def test_paths_and_ages_as_data_sets_ship_them(read, table, change):
    pd.testing.assert_frame_equal(read(change(table)).cases.drop(columns=NAMES), read(table).cases.drop(columns=NAMES))


@pytest.mark.parametrize("spelling", ["{}", "{}.0"])
def test_numeric_ids_find_their_files_after_a_spreadsheet(read, table, raw, spelling):
    for n, file in enumerate(sorted(raw.glob("*/*.png"))):
        file.rename(raw / f"{n:06d}.png")
    cohort = read(table.assign(image=[spelling.format(n) for n in range(COUNT)]))
    assert cohort.images[:, 0, 0, 0].tolist() == cohort.cases.case.astype(float).tolist()


def test_a_path_never_finds_a_file_of_another_folder(read, table):
    table.loc[0, "image"] = "test/é00.png"
    assert len(read(table, missing_images="skip").cases) == COUNT - 1


def test_doubtful_cells_get_a_remark_and_ambiguous_ones_are_refused(read, table):
    table.loc[[0, 1], "age"], table.loc[2, "sex"], table.loc[[4, 5, 6, 7], "subject"] = ["414", "n/a"], "NA", "Unknown"
    cohort = read(table)
    assert cohort.cases.age[:2].tolist() == ["", ""] and cohort.cases.subject[4:8].nunique() == 4
    assert "1 impossible ages, such as 414" in said(cohort) and "'NA' counts as a group" in said(cohort)
    with pytest.raises(UserError, match="either side of a cut point"):
        read(table.assign(age="40+"))
    with pytest.raises(UserError, match="a spreadsheet has rounded"):
        read(table.assign(subject="1.23E+15"))


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (["1.0", "0.0", "-1.0", ""], {"blank_labels": "negative", "uncertain_labels": "positive"}, [1, 0, 1, 0]),
        (["1.0", "0.0", "-1.0", ""], {"blank_labels": "skip", "uncertain_labels": "negative"}, [1, 0, 0]),
        (
            ["1.0", "0.0", "-1.0", "0"],
            {"classes": [{"name": "a", "of": [0.0]}, {"name": "b", "of": [1, -1]}]},
            [1, 0, 1, 0],
        ),
        (["Mass|Edema", "No Finding", "Edema", "Mass"], {"positive": "edema"}, [1, 0, 1, 0]),
    ],
)
def test_one_finding_of_a_multi_label_table(read, table, labels, settings, expected):
    assert read(table.assign(label=labels * 5), **settings).cases.label.tolist() == expected * 5


def test_labels_splits_and_attributes_are_joined_from_compressed_tables(read, table, raw):
    table["split"] = ["train"] * 12 + ["validate"] * 4 + ["test"] * 4
    clean = read(table)
    patients = table.drop_duplicates("subject").assign(subject=lambda rows: rows.subject.astype(int))
    patients[["subject", "sex", "label"]].to_csv(raw / "patients.csv.gz", index=False)
    table[["image", "subject", "split"]][::-1].to_csv(raw / "split.csv", index=False)
    joins = [{"file": "patients.csv.gz", "key": ["Subject"]}, {"file": "split.csv", "key": ["subject", "image"]}]
    bare = table[["image", "subject", "age"]]
    pd.testing.assert_frame_equal(read(bare, join=joins).cases, clean.cases)
    pd.concat([patients, patients.assign(sex="other")]).to_csv(raw / "patients.csv.gz")
    with pytest.raises(UserError, match="repeats with other values"):
        read(bare, join=joins)


def test_an_encoding_is_named_or_noted(read, table, raw):
    assert "read as Windows-1252" in said(read(table, {"encoding": "cp1252"}))
    russian = table.assign(sex=table.sex.replace({"male": "мужской"}), image=table.image.str.replace("é", "e"))
    for file in list(raw.glob("*/*.png")):
        file.rename(file.with_name("e" + file.name[-6:]))
    with pytest.raises(UserError, match="or `encoding`"):
        read(russian, {"encoding": "cp1251"})
    assert set(read(russian, {"encoding": "cp1251"}, encoding="cp1251").cases.sex) == {"female", "мужской"}


def test_dicom_tags_give_attributes_and_subjects_and_a_window_applies_to_all(read, table, raw):
    for n, file in enumerate(sorted(raw.glob("*/*.png"))):
        tags = {"PatientSex": "FM"[n % 2], "PatientAge": f"{n * 5:03d}Y", "PatientID": f"p{n // 4}"}
        file.write_bytes(dicom([1000 + n], RescaleSlope=1, RescaleIntercept=-1000, **tags))
    tags = {"dicom_tags": {"sex": "PatientSex", "age": "PatientAge"}, "subject_tag": "PatientID"}
    table = table[["image", "label"]].assign(split=["train"] * 12 + ["val"] * 4 + ["test"] * 4)
    cohort = read(table, window={"center": 128, "width": 256}, **tags)
    assert cohort.images[:, 0, 0, 0].tolist() == list(range(COUNT)) and cohort.cases.subject.nunique() == 5
    assert cohort.cases.sex.tolist() == ["F", "M"] * 10 and (cohort.cases.age == "under 50").sum() == 10
    with pytest.raises(UserError, match="did you mean 'PatientSex'"):
        read(table, dicom_tags={"sex": "PatientSx", "age": "PatientAge"})


def test_masks_strays_and_other_files_in_class_folders_are_pointed_out(read, raw, tmp_path):
    shutil.rmtree(raw / "my scans")
    rng = np.random.default_rng(0)
    for n in range(COUNT):
        (folder := raw / "set" / ["train", "train", "val", "test"][n // 2 % 4] / "01"[n % 2]).mkdir(0o777, True, True)
        pixels = rng.integers(256, size=(8, 8), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"person{n // 2}_{n}.{['jfif', 'webp'][n % 2]}", ["JPEG", "WEBP"][n % 2])
        Image.fromarray(pixels > 128).save(folder / f"person{n // 2}_{n}_mask.png")
    (folder / "scan.nii").touch()
    text = said(cohort := read(reader="folders"))
    for words in (
        "20 are named like masks",
        "20 of 40 came out with two grey levels",
        "1 with .nii",
        "from a part of each path",
    ):
        assert words in text
    write_sheet(cohort, tmp_path / "sheet.png")
    assert np.asarray(Image.open(tmp_path / "sheet.png"))[14:77, :63].std() > 10
    shutil.copytree(raw / "set", raw / "set/set")
    with pytest.raises(UserError, match=r"set `exclude: \['set/set/\*'\]`"):
        read(reader="folders")
    cohort = read(reader="folders", exclude=["set/set/*", "*mask*"], subject_pattern=r"person_?\d+")
    assert (len(cohort.cases), cohort.cases.subject.nunique()) == (20, 10) and "Doubtful" not in said(cohort)
