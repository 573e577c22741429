"""PyTorch models as their users write them, each with a batch."""

import sys
import time
from typing import Any

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, LENGTH, WIDTH, HEADS = 256, 128, 128, 4


def bert() -> tuple[Any, Any]:
    import transformers

    return transformers.BertModel(transformers.BertConfig()).eval(), torch.randint(9000, (1, 128))


def resnet18() -> tuple[Any, Any]:
    import torchvision

    return torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)


class _GptBlock(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv, self.mix = (
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 3 * WIDTH),
            nn.Linear(WIDTH, WIDTH),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Any) -> Any:
        parts = self.qkv(self.norm(x)).split(WIDTH, 2)
        query, key, value = [part.view(*x.shape[:2], HEADS, -1).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


class _Gpt(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        blocks = [_GptBlock() for _ in range(4)]
        self.rest = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: Any) -> Any:
        x = self.tokens(tokens) + self.places(torch.arange(tokens.shape[1]))
        return self.rest(x).flatten(0, 1)


def gpt() -> tuple[Any, Any, Any]:
    tokens = torch.randint(VOCABULARY, (16, LENGTH + 1))
    return _Gpt(), tokens[:, :-1].contiguous(), tokens[:, 1:].flatten()


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _conv(inputs, outputs, 3, stride), nn.ReLU(), _conv(outputs, outputs, 3)
        )
        self.skip = nn.Identity() if stride == 1 else _conv(inputs, outputs, 1, stride)

    def forward(self, x: Any) -> Any:
        return (self.body(x) + self.skip(x)).relu()


def resnet20() -> tuple[Any, Any, Any]:
    widths = [16] * 4 + [32] * 3 + [64] * 3
    blocks = map(_Residual, widths, widths[1:])
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    model = nn.Sequential(_conv(3, 16, 3), nn.ReLU(), *blocks, *head)
    images = torch.randn(32, 3, 32, 32).to(memory_format=torch.channels_last)
    return model.to(memory_format=torch.channels_last), images, torch.randint(10, (32,))


if __name__ == "__main__":
    # The seconds from `torch.compile` to the first result, for a model and a back end.
    model, batch = globals()[sys.argv[1]]()
    start = time.perf_counter()
    with torch.no_grad():
        torch.compile(model, backend=sys.argv[2])(batch)
    print(time.perf_counter() - start)
