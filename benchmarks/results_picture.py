"""Draw the papers' primary claims for docs/results.md: python benchmarks/results_picture.py OUT.svg FILE.json ..."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from fairtrial.reporting.figures import as_svg, styled
from fairtrial.reporting.paper.figures import OUTCOME_COLOURS

LABELS = {
    "fairmoe_higher_auc": "Fair-MoE: a higher AUC than CLIP",
    "fairmoe_fairer": "Fair-MoE: a smaller gap than CLIP",
    "fairmoe_groups_matter": "Fair-MoE: true groups beat shuffled ones",
    "skewprune_fairer": "SkewPrune: a smaller gap than unpruned",
    "skewprune_beats_random": "SkewPrune: beats random pruning",
    "skewprune_keeps_auc": "SkewPrune: loses under 0.02 of AUC",
    "fedmme_beats_ensemble": "FedMME: beats the ensemble",
    "fedmme_beats_shuffled": "FedMME: true reports beat shuffled ones",
    "fedmme_beats_encoder": "FedMME: reports beat an image encoder",
}
NO_WORSE = ("skewprune_keeps_auc",)  # their limit is a loss


@styled()
def main(out: str, *files: str) -> None:
    claims = {name: claim for file in files for name, claim in json.loads(Path(file).read_bytes())["claims"].items()}
    claims = {name: claims[name] for name in LABELS if name in claims}
    figure = Figure(figsize=(7.5, 1.1 + 0.35 * len(claims)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="black", linewidth=0.8)
    for place, (name, claim) in enumerate(claims.items()):
        colour, limit = OUTCOME_COLOURS[claim["outcome"]], claim["margin"] * (-1 if name in NO_WORSE else 1)
        margin = axes.hlines(place, 0, limit, color="#d9dee5", linewidth=14, zorder=0)
        axes.hlines(place, claim["low"], claim["high"], color=colour)
        [ours] = axes.plot(claim["gain"], place, "o", color=colour)
        [theirs] = axes.plot(claim["published"], place, "D", color="black", fillstyle="none")
    labels = [f"{LABELS[name]} ({claim['outcome'].replace('_', ' ')})" for name, claim in claims.items()]
    axes.set_yticks(range(len(claims)), labels)
    axes.set(ylim=(len(claims) - 0.5, -0.5), xlabel="Mean gain over the control (right is better)")
    names = ["Our gain, with its 95% interval", "The paper's gain", "The margin"]
    figure.legend([ours, theirs, margin], names, loc="outside upper center", ncols=3)
    Path(out).write_text(as_svg(figure), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
