"""Real models as ONNX files. Each is downloaded or exported on first use, and then kept."""

import os
import runpy
import shutil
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
MINILM = "Xenova/all-MiniLM-L6-v2"
# The exporter needs older releases than the benchmarks use, so it gets a folder of its own.
EXPORTER = [
    *("optimum==2.3.1", "optimum-onnx==0.1.0", "transformers==4.57.6", "huggingface_hub==0.36.2"),
    *("tokenizers==0.22.2", "pyyaml", "regex", "requests", "urllib3", "idna", "certifi"),
    "charset_normalizer",
]


def kept(name: str, write: Callable[[Path], Any]) -> Path:
    path = ROOT / "build/bench-models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{name}")
        shutil.rmtree(partial, ignore_errors=True)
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


def exported(repository: str, task: str) -> Path:
    """The folder that Optimum's exporter writes."""

    def install(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, *EXPORTER], check=True)

    def write(folder: Path) -> None:
        export = [sys.executable, "-m", "optimum.exporters.onnx", "--no-post-process"]
        environment = os.environ | {"PYTHONPATH": str(kept("exporter", install))}
        subprocess.run(
            [*export, "-m", repository, "--task", task, folder],
            check=True,
            env=environment,
            stdout=sys.stderr,
        )

    return kept(repository.rpartition("/")[2], write)


def smollm2() -> Path:
    return (
        exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past") / "model.onnx"
    )


def whisper(part: str) -> Path:
    folder = exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    return folder / f"{part}_model.onnx"


def dynamically_quantized(model: Path) -> Path:
    from onnxruntime.quantization import quantize_dynamic

    return kept(f"{model.parent.name}-int8.onnx", lambda path: quantize_dynamic(model, path))


def four_bit_minilm() -> Path:
    def write(path: Path) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        import onnx

        quantizer = MatMulNBitsQuantizer(onnx.load(from_hub(MINILM, "onnx/model.onnx")))
        quantizer.process()
        onnx.save(quantizer.model.model, path)

    return kept("minilm-4-bit.onnx", write)


def fused_minilm() -> Path:
    def write(path: Path) -> None:
        from onnxruntime.transformers.optimizer import optimize_model

        plain = str(from_hub(MINILM, "onnx/model.onnx"))
        optimize_model(plain, num_heads=12, hidden_size=384).save_model_to_file(str(path))

    return kept("minilm-fused.onnx", write)


def forest(kind: str) -> Path:
    """100 trees with scikit-learn's defaults, fitted to 10,000 made-up rows of 20 features."""

    def write(path: Path) -> None:
        from skl2onnx import to_onnx
        from sklearn import datasets, ensemble

        x, y = datasets.make_classification(10_000, n_informative=10, random_state=0)
        fitted = getattr(ensemble, kind)(random_state=0).fit(x, y)
        proto = to_onnx(fitted, x[:1].astype("f4"), options={"zipmap": False})
        path.write_bytes(proto.SerializeToString())

    return kept(f"{kind}.onnx", write)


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
