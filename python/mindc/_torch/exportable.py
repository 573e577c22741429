"""Other forms for what torch.export handles badly.

It would unroll a recurrent layer, and so fix the sequence's length. It cannot trace `x.data`.
"""

from typing import Any

import torch

_KINDS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "rnn_tanh"}
_PLAIN_ARGUMENTS = 9

torch.library.define(
    "mindc::recurrent",
    "(str kind, Tensor x, Tensor[] states, Tensor[] parameters, bool has_biases, int layers,"
    " float rate, bool is_training, bool is_bidirectional, bool batch_first) -> Tensor[]",
)


def _results(kind: str, x: Any, states: list[Any], *settings: Any) -> list[Any]:
    features = states[0].shape[-1] * (2 if settings[-2] else 1)
    return [x.new_empty(*x.shape[:2], features), *[x.new_empty(state.shape) for state in states]]


torch.library.register_fake("mindc::recurrent", _results)


class ExportableForms(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == torch.Tensor.data.__get__:
            return args[0].detach()
        # The form for packed sequences has no bool in the fourth place.
        if function not in _KINDS or len(args) != _PLAIN_ARGUMENTS or type(args[3]) is not bool:
            return function(*args, **(kwargs or {}))
        x, states, *rest = args
        listed = [states] if isinstance(states, torch.Tensor) else list(states)
        return tuple(torch.ops.mindc.recurrent(_KINDS[function], x, listed, *rest))
