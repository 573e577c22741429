"""The runs whose checkpoints are in stored/. As a script under release 1, it writes them there."""

import pickle
from pathlib import Path

import numpy as np
from mindc import flow, nn

FOLDER = Path(__file__).with_name("stored")
KINDS = ("frozen", "tied", "half_frozen_tie", "transposed", "bfloat16", "float16")


def make(kind):
    """The model, optimiser and loader."""
    flow.seed(3)
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    x = np.random.default_rng(0).standard_normal((12, 3), np.float32)
    if kind in ("tied", "half_frozen_tie", "transposed"):
        model[2].weight = model[0].weight.T if kind == "transposed" else model[0].weight
    if kind in ("frozen", "half_frozen_tie"):
        model[0].freeze()
    if kind.endswith("16"):
        model.astype(kind)
        x = flow.astype(x, kind)
    optimizer = nn.SGD(model, 0.05, 0.9) if kind == "float16" else nn.Adam(model, 0.05)
    return model, optimizer, nn.DataLoader(x, x, batch_size=4)


def fit(parts, epochs, **options):
    model, optimizer, loader = parts
    return nn.fit(model, nn.mse_loss, optimizer, loader, epochs, progress=False, **options)


if __name__ == "__main__":
    runs = {kind: make(kind) for kind in KINDS}
    for kind, run in runs.items():
        fit(run, 2, checkpoint=FOLDER / f"version1_{kind}.safetensors")
    pairs = {kind: runs[kind][:2] for kind in ("frozen", "tied", "float16")}
    (FOLDER / "version1_optimizers.pickle").write_bytes(pickle.dumps(pairs))
