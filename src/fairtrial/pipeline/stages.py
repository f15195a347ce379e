"""The pipeline's stages, with those of each study in the registry. `dvc.yaml` is generated from this."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fairtrial.config import layout
from fairtrial.config.merging import Values
from fairtrial.evaluation.protocol import ResolvedSpanningClaim
from fairtrial.pipeline import spanning
from fairtrial.pipeline.links import IMAGE_LINKS
from fairtrial.pipeline.protocol import standing
from fairtrial.pipeline.validation import Project
from fairtrial.storage.code import minor_versions
from fairtrial.studies import registry
from fairtrial.tables.names import column_name
from fairtrial.training.script_files import script_digest
from fairtrial.training.user_files import method_files, own_digest

KEY = "${key}"  # in dvc.yaml, the name of an entry of the params; `${item}` is the entry as it is written
COHORT = "${item.cohort}"
Paths = list[Path | str]


@dataclass(frozen=True)
class Stage:
    name: str
    outs: Paths
    deps: Paths = field(default_factory=list)  # besides its code and its resolved settings
    code: Sequence[str] = ()  # the folders of the package that it runs
    section: str = ""  # of the params; the stage runs once for each of its entries
    reads: Callable[[Project, str], Values] | None = None  # all that it may read of the params, for one entry
    command: tuple[str, ...] = ()  # a script in stages/ and its first arguments; by default the stage's name
    further: dict[str, Any] = field(default_factory=dict)  # other keys of the stage in dvc.yaml

    @property
    def arguments(self) -> list[str]:
        return list(self.command or [self.name])

    @property
    def script(self) -> Path:
        return layout.STAGES / f"{self.arguments[0]}.py"

    def entries(self, project: Project) -> list[str]:
        return list(getattr(project.sections, self.section)) if self.section else [""]


BASE = ("config", "storage")
COHORTS = (*BASE, "tables", "cohorts")
MODELS = (*COHORTS, "training", "models", "text")
PAGES = (*COHORTS, "evaluation", "reporting")

# What DVC does not cache is in no clone and no run cache, so the first two stages run in every copy of a project.
WORKSPACE = Stage("workspace", outs=[layout.VERSIONS], further={"outs": [{str(layout.INSTALLED): {"cache": False}}]})
# `params.yaml` is a dep as a file: DVC's run cache overlooks keys named `size`, and `params` overlooks their order.
# DVC neither deletes nor restores the protocol, but runs this stage when anything else has changed it.
RESOLVE = Stage(
    "resolve",
    deps=[layout.PARAMS, layout.METHODS, layout.SOURCE, layout.PACKAGE, ".gitignore", layout.VERSIONS],
    outs=[layout.SETTINGS, layout.EXTERNAL / "ready"],
    further={
        "outs": [
            {str(layout.RESOLVED_FROM): {"cache": False}},
            {str(layout.PROTOCOL): {"cache": False, "persist": True}},
        ],
        "params": [{str(layout.PARAMS): None}],
    },
)


def all_stages() -> list[Stage]:
    trials = [stage for study in registry.STUDIES for stage in _trial_stages(study)]
    summary = Stage(
        "summary",
        code=PAGES,
        reads=_summary_settings,
        deps=[layout.RESULTS],
        outs=[layout.SUMMARY / "index.html"],
        further=_metrics(layout.SUMMARY),
    )
    return [WORKSPACE, RESOLVE, *_cohort_stages(), *trials, summary]


def _cohort_stages() -> Iterator[Stage]:
    checksums, cohort = layout.CHECKSUMS / f"{KEY}.json", layout.COHORTS / KEY
    reports, vectors = layout.REPORTS / KEY, layout.VECTORS / KEY
    yield Stage(
        "download",
        code=COHORTS,
        section="downloads",
        reads=lambda project, name: {"files": project.sections.downloads[name]},
        outs=[checksums],
    )
    yield Stage(
        "fetch",
        code=COHORTS,
        section="folders",
        reads=lambda project, name: {"folder": project.sections.folders[name].as_posix()},
        deps=["${item}"],
        outs=[checksums],
    )
    yield Stage(
        "prepare",
        code=COHORTS,
        section="cohorts",
        reads=lambda project, name: {"cohort": project.sections.cohorts[name]},
        deps=[layout.CHECKSUMS / "${item.dataset}.json", IMAGE_LINKS / KEY],
        outs=[cohort],
    )
    yield Stage(
        "generate",
        code=COHORTS,
        section="phantoms",
        reads=lambda project, name: {"phantoms": project.sections.phantoms[name]},
        outs=[cohort],
    )
    yield Stage(
        "external",
        code=COHORTS,
        section="external",
        reads=lambda project, name: {"external": project.sections.external[name] or {}},
        deps=[cohort],
        outs=[layout.EXTERNAL / f"{KEY}.json"],
    )
    yield Stage(
        "describe",
        code=MODELS,
        section="text",
        reads=lambda project, name: {"reporters": project.sections.text[name]["reporters"]},
        deps=[cohort],
        outs=[reports],
    )
    yield Stage(
        "embed",
        code=MODELS,
        section="text",
        reads=lambda project, name: {"encoder": project.sections.text[name]["encoder"]},
        deps=[reports],
        outs=[vectors],
    )


def _trial_stages(study: str) -> Iterator[Stage]:
    cohort, runs, results = layout.COHORTS / COHORT, layout.RUNS / study / KEY, layout.RESULTS / study / KEY
    tables: Paths = [results / f"{name}.csv" for name in ("claims", "comparisons", "estimates")]
    reads_text = registry.arm_class(study).READS_TEXT
    yield Stage(
        f"train_{study}",
        section=study,
        command=("train", study),
        code=(*MODELS, "evaluation/statistics/thresholds.py", "trials", f"studies/{study}"),
        reads=partial(_train_settings, study),
        deps=[cohort, layout.EXTERNAL, *([layout.VECTORS / COHORT] if reads_text else [])],
        outs=[runs, layout.MODELS / study / KEY, layout.FEATURES / study / KEY],
    )
    yield Stage(
        f"judge_{study}",
        section=study,
        command=("judge", study),
        code=(*BASE, "tables", "evaluation"),
        reads=partial(_judge_settings, study),
        deps=[runs],
        outs=tables,
        further=_metrics(results),
    )
    by_arm, by_group = ({"template": f"{layout.NOTEBOOKS}/{name}.json"} for name in ("by_arm", "by_group"))
    roc = {"x": "fpr", "y": "tpr", "x_label": "1 - specificity", "y_label": "Sensitivity"}
    curves = {"roc": by_arm | roc, "roc_by_group": by_group | roc, "learning": by_arm | {"x": "epoch", "y": "loss"}}
    reports: Paths = [layout.REPORTS / COHORT] if reads_text else []
    yield Stage(
        f"report_{study}",
        section=study,
        command=("report", study),
        code=(*PAGES, "training"),
        reads=partial(_report_settings, study),
        deps=[layout.NOTEBOOKS / f"{study}.ipynb", cohort, *reports, runs, *tables, results / "metrics.json"],
        outs=[results / name for name in ("report.ipynb", "report.html", "caveats.json", "remarks.json", "paper")],
        further={"plots": [{f"{results}/{name}.csv": plot} for name, plot in curves.items()]},
    )


def _metrics(folder: Path) -> dict[str, Any]:
    return {"metrics": [{f"{folder}/metrics.json": {"cache": False}}]}


def _trial(project: Project, study: str, name: str) -> Values:
    return getattr(project.sections, study)[name]


def _train_settings(study: str, project: Project, name: str) -> Values:
    trial = _trial(project, study, name)
    # Through these, DVC sees an edit to the files that a user's method imports, and an upgrade of a library.
    own = {repr(one): one for _, arm in project.arms(study, name) if (one := arm.user_code())}.values()
    code = {"own_code": [[own_digest(one), method_files(one)] for one in own], "libraries": minor_versions()}
    scripts = {repr(arm.script): arm.script for _, arm in project.arms(study, name) if arm.script}.values()
    code["scripts"] = [script_digest(one) for one in scripts]
    return {"cohort": trial["cohort"], "external": trial.get("external", []), "train": trial["train"], **code}


def _judge_settings(study: str, project: Project, name: str) -> Values:
    looks = standing.of_trial(project.protocol, f"{study}.{name}").looks()
    return {"judge": _trial(project, study, name).get("judge", {}), "looks": looks}


def _standing(project: Project, study: str, name: str) -> Values:
    return standing.of_trial(project.protocol, f"{study}.{name}").model_dump(mode="json", exclude_defaults=True)


def _title(project: Project, study: str, name: str) -> str:
    return project.trials[study, name][0].title or f"{registry.STUDIES[study].title}: {name.replace('_', ' ')}"


def _names(project: Project, study: str, name: str) -> Values:
    """A column without a name goes by its header, as the params spell it."""
    trial = project.trials[study, name][0]
    cohort = project.sections.cohorts.get(trial.cohort, {})
    spelt = [*(cohort.get("attributes") or ()), *(cohort.get("bins") or ()), *(cohort.get("columns") or {}).values()]
    headers = {column_name(text): str(text) for text in spelt if text and str(text) != column_name(text)}
    return trial.names.over(columns=headers).model_dump(mode="json", exclude_defaults=True)


def _report_settings(study: str, project: Project, name: str) -> Values:
    trial = _trial(project, study, name)
    text = project.sections.text.get(trial["cohort"], {}) if registry.arm_class(study).READS_TEXT else {}
    title, names, standing = (read(project, study, name) for read in (_title, _names, _standing))
    return {"title": title, "names": names, "trial": trial, "text": text, "standing": standing}


def _summary_settings(project: Project, _: str) -> Values:
    trials = [[study, name, _title(project, study, name)] for study, name in project.trials]
    names = {f"{study}.{name}": _names(project, study, name) for study, name in project.trials}
    standings = {f"{study}.{name}": _standing(project, study, name) for study, name in project.trials}
    claims = {
        name: ResolvedSpanningClaim(
            claim=claim,
            data_sets=spanning.data_sets(claim, project.trials_by_name(), project.cohorts),
            standing=standing.of_spanning(project.protocol, name),
        ).model_dump(mode="json")
        for name, claim in project.spanning.items()
    }
    return {
        "profile": project.sections.profile,
        "trials": trials,
        "names": names,
        "standings": standings,
        "claims": claims,
    }
