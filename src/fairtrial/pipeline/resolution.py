"""Give each stage its settings as a small file, so that DVC sees exactly what the stage reads."""

import io
from pathlib import Path

from ruamel.yaml import YAML

from fairtrial.config import params
from fairtrial.config.merging import Values
from fairtrial.pipeline.stages import all_stages
from fairtrial.pipeline.validation import Project


def resolve(project: Project) -> dict[Path, Values]:
    return {
        params.resolved_file(stage.name, name): stage.reads(project, name)
        for stage in all_stages()
        if stage.reads
        for name in stage.entries(project)
    }


def write_resolved(project: Project) -> None:
    for path, values in resolve(project).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_yaml(values), encoding="utf-8", newline="\n")


def as_yaml(values: Values) -> str:
    """In the given order, without anchors, and the same whether or not ruamel's C extension is installed."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda value: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(values, text)
    return text.getvalue()
