"""Repeats a loss in the PyTorch peer's model, in f64 with the same weights and noise."""

import json
import sys
from pathlib import Path

import torch
from gamma_table import log_gradient

sys.path.insert(0, str(Path(__file__).parents[2] / "benches" / "peers"))
import torch_step

torch.set_default_dtype(torch.float64)
torch.Tensor.float = torch.Tensor.double
data = json.loads(Path(sys.argv[1]).read_text())
sizes = data["architecture"]
side, channels = sizes["side"], sizes["channels"]
model = torch_step.Model(channels, side, sizes["width"], sizes["latent"], bf16=False)
deep = 4 * sizes["width"]


def channels_first(tensor, pixels):
    """Reorders the last axis from (pixels, channels) to (channels, pixels)."""
    return tensor.unflatten(-1, (pixels, deep)).transpose(-1, -2).flatten(-2)


def theirs(name, ours):
    """The peer's parameters for one of our variables, each with our values in its layout."""
    half, layer, kind = name.split(".")
    layers = getattr(model, half)
    if kind == "affine":
        norm = [each for each in layers if isinstance(each, torch.nn.BatchNorm2d)][int(layer)]
        return [(norm.weight, ours[0]), (norm.bias, ours[1])]
    if layer == "seed":
        reordered = channels_first(ours, (side // 16) ** 2)
        return [(getattr(layers[0], kind), reordered.T if kind == "weight" else reordered)]
    if kind == "bias":
        return [(layers[-1].bias, ours)]
    if ours.dim() == 2:
        return [(layers[-1].weight, channels_first(ours.T, (side // 8) ** 2))]
    convs = [each for each in layers if isinstance(each, torch.nn.Conv2d)]
    return [(convs[-1 if layer == "heads" else int(layer)].weight, ours.permute(3, 2, 0, 1))]


def pairs(field):
    for name, variable in data["variables"].items():
        for parameter, values in theirs(name, torch.tensor(variable[field]).reshape(variable["shape"])):
            yield name, parameter, values


for _, parameter, values in pairs("values"):
    parameter.data.copy_(values)
x, mean, scale, shape = model.encode(
    255 * torch.tensor(data["x"]).reshape(-1, side, side, channels).permute(0, 3, 1, 2)
)
log_y, sign = (torch.tensor(data[name]).reshape(mean.shape) for name in ("log_y", "sign"))
a = 1 / shape
# PyTorch's own Gamma gradient is approximate, so the draw gets mpmath's.
slopes = torch.tensor([log_gradient(*pair) for pair in zip(a.flatten().tolist(), data["log_y"], strict=True)])
gamma = torch.exp(log_y + slopes.reshape(a.shape) * (a - a.detach()))
loss = model.loss(x, mean, scale, shape, gamma, sign)
(data["seed"] * loss).backward()

errors = {"loss": abs(data["loss"] / loss.item() - 1)}
for name, parameter, gradient in pairs("gradient"):
    errors[name] = max(errors.get(name, 0), ((gradient - parameter.grad).norm() / parameter.grad.norm()).item())
assert len(list(pairs("gradient"))) == len(list(model.parameters()))
print(f"loss off by {errors['loss']:.1e}, the worst gradient by {max(errors.values()):.1e} of its norm")
assert max(errors.values()) < 1e-4, errors
