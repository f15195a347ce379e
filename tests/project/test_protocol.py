"""What the record says after each way of working. Results are made up, as only their files matter here."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, fairtrial
from ruamel.yaml import YAML
from running import call, commit

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.pipeline import leftovers
from fairtrial.pipeline.protocol import declaring, record, standing
from fairtrial.pipeline.resolution import resolve
from fairtrial.pipeline.validation import read_project
from fairtrial.reporting import protocol
from fairtrial.storage.digests import digest

PARAMS = """\
profile: mine
phantoms:
  spots: {subjects: 120}
  dots: {subjects: 90}
classifier:
  first:
    cohort: spots
    train:
      seeds: [0, 1]
      settings: {backbone: {model: test_resnet, pretrained: false}}
      arms: {plain: {}, balanced: {method: balance_classes}, other: {penalty: 1.0}}
    judge:
      resamples: 100
      claims:
        helps:
          statement: Balancing helps
          comparisons: [{arm: balanced, control: plain, metric: auc, margin: 0.02}]
"""
SECOND = "  second: {extends: first, cohort: dots}\n"
SPANNING = "claims:\n  both: {statement: It helps, parts: [classifier.first.helps, classifier.second.helps]}\n"
WIDER = ("margin: 0.02", "margin: 0.05")
FIXED, UNKNOWN = "fixed beforehand", "not recorded whether it was fixed beforehand"
CHANGED = "{} changed after results existed"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("DVC_ROOT", raising=False)


def declare(*edits, text=PARAMS):
    """What `resolve` does."""
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    project = read_project(YAML(typ="safe").load(text))
    project.require_no_problems()
    project.protocol = declaring.update(project)
    assert project.protocol == record.read()
    leftovers.retire_results(project.trials)
    return project


def results(study, name, text):
    (folder := layout.RESULTS / study / name).mkdir(parents=True, exist_ok=True)
    (folder / "metrics.json").write_text(text)


def run(*edits, text=PARAMS):
    project = declare(*edits, text=text)
    for study, name in project.trials:
        results(study, name, digest(edits, text))
    record.note_results()
    return project


def as_a_clone():
    layout.JUDGED.unlink()


def said(trial="first", claim="helps"):
    return protocol.wording(standing.of_trial(record.read(), f"classifier.{trial}").claims[claim])


def seeds(*numbers):
    return "seeds: [0, 1]", f"seeds: {list(numbers)}"


@pytest.mark.parametrize("cloned", [False, True])
def test_a_rerun_changes_neither_the_record_nor_any_stages_settings(cloned):
    settings, text = resolve(run()), layout.PROTOCOL.read_text()
    if cloned:
        as_a_clone()
    assert resolve(run()) == settings and layout.PROTOCOL.read_text() == text and said() == FIXED
    assert all(word in text for word in ('"margin": 0.02', '"seeds": [0, 1]', '"other"', '"results_existed": false'))


def test_an_edit_before_any_result_is_still_beforehand():
    declare()
    run(WIDER, seeds(0, 1, 2))
    assert said() == FIXED
    declare(seeds(0, 1, 2))
    assert said() == CHANGED.format("margin")


@pytest.mark.parametrize("cloned", [False, True])
@pytest.mark.parametrize(
    ("edit", "what"),
    [
        (WIDER, "margin"),
        (("metric: auc", "metric: accuracy"), "comparisons"),
        (("plain: {}", "plain: {penalty: 2.0}"), "arms"),
        (("      arms:", "      conditions: {a: {}, b: {penalty: 2.0}}\n      arms:"), "arms"),
        (("subjects: 120", "subjects: 200"), "data"),
        (("cohort: spots", "cohort: dots"), "data"),
        (("      arms:", "      folds: 3\n      arms:"), "data"),
        (("resamples: 100", "resamples: 200"), "analysis"),
    ],
)
def test_an_edit_after_results_is_named_until_it_is_undone(edit, what, cloned):
    before = resolve(run())
    if cloned:
        as_a_clone()
    text = layout.PROTOCOL.read_text()
    run(edit)
    assert said() == CHANGED.format(what) and layout.PROTOCOL.read_text().startswith(text)
    assert resolve(declare()) == before and said() == FIXED


@pytest.mark.parametrize(
    "edit",
    [
        ("Balancing helps", "Balancing raises the AUC"),
        ("penalty: 1.0", "penalty: 2.0"),  # of an arm that the claim does not read
        ("plain: {}", "plain: {method: plain, threads: 2}"),
        ("resamples: 100", "resamples: 100\n      compare: ['other:plain']\n      attributes: [tone]"),
        seeds(1, 0),
    ],
)
def test_an_edit_that_is_no_part_of_the_test_leaves_it_fixed(edit):
    run()
    run(edit)
    assert said() == FIXED


def test_an_edit_to_an_arms_own_code_counts_and_one_to_a_comment_does_not():
    shutil.copytree(ROOT / "methods", "methods")
    own, file = ("method: balance_classes", "method: methods.prototypes:Prototypes"), Path("methods/prototypes.py")
    run(own)
    for line, expected in (("# why\n", FIXED), ("SCALE = 2\n", CHANGED.format("arms"))):
        file.write_text(file.read_text() + line)
        declare(own)
        assert said() == expected


def test_new_names_neither_cost_a_claim_its_standing_nor_win_it_back():
    run()
    names = [("helps:", "gains:"), ("first:", "later:"), ("mine", "ours")]
    for count in (1, 2, 3):
        run(*names[:count])
    assert said("later", "gains") == FIXED
    run(*names, ("balanced: {", "balanced: {penalty: 3.0, "))
    assert said("later", "gains") == CHANGED.format("arms")
    run(("first:", "third:"), ("helps:", "wins:"), WIDER)
    assert said("third", "wins") == CHANGED.format("margin")


def test_a_claim_that_takes_anothers_place_is_new_and_the_other_is_withdrawn():
    run()
    run(("helps:", "lucky:"), ("arm: balanced", "arm: other"), ("Balancing helps", "A penalty helps"))
    trial = standing.of_trial(record.read(), "classifier.first")
    assert said(claim="lucky") == "written after results existed" and trial.withdrawn == ("Balancing helps",)
    assert " ".join(protocol.methods_sentences(trial, ["lucky"])) == (
        "The project's record shows claim 1 (written after results existed). "
        "Withdrawn after results existed: \u201cBalancing helps\u201d."
    )


@pytest.mark.parametrize("cloned", [False, True])
def test_each_other_set_of_seeds_that_had_results_is_a_look(cloned):
    def looks(project):
        if cloned:
            layout.JUDGED.unlink(missing_ok=True)
        return resolve(project)[Path("data/settings/judge_classifier/first.yaml")]["looks"]

    control = ("      claims:", "      positive_control: {arm: plain, metric: auc, target: 0.5}\n      claims:")
    assert looks(run(control)) == {}
    assert looks(declare(control, seeds(0, 1, 2))) == {"helps": 1, "positive_control": 1}  # and it is never judged
    assert looks(run(seeds(0, 1, 2, 3))) == {"helps": 1}
    assert said() == f"{FIXED}; seeds added afterwards, so it allows for 1 earlier look"
    assert looks(run(seeds(4, 5))) == looks(run(seeds(4, 5), WIDER)) == looks(run()) == {"helps": 2}
    assert said() == f"{FIXED}; seeds changed afterwards, so it allows for 2 earlier looks"


def test_a_claim_about_a_new_arm_pays_for_no_look():
    run()
    run(seeds(0, 1, 2), ("helps:", "new:"), ("balanced", "fresh"))
    assert said(claim="new") == "written after results existed"


def test_the_record_reaches_no_stage_that_trains():
    run(seeds(7))
    project = declare()
    with_record, project.protocol = resolve(project), []
    changed = {path.as_posix() for path, values in resolve(project).items() if values != with_record[path]}
    assert changed == {
        f"data/settings/{name}.yaml" for name in ("judge_classifier/first", "report_classifier/first", "summary")
    }


@pytest.mark.parametrize("cloned", [False, True])
def test_profiles_keep_their_trials_of_one_name_apart(cloned):
    run()
    if cloned:
        as_a_clone()
    layout.PROFILES.mkdir()
    (layout.PROFILES / "large.yaml").write_text(large := PARAMS.replace("mine", "large").replace("120", "999"))
    layout.PARAMS.write_text(PARAMS)
    fairtrial("use", "large")
    run(seeds(0, 1, 2), text=large)
    assert said() == FIXED
    declare(WIDER)
    assert said() == CHANGED.format("margin")


@pytest.mark.parametrize("retired", [False, True])
def test_results_that_are_older_than_the_record_are_never_taken_for_planned(retired):
    results("classifier", "first", "of an earlier release")
    if retired:
        leftovers.retire_results([])
    run()
    assert said() == UNKNOWN
    run(WIDER, seeds(0, 1, 2))
    assert said() == CHANGED.format("margin") + "; seeds added afterwards, so it allows for 1 earlier look"


def test_a_deleted_record_comes_back_from_the_journal_or_else_knows_nothing():
    run()
    run(WIDER)
    for files, expected in (([layout.PROTOCOL], CHANGED.format("margin")), ([layout.PROTOCOL, layout.JUDGED], UNKNOWN)):
        for file in files:
            file.unlink()
        declare(WIDER)
        assert said() == expected


def test_results_that_were_thrown_away_still_count():
    run()
    committed = layout.PROTOCOL.read_bytes()
    run(seeds(0, 1, 2))
    layout.PROTOCOL.write_bytes(committed)
    shutil.rmtree(layout.RESULTS)
    declare()  # as an old commit is reproduced
    assert said() == FIXED and layout.PROTOCOL.read_bytes() == committed
    declare(seeds(0, 1, 2, 3))
    assert "2 earlier looks" in said()


def test_git_merges_the_records_of_teammates():
    def git(*arguments):
        call(Path(), "git", *arguments)

    git("init", "--quiet", "--initial-branch", "main")
    shutil.copy(ROOT / ".gitattributes", ".")
    Path(".gitignore").write_text("/data\n/results\n")
    run()
    commit(Path())
    for branch, own in (("theirs", (0, 1, 2)), ("ours", (0, 1, 3))):
        git("checkout", "--quiet", "-b", branch, "main")
        as_a_clone()
        run(seeds(*own))
        run(seeds(*own), WIDER)
        commit(Path())
    git("merge", "--quiet", "--no-edit", "theirs")
    declare(seeds(0, 1, 2, 3))
    assert said() == f"{FIXED}; seeds added afterwards, so it allows for 3 earlier looks"


@pytest.mark.parametrize("line", ["<<<<<<< HEAD", "[]", '{"format": 1, "event": "judged"}'])
def test_a_damaged_record_is_named_and_left_as_it_is(line):
    run()
    layout.PROTOCOL.write_text(text := layout.PROTOCOL.read_text() + line)
    with pytest.raises(UserError, match=r"protocol\.jsonl: line 2 is no entry"):
        declare(WIDER)
    assert layout.PROTOCOL.read_text() == text


def spanning_said(name="both"):
    return protocol.wording(standing.of_spanning(record.read(), name))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("both:", "renamed:"), FIXED),
        (WIDER, CHANGED.format("parts")),
        (("second", "third"), CHANGED.format("parts")),
        (("It helps,", "It helps, primary: true,"), CHANGED.format("rank as primary")),
        (seeds(0, 1, 2), f"{FIXED}; seeds added afterwards, so it allows for 1 earlier look"),
    ],
)
def test_a_spanning_claim_stands_as_its_own_words_and_its_parts_do(edit, expected):
    text = PARAMS + SECOND + SPANNING
    declare(text=PARAMS + SECOND)
    run(text=text)
    assert spanning_said() == FIXED
    assert spanning_said(*declare(edit, text=text).spanning) == expected


def test_a_spanning_claim_that_follows_its_parts_results_is_not_fixed_beforehand():
    run()
    run(text=PARAMS + SECOND + SPANNING)
    assert spanning_said() == "written after results existed" and said("second") == FIXED
    layout.PROTOCOL.unlink()
    as_a_clone()
    declare(text=PARAMS + SECOND + SPANNING)
    assert spanning_said() == UNKNOWN


def test_a_pilot_is_no_look_at_the_trial_and_takes_no_folds():
    real = "folders: {skin: skin}\ncohorts:\n  spots: {reader: milk10k, dataset: skin, pilot: {run: true}}\nphantoms:\n"
    text = (PARAMS + SECOND + SPANNING).replace("phantoms:\n  spots: {subjects: 120}\n", real)
    text = text.replace("dots: {subjects: 90}", "unused: {}").replace("cohort: dots", "cohort: spots")
    run(text=text)
    run(("run: true", "run: false"), WIDER, seeds(0, 1, 2), text=text)
    assert said() == FIXED == protocol.wording(standing.of_spanning(record.read(), "both"))
    run(text=text)  # nor does a pilot wipe out the trial's past
    declare(("run: true", "run: false"), seeds(0, 1, 2), text=text)
    assert said() == CHANGED.format("margin")
    with pytest.raises(UserError, match="folds would test every case"):
        declare(("seeds:", "folds: 5\n      seeds:"), text=text)
