"""Trials on given embeddings, which have no images."""

import json
import pickle
import re
import tracemalloc
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fairtrial, run_trial, scores_by_arm
from running import dvc, ran, replace_in
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.features import files
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Manifest
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.pipeline.validation import read_project
from fairtrial.project.starter import named_files
from fairtrial.project.survey import Headers, survey
from fairtrial.studies.classifier.study import STUDY
from fairtrial.training.settings import Train
from fairtrial.trials.design import Design
from fairtrial.trials.external_cohort import ExternalCohort

COUNT, WIDTH = 240, 12


def made_up(seed=0, count=COUNT):
    """A table with two cases for each patient, and vectors whose first value tells the label."""
    rng, rows = np.random.default_rng(seed), np.arange(count)
    table = pd.DataFrame(
        {"scan": [f"s{seed}-{row}" for row in rows], "patient_id": [f"p{seed}-{row // 2}" for row in rows]}
    )
    table = table.assign(label=rng.integers(2, size=count), sex=np.where(rows // 2 % 2, "F", "M"))
    vectors = rng.normal(size=(count, WIDTH)).astype(np.float32)
    vectors[:, 0] += 2 * table["label"].to_numpy()
    return table, vectors


def as_columns(table, vectors):
    return table[["scan"]].join(pd.DataFrame(vectors).add_prefix("f"))


def cohort_of(folder, table, given, **settings):
    """`given` is an array, a frame, or a file's bytes, or several of them by name."""
    (raw := folder / "raw").mkdir(parents=True, exist_ok=True)
    (raw / "manifest.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
    names = {}
    for name, content in (given if isinstance(given, dict) else {"a": given}).items():
        names[name] = f"{name}.parquet" if isinstance(content, pd.DataFrame) else f"{name}.npy"
        if isinstance(content, pd.DataFrame):
            content.to_parquet(raw / names[name])
        elif isinstance(content, bytes):
            (raw / names[name]).write_bytes(content)
        else:
            np.save(raw / names[name], content)
    values = {"reader": "manifest", "dataset": "own", "features": names, "columns": {"image": "scan"}} | settings
    prepare(parse(Manifest, values, "test"), Folder(raw), folder / "cohort")
    return Cohort.read(folder / "cohort")


def assert_own_vectors(cohort, table, vectors, count=COUNT):
    rows = pd.Index(table["scan"]).get_indexer(cohort.cases["case"])
    assert len(rows) == count
    np.testing.assert_array_equal(cohort.features["a"], vectors[rows])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "BATCH_VALUES", 50 * WIDTH)


def test_a_npy_keeps_its_rows_though_some_of_the_tables_are_skipped_merged_or_empty(tmp_path):
    table, vectors = made_up()
    written = pd.concat([table.head(9), table.head(1), table.iloc[9:]]).astype(str)
    written.iloc[[3, 70], 2] = ""
    text = "Exported today\n\n" + written.to_csv(index=False).replace("s0-20,", "\n,,,\ns0-20,")
    given = np.insert(vectors, 9, vectors[0], axis=0)
    given[3] = np.nan  # of a row that is left out
    cohort = cohort_of(tmp_path, text, given, blank_labels="skip", repeated_images="merge")
    assert_own_vectors(cohort, table, vectors, COUNT - 2)
    assert isinstance(cohort.features["a"], np.memmap)


@pytest.mark.parametrize("form", ["columns", "sorted as text", "lists", "index", "with a label", "float64", "axis"])
def test_each_form_of_file_gives_each_case_its_own_vector(form, tmp_path):
    table, vectors = made_up()
    frame = as_columns(table, vectors)
    given = {
        "columns": frame,
        "sorted as text": frame[sorted(frame)],
        "lists": table[["scan", "label"]].assign(embedding=list(vectors)),
        "index": pd.DataFrame(vectors, table["scan"].rename(None) + ".png"),
        "with a label": frame.assign(target=table["label"].astype(float), label=table["label"]),
        "float64": np.asfortranarray(vectors, ">f8"),
        "axis": vectors[:, None],
    }[form]
    given = given.sample(frac=1, random_state=0) if isinstance(given, pd.DataFrame) else given
    assert_own_vectors(cohort_of(tmp_path, table, given), table, vectors)


def faulty(kind):
    table, vectors = made_up()
    frame, holed = as_columns(table, vectors), vectors.astype(float)
    holed[7, 3] = {"infinite": np.inf, "huge": 1e300}.get(kind, np.nan)
    return {
        "short": vectors[1:],
        "nan": holed,
        "infinite": holed,
        "huge": holed,
        "null": table[["scan"]].assign(embedding=[None if row == 7 else one for row, one in enumerate(vectors)]),
        "ragged": table[["scan"]].assign(
            embedding=[one[: 5 if row == 60 else None] for row, one in enumerate(vectors)]
        ),
        "objects": np.array([{"a": 1}]),
        "pickle": pickle.dumps(vectors),
        "text": b"0.1,0.2\n",
        "tokens": vectors.reshape(COUNT, 3, 4),
        "wide": np.zeros((COUNT, files.MOST_VALUES + 1), np.int8),
        "lacking": frame.drop(7),
        "twice": pd.concat([frame, frame.iloc[[7]]]),
        "other ids": frame.assign(scan="x" + frame["scan"]),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("short", r"a.npy has 239 rows, and .*manifest.csv has 240"),
        *(
            (kind, r"manifest.csv, row 9: .*a\.\w+ holds a value that is not finite")
            for kind in ("nan", "infinite", "huge", "null")
        ),
        ("ragged", r"a.parquet: row 61 has 5 values, and most rows have 12"),
        ("objects", r"a.npy holds a pickle"),
        ("pickle", r"a.npy is a pickle"),
        ("text", r"a.npy is neither"),
        ("tokens", r"a.npy has the shape \(240, 3, 4\)"),
        ("wide", r"1 to 16,384"),
        ("lacking", r"has no row in a.parquet: row 9 \('s0-7'\)"),
        ("twice", r"more than one vector: rows 8 \('s0-7'\), 241"),
        ("other ids", r"no id in the column scan, such as 'xs0-0'"),
    ],
)
def test_a_faulty_file_is_refused_by_name(kind, message, tmp_path):
    with pytest.raises(UserError, match=message):
        cohort_of(tmp_path, made_up()[0], faulty(kind))


@pytest.mark.parametrize("kind", ["nan", "lacking"])
def test_rows_without_a_usable_vector_can_be_left_out(kind, tmp_path):
    table, vectors = made_up()
    cohort = cohort_of(tmp_path, table, faulty(kind), missing_images="skip", unreadable_images="skip")
    assert_own_vectors(cohort, table, vectors, COUNT - 1)
    assert any("Subset: 1 of 240" in remark for remark in cohort.card["remarks"])


def test_one_id_with_two_vectors_is_refused(tmp_path):
    table, vectors = made_up()
    table.iloc[5] = table.iloc[4]
    with pytest.raises(UserError, match=r"repeats an id, with another vector in a.npy: row 7"):
        cohort_of(tmp_path, table, vectors, repeated_images="merge")


def test_equal_vectors_are_copies_but_zeros_join_no_patients(tmp_path):
    table, vectors = made_up()
    second = made_up(1)[1]
    second[100], second[[20, 40]] = second[10], 0
    cohort = cohort_of(tmp_path, table, {"a": vectors, "b": second})
    cases = cohort.cases.set_index("case")
    assert cases.loc[["s0-10", "s0-11", "s0-100", "s0-101"], ["subject", "split"]].nunique().tolist() == [1, 1]
    assert cases["subject"].nunique() == COUNT // 2 - 1
    assert "Doubtful features: 2 of 240 in b are all zero." in cohort.card["remarks"]


def test_a_given_split_loses_the_training_case_whose_vector_is_tested(tmp_path):
    table, vectors = made_up()
    vectors[0] = vectors[200]
    cohort = cohort_of(tmp_path, table.assign(split=np.where(table.index < 160, "train", "test")), vectors)
    assert_own_vectors(cohort, table, vectors, COUNT - 2)
    assert not cohort.cases["case"].isin(["s0-0", "s0-1"]).any()


def test_an_external_cohort_has_the_same_features_and_none_of_the_same_vectors(tmp_path):
    (table, vectors), (other, theirs) = made_up(), made_up(1)
    vectors[3] = theirs[3] = 0
    internal = cohort_of(tmp_path / "own", table, as_columns(table, vectors))

    def external(given):
        return ExternalCohort.of("other", cohort_of(tmp_path / "other", other, given), internal, own_ids=False)

    assert len(external(theirs).data.scored) == COUNT
    with pytest.raises(UserError, match="a has 11 values for each case, and training had 12"):
        external(theirs[:, 1:])
    with pytest.raises(UserError, match="columns of a have other names"):
        external(as_columns(other, theirs).rename(columns={"f0": "f12"}))
    theirs[5] = vectors[8]
    with pytest.raises(UserError, match="s1-5 is s0-8 there"):
        external(theirs)


def test_a_file_is_never_loaded_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_VALUES", 2**16)
    table, vectors = made_up(count=2000)[0], np.random.default_rng(0).random((2000, 8192), np.float32)
    cohort_of(tmp_path, table, vectors)  # for the imports
    settings = Manifest(reader="manifest", dataset="own", features={"a": "a.npy"})
    tracemalloc.start()
    prepare(settings, Folder(tmp_path / "raw"), tmp_path / "again")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.nbytes / 3  # the table's reader takes 16 MB


def test_the_probe_is_scikit_learns_on_the_same_folds(tmp_path):
    cohort = cohort_of(tmp_path, *made_up())
    tables = run_trial(STUDY, cohort, tmp_path, {"features": "a"}, {"plain": {}}, folds=3)
    design, vectors = (
        Design(cohort, Train(seeds=[0], arms={"plain": {}}, folds=3)),
        np.array(cohort.features["a"], float),
    )
    penalties = tables["mechanism"].query("name == 'penalty'").set_index("fold")["value"]
    for fold in range(3):
        data = design.data(0, fold, None)
        scaled = StandardScaler().fit(vectors[data.train]).transform(vectors)
        # Its one vector of weights is the difference of our two, so it takes half the penalty.
        theirs = LogisticRegression(C=2 / (penalties[fold] * len(data.train)), tol=1e-8)
        theirs.fit(scaled[data.train], data.labels[data.train])
        ours = tables["predictions"].query("fold == @fold")["score"]
        np.testing.assert_allclose(ours, theirs.predict_proba(scaled[data.scored])[:, 1], atol=1e-3)


NOISY = """
import torch
from fairtrial.training.method import Method

class Noisy(Method):
    def forward(self, vectors):
        assert vectors.shape[1] == self.backbone.width == 12
        return super().forward(vectors + 0.1 * self.training * torch.randn_like(vectors))
"""


def test_every_method_for_frozen_features_learns_from_given_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("methods").mkdir()
    Path("methods/noisy.py").write_text(NOISY)
    methods = ["plain", "balance_classes", "balance_cells", "group_dro", "dfr", "adversarial", "moments"]
    arms = {name: {"method": name} for name in methods} | {"own": {"method": "methods.noisy:Noisy"}}
    settings = {"features": "a", "attribute": "sex", "train": {"lr": 0.02}}
    tables = run_trial(STUDY, cohort_of(tmp_path, *made_up(), attributes=["sex"]), tmp_path, settings, arms)
    rows = tables["predictions"]
    areas = {arm: roc_auc_score(own["label"], own["score"]) for arm, own in rows.groupby("arm")}
    assert len(areas) == len(arms) and min(areas.values()) > 0.8, areas


def test_a_run_is_keyed_by_the_vectors_that_it_reads(tmp_path, capsys):
    table, vectors = made_up()

    def scores(**given):
        arms = {name: {"features": name} for name in given}
        tables = run_trial(STUDY, cohort_of(tmp_path, table, given), tmp_path, {}, arms)
        return scores_by_arm(tables), re.search(r"runs: (.*)", capsys.readouterr().out)[1]

    assert scores(a=vectors)[1] == "0 stored, 1 to train"
    before, said = scores(a=vectors, b=made_up(1)[1])
    assert said == "1 stored, 1 to train"
    after, said = scores(a=vectors, b=made_up(2)[1])
    assert said == "1 stored, 1 to train" and not np.allclose(before["b"], after["b"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arm": {"features": "b"}}, "the cohort has no features 'b'"),
        ({"arm": {"backbone": {"model": "resnet18"}}}, "the cohort has no images"),
        ({"arm": {"features": "a", "mode": "full"}}, "come without images"),
        ({"arm": {"features": "a", "image_size": 64}}, "come without images"),
        ({"study": "fedmme", "arm": {}}, "this study needs images"),
        ({"cohort": {"tone": {}}}, "`tone` needs images"),
        (
            {
                "top": {
                    "text": {
                        "own": {"reporters": {"one": {"engine": "notes"}}, "encoder": {"weights": {"model": "bert"}}}
                    }
                }
            },
            "only features",
        ),
        ({"trial": {"external": ["drawn"]}}, "give drawn `features` under the names that own has"),
    ],
)
def test_what_needs_images_is_refused_with_the_params(changes, message):
    cohort = {"reader": "manifest", "dataset": "own", "features": {"a": "a.npy"}, **changes.get("cohort", {})}
    train = {"seeds": [0], "arms": {"one": changes.get("arm", {"features": "a"})}}
    values = {
        "folders": {"own": "raw"},
        "cohorts": {"own": cohort},
        "phantoms": {"drawn": {}},
        "external": {"drawn": {}},
    }
    values[changes.get("study", "classifier")] = {"main": {"cohort": "own", "train": train, **changes.get("trial", {})}}
    assert message in "\n".join(read_project(values | changes.get("top", {})).problems)


def surveyed(folder, table, frame):
    table.to_csv(folder / "table.csv", index=False)
    frame.to_parquet(folder / "a.parquet")
    return survey(folder / "table.csv", Headers(None, "label", None, [], features={"a": folder / "a.parquet"}), [])


def test_new_finds_the_ids_of_a_parquet_file_or_stops(tmp_path):
    table, vectors = made_up()
    frame = as_columns(table, vectors)
    assert (
        surveyed(tmp_path, table, frame.assign(patient_id=table["patient_id"])).settings["columns"]["image"] == "scan"
    )
    assert surveyed(tmp_path, table, frame.set_index("scan").rename_axis(None)).settings["columns"]["image"] == "scan"
    by_patient = surveyed(
        tmp_path, table[::2], frame.assign(scan=table["patient_id"])[::2].rename(columns={"scan": "patient_id"})
    )
    assert (by_patient.unit, by_patient.settings["columns"]["image"]) == ("patient", "patient_id")
    with pytest.raises(UserError, match="share no column of ids"):
        surveyed(tmp_path, table, frame.drop(columns="scan"))
    with pytest.raises(UserError, match=r"scan and number match .* differently: name the ids with --image"):
        surveyed(tmp_path, table.assign(number=table.index), frame[::-1].assign(number=table.index))


def test_files_of_one_name_go_by_their_folders():
    assert list(named_files([Path("UNI/out.npy"), Path("virchow/out.npy"), Path("My 3D.npy")])) == [
        "uni",
        "virchow",
        "my_3d",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "--image, or give embeddings"), (["--features", "a.npy", "--fit", "pad"], "--fit is for")],
)
def test_new_takes_images_or_features(flags, message, tmp_path):
    with pytest.raises(UserError, match=message):
        fairtrial("new", tmp_path / "trial", "--table", "table.csv", "--label", "label", *flags)


def words_of(page):
    return re.sub(r"(?s)<(style|script|pre)\b.*?</\1>|<[^>]*>", " ", page.read_text())


def test_two_commands_lead_to_a_report_and_dvc_sees_an_edit_to_a_file_elsewhere(tmp_path):
    (table, vectors), (other, theirs), project = made_up(), made_up(1), tmp_path / "trial"
    vectors[100] = vectors[10]
    table.drop(columns="patient_id").to_csv(tmp_path / "table.csv", index=False)
    np.save(tmp_path / "good.npy", vectors)
    # A control that learns nothing would make the trial void.
    as_columns(table, made_up(2)[1] + vectors)[::-1].to_parquet(tmp_path / "noise.parquet")
    with chdir(tmp_path):
        flags = "--table table.csv --label label --group sex --features good.npy --features noise.parquet --folds 3"
        said = fairtrial("new", "trial", *flags.split())
    assert "goes by case" in said and not re.search(r"(?<!--)\bimages?\b", said)

    (tmp_path / "other").mkdir()
    other.to_csv(tmp_path / "other/manifest.csv", index=False)
    np.save(tmp_path / "other/new.npy", theirs)
    cohort = "{dataset: other, reader: manifest, features: {good: new.npy, noise: new.npy}, attributes: [sex]}"
    for old, new in {
        "folders:\n": f"external: {{other: {{}}}}\nfolders:\n  other: {tmp_path / 'other'}\n",
        "cohorts:\n": f"cohorts:\n  other: {cohort}\n",
        "    cohort: main\n": "    cohort: main\n    external: [other]\n",
        "    judge:\n": "    judge:\n      resamples: 200\n",
    }.items():
        replace_in(project / "params.yaml", old, new)
    dvc(project, "repro")
    results = project / "results/classifier/main"
    assert (
        json.loads((project / "summary/metrics.json").read_bytes())["outcomes"]["classifier"]["main"]["beats_noise"]
        == "holds"
    )
    for page in (
        results / "report.html",
        project / "summary/index.html",
        *(file for file in results.glob("paper/*.md") if file.stem != "checklist"),  # CLAIM's items speak of images
        *results.glob("paper/*.txt"),
    ):
        assert not re.findall(r"(?i).{0,40}\b(?:images?|pixels?|px)\b.{0,40}", words_of(page))
    assert "good (12 values) and noise (12 values)" in words_of(results / "report.html")

    with chdir(project):
        assert "No problem found" in fairtrial("check") and "beats_noise" in fairtrial("power")
        assert "hours" in fairtrial("plan")
        with pytest.raises(UserError, match="no images to show"):
            fairtrial("errors")
        model, out = "data/models/classifier/main/good.seed0.safetensors", tmp_path / "out.csv"
        as_columns(other, theirs).to_parquet(tmp_path / "new.parquet")
        manifest, scores = tmp_path / "other/manifest.csv", []
        for given in (
            [manifest, "--features", tmp_path / "other/new.npy"],
            [manifest, "--features", tmp_path / "new.parquet"],
            [tmp_path / "other/new.npy"],
            [tmp_path / "new.parquet"],
        ):
            fairtrial("predict", model, *given, "--out", out, "--force")
            scores.append(pd.read_csv(out)["score_1"])
        assert all(one.equals(scores[0]) for one in scores) and ((scores[0] > 0.5) == other["label"]).mean() > 0.75
        np.save(tmp_path / "narrow.npy", theirs[:, 1:])
        with pytest.raises(UserError, match="11 values for each case, and training had 12"):
            fairtrial("predict", model, tmp_path / "narrow.npy")
        with pytest.raises(UserError, match="reads the given features good"):
            fairtrial("predict", model, manifest)

    as_columns(table, made_up(3)[1]).to_parquet(tmp_path / "noise.parquet")
    output = dvc(project, "repro", "train_classifier@main")
    assert "prepare@main" in ran(output) and "runs: 14 stored, 7 to train" in output
