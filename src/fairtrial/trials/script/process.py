"""Run a user's command in a folder of its own, and leave none of its processes behind."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from fairtrial.config.errors import UserError
from fairtrial.training.script_files import WATCHED, is_program

GRACE = 3  # seconds in which a launcher, such as torchrun, can end the processes that it started in other groups
# It leads the script's process group, and ends it when its input closes: so also when this process is killed.
KEEPER = f"trap '' TERM; read line; kill -s TERM 0; sleep {GRACE}; kill -s KILL 0"


class OutOfTime(UserError):
    """The script was ended at its time limit."""


def run_command(words: list[str], folder: Path, log: Path, variables: Mapping[str, str], minutes: float) -> None:
    """`folder` is private, or runs side by side would load each other's `best.pt`. It gets links to the user's code."""
    for shared in WATCHED:
        (folder / shared).symlink_to(shared.absolute())
    words = [str(Path(word).absolute()) if is_program(Path(word)) else word for word in words]
    if words[0] == "python":  # also where the environment was not activated
        words[0] = sys.executable
    environment = {**os.environ, **variables, "PWD": str(folder)}
    with log.open("ab") as output, _started(words, folder, environment, output.fileno()) as process:
        try:
            status = process.wait(minutes * 60)
        except subprocess.TimeoutExpired:
            raise OutOfTime(
                f"the script was ended after {minutes:g} minutes. If it needs longer, raise `script.timeout_minutes`"
            ) from None
    if status < 0:
        raise UserError(f"the script was ended by signal {-status} ({signal.strsignal(-status)})")
    if status:
        raise UserError(f"the script failed with exit status {status}")


@contextmanager
def _started(words: list[str], folder: Path, environment: dict[str, str], output: int) -> Iterator[subprocess.Popen]:
    process = None
    with subprocess.Popen(["/bin/sh", "-c", KEEPER], stdin=subprocess.PIPE, process_group=0) as keeper:
        try:
            try:
                process = subprocess.Popen(
                    words,
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=keeper.pid,
                )
            except OSError as error:
                raise UserError(f"the script's program {words[0]} cannot be started: {error.strerror}") from None
            yield process
        finally:
            if process and process.poll() is None:
                os.killpg(keeper.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
            os.killpg(keeper.pid, signal.SIGKILL)
            if process:
                process.kill()  # it may have left the group
                process.wait()
