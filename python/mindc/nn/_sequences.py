"""Recurrent layers and their cells. Sequences are [batch, length, features]."""

from collections.abc import Callable
from typing import Any, ClassVar

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.nn._attention import MultiHeadAttention
from mindc.nn._layers import expect_features, uniform
from mindc.nn._module import Module
from mindc.nn._state import positive, within

# Earlier releases pickled attention under this module's name.
__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "MultiHeadAttention", "RNNCell"]

Recurrence = Callable[..., tuple[Array, ...]]


def _add_weights(
    layer: Module, suffix: str, inputs: int, units: int, gates: int, bias: bool
) -> None:
    rows = gates * units
    shapes: dict[str, tuple[int, ...]] = {
        "weight_ih": (rows, inputs),
        "weight_hh": (rows, units),
        **({"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}),
    }
    for name, shape in shapes.items():
        setattr(layer, name + suffix, uniform(shape, units))


def _weights_of(layer: Module, suffix: str) -> list[Array | None]:
    """As `flow`'s recurrent ops take them."""
    matrices = [getattr(layer, f"weight_{side}h{suffix}").T for side in "ih"]
    return [*matrices, *(getattr(layer, f"bias_{side}h{suffix}", None) for side in "ih")]


def _one_state(hidden: ArrayLike) -> list[Array]:
    return [] if hidden is None else [flow.asarray(hidden)]


def _two_states(state: Any) -> list[Array]:
    if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
        raise TypeError("the state of an LSTM is a pair, (hidden, cell)")
    return [flow.asarray(part) for part in state or ()]


class _Recurrent(Module):
    _gates: ClassVar[int]
    dropout = 0.0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        *,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        self.input_size = positive("input_size", input_size)
        self.hidden_size = positive("hidden_size", hidden_size)
        self.num_layers = positive("num_layers", num_layers)
        self._directions = ("", "_reverse") if bidirectional else ("",)
        self.dropout = within("the dropout probability", dropout, 0, 1)
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                _add_weights(self, f"_l{layer}{direction}", inputs, hidden_size, self._gates, bias)

    def _run(
        self, op: Recurrence, x: Array, start: list[Array], lengths: ArrayLike
    ) -> tuple[Array, list[Array]]:
        kind = type(self).__name__
        if x.ndim != 3:
            raise ShapeError(f"{kind} takes [batch, length, features], not {describe(x)}")
        expect_features(self, x, self.input_size)
        expected = [self.num_layers * len(self._directions), x.shape[0], self.hidden_size]
        for state in start:
            if list(state.shape) != expected:
                raise ShapeError(f"{kind} takes a state of {expected}, not {describe(state)}")
        ends: list[list[Array]] = []
        for layer in range(self.num_layers):
            if layer and self.training and self.dropout:
                x = flow.dropout(x, self.dropout)
            outputs = []
            for direction in self._directions:
                arrays = *_weights_of(self, f"_l{layer}{direction}"), *(s[len(ends)] for s in start)
                output, *last = op(
                    x, *arrays, batch_first=True, reverse=bool(direction), lengths=lengths
                )
                outputs.append(output)
                ends.append(last)
            x = flow.concat(outputs, -1)
        return x, [flow.stack(states) for states in zip(*ends, strict=True)]


class RNN(_Recurrent):
    """A plain recurrent layer with tanh, called as `GRU` is."""

    _gates = 1

    def forward(
        self, x: ArrayLike, hidden: ArrayLike = None, *, lengths: ArrayLike = None
    ) -> tuple[Array, Array]:
        outputs, (last,) = self._run(flow.rnn, flow.asarray(x), _one_state(hidden), lengths)
        return outputs, last


class GRU(_Recurrent):
    """Gives `(outputs, hidden)`. A state is [layers * directions, batch, hidden_size].

    With `lengths`, each sequence ends at its own: later outputs are zeros, and the last state is
    that of its last step, as for PyTorch's packed sequences. `dropout` applies between layers.
    """

    _gates = 3

    def forward(
        self, x: ArrayLike, hidden: ArrayLike = None, *, lengths: ArrayLike = None
    ) -> tuple[Array, Array]:
        outputs, (last,) = self._run(flow.gru, flow.asarray(x), _one_state(hidden), lengths)
        return outputs, last


class LSTM(_Recurrent):
    """Gives `(outputs, (hidden, cell))`, and is otherwise like `GRU`."""

    _gates = 4

    def forward(
        self,
        x: ArrayLike,
        state: tuple[ArrayLike, ArrayLike] | None = None,
        *,
        lengths: ArrayLike = None,
    ) -> tuple[Array, tuple[Array, Array]]:
        outputs, (hidden, cell) = self._run(flow.lstm, flow.asarray(x), _two_states(state), lengths)
        return outputs, (hidden, cell)


class _Cell(Module):
    _gates: ClassVar[int]

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        self.input_size = positive("input_size", input_size)
        self.hidden_size = positive("hidden_size", hidden_size)
        _add_weights(self, "", input_size, hidden_size, self._gates, bias)

    def _step(self, op: Recurrence, x: ArrayLike, start: list[Array]) -> tuple[Array, ...]:
        x = flow.asarray(x)
        expect_features(self, x, self.input_size)
        return op(x[None], *_weights_of(self, ""), *start)[1:]


class RNNCell(_Cell):
    """One step of `RNN`, from [batch, features] and a state to the next state."""

    _gates = 1

    def forward(self, x: ArrayLike, hidden: ArrayLike = None) -> Array:
        return self._step(flow.rnn, x, _one_state(hidden))[0]


class GRUCell(_Cell):
    """One step of `GRU`, from [batch, features] and a state to the next state."""

    _gates = 3

    def forward(self, x: ArrayLike, hidden: ArrayLike = None) -> Array:
        return self._step(flow.gru, x, _one_state(hidden))[0]


class LSTMCell(_Cell):
    """One step of `LSTM`, from [batch, features] and `(hidden, cell)` to the next such pair."""

    _gates = 4

    def forward(
        self, x: ArrayLike, state: tuple[ArrayLike, ArrayLike] | None = None
    ) -> tuple[Array, Array]:
        hidden, cell = self._step(flow.lstm, x, _two_states(state))
        return hidden, cell
