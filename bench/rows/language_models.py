"""SmolLM2-135M against llama.cpp, on the same GGUF file."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from harness import THREADS, Result, interleave, random_array

from rows.inference import peak_bytes

PEER = "llama.cpp"
FILE_TYPES = ("Q4_0", "Q8_0")
PROMPT, WRITTEN, SEQUENCES, LONG_CONTEXT = 512, 32, 8, 2048
# Every Debian system has it, and it may be copied freely.
TEXT = Path("/usr/share/common-licenses/GPL-3")
GREEDY: Any = {"temperature": 0, "ignore_eos": True}

OUR_SCRIPT = """
import sys, mindc.llm
mindc.llm.load(sys.argv[1]).generate(range(512), max_tokens=128, temperature=0, ignore_eos=True)
"""
PEER_SCRIPT = """
import sys, pathlib
sys.path.insert(0, sys.argv[2])
import llama_cpp_peer
peer = llama_cpp_peer.Peer(pathlib.Path(sys.argv[1]), 1, 640)
peer.prefill(range(512))
peer.decode([1], 512, 128)
"""


def opened(file_type: str, context: int, sequences: int = 1) -> tuple[Any, Any, Path]:
    import llama_cpp_peer
    import mindc.llm

    path = llama_cpp_peer.smollm2(file_type)
    return mindc.llm.load(path), llama_cpp_peer.Peer(path, THREADS, context, sequences), path


def compared(name: str, tokens: int, ours: Any, theirs: Any, read_bytes: int = 0) -> Result:
    """The time for each token. `read_bytes` is what a step must read from memory."""
    seconds = interleave({"mindc": ours, PEER: theirs})
    mine, peer = seconds["mindc"] / tokens, seconds[PEER] / tokens
    remark = f"{1 / mine:,.0f} tokens/s"
    if read_bytes:
        remark += f", {read_bytes / mine / bandwidth(read_bytes):.0%} of the bandwidth"
    return Result(f"SmolLM2-135M {name}", mine, PEER, peer, remark=remark)


def bandwidth(size: int) -> float:
    """In bytes a second, of a sum over an array of this size."""
    from mindc import flow

    array = flow.Bunch(random_array(size // 4))
    return size / interleave({"sum": array.sum})["sum"]


def speeds(file_type: str) -> Iterable[Result]:
    model, peer, path = opened(file_type, PROMPT)
    yield compared(
        f"{file_type}, decoding",
        WRITTEN,
        lambda: model.generate([1], max_tokens=WRITTEN, **GREEDY),
        lambda: peer.decode([1], 0, WRITTEN),
        path.stat().st_size,
    )
    # A new prompt each time, since an old one would be found in the cache.
    draw = np.random.default_rng(0).integers
    yield compared(
        f"{file_type}, a prompt of {PROMPT}",
        PROMPT,
        lambda: model.generate(draw(100, 9000, PROMPT), max_tokens=1, **GREEDY),
        lambda: peer.prefill(draw(100, 9000, PROMPT).tolist()),
    )


def together(file_type: str) -> Result:
    model, peer, _ = opened(file_type, PROMPT, SEQUENCES)
    starts = list(range(100, 100 + SEQUENCES))
    return compared(
        f"{file_type}, {SEQUENCES} sequences at once",
        SEQUENCES * WRITTEN,
        lambda: model.generate_batch([[x] for x in starts], max_tokens=WRITTEN, **GREEDY),
        lambda: peer.decode(starts, 0, WRITTEN),
    )


def far_on(file_type: str) -> Result:
    model, peer, path = opened(file_type, LONG_CONTEXT + WRITTEN)
    prompt = model.encode(TEXT.read_text())[: LONG_CONTEXT + 1]
    peer.prefill(prompt[:-1])
    cache_bytes = LONG_CONTEXT * 30 * 2 * 3 * 64 * 2  # Layers, keys and values, heads, depth, f16.
    return compared(
        f"{file_type}, decoding after {LONG_CONTEXT:,} tokens",
        WRITTEN,
        lambda: model.generate(prompt, max_tokens=WRITTEN, **GREEDY),
        lambda: peer.decode(prompt[-1:], LONG_CONTEXT, WRITTEN),
        path.stat().st_size + cache_bytes,
    )


def speed() -> Iterable[Result]:
    for file_type in FILE_TYPES:
        yield from speeds(file_type)


def harder_speed() -> Iterable[Result]:
    yield from map(together, FILE_TYPES)
    yield far_on(FILE_TYPES[0])


def perplexities(file_type: str) -> Result:
    model, peer, _ = opened(file_type, PROMPT)
    tokens = model.encode(TEXT.read_text())
    ours, theirs = [], []
    for first in range(0, 4 * PROMPT, PROMPT):
        window = tokens[first : first + PROMPT]
        ours.append(-model.score(window).logprob / (PROMPT - 1))
        logits = peer.prefill(window, PROMPT)[:-1]
        totals = np.log(np.exp(logits - logits.max(1, keepdims=True)).sum(1)) + logits.max(1)
        theirs.append(np.mean(totals - logits[range(PROMPT - 1), window[1:]], dtype=float))
    mine, other = math.exp(np.mean(ours)), math.exp(np.mean(theirs))
    return Result(f"perplexity of SmolLM2-135M {file_type}", mine, PEER, other, "perplexity")


def quality() -> Iterable[Result]:
    import llama_cpp_peer

    for file_type in FILE_TYPES if THREADS == 1 else ():
        path, folder = llama_cpp_peer.smollm2(file_type), Path(llama_cpp_peer.__file__).parent
        ours, theirs = (
            peak_bytes([sys.executable, "-c", script, path, folder])
            for script in (OUR_SCRIPT, PEER_SCRIPT)
        )
        yield Result(f"peak memory of SmolLM2-135M {file_type}", ours, PEER, theirs, "B")
        yield perplexities(file_type)


ROWS = {"llm": speed, "llm-batch": harder_speed, "llm-quality": quality}
