"""Compares ResNet-18's four stages with timm's."""

import json
import sys
from pathlib import Path

import timm
import torch

data = json.loads(Path(sys.argv[1]).read_text())
model = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).double().eval()
mean, deviation = (torch.tensor(model.pretrained_cfg[name], dtype=torch.float64) for name in ("mean", "std"))
x = (torch.tensor(data["pixels"], dtype=torch.float64).reshape(data["shape"]) - mean) / deviation
with torch.no_grad():
    stages = [stage.permute(0, 2, 3, 1).flatten() for stage in model(x.permute(0, 3, 1, 2))[1:]]
pairs = zip(data["layers"], stages, strict=True)
worst = max(((torch.tensor(ours) - theirs).norm() / theirs.norm()).item() for ours, theirs in pairs)
print(f"timm's features are within {worst:.1e}")
assert worst < 1e-4
