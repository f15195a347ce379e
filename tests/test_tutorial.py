"""The tutorial's own blocks, on generated images in the layouts that it names."""

import json
import re

import numpy as np
import pandas as pd
from cohorts.test_images import dicom
from helpers import ROOT
from PIL import Image
from ruamel.yaml import YAML
from running import call, shell

from fairtrial.config import params
from fairtrial.config.merging import merge

TEXT = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def films(count, seed):
    """Smooth noise, with a bright patch for an opacity."""
    rng = np.random.default_rng(seed)
    for place in range(count):
        image = np.array(Image.fromarray(rng.integers(20, 160, (8, 8), np.uint8)).resize((48, 48)))
        image[14:34, 14:34] += np.uint8(90 * (place % 2))
        yield place, place % 2, image


def write_data(folder):
    (images := folder / "rsna/stage_2_train_images").mkdir(parents=True)
    rows = []
    for place, label, image in films(60, seed=0):
        (images / f"case-{place}.dcm").write_bytes(dicom(image, ViewPosition="AP" if place % 4 < 2 else "PA"))
        rows += [{"patientId": f"case-{place}", "x": box, "Target": label} for box in range(1 + label)]
    pd.DataFrame(rows).to_csv(folder / "rsna/stage_2_train_labels.csv", index=False)
    rows = []
    for place, label, image in films(30, seed=1):
        path = f"CheXpert-v1.0-small/valid/patient{place:05}/study1/view1_frontal.jpg"
        (folder / path).parent.mkdir(parents=True)
        Image.fromarray(image).save(folder / path)
        rows.append({"Path": path, "Sex": "Male" if place < 15 else "Female", "Lung Opacity": float(label)})
    pd.DataFrame(rows).to_csv(folder / "CheXpert-v1.0-small/valid.csv", index=False)


def test_the_tutorial_leads_to_a_verdict_an_own_method_and_an_external_cohort(tmp_path):
    write_data(tmp_path)
    project, said = tmp_path / "opacity", ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", TEXT, flags=re.DOTALL | re.MULTILINE):
        if language == "sh":
            said += shell(project if project.exists() else tmp_path, block)
        elif language == "python":
            (project / re.search(r"methods/\w+\.py", TEXT)[0]).write_text(block)
        else:
            yaml = YAML()
            yaml.dump(
                merge(params.load(project / "params.yaml"), YAML(typ="safe").load(block)), project / "params.yaml"
            )

    results = project / "results/classifier/main"
    claims = json.loads((results / "metrics.json").read_text())["claims"]
    assert set(claims) == {"alike_by_view", "balancing_helps", "focal_helps", "travels", "positive_control"}
    assert claims["positive_control"]["outcome"] == "holds" and claims["travels"]["difference"] > 0
    assert "claims.focal_helps.outcome" in said and "runs: 22 stored, 20 to train" in said
    assert "on chexpert" in (results / "paper/groups.md").read_text()
    methods = (results / "paper/methods.txt").read_text()
    assert (
        "The model focal was trained by the method methods.focal:Focal." in methods and "chexpert (30 images" in methods
    )
    assert "5-fold cross-validation" in methods and "External validation" in (results / "report.html").read_text()

    [page] = project.glob("data/sheets/errors-*.html")
    assert call(project, "git", "check-ignore", page) and "sheets" not in (project / "dvc.lock").read_text()
