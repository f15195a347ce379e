"""What trains a run again, and what does not."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import logged, run_trial, trial_of
from toys import ARMS, PROBE, toy_study

from fairtrial.config.merging import merge
from fairtrial.storage import code, store
from fairtrial.studies import registry
from fairtrial.training.result import forget, stored
from fairtrial.training.settings import Train
from fairtrial.trials import keys
from fairtrial.trials.outputs import read_runs
from fairtrial.trials.runs import list_runs

NUMERICAL = {"numpy", "pandas", "scipy", "sklearn", "torch", "torchvision", "timm", "transformers", "open_clip", "ot"}
KEYS = """
import json, sys
from fairtrial.storage.code import PACKAGE, code_digest
from fairtrial.studies import registry
from fairtrial.trials import executor, keys
found = {study: keys.code_key(registry.arm_class(study)) for study in registry.STUDIES}
print(json.dumps(found | {"features": code_digest(PACKAGE / "models/frozen.py"), "torch": "torch" in sys.modules}))
"""


def code_keys(source):
    done = subprocess.run(
        [sys.executable, "-c", KEYS], env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True
    )
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def unedited():
    return code_keys(code.PACKAGE.parent)


HARMLESS = [
    ("config/errors.py", "error: ", "fault: "),
    ("training/loop.py", "lower the learning rate", "try a lower learning rate"),
    ("training/loop.py", '"""The one training loop."""', '"""The loop."""  # and a comment'),
    ("training/resume.py", "resuming after epoch", "going on after epoch"),
    ("training/description.py", "was left out", "was skipped"),
    ("models/features.py", "or choose a smaller one", "or take a smaller one"),
    ("studies/fedmme/description.py", "the clients voted", "they voted"),
    ("studies/skewprune/checks.py", "needs images of", "takes images of"),
    ("studies/classifier/workload.py", "SOLVING = 5", "SOLVING = 6"),
    ("evaluation/statistics/inference.py", "ALPHA = 0.05", "ALPHA = 0.01"),
    ("evaluation/statistics/thresholds.py", "youden.argmax()", "youden.argmin()"),
    ("reporting/style.css", "{", "{ "),
]


@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        (HARMLESS, set()),
        ([("studies/fairmoe/losses.py", "SHARP = 0.02", "SHARP = 0.03")], {"fairmoe"}),
        ([("training/criteria.py", ".sum() / 2", ".sum() / 3")], set(registry.STUDIES)),
        ([("training/pixels.py", '"bilinear"', '"bicubic"')], {*registry.STUDIES, "features"}),
    ],
)
def test_a_message_a_page_or_a_statistic_is_in_no_key_and_a_loss_is_in_its_studys(tmp_path, unedited, edits, changed):
    package = shutil.copytree(code.PACKAGE, tmp_path / "fairtrial")
    for name, old, new in edits:
        text = (package / name).read_text()
        assert old in text
        (package / name).write_text(text.replace(old, new))
    (package / "training/.#loop.py").write_text("an editor's lock")
    assert {name for name, key in code_keys(tmp_path).items() if key != unedited[name]} == changed
    assert unedited["torch"] is False


@pytest.mark.parametrize("study", registry.STUDIES)
def test_keyed_code_imports_no_numerical_code_that_is_not_keyed(study):
    """`storage` only keeps arrays, and what it returns enters a key by value."""

    def imported(file):
        return {one for name in code.imported_names(file) for one in code.package_files(name)}

    def is_numerical(file):
        return bool(NUMERICAL & {name.partition(".")[0] for name in code.imported_names(file)})

    keyed = set(keys.study_files(registry.arm_class(study)))
    unkeyed = {one for file in keyed for one in imported(file) if one.name != "__init__.py"} - keyed
    assert {file.parent.name for file in unkeyed if is_numerical(file)} == {"storage"}
    # `tables` spells the names of columns in the settings, which enter by value too.
    assert {file.parent.name for file in unkeyed if file.name not in code.PROSE} == {"config", "storage", "tables"}


def test_only_the_loader_reads_pretrained_weights():
    loads = re.compile(r"from_pretrained|get_state_dict|open_clip\.create_model|safetensors\.torch")
    assert [file.name for file in code.PACKAGE.rglob("*.py") if loads.search(file.read_text())] == ["loading.py"]


def run_keys(cohort, study="classifier", arms=None, **train):
    settings = Train(seeds=[0], settings=ARMS[study], arms=arms or {"a": {}}, **train)
    return [run.key for run in list_runs(trial_of(toy_study(study, cohort), cohort, settings))]


@pytest.mark.parametrize(("version", "same"), [("{}.{}.99+cpu", True), ("{}.9{}.0", False)])
def test_a_librarys_minor_version_is_in_the_key(cohort, monkeypatch, version, same):
    before, installed = run_keys(cohort), code.library_versions()
    other = version.format(*installed["torch"].split("."))
    monkeypatch.setattr(code, "library_versions", lambda: installed | {"torch": other})
    monkeypatch.setattr(keys, "code_key", keys.code_key.__wrapped__)
    assert (run_keys(cohort) == before) == same


def with_column(cohort, name):
    cases = cohort.cases.assign(**{name: np.where(np.arange(len(cohort.cases)) // 2 % 2, "odd", "even")})
    attributes = list(dict.fromkeys([*cohort.attributes, *([] if name == "note" else [name])]))
    return dataclasses.replace(cohort, cases=cases, card=cohort.card | {"attributes": attributes})


@pytest.mark.parametrize(
    ("study", "arm", "train", "column", "same"),
    [
        *((study, {}, {"folds": 3}, column, True) for study in ARMS for column in ("sex", "new")),
        ("classifier", {}, {}, "note", True),
        ("classifier", {}, {}, "tone", False),
        ("classifier", {}, {"folds": 3, "stratify": ["sex"]}, "sex", False),
        ("classifier", {"own": {"function": "methods.any:train"}}, {}, "sex", False),
        ("fairmoe", {}, {}, "note", False),
        ("fedmme", {"partition": {"kind": "site", "column": "sex"}}, {}, "sex", False),
    ],
)
def test_a_column_is_in_the_key_only_if_the_run_reads_it(cohort, study, arm, train, column, same):
    before, after = (run_keys(one, study, {"a": arm}, **train) for one in (cohort, with_column(cohort, column)))
    assert (before == after) == same


def test_threads_are_in_the_key_and_are_what_a_run_gets(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("methods").mkdir()
    Path("methods/mine.py").write_text(
        "import torch\ndef train(task, fit):\n    print(torch.get_num_threads(), file=open('n', 'a'))\n"
    )
    arms = {"one": {}, "two": {"threads": 2}}
    settings = ARMS["classifier"] | {"own": {"function": "methods.mine:train"}}
    run_trial(toy_study("classifier", cohort), cohort, tmp_path, settings, arms)
    assert Path("n").read_text().split() == ["1", "2"]


@pytest.mark.parametrize("pulled", [False, True])
@pytest.mark.parametrize("mode", [PROBE, {"train": {"epochs": 1}}])
def test_a_new_threshold_or_attribute_trains_nothing_and_gives_a_cold_runs_tables(
    cohort, tmp_path, capsys, mode, pulled
):
    def tables(cohort, threshold):
        swept = {"sweep": {"by": "balanced_accuracy", "values": {"penalty": [0.1, 1]}}}
        arms = {"plain": {}} if pulled else {"plain": {}, "swept": swept}  # a sweep's candidates do not travel
        settings = merge(ARMS["classifier"], mode | {"threshold": threshold})
        return run_trial(toy_study("classifier", cohort), cohort, tmp_path, settings, arms)

    before = tables(cohort, "tuned")
    if pulled:
        shutil.rmtree(store.root())
        for run in read_runs(tmp_path / "runs", tmp_path / "models"):
            stored(run.key, lambda run=run: run.result, weights=False)
    changed = cohort if pulled else with_column(cohort, "new")
    warm = tables(changed, 0.999999)
    assert "stored, 0 to train" in capsys.readouterr().out
    assert not warm["predictions"].prediction.equals(before["predictions"].prediction)
    assert ("new" in set(logged(warm, "mechanism", "plain", "attribute_auc").part)) != pulled
    with store.temporary():
        cold = tables(changed, 0.999999)
    for name in ("predictions", "mechanism"):
        assert (
            warm[name]
            .sort_values(list(warm[name]), ignore_index=True)
            .equals(cold[name].sort_values(list(cold[name]), ignore_index=True))
        )


def test_forgetting_a_run_trains_it_again_with_the_work_that_it_shares(cohort, tmp_path):
    settings = merge(ARMS["skewprune"], {"train": {"epochs": 1}, "finetune": {"epochs": 1}})
    run_trial(toy_study("skewprune", cohort), cohort, tmp_path, settings, {"a": {}, "b": {"prune": []}})
    first, second = (run.key for run in read_runs(tmp_path / "runs", tmp_path / "models"))
    assert len(list(store.root().glob("runs/[!.]*"))) == 5  # the unpruned model, and each arm with its fine-tuning
    forget(first)
    left = [entry.name for entry in store.root().glob("runs/[!.]*")]
    assert len(left) == 2 and second in left


FILES = {
    "methods/first.py": "from methods.shared import helper\nimport outside\ndef train(task, fit): ...\n",
    "methods/second.py": "from .shared import helper\ndef train(task, fit): ...\n",
    "methods/reader.py": "from pathlib import Path\ndef train(task, fit): Path(__file__).with_name('table.csv')\n",
    "methods/by_name.py": "import importlib\ndef train(task, fit): importlib.import_module('methods.unused')\n",
    "methods/shared/helper.py": "RATE = 1\n",
    "methods/unused.py": "",
    "methods/table.csv": "",
    "src/outside.py": "",
}


@pytest.mark.parametrize(
    ("file", "added", "arms"),
    [
        ("methods/first.py", "x = 1", {"first", "by_name"}),
        ("methods/first.py", "# a comment", set()),
        ("methods/first.py", "print(1)", {"first", "by_name"}),
        ("methods/shared/helper.py", "x = 1", {"first", "second", "by_name"}),
        ("src/outside.py", "x = 1", {"first", "by_name"}),
        ("methods/new.py", "x = 1", {"by_name"}),
        ("methods/table.csv", "1", {"reader", "by_name"}),
        *((f"methods/{name}", "1", set()) for name in (".DS_Store", ".first.py.swp", "first.py~")),
    ],
)
def test_an_edit_to_a_users_file_reaches_only_the_arms_that_use_it(cohort, tmp_path, monkeypatch, file, added, arms):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    own = {name: {"own": {"function": f"methods.{name}:train"}} for name in ("first", "second", "reader", "by_name")}
    own["plain"] = {}
    before = run_keys(cohort, arms=own)
    Path(file).write_text(FILES.get(file, "") + added)
    assert {name for name, old, new in zip(own, before, run_keys(cohort, arms=own), strict=True) if old != new} == arms
