"""What every stage script shares: its arguments, its exit status, and dying with DVC."""

import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from fairtrial.config.errors import exit_on_user_error

INTERRUPTED = 128 + signal.SIGINT


def run(main: Callable[..., None]) -> None:
    """The exit status is 0 only if `main` returns."""
    if parent := os.environ.get("FAIRTRIAL_PARENT"):
        die_with(int(parent))
    tolerate_console()
    try:
        with exit_on_user_error():
            main(*sys.argv[1:])
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except SystemExit as error:
        # Some libraries answer Ctrl-C with `sys.exit()`, and DVC would then record half an output.
        raise SystemExit(error.code or "error: the stage was ended before it had finished") from None


def tolerate_console() -> None:
    """A console may lack the letters of a user's names."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def die_with(parent: int) -> None:
    """A killed DVC leaves its stage running, which could write old results over those of the next `dvc repro`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
