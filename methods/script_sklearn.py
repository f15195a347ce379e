"""A random forest in scikit-learn, on the given features or else on the images at 16 px."""

import argparse

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--cases")
parser.add_argument("--features")
parser.add_argument("--scores")
parser.add_argument("--seed", type=int)
parser.add_argument("--trees", type=int, default=200)
args = parser.parse_args()

cases = pd.read_csv(args.cases)
if args.features:
    inputs = np.load(args.features)
else:
    inputs = np.stack([np.asarray(Image.open(path).resize((16, 16))).ravel() for path in cases["image"]])

train = cases["split"] == "train"
forest = RandomForestClassifier(args.trees, random_state=args.seed).fit(inputs[train], cases["label"][train])
scores = pd.DataFrame(forest.predict_proba(inputs[~train]), index=cases["case"][~train])
scores.add_prefix("score_").to_csv(args.scores)
