"""Optimisers, with PyTorch's formulas and defaults. They change the parameters in place."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from mindc import flow
from mindc.flow._array import Array
from mindc.nn._optimizer import DefaultRate, Groups, Optimizer, Rule
from mindc.nn._schedules import Schedule
from mindc.nn._state import within

_MOMENTUM = ("momentum_buffer",)
_THOUSANDTH, _HUNDREDTH = DefaultRate(1e-3), DefaultRate(1e-2)


def _like(number: Array, x: Array) -> Array:
    return flow.astype(number, x.dtype)


class _BuiltIn(Optimizer):
    def __setattr__(self, name: str, value: Any) -> None:
        # To assign `learning_rate`, say, would do nothing.
        if type(self).__module__ == __name__ and not (name.startswith("_") or name in dir(self)):
            settings = list(inspect.signature(type(self).__init__).parameters)[1:]
            if name not in settings:
                raise AttributeError(
                    f"{type(self).__name__} has no setting {name!r}, only {', '.join(settings[1:])}"
                )
        super().__setattr__(name, value)

    def _slot_names(self) -> tuple[str, ...]:
        return self.slots + self._optional_slots if "momentum" in self._nonzero else self.slots


class SGD(_BuiltIn):
    """Gradient descent, with momentum if that is above 0."""

    _optional_slots = _MOMENTUM
    _limits: ClassVar[Mapping[str, float]] = {"momentum": 1, "weight_decay": math.inf}

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = _THOUSANDTH,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        max_grad_norm: float | None = None,
        groups: Groups = (),
    ) -> None:
        super().__init__(model, lr, max_grad_norm)
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.nesterov = nesterov
        self.groups = groups

    def rule(self, rate: Array, count: Array) -> Rule:
        def update(weight: Array, gradient: Array, *kept: Array) -> tuple[Array, ...]:
            if "weight_decay" in self._nonzero:
                gradient = gradient + self.weight_decay * weight
            if kept:
                kept = (self.momentum * kept[0] + gradient,)
                gradient = gradient + self.momentum * kept[0] if self.nesterov else kept[0]
            return weight - _like(rate, weight) * gradient, *kept

        return update


class Adam(_BuiltIn):
    """Adam (Kingma and Ba, 2015). Weight decay is added to the gradient."""

    slots = ("exp_avg", "exp_avg_sq")
    _limits: ClassVar[Mapping[str, float]] = {"eps": math.inf, "weight_decay": math.inf}
    _decouples_decay = False

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = _THOUSANDTH,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        max_grad_norm: float | None = None,
        groups: Groups = (),
    ) -> None:
        super().__init__(model, lr, max_grad_norm)
        self.betas = betas
        self.eps = eps
        self.weight_decay = weight_decay
        self.groups = groups

    def _checked(self, name: str, value: Any) -> Any:
        if name != "betas":
            return super()._checked(name, value)
        if len(value) != 2:
            raise ValueError(f"betas is {value!r}, but must be two numbers")
        return tuple(within("a beta", beta, 0, 1) for beta in value)

    def rule(self, rate: Array, count: Array) -> Rule:
        first, second = self.betas
        step_size = rate / (1 - flow.pow(first, count))
        correction = flow.rsqrt(1 - flow.pow(second, count))

        def update(weight: Array, gradient: Array, mean: Array, square: Array) -> tuple[Array, ...]:
            if "weight_decay" in self._nonzero and self._decouples_decay:
                weight = weight * _like(1 - rate * self.weight_decay, weight)
            elif "weight_decay" in self._nonzero:
                gradient = gradient + self.weight_decay * weight
            mean = flow.lerp(mean, gradient, 1 - first)
            square = flow.lerp(square, gradient * gradient, 1 - second)
            spread = flow.sqrt(square) * _like(correction, weight) + self.eps
            return weight - _like(step_size, weight) * mean / spread, mean, square

        return update


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly (Loshchilov and Hutter, 2019)."""

    _decouples_decay = True

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = _THOUSANDTH,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        *,
        max_grad_norm: float | None = None,
        groups: Groups = (),
    ) -> None:
        super().__init__(
            model, lr, betas, eps, weight_decay, max_grad_norm=max_grad_norm, groups=groups
        )


class RMSprop(_BuiltIn):
    """Divides each gradient by the root of a running mean of its square."""

    slots = ("square_avg",)
    _optional_slots = _MOMENTUM
    _limits: ClassVar[Mapping[str, float]] = {
        "alpha": 1,
        "momentum": 1,
        "eps": math.inf,
        "weight_decay": math.inf,
    }

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = _HUNDREDTH,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        *,
        max_grad_norm: float | None = None,
        groups: Groups = (),
    ) -> None:
        super().__init__(model, lr, max_grad_norm)
        self.alpha = alpha
        self.eps = eps
        self.weight_decay = weight_decay
        self.momentum = momentum
        self.groups = groups

    def rule(self, rate: Array, count: Array) -> Rule:
        def update(weight: Array, gradient: Array, *kept: Array) -> tuple[Array, ...]:
            if "weight_decay" in self._nonzero:
                gradient = gradient + self.weight_decay * weight
            kept = (flow.lerp(kept[0], gradient * gradient, 1 - self.alpha), *kept[1:])
            move = gradient / (flow.sqrt(kept[0]) + self.eps)
            if kept[1:]:
                move = self.momentum * kept[1] + move
                kept = (kept[0], move)
            return weight - _like(rate, weight) * move, *kept

        return update
