"""`fairtrial site` and `fairtrial combine`: one-shot federation between real sites."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(help="The .safetensors file to write.")]


def site(
    images: Annotated[Path, typer.Argument(help="This site's manifest, or a folder with a subfolder per class.")],
    recipe: Annotated[Path, typer.Option(help="The YAML file that all sites share: see docs/federation.md.")],
    out: Out,
    skip: Annotated[bool, typer.Option("--skip", help="Leave out missing and unreadable images.")] = False,
    name: Annotated[str | None, typer.Option(help="This site's name, by which `combine` knows a repeat of it.")] = None,
    trusted: Annotated[
        bool,
        typer.Option("--trusted", help="The receiver may hold patient data, so the sums may give single images away."),
    ] = False,
) -> None:
    """Train on one site's images, or sum their features, and export one file that holds no image, report or id."""
    from fairtrial.federation import sites

    count = sites.train_site(images, recipe, out, skip=skip, name=name, trusted=trusted)
    print(f"Trained on {count:,} images. {sites.contents(out)}")


def combine(models: Annotated[list[Path], typer.Argument(help="Files from `site` or `combine`.")], out: Out) -> None:
    """Join sites' files into one model: their sums are added, or else each has an equal vote."""
    from fairtrial.federation import sites

    sites.combine_sites(models, out)
    print(sites.contents(out))
