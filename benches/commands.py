"""Times each command at a usual size and at ten times that, on made-up images. Prints a Markdown table."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

# Folder: (images at the usual size, width, height). Training is cut short, so that the rest of each command shows.
COLLECTIONS = {"small": (300, 39, 35), "large": (12, 1100, 700)}
COMMANDS = [
    "train --normal small/a small/b --abnormal small/c --steps 20 --features none --out small.model",
    "score small.model small",
    "score small.model small --heatmaps small-maps",
    "eval small.model --normal small/a small/b --abnormal small/c --report small.html",
    "embed small.model small",
    "train --normal large --steps 20 --features none --out large.model",
    "score large.model large",
    "score large.model large --heatmaps large-maps",
    "export large.model --onnx large.onnx",
    "info large.model",
    "concepts fit small --steps 20 --out concepts.model",
    "concepts clusters concepts.model small --page space.html",
    "concepts clusters concepts.model small --space code",
    "concepts find concepts.model small --like small/a/0.jpg",
    "concepts study small --model concepts.model --out study",
    "experiment --dataset folder --data small --methods ss-gvae,ssad-hybrid --classes a --steps 20 --out experiment",
]


def write_images(folder: Path, count: int, width: int, height: int) -> None:
    """Smooth random colours under noise, dealt to three class folders of different brightness."""
    random = np.random.default_rng(0)
    for index in range(count):
        coarse = random.integers(0, 160, (4, 4, 3), dtype=np.uint8) + np.uint8(30 * (index % 3))
        smooth = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))
        path = folder / "abc"[index % 3] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(smooth + random.integers(0, 20, smooth.shape, dtype=np.uint8)).save(path)


def measure(gvae: Path, command: str, folder: Path, cpu_time: bool) -> tuple[float, float]:
    """Seconds, and the peak memory in MiB as Linux counts it."""
    start = time.perf_counter()
    child = subprocess.Popen([gvae, *command.split()], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"`gvae {command}` failed")
    return usage.ru_utime + usage.ru_stime if cpu_time else time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gvae", type=Path, default=Path("target/release/gvae"))
    parser.add_argument("--cpu-time", action="store_true", help="for a software adapter on a busy machine")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folders = {factor: Path(temporary, str(factor)) for factor in (1, 10)}
        for factor, folder in folders.items():
            for name, (count, width, height) in COLLECTIONS.items():
                write_images(folder / name, factor * count, width, height)
        print("| command | s | s at 10 times | MiB | MiB at 10 times |\n|---|--:|--:|--:|--:|")
        for command in COMMANDS:
            runs = [measure(args.gvae.resolve(), command, folder, args.cpu_time) for folder in folders.values()]
            (seconds, memory), (more_seconds, more_memory) = runs
            print(
                f"| `{command}` | {seconds:.1f} | {more_seconds:.1f} | {memory:.0f} | {more_memory:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
