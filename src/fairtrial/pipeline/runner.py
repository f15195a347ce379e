"""Run one stage's script, and fail unless its outputs belong to the inputs that DVC is about to record.

This shapes no output, so it is no dep of any stage. `stages/run.sh` starts it. It imports little, as every stage waits
for it.
"""

import gc
import os
import re
import runpy
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairtrial.config import layout, params
from fairtrial.config.console import tolerate_console
from fairtrial.config.errors import exit_on_user_error
from fairtrial.config.machine import ONE_THREAD, die_with
from fairtrial.pipeline import links, workspace
from fairtrial.storage.digests import file_digest
from fairtrial.storage.watching import unchanged
from fairtrial.trials.refill import refill_new

INTERRUPTED = 128 + signal.SIGINT


def run_stage(script: str, *arguments: str) -> None:
    if origin := workspace.origin():
        workspace.link_to(origin)
    if script == "workspace":  # it makes the link that the others need
        return _run_script(script, arguments)
    links.require_this_package()
    with unchanged(_deps(script, arguments)):
        # The settings of `train` also hold digests of users' code and of the libraries.
        if script != "resolve" and (script == "train" or _params_changed()):
            from fairtrial.pipeline.resolution import require_current

            require_current([script, *arguments])
        refill_new()
        _run_script(script, arguments)
    if script == "judge":  # at once, as the results may be gone before `resolve` next runs
        from fairtrial.pipeline.protocol.record import note_results

        note_results()


def _run_script(script: str, arguments: tuple[str, ...]) -> None:
    runpy.run_path(str(layout.STAGES / f"{script}.py"))["main"](*arguments)


def _params_changed() -> bool:
    return not layout.RESOLVED_FROM.is_file() or layout.RESOLVED_FROM.read_text() != file_digest(layout.PARAMS)


def _deps(script: str, arguments: tuple[str, ...]) -> list[Path]:
    """Those that dvc.yaml lists for this command, but for .gitignore, to which `resolve` adds."""
    key, command = arguments[-1] if arguments else "", " ".join(["stages/run.sh", script, *arguments])
    for declared in params.load(layout.PIPELINE)["stages"].values():
        body = declared.get("do", declared)
        if body["cmd"].replace("${key}", key).endswith(command):
            values = _variables(declared["foreach"].strip("${}"), key) if "foreach" in declared else {}
            return [_filled(dep, values) for dep in body.get("deps", []) if dep != str(workspace.GITIGNORE)]
    return []


def _variables(section: str, key: str) -> dict[str, object]:
    item = (params.load().get(section) or {}).get(key)
    fields = item if isinstance(item, dict) else {}
    return {"key": key, "item": item} | {f"item.{name}": value for name, value in fields.items()}


def _filled(dep: str, values: dict[str, object]) -> Path:
    return Path(re.sub(r"\$\{(.*?)\}", lambda found: str(values.get(found[1])), dep))


@contextmanager
def only_an_end_succeeds() -> Iterator[None]:
    """Some libraries ignore Ctrl-C, and some answer it with `sys.exit()`. DVC would then record half an output."""
    received, sender = socket.socketpair()
    received.setblocking(False)
    sender.setblocking(False)
    before = signal.set_wakeup_fd(sender.fileno())  # Python writes each signal's number there, whoever handles it
    try:
        yield
    except SystemExit as error:
        raise SystemExit(error.code or "error: the stage was ended before it had finished") from None
    finally:
        signal.set_wakeup_fd(before)
        with received, sender, suppress(BlockingIOError):
            if signal.SIGINT in received.recv(4096):
                print("interrupted: finished work is in the store, and `dvc repro` goes on from there", file=sys.stderr)
                raise SystemExit(INTERRUPTED) from None


if __name__ == "__main__":
    os.environ.update(ONE_THREAD)
    die_with(os.getppid())
    tolerate_console()
    with only_an_end_succeeds(), exit_on_user_error():
        run_stage(*sys.argv[1:])
    gc.freeze()  # the end of a process would search all of the libraries' objects for garbage
