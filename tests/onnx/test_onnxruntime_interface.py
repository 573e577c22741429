"""mindc.onnxruntime does what the real package does."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import mindc.onnxruntime
import numpy as np
import onnxruntime
import pytest
from conftest import execute
from onnx_building import assert_alike, declare, ints, model, node, normal

from onnx import helper

FEED = {"x": normal(3, 4), "i": ints(2, 0)}


@pytest.fixture
def path(tmp_path):
    nodes = [
        node("MatMul", "x w", "product"),
        node("Gather", "product i", "rows"),
        node("Greater", "x zero", "signs"),
    ]
    inputs = {"x": ("f4", ["batch", 4]), "w": normal(4, 2), "i": ("i8", [None])}
    proto = model(
        nodes,
        inputs,
        "",
        {"w": normal(4, 2), "zero": np.float32(0)},
        producer_name="tests",
        doc_string="é",
        model_version=3,
    )
    proto.graph.output.extend(
        [declare("rows", ("f4", [None, 2])), declare("signs", ("?", ["batch", 4]))]
    )
    helper.set_model_props(proto, {"names": "{0: 'cat'}", "": "\n"})
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    return tmp_path / "model.onnx"


def bound(ort, path):
    session = ort.InferenceSession(path)
    binding, target = session.io_binding(), np.zeros((2, 2), "f4")
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(FEED["x"]))
    binding.bind_input("i", "cpu", 0, np.int64, [2], FEED["i"].ctypes.data)
    binding.bind_output("signs")
    binding.bind_output("rows", "cpu", 0, np.float32, [2, 2], target.ctypes.data)
    session.run_with_iobinding(binding)
    return [target, *binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy()]


def with_options(ort, path):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = 2, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 3)
    options.add_free_dimension_override_by_name("absent", 3)
    session = ort.InferenceSession(
        str(path), sess_options=options, providers=[("CPUExecutionProvider", {})]
    )
    return session.run(None, FEED, ort.RunOptions())


def later(ort, path):
    options, results, is_done = ort.SessionOptions(), [], threading.Event()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(path, options)
    session.run_async(["rows"], FEED, lambda y, *_: (results.extend(y), is_done.set()), None)
    assert is_done.wait(60)
    return results


def run(names, feed):
    return lambda ort, path: ort.InferenceSession(path).run(names, feed)


@pytest.mark.parametrize(
    "use",
    [
        run(None, FEED),
        run([], FEED),
        run(["signs", "rows"], FEED),
        run(["rows"], FEED | {"w": normal(4, 2, seed=1)}),
        run(None, {"x": FEED["x"].tolist(), "i": [1]}),
        run(None, FEED | {"x": np.asfortranarray(normal(6, 4))[::-2], "w": None}),
        run(None, {"x": normal(3, 4), "i": ints()}),
        lambda ort, path: ort.InferenceSession(path.read_bytes()).run(None, FEED),
        bound,
        with_options,
        later,
    ],
)
def test_results(path, use):
    actual = use(mindc.onnxruntime, path)
    assert_alike(actual, use(onnxruntime, path))
    assert all(array.flags.writeable and array.flags.c_contiguous for array in actual)


def test_descriptions(path):
    def described(ort):
        session = ort.InferenceSession(path)
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        metadata = session.get_modelmeta()
        return (
            [[(x.name, x.type, x.shape, str(x)) for x in ports] for ports in lists],
            {name: getattr(metadata, name) for name in dir(metadata) if name[0] != "_"},
            (session.get_providers(), session.get_provider_options(), ort.get_device()),
        )

    assert described(mindc.onnxruntime) == described(onnxruntime)


def terminated(ort, path):
    options = ort.RunOptions()
    options.terminate = True
    ort.InferenceSession(path).run(None, FEED, options)


@pytest.mark.parametrize(
    "use",
    [
        run(["nothing"], FEED),
        run(None, {"x": FEED["x"]}),
        run(None, FEED | {"z": ints(1)}),
        run(None, FEED | {"x": FEED["x"].astype("f8")}),
        run(None, FEED | {"x": normal(3, 5)}),
        run(None, FEED | {"x": normal(4)}),
        run(None, FEED | {"i": ints(3)}),
        lambda ort, path: ort.InferenceSession(path.with_name("missing.onnx")),
        lambda ort, path: ort.InferenceSession(path.read_bytes()[:40]),
        lambda ort, path: ort.InferenceSession(__file__),
        lambda ort, path: ort.InferenceSession(3),
        lambda ort, path: setattr(ort.SessionOptions(), "misspelt", 1),
        terminated,
    ],
)
def test_errors_have_the_same_classes(path, use):
    def name_of_error(ort):
        with pytest.raises(Exception) as caught:
            use(ort, path)
        return caught.type.__name__

    assert name_of_error(mindc.onnxruntime) == name_of_error(onnxruntime)


@pytest.mark.parametrize(
    "ask",
    [
        lambda options: setattr(options, "enable_profiling", True),
        lambda options: setattr(options, "optimized_model_filepath", "out.onnx"),
        lambda options: options.register_custom_ops_library("libops.so"),
        lambda options: options.add_initializer("w", None),
    ],
)
def test_an_option_that_cannot_be_honoured_raises(path, ask):
    options = mindc.onnxruntime.SessionOptions()
    with pytest.raises(Exception, match="does not support"):
        ask(options) or mindc.onnxruntime.InferenceSession(path, options)


def test_another_provider_gets_a_warning(path):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = mindc.onnxruntime.InferenceSession(path, providers=["CUDAExecutionProvider"])
    assert session.get_providers() == mindc.onnxruntime.get_available_providers()


def test_axes_of_one_name_may_differ():
    proto = model([node("Transpose", "x")], {"x": ("f4", ["size", "size"])})
    session = mindc.onnxruntime.InferenceSession(proto.SerializeToString())
    for x in normal(2, 2), normal(2, 3), normal(4, 3):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.T)


def test_threads_share_a_session(path):
    session = mindc.onnxruntime.InferenceSession(path)
    feeds = [FEED | {"x": normal(3 + i % 7, 4, seed=i)} for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for feed, (rows, _) in zip(
            feeds, pool.map(lambda x: session.run(None, x), feeds), strict=True
        ):
            np.testing.assert_allclose(rows, (feed["x"] @ normal(4, 2))[[2, 0]], atol=1e-5)


APPLICATION = """
import importlib.metadata, multiprocessing, sys
import onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def work(path):
    return InferenceSession.__module__.split(".")[0], InferenceSession(path).get_inputs()[0].name

if __name__ == "__main__":
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    assert InvalidArgument is sys.modules["mindc.onnxruntime"].capi._pybind_state.InvalidArgument
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*work(sys.argv[1]), *pool.apply(work, [sys.argv[1]]), sys.argv[2:])
    sys.exit(3)
"""


@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"]])
def test_an_unchanged_program_and_its_children_run_on_mindc(path, program):
    path.with_name("app.py").write_text(APPLICATION)
    command = sys.executable, "-u", "-m", "mindc.onnxruntime", *program, path, "-m", "a b"
    assert execute(*command, cwd=path.parent, status=3).stdout == "mindc x mindc x ['-m', 'a b']\n"
