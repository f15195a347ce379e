"""Where the pipeline keeps things, relative to the project's root. `dvc.yaml` names the same places."""

from pathlib import Path

PARAMS = Path("params.yaml")
PROFILES = Path("profiles")
METHODS = Path("methods")
NOTEBOOKS = Path("notebooks")

RAW = Path("data/raw")
CHECKSUMS = Path("data/checksums")
COHORTS = Path("data/cohorts")
REPORTS = Path("data/reports")
VECTORS = Path("data/vectors")
RUNS = Path("data/runs")
MODELS = Path("data/models")
RESULTS = Path("results")
SUMMARY = Path("summary")

STUDIES = {"fairmoe": "Fair-MoE", "skewprune": "SkewPrune", "fedmme": "FedMME"}
