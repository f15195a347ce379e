"""Give each stage its settings as a small file, so that DVC sees exactly what the stage reads."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

from fairtrial.config import layout, params
from fairtrial.config.errors import UserError
from fairtrial.config.merging import Values
from fairtrial.pipeline.image_folders import images_elsewhere, unwatched_images
from fairtrial.pipeline.links import link_inputs, write_beyond
from fairtrial.pipeline.protocol import declaring, record
from fairtrial.pipeline.stages import all_stages
from fairtrial.pipeline.template import outdated
from fairtrial.pipeline.validation import Project, read_project
from fairtrial.storage.digests import file_digest


def resolve(project: Project) -> dict[Path, Values]:
    return {
        params.resolved_file(stage.name, name): stage.reads(project, name)
        for stage in all_stages()
        if stage.reads
        for name in stage.entries(project)
    }


def write_resolved() -> Project:
    params_digest, project = file_digest(layout.PARAMS), read_project(params.load())
    project.problems += [*project.linked_folders(), *unwatched_images(project), *outdated()]
    project.require_no_problems()
    project.protocol = declaring.update(project)
    for path, values in resolve(project).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_yaml(values), encoding="utf-8", newline="\n")
    folders = project.sections.folders
    for name in (name for name, folder in folders.items() if not folder.is_dir()):
        print(f"warning: {project.missing_folder(name)}", file=sys.stderr)  # a clone may pull all that comes of it
    elsewhere = images_elsewhere(project)
    for name in project.sections.cohorts:
        link_inputs(name, elsewhere.get(name), features := project.features_elsewhere(name))
        for file in (file for file in features.values() if not file.is_file()):
            print(f"warning: cohorts.{name}.features: the file {file} does not exist", file=sys.stderr)
        if name in elsewhere and not elsewhere[name].is_dir():
            print(f"warning: cohorts.{name}.images: the folder {elsewhere[name]} does not exist", file=sys.stderr)
    write_beyond(layout.RESOLVED_FROM, filter(Path.is_dir, [*folders.values(), *elsewhere.values()]), params_digest)
    return project


def require_current(arguments: Sequence[str]) -> None:
    """The params or a method may have changed since `resolve` ran, or `--single-item` may have passed it over."""
    project = read_project(params.load())
    project.require_no_problems()
    project.protocol = record.read()
    for stage in all_stages():
        name = arguments[-1] if stage.section else ""
        if stage.reads and [*stage.arguments, *filter(None, [name])] == list(arguments):
            path = params.resolved_file(stage.name, name)
            known = name in stage.entries(project) and path.is_file()
            if not known or params.load(path) != stage.reads(project, name):
                layout.RESOLVED_FROM.unlink(missing_ok=True)  # so `resolve` runs, though DVC saw no change
                raise UserError(
                    f"{layout.PARAMS}, a method or a library has changed since this stage's settings were resolved: "
                    "run `dvc repro` again"
                )


def as_yaml(values: Values) -> str:
    """In the given order, without anchors, and the same whether or not ruamel's C extension is installed."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda value: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(values, text)
    return text.getvalue()
