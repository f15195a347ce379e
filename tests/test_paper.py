"""The folder `paper/`, display names, and sentences that must be true of the run that they describe."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from cohorts.test_images import dicom
from evaluation.samples import claim, estimate, judged, row, trial
from helpers import fairtrial
from PIL import Image
from ruamel.yaml import YAML
from running import dvc, ran, write_eyes
from tasks import cohort_of, patients, write_raw

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Manifest
from fairtrial.config import params
from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.evaluation.audit import audit
from fairtrial.pipeline.validation import read_project
from fairtrial.reporting import claims, curves, groups, methods_text, population, words
from fairtrial.reporting.answer import answer
from fairtrial.reporting.audit import AuditedTable, write_audit
from fairtrial.reporting.names import Names
from fairtrial.reporting.paper import checklist, figures, formats, results_text, tables
from fairtrial.reporting.paper.curves import curve_plot
from fairtrial.reporting.paper.flow import flow_plot

TABLE = trial({"new": (1.8, 2), "old": (0.3, 2)}, cases=600, seeds=2)
WITH_VAL = pd.concat([TABLE.assign(split="test"), TABLE.assign(split="val", case=TABLE.case + "v")])
WITH_VAL["subject"] = WITH_VAL.case
NAMES = {"arms": {"new": "Ours", "old": "Theirs"}, "columns": {"sex": "Gender"}}
NAMES["groups"] = {"sex": {"female": "Women", "male": "Men"}}


def audited(table=TABLE, names=None, **options):
    return AuditedTable(audit(table, resamples=200, **options), names=Names(**names or {}))


def text(html):
    return " ".join(re.sub(r"<[^>]+>", " ", html.markup).split())


def lines(file):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in file.read_text().splitlines() if "| " in line]


# A trial, with an external cohort, a sweep, a target and display names.


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    for name, seed in (("home", 0), ("abroad", 1)):
        table, vectors = patients(seed)
        table["Edema"] = table["Edema"].astype(object).mask(table.index < 6, "")
        if name == "abroad":  # its scores are lower, so the threshold misses its target
            vectors[:, 0] -= 1.5
        write_raw(folder / name, table.rename(columns={"sex": "Patient Sex"}), vectors)
    given = ["--image", "image", "--features", folder / "home/a.parquet", "--group", "Patient Sex", "--folds", 0]
    fairtrial(
        "new",
        project := folder / "trial",
        "--table",
        folder / "home/manifest.csv",
        "--label",
        "Edema",
        "--blank",
        "skip",
        *given,
    )
    abroad = {"extends": "main", "dataset": "abroad", "features": {"a": "a.parquet"}}
    arms = {"plain": {"threshold": {"sensitivity": 0.9}, "sweep": {"by": "auc", "values": {"penalty": [0.01, 1.0]}}}}
    changes = {
        "folders": {"abroad": str(folder / "abroad")},
        "cohorts": {"abroad": abroad},
        "external": {"abroad": {}},
        "classifier": {"main": {"external": ["abroad"], "train": {"arms": arms}, "judge": {"resamples": 200}}},
    }
    YAML().dump(merge(params.load(project / "params.yaml"), changes), project / "params.yaml")
    dvc(project, "repro")
    names = {"title": "Edema & sex", "names": {"arms": {"plain": "Probe"}, "groups": {"patient_sex": {"F": "Women"}}}}
    YAML().dump(merge(params.load(project / "params.yaml"), {"classifier": {"main": names}}), project / "params.yaml")
    assert ran(dvc(project, "repro")) == {"resolve", "report_classifier@main", "summary"}
    return project


@pytest.fixture
def paper(project):
    return project / "results/classifier/main/paper"


def test_pages_and_exports_have_display_names_and_the_users_headers_and_the_tables_have_keys(project, paper):
    for file in (paper.parent / "report.html", project / "summary/index.html", paper / "manuscript.tex"):
        shown = re.sub(r"<pre>.*?</pre>|model-card\S*", "", file.read_text(), flags=re.DOTALL)
        assert re.search(r"Edema (&amp;|\\&) sex", shown) and "Probe" in shown and "Patient Sex Women minus M" in shown
        assert not re.findall("patient_sex|\u2039|Classifier: main|condition on", shown)
    assert set(pd.read_csv(paper.parent / "estimates.csv").arm) == {"plain", "balanced"}
    assert "each group of Patient Sex" in (paper / "methods.txt").read_text()


def test_the_flow_and_the_table_of_the_cohort_count_what_the_runs_were_given(project, paper):
    splits = pd.read_parquet(project / "data/runs/classifier/main/splits.parquet").groupby("split")
    table = {line[0]: line[1:] for line in lines(paper / "cohort.md")}
    assert table["characteristic"] == ["All", "Training", "Validation", "Test", "External: abroad"]
    assert table["Cases"] == ["394", *(str(splits.size()[name]) for name in population.SPLITS), "394"]
    assert table["Patients"][1:4] == [str(splits.subject.nunique()[name]) for name in population.SPLITS]
    drawn = (paper / "flow.svg").read_text()
    assert "400 cases were considered" in drawn and "6 with a blank or uncertain label" in drawn
    assert f"{table['Cases'][1]} cases of {table['Patients'][1]} patients" in drawn and "External test set" in drawn


def test_the_methods_name_the_search_and_the_thresholds_value_and_no_image(project, paper):
    runs = json.loads((project / "data/runs/classifier/main/runs.json").read_bytes())["runs"]
    threshold = f"{runs[0]['about']['threshold']:.3g}"
    methods = (paper / "methods.txt").read_text()
    assert (
        "search over the setting penalty (0.01, 1.0)" in methods and f"threshold was {threshold} for Probe" in methods
    )
    assert "No patient was in more than one set" in methods and not re.findall("image|DICOM", methods)
    assert [line[-1] for line in lines(paper / "results.md") if line[1] == "Probe"] == [threshold] * 2


def test_each_saved_model_has_a_card_with_its_threshold_external_results_and_missed_target(project, paper):
    saved = {file.stem for file in project.glob("data/models/classifier/main/*.safetensors")}
    assert {file.stem.removeprefix("model-card-") for file in paper.glob("model-card-*")} == saved and len(saved) == 2
    card, estimates = (paper / "model-card-plain.seed0.md").read_text(), pd.read_csv(paper.parent / "estimates.csv")
    outside = estimates.query("condition == 'on abroad' and arm == 'plain' and metric == 'sensitivity'").iloc[0]
    reached = words.interval(outside.value, outside.low, outside.high)
    assert outside.high < 0.9 and reached in card.partition("## External results")[2].partition("## Limits")[0]
    for said in (card, (paper / "results.txt").read_text()):
        assert f"Probe aimed at 0.9, and reached a sensitivity of {reached} on abroad" in said
    assert re.search(r"For this file that is 0\.\d+", card) and "Patient Sex: Women" in card


def test_the_manuscript_finds_its_files_and_its_references(paper):
    manuscript = (paper / "manuscript.tex").read_text()
    needed = re.findall(r"\{(\w+\.(?:tex|pdf))\}", manuscript)
    assert {"flow.pdf", "curves.pdf", "results.tex"} <= set(needed) and all((paper / name).exists() for name in needed)
    cited = re.findall(r"\\cite\{(\w+)\}", manuscript)
    assert cited == re.findall(r"@article\{(\w+),", (paper / "references.bib").read_text()) and "field2007" in cited
    for file in paper.glob("*.tex"):
        assert sum(map(float, re.findall(r"dimexpr([\d.]+)", file.read_text()))) <= 1
    word = (paper / "manuscript.rtf").read_text(encoding="ascii")
    assert word.count("{") == word.count("}") and word.count("\\trowd") == word.count("\\row") > 20


def test_the_checklist_has_every_item_and_names_only_what_the_export_holds(paper, tmp_path):
    def places(folder):
        found = [line for line in lines(folder / "checklist.md") if line[0] != "Item"]
        for place in {place for line in found for place in line[2].split("; ")} - {"nowhere"}:
            file, _, heading = place.partition(": ")
            assert f"{heading}\n" in (folder / f"{file}.txt").read_text() if heading else list(folder.glob(file))
        return found

    items = places(paper)
    parts = {
        3: "abc",
        5: "ab",
        6: "abc",
        8: "abc",
        9: "abc",
        12: "abcdefg",
        18: "abcdef",
        20: "abc",
        23: "ab",
        27: "abc",
    }
    tripod = [f"{number}{part}" for number in range(1, 28) for part in parts.get(number, [""])]
    assert [line[0] for line in items] == [*tripod, *map(str, range(1, 45))]
    write_audit(audited(), tmp_path)
    of_audit = places(tmp_path / "paper")
    external, training = (len(tripod) + number - 1 for number in (33, 25))
    assert (items[external][2], items[training][2]) == ("results: External validation", "methods: Models")
    assert of_audit[external][2] == of_audit[training][2] == "nowhere"
    assert checklist.checklist([]).count("| Nothing.") == 0


# The figures' own data.


def test_the_subgroups_and_the_curves_are_drawn_at_their_estimates():
    page = audited()
    sensitivity = figures.group_plot(page).figure.axes[0]
    assert [label.get_text().partition(" (")[0] for label in sensitivity.get_yticklabels()] == [
        "All",
        "sex: female",
        "sex: male",
    ]
    for arm, marks in zip(("new", "old"), sensitivity.collections[1::2], strict=True):
        groups = [("", ""), ("sex", "female"), ("sex", "male")]
        values, places = marks.get_offsets().T
        assert values.tolist() == [estimate(page.evaluation, "sensitivity", *one, arm=arm).value for one in groups]
        assert np.rint(places).tolist() == [0, 1, 2]
    roc, _, _ = curve_plot(page).figure.axes
    for arm, line, label in zip(("new", "old"), roc.lines[1:], roc.get_legend().texts, strict=True):
        area = estimate(page.evaluation, "auc", arm=arm)
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(area.value, abs=0.01)
        assert label.get_text() == f"{arm}: AUC {words.interval(area.value, area.low, area.high)}"


@pytest.mark.parametrize("contrast", ["male - female", "female - male"])
def test_a_contrast_says_which_group_is_lower_whichever_comes_first(contrast):
    page = audited(TABLE.query("arm == 'old'"), NAMES, expect="equivalent", margin=0.1, metrics=[f"tpr:sex:{contrast}"])
    assert "The estimated sensitivity was lower for Women." in results_text.sections(page)["Claims"][0]


def test_a_gap_that_is_not_there_has_no_direction_and_changes_no_sides():
    table = trial({"new": (2.3, 1.7), "old": (1.9, 2.1)}, cases=600, seeds=2)
    page = audited(table, compare=["new:old"], margin=0.1, metrics=["tpr:sex:male - female"])
    [judged_claim] = page.claims
    assert judged_claim.deciding.arm_value * judged_claim.deciding.control_value < 0
    said = str(results_text.sections(page))
    assert "no gap to close" in said and "was lower" not in said and "changed sides" not in said


def test_a_figure_without_an_interval_says_why():
    why = "A figure without an interval rests on too few patients."
    assert why in results_text.sections(audited(trial({"old": 2}, cases=12, seeds=1)))["Performance"][0]
    assert why not in results_text.sections(audited())["Performance"][0]


def test_the_flow_adds_up_where_columns_of_values_have_other_cases():
    dice = pd.DataFrame({"case": range(100), "liver": np.linspace(0.5, 1, 100), "spleen": np.linspace(1, 0.5, 100)})
    dice.loc[:29, "liver"], dice.loc[20:39, "spleen"] = np.nan, np.nan
    page = audited(dice, values=["liver", "spleen"])
    drawn = " ".join(" ".join(one.get_text() for one in flow_plot(page).figure.axes[0].texts).split())
    assert "100 cases were considered" in drawn and "10 were left out" in drawn
    assert "90 cases, up to 80 cases for each column" in drawn


def test_what_is_true_of_one_arm_alone_names_it_in_every_sentence():
    shared = ["It read images of 96 px.", "Training took 2 epochs."]
    own = ["Fine-tuning took 1 epoch.", "Fine-tuning sampled each class equally often."]
    said = list(methods_text.arms({("", "Plain"): [shared], ("", "Balanced"): [shared + own]}))
    assert "Training took 2 epochs." in said and "For Balanced, fine-tuning sampled each class equally often." in said


def test_a_minus_cannot_be_parted_from_its_number_in_word():
    assert formats.rtf_text("ResNet-18 (-0.2 to -0.1)") == "ResNet-18 (\\u8722?0.2 to \\u8722?0.1)"


def test_an_audits_flow_counts_the_cases_that_each_rule_left_out():
    table = TABLE.assign(label=TABLE.label.mask(TABLE.case < "00010"), score=TABLE.score.mask(TABLE.case > "00594"))
    drawn = "\n".join(
        one.get_text() for one in flow_plot(audited(table, blank="skip", subset=True)).figure.axes[0].texts
    )
    for said in (
        "600 images were",
        "15 were left out",
        "10 with a blank or uncertain label",
        "5 with a blank prediction",
        "585 images",
    ):
        assert said in drawn


def test_users_text_stays_text_in_word():
    assert formats.rtf_text("{\\b \u00e9\U0001f600}") == "\\u123?\\u92?b \\u233?\\u-10179?\\u-8704?\\u125?"


# Names.


def test_names_reach_warnings_and_reasons_and_leave_like_words_alone():
    table = trial({"balanced": 1.5, "old": 0}, cases=600, seeds=2)
    names = NAMES | {"arms": {"balanced": "Ours", "old": "Theirs"}}
    page = audited(table, names, compare=["balanced:old"], metrics=["balanced_accuracy", "tpr_gap:sex"])
    said = text(answer(page))
    assert "as Theirs is not shown to be better than chance" in said and "the Gender gap of Ours and of Theirs" in said
    assert "the balanced accuracy was" in said and not re.findall(r"\bold\b|\bsex\b|female", said)
    assert "as old is not shown" in page.evaluation.claims.reason[0] and "sex gap" in page.evaluation.claims.warnings[1]


@pytest.mark.parametrize(
    ("attribute", "key", "shown"),
    [
        ("sex", "0 - 1, adjusted for view_position and sex", "F - M, adjusted for view position and Sex"),
        ("sex x site", "0 x 1 - 1 x 0", "F x South - M x North"),
        ("age", "40 to <60 - >=60", "40 to under 60 - Old"),
        ("band", "20 - 40 - 41 - 60", "Young - 41 - 60"),
    ],
)
def test_a_group_is_named_within_contrasts_and_intersections(attribute, key, shown):
    named = {
        "sex": {0: "F", 1: "M"},
        "site": {0: "North", 1: "South"},
        "age": {">=60": "Old"},
        "band": {"20 - 40": "Young"},
    }
    assert Names(groups=named, columns={"sex": "Sex"}).group(attribute, key) == shown


@pytest.mark.parametrize("names", [{"arms": {"new": "old"}}, {"groups": {"sex": {"female": "A", "male": "A"}}}])
def test_two_things_may_not_share_a_name(names):
    with pytest.raises(UserError, match="would both be called"):
        audited(names=names)


def test_an_audit_takes_a_title_and_names_and_by_default_the_tables_own_headers(tmp_path):
    TABLE.rename(columns={"sex": "Patient Sex"}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "names.yaml").write_text("arms: {new: Ours}")
    options = ["--compare", "new:old", "--resamples", 100, "--names", tmp_path / "names.yaml", "--title", "<Mine>"]
    assert "holds: Ours is better than old in AUC" in fairtrial(
        "audit", tmp_path / "t.csv", *options, "--out", tmp_path
    )
    page = (tmp_path / "report.html").read_text()
    assert "<h1>&lt;Mine&gt;</h1>" in page and "Patient Sex: female" in page


# Statements that are inherited.


def two_trials(own):
    cohort = {"reader": "manifest", "dataset": "own", "positive": "Edema"}
    claims = {"c": {"statement": "It finds edema", "comparisons": [{"arm": "a", "metric": "auc", "target": 0.8}]}}
    train = {"seeds": [0], "settings": {"backbone": {"model": "resnet18"}}, "arms": {"a": {}, "b": {}}}
    first = {
        "cohort": "edema",
        "title": "Edema",
        "names": {"arms": {"b": "B"}},
        "train": train,
        "judge": {"claims": claims},
    }
    cohorts = {"edema": cohort, "mass": cohort | {"positive": "Mass"}}
    return read_project(
        {"folders": {"own": "."}, "cohorts": cohorts, "classifier": {"one": first, "two": {"extends": "one"} | own}}
    )


def test_an_inherited_statement_may_not_name_another_trials_finding():
    [problem] = two_trials({"cohort": "mass"}).problems
    assert problem.startswith("classifier.two.judge.claims.c") and "names 'edema'" in problem
    assert two_trials({"cohort": "mass", "judge": {"claims": {"c": {"statement": "It finds a mass"}}}}).problems == []
    same = two_trials({"cohort": "edema", "train": {"arms": {"b": None}}})
    assert same.problems == [] and same.trials["classifier", "two"][0].title is None
    assert "unknown arm 'c'" in two_trials({"cohort": "edema", "names": {"arms": {"c": "C"}}}).problems[0]


# Sentences about the data.


def methods_of(cohort, unit):
    counts = population.of_cohort(cohort, cohort.classes, Names(), unit)
    whole = population.Population(len(cohort.cases), [], counts)
    return " ".join(
        [*methods_text.data(cohort, whole, unit), *methods_text.split(cohort.cases, None, 2, unit, cohort.item)]
    )


def test_the_methods_speak_of_windows_and_of_patients_only_where_there_are_some(tmp_path):
    def methods():
        prepare(Manifest(reader="manifest", dataset="own", image_size=32), Folder(tmp_path / "raw"), tmp_path / "out")
        return methods_of(Cohort.read(tmp_path / "out"), "image")

    write_eyes(tmp_path / "raw", 20)
    assert not re.findall("DICOM|window|bits|patient|subject", methods())
    noise = np.random.default_rng(0).integers(255, size=(2, 32, 32))
    (tmp_path / "raw/eye0.png").write_bytes(dicom(noise[0].astype(np.uint8)))
    Image.fromarray((200 * noise[1]).astype(np.uint16)).save(tmp_path / "raw/eye1.png")
    assert re.findall(r"(DICOM files|Images of over 8 bits) were mapped[^.]* 1 of 20", methods()) == [
        "DICOM files",
        "Images of over 8 bits",
    ]


def test_a_cohort_accounts_for_every_row_that_it_was_offered(tmp_path):
    table, vectors = patients()
    table["Edema"] = table["Edema"].astype(object).mask(table.index < 6, "")
    rules = {"blank_labels": "skip", "pilot": {"share": 0.1}, "max_subjects": {"train": 50}}
    cohort = cohort_of(tmp_path, table, vectors, columns={"label": "Edema"}, **rules)
    counts, reasons = zip(*cohort.card["left_out"], strict=True)
    assert reasons == ("with a blank or uncertain label", "set aside for pilots", "beyond a seeded cap on subjects")
    assert sum(counts) + len(cohort.cases) == len(table)


# Warnings.


def test_a_model_that_calls_no_case_is_shown_at_a_threshold_at_which_it_does():
    table = WITH_VAL.query("arm == 'old'").assign(score=lambda rows: rows.score / 3)
    page = audited(table, posthoc=["old"])
    gap = estimate(page.evaluation, "tpr_gap", "sex", arm="old+tuned")
    assert page.table_arms == ["old (tuned threshold)"] and gap.value > 0.3
    assert f"The largest gap beyond chance is {gap.value:.2f}" in text(answer(page))
    threshold = float(tables.tables(page)["results"].rows.threshold[1].partition(" ")[0])
    called = table.query("split == 'test'").groupby("seed").score.apply(lambda scores: (scores >= threshold).mean())
    assert called.max() == pytest.approx(estimate(page.evaluation, "positive_rate", arm="old+tuned").value, abs=0.08)
    alone = audited(table)
    said = groups.largest_gap(alone, groups.on_the_page(alone))
    assert "in the AUC of positives of old by sex" in said and "taken over all thresholds" in said


def test_a_warning_that_conditions_share_is_said_once_and_names_them():
    one = TABLE.query("arm == 'old' and seed == 0")
    table = pd.concat(one.assign(condition=f"c{n}", score=one.score / (3 if n in (1, 2) else 1)) for n in range(6))
    page = audited(table)
    said = text(claims.limits_box([], page.cautions(page.arms)))
    assert said.count("gives almost every case one class") == 1 and "looks fair (under c1 and c2)" in said
    assert "drawn for 1 of the 6 conditions" in text(curves.curves_section(page))


def test_a_threshold_is_no_warning_on_a_claim_about_scores():
    table = TABLE.assign(score=TABLE.score / 3)
    found = judged(table, {"claims": {name: claim({"metric": name}) for name in ("auc", "sensitivity")}})
    assert "near-constant" in row(found.claims, claim="sensitivity").warnings
    assert not re.search("near-constant|majority", row(found.claims, claim="auc").warnings)


def test_a_balanced_threshold_for_a_rare_finding_is_warned_of_only_in_a_claim_on_accuracy():
    table = trial({"new": 0.55, "old": 0.5}, cases=4000, seeds=1)
    table = table[(table.label == 0) | (table.case.astype(int) % 5 == 0)].assign(
        prediction=lambda rows: (rows.score > 0.3) * 1
    )
    found = judged(table, {"claims": {name: claim({"metric": name}) for name in ("accuracy", "sensitivity")}})
    assert 0.5 < estimate(found, "balanced_accuracy", arm="old").low < 0.6
    assert ["majority" in one for one in found.claims.warnings] == [True, False]


@pytest.mark.parametrize(
    ("ours", "warned"),
    [
        ({"model": "B"}, []),
        ({"model": "B", "image size": "64 px"}, ["image size"]),
        ({"model": "B", "method": "focal"}, ["model"]),
        ({"budget": "20 epochs"}, ["budget"]),
    ],
)
def test_a_difference_is_a_warning_unless_it_is_the_question(ours, warned):
    theirs = {"model": "A", "method": "plain", "image size": "32 px", "budget": "10 epochs"}
    found = judged(
        TABLE, {"claims": {"c": claim({"metric": "auc"})}}, setups={"": {"new": theirs | ours, "old": theirs}}
    )
    assert re.findall(r"(?:method: |\), )([a-z ]+) \(", found.claims.warnings.item()) == warned
