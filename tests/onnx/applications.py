"""Four programs that use ONNX Runtime through their packages, and know nothing of mindc.

`run` starts this file as one of them, on either runtime. The benchmarks time the same runs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ROOT / "build/applications"
# With no dependencies, so that ONNX Runtime is not among them.
REQUIREMENTS = """
    fastembed==0.10.0 magika==1.0.3 piper-tts==1.8.0 rapidocr-onnxruntime==1.4.4
    certifi charset-normalizer click idna loguru mmh3 opencv-python-headless pathvalidate pillow
    py-rust-stemmers pyclipper pyyaml requests shapely six tokenizers<1 urllib3
"""
SENTENCES = [
    "The same bits come out on every machine.",
    "How long does the first call take?",
    "Real inputs change their length from one call to the next, and so do these.",
    "Hello there.",
]


def download(repository, *names):
    from huggingface_hub import hf_hub_download

    return [hf_hub_download(repository, name) for name in names]


# Each of these prepares its inputs, and gives the work that is timed, which opens the model too.
def identify_files(folder):
    from magika import Magika

    files = [
        *sorted(ROOT.glob("src/ops/*.cc")),
        *sorted(ROOT.glob("docs/guide/*.md")),
        ROOT / "dev",
    ]
    return lambda: [[str(x.output.label), x.score] for x in Magika().identify_paths(files)]


def read_text(folder):
    import cv2
    import numpy as np
    from rapidocr_onnxruntime import RapidOCR

    pages = [np.full((60 * lines + 40, 1100, 3), 255, np.uint8) for lines in (2, 4, 3)]
    for page in pages:
        for line, text in enumerate(SENTENCES[: len(page) // 60]):
            cv2.putText(
                page, text, (20, 60 * line + 50), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2
            )

    def work():
        engine = RapidOCR()
        return [[box, text, float(score)] for page in pages for box, text, score in engine(page)[0]]

    return work


def speak(folder):
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    paths = download("rhasspy/piper-voices", name, f"{name}.json")
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def work():
        chunks = PiperVoice.load(*paths).synthesize(" ".join(SENTENCES), quiet)
        return [chunk.audio_float_array[::16].tolist() for chunk in chunks]

    return work


def embed(folder):
    from fastembed import TextEmbedding

    texts = "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
    for path in download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", *texts):
        shutil.copy(path, folder)
    documents = [" ".join(SENTENCES[i % 4 :] * (1 + i % 3)) for i in range(100)]

    def work():
        name = "sentence-transformers/all-MiniLM-L6-v2"
        model = TextEmbedding(name, cache_dir=folder, specific_model_path=folder)
        return [vector.tolist() for vector in model.embed(documents, batch_size=8)]

    return work


APPLICATIONS = {"Magika": identify_files, "RapidOCR": read_text, "Piper": speak, "fastembed": embed}


def run(name, on_mindc):
    """The application's answers, its seconds, and the module that it knew as onnxruntime."""
    if not PACKAGES.exists():
        partial = PACKAGES.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", partial
        subprocess.run([*pip, *REQUIREMENTS.split()], check=True)
        partial.rename(PACKAGES)
    command = [sys.executable, *(["-m", "mindc.onnxruntime"] * on_mindc), __file__, name]
    environment = os.environ | {"PYTHONPATH": str(PACKAGES), "ORT_DISABLE_TELEMETRY": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        prepared = APPLICATIONS[sys.argv[1]](scratch)
        start = time.perf_counter()
        answers = prepared()
        seconds = time.perf_counter() - start
    json.dump([answers, seconds, sys.modules["onnxruntime"].__name__], sys.stdout)
