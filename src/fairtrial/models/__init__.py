"""The one loader of pretrained networks, their frozen features, and the heads that are fitted on those."""
