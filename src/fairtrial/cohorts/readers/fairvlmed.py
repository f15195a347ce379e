"""Harvard-FairVLMed (Luo et al. 2024), in each layout that has been released."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Fairvlmed
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Exclusion, Remarks
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import coded
from fairtrial.tables.ids import unique
from fairtrial.tables.names import SPLIT_WORDS
from fairtrial.tables.reading import read_table

CLASSES = ["non-glaucoma", "glaucoma"]
CODES = {  # the npz codes 0, 1, 2; -1 is unknown
    "race": ["asian", "black", "white"],
    "gender": ["female", "male"],
    "ethnicity": ["non-hispanic", "hispanic"],
    "language": ["english", "spanish", "other"],
}
SUMMARY_FILES = ("gpt-4_summarized_notes.csv", "gpt4_summarized_notes.csv")


def read(folder: Folder, settings: Fairvlmed) -> Source:
    path = folder.require("data_summary.csv", "split_files.csv")
    table = unique(read_table(path, ["filename"]), "filename", path)
    split = next((name for name in ("use", "file_type") if name in table), None)
    if split is None:
        raise UserError(f"{path} needs a column `use` or `file_type` that names each row's split")
    cases = pd.DataFrame({"case": _ids(table["filename"]), "split": coded(table, split, SPLIT_WORDS, path)})
    cases = cases.assign(subject=cases["case"], file=folder.locate(cases["case"], ".npz"))
    cases["note"] = _notes(folder, table, cases["case"], settings.text)
    cases = cases.join(pd.DataFrame([_fields(file) for file in cases["file"]], cases.index))

    remarks: Remarks = []
    present = cases["file"] != ""
    if "glaucoma" in table:
        words = dict(zip(("no", "yes", "0", "1"), CLASSES * 2, strict=True))
        wrong = present & (coded(table, "glaucoma", words, path) != cases["label"])
        refuse(wrong, table["glaucoma"], path, "contradicts the npz file")
    for name, groups in CODES.items():
        if name not in table:
            if settings.codes == "csv":
                raise UserError(f"codes: csv, but {path} has no column {name}")
            continue
        words = {group: group for group in groups} | {"others": "other", "unknown": "", "": ""}
        listed = coded(table, name, words, path)
        differing = pd.DataFrame({"csv": listed, "npz": cases[name]})[present & (listed != cases[name])]
        for (csv, npz), count in differing.replace("", "unknown").groupby(["csv", "npz"]).size().items():
            remarks.append(
                f"{name}: {count:,} cases are {csv} in the CSV and {npz} in the npz; {settings.codes} counts."
            )
        if settings.codes == "csv":
            cases[name] = listed
    if settings.drop_unknown:
        dropped = present & (cases["split"] != "train") & (cases[list(CODES)] == "").any(axis=1)
        text = f"{dropped.sum():,} held-out cases with an unknown attribute were left out."
        remarks.append(Exclusion.of(dropped.sum(), "held out, with an unknown attribute", text))
        cases = cases[~dropped]
    return Source(cases, CLASSES, decode_array=_decode, remarks=remarks)


def _ids(names: pd.Series) -> pd.Series:
    return names.str.replace(r"^.*[/\\]|\.npz$", "", regex=True)


def _notes(folder: Folder, table: pd.DataFrame, ids: pd.Series, text: str) -> pd.Series:
    column = {"summary": "gpt4_summary", "note": "note"}[text]
    if column in table:
        return table[column]
    # These files' headers vary between releases; their order does not: file name, note, summary.
    path, position = folder.require(*SUMMARY_FILES), {"summary": 2, "note": 1}[text]
    notes = read_table(path)
    if notes.shape[1] < 3:
        raise UserError(f"{path} must have three columns: file name, note and summary")
    notes = unique(pd.DataFrame({"case": _ids(notes.iloc[:, 0]), "note": notes.iloc[:, position]}), "case", path)
    return ids.map(notes.set_index("case")["note"]).fillna("")


def _fields(file: str) -> dict[str, Any]:
    if not file:
        return {"label": CLASSES[0], "age": float("nan"), **dict.fromkeys(CODES, "")}  # skipped or refused later
    try:
        with np.load(Path(file), allow_pickle=False) as archive:
            age = str(archive["age"]).strip()
            fields = {"label": dict(enumerate(CLASSES))[int(archive["glaucoma"])]}
            fields |= {name: {-1: "", **dict(enumerate(groups))}[int(archive[name])] for name, groups in CODES.items()}
            return {**fields, "age": float(age) if age not in ("", "-1", "unknown") else float("nan")}
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{file} has a missing field or an unknown code: {error}") from None


def _decode(content: bytes) -> Image.Image:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        pixels = archive["slo_fundus" if "slo_fundus" in archive else "fundus_slo"]
    if pixels.min() < 0 or pixels.max() > 255:
        raise ValueError("its grey levels are outside 0-255")
    return Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
