"""An ONNX model as a module, whose weights are parameters."""

from collections.abc import Callable
from typing import Any

from mindc import flow
from mindc._model import Model, PathLike, load
from mindc.flow._array import Bunch
from mindc.flow._export import Shapes
from mindc.nn._module import Module

# For each operator, the first of its inputs that is a statistic or a setting, and no weight.
_FIRST_SETTING = {
    "BatchNormalization": 3,
    "RotaryEmbedding": 1,
    **dict.fromkeys(("Clip", "Dropout", "Pad", "Pow", "Resize", "Upsample"), 1),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul"), 1),
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), 0),
    **dict.fromkeys(("MatMulNBits", "NonMaxSuppression", "OneHot", "Range", "Trilu", "Where"), 0),
}
_SCALINGS = ("Div", "Mul", "Sub")


def _is_setting(readers: list[tuple[str, int]]) -> bool:
    return any(position >= _FIRST_SETTING.get(op, position + 1) for op, position in readers)


def _looks_learnt(array: Bunch, readers: list[tuple[str, int]]) -> bool:
    """A lone factor is a constant of some formula, and infinities belong to a mask."""
    is_factor = array.size == 1 and all(op in _SCALINGS for op, _ in readers)
    is_read = bool(readers and array.shape and array.size)
    return is_read and not is_factor and bool(flow.all(flow.isfinite(array)))


class _Weights(Module):
    """Holds the weights whose names share a prefix, so that they can be frozen together."""

    def __getitem__(self, name: int | str) -> Any:
        return vars(self)[str(name)]

    def _free_name(self, part: str) -> str:
        name = f"w{part}" if not part or part.startswith("_") else part
        while hasattr(self, name):
            name += "_"
        return name

    def _hold(self, parts: list[str], array: Bunch) -> list[str]:
        """Gives the attributes that lead to the array."""
        name = next(
            (x for x in (parts[0], f"{parts[0]}_", f"w{parts[0]}") if _is_holder(self, x)), None
        )
        if name is None or len(parts) == 1:
            name = self._free_name(parts[0])
            setattr(self, name, array if len(parts) == 1 else _Weights())
        return [name, *(self[name]._hold(parts[1:], array) if parts[1:] else ())]


def _is_holder(module: Module, name: str) -> bool:
    return isinstance(vars(module).get(name), _Weights)


class OnnxModule(_Weights):
    """What `from_onnx` gives. It is called as the model is."""

    def __init__(self, model: Model, weights: dict[str, Bunch]) -> None:
        self._model = Model(model._model.with_inputs(list(weights)), model.options)
        self._input_names = tuple(spec.name for spec in model.inputs)
        self._output_names = tuple(model.output_names)
        self._paths = tuple(
            (name, array.dtype.name, tuple(self._hold(name.split("."), array)))
            for name, array in weights.items()
        )

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        for name, dtype, path in self._paths:
            array: Any = self
            for attribute in path:
                array = getattr(array, attribute)
            kwargs[name] = flow.astype(array, dtype)
        return self._model(*args, **kwargs)

    def export(self, /, *example: Any, shapes: Shapes | None = None) -> Model:
        """Unless `shapes` is given, the axes that were open stay so."""
        inputs = self._model.inputs[: len(self._input_names)]
        open_shapes = {spec.name: spec.shape for spec in inputs}
        return super().export(*example, shapes=open_shapes if shapes is None else shapes)


def from_onnx(
    model: PathLike | bytes | Model, is_parameter: Callable[[str, Bunch], bool] | None = None
) -> Module:
    """A module whose parameters are the float initializers of an ONNX model, under their names.

    Batch norms' statistics, scalars, masks, and settings such as a resize's scales stay constants.

    is_parameter: decides in their place, from an initializer's name and value.
    """
    opened = model if isinstance(model, Model) else load(model)
    weights = {
        name: array
        for name, array, readers in opened._model.float_initializers()
        if (
            _looks_learnt(array, readers) and not _is_setting(readers)
            if is_parameter is None
            else is_parameter(name, array)
        )
    }
    if not weights:
        raise ValueError("the model has no float weights to train")
    return OnnxModule(opened, weights)
