"""Checks one expression: its value, two gradients, jvp and vmap of it, and its bits from Python."""

import contextlib
import itertools
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass

import mindc
import numpy as np
from conftest import run_mind
from mindc import flow
from ops.references import assigned

DTYPES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "int64": "i64",
    "int32": "i32",
    "bool": "bool",
}
BATCH = 3


@dataclass(frozen=True)
class Arg:
    """How to make one argument."""

    shape: tuple
    draw: Callable


def real(*shape):
    return Arg(shape, lambda rng, size: rng.uniform(-2, 2, size))


def positive(*shape):
    return Arg(shape, lambda rng, size: rng.uniform(0.3, 2, size))


def ints(low, high, *shape):
    return Arg(shape, lambda rng, size: rng.integers(low, high, size))


def bools(*shape):
    return Arg(shape, lambda rng, size: rng.random(size) < 0.5)


@dataclass(frozen=True)
class Row:
    """An expression of a, b, c..., in which F is the float dtype, and NumPy's answer to it.

    Each case lists the arguments. A bare shape means `real` numbers. `python` is needed
    only where Python spells the call otherwise.
    """

    expression: str
    reference: Callable
    cases: list
    tolerance: float = 1e-12
    python: str = ""


def type_of(array, dtype=None):
    return f"Tensor<{dtype or DTYPES[array.dtype.name]}, {list(array.shape)}>"


def is_float(array):
    return array.dtype.kind == "f"


def same_bits(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def run_both_levels(source, inputs=None, *flags):
    """The results as a tuple, once --debug and --release have given the same bits."""
    debug, release = (run_mind(source, inputs, level, *flags) for level in ("--debug", "--release"))
    if not isinstance(debug, tuple):
        debug, release = (debug,), (release,)
    for position, (a, b) in enumerate(zip(debug, release, strict=True)):
        assert same_bits(a, b), f"result {position} differs between the levels:\n{source}"
    return release


def slope(function, point, *directions):
    """The mixed derivative along each of the directions, by extrapolated central differences."""

    def difference(step):
        total = 0.0
        for signs in itertools.product((1, -1), repeat=len(directions)):
            moved = dict(point)
            for sign, direction in zip(signs, directions, strict=True):
                for name, offset in direction.items():
                    moved[name] = moved[name] + sign * step * offset
            total += np.prod(signs) * function(moved)
        return total / (2 * step) ** len(directions)

    step = 1e-6 if len(directions) == 1 else 1e-4
    return (4 * difference(step / 2) - difference(step)) / 3


class Program:
    """Collects inputs, and results with a check for each, and runs them all at once."""

    def __init__(self):
        self.items, self.inputs, self.results = [], {}, []

    def expect(self, expression, result_type, check):
        self.results.append((expression, result_type, check))

    def run(self):
        expressions, types, checks = zip(*self.results, strict=True)
        params = ", ".join(f"{name}: {type_of(value)}" for name, value in self.inputs.items())
        body = ",\n".join(expressions)
        source = "\n".join(
            [*self.items, f"fn main({params}) -> ({', '.join(types)}) {{ ({body}) }}"]
        )
        for expression, check, result in zip(
            expressions, checks, run_both_levels(source, self.inputs), strict=True
        ):
            try:
                check(result)
            except AssertionError as error:
                raise AssertionError(f"{expression} is wrong in\n{source}\n{error}") from None


def close_to(expected, tolerance):
    def check(result):
        assert result.shape == expected.shape
        if is_float(expected):
            np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)

    return check


def along(direction, expected, tolerance):
    def check(gradient):
        assert gradient.shape == direction.shape
        np.testing.assert_allclose(
            np.sum(gradient * direction), expected, rtol=tolerance, atol=tolerance
        )

    return check


def halves_match(result):
    assert same_bits(result[0], result[1])


def define(name, row, args, result, dtype):
    def declared(array):
        return type_of(array, dtype if is_float(array) else None)

    params = ", ".join(f"{arg}: {declared(value)}" for arg, value in args.items())
    body = re.sub(r"\bF\b", dtype, row.expression)
    return f"fn {name}({params}) -> {declared(result)} {{ {body} }}"


def expect_values(program, row, args, result):
    program.items += [
        define("f", row, args, result, "f64"),
        define("single", row, args, result, "f32"),
    ]
    program.expect(f"f({', '.join(args)})", type_of(result), close_to(result, row.tolerance))
    narrowed = ", ".join(f"{name} as f32" if is_float(x) else name for name, x in args.items())
    single = type_of(result, "f32" if is_float(result) else None)
    program.expect(f"single({narrowed})", single, close_to(result, max(row.tolerance, 5e-5)))


def expect_gradients(program, row, args, result, rng):
    """Returns the expression of each first gradient."""
    floats = {name: x for name, x in args.items() if is_float(x)}
    weights = program.inputs["weights"] = np.asarray(rng.normal(size=result.shape))
    # The sine makes the cotangent vary, so that even a linear op's rule is differentiated again.
    loss = f"sum(weights * sin(0.5 * f({', '.join(args)})))"

    def reference(point):
        return np.sum(weights * np.sin(0.5 * row.reference(*point.values())))

    tolerance = max(1e-5, 10 * row.tolerance)
    course = {name: np.asarray(rng.normal(size=x.shape)) for name, x in floats.items()}
    program.inputs |= {f"along_{name}": offset for name, offset in course.items()}
    first = {name: f"grad(|{name}| {loss})({name})" for name in floats}
    first_along_course = " + ".join(f"sum({first[name]} * along_{name})" for name in floats)
    for name, x in floats.items():
        probe = np.asarray(rng.normal(size=x.shape))
        expected = np.asarray(slope(reference, args, {name: probe}))
        program.expect(first[name], type_of(x), along(probe, expected, tolerance))
        if not depends_on_data(row):
            program.inputs[f"probe_{name}"] = probe
            forward = f"jvp(|{name}| {loss})({name}, probe_{name}).1"
            program.expect(forward, "f64", close_to(expected, tolerance))
        second = f"grad(|{name}| {first_along_course})({name})"
        program.expect(
            second,
            type_of(x),
            along(probe, slope(reference, args, course, {name: probe}), tolerance),
        )
    return first


def expect_batches(program, args, expression, model):
    """Compares vmap with one call for each row, mapping each argument alone and then all."""
    for mapped in sorted({*((name,) for name in args), tuple(args)}):
        function = f"|{', '.join(mapped)}| {expression}"
        rows = ", ".join(
            f"({function})({', '.join(f'all_{name}[{row}]' for name in mapped)})"
            for row in range(BATCH)
        )
        batched = f"vmap({function})({', '.join(f'all_{name}' for name in mapped)})"
        both = np.empty((2, BATCH, *model.shape), model.dtype)
        program.expect(f"stack([{batched}, stack([{rows}])])", type_of(both), halves_match)


def depends_on_data(row):
    return re.match(r"nonzero|flatnonzero|argwhere|compress|unique|nms", row.expression)


def makers_of(case):
    return dict(zip("abcde", (x if isinstance(x, Arg) else real(*x) for x in case), strict=False))


def in_python(expression):
    """The spellings that differ between the languages for every op."""
    expression = re.sub(r"\)\.(\d)", r")[\1]", expression)
    return re.sub(r"^(.*) as (\w+)$", r"astype(\1, \2)", expression)


def check_python_bits(row, case, dtype):
    """`.mind`, Python at once and a Python kernel all give one result."""
    rng = np.random.default_rng(1)
    drawn = {name: np.asarray(arg.draw(rng, arg.shape)) for name, arg in makers_of(case).items()}
    args = {name: x.astype(dtype) if is_float(x) else x for name, x in drawn.items()}
    params = ", ".join(f"{name}: {type_of(x)}" for name, x in args.items())
    body = re.sub(r"\bF\b", DTYPES[dtype], row.expression)
    expected = np.asarray(mindc.compile(f"fn main({params}) {{ {body} }}")(**args))
    words = {"true": True, "false": False, "Same": "same", "Custom": list, "F": dtype}
    words |= {"INFINITY": np.inf, "assigned": assigned, "s_": np.s_}
    names = {**vars(flow), **words, **{short: long for long, short in DTYPES.items()}}
    function = eval(f"lambda {', '.join(args)}: {row.python or in_python(row.expression)}", names)
    symbolic = flow.kernel(function)
    with contextlib.suppress(mindc.Error, ValueError, IndexError):
        symbolic(*[flow.zeros([2 * n + 1 for n in x.shape], x.dtype) for x in args.values()])
    for way in (function, flow.kernel(function), symbolic):
        result = np.asarray(way(*map(flow.Bunch, args.values())))
        np.testing.assert_array_equal(result, expected, strict=True)
        assert same_bits(*(np.where(x != x, x.dtype.type(0), x) for x in (result, expected)))


def check_open_extents(row, case):
    """The op and its gradient, from a symbolic compilation and from a stored graph."""
    rng = np.random.default_rng(0)
    args = {name: np.asarray(arg.draw(rng, arg.shape)) for name, arg in makers_of(case).items()}
    body = "{ " + re.sub(r"\bF\b", "f64", row.expression) + " }"
    if args and is_float(args["a"]) and is_float(np.asarray(row.reference(*args.values()))):
        body = f"({body}, grad(|a| sum(square({body})))(a))"
    params = (
        f"{name}: Tensor<{DTYPES[x.dtype.name]}, [{', '.join('_' * x.ndim)}]>"
        for name, x in args.items()
    )
    source = f"fn main({', '.join(params)}) {{ {body} }}"
    expected = flow.tree_leaves(mindc.compile(source)(**args))
    model = mindc.compile(source)
    with contextlib.suppress(mindc.Error):
        model(*[np.zeros([2 * n + 1 for n in x.shape], x.dtype) for x in args.values()])
    for each in model, pickle.loads(pickle.dumps(model)):
        for a, b in zip(flow.tree_leaves(each(**args)), expected, strict=True):
            assert same_bits(np.asarray(a), np.asarray(b)), source


def check_case(row, case):
    rng = np.random.default_rng(0)
    makers = makers_of(case)
    args = {name: np.asarray(arg.draw(rng, arg.shape)) for name, arg in makers.items()}
    result = np.asarray(row.reference(*args.values()))

    program = Program()
    program.inputs |= args
    expect_values(program, row, args, result)
    can_map = not depends_on_data(row)
    if args and can_map:
        for name, arg in makers.items():
            program.inputs[f"all_{name}"] = arg.draw(rng, (BATCH, *arg.shape))
        expect_batches(program, args, f"f({', '.join(args)})", result)
    if is_float(result):
        for name, gradient in expect_gradients(program, row, args, result, rng).items():
            if can_map:
                expect_batches(program, args, gradient, args[name])
    program.run()
