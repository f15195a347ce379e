"""Run once, on real images, every arm that `small` leaves out. Run it in a project that has finished `small`.

Schedules are short and there is one seed, so this shows that each arm works, and ranks nothing.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from timing import ROOT

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config import layout, params
from fairtrial.config.merging import extended, merge
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.pipeline import expansion
from fairtrial.storage.text_files import Vectors
from fairtrial.studies.fairmoe.study import STUDY as FAIRMOE
from fairtrial.studies.fedmme.study import study
from fairtrial.studies.skewprune.study import STUDY as SKEWPRUNE
from fairtrial.text.describe import describe
from fairtrial.text.embed import embed_reports
from fairtrial.text.settings import Encoder, Local
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.trial import Trial

PAPER = expansion.expand(params.load(ROOT / "profiles/paper.yaml"))
RESNET = {"model": "timm/resnet18.a1_in1k", "revision": "491b427b45c94c7fb0e78b5474cc919aff584bbf"}
NARROW = {"backbone": {"weights": None, "width": 0.25}, "train": {"epochs": 8, "lr": 2e-3}}
REPORTS = {"side": {"kind": "reports"}}


def show(study: Any, cohort: Cohort, settings: dict, arms: dict, metrics: list[str], attributes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        execute(Trial.of(study, Train(seeds=[0], settings=settings, arms=arms), cohort), Path(scratch), Path(scratch))
        predictions, mechanism = (pd.read_parquet(f"{scratch}/{name}.parquet") for name in ("predictions", "mechanism"))
    rows = judge(predictions, JudgeSettings(attributes=tuple(attributes), resamples=100)).estimates
    rows = rows[rows.metric.isin(metrics) & (rows.group == "")]
    table = rows.assign(name=rows.metric + " " + rows.attribute).pivot_table("value", "arm", "name", sort=False)
    removed = mechanism.query("name == 'units_removed'").set_index("arm")["value"].rename("units removed")
    print((table.join(removed) if len(removed) else table).round(3).to_string(), flush=True)


def small(name: str, trial: str) -> tuple[Cohort, dict]:
    own = expansion.read(f"{name}.{trial}", dict)
    return Cohort.read(layout.COHORTS / own["cohort"]), own["train"]["settings"]


def fairmoe() -> None:
    cohort, settings = small("fairmoe", "odir")
    arms = extended(PAPER["fairmoe"]["b16"]["train"]["arms"], "arms", merge)
    in_small = expansion.read("fairmoe.odir.train.arms", dict)
    arms = {name: own for name, own in arms.items() if name not in in_small}
    settings = merge(settings, {"train": {"epochs": 2}})
    show(FAIRMOE, cohort, settings, arms, ["auc", "es_auc", "dpd", "eod"], ["age", "sex"])


def skewprune() -> None:
    metrics = ["auc", "balanced_accuracy", "eopp1"]
    for trial, source in (("vgg", "vgg11"), ("vit", "vit_b16")):
        cohort, settings = small("skewprune", trial)
        arms = PAPER["skewprune"][source]["train"]["arms"]
        arms = {name: own | {"mechanism_cases": 0} for name, own in arms.items()}
        arms["fairprune"] = {"method": "fairprune", "fairprune": {"cases": 200}}
        show(SKEWPRUNE, cohort, settings, arms, metrics, ["tone", "sex"])
    cohort, settings = small("skewprune", "vgg")
    settings = merge(settings, {"train": {"epochs": 2, "lr": 1e-3}, "finetune": {"epochs": 1}})
    settings["network"] = {"family": "resnet", "weights": RESNET}
    show(SKEWPRUNE, cohort, settings, {"unpruned": {}, "skewprune": {"prune": ["channels"]}}, metrics, ["tone", "sex"])


def blood(arms: dict, change: dict) -> None:
    cohort, settings = small("fedmme", "blood")
    own = study({"describe": Vectors.read(layout.VECTORS / "blood/describe.safetensors")})
    show(own, cohort, merge(merge(settings, NARROW), change), arms, ["accuracy", "balanced_accuracy"], [])


def fedmme() -> None:
    arms = PAPER["fedmme"]["blood"]["train"]["arms"]
    arms = {name: own for name, own in arms.items() if name not in ("centred", "constant", "shuffled")}
    arms["image_encoder"]["side"]["encoder_size"], arms["fedavg_rounds"]["rounds"] = 28, 4
    arms["width"] = REPORTS | {"sweep": {"by": "accuracy", "values": {"side.width": [32, 128, 512]}}}
    arms["epochs_4"] = REPORTS | {"train": {"epochs": 4}}
    for key, value in (("clients", 10), ("clients", 20), ("alpha", 0.6), ("alpha", 0.1)):
        arms[f"{key}_{value}".replace(".", "")] = REPORTS | {"partition": {key: value}}
    blood(arms, {})


def distillation() -> None:
    student = {"optimizer": "adam", "lr": 2e-3, "lr_schedule": "cosine"}
    # FedISCA's batch-norm term is weighted down: at the paper's weight, so few steps never reach the class term.
    shared, generator = {"batch_size": 32, "student": student}, {"latent_dim": 64, "channels": 16}
    change = {
        "partition": {"kind": "iid", "clients": 2},
        "backbone": {"name": "resnet10t"},
        "train": {"epochs": 8, "lr": 3e-3, "batch_size": 32},
        "dafl": shared | generator | {"epochs": 4, "steps": 100, "lr": 0.005, "one_hot": 1},
        "dense": shared | generator | {"epochs": 16, "steps": 20, "lr": 0.01},
        "fedisca": shared | {"epochs": 2, "steps": 200, "lr": 0.1, "batch_norm": 0.1},
    }
    blood({name: {"method": name} for name in ("majority", "vote", "dafl", "dense", "fedisca")}, change)


def reporters() -> None:
    """Another prompt and another model, on the few images that two cores can describe again."""
    whole, settings = small("fedmme", "blood")
    rows = np.sort(whole.cases.sample(160, random_state=0).index)
    cohort = Cohort(whole.images[rows], whole.cases.iloc[rows].reset_index(drop=True), whole.card)
    first, encoder = (
        expansion.read("text.blood.reporters.describe", dict),
        expansion.read("text.blood.encoder", Encoder),
    )
    short = first | {"tile": 64, "max_new_tokens": 8}
    others = {
        "describe": first,
        "classify": short | {"prompt": "Which is this: {classes}?"},
        "larger": short | {"weights": {"model": "HuggingFaceTB/SmolVLM-500M-Instruct"}, "prompt": "What is this?"},
    }
    vectors = {name: embed_reports(describe(cohort, Local(**own)), encoder) for name, own in others.items()}
    print({name: f"{len(own.distinct) - 1} distinct" for name, own in vectors.items()})
    arms = {name: {"side": {"kind": "reports", "reporter": name}} for name in others}
    show(study(vectors), cohort, merge(settings, NARROW), arms, ["accuracy", "balanced_accuracy"], [])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fairmoe, skewprune, fedmme, distillation, reporters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    for name in parser.parse_args().only or parts:
        parts[name]()
