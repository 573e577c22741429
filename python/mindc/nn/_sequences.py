"""Attention and recurrent layers. Sequences are [batch, length, features]."""

from collections.abc import Callable
from typing import Any, ClassVar

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.nn._layers import Linear, affine, expect_features, uniform
from mindc.nn._module import Module
from mindc.nn._state import positive


class MultiHeadAttention(Module):
    """Scaled dot-product attention in several heads, with the arrays of PyTorch's layer."""

    def __init__(self, embed_dim: int, num_heads: int, bias: bool = True) -> None:
        if positive("embed_dim", embed_dim) % positive("num_heads", num_heads):
            raise ValueError(f"embed_dim is {embed_dim}, which {num_heads} heads cannot share")
        self.num_heads = num_heads
        # Glorot's bound, sqrt(6 / (inputs + outputs)).
        self.in_proj_weight = uniform((3 * embed_dim, embed_dim), 4 * embed_dim / 6)
        self.in_proj_bias = flow.zeros(3 * embed_dim) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = flow.zeros(embed_dim) if bias else None

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike = None,
        value: ArrayLike = None,
        mask: ArrayLike = None,
        causal: bool = False,
    ) -> Any:
        """The key defaults to the query, and the value to the key.

        The mask broadcasts to [batch, heads, queries, keys]. It holds bools, true where a query
        may look, or floats to add to the scores.
        """
        key = query if key is None else key
        value = key if value is None else value
        heads = [self._heads(flow.asarray(x), part) for part, x in enumerate((query, key, value))]
        mixed = flow.attention(heads[0], heads[1], heads[2], mask, causal)
        return self.out_proj(flow.flatten(flow.swapaxes(mixed, -3, -2), -2))

    def _heads(self, x: Array, part: int) -> Array:
        width = self.in_proj_weight.shape[1]
        expect_features(self, x, width)
        rows = slice(part * width, (part + 1) * width)
        bias = None if self.in_proj_bias is None else self.in_proj_bias[rows]
        projected = affine(x, self.in_proj_weight[rows], bias)
        split = flow.reshape(projected, (*x.shape[:-1], self.num_heads, width // self.num_heads))
        return flow.swapaxes(split, -3, -2)


class _Recurrent(Module):
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        *,
        bidirectional: bool = False,
    ) -> None:
        self.input_size = positive("input_size", input_size)
        self.hidden_size = positive("hidden_size", hidden_size)
        self.num_layers = positive("num_layers", num_layers)
        self._directions = ("", "_reverse") if bidirectional else ("",)
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, inputs),
                "weight_hh": (rows, hidden_size),
                **({"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}),
            }
            for direction in self._directions:
                for name, shape in shapes.items():
                    setattr(self, f"{name}_l{layer}{direction}", uniform(shape, hidden_size))

    def _run(
        self, cell: Callable[..., tuple[Array, ...]], x: Array, start: list[Array]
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
            outputs = []
            for direction in self._directions:
                end = f"h_l{layer}{direction}"
                weights = [getattr(self, f"weight_{side}{end}").T for side in "ih"]
                biases = [getattr(self, f"bias_{side}{end}", None) for side in "ih"]
                states = [state[len(ends)] for state in start]
                output, *last = cell(
                    x, *weights, *biases, *states, batch_first=True, reverse=bool(direction)
                )
                outputs.append(output)
                ends.append(last)
            x = flow.concat(outputs, -1)
        return x, [flow.stack(states) for states in zip(*ends, strict=True)]


class GRU(_Recurrent):
    """Gives `(outputs, hidden)`. A state is [layers * directions, batch, hidden_size]."""

    _gates = 3

    def forward(self, x: ArrayLike, hidden: ArrayLike = None) -> tuple[Array, Array]:
        start = [] if hidden is None else [flow.asarray(hidden)]
        outputs, (last,) = self._run(flow.gru, flow.asarray(x), start)
        return outputs, last


class LSTM(_Recurrent):
    """Gives `(outputs, (hidden, cell))`. A state is [layers * directions, batch, hidden_size]."""

    _gates = 4

    def forward(
        self, x: ArrayLike, state: tuple[ArrayLike, ArrayLike] | None = None
    ) -> tuple[Array, tuple[Array, Array]]:
        if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
            raise TypeError("the state of an LSTM is a pair, (hidden, cell)")
        start = [flow.asarray(part) for part in state or ()]
        outputs, (hidden, cell) = self._run(flow.lstm, flow.asarray(x), start)
        return outputs, (hidden, cell)
