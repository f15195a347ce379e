"""An arm that is a user's own command. See docs/own-script.md."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field, field_validator

from fairtrial.config.settings import Settings

HANDED_OVER = ("cases", "features", "scores", "seed")
OF_A_SHELL = ("|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1")


class Script(Settings):
    """A command that is handed a table of cases, and writes a table of scores. See docs/own-script.md."""

    GO_WITH: ClassVar[dict[str, set[str]]] = {"command": {"options", "files"}}

    command: str  # run without a shell, and followed by --cases, --scores, --seed and the options
    options: dict[str, Any] = Field(default={})  # `lr: 0.1` becomes --lr 0.1
    files: list[str] = Field(default=[])  # further files or folders that it reads, in methods/ or src/
    timeout_minutes: float = Field(default=1440, gt=0, le=1e6)  # of one run

    @field_validator("command")
    @classmethod
    def _is_one_command(cls, command: str) -> str:
        if not (words := shlex.split(command)):
            raise ValueError("expected a command, such as `python methods/train.py`")
        if any(word in OF_A_SHELL for word in words) or re.match(r"\w+=|cd$", words[0]):
            raise ValueError("no shell runs the command, so put these steps in a file: `sh methods/train.sh`")
        return command

    @field_validator("options")
    @classmethod
    def _are_flags(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name, value in options.items():
            if name in HANDED_OVER:
                raise ValueError(f"fairtrial gives the script its --{name}, so that is no option")
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"'{name}' is no name of an option: write `lr` for --lr")
            parts = value if isinstance(value, list) else [value]
            if not all(isinstance(part, str | int | float | None) for part in parts):
                raise ValueError(f"the option {name} must be a text, a number, true, false or a list of those")
        return options

    def words(self, handed_over: Mapping[str, Any]) -> list[str]:
        """The program and its arguments. A value goes where the command says `{name}`, or else at its end."""
        values = {**handed_over, **dict(sorted(self.options.items()))}

        def filled(found: re.Match[str]) -> str:
            return _text(values[found[1]]) if found[1] in values else found[0]

        words = [re.sub(r"\{([\w.-]+)\}", filled, word) for word in shlex.split(self.command)]
        for name, value in values.items():
            if f"{{{name}}}" in self.command or value is None or value is False:
                continue
            parts = [] if value is True else value if isinstance(value, list) else [value]
            words += [f"--{name}", *map(_text, parts)]
        return words


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)
