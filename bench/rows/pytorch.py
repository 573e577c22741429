"""PyTorch's own models through `torch.compile` and `from_torch`, against eager and Inductor."""

import copy
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

import peers
from harness import THREADS, Case, Result

INFERENCE = {"bert": "BERT-base, 128 tokens", "resnet18": "ResNet-18, 224x224"}
TRAINING = {
    "gpt": "a GPT of 4 layers and width 128, 16x128 tokens",
    "resnet20": "ResNet-20, batch 32",
}


def first_result(model: str, backend: str) -> float:
    import torch_models

    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, torch_models.__file__, model, backend]
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
        return float(
            subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
        )


def first_results() -> Iterable[Result]:
    for model, name in INFERENCE.items() if THREADS == 1 else ():
        ours, theirs = first_result(model, "mindc"), first_result(model, "inductor")
        yield Result(f"first result of {name}", ours, "Inductor", theirs)


def inference_case(kind: str) -> Case:
    import torch_models

    torch = peers.torch()
    model, batch = getattr(torch_models, kind)()

    def calling(function: Any) -> Callable[[], Any]:
        return torch.no_grad()(lambda: function(batch)[0])  # type: ignore[no-any-return]

    others = {"eager": calling(model), "Inductor": calling(torch.compile(model))}
    ours = calling(torch.compile(model, backend="mindc"))
    return Case(
        f"{INFERENCE[kind]}, by torch.compile",
        ours,
        others,
        reports_every_peer=True,
        has_variants=False,
    )


def torch_step(backend: str | None, model: Any, batch: Any, labels: Any) -> Callable[[], float]:
    torch = peers.torch()
    model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def loss_of(x: Any, y: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(x), y)

    forward = torch.compile(loss_of, backend=backend, dynamic=False) if backend else loss_of

    def step() -> float:
        optimizer.zero_grad()
        (loss := forward(batch, labels)).backward()
        optimizer.step()
        return float(loss.detach())

    return step


def imported_step(model: Any, batch: Any, labels: Any) -> Any:
    import mindc

    module = mindc.from_torch(model, batch)
    step = mindc.nn.TrainStep(module, mindc.nn.cross_entropy, mindc.nn.AdamW(module, 1e-4))
    return lambda: step(batch, labels)


def training_cases(kind: str) -> Iterable[Case]:
    import torch_models

    setup = getattr(torch_models, kind)()
    for way in ("from_torch", "torch.compile"):
        ours = imported_step(*setup) if way == "from_torch" else torch_step("mindc", *setup)
        others = {"eager": torch_step(None, *setup), "Inductor": torch_step("inductor", *setup)}
        # A step returns the loss from before its update, so the first alone would not check that.
        for step in (ours, *others.values()):
            step()
        name = f"a step of {TRAINING[kind]}, by {way}"
        yield Case(name, ours, others, tolerance=1e-3, reports_every_peer=True, has_variants=False)


ROWS = {
    "pytorch-first": first_results,
    "pytorch": lambda: [result for kind in INFERENCE for result in inference_case(kind).run()],
    "pytorch-training": lambda: [
        result for kind in TRAINING for case in training_cases(kind) for result in case.run()
    ],
}
