"""Change each leaf of the settings classes in turn: the stages that read it get a new key, and no others do."""

import copy
from typing import Annotated, Literal, get_args, get_origin

import pytest
from helpers import ROOT
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticUndefined

from fairtrial.cohorts.settings import Download
from fairtrial.config import params
from fairtrial.config.errors import UserError
from fairtrial.config.merging import alternatives, merge, settings_classes
from fairtrial.pipeline.resolution import as_yaml, resolve
from fairtrial.pipeline.sections import entry_types
from fairtrial.pipeline.validation import read_project
from fairtrial.storage.digests import digest
from fairtrial.studies.registry import STUDIES

PIPELINE = params.load(ROOT / "dvc.yaml")["stages"]
WEIGHTS, COLUMN = {"model": "a"}, {"file": "a", "column": "a"}
COLOURS = {"mean": [0.5], "sd": [0.5]}
TEXT = {"reporters": {"a": {"engine": "notes"}}, "encoder": {"weights": WEIGHTS}}
COMPARISON = {"arm": "a", "control": "b", "metric": "auc", "attribute": ["tone"]}
ARMS = {
    "classifier": {"backbone": {"model": "a"}},
    "fairmoe": {"prompts": ["a", "b"], "backbone": {"clip": "a", "random": True}},
    "skewprune": {"network": {"family": "vgg11"}},
    "fedmme": {},
}


def trial(study):
    arms = {"a": {}, "b": {}, "other": {}}
    train = {"seeds": [0], "settings": ARMS[study] | {"attribute": "tone"}, "arms": arms, "conditions": {"other": {}}}
    return {"cohort": "a", "train": train, "judge": {"claims": {"a": {"statement": "", "comparisons": [COMPARISON]}}}}


# Entry `a` of a section is the one that changes. Its neighbours must keep their keys.
BASE = {
    "folders": {"a": "a", "other": "b"},
    "downloads": {"fetched": [{"name": "a", "url": "https://example.org/a"}]},
    "phantoms": {"a": {}, "other": {}},
    "cohorts": {"real": {"reader": "odir5k", "dataset": "a"}},
    "text": {"a": TEXT, "other": TEXT},
    "external": {"other": {}},
    **{study: {"a": trial(study), "other": trial(study) | {"cohort": "other"}} for study in STUDIES},
}
OWN = {"own": {"function": "methods.logit_adjustment:train"}, "sweep": {"by": "auc", "values": {"train.eps": [0.1]}}}
SCRIPT = {"script": {"command": "a"}}
MORE = [
    {"train": {"settings": {"shortcut": {"attribute": "tone", "group": "a", "strength": 0.9}}}},
    {"judge": {"posthoc": ["a"]}},
    {"judge": {"positive_control": COMPARISON | {"group": "darker - lighter"}}},
    {"external": ["other"], "judge": {"positive_control": {"arm": "a", "metric": "auc", "target": 0.7}}},
    {"judge": {"positive_control": COMPARISON | {"margin": 0.1}}},
]
SHARED = {"split_files": {"train": "a", "val": "a", "test": "a"}, "official_split": False, "notes": COLUMN}
SHARED |= {
    "pilot": {},
    "tone": {"estimators": ["supplied"], "supplied": COLUMN},
    "classes": [{"name": n, "of": ["a"]} for n in "ab"],
}
READERS = ["isic2019", "odir5k", "fairvlmed", "rsna", "eyepacs", "fitzpatrick17k", "manifest", "folders", "milk10k"]
SOURCES = ["url", "huggingface", "kaggle_competition", "kaggle_dataset"]
# Changes to an entry that bring each class, and each key that needs another, into play.
VARIANTS = {
    ("phantoms", "a"): [{}],
    ("downloads", "fetched"): [
        [{"name": "a", key: "https://example.org" if key == "url" else "a/b"}] for key in SOURCES
    ],
    ("cohorts", "real"): [
        {"reader": reader, "dataset": "a", **more, **own}
        for reader, own in [*((one, {}) for one in READERS), ("medmnist", {"name": "a", "lesion_index": "a"})]
        for more in ({}, SHARED)
    ]
    + [
        {
            "reader": "manifest",
            "dataset": "a",
            "window": {"center": 0, "width": 1},
            "join": [{"file": "a", "key": ["a"]}],
        },
        {"reader": "manifest", "dataset": "a", "ordinal": True},
    ],
    ("text", "a"): [
        {"reporters": {"a": {"engine": "transformers", "prompt": "a", "weights": WEIGHTS}}},
        {"reporters": {"a": {"engine": "server", "prompt": "a", "model": "a"}}},
        {"reporters": {"a": {"engine": "planted", "signal": 1}}},
    ],
    **{
        (study, "a"): [{"train": {"settings": own}} for own in [OWN, {}, SCRIPT, *variants]]
        + [{"external": ["other"]}, *MORE]
        for study, variants in {
            "classifier": [
                {"backbone": {"model": "a.safetensors", "architecture": "a"}},
                {"mode": "full", "backbone": COLOURS},
                {"method": "moments"},
            ],
            "fairmoe": [
                {"backbone": {"image": WEIGHTS, "text": WEIGHTS}},
                {"backbone": {"checkpoint": WEIGHTS, **COLOURS}},
                {"backbone": {"pretrained": "a", "frozen_trunk": True}},
            ],
            "skewprune": [
                {"network": {"family": family, "weights": WEIGHTS | COLOURS}} for family in ("resnet", "vit")
            ],
            "fedmme": [
                {"backbone": {"weights": WEIGHTS | COLOURS}, "side": {"kind": "reports", "encoder": WEIGHTS}},
                {"method": "moments", "model": WEIGHTS},
                {"method": "moments", "model": {"model": "a.safetensors", "architecture": "a"}},
                {"method": "fedavg", "partition": {"kind": "site", "column": "tone"}},
            ],
        }.items()
    },
}
# These cannot change alone, or are tried below.
APART = {"Backbone.random", "Classifier.features", "extends"}
NUMBERS = [2, 3, 24, 32, 128, 500, 0.25, 0.5, 1536]
TEXTS = [
    "other",
    "a",
    "sex",
    "darker",
    "tpr",
    "c/d",
    "https://example.org/b",
    "0" * 64,
    "0" * 32,
    "methods.logit_adjustment:b",
]
VALUES = [True, False, *NUMBERS, *TEXTS, [0.5, 0.5], ["other"], ["other", "sex"], ["a:b"], ["tpr"], [1], ["sex"]]
VALUES += [
    ["methods"],
    ["channels"],
    ["feature_text"],
    ["supplied", "bevan"],
    {"train": 5},
    {"image": "b"},
    {"age": [60]},
]
VALUES += [
    {"tone": ["a", "b"]},
    {"tone": [1]},
    {"sensitivity": 0.5},
    {"other": "A name"},
    {"other": {"a": "A name"}},
    {"vision_cfg": {"layers": 1}},
    {"train.lr": [0.5]},
    {"other": {"a": {"auc": 1}}},
]


def kind_of(section):
    return list[Download] if section == "downloads" else entry_types()[section]


def inner_kinds(kind):
    """The types of the items, if `kind` is a list or mapping of settings."""
    containers = [one for one in alternatives(kind) if get_origin(one) in (list, tuple, dict)]
    return [item for one in containers for item in get_args(one) if settings_classes(item)]


def owner(kind, name):
    """The class that declares a field: one of the product's, and not a layer made from it."""
    return next(base for base in reversed(kind.__mro__) if name in getattr(base, "model_fields", ())).__name__


def all_leaves(kind):
    for one in [found for part in [kind, *inner_kinds(kind)] for found in settings_classes(part)]:
        for name, field in one.model_fields.items():
            if settings_classes(field.annotation) or inner_kinds(field.annotation):
                yield from all_leaves(field.annotation)
            elif get_origin(field.annotation) is not Literal or len(get_args(field.annotation)) > 1:
                yield f"{owner(one, name)}.{name}"


def leaves_in(kind, values, path):
    """(leaf, path, field) for every key that could be set within these values."""
    if items := inner_kinds(kind):
        if values:
            first = 0 if isinstance(values, list) else next(iter(values))
            yield from leaves_in(items[0], values[first], (*path, first))
        return
    for one in settings_classes(kind):
        tags = {
            name: get_args(field.annotation)
            for name, field in one.model_fields.items()
            if name in ("reader", "engine", "family")
        }
        if all(values.get(name) in allowed for name, allowed in tags.items()):
            for key, field in one.model_fields.items():
                if settings_classes(field.annotation) or inner_kinds(field.annotation):
                    if key in values or field.default not in (None, PydanticUndefined):
                        yield from leaves_in(field.annotation, values.get(key, {}), (*path, key))
                else:
                    yield f"{owner(one, key)}.{key}", (*path, key), field


def with_value(values, path, value):
    changed = copy.copy(values)
    inner = values[path[0]] if isinstance(values, list) else values.get(path[0], {})
    changed[path[0]] = with_value(inner, path[1:], value) if path[1:] else value
    return changed


def meaning(project):
    """All that the params say, once they are parsed."""
    trials = [[trial, [[one.sweep, one.candidates] for one in arms]] for trial, arms in project.trials.values()]
    return digest(project.downloads, project.cohorts, project.text, trials)


DUMPED = {}


def dumped(values):
    if repr(values) not in DUMPED:
        DUMPED[repr(values)] = as_yaml(values)
    return DUMPED[repr(values)]


def stage_keys(project):
    """For each stage in dvc.yaml, the content of its deps that `resolve` writes. DVC hashes such a file whole."""
    files = {path.as_posix(): dumped(values) for path, values in resolve(project).items()}
    keys = {}
    for name, stage in PIPELINE.items():
        for entry in getattr(project.sections, stage["foreach"].strip("${}")) if "foreach" in stage else [""]:
            deps = [dep.replace("${key}", entry) for dep in stage.get("do", stage)["deps"]]
            keys[f"{name}@{entry}".rstrip("@")] = [files[dep] for dep in deps if dep.startswith("data/settings/")]
    return keys


def changed_stages(before, after):
    old, new = stage_keys(before), stage_keys(after)
    return {stage for stage in old if old[stage] != new[stage]}


def readers(path):
    section, name, part = path[:3]
    if section == "text":
        return {f"{'describe' if part == 'reporters' else 'embed'}@{name}", "report_fedmme@a"}
    if section in STUDIES:
        if part in ("title", "names"):
            return {f"report_{section}@{name}", "summary"}
        verbs = {"judge": ["judge"], "published": []}.get(part, ["train"])
        return {f"{verb}_{section}@{name}" for verb in [*verbs, "report"]}
    return {f"{ {'downloads': 'download', 'phantoms': 'generate', 'cohorts': 'prepare'}[section] }@{name}"}


def valid_change(values, before, path, field):
    literals = [
        value for one in alternatives(field.annotation) if get_origin(one) is Literal for value in get_args(one)
    ]
    own_type, meant = TypeAdapter(Annotated[field.annotation, *field.metadata, None]), meaning(before)
    for value in literals or VALUES:
        try:
            own_type.validate_python(value)  # far quicker than a whole project, and most values fail here
            after = read_project(with_value(values, path, value))
        except (UserError, ValidationError):
            continue
        if not after.problems and meaning(after) != meant:
            return after
    return None


@pytest.fixture(autouse=True)
def beside_the_methods(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize(("section", "name"), VARIANTS)
def test_each_leaf_gives_a_new_key_to_the_stages_that_read_it_and_no_others(section, name):
    kind = kind_of(section)
    untried = {leaf for leaf in all_leaves(kind) if not APART & {leaf, leaf.split(".")[1]}}
    assert len(untried) > 8
    for variant in VARIANTS[section, name]:
        entry = variant if isinstance(variant, list) else merge(BASE[section][name], variant, kind)
        values = with_value(BASE, (section, name), entry)
        before = read_project(values)
        assert before.problems == []
        for leaf, path, field in leaves_in(kind, entry, (section, name)):
            if leaf in untried and (after := valid_change(values, before, path, field)):
                assert changed_stages(before, after) == readers(path), path
                untried.remove(leaf)
    assert untried == set()


@pytest.mark.parametrize(
    ("path", "value", "stages"),
    [
        (("profile",), "other", {"summary"}),
        (("external", "other"), {"own_ids": True}, {"external@other"}),
        (("folders", "a"), "elsewhere", {"fetch@a"}),
        (
            ("fairmoe", "a", "train", "arms", "b"),
            {"backbone": {"pretrained": "a"}},
            {"train_fairmoe@a", "report_fairmoe@a"},
        ),
        (("fedmme", "a", "train", "arms", "b"), {"extends": "a"}, {"train_fedmme@a", "report_fedmme@a"}),
        (("fedmme", "a", "train", "arms"), {"b": {}, "a": {}, "other": {}}, {"train_fedmme@a", "report_fedmme@a"}),
    ],
)
def test_so_do_the_keys_outside_the_classes_and_the_order_of_arms(path, value, stages):
    assert changed_stages(read_project(BASE), read_project(with_value(BASE, path, value))) == stages


def test_so_does_an_arms_choice_of_given_features():
    cohort = {"reader": "manifest", "dataset": "a", "features": {"a": "a.npy", "b": "b.npy"}}
    trial = {"cohort": "given", "train": {"seeds": [0], "arms": {"a": {"features": "a"}}}}
    values = with_value(with_value(BASE, ("cohorts", "given"), cohort), ("classifier", "a"), trial)
    changed = with_value(values, ("classifier", "a", "train", "arms", "a", "features"), "b")
    assert changed_stages(read_project(values), read_project(changed)) == {"train_classifier@a", "report_classifier@a"}


def test_a_change_reaches_the_trial_that_inherits_it_unless_that_overrides_it():
    heir = {"extends": "a", "cohort": "a", "train": {"seeds": [5]}}
    values = with_value(BASE, ("fedmme", "heir"), heir)
    for path, trials in ((("seeds",), ["a"]), (("save_weights",), ["a", "heir"])):
        after = read_project(with_value(values, ("fedmme", "a", "train", *path), [7] if "seeds" in path else ["a"]))
        expected = {f"{verb}_fedmme@{name}" for verb in ("train", "report") for name in trials}
        assert changed_stages(read_project(values), after) == expected


def test_only_resolve_depends_on_the_params_file():
    bodies = {name: stage.get("do", stage) for name, stage in PIPELINE.items()}
    assert [name for name, body in bodies.items() if "params" in body or "params.yaml" in body["deps"]] == ["resolve"]
