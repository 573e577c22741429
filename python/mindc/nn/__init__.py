"""Layers, optimisers and training that gives the same weights everywhere."""

from mindc.flow import cross_entropy, nll_loss
from mindc.nn import _module_tree  # noqa: F401
from mindc.nn._activations import (
    ELU,
    GELU,
    Identity,
    LeakyReLU,
    LogSoftmax,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from mindc.nn._attention import MultiHeadAttention, TransformerEncoder, TransformerEncoderLayer
from mindc.nn._checkpoint import load_checkpoint, save_checkpoint
from mindc.nn._convolutions import (
    Conv1D,
    Conv2D,
    Conv3D,
    ConvTranspose1D,
    ConvTranspose2D,
    ConvTranspose3D,
)
from mindc.nn._data import DataLoader
from mindc.nn._files import read_array
from mindc.nn._fit import NonFiniteError, evaluate, fit
from mindc.nn._gradients import clip_grad_norm, clip_grad_value, grad_norm, value_and_grad
from mindc.nn._groups import ParameterGroup
from mindc.nn._history import History
from mindc.nn._images import RandomCrop, RandomHorizontalFlip
from mindc.nn._layers import (
    BatchNorm,
    Dropout,
    Dropout2D,
    Embedding,
    Flatten,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    Linear,
    RMSNorm,
)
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
from mindc.nn._resampling import (
    AdaptiveAvgPool1D,
    AdaptiveAvgPool2D,
    AdaptiveAvgPool3D,
    AdaptiveMaxPool1D,
    AdaptiveMaxPool2D,
    AdaptiveMaxPool3D,
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool2D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
    Upsample,
)
from mindc.nn._schedules import cosine_decay, exponential_decay, linear_schedule, step_decay, warmup
from mindc.nn._sequences import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from mindc.nn._state import CheckpointError
from mindc.nn._step import TrainStep

# PyTorch's spellings.
AdaptiveAvgPool1d = AdaptiveAvgPool1D
AdaptiveAvgPool2d = AdaptiveAvgPool2D
AdaptiveAvgPool3d = AdaptiveAvgPool3D
AdaptiveMaxPool1d = AdaptiveMaxPool1D
AdaptiveMaxPool2d = AdaptiveMaxPool2D
AdaptiveMaxPool3d = AdaptiveMaxPool3D
AvgPool1d = AvgPool1D
AvgPool2d = AvgPool2D
AvgPool3d = AvgPool3D
Conv1d = Conv1D
Conv2d = Conv2D
Conv3d = Conv3D
ConvTranspose1d = ConvTranspose1D
ConvTranspose2d = ConvTranspose2D
ConvTranspose3d = ConvTranspose3D
MaxPool1d = MaxPool1D
MaxPool2d = MaxPool2D
MaxPool3d = MaxPool3D
BatchNorm1d = BatchNorm2d = BatchNorm3d = BatchNorm
Dropout1d = Dropout2d = Dropout3d = Dropout2D
InstanceNorm1d = InstanceNorm2d = InstanceNorm3d = InstanceNorm
MultiheadAttention = MultiHeadAttention

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "SGD",
    "Adam",
    "AdamW",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3D",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3D",
    "AdaptiveMaxPool3d",
    "AvgPool1D",
    "AvgPool1d",
    "AvgPool2D",
    "AvgPool2d",
    "AvgPool3D",
    "AvgPool3d",
    "BatchNorm",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "CheckpointError",
    "Conv1D",
    "Conv1d",
    "Conv2D",
    "Conv2d",
    "Conv3D",
    "Conv3d",
    "ConvTranspose1D",
    "ConvTranspose1d",
    "ConvTranspose2D",
    "ConvTranspose2d",
    "ConvTranspose3D",
    "ConvTranspose3d",
    "DataLoader",
    "Dropout",
    "Dropout1d",
    "Dropout2D",
    "Dropout2d",
    "Dropout3d",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GlobalAvgPool2D",
    "GroupNorm",
    "History",
    "Identity",
    "InstanceNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MaxPool1D",
    "MaxPool1d",
    "MaxPool2D",
    "MaxPool2d",
    "MaxPool3D",
    "MaxPool3d",
    "Module",
    "MultiHeadAttention",
    "MultiheadAttention",
    "NonFiniteError",
    "Optimizer",
    "PReLU",
    "ParameterGroup",
    "RMSNorm",
    "RMSprop",
    "RNNCell",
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
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Upsample",
    "accuracy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine_decay",
    "cross_entropy",
    "evaluate",
    "exponential_decay",
    "fit",
    "grad_norm",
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
