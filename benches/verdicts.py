"""Measures the default threshold on sets in MVTec's layout, as a new user would meet it.

usage: verdicts.py GVAE SET... [--protocol 30|100|shots|in-order] [--draws N] [--part even|odd] [-- TRAIN OPTIONS]

Each draw trains on some good images, and scores the others, the defects, and frames with nothing in them.
"""

import argparse
import csv
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.metrics import roc_auc_score

FIGURES = ["auc", "false alarms", "recall", "recall at 5%", "empty", "flips"]


def shot(path: Path, random: np.random.Generator) -> Image.Image:
    """The same part again: a little moved, turned, lit otherwise, and noisy."""
    image = Image.open(path).convert("RGB")
    dx, dy = random.normal(0, image.width / 500, 2)
    padded = Image.fromarray(np.pad(np.asarray(image), ((16, 16), (16, 16), (0, 0)), "edge"))
    moved = padded.rotate(random.normal(0, 0.2), Image.Resampling.BICUBIC, translate=(dx, dy))
    levels = np.asarray(moved)[16:-16, 16:-16] * random.uniform(0.98, 1.02)
    noise = random.normal(0, 1, (image.height, image.width, 1))
    return Image.fromarray((levels + noise).round().clip(0, 255).astype("u1"))


def empty_frames(path: Path) -> list[Image.Image]:
    """Black, white, the colour of the image's edge, and the image far out of focus."""
    image = Image.open(path).convert("RGB")
    edge = tuple(int(level) for level in np.median(np.asarray(image)[:, :4], (0, 1)))
    plain = [Image.new("RGB", image.size, colour) for colour in ("black", "white", edge)]
    return [*plain, image.filter(ImageFilter.GaussianBlur(image.width / 50))]


def changed(path: Path, kind: int) -> Image.Image:
    """An ordinary change: 4% brighter or darker, at three quarters of the size, or cropped by 3%."""
    image = Image.open(path).convert("RGB")
    if kind < 2:
        return ImageEnhance.Brightness(image).enhance([1.04, 0.96][kind])
    if kind == 2:
        return image.resize((image.width * 3 // 4, image.height * 3 // 4), Image.Resampling.LANCZOS)
    return image.crop((0, round(0.015 * image.height), image.width, round(0.985 * image.height)))


def saved(images: list[Image.Image], folder: Path) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"{index:03}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path, compress_level=1)
    return paths


def measure(root: Path, seed: int, options: argparse.Namespace, training: list[str], scratch: Path) -> list[float]:
    def gvae(*words: str | Path) -> str:
        return subprocess.run([options.gvae, *words], check=True, capture_output=True, text=True).stdout

    random = np.random.default_rng(seed)
    pool = sorted(root.glob("train/good/*"))
    order = np.arange(len(pool)) if options.protocol == "in-order" else random.permutation(len(pool))
    drawn = [pool[index] for index in sorted(order[: 100 if options.protocol == "100" else 30])]
    tests = [path for kind in root.glob("test/*") for path in sorted(kind.iterdir())[options.part == "odd" :: 2]]
    good = [path for path in pool if path not in drawn] + [path for path in tests if path.parent.name == "good"]
    bad = sorted(path for path in tests if path.parent.name != "good")
    good, bad = ([paths[index] for index in random.permutation(len(paths))[: options.most]] for paths in (good, bad))
    if options.protocol == "shots":
        drawn = saved([shot(path, random) for path in drawn for _ in range(3)], scratch / "shots")
        good = saved([shot(path, random) for path in good], scratch / "good")
    empty = saved(empty_frames(good[0]), scratch / "empty")
    altered = saved([changed(path, index % 4) for index, path in enumerate(good[:12])], scratch / "altered")

    gvae("train", "--normal", *drawn, "--seed", str(seed), "--out", scratch / "model", *training)
    threshold = json.loads(gvae("info", "--json", scratch / "model"))["threshold"]
    table = gvae("score", scratch / "model", *good, *bad, *empty, *altered)
    scores = np.array([float(row["score"]) for row in csv.DictReader(io.StringIO(table))])
    normal, abnormal, nothing, again = np.split(scores, np.cumsum([len(good), len(bad), len(empty)]))
    figures = [
        roc_auc_score([0] * len(good) + [1] * len(bad), np.r_[normal, abnormal]),
        np.mean(normal > threshold),
        np.mean(abnormal > threshold),
        np.mean(abnormal > np.quantile(normal, 0.95, method="weibull")),
        np.mean(nothing > threshold),
        np.mean((again > threshold) != (normal[: len(again)] > threshold)),
    ]
    return [float(figure) for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gvae")
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--protocol", choices=["30", "100", "shots", "in-order"], default="30")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--part", choices=["even", "odd"], default="even", help="of the test files")
    parser.add_argument("--most", type=int, help="good images and defects to score in a draw")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:own])
    print("| set |", " | ".join(FIGURES), "|\n|---|" + "--:|" * len(FIGURES))
    means = []
    for root in options.sets:
        draws = []
        for seed in range(options.seed, options.seed + options.draws):
            with tempfile.TemporaryDirectory() as scratch:
                draws.append(measure(root, seed, options, sys.argv[own + 1 :], Path(scratch)))
        means.append(100 * np.mean(draws, 0))
        print(f"| {root.name} |", " | ".join(f"{figure:.1f}" for figure in means[-1]), "|", flush=True)
    print("| mean |", " | ".join(f"{figure:.1f}" for figure in np.mean(means, 0)), "|")


if __name__ == "__main__":
    main()
