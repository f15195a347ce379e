"""Run real DVC on a project: as a program, or with its stages in this process, which saves their imports."""

import io
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from dvc.cli import main
from dvc.logger import ColorFormatter
from dvc.stage.exceptions import StageCmdFailedError
from dvc.utils.serialize import parse_yaml
from helpers import fairtrial
from PIL import Image

from fairtrial.config.errors import UserError
from fairtrial.pipeline import runner

ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("FAIRTRIAL", "GIT_", "AWS_", "DVC_"))
}
ENVIRONMENT |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "FAIRTRIAL_DEVICE": "cpu"}
ENVIRONMENT["DVC_NO_ANALYTICS"] = "1"
ENVIRONMENT["SHELL"] = "/bin/sh"  # as in containers and cron. Unlike bash, Debian's stays alive around a lone command
GIT_AUTHOR = {f"GIT_{who}_{what}": "test@example.org" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
ENVIRONMENT |= GIT_AUTHOR


def call(project, *command, check=True, **environment):
    done = subprocess.run(
        command, cwd=project, env=ENVIRONMENT | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (done.returncode == 0) == check, done.stdout[-4000:]
    return done.stdout


@cache
def _parsed(text, typ):
    return parse_yaml(text, "a file of DVC's", typ)


def dvc(project, *arguments, check=True, **environment):
    """DVC and its stages in this process, with the project's own store."""

    def stage(_, command, cwd, env, **options):
        try:
            with chdir(cwd), patch.dict(os.environ, env):
                runner.run_stage(*command.split()[3:])
        except UserError as error:
            print(f"error: {error}")
            raise StageCmdFailedError(command, 2) from None

    handler = logging.StreamHandler(output := io.StringIO())
    handler.setFormatter(ColorFormatter(log_colors=False))
    for name in ("dvc", "dvc_data", "dvc_objects"):
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).setLevel(logging.INFO)
    with (
        chdir(project),
        # Without DVC_TEST, its JSON would bypass the redirection.
        patch.dict(os.environ, environment, FAIRTRIAL_STORE="data/store", DVC_NO_ANALYTICS="1", DVC_TEST="1"),
        patch("dvc.stage.run._run", stage),
        # DVC spends a third of its time on reading the same lock file again.
        patch("dvc.utils.serialize.parse_yaml", lambda text, path, typ="safe": deepcopy(_parsed(text, typ))),
        redirect_stdout(output),
    ):
        status = main(list(map(str, arguments)))
    assert (status == 0) == check, output.getvalue()[-4000:]
    return output.getvalue()


def shell(folder, block):
    """A block of the manual. Its `dvc` and `fairtrial` run in this process, and its other commands in a shell."""
    said = ""
    for line in re.split(r"\n| && ", block.replace("\\\n", "")):
        program, *arguments = shlex.split(line, comments=True) or [":"]
        if program == "cd":
            folder = folder / arguments[0]
        elif program == "dvc":
            said += dvc(folder, *arguments)
        elif program == "fairtrial":
            with chdir(folder), patch.dict(os.environ, FAIRTRIAL_STORE="data/store"):
                said += fairtrial(*arguments)
        else:
            said += call(folder, "sh", "-ec", line)
    return said


def ran(output):
    return set(re.findall(r"Running stage '(.+)'", output))


def commit(project):
    call(project, "git", "add", "--all")
    call(project, "git", "commit", "--quiet", "--allow-empty", "-m", "work")


def write_eyes(folder, count):
    """Plain images of random colours, with a manifest."""
    folder.mkdir(parents=True)
    (folder / "manifest.csv").write_text("image,label\n" + "".join(f"eye{n}.png,{n % 2}\n" for n in range(count)))
    for n, colour in enumerate(np.random.default_rng(0).integers(256, size=(count, 3)).tolist()):
        Image.new("RGB", (40, 32), tuple(colour)).save(folder / f"eye{n}.png")


def replace_in(file, old, new):
    content = file.read_bytes()
    assert old.encode() in content
    file.write_bytes(content.replace(old.encode(), new.encode(), 1))


# Holds a stage still at a fixed point, so that a test does not depend on the machine's speed.
HOLD = """
import itertools, pathlib, sys, time
calls, marker = itertools.count(1), pathlib.Path(__file__).with_name("held")
def hold(event, arguments):
    if event == {event!r} and {path!r} in str(arguments) and next(calls) == {nth}:
        marker.touch()
        {first}
        while marker.exists():
            time.sleep(0.02)
if "fairtrial.pipeline.runner" in sys.orig_argv:
    sys.addaudithook(hold)
"""


@contextmanager
def held(project, scratch, *command, event, path, nth=1, first="pass", **environment):
    """Start a command, and hold its stage just before the `nth` audit `event` on `path`, after the statement `first`.

    The command then goes on to its end, and its process gains `output`.
    """
    (scratch / "sitecustomize.py").write_text(HOLD.format(event=event, path=path, nth=nth, first=first))
    paths = os.pathsep.join(filter(None, [str(scratch), ENVIRONMENT.get("PYTHONPATH")]))
    with (scratch / "output").open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        # A shell's background job ignores Ctrl-C, and would pass that on.
        options["preexec_fn"] = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(
            command, cwd=project, env=ENVIRONMENT | environment | {"PYTHONPATH": paths}, **options
        )
    try:
        while not (scratch / "held").exists():
            assert process.poll() is None, (scratch / "output").read_text()
            time.sleep(0.02)
        yield process
    finally:
        (scratch / "held").unlink(missing_ok=True)
        process.wait()
        process.output = (scratch / "output").read_text()


def kill_at(project, target, scratch, **point):
    """Kill DVC alone while its stage is held still. The stage and its workers must then end. Returns their number."""
    with held(project, scratch, "dvc", "repro", target, **point) as process:
        stages = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGKILL)
        process.wait()
        for stage in stages:
            with suppress(psutil.NoSuchProcess):
                while stage.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.02)
    return len(stages)
