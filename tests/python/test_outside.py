"""A kernel follows what it reads outside its arguments. The plain function is the reference."""

import cProfile
import dataclasses
import gc
import importlib
import itertools
import logging
import math
import sys
import threading
import types
import weakref

import mindc
import numpy as np
import pytest
from array_checks import close, normal, same
from conftest import slow
from mindc import flow, nn

X = normal(3)
SCRIPTS_USE = (
    "argparse collections contextvars copy dataclasses datetime enum functools itertools logging"
    " math operator os pickle pprint random sys threading time types weakref"
)


def module_of(source):
    """Runs a script of its own, so that each test has its own globals."""
    module = types.ModuleType("script")
    vars(module).update(np=np, flow=flow, nn=nn, normal=normal, X=X)
    vars(module).update({name: importlib.import_module(name) for name in SCRIPTS_USE.split()})
    exec(compile(source, "script.py", "exec"), vars(module))
    return module


# A script that defines f(x), and a statement that changes its result. n counts up from 2.
CHANGES = {
    "global": ("k = 1.0\ndef f(x): return x * k", "k = n"),
    "callee": ("k = 1\ndef g(): return k\ndef f(x): return x * g()", "k = n"),
    "redefined": ("def g(x): return x\nf = lambda x: g(x)", "g = lambda x, n=n: x * n"),
    "code": (
        "def g(x): return x\nf = lambda x: g(x)",
        "g.__code__ = eval(f'lambda x: x*{n}').__code__",
    ),
    "shadowed builtin": ("f = lambda x: abs(x)", "abs = lambda x, n=n: x + n"),
    "closure": (
        "def make():\n k = 1\n def put(v):\n  nonlocal k\n  k = v\n"
        " return (lambda x: sum([x * k for _ in 'ab'])), put\nf, put = make()",
        "put(n)",
    ),
    "default": ("def f(x, w=np.ones(3, 'f')): return x * (w * 2)", "f.__defaults__[0][1] = n"),
    "keyword default": ("def f(x, *, k=1): return x * k", "f.__kwdefaults__['k'] = n"),
    "function attribute": ("def f(x): return x * getattr(f, 'k', 1)", "f.k = n"),
    "module": ("m = types.ModuleType('m'); m.k = 1\nf = lambda x: x * m.k", "m.k = n"),
    "class": ("class A: k = 1\nclass B(A): pass\nb = B()\nf = lambda x: x * b.k", "A.k = n"),
    "subclass": ("class A: k = 1\nclass B(A): pass\nb = B()\nf = lambda x: x * b.k", "B.k = n"),
    "instance": ("class A: k = 1\na = A()\nf = lambda x: x * a.k", "a.k = n"),
    "new class": (
        "class A: k = 1\na = A()\nf = lambda x: x * a.k",
        "a.__class__ = type('B', (), {'k': n})",
    ),
    "property": (
        "class A:\n _k = 1\n @property\n def k(self): return self._k + 1\n"
        "a = A()\nf = lambda x: x * a.k",
        "a._k = n",
    ),
    "slot": ("class A: __slots__ = 'k',\na = A(); a.k = 1\nf = lambda x: x * a.k", "a.k = n"),
    "operator": (
        "class A:\n def __rmul__(self, x): return x\n __array_ufunc__ = None\n"
        "a = A()\nf = lambda x: x * (1 * a)",
        "A.__rmul__ = lambda self, x, n=n: n",
    ),
    "namespace": ("c = argparse.Namespace(k=1)\nf = lambda x: x * c.k", "c.k = n"),
    "new namespace": (
        "c = types.SimpleNamespace(k=1)\nf = lambda x: x * c.k",
        "c = types.SimpleNamespace(k=n)",
    ),
    "attribute dict": (
        "class D(dict): __getattr__ = dict.__getitem__\nc = D(a=D(k=1))\nf = lambda x: x * c.a.k",
        "c['a']['k'] = n",
    ),
    "computed name": (
        "c = types.SimpleNamespace(k0=1)\nget = lambda: c\n"
        "f = lambda x: x * getattr(get(), f'k{0 * len(x)}')",
        "c.k0 = n",
    ),
    "attrgetter": (
        "c = types.SimpleNamespace(k=1)\ng = operator.attrgetter('k')\nf = lambda x: x * g(c)",
        "c.k = n",
    ),
    "globals()": ("k = 1\nf = lambda x: x * globals()['k'.lower()]", "k = n"),
    "asdict": (
        "C = dataclasses.make_dataclass('C', ['k'])\nc = C(1)\n"
        "f = lambda x: x * sum(dataclasses.asdict(c).values())",
        "c.k = n",
    ),
    "tree": (
        "C = dataclasses.make_dataclass('C', ['w'])\nc = C(np.ones(3, 'f'))\n"
        "f = lambda x: x * flow.tree_leaves(c)[0]",
        "c.w[0] = n",
    ),
    "copy": (
        "c = types.SimpleNamespace(w=np.ones(3, 'f'))\ndef g(c): return c.w\n"
        "f = lambda x: x * g(copy.copy(c))",
        "c.w[0] = n",
    ),
    "enum": (
        "M = enum.Enum('M', 'A B')\nm = M.A\nf = lambda x: x if m is M.A else -x",
        "m = M.A if n % 2 else M.B",
    ),
    "list": (
        "fs = [abs]\ndef f(x):\n for g in fs: x = g(x)\n return x",
        "fs.append(lambda x: x+1)",
    ),
    "long list": ("ks = [1.0] * 500\nf = lambda x: x * sum(ks)", "ks[77] = n"),
    "length": ("d = [[1]]\nf = lambda x: x * len(d)", "d.append(n)"),
    "length's name": ("d = [1]\nf = lambda x: x * len(d) * d[0]", "d[0] = n"),
    "table": ("d = [(i, 'a') for i in range(99)]\nf = lambda x: x * d[5][0]", "d[5] = (n, 'b')"),
    "metaclass": (
        "class M(type): k = 1\nclass A(metaclass=M): pass\nf = lambda x: x * A.k",
        "M.k = n",
    ),
    "caught error": (
        "w = np.ones(3)\ndef f(x):\n try: return x * np.linalg.det(np.diag(w))\n"
        " except Exception: return x",
        "w[0] = n",
    ),
    "dict": ("d = {'a': 1}\nf = lambda x: x * sum(d.values())", "d[n] = 1"),
    "order": (
        "d = collections.OrderedDict(a=1, b=2)\nf = lambda x: x * next(iter(d.values()))",
        "d.move_to_end(next(iter(d)))",
    ),
    "set": ("s = {1}\nf = lambda x: x * len(s)", "s.add(n)"),
    "deque": ("q = collections.deque([1], 2)\nf = lambda x: x * sum(q)", "q.append(n)"),
    "chain map": (
        "d = {'k': 1}\nc = collections.ChainMap(d)\nf = lambda x: x * c['k']",
        "d['k'] = n",
    ),
    "proxy": (
        "d = {'k': 1}\nc = types.MappingProxyType(d)\nf = lambda x: x * c['k']",
        "d['k'] = n",
    ),
    "bound method": ("d = {'k': 1}\nget = d.get\nf = lambda x: x * get('k')", "d['k'] = n"),
    "bytes": ("b = bytearray([1])\nf = lambda x: x * b[0]", "b[0] = n"),
    "environ": ("f = lambda x: x * int(os.environ.get('GAIN', 1))", "os.environ['GAIN'] = str(n)"),
    "getenv": ("f = lambda x: x * int(os.getenv('GAIN', 1))", "os.environ['GAIN'] = str(n)"),
    "logger": ("log = logging.Logger('a')\nf = lambda x: x * (1 + log.level)", "log.level = n"),
    "context": (
        "v = contextvars.ContextVar('v', default=1)\nf = lambda x: x * v.get()",
        "v.set(n)",
    ),
    "local": ("t = threading.local(); t.k = 1\nf = lambda x: x * t.k", "t.k = n"),
    "weak": ("class A: k = 1\na = A(); r = weakref.ref(a)\nf = lambda x: x * r().k", "a.k = n"),
    "cached": (
        "@functools.lru_cache\ndef get(): return types.SimpleNamespace(k=1)\n"
        "f = lambda x: x * get().k",
        "get().k = n",
    ),
    "import": (
        "m = sys.modules['gains'] = types.ModuleType('gains'); m.k = 1\n"
        "def f(x):\n from gains import k\n return x * k",
        "m.k = n",
    ),
    "partial": (
        "w = np.ones(3, 'f')\nf = functools.partial(lambda a, x, b: x * a.T + b * 2, w, b=w)",
        "w[1] = n",
    ),
    "kernel": ("k = 1\ng = flow.kernel(lambda x: x * k)\nf = lambda x: g(x) + 1", "k = n"),
    "grad": ("k = 1\nf = flow.grad(lambda x: (x * x).sum() * k)", "k = n"),
    "scan": ("k = 1\nf = lambda x: flow.scan(lambda c, v: (c, v * k), 0, x)[1]", "k = n"),
    "bunch": ("w = flow.ones(3)\nf = lambda x: x * w", "w = flow.full(3, n)"),
    "bunch's value": ("w = flow.ones(())\nf = lambda x: x * math.sqrt(w)", "w.fill(n)"),
    "bunch's memory": ("w = flow.ones(3)\nf = lambda x: x * np.asarray(w).sum()", "w[0] = n"),
    "array's shape": ("w = np.ones(1)\nf = lambda x: x * w.sum()", "w = np.ones(n)"),
    "mask": ("m = np.ones(3, bool)\nf = lambda x: x[m].sum()", "m[:] = np.arange(3) == n % 3"),
    "inverse": ("a = np.eye(3)\nf = lambda x: x @ np.linalg.pinv(a)", "a[0, 1] = n"),
    "strided": ("a = np.ones(6)[::2]\nf = lambda x: x * np.asarray(a)", "a[1] = n"),
    "complex": ("a = np.ones(3, complex)\nf = lambda x: x * abs(a)", "a[1] = n * 1j"),
    "branch": ("a = np.ones(1)\nf = lambda x: x if a[0] % 2 else -x", "a[0] = n"),
    "scalar": ("k = np.float32(1)\nf = lambda x: x * k", "k = np.float32(n)"),
    "lazy": ("a = np.ones(3, 'f')\ny = flow.lazy(a) * 2\nf = lambda x: x * y", "a[0] = n"),
    "equal namespace": (
        "c = types.SimpleNamespace(k=2)\nall = [types.SimpleNamespace(k=i) for i in range(9)]\n"
        "f = lambda x: x * all.index(c)",
        "c.k = n + 1",
    ),
    "namespace's text": (
        "c = {'a': types.SimpleNamespace(k=1)}\nf = lambda x: x * len(f'{c}')",
        "c['a'].k = 10**n",
    ),
    "subclass's text": (
        "class C(types.SimpleNamespace): pass\nc = C(k=1)\nf = lambda x: x * len(repr(c))",
        "c.k = 10**n",
    ),
    "pformat": (
        "c = types.SimpleNamespace(k=1)\nf = lambda x: x * len(pprint.pformat(c))",
        "c.k = 10**n",
    ),
    "pickle": (
        "c = argparse.Namespace(k='')\nf = lambda x: x * len(pickle.dumps(c))",
        "c.k += 'a'",
    ),
    "format": ("class A: k = 1\na = A()\nf = lambda x: x * int('{0.k:d}'.format(a))", "A.k = n"),
    "getattr's alias": (
        "c = argparse.Namespace(k=1)\nget = getattr\nf = lambda x: x * get(c, 'k')",
        "c.k = n",
    ),
    "array's text": ("w = np.ones(1, int)\nf = lambda x: x * len(str(w * 2))", "w[0] = 10**n"),
    "element's text": ("w = np.ones(1)\nf = lambda x: x * float(f'{w[0]:.1f}')", "w[0] = n"),
    "same int": ("k, ONE = 0, 1\nf = lambda x: x if k is ONE else -x", "k = 1 - k"),
    "same enum": (
        "M = enum.IntEnum('M', 'A B')\nm = M.A\nf = lambda x: x if m is M.A else -x",
        "m = M.A if n % 2 else M.B",
    ),
    "wide int": ("k = 2**63\nf = lambda x: x * ((k + k) // 2**62 + k % 9)", "k += 1"),
    "zero divisor": (
        "k = 0.0\ndef f(x):\n try: return x * (1 / (k - 4))\n except ArithmeticError: return x*0",
        "k = n * 1.0",
    ),
    "tie": (
        "a, b = [1], [1]\nf = lambda x: x if a is b else -x",
        "a = [1]; b = [1] if n % 2 else a",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_outside_is_seen(name, monkeypatch):
    monkeypatch.setenv("GAIN", "1")
    monkeypatch.setitem(sys.modules, "gains", None)
    check_changes(*CHANGES[name])


def check_changes(source, change):
    script = module_of(source)
    compiled = flow.kernel(script.f)
    results = []
    for script.n in range(2, 7):
        for _ in range(3):
            got = compiled(X)
        results.append(np.asarray(script.f(X)).tobytes())
        close(got, np.asarray(script.f(X), got.dtype))
        exec(change, vars(script))
    assert all(a != b for a, b in itertools.pairwise(results))


def traces_of(compiled, calls):
    """How many different traces serve the calls, which run one by one."""
    entries = [compiled._entries()[0] for _ in calls]
    return len(set(map(id, entries)))


@pytest.mark.parametrize(
    ("source", "change", "most"),
    [
        ("w = normal(3, 3)\nf = lambda x: x @ w.T + w[0] * (w * 2).sum()", "w += 1", 1),
        ("w = normal(3, 3)\nf = lambda x: x @ w", "w = w + 1", 1),
        ("p = [(normal(3), 1)]\nf = lambda x: x * p[0][0].T", "p = [(p[0][0] + 1, 1)]", 2),
        ("m, w = X > 0, normal(3)\nf = lambda x: (x * w)[m]", "w += 1", 1),
        ("w = normal(3)\nf = lambda x: np.array(x) * np.asarray(w, float)", "w += 1", 1),
        ("d = [[1]]\nf = lambda x: x * len(d)", "d[0] = []", 1),
        ("k = 1.0\nf = lambda x: x * (1 - k)", "k *= 0.9", 2),
        ("k = np.float32(1)\nf = lambda x: x * k", "k = k / 2", 2),
        ("p = {'w': flow.ones(3)}\nf = lambda x: x * p['w']", "p = {'w': p['w'] + 1}", 2),
        ("s = {'k': 2, 'log': []}\nf = lambda x: x * s['k']", "s['log'].append(1)", 1),
        ("s = argparse.Namespace(k=2, t='')\nf = lambda x: x * s.k", "s.t += 'a'", 1),
        (
            "s = types.SimpleNamespace(k=2, t='')\nf = lambda x: print(s) or x * s.k",
            "s.t += 'a'",
            1,
        ),
        ("w = normal(3)\nf = lambda x: print(f'{w}') or x * w", "w += 1", 1),
        ("k = 1.0\nf = lambda x: x * (1 / (1 + k))", "k *= 0.9", 2),
        ("on = True\nf = lambda x: x if on else -x", "on = not on", 2),
        ("f = nn.Dropout(0); f.log = []", "f.log.append(1.0)", 1),
    ],
)
def test_what_changes_in_every_call_is_not_traced_every_time(source, change, most):
    script = module_of(source)
    compiled = flow.kernel(script.f)

    def calls():
        for _ in range(8):
            close(compiled(X), script.f(X))
            yield
            exec(change, vars(script))

    assert traces_of(compiled, calls()) <= most


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_schedule_is_not_traced_for_every_step(is_argument):
    step = 0

    def scheduled(x, t):
        rate = min(1, t / 20) * 0.9**t * math.cos(t) * np.exp(-t / 9) * abs(3 - t * t) / (41 - t)
        return x * rate + x ** (t // 30) + (x[t % 3] if t % 2 else round(t / 7))

    compiled = flow.kernel(scheduled if is_argument else lambda x, t: scheduled(x, step))

    def calls():
        nonlocal step
        for step in range(41):
            yield close(compiled(X, step if is_argument else None), scheduled(X, step))

    assert traces_of(compiled, calls()) <= 9


def test_a_derived_number_that_fails_raises_as_in_python():
    compiled = flow.kernel(lambda x, n: x * (12 // n))
    for n in (1, 2, 3, 4):
        same(compiled(X, n), X * (12 // n))
    with pytest.raises(ZeroDivisionError):
        compiled(X, 0)


def test_questions_about_types_get_the_plain_answers():
    weights, rate = normal(3), 1.0

    def function(x):
        values = (x, x * 2, weights, weights.T * 2, weights[0], rate, type(x))
        answers = [(isinstance(v, np.ndarray), type(v) is float, np.isscalar(v)) for v in values]
        return answers, isinstance(x, flow.Bunch), type(type(x)) is type, isinstance(int, type)

    compiled = flow.kernel(function)
    for x in (X, flow.Bunch(X), X):
        rate += 1
        assert compiled(x) == function(x)


def test_object_arguments_are_read_as_they_are_now():
    @dataclasses.dataclass
    class Derived:
        k: float

        def __post_init__(self):
            self.k *= 1
            self.twice = 2 * self.k

    class Equal:
        twice = 2.0

        def __eq__(self, other):
            return True

        def __hash__(self):
            return 0

    scaled = flow.kernel(lambda x, settings: x * settings.twice)
    for settings in (Derived(1.0), Equal(), Equal(), types.SimpleNamespace(twice=2.0)):
        same(scaled(X, settings), X * 2)
        settings.twice = 4.0
        same(scaled(X, settings=settings), X * 4)
        same(scaled(X, settings), X * 4)


def test_layers_and_modes_are_followed():
    net = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5))
    captured, passed = flow.kernel(lambda x: net(x)), flow.kernel(lambda net, x: net(x))
    captured(X), passed(net, X)
    for change in (net.eval, lambda: setattr(net, "layers", (*net.layers, nn.Linear(3, 2)))):
        change()
        close(captured(X), net(X))
        close(passed(net, X), net(X))


@slow
@pytest.mark.parametrize(
    ("tensor", "expression", "change"),
    [
        ("torch.ones(3)", "(w * 2).numpy()", "w.numpy()[0] = n"),
        ("torch.ones(3)", "flow.asarray(w)", "w.data = torch.full([3], n * 1.0)"),
        ("torch.ones(3)", "w.sum().item()", "w = w + 1"),
        ("torch.ones(3, dtype=torch.bfloat16)", "w.float().numpy()", "w[0] = n"),
        ("torch.ones(3, dtype=torch.complex64).conj()", "w.abs().numpy()", "w.mul_(2)"),
        ("torch.ones(3).to_sparse()", "w.to_dense().numpy()", "w.mul_(2)"),
        ("torch.ones(3)", "w.requires_grad", "w.requires_grad_(n % 2 == 0)"),
        (
            "torch.ones(3, requires_grad=True)",
            "(0 if w.grad is None else w.grad.numpy())",
            "w.sum().backward()",
        ),
        (
            "torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Dropout()).eval()",
            "w(torch.ones(3)).detach().numpy()",
            "w[0].weight.data[0, 0] = n",
        ),
    ],
)
def test_a_torch_tensor_is_followed(tensor, expression, change):
    pytest.importorskip("torch")
    check_changes(f"import torch\nw = {tensor}\nf = lambda x: x * {expression}", change)


@slow
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("torch.randn(3)", "random"),
        ("torch.ones(3).exponential_()", "random"),
        ("torch.nn.functional.dropout(w)", "random"),
        ("flow.asarray(w)[1:] = x[1:]", "`w` is changed"),
    ],
)
def test_what_torch_cannot_repeat_names_the_line(statement, cause):
    pytest.importorskip("torch")
    script = module_of(f"import torch\nw = torch.ones(3)\ndef f(x): {statement}")
    with pytest.raises(mindc.TracingError, match=f"script.py:3: .*{cause}"):
        flow.kernel(script.f)(X)


@pytest.mark.parametrize(
    "expression",
    [
        "np.random.rand()",
        "generator.normal()",
        "draw()",
        "np.random.default_rng().normal()",
        "np.random.RandomState().rand()",
        "random.random()",
        "random.choice([1, 2])",
        "random.Random().random()",
        "time.perf_counter()",
        "datetime.datetime.now().second",
        "next(counter)",
        "sum(itertools.islice(counter, 2))",
        "len(open(os.devnull).read())",
        "len(os.listdir())",
        "caught()",
    ],
)
def test_what_cannot_be_followed_names_the_line(expression):
    script = module_of(
        f"def g(): return {expression}\nf = lambda x: x * g()\n"
        "generator, counter = np.random.default_rng(0), itertools.count()\n"
        "draw = generator.normal\n"
        "def caught():\n try: return time.time()\n except Exception: return 0"
    )
    before = dict(vars(script))
    with pytest.raises(
        mindc.TracingError, match=rf"script.py:{6 if 'caught' in expression else 1}:"
    ):
        flow.kernel(script.f)(X)
    assert all(vars(script)[name] is value for name, value in before.items())


def test_seeded_draws_and_reports_are_allowed(capsys, caplog):
    def function(x):
        print("tracing")
        logging.getLogger("kernel").warning("tracing")
        return x * np.random.default_rng(1).normal() + np.random.RandomState(2).rand()

    compiled = flow.kernel(function)
    assert traces_of(compiled, (close(compiled(X), function(X)) for _ in range(3))) == 1
    assert "tracing" in capsys.readouterr().out and "tracing" in caplog.text


def test_a_gradient_outside_a_kernel_may_draw_but_a_loop_body_may_not():
    generator = np.random.default_rng(0)
    noise = flow.grad(lambda x: (x * generator.random(3, np.float32)).sum())
    same(np.stack([noise(X), noise(X)]), np.random.default_rng(0).random((2, 3), np.float32))
    with pytest.raises(mindc.TracingError, match="random"):
        flow.scan(lambda c, v: (c + generator.random(), None), 0.0, X)
    with pytest.raises(mindc.TracingError, match="random"):
        flow.vmap(lambda v: v + generator.random())(X)


def test_the_users_own_error_is_the_one_raised():
    mask, total = X > 0, np.zeros(3, np.float32)

    def function(x):
        total[:] = x
        return x[mask] + flow.ones(7)[: 1 // 0]

    with pytest.raises(ZeroDivisionError):
        flow.kernel(function)(X)
    assert not total.any()


def test_each_call_returns_objects_of_its_own():
    settings = types.SimpleNamespace()
    compiled = flow.kernel(lambda x: (types.SimpleNamespace(y=x * 2, notes=[]), {1}, settings))
    first, second = compiled(X), compiled(X + 1)
    first[0].notes.append(1), first[1].add(2)
    same(first[0].y, X * 2)
    same(second[0].y, (X + 1) * 2)
    assert (second[0].notes, second[1]) == ([], {1}) and second[2] is settings


def test_an_object_and_its_kernel_are_freed():
    class Holder:
        def __init__(self):
            self.total = flow.zeros(3)
            self.add = flow.kernel(self._add)

        def _add(self, x):
            self.total = self.total + x

    holder = Holder()
    holder.add(X)
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_other_threads_keep_their_arrays_while_one_traces():
    weights, seen = normal(3), []
    is_tracing, has_read = threading.Lock(), threading.Lock()

    def other():
        with is_tracing:
            seen.append(np.asarray(weights * 2))
        has_read.release()

    def function(x):
        is_tracing.release()
        has_read.acquire(timeout=60)
        return x * weights

    is_tracing.acquire(), has_read.acquire()
    thread = threading.Thread(target=other)
    thread.start()
    same(flow.kernel(function)(X), X * weights)
    thread.join()
    same(seen[0], weights * 2)


def test_debuggers_and_profilers_keep_working():
    script = module_of("k = 1\ndef f(x): return x * k")
    compiled, lines, results = flow.kernel(script.f), [], []

    def debugger(frame, event, argument):
        lines.append(frame.f_code.co_name)
        if frame.f_code.co_name == "stop":
            results.append(flow.kernel(script.f))
            results[0](X)

    def stop():
        pass

    earlier = sys.gettrace()
    with cProfile.Profile() as profiler:
        sys.settrace(debugger)
        try:
            compiled(X)
            stop()
        finally:
            sys.settrace(earlier)
    script.k = 2
    same(compiled(X), X * 2)
    same(results[0](X), X * 2)
    assert "f" in lines and script.f.__code__ in [entry.code for entry in profiler.getstats()]
