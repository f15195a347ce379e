"""FedMME (arXiv 2501.03292), with one-shot federated baselines."""
