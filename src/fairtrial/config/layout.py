"""Where the pipeline keeps things, relative to the project's root."""

from pathlib import Path

PARAMS = Path("params.yaml")
PROTOCOL = Path("protocol.jsonl")
SCHEMA = Path("params.schema.json")
PIPELINE = Path("dvc.yaml")
STAGES = Path("stages")
SOURCE = Path("src")
PACKAGE = SOURCE / "fairtrial"
PROFILES = Path("profiles")
METHODS = Path("methods")
NOTEBOOKS = Path("notebooks")

SETTINGS = Path("data/settings")
WORKSPACE = Path("data/workspace")
VERSIONS = WORKSPACE / "versions.json"
INSTALLED = WORKSPACE / "via-libraries/installed"
RESOLVED_FROM = WORKSPACE / "via-folders/params"  # the digest of those from which the settings were resolved
JUDGED = Path("data/judged.jsonl")  # the protocols that had results in this copy of the project
RETIRED = Path("data/retired")
SHEETS = Path("data/sheets")
RAW = Path("data/raw")
CHECKSUMS = Path("data/checksums")
COHORTS = Path("data/cohorts")
EXTERNAL = Path("data/external")
REPORTS = Path("data/reports")
VECTORS = Path("data/vectors")
FEATURES = Path("data/features")
RUNS = Path("data/runs")
MODELS = Path("data/models")
RESULTS = Path("results")
SUMMARY = Path("summary")
