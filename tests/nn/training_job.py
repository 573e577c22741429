"""A small run with every source of state and chance. As a script, it prints the weights' hash."""

import argparse
import os
import signal

import numpy as np
from mindc import flow, nn


def make(rows=43, side=8, channels=4):
    """The model, optimiser and loader. With 43 rows, the last batch has 3."""
    flow.seed(5)
    model = nn.Sequential(
        nn.Conv2D(2, channels, 3, padding=1),
        nn.BatchNorm(channels),
        nn.GELU(),
        nn.MaxPool2D(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(side * side // 4 * channels, 3),
    )
    rate = nn.warmup(2, nn.cosine_decay(0.02, 20))
    loader = nn.DataLoader(
        flow.randn((rows, side, side, 2), seed=1),
        np.arange(rows) % 3,
        batch_size=10,
        shuffle=True,
        transform=nn.Sequential(nn.RandomCrop(side, 1), nn.RandomHorizontalFlip()),
    )
    return model, nn.AdamW(model, rate, max_grad_norm=1.0), loader


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--accumulate", type=int, default=1)
    parser.add_argument("--checkpoint")
    parser.add_argument("--fail", choices=["kill", "raise", "exit", "weights"])
    parser.add_argument("--padded", action="store_true")
    parser.add_argument("--traffic", action="store_true")
    options = parser.parse_args()
    # Large enough for the kernels to use a second thread.
    model, optimizer, loader = make(side=48, channels=32)
    is_last_rank = nn.rank() == nn.world_size() - 1
    if options.fail == "weights" and is_last_rank:
        model[0].bias += 1
    if options.traffic:
        step = nn.TrainStep(model, nn.cross_entropy, optimizer, shards=options.shards)
        step(*next(iter(loader)))
        if is_last_rank:
            print(step.bytes_sent / sum(x.nbytes for x in model.state_dict().values()))
        return

    def fail(history):
        if optimizer.steps == 8 and is_last_rank:
            if options.fail == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise SystemExit(1) if options.fail == "exit" else RuntimeError("this rank is lost")

    def padded_loss(logits, labels):
        return nn.cross_entropy(logits, flow.where(labels == 1, -100, labels), weight=[1, 2, 5])

    if options.padded:
        model.idle = flow.ones(3)
        model.layers = (lambda x: x.astype("bfloat16"), *model.astype("bfloat16").layers)
    history = nn.fit(
        model,
        padded_loss if options.padded else nn.cross_entropy,
        optimizer,
        loader,
        3,
        shards=options.shards,
        accumulate=options.accumulate,
        checkpoint=options.checkpoint,
        checkpoint_every=options.checkpoint and 3,
        on_step=options.fail and fail,
    )
    if is_last_rank:
        print(model.digest(), history.epochs["loss"])


if __name__ == "__main__":
    main()
