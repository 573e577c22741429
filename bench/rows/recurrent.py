"""A training step of an LSTM classifier on a padded batch."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import peers
from harness import Case, Result
from mindc import nn

BATCH, LENGTH, WORDS, WIDTH, UNITS, CLASSES = 32, 64, 1000, 64, 128, 4
_rng = np.random.default_rng(0)
TOKENS = _rng.integers(WORDS, size=(BATCH, LENGTH))
LENGTHS = _rng.integers(LENGTH // 2, LENGTH + 1, BATCH)
LABELS = _rng.integers(CLASSES, size=BATCH)


class Classifier(nn.Module):
    def __init__(self) -> None:
        self.words = nn.Embedding(WORDS, WIDTH)
        self.lstm = nn.LSTM(WIDTH, UNITS)
        self.head = nn.Linear(UNITS, CLASSES)

    def forward(self, tokens: Any, lengths: Any) -> Any:
        _, (hidden, _) = self.lstm(self.words(tokens), lengths=lengths)
        return self.head(hidden[0])


def torch_step(is_packed: bool) -> tuple[Callable[[], float], Any]:
    """The step, and the weights that it starts from."""
    torch = peers.torch()
    torch.manual_seed(0)
    model = torch.nn.ModuleDict(
        {
            "words": torch.nn.Embedding(WORDS, WIDTH),
            "lstm": torch.nn.LSTM(WIDTH, UNITS, batch_first=True),
            "head": torch.nn.Linear(UNITS, CLASSES),
        }
    )
    tokens, lengths, labels = map(torch.from_numpy, (TOKENS, LENGTHS, LABELS))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def last_states(x: Any) -> Any:
        if not is_packed:
            return model.lstm(x)[0][torch.arange(BATCH), lengths - 1]
        return model.lstm(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, True, False))[1][0][0]

    def step() -> float:
        optimizer.zero_grad()
        logits = model.head(last_states(model.words(tokens)))
        loss = torch.nn.functional.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step, model.state_dict()


def padded_lstm() -> Iterable[Result]:
    (padded, start), (packed, _) = torch_step(is_packed=False), torch_step(is_packed=True)
    model = Classifier().load_state_dict(start)
    step = nn.TrainStep(model, nn.cross_entropy, nn.Adam(model))

    def ours() -> Any:
        return step(TOKENS, LENGTHS, LABELS)

    # A step returns the loss from before its update, so the first alone would not check that.
    for each in (ours, padded, packed):
        for _ in range(4):
            each()
    steps = {"PyTorch": padded, "PyTorch, packed": packed}
    yield from Case(f"padded LSTM step, batch {BATCH}, {UNITS} units", ours, steps).run()


ROWS = {"lstm-step": padded_lstm}
