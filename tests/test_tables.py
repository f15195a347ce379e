import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairtrial.config.errors import UserError
from fairtrial.tables import reading
from fairtrial.tables.numbers import is_measurement, kind_of_numbers, measurements, numbers
from fairtrial.tables.reading import read_table, reading_once

CLEAN = "case,patient_sex,score\n007,féminin,0.25\n8,NA,\n9,None,1\n"
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"').encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "big-endian UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "compressed Windows text": gzip.compress(CLEAN.encode("cp1252"), mtime=0),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "title": ("Results, second try\n\n" + CLEAN).encode(),
    "padded title": ("Results,,\n,,\n" + CLEAN).encode(),
    "Excel's hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "spaces": CLEAN.replace("case,patient_sex", "CASE,Patient Sex").replace(",", " , ").encode(),
    "repeated header": CLEAN.replace("8,", "case,patient_sex,score\n8,").encode(),
}


def assert_clean(table: pd.DataFrame) -> None:
    assert list(table) == ["case", "patient_sex", "score"]
    assert table.case.tolist() == ["007", "8", "9"]
    assert table.patient_sex.tolist() == ["féminin", "NA", "None"]
    np.testing.assert_array_equal(numbers(table, "score", "t"), [0.25, np.nan, 1])


@pytest.mark.parametrize("required", [(), ("Case",)])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, form, required):
    (path := tmp_path / "t.csv").write_bytes(SAVED[form])
    assert_clean(read_table(path, required))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["€5", "ÉÈ", "Pääkkönen", "µg/m²"])
@pytest.mark.parametrize("rows", [1, 400])
def test_the_encoding_of_a_short_or_odd_table_is_found_and_a_guess_is_noted(tmp_path, encoding, word, rows):
    (path := tmp_path / "t.csv").write_bytes(("case,sex\n" + f"0,{word}\n" * rows).encode(encoding))
    assert read_table(path, ["case"], notes=(notes := [])).sex.tolist() == [word] * rows
    assert len(notes) == (encoding in ("cp1252", "utf-16-le", "utf-16-be"))


def test_a_named_encoding_is_used_as_it_is(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(SAVED["byte order mark"])
    assert_clean(read_table(path, encoding="utf-8"))
    with pytest.raises(UserError, match="its encoding is not ascii"):
        read_table(path, encoding="ascii")
    with pytest.raises(UserError, match="unknown encoding: latin-99"):
        read_table(path, encoding="latin-99")


def test_a_table_is_kept_only_while_a_command_asks_for_that(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(SAVED["Windows"])
    with reading_once():
        read_table(path, ["case"])
        path.write_text("case\nnew\n")
        assert_clean(read_table(path, ["score"], notes=(notes := [])))
    assert "Windows-1252" in notes[0] and read_table(path).case.tolist() == ["new"]


def test_parquet_and_the_right_sheet_of_a_workbook(tmp_path):
    frame = pd.DataFrame(
        {"Case": ["007", "8", "9"], "Patient Sex": ["féminin", "NA", "None"], "score": [0.25, None, 1]}
    )
    frame.set_axis([5, 3, 9]).to_parquet(tmp_path / "t.parquet")
    assert_clean(read_table(tmp_path / "t.parquet"))
    path = tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(table := read_table(path, ["case"]))
    assert table.index.tolist() == [4, 5, 6]
    book = openpyxl.load_workbook(path)
    book.copy_worksheet(book["Data"])
    book.save(path)
    with pytest.raises(UserError, match="the sheets Data, Data Copy could each be the table"):
        read_table(path, ["case"])


def test_a_merged_cell_counts_wherever_it_lies(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    rows = [
        ["Eyes"],
        ["patient", "image", "left", "right"],
        ["P1", "a", 1, 0],
        [None, "b"],
        ["P2", "c", 1],
        [None, "d"],
    ]
    for row in rows:
        sheet.append(row)
    for cells in ("A1:D1", "A3:A4", "C3:C4", "C5:D6"):
        sheet.merge_cells(cells)
    book.save(path := tmp_path / "t.xlsx")
    expected = {
        "patient": ["P1", "P1", "P2", ""],
        "image": list("abcd"),
        "left": ["1"] * 4,
        "right": ["0", "", "1", "1"],
    }
    for required in ((), ["image"]):
        assert read_table(path, required).to_dict("list") == expected


def test_long_quoted_cells_and_row_numbers(tmp_path):
    report = 'Optic disc; cup "large", rim; thin;\n' * 10_000 + "End."
    (path := tmp_path / "t.csv").write_text('case,report\n\n1,"{}"\n2,short\n'.format(report.replace('"', '""')))
    assert read_table(path, ["report"]).report.to_dict() == {3: report, 4: "short"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"cases,score\n1,2\n", r"no column 'case' \(did you mean 'cases'"),
        (b"case,score\n1,0,5\n", "row 2 has 3 cells, but the header has 2"),
        (b'case,score\n1,"0.5\n2,0.1\n', "quotation mark from line 2"),
        (b"case,Score,score\n1,2,3\n", "more than one column 'score'"),
        ("case,sex\n1,женский\n".encode("cp1251"), "save it as UTF-8"),
        (("case,sex\n" + "1,male\n" * 500 + "2,женский\n").encode("cp1251"), "save it as UTF-8"),
        ("case,sex\n1,女性\n".encode("shift_jis"), "save it as UTF-8"),
        ("case,sex\n1,é\n".encode() + "2,é\n".encode("cp1252"), "save it as UTF-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + b"x" * 50, "not a CSV"),
        (b"PK\x03\x04 cut off", "not a readable xlsx"),
        (b"PAR1 cut off", "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
    ],
)
def test_a_bad_file_gets_a_message(tmp_path, content, message):
    (path := tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(UserError, match=f"t.csv: .*{message}"):
        read_table(path, ["case"])


def test_the_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROWS", 2)
    (path := tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(UserError, match="limit of 2 rows"):
        read_table(path)
    monkeypatch.setattr(reading, "MAX_ROWS", 3)
    assert len(read_table(path)) == 3


@pytest.mark.parametrize(
    ("piece", "message"), [(b"1,", "a line beyond"), (b"1\n", "20,000,000 rows"), (b"1\r", "rows")]
)
def test_an_oversized_file_is_refused_before_it_is_decoded(tmp_path, monkeypatch, piece, message):
    monkeypatch.delattr(reading, "_encoding")
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(piece * 1_000_000) * 21)
    with pytest.raises(UserError, match=message):
        read_table(path)


@pytest.mark.parametrize(
    ("headers", "values", "kind"),
    [
        ("site hospital scanner centre_id siteid device_no age_code zip", range(1, 13), "groups"),
        ("age patient_age bmi hospital_days tumour_size_mm", range(1, 13), "measurements"),
        ("unit", range(1, 13), "either"),
        ("unit", range(10), "groups"),
        ("unit", np.arange(12) / 4, "measurements"),
        ("unit", [f"{n}d" for n in range(12)], "measurements"),
    ],
)
def test_codes_and_measurements(headers, values, kind):
    for cells in (pd.Series(map(str, values), name=header) for header in headers.split()):
        assert (kind_of_numbers(cells), is_measurement(cells)) == (kind, kind == "measurements")


def test_only_ages_become_years():
    def read(header, *cells):
        return measurements(pd.Series(cells, name=header), "t.csv")[0].tolist()

    assert read("age_at_scan", "18m", "058Y", "7") == [1.5, 58, 7] and read("years", "018M", "058Y") == [1.5, 58]
    assert read("follow_up", "30d", "1200 d", "7") == [30, 1200, 7] and read("gestational_age", "30w") == [30]
    with pytest.raises(UserError, match=r"mixes the unit d with others.*'2y'"):
        read("follow_up", "30d", "2y")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["1e-3", ".5", "-2"], [0.001, 0.5, -2]), (["0,532", "1,000"], [0.532, 1]), (["85%", "1,5 %"], [0.85, 0.015])],
)
def test_numbers(cells, expected):
    assert numbers(pd.DataFrame({"x": cells}), "x", "t.csv").tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "high"], "not a number"),
        (["1", "inf"], "not a number"),
        (["2.5", "1,234"], "thousands"),
        (["2,5", "1.234"], "thousands"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message):
    with pytest.raises(UserError, match=f"t.csv: column 'x' .*{message}.*row 3 .'{cells[1]}"):
        numbers(pd.DataFrame({"x": cells}, index=[2, 3]), "x", "t.csv")
