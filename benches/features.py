"""Times `--features resnet18` on an MVTec category beside the same nearest-patch search in PyTorch.

PyTorch's side leaves out the small ss-gVAE and the calibration, so it does less work than gvae's.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.metrics import roc_auc_score

SIDE, MARGIN, DIMENSIONS, BANK, PEAKS = 384, 32, 128, 16_384, (4, 16, 64)


class NearestPatch:
    def __init__(self, device: str) -> None:
        self.device = device
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(2, 3))
        self.network.eval().to(device, memory_format=torch.channels_last)
        self.colours = [torch.tensor(self.network.pretrained_cfg[name], device=device) for name in ("mean", "std")]

    def features(self, path: Path) -> torch.Tensor:
        """A row for each cell."""
        pixels = np.array(Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        x = (torch.from_numpy(pixels).to(self.device) / 255 - self.colours[0]) / self.colours[1]
        stages = self.network(F.pad(x.permute(2, 0, 1)[None], [MARGIN] * 4, mode="replicate"))
        second, third = (F.avg_pool2d(stage, 3, 1, 1) for stage in stages)
        both, edge = torch.cat([second, F.interpolate(third, scale_factor=2)], 1), MARGIN // 8
        return both[0, :, edge:-edge, edge:-edge].flatten(1).T

    def least_squares(self, cells: torch.Tensor) -> torch.Tensor:
        parts = [torch.addmm(part.square().sum(1), cells, part.T, alpha=-2).amin(1) for part in self.bank.split(512)]
        return (torch.stack(parts).amin(0) + cells.square().sum(1)).clamp_min(1e-12)

    def fit(self, paths: list[Path]) -> None:
        images = [self.features(path) for path in paths]
        sample = torch.cat([cells[torch.randperm(len(cells))[:625]] for cells in images[:32]])
        variances, axes = torch.linalg.eigh(torch.cov(sample.T))
        self.mean, self.projection = (
            sample.mean(0),
            (axes / (variances + 10 * variances.mean()).sqrt())[:, -DIMENSIONS:],
        )
        self.bank = torch.full((1, DIMENSIONS), 1e6, device=self.device)
        for features in images:
            cells = (features - self.mean) @ self.projection
            keys = (-torch.rand_like(cells[:, 0]).log()).log() - 4 * self.least_squares(cells).log()
            self.bank = torch.cat([self.bank, cells[keys.topk(BANK // len(images), largest=False).indices]])

    def score(self, path: Path) -> float:
        highest = self.least_squares((self.features(path) - self.mean) @ self.projection).topk(PEAKS[-1]).values.sqrt()
        return sum(highest[:count].mean().item() for count in PEAKS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("category", type=Path)
    parser.add_argument("--gvae", default="target/release/gvae")
    parser.add_argument("--out", type=Path, help="where to keep gvae's model")
    args = parser.parse_args()
    training, test = sorted(args.category.glob("train/good/*")), sorted(args.category.glob("test/*/*"))

    def row(name: str, times: list[float], auc: float) -> None:
        print(f"| {name} | {times[1] - times[0]:.0f} | {len(test) / (times[2] - times[1]):.1f} | {100 * auc:.1f} |")

    print("| engine | training, s | images scored a second | AUC |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model, good, times = args.out or Path(folder, "model"), ["--normal", args.category], [time.perf_counter()]
        subprocess.run([args.gvae, "train", *good, "--features", "resnet18", "--out", model], check=True)
        times.append(time.perf_counter())
        metrics = subprocess.check_output([args.gvae, "eval", model, *good, "--abnormal", args.category, "--json"])
        row("gvae", [*times, time.perf_counter()], json.loads(metrics)["auc"])

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    times = [time.perf_counter()]
    peer = NearestPatch("cuda" if torch.cuda.is_available() else "cpu")
    peer.fit(training)
    times.append(time.perf_counter())
    auc = roc_auc_score([path.parent.name != "good" for path in test], [peer.score(path) for path in test])
    row(f"PyTorch, {peer.device}", [*times, time.perf_counter()], auc)


if __name__ == "__main__":
    main()
