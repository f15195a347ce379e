"""Check a GPU with all four studies. It needs no network, DVC or weights, and stops starting work after 8 minutes.

It checks agreement with the CPU, every method, resuming, throughput against the bare step, and peak memory against
`plan`'s figure. `--device pretend` and `--device cpu` try this script with tiny batches, and say nothing of a GPU.
"""

import argparse
import gc
import os
import runpy
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from unittest import mock

import numpy as np
import torch
from throughput import share
from timing import ROOT

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import params
from fairtrial.config.errors import exit_on_user_error
from fairtrial.config.merging import merge
from fairtrial.pipeline.validation import read_project
from fairtrial.project import step_costs
from fairtrial.project.forecast import Rates
from fairtrial.storage import store
from fairtrial.studies import registry
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.studies.fedmme import distil
from fairtrial.studies.fedmme.synthesis import Teacher
from fairtrial.training import devices, resume
from fairtrial.training.log import Log
from fairtrial.training.loop import Learner
from fairtrial.training.settings import Arm, Train
from fairtrial.training.workload import Sizes
from fairtrial.trials.rows import blind
from fairtrial.trials.runs import list_runs
from fairtrial.trials.trial import Trial

TOYS = runpy.run_path(str(ROOT / "tests/toys.py"))
ARMS, METHODS, toy_study = TOYS["ARMS"], TOYS["METHODS"], TOYS["toy_study"]
PAPER_ARMS = [("fairmoe", "b16", "fairmoe"), ("skewprune", "vgg11", "skewprune"), ("fedmme", "blood", "fedmme")]
PAPER_ARMS += [("skewprune", "vit_b16", "heads"), ("fedmme", "rsna", "fedmme"), ("fairmoe", "l14", "fairmoe")]
VIT = Classifier(
    backbone={"model": "vit_base_patch16_224", "pretrained": False}, mode="full", train={"precision": "bfloat16"}
)
SIDE, DEADLINE = 224, 480
Finding = tuple[bool, str]


def use(device: str) -> None:
    os.environ["FAIRTRIAL_DEVICE"] = device
    devices.device.cache_clear()


def one_step(name: str, cohort: Cohort) -> np.ndarray:
    """The losses and gradients of one float32 step from the same start, without dropout."""
    settings, data = toy_study(name, cohort).kind(**ARMS[name]), blind(cohort)
    learner = Learner(step_costs.untrained(settings, data), settings.train)
    learner.task.model.eval()
    if name == "classifier":  # a head of zeros would pass no gradient on
        weight = learner.task.model.head.weight
        weight.data.copy_(torch.linspace(-0.1, 0.1, weight.numel()).view_as(weight))
    losses = learner.learn(learner.terms(data.train[:16], np.random.default_rng(0)))
    return torch.cat([losses, *(parameter.grad.flatten() for parameter in learner.trained)]).cpu().numpy()


def agreement(name: str, cohort: Cohort, expected: np.ndarray) -> Finding:
    error = np.linalg.norm(one_step(name, cohort) - expected) / np.linalg.norm(expected)
    return error < 1e-3, f"a step differs from the CPU's by {error:.1e}"


def scores(name: str, cohort: Cohort, change: dict, arms: dict) -> list[np.ndarray]:
    train = Train(seeds=[0], settings=merge(ARMS[name], change, registry.arm_class(name)), arms=arms)
    return [run.result().scores for run in list_runs(Trial.of(toy_study(name, cohort), train, cohort))]


def every_method(name: str, cohort: Cohort) -> Finding:
    found = scores(name, cohort, {"train": {"precision": "bfloat16"}}, METHODS[name])
    return all(np.isfinite(own).all() for own in found), f"{len(found)} methods ran whole in bfloat16"


def resuming(name: str, cohort: Cohort) -> Finding:
    run, epochs, firsts = partial(scores, name, cohort, {}, {"a": {}}), resume.epochs, []

    def until_the_second(*arguments: object) -> Iterator[int]:
        for epoch in epochs(*arguments):
            firsts.append(epoch)
            if len(firsts) == 2:
                raise KeyboardInterrupt
            yield epoch

    # Only deterministic kernels can repeat a run, so this tries that mode too.
    torch.use_deterministic_algorithms(True)
    try:
        with store.temporary():
            [whole] = run()
        with store.temporary(), mock.patch.multiple(resume, INTERVAL=0, epochs=until_the_second):
            with suppress(KeyboardInterrupt):
                run()
            [resumed] = run()
    finally:
        torch.use_deterministic_algorithms(False)
    error = np.abs(resumed - whole).max()
    return firsts[:3] == [1, 2, 2] and error < 1e-4, f"a run went on from epoch {firsts[2]}, and differs by {error:.1e}"


def against_plan(planned: float, work: Callable[[], object]) -> Finding:
    """`plan` leaves out the libraries' workspace, so the peak may exceed its figure by a half and 1 GB."""
    if devices.device().type == "cpu":
        work()
        return True, f"plan says {planned / 1e9:.1f} GB; a CPU's peak is not measured"
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):  # its search takes what is free
        work()
    peak = torch.cuda.max_memory_allocated()
    return peak < 1.5 * planned + 1e9, f"peak {peak / 1e9:.1f} GB, where plan says {planned / 1e9:.1f}"


def full_size(arm: Arm, *, real: bool) -> Finding:
    arm = step_costs.stand_in(arm, arm.train.batch_size if real else 2)
    rates = Rates(measure=True)

    def steps() -> None:
        step_costs.step_seconds(
            step_costs.untrained(arm, step_costs.noise(arm, max(arm.train.batch_size, 8), SIDE)), arm, at_least=0
        )

    fits, memory = against_plan(rates.memory(arm, SIDE), steps)
    speed = share(arm, SIDE, *((12, 2) if real else (2, 1)))
    return (
        fits,
        f"batch {arm.train.batch_size}, {1 / rates.of(arm, SIDE)[0]:,.1f} images/s, {speed:.0%} of the bare "
        f"step; {memory}",
    )


def distillation(arm: Arm, *, real: bool) -> Finding:
    short = {"epochs": 1, "steps": 2} | ({} if real else {"batch_size": 4})
    arm = type(arm).model_validate(
        merge(step_costs.stand_in(arm, arm.train.batch_size if real else 2).model_dump(), {arm.method: short})
    )
    piece = registry.study_of(arm).workload(arm, Sizes(1, 1))[-1]

    def steps() -> None:
        tasks = [step_costs.untrained(arm, step_costs.noise(arm, 8, SIDE)) for _ in range(arm.partition.clients + 1)]
        teacher = Teacher([task.model for task in tasks[1:]], arm.train.precision)
        server = distil.Server(teacher, tasks[0].model, 2, arm.image_size or SIDE, tasks[0].pixels.normalise, 0, Log())
        getattr(distil, arm.method)(server, getattr(arm, arm.method))

    return against_plan(Rates(measure=True).memory(arm, SIDE, piece.at_once), steps)


def checks(
    cohort: Cohort, expected: dict[str, np.ndarray], *, real: bool
) -> Iterator[tuple[str, Callable[[], Finding]]]:
    for name in ARMS:
        yield name, partial(agreement, name, cohort, expected[name])
        yield name, partial(every_method, name, cohort)
        yield name, partial(resuming, name, cohort)
    trials = read_project(params.load(ROOT / "profiles/paper.yaml")).trials

    def paper(study: str, trial: str, arm: str) -> Arm:
        return next(one for one in trials[study, trial][1] if one.arm == arm).candidates[""]

    for method in ("dafl", "dense", "fedisca"):
        yield f"fedmme.distil_blood {method}", partial(distillation, paper("fedmme", "distil_blood", method), real=real)
    yield "classifier, ViT-B/16", partial(full_size, VIT, real=real)
    for place in PAPER_ARMS if real else PAPER_ARMS[:3]:
        yield ".".join(place[:2]), partial(full_size, paper(*place), real=real)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, cpu or pretend")
    device, started, failed = parser.parse_args().device, time.perf_counter(), False
    os.environ |= {"HF_HUB_OFFLINE": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8", "TQDM_DISABLE": "1"}
    pretend = runpy.run_path(str(ROOT / "tests/pretend_gpu.py"))["pretend_gpu"]
    with store.temporary() as scratch:
        generate(Phantoms(subjects=60, signal=5, split={"val": 0.25, "test": 0.25}), scratch / "cohort")
        cohort = Cohort.read(scratch / "cohort")
        use("cpu")
        expected = {name: one_step(name, cohort) for name in ARMS}
        use(device)
        with pretend() if device == "pretend" else nullcontext():
            print(f"On {devices.describe()}, with torch {torch.__version__}", flush=True)
            for name, check in checks(cohort, expected, real=device.startswith("cuda")):
                try:  # one fault must not hide the others, as time on a GPU is short
                    passed, found = check() if time.perf_counter() - started < DEADLINE else (False, "no time was left")
                except Exception:
                    passed, found = False, traceback.format_exc(-6)
                failed |= not passed
                print(f"{'ok' if passed else 'FAILED'} {name}: {found}", flush=True)
    print(f"{'FAILED' if failed else 'Passed'} in {time.perf_counter() - started:.0f} s")
    sys.exit(failed)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
