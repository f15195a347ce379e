"""The best patient id at hand is used."""

import numpy as np
import pandas as pd
import pytest
from cohorts.own_data import ROWS, cohort_of, images, png, shown, write_files, write_table
from cohorts.test_images import dicom

from fairtrial.cohorts.new_images import read_images
from fairtrial.config.errors import UserError
from fairtrial.project.survey import Headers, survey

FOURS, PAIRS = [n // 4 for n in ROWS], [n // 2 for n in ROWS]


@pytest.fixture
def raw(tmp_path):
    write_files(tmp_path / "raw", images())
    return tmp_path / "raw"


def write_dicoms(raw, patients, pattern="{}.dcm"):
    for n in ROWS:
        write_files(raw, {pattern.format(n): dicom(np.full((8, 8), n), np.uint8, PatientID=str(patients[n]))})
    return [pattern.format(n) for n in ROWS]


def grouping(cases):
    return pd.factorize(cases.subject)[0].tolist()


@pytest.mark.parametrize("header", ["MRN", "Patient ID", "patientid", "pt_no", "subject_id", "Participant"])
def test_a_patient_outranks_a_lesion_in_cohorts_sites_and_new(raw, header):
    table = write_table(raw, lesion_id=PAIRS, **{header: FOURS})
    cohort = cohort_of(raw)
    assert (grouping(cohort.cases), cohort.unit) == (FOURS, "patient") and "from the column" in shown(cohort)
    assert grouping(read_images(table, labelled=True).cases) == FOURS
    assert grouping(survey(table, Headers("image", "label", None, []), []).cases) == FOURS


def test_the_unit_says_what_a_subject_is(raw):
    write_table(raw, lesion_id=PAIRS)
    assert cohort_of(raw).unit == "lesion"
    write_table(raw)
    assert (cohort := cohort_of(raw)).unit == "image" and "no subject ids" in shown(cohort)
    write_table(raw, mrn=[1, 1, 2, 2] + [""] * 36)
    assert cohort_of(raw).unit == "image"


def test_dicoms_patient_id_outranks_a_lesion_and_can_be_named(raw):
    table = write_table(raw, image=write_dicoms(raw, FOURS), lesion_id=PAIRS)
    assert grouping((cohort := cohort_of(raw)).cases) == FOURS and "DICOM tag PatientID" in shown(cohort)
    found = survey(table, Headers("image", "label", "patientid", []), [])
    assert grouping(found.cases) == FOURS and found.settings["subject_tag"] == "PatientID"
    assert read_images(raw).cases.subject.nunique() == 10 + len(ROWS)  # its PNG files have no id


@pytest.mark.parametrize("ids", [["x"] * 40, [""] * 40, ["Anonymous"] * 40, [f"fresh{n}" for n in ROWS]])
def test_what_an_anonymiser_leaves_gives_way_to_a_lesion(raw, ids):
    write_table(raw, image=write_dicoms(raw, ids), lesion_id=PAIRS)
    assert grouping((cohort := cohort_of(raw)).cases) == PAIRS and cohort.unit == "lesion"


def test_a_tag_that_repeats_the_files_name_is_no_patient(raw):
    write_table(raw, image=write_dicoms(raw, ROWS) * 2, label=[0, 1] * 40)
    assert cohort_of(raw, repeated_images="merge").unit == "image"


def test_a_named_tag_with_one_value_is_refused(raw):
    write_table(raw, image=write_dicoms(raw, ["x"] * 40))
    with pytest.raises(UserError, match="every image has the same PatientID"):
        cohort_of(raw, subject_tag="PatientID")


def test_paths_name_patients_in_any_spelling_with_or_without_a_table(tmp_path):
    spellings = ["patient{}", "Patient_{:03}", "patient {}", "PATIENT-{}"]
    files = {f"{n // 4 % 2}/{spellings[n % 4].format(n // 4)}/{n}.png": png(n) for n in ROWS}
    write_files(raw := tmp_path / "raw", files)
    assert grouping(cohort_of(raw, reader="folders").cases) == FOURS
    write_table(raw, lesion_id=PAIRS)
    assert grouping(cohort_of(raw, images="*").cases) == FOURS


@pytest.mark.parametrize(("numbers", "unit"), [(PAIRS, "patient"), (list(ROWS), "image")])
def test_a_left_and_a_right_of_one_number_are_one_patients(tmp_path, numbers, unit):
    names = [f"{numbers[n]}_{['left', 'right'][n % 2]}" for n in ROWS]
    write_files(raw := tmp_path / "raw", {f"eyes/{names[n]}.png": png(n) for n in ROWS})
    write_table(raw, image=names)
    assert grouping((cohort := cohort_of(raw)).cases) == numbers and cohort.unit == unit


def test_rows_without_the_best_id_go_by_the_next(raw):
    patients = ["" if n % 4 == 1 or n >= 36 else n // 4 for n in ROWS]
    write_table(raw, patient_id=patients, lesion_id=[(n // 2 + 2) % 20 for n in ROWS])  # lesion 0 is not patient 0
    assert grouping(cohort_of(raw).cases) == [*FOURS[:36], 9, 9, 10, 10]


def test_an_id_has_many_spellings_and_no_image_takes_a_patients_id(raw):
    ids = ["", *(["{}", "{:03}", "{}.0", "{:02}"][n % 4].format((n // 4 + 1) % 10) for n in ROWS[1:])]
    write_table(raw, image=list(ROWS), patient_id=ids)
    assert grouping(cohort_of(raw).cases) == [0, *(n // 4 + 1 for n in ROWS[1:])]


def test_a_joined_table_gives_its_patients(raw):
    write_table(raw, study_id=PAIRS)
    pd.DataFrame({"study_id": range(20), "mrn": np.arange(20) // 2}).to_csv(raw / "studies.csv", index=False)
    assert grouping(cohort_of(raw, join=[{"file": "studies.csv", "key": ["study_id"]}]).cases) == FOURS


@pytest.mark.parametrize(("column", "expected"), [(None, list(ROWS)), ("lesion_id", PAIRS)])
@pytest.mark.parametrize("where", ["column mrn", "DICOM tag PatientID"])
def test_a_better_id_is_passed_over_only_on_purpose(raw, column, expected, where):
    write_table(raw, lesion_id=PAIRS, **({"mrn": FOURS} if "mrn" in where else {"image": write_dicoms(raw, FOURS)}))
    with pytest.raises(UserError, match=f"{where} names each image's patient.*other_ids: ignore"):
        cohort_of(raw, columns={"subject": column})
    assert grouping(cohort_of(raw, columns={"subject": column}, other_ids="ignore").cases) == expected
    assert grouping(survey(raw / "manifest.csv", Headers("image", "label", column or "none", []), []).cases) == expected


@pytest.mark.parametrize("group", ["patient_id", "mrn", "surname", "who", "image"])
def test_ids_and_names_are_no_groups(raw, group):
    names = [f"Smith{n}" for n in PAIRS]
    table = write_table(raw, patient_id=FOURS, mrn=np.add(PAIRS, 9000), surname=["Li", "Wu"] * 20, who=names)
    with pytest.raises(UserError, match=r"ids, names or notes|cannot be a --group"):
        survey(table, Headers("image", "label", None, [group]), [])
