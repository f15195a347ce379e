import io
import random
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse

ISIC = ["MEL", "NV", "BCC", "AK", "BKL", "DF", "VASC", "SCC", "UNK"]


def pixels(seed, shape=(12, 16, 3)):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def picture(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(seed)).save(path)


@pytest.fixture
def raw(tmp_path):
    (folder := tmp_path / "raw").mkdir()
    return folder


@pytest.fixture
def read(raw):
    def read(reader, **settings):
        prepare(
            parse(CohortSettings, {"reader": reader, "dataset": "raw", "image_size": 8, **settings}, "test"),
            Folder(raw),
            raw.parent / "out",
        )
        cohort = Cohort.read(raw.parent / "out")
        return cohort.cases.set_index("case"), " ".join(cohort.card["remarks"]), cohort

    return read


def write_isic(raw, part="Training", count=40, start=0):
    names = [f"ISIC_{index:07d}" + "_downsampled" * (index == 3) for index in range(start, start + count)]
    labels = [index // 2 % 2 for index in range(count - 1)] + [8]
    truth = pd.DataFrame(np.eye(9)[labels], pd.Index(names, name="image"), ISIC).assign(score_weight=1.0)
    truth.to_csv(raw / f"ISIC_2019_{part}_GroundTruth.csv")
    about = pd.DataFrame(
        {"image": names, "age_approx": [0, 60, None, 85] * (count // 4), "sex": ["male", None] * (count // 2)}
    )
    if part == "Training":
        about["lesion_id"] = [f"HAM_{index // 2}" if index < 20 else None for index in range(count)]
    about.to_csv(raw / f"ISIC_2019_{part}_Metadata.csv", index=False)
    for index, name in enumerate(names):
        picture(raw / f"ISIC_2019_{part}_Input/{name}.jpg", 0 if index == 24 and not start else start + index)
    return names


def test_isic(raw, read):
    names = write_isic(raw)
    cases, remarks, _ = read("isic2019", bins={"age": [60]})
    assert list(cases.index) == names[:-1] and "1 training rows of class UNK" in remarks
    assert cases.label.tolist()[:4] == [0, 0, 1, 1]
    assert cases.age.tolist()[:4] == ["under 60", "60 and over", "", "60 and over"]
    assert cases.sex.tolist()[:2] == ["male", ""]
    # Image 24 has no lesion id, but is a copy of image 0.
    assert cases.subject[names[24]] == cases.subject[names[1]] == "HAM_0"
    assert cases.subject.nunique() == 10 + 18
    assert cases.groupby("subject").split.nunique().max() == 1


def test_isic_with_its_official_test_set(raw, read):
    write_isic(raw)
    test = write_isic(raw, "Test", 8, start=100)
    cases, remarks, _ = read("isic2019", official_split=True)
    assert "This copy has 39 training images, and the official set has 25,331." in remarks
    assert list(cases.index[cases.split == "test"]) == test[:-1]
    assert set(cases.split) == {"train", "val", "test"}


def test_own_split_files_have_their_leakage_counted(raw, read):
    names = write_isic(raw)
    for split, own in {"train": names[:3], "val": names[6:10], "test": [*names[3:6], "absent"]}.items():
        pd.DataFrame({"image": [name + ".jpg" for name in own]}).to_csv(raw / f"{split}.csv")
    cases, remarks, _ = read("isic2019", split_files={split: f"{split}.csv" for split in ("train", "val", "test")})
    assert len(cases) == 10
    assert "1 of 3 test cases share a subject or an image with train" in remarks
    assert "29 cases are in no split file" in remarks and "1 listed ids match no case" in remarks


def test_supplied_tone_and_notes(raw, read):
    names = write_isic(raw)
    (raw / "own.csv").write_text(f'Image;ITA;Report\n{names[0]}.jpg;41,0;"two\nlines"\n{names[1]};41,5;\n')
    column = {"file": "own.csv", "key": "Image"}
    tone = {"estimators": ["supplied"], "supplied": {**column, "column": "ITA"}}
    cases, remarks, _ = read("isic2019", tone=tone, notes={**column, "column": "Report"})
    assert cases.tone.tolist()[:3] == ["darker", "lighter", ""]
    assert cases.note.tolist()[:2] == ["two\nlines", ""] and "38 of 39 cases have an empty note" in remarks


def test_classes_are_merged_only_if_all_are_listed(raw, read):
    write_isic(raw)
    classes = [{"name": "benign", "of": ["NV", "BKL", "DF", "VASC"]}, {"name": "malignant", "of": ["MEL", "AK", "SCC"]}]
    with pytest.raises(UserError, match="exactly once; see BCC"):
        read("isic2019", classes=classes)
    classes[1]["of"].append("BCC")
    cases, _, cohort = read("isic2019", classes=classes)
    assert (cohort.classes, cases.label.tolist()[:4]) == (["benign", "malignant"], [1, 1, 0, 0])


def test_an_absent_or_broken_image_is_named(raw, read):
    names = write_isic(raw)
    (image := raw / f"ISIC_2019_Training_Input/{names[5]}.jpg").unlink()
    with pytest.raises(UserError, match=f"no image for 1 of 39 rows, such as {names[5]}"):
        read("isic2019")
    assert "1 of 39 rows have no image" in read("isic2019", missing_images="skip")[1]
    image.write_text("<html>")
    with pytest.raises(UserError, match=f"{image.name} is not a readable image"):
        read("isic2019")


def test_a_higher_cap_keeps_the_subjects_of_a_lower_one(raw, read):
    write_isic(raw)
    few, more = (read("isic2019", max_subjects={"train": cap})[0].query("split == 'train'") for cap in (5, 9))
    assert (few.subject.nunique(), more.subject.nunique()) == (5, 9)
    assert set(few.index) < set(more.index)


def test_odir(raw, read):
    rows = [
        [patient, 50 + patient, "Female", "glaucoma\uff0cdrusen", "normal fundus", label, f"{patient}_{eye}.jpg"]
        for patient in range(10)
        for eye, label in (("left", "['G']"), ("right", "['N']"))
    ]
    header = [
        "ID",
        "Patient Age",
        "Patient Sex",
        "Left-Diagnostic Keywords",
        "Right-Diagnostic Keywords",
        "labels",
        "filename",
    ]
    pd.DataFrame(rows, columns=header).to_csv(raw / "full_df.csv", index=False)
    for index, row in enumerate(rows):
        picture(raw / "preprocessed_images" / row[-1], index)
        picture(raw / "ODIR-5K/Training Images" / row[-1], 99)
    cases, _, _ = read("odir5k")
    assert cases.loc["3_left", ["subject", "label", "note", "sex", "age"]].tolist() == [
        "3",
        1,
        "glaucoma, drusen",
        "female",
        53,
    ]
    assert cases.loc["3_right", ["label", "note"]].tolist() == [0, "normal fundus"]

    table = pd.read_csv(raw / "full_df.csv")
    table.loc[:11, "labels"] = table["labels"].replace("['G']", "['D']")
    table.to_csv(raw / "full_df.csv", index=False)
    cases, remarks, cohort = read("odir5k", label="retinopathy")
    assert cohort.classes == ["normal", "retinopathy"] and "4 eyes with other diseases were left out" in remarks
    assert cases.label.value_counts().to_dict() == {0: 10, 1: 6} and cases.label["3_left"] == 1


def write_milk(raw, count=60):
    classes = ["AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC"]
    lesions = pd.Index([f"IL_{index}" for index in range(count)], name="lesion_id")
    truth = pd.DataFrame(np.eye(11)[[7, 8] * (count // 2)], lesions, classes)
    truth.iloc[::-1].to_csv(raw / "MILK10k_Training_GroundTruth.csv")
    rows = [
        [lesion, kind, f"ISIC_{index}{kind[0]}", 70, "male", index % 6]
        for index, lesion in enumerate(lesions)
        for kind in ("clinical: close-up", "dermoscopic")
    ]
    table = pd.DataFrame(rows, columns=["lesion_id", "image_type", "isic_id", "age_approx", "sex", "skin_tone_class"])
    table.to_csv(raw / "MILK10k_Training_Metadata.csv", index=False)
    for index, row in enumerate(rows):
        picture(raw / "MILK10k_Training_Input" / row[0] / f"{row[2]}.jpg", index)
    return table


def test_milk10k_has_its_darkest_skin_at_tone_0(raw, read):
    table = write_milk(raw)
    cases, _, cohort = read("milk10k")
    first = cases.loc[[f"ISIC_{index}d" for index in range(6)]]
    assert len(cases) == 60 and first.skin.tolist() == ["darker"] * 3 + ["lighter"] * 3
    assert first.skin_tone.tolist() == list("012345") and first.subject.iloc[1] == "IL_1" and cohort.unit == "lesion"
    assert first.diagnosis.tolist() == [cohort.classes[label] for label in first.label] == ["MEL", "NV"] * 3
    assert read("milk10k", image_type="clinical")[0].index.str.endswith("c").all()
    for change, problem in (({"skin_tone_class": 6}, "is not one of 0, 1"), ({"lesion_id": "IL_x"}, "with no row in")):
        table.assign(**change).to_csv(raw / "MILK10k_Training_Metadata.csv", index=False)
        with pytest.raises(UserError, match=problem):
            read("milk10k")


def test_a_pilot_scores_no_subject_of_the_trial(raw, read):
    write_milk(raw, 200)
    picture(raw / "MILK10k_Training_Input/IL_9/ISIC_9d.jpg", 1)  # a copy, which may not cause a new split
    trial, remarks, _ = read("milk10k", pilot={"share": 0.25})
    pilot, pilot_remarks, _ = read("milk10k", pilot={"share": 0.25, "run": True})
    scored = pilot.index[pilot.split != "train"]
    assert 35 < len(scored) < 65 and f"{len(scored)} of 200 cases are set aside for pilots." in remarks
    assert len({*scored, *trial.index}) == len(scored) + len(trial) == 200 and "only those are tested" in pilot_remarks
    assert set(pilot.index[pilot.split == "train"]) == set(trial.index[trial.split == "train"])
    other = read("milk10k", pilot={"share": 0.25}, seed=3, image_type="clinical", max_subjects={"train": 50})[0]
    assert not set(other.subject) & set(pilot.subject[scored])


@pytest.mark.parametrize(("name", "resolution", "shape"), [("breastmnist", 28, (8, 8)), ("dermamnist", 224, (8, 8, 3))])
def test_medmnist(raw, read, name, resolution, shape):
    arrays = {}
    for seed, split in enumerate(("train", "val", "test")):
        arrays |= {f"{split}_images": pixels(seed, (4, *shape)), f"{split}_labels": np.array([[0], [1], [1], [0]])}
    np.savez(raw / f"{name}{'_224' * (resolution == 224)}.npz", **arrays)
    cases, remarks, cohort = read("medmnist", name=name, resolution=resolution)
    label = 0 if name == "breastmnist" else 1  # its label 1 is "normal, benign", and the finding comes last
    assert cases.loc["val_1", ["split", "label"]].tolist() == ["val", label] and "differs from the official" in remarks
    assert (cohort.images[cases.index.get_loc("val_1")] == np.atleast_3d(arrays["val_images"][1])).all()
    if name == "dermamnist":
        assert "has 12 labelled images, and the official set has 10,015" in remarks and "No official" not in remarks
        index = cases.index.str.extract("(?P<split>.*)_(?P<index>.*)").assign(image_id=[f"I{n}" for n in range(12)])
        index.to_csv(raw / "index.csv", index=False)
        lesions = index[["image_id"]].assign(lesion_id=[f"L{n % 7}" for n in range(12)], age=45.0, sex="unknown")
        lesions.to_csv(raw / "HAM10000_metadata.csv", index=False)
        settings = {"name": name, "resolution": resolution, "lesion_index": "index.csv"}
        assert "1 of 4 test cases share a subject" in read("medmnist", **settings)[1]
        assert "Leakage" not in read("medmnist", **settings, official_split=False)[1]


@pytest.mark.parametrize("name", ["chestmnist", "organmnist3d", "blodmnist"])
def test_medmnist_refuses_other_sets(read, name):
    with pytest.raises(UserError, match="no 2-D single-label"):
        read("medmnist", name=name)


def write_dicom(path, values, **tags):
    from pydicom import Dataset, config, uid

    dicom = Dataset()
    dicom.set_pixel_data(values, tags.pop("photometric", "MONOCHROME2"), 8 * values.itemsize)
    dicom.SOPClassUID = uid.SecondaryCaptureImageStorage
    with config.disable_value_validation():
        dicom.update(tags)
        dicom.save_as(path, enforce_file_format=True)


def test_rsna(raw, read):
    findings = ["Normal", "No Lung Opacity / Not Normal", "Lung Opacity"]
    rows = [(f"p{index:02d}", findings[index % 3]) for index in range(30) for _ in range(1 + 2 * (index % 3 == 2))]
    pd.DataFrame(rows, columns=["patientId", "class"]).to_csv(raw / "stage_2_detailed_class_info.csv", index=False)
    for index in range(30):
        tags = {"PatientSex": "F", "PatientAge": ["43", "043Y", "155"][index % 3], "ViewPosition": "AP"}
        write_dicom(
            raw / f"p{index:02d}.dcm", pixels(index, (8, 8)), photometric=f"MONOCHROME{1 + bool(index)}", **tags
        )
    cases, _, cohort = read("rsna")
    assert len(cases) == 30 and cases.label.tolist()[:3] == [0, 0, 1]
    np.testing.assert_equal(cases.age.tolist()[:3], [43, 43, np.nan])
    assert cases.loc["p01", ["sex", "view"]].tolist() == ["female", "AP"]
    assert (cohort.images[0, ..., 0] == 255 - pixels(0, (8, 8))).all()
    assert read("rsna", label="abnormal")[0].label.tolist()[:3] == [0, 1, 1]

    random.Random(1).shuffle(rows)
    test, train = ({name for name, _ in part} for part in (rows[:5], rows[5:]))
    cases, remarks, _ = read("rsna", label="abnormal", leaky_recipe=True)
    assert test & train and set(cases.subject[cases.split == "test"]) == test
    assert f"{len(test)} test images, {len(test & train)} are also in training" in remarks


def test_eyepacs_from_its_sliced_zip(raw, read, monkeypatch):
    readers, together, plain = set(), [], zipfile.ZipFile.read

    def lingering(archive, name):
        readers.add(name)
        time.sleep(0.005)
        together.append(len(readers))
        readers.remove(name)
        return plain(archive, name)

    monkeypatch.setattr(zipfile.ZipFile, "read", lingering)
    names = [f"{patient}_{eye}" for patient in range(12) for eye in ("left", "right")]
    pd.DataFrame({"image": names, "level": [0, 4] * 12}).to_csv(raw / "trainLabels.csv", index=False)
    whole = io.BytesIO()
    with zipfile.ZipFile(whole, "w") as archive:
        for index, name in enumerate(names):
            with archive.open(f"train/{name}.jpeg", "w") as file:
                Image.fromarray(pixels(index)).save(file, "JPEG")
    for number, part in enumerate(np.array_split(np.frombuffer(whole.getvalue(), np.uint8), 3), 1):
        part.tofile(raw / f"train.zip.00{number}")
    with zipfile.ZipFile(raw / "train.zip.002.zip", "w") as wrapper:  # as Kaggle sends a single slice
        wrapper.write(raw / "train.zip.002", "train.zip.002")
    (raw / "train.zip.002").unlink()
    cases, _, _ = read("eyepacs")
    assert cases.image_hash.nunique() == 24 and cases.loc["3_right", ["subject", "label"]].tolist() == ["3", 4]
    assert set(together) == {1}  # one ZipFile cannot serve two threads
    (raw / "train.zip.002.zip").unlink()
    with pytest.raises(UserError, match="A slice is missing"):
        read("eyepacs")


def test_aptos_and_a_bad_grade(raw, read):
    table = pd.DataFrame({"id_code": [f"00{n}e1" for n in range(10)], "diagnosis": [0, 2] * 5})
    table.to_csv(raw / "train.csv", index=False)
    for index, name in enumerate(table.id_code):
        picture(raw / f"train_images/{name}.png", index)
    assert read("aptos")[0].label["001e1"] == 2
    table.assign(diagnosis=[0, 5] * 5).to_csv(raw / "train.csv", index=False)
    with pytest.raises(UserError, match=r"train\.csv: column 'diagnosis' is not one of 0, 1, 2, 3, 4: rows 3 \('5'\)"):
        read("aptos")


@pytest.mark.parametrize("release", ["early", "march", "april", "hub"])
def test_fairvlmed(raw, read, release):
    folders = {"early": ["data"] * 3, "march": ["Training", "Validation", "Testing"]}.get(
        release, ["Training", "Validation", "Test"]
    )
    root, names = raw / "Dataset/dataset" if release == "hub" else raw, [f"data_{n + 1:05d}.npz" for n in range(12)]
    for index, name in enumerate(names):
        (folder := root / folders[index % 3]).mkdir(parents=True, exist_ok=True)
        image = {"fundus_slo" if release == "early" else "slo_fundus": pixels(index, (13, 10))}
        codes = {"race": index % 3, "gender": 0, "ethnicity": 1, "language": -1 if index == 2 else 0}
        np.savez(folder / name, glaucoma=index % 2, age=np.array("61.5"), **image, **codes)
    (raw / "__MACOSX").mkdir()
    (raw / "__MACOSX" / names[0]).write_text("junk")
    summaries = [f"summary {index}" * (index != 4) for index in range(12)]
    table = pd.DataFrame(
        {"filename": names, "use": ["training", "validation", "test"] * 4, "glaucoma": ["no", "yes"] * 6}
    )
    table["language"] = ["Other" if index == 2 else "english" for index in range(12)]
    if release == "hub":
        (raw / "ReadMe").mkdir()
        table.assign(note="long", gpt4_summary=summaries).to_csv(raw / "ReadMe/data_summary.csv", index=False)
    else:
        notes = pd.DataFrame({"File Name": names, "Original Note": "long", "Summarized Note": summaries})
        notes[::-1].to_csv(raw / f"gpt{'-' * (release == 'april')}4_summarized_notes.csv", index=False)
        if release == "early":
            table = table[["filename"]].assign(file_type=["train", "val", "test"] * 4)
        table.to_csv(raw / ("split_files.csv" if release == "early" else "data_summary.csv"), index=False)

    cases, remarks, _ = read("fairvlmed")
    columns = ["split", "label", "note", "race", "gender", "ethnicity", "language", "age"]
    assert cases.loc["data_00003", columns].tolist() == [
        "test",
        0,
        "summary 2",
        "white",
        "female",
        "hispanic",
        "",
        61.5,
    ]
    assert "1 of 12 cases have an empty note" in remarks
    assert ("1 cases are other in the CSV and unknown in the npz" in remarks) == (release != "early")
    cases = read("fairvlmed", drop_unknown=True, text="note")[0]
    assert "data_00003" not in cases.index and set(cases.note) == {"long"}


def test_fitzpatrick17k_has_rated_types_and_links_near_duplicates(raw, read):
    names = [f"{number:032x}" for number in range(30)]
    labels = ["malignant", "benign", "non-neoplastic"] * 10
    table = pd.DataFrame({"md5hash": names, "fitzpatrick_scale": [1, 3, 4, 6, -1] * 6, "three_partition_label": labels})
    table.to_csv(raw / "fitzpatrick17k.csv", index=False)
    cells = np.random.default_rng(0).integers(256, size=(30, 12, 12, 3), dtype=np.uint8)
    pictures = [Image.fromarray(own).resize((120, 120), Image.Resampling.BICUBIC) for own in cells]
    pictures[3] = pictures[0].crop((1, 1, 120, 120)).resize((90, 80)).point(lambda value: value * 0.7)
    pictures[6] = pictures[3].transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    for name, one in zip(names, pictures, strict=True):
        one.save(raw / f"{name}.jpg")
    cases, remarks, cohort = read("fitzpatrick17k")
    assert cases.subject[cases.subject != cases.index].to_dict() == {names[3]: names[0], names[6]: names[0]}
    assert cases.skin[:5].tolist() == ["I-III", "I-III", "IV-VI", "IV-VI", ""] and cases.skin_type.iloc[3] == "VI"
    assert cohort.classes[cases.label.iloc[0]] == "malignant" and "no patient ids" in remarks and cohort.unit == "image"
    table.assign(md5hash=["1.23E+31", *names[1:]]).to_csv(raw / "fitzpatrick17k.csv", index=False)
    with pytest.raises(UserError, match="is no MD5 hash"):
        read("fitzpatrick17k")
