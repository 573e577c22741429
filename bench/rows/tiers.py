"""The tiers against one another and against loops compiled by g++, all called from C++."""

import ctypes
import dataclasses
import functools
import subprocess
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness import THREADS, Case, Result, random_array

ROOT = Path(__file__).resolve().parents[2]
CHEAP = "(a + b) * c - d"
HEAVY = "exp(a * b) / (exp(c) + d)"
# Without the last, g++ would not vectorise a select.
LOOP_FLAGS = ["-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
Shapes = Sequence[tuple[int, ...]]


@functools.cache
def library() -> Any:
    wide = ["-mprefer-vector-width=512"] if "avx512f" in Path("/proc/cpuinfo").read_text() else []
    archives = ["-Wl,--start-group", *ROOT.glob("build/libmind_*.a"), "-Wl,--end-group"]
    archives += ["-lz", "-l:libmbedcrypto.a", "-lm"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tiers.so"
        compiler = ["g++", "-std=c++20", "-shared", "-fPIC", *LOOP_FLAGS, *wide]
        files = [f"-I{ROOT / 'src'}", ROOT / "bench/tiers.cc", *archives, "-o", path]
        subprocess.run([*compiler, *map(str, files)], check=True)
        loaded = ctypes.CDLL(str(path))
    loaded.compile_model.restype = ctypes.c_void_p
    return loaded


class Work:
    """An expression in a, b, c and d, with one set of arrays for every way of running it."""

    def __init__(self, expression: str, shapes: Shapes, result: tuple[int, ...] = ()) -> None:
        named = zip("abcd", shapes, strict=False)
        parameters = ", ".join(f"{name}: Tensor<f32, {list(shape)}>" for name, shape in named)
        self.source = f"fn main({parameters}) {{ {expression} }}"
        self.arrays = [random_array(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        for array in self.arrays:
            abs(array).clip(0.1, 2, out=array)
        self.result = random_array(*(result or shapes[0]))
        addresses = [array.ctypes.data for array in (*self.arrays, self.result)]
        self.addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self.times = ctypes.c_int64(max(1, (1 << 21) // self.result.size))

    def in_tier(
        self, tier: int, fuses: bool = True, threads: int = THREADS, fast_math: bool = False
    ) -> "Way":
        runner = ctypes.c_void_p(
            library().compile_model(self.source.encode(), tier, fuses, threads, fast_math)
        )
        if not runner:
            raise RuntimeError(f"cannot compile {self.source}")
        weakref.finalize(self, library().free_model, runner)
        return Way(self, library().run_model, runner, self.addresses)

    def by_loop(self, name: str) -> "Way":
        return Way(self, getattr(library(), name), self.addresses, ctypes.c_int64(self.result.size))

    def measure(self, case: Case) -> Iterable[Result]:
        for result in case.run():
            times = self.times.value
            variants = {name: seconds / times for name, seconds in result.variants.items()}
            yield dataclasses.replace(
                result, ours=result.ours / times, peer=result.peer / times, variants=variants
            )


class Way:
    """All ways write to one array, so the first call, which is the one checked, gives a copy."""

    def __init__(self, work: Work, function: Any, *arguments: Any) -> None:
        self.result = work.result
        self.call = functools.partial(function, *arguments, work.times)
        self.is_first = True

    def __call__(self) -> Any:
        if not self.is_first:
            return self.call()
        self.is_first = False
        self.result[...] = 0
        self.call()
        return self.result.copy()


def against_compiled_loops() -> Iterable[Result]:
    chains = {
        CHEAP: {"g++": "cheap_loop"},
        HEAVY: {"g++, our exp": "heavy_loop", "g++, glibc's exp": "heavy_loop_with_libm"},
    }
    for expression, loops in chains.items():
        work = Work(expression, [(16384,)] * 4)
        peers = {label: work.by_loop(name) for label, name in loops.items()}
        ours = work.in_tier(2, threads=1)
        fast = functools.partial(work.in_tier, 2, threads=1, fast_math=True)
        yield from work.measure(Case(f"`{expression}` on 16K", ours, peers, fast_math=fast))


def against_lower_tiers() -> Iterable[Result]:
    square, heads, tall = (1024, 1024), (48, 128, 64), (16384, 256)
    works = (
        {
            f"`{expression}` on {label}": Work(expression, [(count,)] * 4)
            for expression in (CHEAP, HEAVY)
            for label, count in (("1K", 1024), ("16K", 16384), ("1M", 1 << 20))
        }
        | {
            "softmax on 1024²": Work("softmax(a)", [square]),
            "layer norm on 1024²": Work("layer_norm(a, b, c)", [square, (1024,), (1024,)]),
            "layer norm on 8192x1024": Work("layer_norm(a)", [(8192, 1024)]),
            "attention on 48x128x64": Work("attention(a, b, c)", [heads] * 3),
        }
        | {
            f"`{expression}` on 16384x64 by 64x256": Work(
                expression, [(16384, 64), (64, 256), tall], tall
            )
            for expression in ("gelu(a @ b)", "relu(a @ b + c)")
        }
    )
    for name, work in works.items():
        lower = {
            "unfused": work.in_tier(0, fuses=False),
            "tier 0": work.in_tier(0),
            "tier 1": work.in_tier(1),
        }
        case = Case(
            name, work.in_tier(2), lower, tolerance=0, reports_every_peer=True, has_variants=False
        )
        yield from work.measure(case)


ROWS = {"c-loops": against_compiled_loops, "tiers": against_lower_tiers}
