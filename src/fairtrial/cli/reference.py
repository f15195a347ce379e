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
An option with `...` may be repeated. A key is shown with its default, and one without may be `null` unless required.
"""
PLAIN_TYPES = {bool: "true or false", int: "integer", float: "number", str: "text", Any: "any"}


def text() -> str:
    return "\n".join([INTRODUCTION, *_commands(), *_params()])


def _commands() -> Iterator[str]:
    yield "## Commands\n"
    for name, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        yield f"### fairtrial {name}\n\n{' '.join(command.help.split())}\n"
        if command.params:
            yield "".join(map(_argument, command.params))


def _argument(argument: Any) -> str:
    written = argument.name.upper()
    if argument.param_type_name == "option":
        written = argument.opts[0] + ("" if argument.is_flag else f" {argument.metavar or written}")
    repeats = "..." if argument.multiple or argument.nargs < 0 else ""
    absent = argument.default is None or argument.default is False
    default = " (required)" if argument.required else "" if absent else f" (`{argument.default}`)"
    meaning = (argument.help or "").removesuffix(f" Default: {argument.default}.")
    return f"- `{written}{repeats}`{default}{meaning and ': '}{meaning}\n"


def _params() -> Iterator[str]:
    sections = {"downloads": Downloads, "external": External, "claims": SpanningClaim} | entry_types()
    kinds = {name: kind for name, kind in sections.items() if name not in registry.STUDIES}
    arms = {study: registry.arm_class(study) for study in registry.STUDIES}
    entries = [f"- `{name}`: {_type(kind)}\n" for name, kind in kinds.items()]
    entries += [f"- `{study}`: {_type(TrialSettings)}, with arms of {_type(kind)}\n" for study, kind in arms.items()]
    yield "## Params\n"
    yield "`profile` is a name, and `folders` maps names to paths. Each other section maps names to these entries."
    yield f"Any arm may also have a `sweep`, which is a {_type(Sweep)}.\n"
    yield "".join(entries)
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
    keys = {name: _key(name, kind.model_fields[name]) for name in _own_fields(kind)}
    lines = [f"- {key}: {comments[name]}\n" for name, key in keys.items() if comments[name]]
    if plain := [key for name, key in keys.items() if not comments[name]]:
        lines.insert(0, f"- {'; '.join(plain)}\n")
    if lines:
        yield "".join(lines)


def _key(name: str, field: FieldInfo) -> str:
    """With its default, and with what it takes unless the default shows that."""
    takes, default = _type(field.annotation), _default(field)
    shown = default and field.annotation in PLAIN_TYPES
    facts = ", ".join(filter(None, ["required" * field.is_required(), "" if shown else takes]))
    return f"`{name}{default and ': '}{default}`" + (facts and f" ({facts})")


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
        return f"{{{_type(inner[0])}: {_type(inner[1])}}}"
    if origin in (list, tuple):
        return f"list of {_type(inner[0])}"
    if origin is Annotated:
        return _type(inner[0])
    return " or ".join(dict.fromkeys(_type(one) for one in inner if one is not type(None)))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return ""
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Settings):
        value = value.model_dump(mode="json", exclude_unset=True)
    return "" if value in (None, "", [], (), {}) else inline(value)


def _comments(kind: type[Settings]) -> dict[str, str]:
    """Of each field: the comment on its own lines, and on those just above it."""
    source = inspect.getsource(kind)
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    by_line = {token.start[0]: token.string.lstrip("# ") for token in tokens if token.type == tokenize.COMMENT}
    found = {}
    for node in ast.parse(source).body[0].body:  # type: ignore[attr-defined]
        if isinstance(node, ast.AnnAssign):
            first = node.lineno
            while source.splitlines()[first - 2].lstrip().startswith("#"):
                first -= 1
            own = [by_line.get(line, "") for line in range(first, (node.end_lineno or node.lineno) + 1)]
            comment = " ".join(one for one in own if one and not one.startswith(("fmt:", "type:", "noqa")))
            found[ast.unparse(node.target)] = comment[:1].upper() + comment[1:]
    return found


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8", newline="\n")
