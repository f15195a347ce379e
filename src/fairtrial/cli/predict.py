"""`fairtrial predict`."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.errors import UserError


def predict(
    model: Annotated[Path, typer.Argument(help="A .safetensors file from data/models, `site` or `combine`.")],
    images: Annotated[Path, typer.Argument(help="A manifest, a folder of images, or one image.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
    skip: Annotated[bool, typer.Option("--skip", help="Leave out missing and unreadable images.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Score images with a saved model. A manifest's other columns are kept, so that `audit` can read the result."""
    if out.exists() and (not force or out.samefile(model) or (images.exists() and out.samefile(images))):
        raise UserError(f"{out} exists: choose another --out{'' if force else ', or pass --force'}")
    import numpy as np
    from safetensors.numpy import load_file

    from fairtrial import store
    from fairtrial.cohorts.loose import TABLES, as_cohort, read_images
    from fairtrial.spelling import FORMULA
    from fairtrial.studies.prediction import score
    from fairtrial.tables import read_table
    from fairtrial.training.models import read_model_card

    card = read_model_card(model)
    classes, source = card["classes"], read_images(images, skip=skip)
    with store.temporary() as scratch:
        cohort = as_cohort(source, classes, card["cohort_size"], "test", scratch / "cohort", skip=skip)
        result = score(card, load_file(model), cohort)

    table = cohort.cases[["case"]]
    if images.suffix.lower() in TABLES:
        given = read_table(images, ["image"]).loc[cohort.cases["origin"]].reset_index(drop=True)
        taken = [name for name in given if name in ("image", "text", "case", "prediction") or name.startswith("score")]
        table = table.join(given.drop(columns=taken))
    top = result.scores[:, 1] >= 0.5 if len(classes) == 2 else result.scores.argmax(1)
    table = table.assign(
        prediction=np.array(classes)[top.astype(int) if result.predictions is None else result.predictions]
    )
    table = table.apply(lambda cells: cells.str.replace(rf"^(?![-+][\d.,]*$){FORMULA}", r"'\1", regex=True))
    table = table.assign(**{f"score_{name}": result.scores[:, index] for index, name in enumerate(classes)})
    out.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(out, index=False, lineterminator="\n")
    positive = f" --positive '{classes[1]}'" if len(classes) == 2 else ""
    print(f"Wrote {len(table):,} rows. With a `label` column: fairtrial audit {out}{positive} --out audit")
