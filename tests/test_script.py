"""A user's own command as an arm."""

import dataclasses
import difflib
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import ROOT, fairtrial, logged, run_trial, scores_by_arm, trial_of
from PIL import Image
from running import call, dvc, ran, write_eyes
from toys import ARMS, PROBE, toy_study

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.config.settings import parse
from fairtrial.project import script_check
from fairtrial.storage import store
from fairtrial.studies.classifier.study import STUDY
from fairtrial.training.script_settings import Script
from fairtrial.training.settings import Train
from fairtrial.training.targets import Classes
from fairtrial.trials.executor import execute
from fairtrial.trials.external_cohort import ExternalCohort
from fairtrial.trials.rows import blind
from fairtrial.trials.runs import list_runs
from fairtrial.trials.script.run import ScriptJob
from fairtrial.trials.script.scores import read_scores

# It scores an image by its file's size, and leaves what it was handed in `seen/`. It imports little, to start quickly.
SCRIPT = """\
import csv, json, os, pathlib, shutil, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
rows = list(csv.DictReader(open(flags["--cases"])))
seen = pathlib.Path("methods").resolve().parent / "seen"
seen.mkdir(exist_ok=True)
shutil.copy(flags["--cases"], seen / f"{flags['--seed']}.csv")
facts = {"flags": flags, "threads": os.environ["OMP_NUM_THREADS"], "folder": sorted(os.listdir())}
print(json.dumps(facts), file=open(seen / "calls", "a"))
open("best.pt", "w")
print("a private remark")
scores = [(row["case"], os.path.getsize(row["image"]) % 1000 / 1000) for row in reversed(rows)]
if flags.get("--oracle") == "yes":
    scores = [(row["case"], int(row["label"] == "1")) for row in rows]
# MORE
csv.writer(open(flags["--scores"], "w")).writerows([("case", "score"), *scores])
"""
MINE = {"script": {"command": "python methods/mine.py"}}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"methods/mine.py": SCRIPT})


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def calls():
    return [json.loads(line) for line in Path("seen/calls").read_text().splitlines()]


def mine(**script):
    return merge(MINE, {"script": script})


def run(cohort, arms, settings=None, **train):
    return run_trial(STUDY, cohort, Path(), settings or {}, arms, **train)


def file_scores(cohort):
    """What `SCRIPT` gives each case."""
    sizes = {file.stem: file.stat().st_size for file in store.root().glob("images/*/*.png")}
    return (cohort.cases["image_hash"].map(sizes) % 1000 / 1000).set_axis(cohort.cases["case"])


def test_a_script_is_paired_with_a_built_in_arm_and_each_score_finds_its_case(cohort, capsys):
    settings, arms = merge(ARMS["classifier"], PROBE), {"probe": {}, "mine": MINE | {"image_size": None, "threads": 2}}
    tables = run(cohort, arms, settings, folds=2)
    probe, own = (tables["predictions"].query(f"arm == '{arm}'").reset_index(drop=True) for arm in arms)
    assert own[["fold", "case", "split"]].equals(probe[["fold", "case", "split"]])
    assert own["score"].tolist() == file_scores(cohort)[own["case"]].tolist()
    thresholds = logged(tables, "mechanism", "mine", "threshold").set_index("fold")["value"]
    assert (own["prediction"] == "1").equals(own["score"] >= own["fold"].map(thresholds))
    assert len(list(store.root().glob("images/[!.]*"))) == 1
    first, second = calls()
    assert first["threads"] == "2" and first["flags"]["--seed"] != second["flags"]["--seed"]
    assert second["folder"] == ["cases.csv", "methods", "src"]  # without the first run's checkpoint
    run(cohort, arms, settings, folds=2)
    assert "4 stored, 0 to train" in capsys.readouterr().out and len(calls()) == 2


def test_a_script_learns_nothing_of_a_test_case_but_its_pixels(cohort):
    order = np.argsort(cohort.cases["label"].to_numpy(), kind="stable")
    by_class = Cohort(cohort.images[order], cohort.cases.iloc[order].reset_index(drop=True), cohort.card)
    run(by_class, {"mine": MINE | {"attribute": "tone"}})
    table = pd.read_csv("seen/0.csv", keep_default_na=False)
    assert list(table) == ["case", "subject", "split", "label", "class_name", "group", "image"]
    assert not {*table["case"], *table["subject"]} & {*cohort.cases["case"], *cohort.cases["subject"]}
    rows = pd.Index(cohort.cases["image_hash"]).get_indexer([Path(path).stem for path in table["image"]])
    assert np.array_equal([np.asarray(Image.open(path)) for path in table["image"]], cohort.images[rows])
    truth, test = cohort.cases.iloc[rows].reset_index(drop=True), table["split"] == "test"
    assert table["split"].tolist() == truth["split"].tolist() and len(table) == len(cohort.cases)
    assert table.loc[test, ["subject", "label", "class_name", "group"]].drop_duplicates().to_numpy().tolist() == [
        ["", -1, "", ""]
    ]
    assert (
        table.loc[~test, ["label", "group"]].to_numpy().tolist()
        == truth.loc[~test, ["label", "tone"]].to_numpy().tolist()
    )
    assert np.array_equal(table["subject"][~test].factorize()[0], truth["subject"][~test].factorize()[0])
    assert (truth["label"][test].diff().abs() == 1).sum() > 2
    files = sorted(map(Path, table["image"]))
    assert files == sorted(files, key=lambda file: file.stat().st_mtime_ns)


def test_a_sweep_chooses_among_a_scripts_options_and_an_external_cohort_is_scored_by_the_same_run(cohort, tmp_path):
    generate(Phantoms(subjects=20, image_size=64, seed=7), tmp_path / "other")
    other = ExternalCohort.of("other", Cohort.read(tmp_path / "other"), cohort, own_ids=True)
    sweep = {"by": "auc", "values": {"script.options.oracle": ["no", "yes"]}}
    train = Train(seeds=[0], arms={"mine": MINE, "swept": MINE | {"sweep": sweep}})
    for _ in range(2):
        execute(trial_of(STUDY, cohort, train, external=[other]), Path("runs"), Path("models"))
    assert len(calls()) == 3
    outside = pd.read_parquet("runs/external.parquet").set_index("case").groupby("arm")["score"]
    assert outside.get_group("mine").to_dict() == file_scores(other.cohort).to_dict()
    assert set(outside.get_group("swept")) == {0}  # the oracle knows no external label
    swept = json.loads(Path("runs/runs.json").read_bytes())["runs"][1]
    assert "Its options were oracle=yes." in swept["description"]["methods"]


def test_given_features_are_handed_over_in_the_tables_order(cohort):
    pytest.importorskip("sklearn")
    shutil.copy(ROOT / "methods/script_sklearn.py", "methods")
    labels = np.arange(len(cohort.cases)) % 3
    three = dataclasses.replace(
        cohort, cases=cohort.cases.assign(label=labels), card=cohort.card | {"classes": [*"abc"]}
    )
    data = dataclasses.replace(blind(three), images=cohort.images[:, :0, :0], features=np.eye(3, dtype="f")[labels])
    arm = parse(STUDY.kind, {"script": {"command": "python methods/script_sklearn.py", "options": {"trees": 5}}}, "")
    result = ScriptJob(arm.script, arm, 0, data, {}).run()
    assert np.array_equal(result.scores, np.eye(3)[labels[data.scored]])
    assert not list(store.root().glob("images/*"))


@pytest.mark.parametrize("study", [study for study in ARMS if study != "classifier"])
def test_an_arm_of_any_study_may_be_a_script(cohort, study):
    tables = run_trial(toy_study(study, cohort), cohort, Path(), ARMS[study], {"mine": MINE | {"image_size": 64}})
    assert tables["predictions"]["score"].tolist() == file_scores(cohort)[tables["predictions"]["case"]].tolist()


def test_the_examples_learn_and_an_ordinary_script_joins_with_at_most_ten_changed_lines(cohort):
    shutil.copytree(ROOT / "methods", "methods", dirs_exist_ok=True)
    arms = {name: {"script": {"command": f"python methods/script_{name}.py"}} for name in ("pytorch", "sklearn")}
    tables = run(cohort, arms, {"image_size": 32})
    for name, scores in scores_by_arm(tables).items():
        positive = (tables["predictions"].query(f"arm == '{name}'")["label"] == "1").to_numpy()
        assert (scores[positive] > scores[~positive].T).mean() > 0.75, name

    alone, joined = ROOT / "tests/stand_alone/train.py", ROOT / "methods/script_pytorch.py"
    changes = difflib.SequenceMatcher(None, alone.read_text().splitlines(), joined.read_text().splitlines())
    assert sum(max(b - a, d - c) for kind, a, b, c, d in changes.get_opcodes() if kind != "equal") <= 10
    Path("images").mkdir()
    for row in range(6):
        Image.fromarray(cohort.images[row]).save(f"images/{row}.png")
    splits = np.repeat(["train", "val", "test"], 2)
    pd.DataFrame({"file": [f"{row}.png" for row in range(6)], "label": [0, 1] * 3, "split": splits}).to_csv(
        "labels.csv"
    )
    assert "test accuracy" in call(Path(), sys.executable, alone, "--epochs", "1")


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("run", {}, "run|--cases|a b.csv|--seed|3"),
        ("run --csv={cases} seed={seed} {other}", {}, "run|--csv=a b.csv|seed=3|{other}"),
        ("run {cases} {seed} lr={lr} x={x}", {"lr": 0.1, "x": True}, "run|a b.csv|3|lr=0.1|x=true"),
        (
            "run {cases}{seed}",
            {"a": True, "b": False, "c": None, "d": [1, 2], "e": 0},
            "run|a b.csv3|--a|--d|1|2|--e|0",
        ),
        ("run '$A b' {cases} {seed}", {"note": "$(x); {seed} *"}, "run|$A b|a b.csv|3|--note|$(x); {seed} *"),
    ],
)
def test_values_go_where_the_command_says_or_else_at_its_end(command, options, words):
    assert Script(command=command, options=options).words({"cases": Path("a b.csv"), "seed": 3}) == words.split("|")


@pytest.mark.parametrize(
    ("arm", "train", "message"),
    [
        (mine(command="python a.py && python b.py"), {}, "no shell runs the command"),
        (mine(command="GPU=1 python a.py"), {}, "no shell runs the command"),
        (mine(command="python 'a.py"), {}, "No closing quotation"),
        (mine(command=" "), {}, "expected a command"),
        (mine(options={"seed": 1}), {}, "gives the script its --seed"),
        (mine(options={"--lr": 1}), {}, "write `lr` for --lr"),
        (mine(options={"a": {"b": 1}}), {}, "the option a must be"),
        (MINE | {"own": {"function": "methods.mine:train"}}, {}, "not both"),
        (MINE | {"train": {"epochs": 3}}, {}, "`train` would not reach the script"),
        (MINE | {"sweep": {"by": "auc", "values": {"train.lr": [1]}}}, {}, "`train` would not reach the script"),
        (MINE, {"save_weights": ["mine"]}, "a script's model cannot be saved"),
        (mine(command="python methods/gone.py"), {}, "needs methods/gone.py, which does not exist"),
        (mine(command="python outside.py"), {}, "would miss an edit to the script's file outside.py"),
        (mine(options={"config": "outside.py"}), {}, "would miss an edit to the script's file outside.py"),
        (mine(files=["methods/../tables"]), {}, "would miss an edit to the script's file tables"),
        (mine(command="no-such-program"), {}, "the script's program no-such-program cannot be started"),
    ],
)
def test_what_cannot_work_is_refused_before_any_script_runs(cohort, arm, train, message):
    write({"outside.py": ""})
    with pytest.raises(UserError, match=re.escape(message)):
        run(cohort, {"mine": arm}, **train)
    assert not Path("seen").exists()


FILES = {
    "methods/a/train.py": "import model\n",
    "methods/a/model.py": "from parts import layer\n",
    "methods/a/parts/layer.py": "from . import norm\n",
    "methods/a/parts/norm.py": "",
    "methods/a/unused.py": "",
    "methods/a/named config.yaml": "",
    "methods/a/option.yaml": "",
    "methods/a/tables/weights.csv": "",
    "methods/a/configs/first.yaml": "",
    "methods/b/__main__.py": "",
    "src/c.R": "",
}
KEYED = {
    "a": {
        "command": "python methods/a/train.py '--config=methods/a/named config.yaml'",
        "options": {"more": "./methods/a/option.yaml", "folder": "methods/a/configs"},
        "files": ["methods/a/tables"],
    },
    "b": {"command": f"{sys.executable} -m methods.b"},
    "c": {"command": "sh -c 'Rscript src/c.R {cases}'"},
}


def run_keys(cohort, arms, settings=None, **further):
    train = Train(seeds=[0], arms=arms, settings=settings or {})
    return {run.planned.arm: run.key for run in list_runs(trial_of(STUDY, cohort, train, **further))}


@pytest.mark.parametrize(
    ("file", "arms"),
    [
        *((name, {"a"}) for name in FILES if name.startswith("methods/a/") and "unused" not in name),
        ("methods/a/tables/new.csv", {"a"}),
        ("methods/b/__main__.py", {"b"}),
        ("src/c.R", {"c"}),
        *((name, set()) for name in ("methods/a/unused.py", "methods/a/tables/.DS_Store", "methods/notes.txt")),
    ],
)
def test_an_edit_reaches_only_the_scripts_that_name_declare_or_import_the_file(cohort, file, arms):
    write(FILES)
    scripts = {name: {"script": script} for name, script in KEYED.items()}
    before = run_keys(cohort, scripts)
    write({file: FILES.get(file, "") + "x = 1\n"})
    assert {name for name, key in run_keys(cohort, scripts).items() if key != before[name]} == arms


def test_a_scripts_key_holds_what_it_is_handed_and_nothing_else(cohort):
    changed = [mine(options={"lr": 1}), mine(command="python -u methods/mine.py")]
    changed += [MINE | {key: value} for key, value in {"attribute": "tone", "image_size": 8, "threads": 2}.items()]
    keys = [run_keys(cohort, {"mine": arm})["mine"] for arm in [MINE, *changed]]
    keys.append(run_keys(cohort, {"mine": MINE}, external=[ExternalCohort("other", cohort)])["mine"])
    assert len(set(keys)) == len(keys)
    for_others = {"backbone": {"model": "nobody/nothing"}, "train": {"epochs": 3}, "threshold": 0.3}
    assert run_keys(cohort, {"mine": mine(timeout_minutes=5)}, for_others)["mine"] == keys[0]


CASES = pd.DataFrame({"case": ["case1", "case2", "case3"], "split": ["train", "val", "test"]})


@pytest.mark.parametrize(
    "text",
    [
        "case,score\ncase3,0.75\ncase2,0.5\n",
        "case,split,score\ncase1,train,\ncase2,val,0.5\ncase3,test,0.75\n",
        '"";"Case";"score_1";"score_0"\r\n"1";"case2";0,5;0,5\r\n"2";"case3";0,75;0,25\r\n',
    ],
)
def test_scores_are_read_by_case_and_by_header(text):
    write({"scores.csv": text})
    assert read_scores(Path("scores.csv"), CASES, Classes(["a", "b"]))[1:].tolist() == [[0.5, 0.5], [0.25, 0.75]]


@pytest.mark.parametrize(
    ("text", "classes", "message"),
    [
        ("case,score\ncase3,0.1\n", 2, "no row for 1 val cases, such as case2"),
        ("case,score\ncase2,0.1\ncase3,0.1\ncase3,0.2\n", 2, "repeats cases: row 4"),
        ("case,score\n0,0.1\n1,0.1\n", 2, "was not handed: rows 2"),
        ("case,score\ncase2,-1.5\ncase3,0.1\n", 2, "outside 0-1: row 2"),
        ("case,score\ncase2,0.1\ncase3,\n", 2, "missing scores: row 3"),
        ("case,score\ncase2,0.1\ncase3,tensor(0.1)\n", 2, "not a number: row 3"),
        ("case,score_0,score_1\ncase2,0.9,0.9\ncase3,0,1\n", 2, "do not add up to 1: row 2"),
        ("case,score\ncase2,0.1\ncase3,0.1\n", 3, "no column 'score_0'"),
        ("case,score_1,score_2,score_3\ncase2,0,0,1\ncase3,0,0,1\n", 3, "no column 'score_0'"),
        ("case,score_0,score_1,score_2\ncase2,0,0,1\ncase3,0,0,1\n", 2, "'score_2' is of no class"),
        ("id,score\ncase2,0.1\ncase3,0.1\n", 2, "no column 'case'"),
    ],
)
def test_a_table_that_is_not_whole_or_holds_no_probabilities_is_refused(text, classes, message):
    write({"scores.csv": text})
    with pytest.raises(UserError, match=message):
        read_scores(Path("scores.csv"), CASES, Classes(list("abc")[:classes]))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ValueError('no luck')", r"(?s)failed with exit status 1\. Its log, \S+, ends:.*ValueError: no luck"),
        ("os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("sys.exit()", "wrote no table"),
        ("del scores[:2]", "the script's scores.csv: has no row for 2 test cases"),
        ("os.remove(rows[0]['image'])", "images that all runs share were changed"),
    ],
)
def test_a_script_that_fails_shows_the_end_of_its_log_and_finished_runs_are_kept(cohort, capsys, fault, message):
    write({"methods/mine.py": SCRIPT.replace("# MORE", f"if flags['--seed'] == '1': {fault}")})
    with pytest.raises(UserError, match=message) as error:
        run(cohort, {"mine": MINE}, seeds=[0, 1])
    assert "mine seed 1" in str(error.value) and "a private remark" in str(error.value)
    run(cohort, {"mine": MINE})
    assert "1 stored, 0 to train" in capsys.readouterr().out


def test_a_result_is_not_stored_if_the_script_was_edited_meanwhile(cohort):
    write({"methods/mine.py": SCRIPT.replace("# MORE", "print('x = 1', file=open(__file__, 'a'))")})
    with pytest.raises(UserError, match="changed during the run"):
        run(cohort, {"mine": MINE})
    assert not list(store.root().glob("runs/[!.]*"))


# Its child is deaf to a polite signal.
HANGS = "(trap '' TERM; exec sleep 600) &\necho $$ $! > methods/../ids.tmp\nmv methods/../ids.tmp methods/../ids\n"
HANGS += "echo waiting\nwait\n"
STAGE = """
from pathlib import Path
import signal
from fairtrial.trials.script.process import run_command
signal.signal(signal.SIGINT, signal.default_int_handler)
Path("private").mkdir()
run_command(["sh", "methods/hangs.sh"], Path("private").absolute(), Path("log"), {}, 10)
"""


def have_ended(ids):
    for _ in range(3000):
        if all(_has_ended(int(one)) for one in ids):
            return True
        time.sleep(0.02)
    return False


def _has_ended(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_script_that_hangs_is_ended_with_its_children(cohort):
    write({"methods/hangs.sh": HANGS})
    with pytest.raises(UserError, match=r"(?s)ended after 0.03 minutes.*timeout_minutes.*waiting"):
        run(cohort, {"mine": mine(command="sh methods/hangs.sh", timeout_minutes=0.03)})
    assert have_ended(Path("ids").read_text().split())


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_script_ends_with_its_stage(sent):
    write({"methods/hangs.sh": HANGS})
    with subprocess.Popen([sys.executable, "-c", STAGE], stderr=subprocess.DEVNULL) as stage:
        while not Path("ids").exists():
            assert stage.poll() is None
            time.sleep(0.02)
        stage.send_signal(sent)
    assert have_ended(Path("ids").read_text().split())


PARAMS = """\
folders:
  eyes: data/raw/eyes
cohorts:
  eyes: {reader: manifest, dataset: eyes, image_size: 80}
classifier:
  eyes:
    cohort: eyes
    train:
      seeds: [0]
      folds: 2
      val_share: 0.3
      arms:
        mine: {script: {command: python methods/mine.py, files: [methods/table.txt]}}
        other: {script: {command: python methods/mine.py, options: {oracle: "no"}}}
    judge:
      resamples: 100
      claims:
        wins: {statement: Mine wins, comparisons: [{arm: mine, control: other, metric: auc, margin: 0.02}]}
"""


@pytest.fixture
def project(tmp_path):
    fairtrial("init", ".")
    write({"params.yaml": PARAMS, "methods/table.txt": "1"})
    write_eyes(tmp_path / "data/raw/eyes", 120)
    return tmp_path


def test_check_tries_a_script_on_a_few_cases_at_their_real_size(project, monkeypatch):
    assert {"script_pytorch.py", "script_sklearn.py"} <= {file.name for file in Path("methods").iterdir()}
    monkeypatch.setattr(script_check, "CASES", {"train": 3, "val": 2, "test": 1})
    side = "assert int.from_bytes(open(rows[0]['image'], 'rb').read()[16:20]) == 80"  # where a PNG has its width
    write({"methods/mine.py": SCRIPT.replace("# MORE", side)})
    assert "(arm mine): the script ran on 11 cases" in fairtrial("check")
    assert not list(store.root().glob("*/*"))
    write({"methods/mine.py": SCRIPT.replace("# MORE", "del scores[0]")})
    with pytest.raises(UserError, match=r"(?s)arm mine\): on 11 cases, .* no row for 1 test.*a private remark"):
        fairtrial("check")
    monkeypatch.setattr(script_check, "MINUTES", 0.002)
    write({"methods/mine.py": "import time; time.sleep(600)"})
    assert "so its scores are not checked" in fairtrial("check")
    Path("methods/table.txt").unlink()
    with pytest.raises(UserError, match=r"needs methods/table\.txt"):
        fairtrial("check", "--params-only")


def test_dvc_takes_scripts_to_a_true_page_and_sees_an_edit_to_a_declared_file(project):
    dvc(project, "repro", FAIRTRIAL_WORKERS="1")
    results = project / "results/classifier/eyes"
    methods = (results / "paper/methods.txt").read_text()
    assert "whose model and budget are its own affair" in methods and "handed a seed, images of 80 px" in methods
    assert not re.search("epoch|It read|AdamW|cross-entropy|was trained\\.", methods)
    page = (results / "report.html").read_text()
    assert "own affair" in page and not re.search("An epoch is|parameters trained", page)
    outputs = [file for folder in ("results", "summary", "data/runs") for file in Path(folder).rglob("*.*")]
    assert not [file for file in outputs if b"a private remark" in file.read_bytes()]
    assert not re.search(r"\.(png|log)\b", call(project, "git", "status", "--short", "--untracked-files=all"))

    write({"methods/notes.txt": ""})
    assert ran(dvc(project, "repro", "train_classifier")) == {"resolve"}
    write({"methods/table.txt": "22"})
    assert "runs: 2 stored, 2 to train" in dvc(project, "repro", "train_classifier")
