"""Well-known architectures in plain PyTorch, and their export to ONNX."""

import warnings

import torch
from torch import nn


def conv(inputs, outputs, size, stride=1, groups=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)


class ResidualBlock(nn.Module):
    """The attributes have the names that timm's weights use."""

    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        shortcut = [conv(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs)] if stride == 2 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        outputs = 4 * width
        self.conv1, self.bn1 = conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        shortcut = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shortcut if inputs != outputs else []))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu()


def resnet(stages, features):
    net = nn.Sequential()
    net.conv1, net.bn1 = conv(3, 64, 7, 2), nn.BatchNorm2d(64)
    net.act, net.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for number, blocks in enumerate(stages, 1):
        net.add_module(f"layer{number}", nn.Sequential(*blocks))
    net.average, net.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    net.fc = nn.Linear(features, 1000)
    return net


def resnet18():
    widths = [(64, 64), (64, 128), (128, 256), (256, 512)]
    return resnet(([ResidualBlock(a, b), ResidualBlock(b, b)] for a, b in widths), 512)


def resnet50():
    def stage(inputs, width, stride, count):
        first = Bottleneck(inputs, width, stride)
        return [first, *(Bottleneck(4 * width, width, 1) for _ in range(count - 1))]

    sizes = [(64, 64, 1, 3), (256, 128, 2, 4), (512, 256, 2, 6), (1024, 512, 2, 3)]
    return resnet((stage(*each) for each in sizes), 2048)


def pretrained(net, repository):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    net.load_state_dict(load_file(hf_hub_download(repository, "model.safetensors")))
    return net


def pretrained_resnet18():
    return pretrained(resnet18(), "timm/resnet18.a1_in1k")


def pretrained_resnet50():
    return pretrained(resnet50(), "timm/resnet50.a1_in1k")


def clipped(inputs, outputs, size, stride=1, groups=1):
    return [conv(inputs, outputs, size, stride, groups), nn.BatchNorm2d(outputs), nn.ReLU6()]


class InvertedResidual(nn.Sequential):
    def __init__(self, inputs, outputs, stride, growth):
        wide = inputs * growth
        widen = clipped(inputs, wide, 1) if growth > 1 else []
        narrow = [conv(wide, outputs, 1), nn.BatchNorm2d(outputs)]
        super().__init__(*widen, *clipped(wide, wide, 3, stride, wide), *narrow)
        self.adds = stride == 1 and inputs == outputs

    def forward(self, x):
        return x + super().forward(x) if self.adds else super().forward(x)


def mobilenet_v2():
    layers, width = [*clipped(3, 32, 3, 2), InvertedResidual(32, 16, 1, 1)], 16
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, count, stride in stages:
        for block in range(count):
            layers.append(InvertedResidual(width, outputs, 1 if block else stride, 6))
            width = outputs
    head = [*clipped(320, 1280, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    net = nn.Sequential(*layers, *head)
    # With untouched statistics the signal dies out, and the result is only the last bias.
    with torch.no_grad():
        for module in net.modules():
            module.momentum = 1.0
        net.train()(torch.randn(4, 3, 96, 96))
    return net


class Tagger(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer(40, 64, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(128, 9)

    def forward(self, x):
        return self.head(self.layer(x)[0])


def export(net, shape, path, open_axes, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net.eval(),
            (torch.zeros(shape),),
            str(path),
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": dict(enumerate(open_axes))},
            dynamo=False,
            **options,
        )
    return path
