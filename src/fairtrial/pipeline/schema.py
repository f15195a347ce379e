"""A JSON Schema of `params.yaml`, with which editors complete and check it. `fairtrial check` knows more."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from fairtrial.cohorts.settings import Downloads, External
from fairtrial.config.merging import EXTENDS, settings_classes
from fairtrial.config.settings import Name, Settings
from fairtrial.evaluation.protocol import SpanningClaim
from fairtrial.pipeline.sections import CommonSections, entry_types, with_fields

Schema = dict[str, Any]
NULL = {"type": "null"}


def params_schema() -> Schema:
    types = {"downloads": Downloads, "external": External | None, "claims": SpanningClaim, **entry_types()}
    sections: dict[str, Any] = {section: (dict[Name, kind], {}) for section, kind in types.items()}  # type: ignore[valid-type]
    schema = with_fields(CommonSections, "Params", **sections).model_json_schema()
    schema["description"] = "The params of a fairtrial project: see docs/params.md."
    definitions = schema["$defs"]

    classes = {kind.__name__: kind for kind in _subclasses(Settings)}
    # A list replaces a list whole, so its items must be complete. Any other key may come from another layer.
    complete = {node["items"].get("$ref") for node in _nodes(schema) if isinstance(node.get("items"), dict)}
    for name, definition in definitions.items():
        if f"#/$defs/{name}" not in complete:
            definition.pop("required", None)
        if classes[name].model_config.get("coerce_numbers_to_str"):
            _allow_numbers_as_text(definition)
    for kind in (one for entry in entry_types().values() for one in settings_classes(entry)):
        definitions[kind.__name__]["properties"][EXTENDS] = {"type": "string", "description": "Another entry's name."}

    # What the classes accept besides their own types: one attribute for a list, and null to drop an inherited entry.
    _also_allow(definitions["Comparison"]["properties"], "attribute", {"type": "string"})
    judge = definitions["JudgeSettings"]["properties"]
    for key in ("claims", "contrasts"):
        _also_allow(judge[key], "additionalProperties", NULL)
    # This comparison is no item of a list, so it may be a layer over an inherited one.
    layer = {key: value for key, value in definitions["Comparison"].items() if key != "required"}
    judge["positive_control"] = {"anyOf": [deepcopy(layer), NULL]}
    for pattern in (reporters := definitions["Text"]["properties"]["reporters"]["patternProperties"]):
        _also_allow(reporters, pattern, NULL)
    for node in list(_nodes(schema)):
        _tidy(node)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _subclasses(kind: type[Settings]) -> Iterator[type[Settings]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _nodes(value: Any) -> Iterator[Schema]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _nodes(inner)


def _allow_numbers_as_text(definition: Schema) -> None:
    for node in _nodes(definition):
        if node.get("type") == "string":
            node["type"] = ["string", "number"]


def _also_allow(parent: Schema, key: str, other: Schema) -> None:
    parent[key] = {"anyOf": [parent[key], other]}


def _tidy(node: Schema) -> None:
    if isinstance(node.get("title"), str):
        del node["title"]
    if isinstance(node.get("default"), dict):  # a section's defaults stand with its keys
        del node["default"]
    if "oneOf" in node:  # a partial layer may fit several
        node["anyOf"] = node.pop("oneOf")
        node.pop("discriminator", None)
