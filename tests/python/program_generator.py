"""Writes random NumPy programs. Each statement is run as it is written, so that all are valid.

A statement whose result has the same bits in any correct implementation may feed later ones. One
that may round differently, or take another dtype, is only returned, with a bound on its error. So
no comparison or cast ever turns a rounding into a difference.
"""

import linecache
import random
import re
from typing import NamedTuple

import numpy as np
import program_results as results
from program_inputs import DTYPES, World, random_inputs, random_number, random_number_type

# In a template, a, b and c are the operands: A is an array, and B may be a number or a list too.
# Other fields are filled by the methods of `_Writer` that have their names.
_OPERAND = re.compile(r"\b[abc]\b")
_ARITHMETIC = ["+", "-", "*", "/"]
_OPERATORS = [*_ARITHMETIC, *_ARITHMETIC, "&", "|", "^", "<<", ">>"]
_COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
_UNARY = """negative positive abs fabs square sqrt floor ceil trunc rint isnan isinf
isfinite invert logical_not nan_to_num copy zeros_like ones_like tril triu round"""
_FUNCTIONS = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
arcsinh arccosh arctanh deg2rad rad2deg"""


class Form(NamedTuple):
    template: str
    operands: str
    bound: object = results.exact
    # Which of -0 and +0 it gives is not defined, so the program adds 0 to its result.
    has_either_zero: bool = False


def _forms(operands, *templates, **options):
    return [Form(template, operands, **options) for template in templates]


_FAMILIES = [
    _forms("AB", *[f"a {op} b" for op in _OPERATORS], *[f"b {op} a" for op in _OPERATORS]),
    _forms("AB", *[f"a {op} b" for op in _ARITHMETIC], "np.add(b, a)", "np.multiply.outer(a, b)")
    + _forms("AB", "np.outer(a, b)"),
    _forms("AB", *[f"a {op} b" for op in _COMPARISONS], "b < a", "b == a", "np.isclose(a, b)")
    + _forms("AB", "np.logical_and(a, b)", "np.logical_or(b, a)", "np.logical_xor(a, b)"),
    _forms("AB", "a // b", "b // a", bound=results.two_roundings)
    + _forms("AB", "a % b", "b % a", "np.fmod(a, b)", has_either_zero=True)
    + _forms("AB", "np.maximum(a, b)", "np.minimum(b, a)", has_either_zero=True)
    + _forms("AB", "np.clip(a, b, None)", "a.clip(max=b)", has_either_zero=True)
    + _forms("ABB", "np.clip(a, b, c)", has_either_zero=True),
    _forms("A", *[f"np.{name}(a)" for name in _UNARY.split()], "-a", "~a", "abs(a)")
    + _forms("A", "np.reciprocal(np.where(a == 0, True, a))")
    + _forms("A", "np.sign(a)", "np.round(a, 2)", "np.round(a // 2, -1)", has_either_zero=True),
    _forms("A", *[f"np.{name}(a)" for name in _FUNCTIONS.split()], bound=results.few_ulps)
    + _forms("AB", "a ** b", "b ** a", "np.power(a, b)", bound=results.few_ulps)
    + _forms("AB", "np.logaddexp(a, b)", "np.logaddexp(b, a)", bound=results.few_ulps_of_a_sum),
    _forms("A", "np.sum(a{axes})", "a.sum()", "np.mean(a{axes})", bound=results.summed)
    + _forms("A", "np.cumsum(a{axis})", "np.trace(a)", "np.add.reduce(a)", bound=results.summed)
    + _forms("A", "np.average(a{axis})", "np.linalg.norm(a, 1, -1)", bound=results.summed)
    + _forms("A", "np.prod(a{axes})", bound=results.multiplied)
    + _forms("A", "np.var(a{axes})", "a.var(ddof=1)", bound=results.variance)
    + _forms("A", "np.std(a{axes})", "np.linalg.norm(a{axis})", bound=results.root_of_variance)
    + _forms("AA", "np.average(a, weights=b)", bound=results.averaged),
    _forms("A", "np.max(a{axes})", "np.min(a{axes})", "np.sort(a{axis})", has_either_zero=True)
    + _forms("A", "np.any(a{axes})", "np.all(a{axes})", "np.argmax(a{axis})", "a.argmin()")
    + _forms("A", "np.count_nonzero(a{axis})", "np.argsort(a{axis}, kind='stable')"),
    _forms("AB", "np.dot(a, b)", "np.dot(b, a)", "np.inner(a, b)", bound=results.dotted)
    + _forms("AB", "a @ b", bound=results.summed)
    + _forms("AB", "np.vdot(a, b)", "np.tensordot(a, b, 1)", bound=results.summed)
    + _forms("AA", "a @ b.T", bound=results.summed)
    + _forms("AA", "np.einsum('...i,...i', a, b)", bound=results.contracted),
    _forms("BB", "np.where({array}, a, b)", "np.where({array} > 0, a, b)")
    + _forms("AB", "np.stack([a, b])", "np.concatenate([a, b]{axis})", "np.hstack([a, b])")
    + _forms("AB", "np.vstack([b, a])")
    + _forms("A", "np.full_like(a, 2.1)", "np.pad(a, 1, constant_values={small})"),
    _forms("A", "np.diff(a)", "np.roll(a, {small}{axis})", "np.tile(a, 2)", "np.diag(a).copy()")
    + _forms("A", "np.repeat(a, 2{axis})", "np.take(a, [0, -1]{axis})", "a.flatten()")
    + _forms("A", "a[[0, -1, 0]]", "a[np.argsort({array}, axis=None, kind='stable')]"),
]
_VIEWS = ["{array}{subscript}"] * 6 + ["{array}.T", "{array}.reshape(-1)", "{array}.ravel()"]
_VIEWS += ["np.flip({array}{axis})", "np.swapaxes({array}, 0, -1)", "np.squeeze({array})"]
_VIEWS += ["np.diagonal({array})", "np.einsum('ii->i', {filled})", "np.einsum('ij->ji', {array})"]
_VIEWS += ["{array}.astype(np.float64, copy=False)", "np.broadcast_to({array}, {shape})"]
_VIEWS += ["{array}", "np.expand_dims({array}, -1)", "{array}.reshape(1, -1)"]


class Program(NamedTuple):
    inputs: list
    text: str
    code: object
    # The same, but a result that may be rounded comes with its bound.
    reference: object
    returned: list


def _is_array(value):
    return isinstance(value, np.ndarray)


def _kind(value):
    return np.asarray(value).dtype.kind


class _Writer:
    def __init__(self, rng, inputs, world):
        self.rng = rng
        self.scope = {**world.globals, **{x.name: world.value(x) for x in inputs}}
        # The text of each value that later statements may use.
        self.values = [x.text for x in inputs]
        self.stored = [x.text for x in inputs if x.is_array and x.place in ("attribute", "item")]
        self.lines = []
        self.returned = []

    def __getitem__(self, field):
        return getattr(self, field)()

    def evaluate(self, text):
        return eval(text, self.scope)

    def pick(self, accepts):
        return self.rng.choice([text for text in self.values if accepts(self.evaluate(text))])

    def array(self):
        """Now and then it is a NumPy scalar, such as a sum."""
        takes_scalars = self.rng.random() < 0.2
        return self.pick(lambda x: _is_array(x) or (takes_scalars and isinstance(x, np.generic)))

    def number(self):
        numbers = [text for text in self.values if not _is_array(self.evaluate(text))]
        if numbers and self.rng.random() < 0.6:
            return self.rng.choice(numbers)
        value = random_number(self.rng, random_number_type(self.rng))
        if isinstance(value, np.generic):
            return f"np.{value.dtype.name}({value.item()!r})".replace("inf", "np.inf")
        return f"({value!r})"

    def operand(self):
        choice = self.rng.random()
        if choice < 0.08:
            kind = self.rng.choice([int, float, bool])
            length = (self.evaluate(self.array()).shape or (1,))[-1]
            return repr([random_number(self.rng, kind) for _ in range(min(length, 4) or 1)])
        return self.number() if choice < 0.5 else self.array()

    def small(self):
        return self.rng.choice(["-1", "1", "2"])

    def shape(self):
        return self.evaluate(self.array()).shape

    def dtype(self):
        return f"np.{self.rng.choice(DTYPES).name}"

    def axis(self):
        return self.rng.choice(["", ", axis=0", ", axis=-1", ", axis=1"])

    def axes(self):
        axes = self.rng.choice([self.axis(), self.axis(), ", axis=(0, -1)"])
        return axes + self.rng.choice(["", "", ", keepdims=True"])

    def subscript(self):
        items = ["0", "-1", "1", ":", "::-1", "1:", ":-1", "::2", "None", "..."]
        return f"[{', '.join(self.rng.choices(items, k=self.rng.choice([1, 1, 2])))}]"

    def define(self, expression, bounded=None):
        name = f"v{len(self.lines)}"
        if bounded is None:
            self.scope[name] = self.evaluate(expression)
            if np.asarray(self.scope[name]).dtype not in DTYPES or np.size(self.scope[name]) > 2000:
                raise ValueError(expression)
            self.values.append(name)
        self.lines.append((f"{name} = {expression}", f"{name} = {bounded or expression}"))
        self.returned.append(name)
        return name

    def execute(self, statement):
        exec(statement, self.scope)
        self.lines.append((statement, statement))

    def compute(self):
        form = self.rng.choice(self.rng.choice(_FAMILIES))
        texts = [self.array() if kind == "A" else self.operand() for kind in form.operands]
        operands = [self.evaluate(text) for text in texts]
        # A NumPy scalar times a list repeats the list.
        self.reject_if(
            list in map(type, operands)
            and "*" in form.template
            and not any(map(_is_array, operands))
        )
        names = "abc"[: len(texts)]
        body = form.template.format_map(self)
        function = f"lambda {', '.join(names)}: {body}"
        result = self.evaluate(function)(*operands)
        # `clip` drops an integer bound beyond an integer array's range, but not a float32 one's.
        is_clip = "clip" in form.template and int in map(type, operands)
        self.reject_if(is_clip and len(operands) == 3 and results.other_dtypes(operands, result))
        expression = _OPERAND.sub(lambda match: texts[names.index(match[0])], body)
        if _kind(result) != "f":
            if list in map(type, operands) and results.other_dtypes(operands, np.float64(0)):
                # A list beside float32 is rounded to it, which may decide a comparison.
                self.reject_if(any(_kind(x) == "f" and type(x) is not list for x in operands))
            self.define(expression)
        elif form.bound is results.exact and not results.other_dtypes(operands, result):
            self.define(f"({expression}) + 0" if form.has_either_zero else expression)
        else:
            self.define(
                expression, f"expect({form.bound.__name__}, {function}, {', '.join(texts)})"
            )

    def reject_if(self, condition):
        if condition:
            raise ValueError("the statement is not usable")

    def view(self):
        self.define(self.rng.choice(_VIEWS).format_map(self))

    def convert(self):
        x, dtype = self.array(), self.dtype()
        if _kind(self.evaluate(x)) == "f" and "int" in dtype:
            # Out of range, the result is undefined in C and so in NumPy.
            x = f"np.clip(np.nan_to_num({x}), {0 if 'uint' in dtype else -100}, 100)"
        self.define(f"{x}.astype({dtype})")

    def combine_numbers(self):
        op = self.rng.choice([*_ARITHMETIC, "<", "==", "//"])
        operands = [self.number(), self.number()]
        values = [self.evaluate(text) for text in operands]
        result = self.evaluate(f" {op} ".join(operands))
        self.reject_if(
            results.other_dtypes(values, result) or (op == "//" and _kind(result) == "f")
        )
        self.define(f" {op} ".join(operands))

    def meet_float64(self):
        """Python floats must keep their precision on the way to float64 data."""
        mask = self.rng.choice(["({array} > 0)"] * 2 + ["{narrow}"]).format_map(self)
        first, second = (random_number(self.rng, float) for _ in range(2))
        default = self.rng.choice(
            [f"{mask} * {first}", f"np.where({mask}, {first}, {second})", f"{mask} / 255 - {first}"]
        )
        wide = self.pick(lambda x: _is_array(x) and x.itemsize >= (8 if x.dtype.kind == "f" else 4))
        if self.rng.random() < 0.3:
            name = f"t{len(self.lines)}"
            self.execute(f"{name} = {default}")
            self.execute(f"{name}{self.subscript()} {self.rng.choice(['=', '*='])} {second}")
            default = name
        self.define(f"({default}){self.rng.choice(['', '.T'])} {self.rng.choice('+-*')} {wide}")

    def filled(self):
        """NumPy's `einsum` does not check that an empty matrix is square."""
        return self.pick(lambda x: _is_array(x) and x.size)

    def narrow(self):
        return self.pick(lambda x: _is_array(x) and x.dtype.kind != "f" and x.itemsize <= 2)

    def write(self):
        target, source = self.array(), self.operand()
        if self.rng.random() < 0.6 or target.endswith(")"):
            target += self.rng.choice([self.subscript()] * 4 + [self.subscript() * 2, "[[0, -1]]"])
        old, new = self.evaluate(target), self.evaluate(source)
        self.reject_if(type(new) is list and not _is_array(old))
        op = (
            self.rng.choice(["", "", *_OPERATORS]) if target[-1] == "]" else self.rng.choice("+-*/")
        )
        if op:
            result = self.evaluate(f"{target} {op} {source}")
            self.reject_if(results.other_dtypes([old, new], result))
            new = result
        self.reject_if(_kind(new) == "f" and _kind(old) in "iu")
        # A number from outside cannot be changed in place.
        self.reject_if(target[0] not in "vt" and not _is_array(old) and target in self.values)
        self.reject_if(not op and target in self.values)
        if target[0] == "x" and target in self.values:
            target = self.define(target)
        self.execute(f"{target} {op}= {source}")

    def write_by_call(self):
        target = self.pick(_is_array)
        x, number = self.evaluate(target), self.number()
        self.reject_if(_kind(self.evaluate(number)) == "f" and x.dtype.kind in "iu")
        other = self.array()
        self.reject_if(results.other_dtypes([x, self.evaluate(other)], x * self.evaluate(other)))
        forms = [f"{target}.fill({number})", f"np.multiply({target}, {other}, out={target})"]
        forms += [f"np.negative({other}, out={target})"]
        if np.size(self.evaluate(other)):
            forms += [f"{target}[{other} > 0] = {number}"]
        self.execute(self.rng.choice(forms + [f"{target}.sort()"] * (x.dtype.kind != "f")))

    def store(self):
        """Binds an attribute or an item outside the function to a new array."""
        target, source = self.rng.choice(self.stored), self.operand()
        old, other = self.evaluate(target), self.evaluate(source)
        new = old + other
        self.reject_if(results.other_dtypes([old, other], new) or not _is_array(new))
        self.reject_if((new.dtype, new.shape) != (old.dtype, old.shape))
        # A kernel's results are in C's order, which decides what a later call's reshape shares.
        self.reject_if(not new.flags.c_contiguous)
        self.execute(f"{target} = {target} + {source}")

    def write_statement(self):
        kinds = [self.compute] * 14 + [self.view] * 3 + [self.write] * 4 + [self.write_by_call]
        kinds += [self.store] * 2 * bool(self.stored)
        kind = self.rng.choice([*kinds, self.convert, self.combine_numbers, self.meet_float64])
        for _ in range(4):
            try:
                return kind()
            except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError):
                continue


def _compiled(name, inputs, lines):
    """The code of a function, whose free variables are the inputs that live in a closure."""
    arguments, cells = ([x.name for x in inputs if x.place == at] for at in ("argument", "closure"))
    text = f"def outer({', '.join(cells)}):\n  def program({', '.join(arguments)}):\n"
    text += "".join(f"    {line}\n" for line in lines) + "  return program\n"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    scope = {}
    exec(compile(text, name, "exec"), scope)
    return text, scope["outer"](*cells).__code__


def generate(seed):
    rng = random.Random(seed)
    inputs = random_inputs(rng)
    writer = _Writer(rng, inputs, World(inputs, seed))
    length = rng.randint(3, 9)
    while len(writer.lines) < length or not writer.returned:
        writer.write_statement()
    last = f"return {', '.join(writer.returned)},"
    plain, bounded = zip(*writer.lines, (last, last), strict=True)
    text, code = _compiled("<program>", inputs, plain)
    return Program(
        inputs, text, code, _compiled("<reference>", inputs, bounded)[1], writer.returned
    )
