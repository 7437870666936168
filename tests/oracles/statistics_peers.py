"""Checks the metrics, the one-class SVM and MeanShift against scikit-learn, and SSAD against a general solver."""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from sklearn.cluster import MeanShift
from sklearn.metrics import adjusted_rand_score, average_precision_score, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

data = json.loads(Path(sys.argv[1]).read_text())
scores = data["normal"] + data["abnormal"]
truth = np.arange(len(scores)) >= len(data["normal"])
assert abs(data["auc"] - roc_auc_score(truth, scores)) < 1e-12
assert abs(data["average_precision"] - average_precision_score(truth, scores)) < 1e-12

points = np.array(data["points"])
svm = OneClassSVM(gamma=0.1, nu=0.2, tol=1e-7).fit(points)
np.testing.assert_allclose(data["one_class"], -svm.score_samples(points) / (0.2 * len(points)), atol=1e-4)

kernel = rbf_kernel(points, gamma=0.1)


def ssad_scores(unlabelled):
    y = np.where(np.arange(len(points)) < unlabelled, 1.0, -1.0)
    q = kernel * np.outer(y, y)
    constraints = [{"type": "eq", "fun": lambda a: y @ a - 1}, {"type": "ineq", "fun": lambda a: a[y < 0].sum() - 1}]
    solved = minimize(
        lambda a: (a @ q @ a / 2, q @ a),
        np.full(len(y), 0.02),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(y),
        constraints=constraints,
        options={"ftol": 1e-14, "maxiter": 2000},
    )
    assert solved.success, solved.message
    return -kernel @ (solved.x * y)


for unlabelled, ours in data["ssad"].items():
    np.testing.assert_allclose(ours, ssad_scores(int(unlabelled)), atol=2e-4)

for ours in data["clusters"]:
    theirs = MeanShift(bandwidth=ours["bandwidth"]).fit(np.array(ours["points"]))
    agreement = adjusted_rand_score(ours["labels"], theirs.labels_)
    print(f"{len(ours['centres'])} clusters against {len(theirs.cluster_centers_)}, adjusted Rand index {agreement}")
    np.testing.assert_allclose(ours["centres"], theirs.cluster_centers_, atol=0.01)
    assert agreement > 0.999
