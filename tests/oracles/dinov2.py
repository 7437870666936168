"""Compares DINOv2's tokens after some of its blocks with timm's."""

import json
import sys
from pathlib import Path

import timm
import torch

model = (
    timm.create_model("vit_small_patch14_reg4_dinov2.lvd142m", pretrained=True, dynamic_img_size=True).double().eval()
)
mean, deviation = (torch.tensor(model.pretrained_cfg[name], dtype=torch.float64) for name in ("mean", "std"))
for case in json.loads(Path(sys.argv[1]).read_text()):
    x = (torch.tensor(case["pixels"], dtype=torch.float64).reshape(case["shape"]) - mean) / deviation
    with torch.no_grad():
        blocks = model.get_intermediate_layers(
            x.permute(0, 3, 1, 2), [block - 1 for block in case["blocks"]], return_prefix_tokens=True, norm=True
        )
    for ours, (patches, extra) in zip(case["tokens"], blocks, strict=True):
        theirs = torch.cat([extra, patches], 1).flatten()
        error = ((torch.tensor(ours) - theirs).norm() / theirs.norm()).item()
        print(f"at {case['shape']}, timm's tokens are within {error:.1e}")
        assert error < 1e-4
