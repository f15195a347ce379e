"""Write `docs/reference.md` from the commands and the classes of settings: `make pipeline`."""

import ast
import inspect
import io
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from fairtrial.cli.main import app
from fairtrial.cohorts.settings import Downloads, External
from fairtrial.config.settings import Settings
from fairtrial.evaluation.protocol import SpanningClaim
from fairtrial.pipeline.sections import TrialSettings, entry_types
from fairtrial.project.starter import inline
from fairtrial.studies import registry
from fairtrial.training.settings import Sweep

PAGE = Path("docs/reference.md")
INTRODUCTION = """\
# Reference

`make pipeline` generates this page from the code. It lists every [command](#commands) and every
[key of the params](#params). [Params](params.md) explains how the keys fit together.
"""
PLAIN_TYPES = {bool: "true or false", int: "whole number", float: "number", str: "text", type(None): "null", Any: "any"}


def text() -> str:
    return "\n".join([INTRODUCTION, *_commands(), *_params()])


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _commands() -> Iterator[str]:
    yield "## Commands\n"
    for name, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        yield f"### fairtrial {name}\n\n{' '.join(command.help.split())}\n"
        if command.params:
            yield _table(["Argument", "Default", "Meaning"], [_argument(one) for one in command.params])


def _argument(argument: Any) -> list[str]:
    written = argument.name.upper()
    if argument.param_type_name == "option":
        written = argument.opts[0] + ("" if argument.is_flag else f" {argument.metavar or written}")
    repeats = " ..." if argument.multiple or argument.nargs < 0 else ""
    absent = argument.default is None or argument.default is False
    return [
        f"`{written}{repeats}`",
        "required" if argument.required else "" if absent else f"`{argument.default}`",
        (argument.help or "").removesuffix(f" Default: {argument.default}."),
    ]


def _params() -> Iterator[str]:
    sections = {"downloads": Downloads, "external": External, "claims": SpanningClaim} | entry_types()
    kinds = {name: kind for name, kind in sections.items() if name not in registry.STUDIES}
    arms = {study: registry.arm_class(study) for study in registry.STUDIES}
    rows = [[f"`{name}`", _type(kind)] for name, kind in kinds.items()]
    rows += [[f"`{study}`", f"{_type(TrialSettings)}, whose arms are {_type(kind)}"] for study, kind in arms.items()]
    yield "## Params\n"
    yield "`profile` is a name, and `folders` maps names to paths. Each other section maps names to entries."
    yield f"Any arm may also have a `sweep`, which is a {_type(Sweep)}.\n"
    yield _table(["Section", "An entry is"], rows)
    pending = [one for kind in (*kinds.values(), TrialSettings, Sweep, *arms.values()) for one in _classes(kind)]
    done = set()
    while pending:
        if (kind := pending.pop(0)) not in done:
            done.add(kind)
            yield from _settings(kind)
            own = [one for name in _own_fields(kind) for one in _classes(kind.model_fields[name].annotation)]
            pending[:0] = [*_parents(kind), *own]


def _parents(kind: type[Settings]) -> list[type[Settings]]:
    return [base for base in kind.__bases__ if issubclass(base, Settings) and base.model_fields]


def _own_fields(kind: type[Settings]) -> list[str]:
    return [name for name in kind.model_fields if name in inspect.get_annotations(kind)]


def _settings(kind: type[Settings]) -> Iterator[str]:
    about = [" ".join((kind.__doc__ or "").split()), *(f"It has the keys of {_type(base)}." for base in _parents(kind))]
    yield f"### {kind.__name__}\n" + (f"\n{' '.join(filter(None, about))}\n" if any(about) else "")
    comments = _comments(kind)
    rows = [
        [
            f"`{name}`",
            _type(kind.model_fields[name].annotation),
            _default(kind.model_fields[name]),
            comments[name],
        ]
        for name in _own_fields(kind)
    ]
    if rows:
        yield _table(["Key", "Takes", "Default", "Note"], rows)


def _classes(annotation: Any) -> Iterator[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
    for inner in get_args(annotation):
        yield from _classes(inner)


def _type(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is None:
        return PLAIN_TYPES.get(annotation) or f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin is dict:
        return f"a mapping from {_type(inner[0])} to ({_type(inner[1])})"
    if origin in (list, tuple):
        return f"a list of ({_type(inner[0])})"
    if origin is Annotated:
        return _type(inner[0])
    return " or ".join(dict.fromkeys(map(_type, inner)))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Settings):
        value = value.model_dump(mode="json", exclude_unset=True)
    return "" if value in (None, "", [], (), {}) else f"`{inline(value)}`"


def _comments(kind: type[Settings]) -> dict[str, str]:
    """Of each field: the comment on its own lines."""
    source = inspect.getsource(kind)
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    by_line = {token.start[0]: token.string.lstrip("# ") for token in tokens if token.type == tokenize.COMMENT}
    found = {}
    for node in ast.parse(source).body[0].body:  # type: ignore[attr-defined]
        if isinstance(node, ast.AnnAssign):
            own = [by_line.get(line, "") for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)]
            comment = " ".join(one for one in own if one and not one.startswith(("fmt:", "type:", "noqa")))
            found[ast.unparse(node.target)] = comment[:1].upper() + comment[1:]
    return found


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8", newline="\n")
