"""Calls with ever new shapes leave memory flat."""

import pytest
from conftest import FULL
from fault_tools import faults, python, unsanitized

pytestmark = unsanitized

# Each call has another shape than the last, and every cache keeps turning over.
MEASURE = '''
import ctypes, gc, resource, sys
np.save("w.npy", np.eye(128, dtype="f4") / 2)
model = mindc.compile("""fn main(x: Tensor<f32, [a, b, c, d]>) {
    max((zeros([1, 128]) + sum(relu(x * 2.0 + 1.0))) @ (load("w.npy") * 2.0))
}""")
function = lambda x: flow.relu(x * 2 + 1).sum()
ones = np.ones(1 << 16, np.float32)
call = eval(sys.argv[1])

def calls(first, last):
    for i in range(first, last):
        number = i // max(count // 100_000, 1) + i % 3 * 1000
        shape = [1 + (number * 40503 >> shift & 15) for shift in (0, 4, 8, 12)]
        x = ones[: shape[0] * shape[1] * shape[2] * shape[3]].reshape(shape)
        assert call(flow.Bunch(x)).item() == 3 * x.size
    gc.collect()
    flow.release_memory()
    blocks = ctypes.CDLL(None).faults_live_blocks() + sys.getallocatedblocks()
    print(blocks, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)

count = int(sys.argv[2])
warm = min(count, 20_000)
calls(0, warm)
calls(warm, warm + count)
'''


@pytest.mark.parametrize(
    "call",
    ["model", "flow.kernel(function)", "function", "mindc.NeuralNet(model).predict"],
    ids=["model", "kernel", "eager", "engine"],
)
def test_memory_is_flat(call, tmp_path):
    count = 1_000_000 if FULL else 1500
    printed = python(MEASURE, call, count, env=faults(), cwd=tmp_path).stdout
    blocks, peak, later_blocks, later_peak = map(int, printed.split())
    # One block lost in each call would be found, even in the quick run.
    assert later_blocks - blocks < 1000
    assert later_peak - peak < 16 << 20
