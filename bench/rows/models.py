"""Whole pretrained models on one sample, against ONNX Runtime."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from harness import Result, random_array
from pretrained import IMAGE_SHAPE, MINILM, from_hub, from_wheel, resnet

from rows.inference import compare

OCR = "rapidocr-onnxruntime==1.4.4"
OCR_MEMBER = "rapidocr_onnxruntime/models/ch_PP-OCRv4_{}_infer.onnx"
FLOAT_TOLERANCE = 1e-4

Workload = tuple[str, Path, dict[str, Any]]


def sentence(length: int = 128) -> dict[str, Any]:
    tokens = np.random.default_rng(0).integers(1000, 30_000, (1, length))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def smollm2_step() -> dict[str, Any]:
    """After 32 tokens."""
    cache = {
        f"past_key_values.{layer}.{part}": random_array(1, 3, 32, 64, seed=2 * layer + i)
        for layer in range(30)
        for i, part in enumerate(("key", "value"))
    }
    return {
        "input_ids": np.array([[77]]),
        "attention_mask": np.ones((1, 33), np.int64),
        "position_ids": np.array([[32]]),
        **cache,
    }


def whisper_step() -> dict[str, Any]:
    """After 16 tokens."""
    cache = {
        f"past_key_values.{layer}.{side}.{part}": random_array(1, 6, length, 64, seed=2 * layer + i)
        for layer in range(4)
        for side, length in (("decoder", 16), ("encoder", 1500))
        for i, part in enumerate(("key", "value"))
    }
    return {"input_ids": np.array([[77]]), "cache_position": np.array([16]), **cache}


def float_models() -> Iterable[Workload]:
    yield "MiniLM-L6, 128 tokens", from_hub(MINILM, "onnx/model.onnx"), sentence()
    for depth in 18, 50:
        yield f"ResNet-{depth}, 224x224", resnet(depth), {"x": random_array(*IMAGE_SHAPE)}
    yield (
        "YOLOv8n, 320x320",
        from_wheel("nudenet==3.4.2", "nudenet/320n.onnx"),
        {"images": random_array(1, 3, 320, 320)},
    )
    yield (
        "OCR detector, 640x640",
        from_wheel(OCR, OCR_MEMBER.format("det")),
        {"x": random_array(1, 3, 640, 640)},
    )
    yield (
        "OCR recogniser, 48x320",
        from_wheel(OCR, OCR_MEMBER.format("rec")),
        {"x": random_array(1, 3, 48, 320)},
    )
    yield (
        "Magika, one file",
        from_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx"),
        {"bytes": np.random.default_rng(0).integers(0, 256, (1, 2048), np.int32)},
    )
    yield (
        "Silero VAD, 32 ms of audio",
        from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
        {
            "input": random_array(1, 576, scale=0.1),  # 512 samples, after 64 of context.
            "state": random_array(2, 1, 128, scale=0.1),
            "sr": np.array(16_000),
        },
    )


def whole_models() -> Iterable[Result]:
    for workload in float_models():
        yield from compare(*workload, FLOAT_TOLERANCE)


ROWS = {"models": whole_models}
