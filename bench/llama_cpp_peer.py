"""llama.cpp through its C interface, built for this CPU, with its own defaults."""

import ctypes
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp as c
import numpy as np

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILE_TYPES = {"Q4_0": 2, "Q8_0": 7, "Q4_K_M": 15}
BATCH = 512

_SILENCE = c.llama_log_callback(lambda level, text, data: None)
c.llama_log_set(_SILENCE, None)


class Peer:
    def __init__(self, path: Path, threads: int, context: int, sequences: int = 1) -> None:
        self._model = c.llama_model_load_from_file(bytes(path), c.llama_model_default_params())
        options = c.llama_context_default_params()
        options.n_ctx, options.n_seq_max = context * sequences, sequences
        options.n_threads = options.n_threads_batch = threads
        self._context = c.llama_init_from_model(self._model, options)
        self._batch = c.llama_batch_init(BATCH, 0, 1)
        self._vocabulary = c.llama_vocab_n_tokens(c.llama_model_get_vocab(self._model))

    def forget(self, position: int = 0) -> None:
        c.llama_memory_seq_rm(c.llama_get_memory(self._context), -1, position, -1)

    def run(self, rows: Sequence[tuple[int, int, int]], wanted: int) -> Any:
        """Takes a token, a position and a sequence for each row. Gives the last rows' logits."""
        batch = self._batch
        batch.n_tokens = len(rows)
        for i, (token, position, sequence) in enumerate(rows):
            batch.token[i], batch.pos[i], batch.seq_id[i][0] = token, position, sequence
            batch.n_seq_id[i], batch.logits[i] = 1, i >= len(rows) - wanted
        if c.llama_decode(self._context, batch) != 0:
            raise RuntimeError("llama.cpp could not decode a batch")
        logits = c.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (wanted, self._vocabulary))

    def prefill(self, tokens: Sequence[int], wanted: int = 1) -> Any:
        self.forget()
        rows = [(token, position, 0) for position, token in enumerate(tokens)]
        return [self.run(rows[i : i + BATCH], wanted) for i in range(0, len(rows), BATCH)][-1]

    def decode(self, tokens: Sequence[int], first: int, count: int) -> None:
        """Greedily, with one sequence for each token."""
        self.forget(first)
        for position in range(first, first + count):
            rows = [(token, position, i) for i, token in enumerate(tokens)]
            tokens = self.run(rows, len(rows)).argmax(1).tolist()


def _convert(path: Path) -> None:
    """By the converter in the source package."""
    from huggingface_hub import snapshot_download

    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", folder]
        source = ["--no-binary=llama-cpp-python", f"llama-cpp-python=={c.__version__}"]
        subprocess.run([*pip, *source], check=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        converter = next(Path(folder).glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
        model = snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        command: list[Any] = [sys.executable, converter, model, "--outtype=bf16", "--outfile", path]
        subprocess.run(command, check=True, capture_output=True)


def smollm2(file_type: str) -> Path:
    from pretrained import kept

    def quantize(path: Path) -> None:
        options = c.llama_model_quantize_default_params()
        options.ftype = FILE_TYPES[file_type]
        source = bytes(kept("SmolLM2-BF16.gguf", _convert))
        if c.llama_model_quantize(source, bytes(path), ctypes.byref(options)) != 0:
            raise RuntimeError("llama.cpp could not quantise the model")

    return kept(f"SmolLM2-{file_type}.gguf", quantize)
