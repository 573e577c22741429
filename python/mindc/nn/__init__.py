"""Layers, optimisers and training that gives the same weights everywhere."""

from mindc.flow import cross_entropy, nll_loss
from mindc.nn import _module_tree  # noqa: F401
from mindc.nn._activations import (
    GELU,
    Identity,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from mindc.nn._checkpoint import load_checkpoint, save_checkpoint
from mindc.nn._data import DataLoader
from mindc.nn._files import read_array
from mindc.nn._fit import NonFiniteError, evaluate, fit
from mindc.nn._gradients import clip_grad_norm, clip_grad_value, value_and_grad
from mindc.nn._history import History
from mindc.nn._images import (
    AvgPool2D,
    Conv2D,
    GlobalAvgPool2D,
    MaxPool2D,
    RandomCrop,
    RandomHorizontalFlip,
)
from mindc.nn._layers import BatchNorm, Dropout, Embedding, Flatten, LayerNorm, Linear, RMSNorm
from mindc.nn._losses import (
    accuracy,
    binary_cross_entropy_with_logits,
    huber_loss,
    l1_loss,
    mse_loss,
)
from mindc.nn._module import Module, Sequential
from mindc.nn._mpi import rank, world_size
from mindc.nn._optimizer import Optimizer
from mindc.nn._optimizers import SGD, Adam, AdamW, RMSprop
from mindc.nn._schedules import cosine_decay, exponential_decay, linear_schedule, step_decay, warmup
from mindc.nn._sequences import GRU, LSTM, MultiHeadAttention
from mindc.nn._state import CheckpointError
from mindc.nn._step import TrainStep

# PyTorch's spellings.
AvgPool2d = AvgPool2D
Conv2d = Conv2D
MaxPool2d = MaxPool2D
MultiheadAttention = MultiHeadAttention

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "SGD",
    "Adam",
    "AdamW",
    "AvgPool2D",
    "AvgPool2d",
    "BatchNorm",
    "CheckpointError",
    "Conv2D",
    "Conv2d",
    "DataLoader",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAvgPool2D",
    "History",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MaxPool2D",
    "MaxPool2d",
    "Module",
    "MultiHeadAttention",
    "MultiheadAttention",
    "NonFiniteError",
    "Optimizer",
    "RMSNorm",
    "RMSprop",
    "RandomCrop",
    "RandomHorizontalFlip",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "TrainStep",
    "accuracy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine_decay",
    "cross_entropy",
    "evaluate",
    "exponential_decay",
    "fit",
    "huber_loss",
    "l1_loss",
    "linear_schedule",
    "load_checkpoint",
    "mse_loss",
    "nll_loss",
    "rank",
    "read_array",
    "save_checkpoint",
    "step_decay",
    "value_and_grad",
    "warmup",
    "world_size",
]
