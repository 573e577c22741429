"""The inputs of generated NumPy programs: their values, where they live, and how they change."""

import random
import types
from typing import NamedTuple

import numpy as np

INTEGERS = [np.dtype(code) for code in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8")]
FLOATS = [np.dtype(code) for code in ("f2", "f4", "f8")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]

_PYTHON_INTEGERS = [0, 1, 2, 3, -1, -2, 7, 100, 127, 200, 300, -500, 70000, 2**31, 2**53 + 1]
_PYTHON_FLOATS = [0.1, -0.3, 0.5, 2.0, 0.0, 1e-4, 255.0, 1.0000000001, 1 / 3, 1e6]
_SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan, 1000.0, 2.0**15, 0.1]
_SPECIAL_FLOATS += [11.5, 89.0, -710.0, 1e-7, 1e-40, 1e30, 1e300]

# How a program's text reaches each kind of input.
PLACES = {
    "argument": "{}",
    "global": "{}",
    "closure": "{}",
    "attribute": "config.{}",
    "class attribute": "Settings.{}",
    "item": "table['{}']",
    "callee": "fetch_{}()",
}


def random_number(rng, kind):
    """A value of a Python or NumPy scalar type."""
    if kind in (bool, np.bool_):
        return kind(rng.random() < 0.5)
    if issubclass(kind, float | np.floating):
        return kind(rng.choice(_PYTHON_FLOATS))
    if kind is int:
        return rng.choice(_PYTHON_INTEGERS[: rng.choice([4, 9, 99])])
    limits = np.iinfo(kind)
    fitting = [n for n in _PYTHON_INTEGERS if limits.min <= n <= limits.max]
    return kind(rng.choice([*fitting, limits.min, limits.max]))


def random_number_type(rng):
    return rng.choice([int, int, float, float, bool, np.float64, *[rng.choice(DTYPES).type] * 3])


def random_elements(rng, dtype, shape):
    count, style = int(np.prod(shape)), rng.random()
    if dtype.kind == "b":
        values = [rng.random() < 0.5 for _ in range(count)]
    elif dtype.kind == "f":
        share = 0.4 if style < 0.3 else 0
        spread = rng.choice([0.5, 3, 40])
        values = [
            rng.choice(_SPECIAL_FLOATS) if rng.random() < share else rng.gauss(0, spread)
            for _ in range(count)
        ]
        values = np.round(values) if style > 0.8 else values
    else:
        limits = np.iinfo(dtype)
        timestamp = min(1_700_000_000, limits.max - 12)
        ranges = [(max(limits.min, -4), 6)] * 3 + [(limits.min, limits.max)]
        low, high = rng.choice([*ranges, (timestamp, timestamp + 12), (limits.max - 2, limits.max)])
        values = [rng.randint(low, high) for _ in range(count)]
    return np.array(values, dtype).reshape(shape)


class Input(NamedTuple):
    name: str
    place: str
    # A dtype for an array, or a scalar type.
    kind: object
    shape: tuple = ()
    # For an array: "dense", "reversed", "strided" or "column-major".
    layout: str = "dense"
    # For a view of another input: that input's name, and the text that follows it.
    view_of: tuple = ()

    @property
    def text(self):
        return PLACES[self.place].format(self.name)

    @property
    def is_array(self):
        return isinstance(self.kind, np.dtype)


def random_inputs(rng):
    rows, columns = (rng.choice([1, 2, 2, 3, 3, 3, 4, 4]) for _ in range(2))
    columns = rng.choice([0, 37, 70]) if rng.random() < 0.06 else columns
    shapes = [(rows, columns)] * 5 + [(columns,)] * 3
    shapes += [(rows, 1), (), (columns, rows), (2, rows, columns)]
    # A kernel refuses to mix float arguments of two widths, so most programs have one.
    own_floats = [rng.choice([*FLOATS, *FLOATS[1:]])] if rng.random() < 0.9 else FLOATS
    inputs = []
    for number in range(rng.randint(2, 5)):
        name = f"x{number}"
        place = "argument" if number == 0 or rng.random() < 0.65 else rng.choice([*PLACES][1:])
        floats = own_floats if place == "argument" else FLOATS
        arrays = [x for x in inputs if x.is_array and x.shape and not x.view_of]
        if number and rng.random() < 0.3:
            inputs.append(Input(name, place, random_number_type(rng)))
        elif arrays and rng.random() < 0.12:
            base = rng.choice(arrays)
            view = rng.choice(["", "[::-1]", ".T", "[..., ::-1]", "[1:]", "[:1]"])
            inputs.append(Input(name, place, base.kind, view_of=(base.name, view)))
        else:
            dtype = rng.choice(rng.choice([floats, floats, INTEGERS, INTEGERS, DTYPES[:1]]))
            layout = rng.choice(["dense"] * 5 + ["reversed", "strided", "column-major"])
            inputs.append(Input(name, place, dtype, rng.choice(shapes), layout))
    return inputs


def _laid_out(elements, layout):
    if layout == "dense" or not elements.ndim:
        return elements
    if layout == "column-major":
        return np.asfortranarray(elements)
    if layout == "reversed":
        return elements[::-1].copy()[::-1]
    return np.repeat(elements, 2, -1)[..., ::2]


class World:
    """One copy of the inputs. Two with one seed hold equal values, and change alike."""

    def __init__(self, inputs, seed):
        self.inputs = inputs
        self._rng = random.Random(seed)
        self._arguments = {}
        self._cells = {x.name: types.CellType() for x in inputs if x.place == "closure"}
        self.globals = {
            "np": np,
            "config": types.SimpleNamespace(),
            "Settings": type("Settings", (), {}),
            "table": {},
        }
        for x in inputs:
            if x.place == "callee":
                exec(f"def fetch_{x.name}(): return {x.name}", self.globals)
            self._bind(x)

    def _holder(self, x):
        """The dict or object that holds an input, and its key there."""
        if x.place == "closure":
            return self._cells[x.name], "cell_contents"
        holders = {"attribute": "config", "class attribute": "Settings", "item": "table"}
        if x.place in holders:
            return self.globals[holders[x.place]], x.name
        return self._arguments if x.place == "argument" else self.globals, x.name

    def value(self, x):
        holder, key = self._holder(x)
        return holder[key] if isinstance(holder, dict) else getattr(holder, key)

    def _bind(self, x):
        if x.view_of:
            base = next(other for other in self.inputs if other.name == x.view_of[0])
            value = eval(f"base{x.view_of[1]}", {"base": np.asarray(self.value(base))})
        elif x.is_array:
            value = _laid_out(random_elements(self._rng, x.kind, x.shape), x.layout)
        else:
            value = random_number(self._rng, x.kind)
        holder, key = self._holder(x)
        if isinstance(holder, dict):
            holder[key] = value
        else:
            setattr(holder, key, value)

    def change(self):
        """Between two calls: leaves an input, overwrites its elements, or binds its name anew."""
        for x in self.inputs:
            choice = self._rng.random()
            if choice < 0.35:
                self._bind(x)
            elif choice < 0.7 and x.is_array:
                array = self.value(x)
                array[...] = random_elements(self._rng, x.kind, array.shape)

    def arguments(self):
        return list(self._arguments.values())

    def function(self, code):
        closure = tuple(self._cells[name] for name in code.co_freevars)
        return types.FunctionType(code, self.globals, closure=closure)
