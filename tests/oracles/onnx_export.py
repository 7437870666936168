"""Runs an exported detector in onnxruntime, OpenVINO and OpenCV."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime

# Without this module, OpenVINO reports its use to nobody.
sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

OUTPUTS = ["score", "p_value", "abnormal", "threshold", "heat_map"]
data = json.loads(Path(sys.argv[1]).read_text())
onnx.checker.check_model(data["model"], full_check=True)
session = onnxruntime.InferenceSession(data["model"])
compiled = openvino.Core().compile_model(data["model"], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
net = cv2.dnn.readNetFromONNX(data["model"])


def in_opencv(pixels):
    net.setInput(cv2.Mat(pixels, wrap_channels=False))
    return net.forward(OUTPUTS)


runtimes = {
    "onnxruntime": lambda pixels: session.run(OUTPUTS, {"image": pixels}),
    "OpenVINO": lambda pixels: list(map(compiled(pixels).__getitem__, OUTPUTS)),
    "OpenCV": in_opencv,
}
about = session.get_modelmeta().custom_metadata_map
score_range = np.ptp([image["score"] for image in data["images"]])
heat_range = np.ptp([value for image in data["images"] for value in image["heat"]])
for name, run in runtimes.items():
    worst = 0
    for image in data["images"]:
        pixels = np.atleast_3d(cv2.imread(image["path"], cv2.IMREAD_UNCHANGED))[..., ::-1].copy()
        assert (about["input_type"], about["input_channels"]) == (pixels.dtype, {1: "grey", 3: "RGB"}[pixels.shape[2]])
        *figures, heat = run(pixels)
        score, p_value, abnormal, threshold = (figure.item() for figure in figures)
        worst = max(worst, abs(score - image["score"]) / score_range)
        assert worst < 1e-3, (name, image["path"], score, image["score"])
        assert heat.shape == pixels.shape[:2]
        assert np.abs(heat.ravel() - np.clip(image["heat"], 0, 1)).max() < 2e-3 * heat_range
        assert abnormal == image["abnormal"] == (score > threshold)
        assert np.float32(about["threshold"]) == threshold
        assert abs(p_value - image["p_value"]) < 0.051
    print(f"{name} is within {worst:.1e} of the score range")
