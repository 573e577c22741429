"""Trains a small character-level transformer on text files, and lets it write."""

import argparse
import sys
from pathlib import Path

import numpy as np
from mindc import flow, nn

CONTEXT = 48
MANUAL = sorted((Path(__file__).resolve().parents[2] / "docs").rglob("*.md"))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.norm1 = nn.LayerNorm(width)
        self.attention = nn.MultiHeadAttention(width, heads)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: flow.Array) -> flow.Array:
        x = x + self.attention(self.norm1(x), causal=True)
        return flow.add(x, self.mlp(self.norm2(x)))


class Transformer(nn.Module):
    def __init__(self, characters: int, width: int = 64, heads: int = 4, depth: int = 2) -> None:
        self.tokens = nn.Embedding(characters, width)
        self.positions = nn.Embedding(CONTEXT, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(depth)])
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, characters))

    def forward(self, tokens: flow.Array) -> flow.Array:
        x = self.tokens(tokens) + self.positions(flow.arange(tokens.shape[1]))
        return flow.asarray(self.head(self.blocks(x)))


def write(model: Transformer, start: list[int], count: int, temperature: float = 0.7) -> list[int]:
    @flow.kernel
    def following(window: flow.Array) -> flow.Array:
        # The largest of the scores plus Gumbel noise is a sample of their softmax.
        scores = model(window[None])[0, -1] / temperature
        return flow.argmax(scores - flow.log(-flow.log(flow.random_uniform(scores.shape))))

    tokens = list(start)
    for _ in range(count):
        tokens.append(int(following(np.array(tokens[-CONTEXT:]))))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=MANUAL, help="default: the manual")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()

    text = "".join(path.read_text("utf-8", "replace") for path in options.files)
    if len(text) <= CONTEXT:
        sys.exit(f"the text needs more than {CONTEXT} characters")
    alphabet, tokens = np.unique(list(text), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(tokens, CONTEXT + 1)[::CONTEXT]
    loader = nn.DataLoader(windows[:, :-1], windows[:, 1:], batch_size=16, shuffle=True)

    model = Transformer(len(alphabet))
    rate = nn.warmup(30, nn.cosine_decay(5e-3, options.epochs * len(loader)))
    optimizer = nn.AdamW(model, rate, max_grad_norm=1.0)
    nn.fit(model, nn.cross_entropy, optimizer, loader, options.epochs)
    print("".join(alphabet[write(model, tokens[:CONTEXT].tolist(), 300)]))


if __name__ == "__main__":
    main()
