"""A training step of LeNet-5, and the memory of a process that takes such steps."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import peers
from harness import THREADS, Case, Result, random_array

BATCH = 64
IMAGES = random_array(BATCH, 28, 28, 1)
LABELS = np.arange(BATCH) % 10


def lenet(nn: Any, flatten: Any) -> Any:
    """From either library's layers."""
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), flatten),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def our_step(start: Any = None, fast_math: bool = False) -> Callable[[], float]:
    # Imported here, so that the peer's process does not hold it.
    from mindc import nn

    model = lenet(nn, nn.Flatten(channels_first=True))
    if start is not None:
        model.load_state_dict(start)
    step = nn.TrainStep(model, nn.cross_entropy, nn.Adam(model), fast_math=fast_math)
    return lambda: step(IMAGES, LABELS)


def torch_step(channels_last: bool = True) -> tuple[Callable[[], float], Any]:
    """The step, and the weights that it starts from."""
    torch = peers.torch()
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = lenet(torch.nn, torch.nn.Flatten()).to(memory_format=layout)
    images = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).clone(memory_format=layout)
    labels = torch.from_numpy(LABELS)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step, model.state_dict()


def process_peaks(making_a_step: str) -> list[int]:
    """Of a process that sets up and stops, and of one that goes on to take steps."""
    from rows.inference import peak_bytes

    script = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent.parent)!r})\n"
        "from rows.training import our_step, torch_step\n"
        f"step = {making_a_step}\n"
        "for _ in range(int(sys.argv[1])): step()"
    )
    return [peak_bytes([sys.executable, "-c", script, steps]) for steps in ("0", "50")]


def training_step() -> Iterable[Result]:
    (last, start), (first, _) = torch_step(), torch_step(channels_last=False)
    ours, fast = our_step(start), our_step(start, fast_math=True)
    steps = {"PyTorch": last, "PyTorch, channels first": first}
    # A step returns the loss from before its update, so the first alone would not check that.
    for step in (ours, fast, last, first):
        for _ in range(4):
            step()
    yield from Case(
        f"LeNet-5 step with Adam, batch {BATCH}", ours, steps, fast_math=lambda: fast
    ).run()
    if THREADS == 1:
        ours_idle, ours_peak = process_peaks("our_step()")
        idle, peak = process_peaks("torch_step()[0]")
        yield Result("its process's peak memory", ours_peak, "PyTorch", peak, "B")
        added = ours_peak - ours_idle
        yield Result("of that, added by the steps", added, "PyTorch", peak - idle, "B")


ROWS = {"training": training_step}
