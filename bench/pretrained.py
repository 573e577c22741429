"""Real models as ONNX files. Each is downloaded or exported on first use, and then kept."""

import runpy
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from harness import random_array

ROOT = Path(__file__).resolve().parent.parent
IMAGE_SHAPE = (1, 3, 224, 224)
CALIBRATION_IMAGES = 4


def kept(name: str, write: Callable[[Path], Any]) -> Path:
    path = ROOT / "build/bench-models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{name}")
        write(partial)
        partial.replace(path)
    return path


def from_hub(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def from_wheel(requirement: str, member: str) -> Path:
    """A model that its makers ship in their Python package, which is read and not installed."""

    def write(path: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--only-binary=:all:", "-d", folder, requirement], check=True)
            (wheel,) = Path(folder).glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                path.write_bytes(archive.read(member))

    return kept(f"{requirement.replace('==', '-')}-{Path(member).name}", write)


def resnet(depth: int) -> Path:
    def write(path: Path) -> None:
        networks = runpy.run_path(str(ROOT / "tests/onnx/torch_networks.py"))
        networks["export"](networks[f"pretrained_resnet{depth}"](), IMAGE_SHAPE, path, [])

    return kept(f"resnet{depth}.onnx", write)


def quantized_resnet50() -> Path:
    """By ONNX Runtime's static quantiser. Random images calibrate it, as only its speed counts."""

    def write(path: Path) -> None:
        from onnxruntime.quantization import QuantType, quantize_static

        feeds = ({"x": random_array(*IMAGE_SHAPE, seed=seed)} for seed in range(CALIBRATION_IMAGES))
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quantize_static(
            resnet(50), path, reader, per_channel=True, activation_type=QuantType.QUInt8
        )

    return kept("resnet50-int8.onnx", write)
