"""What a FedMME run tells a report. This is no part of its key."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fairtrial.config.errors import counted
from fairtrial.models.moments.description import moments_sentences
from fairtrial.training.description import Description, Reference, of_training

if TYPE_CHECKING:
    from fairtrial.studies.fedmme.settings import FedMme, Partition

LEAST_AGREEMENT = 2 / 3  # of a student with its teacher; below it, a fault of ours cannot be told from the method's
ON_FEATURES = {
    "moments": "Each client sent the sums of its features once.",
    "head_vote": "Each client fitted a logistic regression, and the clients voted.",
    "head_average": "Each client fitted a logistic regression, and their weights were averaged.",
    "pooled_head": "One logistic regression was fitted to the pooled cases.",
}
ON_NETWORKS = {
    "vote": "Each client trained its own network, and the clients voted.",
    "fedavg": "The clients' weights were averaged (FedAvg), in {rounds}.",
    "pooled": "One network was trained on the pooled cases.",
    "single": "One client's network was used alone.",
    "majority": "It always answered the commonest class of the training cases.",
    "dafl": "The clients' networks were distilled into one, on images made by DAFL.",
    "dense": "The clients' networks were distilled into one, on images made by DENSE.",
    "fedisca": "The clients' networks were distilled into one, on images made by FedISCA.",
}
SIDE_INPUTS = {
    "reports": "the vector of each image's report",
    "constant": "the vector of one and the same report",
    "shuffled": "the vector of another image's report",
    "random": "a random vector",
    "image_encoder": "the features of a frozen image encoder",
}
PAPER = Reference(
    "wang2025",
    "the vector of each image's report",
    "Wang, N. and Deng, Y. and Fan, S. and Yin, J. and Ng, S.-K.",
    "Multi-modal one-shot federated ensemble learning for medical data with vision large language model",
    "arXiv:2501.03292",
    2025,
)


def describe(arm: "FedMme", image_size: int, about: Mapping[str, Any]) -> Description:
    description, network = of_training(arm), arm.backbone
    description.references.append(PAPER)
    description.phases = ["client" if arm.has_clients() else "pooled"]
    if arm.method in ON_FEATURES:
        description.methods = _feature_sentences(arm, about)
    else:
        description.methods[:0] = _network_sentences(arm)
    if arm.side.kind != "none" and arm.method != "majority":
        place = "Beside the image" if arm.vision else "In place of the image"
        description.methods.append(f"{place}, it read {SIDE_INPUTS[arm.side.kind]}.")
    if arm.method in ("vote", "head_vote") and arm.vote == "hard":
        description.operating_point = "the class with the most votes"
    if arm.has_clients():
        description.methods.insert(0, _partition_sentence(arm.partition))
    if arm.method != "majority":  # a gain may be the encoder's, so a difference is shown beside the verdict
        width = f" at width {network.width:g}" if network.width != 1 else ""
        trained = f"{network.weights.model if network.weights else network.name}{width}, trained"
        description.setup["model"] = f"{arm.frozen.model}, frozen" if arm.frozen else trained if arm.vision else "none"
    if arm.method not in ON_FEATURES and (network.width != 1 or network.name != "resnet18"):
        description.stand_ins.append(f"{network.name} at width {network.width:g}, in place of ResNet-18")
    if arm.distils and about.get("agreement", 0) < LEAST_AGREEMENT:
        description.reservations.append(
            "the baseline is unverified, as its student matched its teacher on under two thirds of the val images"
        )
    if arm.class_weights == "pooled" and arm.trains():
        description.methods.append("The loss weighted each class by its rarity among all clients' cases.")
    if arm.side.centred and arm.side.kind != "none" and arm.trains():
        description.methods.append("The side input was centred on the mean of the cases that a model trained on.")
    if (reporter := about.get("text", {}).get("reporter")) and reporter["engine"] == "planted":
        description.reservations.append(f"{reporter['signal']:.0%} of the notes were made from the true labels")
    elif reporter:
        name = reporter.get("model") or reporter.get("weights", {}).get("model", "the cohort's notes")
        description.methods.append(f"The reports came from {name}.")
        if "Llama-3.2-11B" not in name:
            description.stand_ins.append(f"reports from {name}, in place of Llama-3.2-11B-Vision")
    # A side input that saw more pixels than the clients did is named beside the verdict.
    if (seen := _side_size(arm, about)) > image_size:
        description.setup["image size"] = f"{image_size} px, and {seen} px for the side input"
    return description


def _network_sentences(arm: "FedMme") -> Iterator[str]:
    network = arm.backbone
    if arm.vision and arm.method != "majority":
        fresh = f"{network.name} at width {network.width:g}, with random initial weights"
        yield f"Its network was {network.weights.model if network.weights else fresh}."
    yield ON_NETWORKS[arm.method].format(rounds=counted(arm.rounds, "round"))


def _feature_sentences(arm: "FedMme", about: Mapping[str, Any]) -> list[str]:
    sentences = [ON_FEATURES[arm.method]]
    if arm.frozen:
        sentences.insert(0, f"Features came from {arm.frozen.model}, frozen, at revision {about.get('revision')}.")
    if arm.method != "moments":
        return [*sentences, "The L2 penalty was chosen on the validation cases, with the training cases pooled."]
    left_out = f"A client left out each cell of under {arm.min_cell} subjects."
    return [*sentences, *([left_out] if arm.min_cell > 1 else []), *moments_sentences(arm.moments, arm.attribute)]


def _partition_sentence(partition: "Partition") -> str:
    how = {
        "dirichlet": f"{partition.clients} clients by a Dirichlet draw with alpha {partition.alpha:g}",
        "iid": f"{partition.clients} clients at random",
        "site": f"clients by {partition.column}",
    }
    return f"Training subjects were dealt to {how[partition.kind]}."


def _side_size(arm: "FedMme", about: Mapping[str, Any]) -> int:
    if arm.side.kind == "image_encoder":
        return min(about["cohort_size"], arm.side.encoder_size)
    if arm.side.kind == "reports" and "prompt" in (reporter := about.get("text", {}).get("reporter", {})):
        return min(about["cohort_size"], reporter.get("tile") or about["cohort_size"])
    return 0
