"""Quantised models, against ONNX Runtime and OpenVINO on the same file."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pretrained
from harness import THREADS, Result, random_array
from pretrained import IMAGE_SHAPE, MINILM, dynamically_quantized, from_hub

from rows.inference import compare, peak_bytes
from rows.models import Workload, sentence, smollm2_step, whisper_step

# One last bit can move an activation to the next of its 256 levels, and layers compound that.
TOLERANCE = 0.1

OUR_SCRIPT = """
import sys, mindc, numpy
model, given = mindc.load(sys.argv[1]), numpy.load(sys.argv[2])
inputs = [given[spec.name] for spec in model.inputs]
for _ in range(10): model(*inputs)
"""
PEER_SCRIPT = """
import sys, onnxruntime, numpy
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, given = onnxruntime.InferenceSession(sys.argv[1], options), numpy.load(sys.argv[2])
inputs = {spec.name: given[spec.name] for spec in session.get_inputs()}
for _ in range(10): session.run(None, inputs)
"""


def minilm_int8() -> Path:
    return from_hub(MINILM, "onnx/model_quantized.onnx")


def encoders() -> Iterable[Workload]:
    for length in 16, 128:
        yield f"MiniLM-L6 int8, {length} tokens", minilm_int8(), sentence(length)
    image = {"x": random_array(*IMAGE_SHAPE)}
    yield "ResNet-50 int8, 224x224", pretrained.quantized_resnet50(), image


def others() -> Iterable[Workload]:
    yield (
        "SmolLM2-135M int8, one token",
        dynamically_quantized(pretrained.smollm2()),
        smollm2_step(),
    )
    decoder = dynamically_quantized(pretrained.whisper("decoder_with_past"))
    yield "whisper-tiny int8, one token", decoder, whisper_step()
    for length in 16, 128:
        yield f"MiniLM-L6 4-bit, {length} tokens", pretrained.four_bit_minilm(), sentence(length)


def speed() -> Iterable[Result]:
    for workload in encoders():
        yield from compare(*workload, TOLERANCE, openvino=True)
    for workload in others():
        yield from compare(*workload, TOLERANCE)


def memory() -> Iterable[Result]:
    if THREADS > 1:
        return
    for name, path, inputs in (*encoders(), *others()):
        if "16 tokens" in name:
            continue
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, **inputs)
            ours, theirs = (
                peak_bytes([sys.executable, "-c", script, path, file.name])
                for script in (OUR_SCRIPT, PEER_SCRIPT)
            )
        yield Result(f"peak memory of {name}", ours, "ONNX Runtime", theirs, "B")


def seconds_on_plain_avx2(model: Path, shape: str) -> float:
    command = [str(pretrained.ROOT / "build/bin/mindc"), "run", str(model), "--shape", shape]
    options = ["--benchmark", "--iterations=10", "--json"]
    environment = os.environ | {"MIND_ISA": "avx2"}
    report = subprocess.run([*command, *options], env=environment, capture_output=True, check=True)
    return float(json.loads(report.stdout)["p50_us"]) / 1e6


def without_dot_products() -> Iterable[Result]:
    if THREADS > 1 or "avx2" not in Path("/proc/cpuinfo").read_text():
        return
    minilm = minilm_int8(), from_hub(MINILM, "onnx/model.onnx")
    resnet = pretrained.quantized_resnet50(), pretrained.resnet(50)
    for name, models, shape in (
        ("MiniLM-L6 int8, 128 tokens", minilm, "input_ids=1,128"),
        ("ResNet-50 int8", resnet, "x=1,3,224,224"),
    ):
        rounds = [[seconds_on_plain_avx2(model, shape) for model in models] for _ in range(3)]
        ours, floats = np.median(rounds, axis=0)
        yield Result(f"{name}, on AVX2 without VNNI", ours, "mindc in f32", floats)


ROWS = {"quantized": speed, "quantized-memory": memory, "quantized-avx2": without_dot_products}
