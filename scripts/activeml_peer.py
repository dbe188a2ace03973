"""scikit-activeml's strategies, for `scripts.evaluate_active`. It runs in an environment of its own.

Reads features and types from an .npz file, and prints each strategy's picks as JSON.
"""

import json
import sys
import warnings
from inspect import signature

import numpy as np
from skactiveml import pool
from skactiveml.classifier import SklearnClassifier
from sklearn.linear_model import LogisticRegression


def picks(rows, types, first, later, seed, size, rounds):
    given, order = np.full(len(types), np.nan), []
    learner = LogisticRegression(C=100, class_weight="balanced")
    classifier = SklearnClassifier(learner, classes=np.unique(types), random_state=seed)
    for number in range(rounds):
        strategy = later if number else first
        needs = dict.fromkeys({"clf", "estimator"} & set(signature(strategy.query).parameters), classifier)
        chosen = strategy.query(rows, given, batch_size=size, **needs)
        given[chosen] = types[chosen]
        order += map(int, chosen)
    return order


def main(path, seed, size, rounds):
    warnings.simplefilter("ignore")  # about classifiers that have seen no label yet
    stored = np.load(path)
    margin = pool.UncertaintySampling(method="margin_sampling", random_state=seed)
    alone = [
        margin,
        *(kind(random_state=seed) for kind in (pool.CoreSet, pool.TypiClust, pool.Badge, pool.Clue, pool.Falcun)),
    ]
    plans = {type(strategy).__name__: (strategy, strategy) for strategy in alone}
    plans["TypiClust, then margin"] = (pool.TypiClust(random_state=seed), margin)
    found = {name: picks(stored["rows"], stored["types"], *plan, seed, size, rounds) for name, plan in plans.items()}
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
