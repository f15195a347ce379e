"""Each row gets its own image, and no namesake from another folder or archive."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from cohorts.own_data import ROWS, cohort_of, images, local, png, shown, write_files, write_table, write_zip

from fairtrial.cohorts import archives
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.new_images import read_images
from fairtrial.config.errors import UserError
from fairtrial.project.survey import Headers, survey


@pytest.fixture
def raw(tmp_path):
    return write_table(tmp_path / "raw").parent


def levels(raw, **settings):
    return cohort_of(raw, **settings).cases.level.tolist()


@pytest.mark.parametrize("home", [".", "scans"])
@pytest.mark.parametrize("other", ["masks", "excluded", "backup.zip"])
def test_a_missing_image_is_not_taken_from_elsewhere(raw, home, other):
    write_files(raw / home, images(rows=ROWS[1:]))
    (write_zip if other.endswith("zip") else write_files)(raw / other, {"0.png": png(200)})
    with pytest.raises(UserError, match=rf"such as {other}/0\.png\. Name the images' one folder or zip with `images`"):
        cohort_of(raw, missing_images="skip")
    assert levels(raw, missing_images="skip", images=home) == list(ROWS[1:])
    assert levels(raw, images="*") == [*ROWS[1:], 200]


def test_predict_takes_no_image_from_elsewhere(raw):
    write_files(raw, images(rows=ROWS[1:]) | images("masks/{}.png", offset=100))
    assert (read_images(raw / "manifest.csv", skip=True).cases.file != "").tolist() == [False] + [True] * 39


@pytest.mark.parametrize(
    "folder",
    [
        lambda n: f"images_{n // 10:03}/images",
        lambda n: ["benign", "malignant"][n // 4 % 2],
        lambda n: "train" if n < 30 else "test",
        lambda n: ["Oslo", "Lima", "Pune"][n % 3],
    ],
)
def test_images_may_lie_in_folders_of_one_pattern(raw, folder):
    write_table(raw, city=[["Oslo", "Lima", "Pune"][n % 3] for n in ROWS])
    write_files(raw, {f"{folder(n)}/{n}.png": png(n) for n in ROWS})
    assert (cohort := cohort_of(raw)).cases.level.tolist() == list(ROWS) and "were found in" in local(cohort)


def test_a_zip_beside_its_unpacked_copy_brings_no_deleted_image_back(raw):
    write_zip(raw / "scans.zip", images() | {"manifest.csv": b"outdated"})
    write_files(raw / "scans", images(rows=ROWS[2:]) | {"1.png": png(200)})
    cohort = cohort_of(raw, missing_images="skip")
    assert cohort.cases.level.tolist() == [*ROWS[2:], 200] and "scans.zip is unpacked already" in local(cohort)


def test_a_zip_of_which_a_few_images_are_unpacked_is_read(raw):
    write_zip(raw / "scans.zip", images("scans/{}.png"))
    write_files(raw / "peek", images(rows=range(3)))
    assert levels(raw) == list(ROWS)


def test_two_zips_with_the_same_names_hide_nothing(raw):
    write_zip(raw / "a.zip", images())
    write_zip(raw / "b.zip", images(offset=100))
    with pytest.raises(UserError, match=r"could be a\.zip/0\.png or b\.zip/0\.png"):
        cohort_of(raw)
    assert levels(raw, images="b.zip") == [n + 100 for n in ROWS]
    write_table(raw, image=[f"{'ab'[n % 2]}/{n}.png" for n in ROWS])
    assert levels(raw) == sorted(n + 100 * (n % 2) for n in ROWS)
    with archives.opened(Folder(raw)) as folder, pytest.raises(UserError, match="have one name and differ"):
        folder.find("0.png")


def test_class_folders_get_every_member_and_every_loose_file(tmp_path):
    raw = tmp_path / "raw"
    for start, write, name in ((0, write_zip, "a.zip"), (40, write_zip, "b.zip"), (80, write_files, ".")):
        write(raw / name, {f"{n % 2}/{n // 2}.png": png(start + n) for n in ROWS})
    cases = cohort_of(raw, reader="folders").cases
    assert cases.level.tolist() == list(range(120)) and cases.case.is_unique and cases.label.tolist() == [0, 1] * 60


def test_a_zip_with_two_members_of_one_name_is_refused(raw):
    write_zip(raw / "a.zip", {"x/0.png": png(0), "x\\0.png": png(1)})
    with pytest.raises(UserError, match=r"two different files called x/0\.png"):
        cohort_of(raw)


def test_a_published_sets_missing_image_is_not_taken_from_its_masks(raw):
    write_files(raw, images("images/{}.png", ROWS[1:]) | {"masks/0.png": png(0)})
    assert Folder(raw).locate(["0", "1"], ".png") == ["", str(raw / "images/1.png")]


@pytest.mark.parametrize("write", [write_files, write_zip])
def test_a_split_column_settles_a_repeated_name(raw, write):
    suffix = ".zip" if write is write_zip else "_images"
    write(raw / f"train{suffix}", images(rows=range(30)))
    write(raw / f"test{suffix}", images(rows=range(9), offset=100))  # its 9.png is missing
    table = write_table(raw, image=[*range(30), *range(10)], set=["train"] * 30 + ["test"] * 10)
    cases = cohort_of(raw, columns={"split": "set"}, missing_images="skip").cases
    assert cases.level.tolist() == [*range(30), *range(100, 109)] and cases.case.is_unique
    assert (cases.split == "test").tolist() == [False] * 30 + [True] * 9
    found = survey(table, Headers("image", "label", None, []), [], with_folds=True)
    assert found.settings["columns"]["split"] is None and len(found.cases) == 39


def test_folds_lose_no_case_to_a_split_column(raw):
    write_files(raw, images())
    table = write_table(raw, patient_id=[n // 4 for n in ROWS], split=["train", "train", "train", "test"] * 10)
    assert levels(raw, **survey(table, Headers("image", "label", None, []), [], with_folds=True).settings) == list(ROWS)


@pytest.mark.parametrize("cell", ["{}", "train/{}.png", "../raw/train/{}.png"])
@pytest.mark.parametrize("outside", [False, True])
def test_images_names_their_folder(raw, tmp_path, cell, outside):
    write_files(raw, images("train/{}.png") | images("test/{}.png", offset=100))
    write_table(place := tmp_path / "tables" if outside else raw, image=[cell.format(n) for n in ROWS])
    assert levels(place, images=str(raw / "train") if outside else "train") == list(ROWS)


def write_array(path, n):
    path.parent.mkdir(exist_ok=True)
    pixels = np.random.default_rng(n).integers(255, size=(8, 8), dtype=np.uint8)
    np.save(path, pixels) if path.suffix == ".npy" else nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), path)


@pytest.mark.parametrize("suffix", [".npy", ".nii", ".nii.gz"])
def test_arrays_are_found_by_stem_in_class_folders_and_alone(raw, suffix):
    for n in ROWS:
        write_array(raw / f"{n // 4 % 2}/{n}{suffix}", n)
    write_table(raw, image=list(ROWS))
    assert (
        cohort_of(raw).cases.image_hash.nunique() == cohort_of(raw, reader="folders").cases.image_hash.nunique() == 40
    )
    assert read_images(raw / f"0/0{suffix}").cases.case.tolist() == [f"0{suffix}"]


def test_arrays_beside_pictures_are_no_images(raw):
    write_files(raw, {f"{n // 4 % 2}/{n}.png": png(n) for n in ROWS[1:]})
    for n in ROWS:
        write_array(raw / f"{n // 4 % 2}/{n}.npy", n)
    write_table(raw, image=list(ROWS))
    assert levels(raw, missing_images="skip") == levels(raw, reader="folders") == list(ROWS[1:])


def test_split_files_and_notes_may_spell_ids_otherwise(raw):
    write_files(raw, images("{:03}.png"))
    write_table(raw, image=[f"{n:03}.png" for n in ROWS])
    files = {split: f"{split}.csv" for split in ("train", "val", "test")}
    for file, rows in zip(files.values(), (ROWS[:20], ROWS[20:30], ROWS[30:]), strict=True):
        pd.DataFrame({"image": rows}).to_csv(raw / file, index=False)
    pd.DataFrame({"case": np.array(ROWS, float), "text": ROWS}).to_csv(raw / "notes.csv", index=False)
    cases = cohort_of(raw, split_files=files, notes={"file": "notes.csv", "column": "text"}).cases
    assert cases.split.tolist() == ["train"] * 20 + ["val"] * 10 + ["test"] * 10
    assert cases.note.tolist() == list(map(str, ROWS))


def test_no_remark_for_a_page_names_a_file(tmp_path):
    raw, files = tmp_path / "raw", {f"{n % 2}/Smith{n}.png": png(n) for n in ROWS}
    write_files(raw, files | {"0/Smith_mask.png": png(99), "0/John.Smith": b""})
    write_zip(raw / "Smith.zip", {"1/more.png": png(200)})
    cohort = cohort_of(raw, reader="folders")
    assert "smith" not in shown(cohort).lower() and "Smith_mask" in local(cohort)
