"""Times `gvae score` beside onnxruntime on the model's own export, on the CPU with one thread each.

Both sides read and decode the files. Neither's start-up counts: gvae's is timed on one image and taken off.
"""

import argparse
import csv
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

ONE_THREAD = {"LP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}


def with_gvae(gvae: str, model: Path, images: list[Path]) -> tuple[float, list[float]]:
    def score(paths: list[Path]) -> tuple[float, list[float]]:
        start = time.perf_counter()
        table = subprocess.check_output([gvae, "score", model, *paths], env=os.environ | ONE_THREAD, text=True)
        return time.perf_counter() - start, [float(row["score"]) for row in csv.DictReader(table.splitlines())]

    score(images[:1])
    (first, _), (whole, scores) = score(images[:1]), score(images)
    return (whole - first) / (len(images) - 1), scores


def with_onnxruntime(export: Path, images: list[Path]) -> tuple[float, list[float]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(export, options)
    mode = "L" if session.get_inputs()[0].shape[2] == 1 else "RGB"

    def score(path: Path) -> float:
        return float(session.run(["score"], {"image": np.atleast_3d(Image.open(path).convert(mode))})[0])

    score(images[0])
    start = time.perf_counter()
    scores = [score(path) for path in images]
    return (time.perf_counter() - start) / len(images), scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="of 8-bit images")
    parser.add_argument("images", type=Path, nargs="+", help="two or more")
    parser.add_argument("--gvae", default="target/release/gvae")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "model.onnx")
        subprocess.run([args.gvae, "export", args.model, "--onnx", export], check=True)
        ours, our_scores = with_gvae(args.gvae, args.model, args.images)
        theirs, their_scores = with_onnxruntime(export, args.images)
    apart = np.abs(np.subtract(our_scores, their_scores)).max() / np.ptp(their_scores)
    print(f"gvae {1e3 * ours:.0f} ms an image, onnxruntime {1e3 * theirs:.0f}: {ours / theirs:.2f} times as long")
    print(f"the scores differ by at most {apart:.1e} of their range")


if __name__ == "__main__":
    main()
