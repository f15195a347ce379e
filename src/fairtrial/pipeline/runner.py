"""Run one stage's script, and fail unless its outputs belong to the inputs that DVC is about to record.

This shapes no output, so it is no dep of any stage. `stages/run.sh` starts it.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import FrameType

from fairtrial.config import layout, params, stage
from fairtrial.config.errors import UserError
from fairtrial.pipeline import workspace
from fairtrial.pipeline.stages import KEY, RESOLVE, WORKSPACE, all_stages
from fairtrial.pipeline.validation import Project, open_project, read_project
from fairtrial.storage.watching import unchanged

GRACE = 2  # seconds for a script to act on a Ctrl-C that it got too


def main(*arguments: str) -> None:
    if origin := workspace.origin():
        workspace.link_to(origin, read_project(params.load()))
    project = open_project()
    if arguments[0] in (WORKSPACE.name, RESOLVE.name):
        # These run in every clone, also where `dvc repro --pull` will fetch all that comes after them.
        for missing in project.missing_folders():
            project.problems.remove(missing)
            print(f"warning: {missing}", file=sys.stderr)
    project.require_no_problems()
    with unchanged(_deps(project, arguments)):
        _require_current_settings(project, arguments)
        _run_script(layout.STAGES / f"{arguments[0]}.py", arguments[1:])


def _deps(project: Project, arguments: tuple[str, ...]) -> list[Path]:
    """Those that dvc.yaml lists for this command."""
    if arguments[0] == WORKSPACE.name:
        return [layout.PARAMS]  # it may add to .gitignore, which is another dep
    key = arguments[-1]
    for declared in params.load(layout.PIPELINE)["stages"].values():
        body = declared.get("do", declared)
        if str(body["cmd"]).replace(KEY, key).endswith(" ".join(["stages/run.sh", *arguments])):
            section = re.sub(r"^\$\{(\w+)\}$", r"\1", str(declared.get("foreach")))
            item = getattr(project.sections, section, {}).get(key)
            values = {KEY: key, "${item}": item}
            if isinstance(item, dict):
                values |= {f"${{item.{name}}}": value for name, value in item.items()}
            return [_filled(dep, values) for dep in body.get("deps", [])]
    return []


def _filled(dep: str, values: dict) -> Path:
    return Path(re.sub(r"\$\{.*?\}", lambda found: str(values.get(found[0])), dep))


def _require_current_settings(project: Project, arguments: tuple[str, ...]) -> None:
    """The params may have changed since `resolve` ran, or `--single-item` may have passed it over."""
    for declared in all_stages():
        name = arguments[-1] if declared.section else ""
        if declared.reads and [*declared.arguments, *filter(None, [name])] == list(arguments):
            path = params.resolved_file(declared.name, name)
            known = name in declared.entries(project) and path.is_file()
            if not known or params.load(path) != declared.reads(project, name):
                raise UserError(
                    f"{layout.PARAMS} or {layout.METHODS}/ has changed since this stage's settings were resolved: "
                    "run `dvc repro` again"
                )


def _run_script(script: Path, arguments: tuple[str, ...]) -> None:
    """In a process of its own, where no library can turn an interruption into a success."""
    environment = os.environ | {"FAIRTRIAL_PARENT": str(os.getpid())}
    with subprocess.Popen([sys.executable, script, *arguments], env=environment) as process:
        try:
            status = process.wait()
        except KeyboardInterrupt:
            _stop(process)
            raise
    if status in (stage.INTERRUPTED, -signal.SIGINT):
        raise KeyboardInterrupt
    if status < 0:
        raise UserError(f"the stage was killed by {signal.Signals(-status).name}")
    if status:
        raise SystemExit(status)


def _stop(process: subprocess.Popen) -> None:
    """Let the script clean up. A second Ctrl-C ends it at once."""

    def kill(number: int, frame: FrameType | None) -> None:
        process.kill()

    signal.signal(signal.SIGINT, kill)
    try:
        process.wait(GRACE)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        process.wait()


def _main_or_say_interrupted(*arguments: str) -> None:
    try:
        main(*arguments)
    except KeyboardInterrupt:
        print("interrupted: finished work is in the store, and `dvc repro` goes on from there", file=sys.stderr)
        raise


if __name__ == "__main__":
    stage.run(_main_or_say_interrupted)
