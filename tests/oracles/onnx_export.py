"""Runs an exported detector in onnxruntime."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime

data = json.loads(Path(sys.argv[1]).read_text())
onnx.checker.check_model(data["model"], full_check=True)
session = onnxruntime.InferenceSession(data["model"])
score_range = np.ptp([image["score"] for image in data["images"]])
heat_range = np.ptp([value for image in data["images"] for value in image["heat"]])
worst = 0
for image in data["images"]:
    pixels = np.atleast_3d(cv2.imread(image["path"], cv2.IMREAD_UNCHANGED))[..., ::-1].copy()
    score, p_value, abnormal, threshold, heat = session.run(None, {"image": pixels})
    worst = max(worst, abs(score - image["score"]) / score_range)
    assert worst < 1e-3, (image["path"], score, image["score"])
    assert heat.shape == pixels.shape[:2]
    assert np.abs(heat.ravel() - image["heat"]).max() < 2e-3 * heat_range
    assert abnormal == image["abnormal"] == (score > threshold)
    assert abs(p_value - image["p_value"]) < 0.051
print(f"onnxruntime is within {worst:.1e} of the score range")
