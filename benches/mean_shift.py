#!/usr/bin/env python3
"""Times gvae's MeanShift beside scikit-learn's, with the same points, seeds and bandwidth."""

import argparse
import json
import os
import subprocess
import tempfile
import time

import numpy as np
from sklearn.cluster import MeanShift, get_bin_seeds
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--bandwidth", type=float, default=1.5)
    parser.add_argument("--alone", action="store_true", help="leave scikit-learn out")
    parser.add_argument("--profile", default="bench", help="cargo's profile")
    args = parser.parse_args()
    points = make_blobs(args.points, 3, centers=20, random_state=0)[0].astype(np.float32)
    seeds = get_bin_seeds(points, args.bandwidth)
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([points.ravel().tolist(), seeds.ravel().tolist(), args.bandwidth], file)
        file.flush()
        command = ["cargo", "bench", "-q", "--bench", "mean_shift", "--profile", args.profile]
        ours = json.loads(subprocess.check_output(command, env={**os.environ, "GVAE_POINTS": file.name}))
    print(f"{len(points)} points, {len(seeds)} seeds, on {ours['adapter']}")
    print(f"gvae: {ours['seconds']:.2f} s, {max(ours['labels']) + 1} clusters")
    if not args.alone:
        start = time.perf_counter()
        theirs = MeanShift(bandwidth=args.bandwidth, seeds=seeds, n_jobs=-1).fit(points)
        seconds = time.perf_counter() - start
        agreement = adjusted_rand_score(ours["labels"], theirs.labels_)
        print(f"scikit-learn: {seconds:.2f} s, {len(theirs.cluster_centers_)} clusters")
        print(f"{seconds / ours['seconds']:.1f} times as fast; adjusted Rand index {agreement:.4f}")


if __name__ == "__main__":
    main()
