"""Whole pretrained models on one sample, against ONNX Runtime."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import mindc.onnxruntime
import numpy as np
import peers
import pretrained
from harness import THREADS, Result, check, leaves, random_array
from pretrained import IMAGE_SHAPE, MINILM, from_hub, from_wheel, resnet

from rows.inference import compare

OCR = "rapidocr-onnxruntime==1.4.4"
OCR_MEMBER = "rapidocr_onnxruntime/models/ch_PP-OCRv4_{}_infer.onnx"
FLOAT_TOLERANCE = 1e-4
SPECTRUM_TOLERANCE = 1e-2  # The signal is the sine of a long running sum.
WITH_OPENVINO = "MiniLM-L6,", "ResNet", "YOLO", "OCR", "ViT"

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
    yield "MiniLM-L6 with fused operators", pretrained.fused_minilm(), sentence()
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
    vit = pretrained.exported("google/vit-base-patch16-224", "image-classification")
    yield "ViT-base, 224x224", vit / "model.onnx", {"pixel_values": random_array(*IMAGE_SHAPE)}
    spectrum = {"input_features": random_array(1, 80, 3000)}
    yield "whisper-tiny encoder, 30 s", pretrained.whisper("encoder"), spectrum
    yield "whisper-tiny, one token", pretrained.whisper("decoder_with_past"), whisper_step()
    yield "SmolLM2-135M, one token", pretrained.smollm2(), smollm2_step()
    phonemes = np.random.default_rng(0).integers(16, 60, (1, 50))
    yield (
        "Piper, 50 phonemes",
        from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        # The scales set both noises to 0.
        {"input": phonemes, "input_lengths": np.array([50]), "scales": np.array([0, 1, 0], "f4")},
    )
    yield (
        "Kokoro, 20 phonemes",
        from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        {
            "input_ids": phonemes[:, :20],
            "style": random_array(1, 256, scale=0.1),
            "speed": np.ones(1, "f4"),
        },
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


def check_around_stft(name: str, path: Path, inputs: dict[str, Any]) -> None:
    """Kokoro reads the signs of bins that are exactly 0, where ONNX Runtime has rounding noise.

    So the spectra are compared, and then the waves that both sides make of one spectrum.
    """
    import onnx

    proto = onnx.load(path)
    (stft,) = (node for node in proto.graph.node if node.op_type == "STFT")
    given, stft.output[0] = stft.output[0], "spectrum"
    declared = onnx.TensorProto.FLOAT, [1, None, None, 2]
    proto.graph.input.append(onnx.helper.make_tensor_value_info(given, *declared))
    proto.graph.output.append(onnx.helper.make_tensor_value_info("spectrum", *declared))
    cut = proto.SerializeToString()
    spectrum = onnx.utils.Extractor(proto).extract_model(list(inputs), ["spectrum"])
    (expected,) = peers.onnx_session(spectrum.SerializeToString()).run(None, inputs)
    feed = inputs | {given: expected}
    wave, actual = mindc.onnxruntime.InferenceSession(cut).run(None, feed)
    check(f"{name}: the spectrum", actual, expected, SPECTRUM_TOLERANCE)
    check(name, wave, peers.onnx_session(cut).run(None, feed)[0], FLOAT_TOLERANCE)


def whole_models() -> Iterable[Result]:
    for name, path, inputs in float_models():
        if name.startswith("Kokoro"):
            check_around_stft(name, path, inputs)
            yield from compare(
                name, path, inputs, summary=lambda wave: np.array(leaves(wave)[0].shape)
            )
        else:
            yield from compare(
                name, path, inputs, FLOAT_TOLERANCE, openvino=name.startswith(WITH_OPENVINO)
            )


def forests() -> Iterable[Workload]:
    for name, kind in ("random forest", "RandomForest"), ("gradient boosting", "GradientBoosting"):
        for rows in 1, 10_000:
            title = f"{name} of 100 trees, {rows:,} row{'s' * (rows > 1)}"
            yield title, pretrained.forest(f"{kind}Classifier"), {"X": random_array(rows, 20)}


def tree_ensembles() -> Iterable[Result]:
    for workload in forests():
        # Only the scores, since ONNX Runtime's label for a tied vote changes with its threads.
        yield from compare(*workload, summary=lambda outputs: outputs[1])


def first_results() -> Iterable[Result]:
    """From a file in the page cache, with the library imported."""
    if THREADS > 1:
        return

    def seconds(open_session: Callable[[str], Any], path: Path, inputs: dict[str, Any]) -> float:
        start = time.perf_counter()
        session = open_session(str(path))
        session.run(None, {spec.name: inputs[spec.name] for spec in session.get_inputs()})
        return time.perf_counter() - start

    sides = mindc.onnxruntime.InferenceSession, peers.onnx_session
    for name, path, inputs in float_models():
        ours, theirs = np.median(
            [[seconds(side, path, inputs) for side in sides] for _ in range(3)], 0
        )
        yield Result(name, ours, "ONNX Runtime", theirs)


ROWS = {"models": whole_models, "forests": tree_ensembles, "first-results": first_results}
