"""Ctrl-C, pinned callers and memory limits. Each case runs in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import asyncio, os, signal, sys, threading, time
import numpy as np
import mindc
from mindc import flow, nn

signal.signal(signal.SIGINT, signal.default_int_handler)
# It never ends for positive rows.
model = mindc.compile('''fn main(x: Tensor<f32, [n, 4]>) {
    let mut y = x;
    while sum(y) > 0.0 { y = abs(sin(y)) + 1.0; }
    y
}''')
endless, brief = np.ones((1, 4), "f4"), -np.ones((1, 4), "f4")

def press_ctrl_c():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

def interrupt(call):
    press_ctrl_c()
    try:
        call()
    except KeyboardInterrupt:
        return
    sys.exit("it was not interrupted")

def assert_interrupted(future):
    assert "E6105" in str(future.exception()), future.exception()
"""


def run(script, status=0, prelude=PRELUDE, **options):
    command = [sys.executable, "-c", prelude + script]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert process.returncode == status, process.stderr
    return process


def test_ctrl_c_stops_every_engine_and_leaves_it_usable():
    run("""
calls = [mindc.ExtremeEngine(model).infer, mindc.NeuralNet(model).predict,
         mindc.NeuralNet(model).classify, mindc.ParallelInferenceEngine(model, 2).infer_batch]
for call in calls:
    interrupt(lambda: call(endless))
    call(brief)
stack = np.ones((20000, 1, 4), "f4")
assert "split" in calls[-1].__self__.explain(stack)
interrupt(lambda: calls[-1](stack))
assert (np.asarray(calls[-1](-stack)) == -1).all()
""")


def test_a_caller_does_not_wait_for_another():
    run("""
for call in mindc.NeuralNet(model).predict, mindc.ParallelInferenceEngine(model).infer_batch:
    threading.Thread(target=call, args=(endless,), daemon=True).start()
    time.sleep(0.1)
    assert call(brief).tolist() == brief.tolist()
""")


def test_a_handler_may_call_the_interrupted_engine():
    run("""
net = mindc.NeuralNet(model)
def handle(*_):
    assert net.predict(brief).tolist() == brief.tolist()
    raise KeyboardInterrupt
signal.signal(signal.SIGINT, handle)
interrupt(lambda: net.predict(endless))
""")


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_plan_with_no_loop_and_a_single_kernel(threads):
    run(f"""
flow.set_num_threads({threads})
@flow.kernel
def many_steps(a):
    for _ in range(300):
        a = flow.tanh(a @ a)
    return a
@flow.kernel
def one_product(a):
    return flow.broadcast_to(a[0, 0], (3000, 10**7)) @ flow.broadcast_to(a[0, 1], (10**7, 1000))
@flow.kernel
def one_sum(a):
    return flow.sum(flow.sin(a.reshape(-1, 1) + a[:30].reshape(-1)))
a = np.ones((3000, 3000), "f4")
for kernel in many_steps, one_product, one_sum:
    interrupt(lambda: kernel(a))
assert (np.asarray(flow.matmul(a[:30], a)) == 3000).all()
""")


def test_an_update_in_place_is_never_left_half_done():
    run("""
@flow.kernel
def update(a, b):
    flow.copy(a + 1, out=a)
    c = flow.full((700, 700), a[0] / 700)
    for _ in range(30):
        c = flow.tanh(c @ c)
    flow.copy(b + 1 + (c[0, 0] > 9), out=b)
a, b = flow.zeros(8), flow.zeros(8)
def train():
    while True:
        update(a, b)
for _ in range(3):
    interrupt(train)
    assert a.tolist() == b.tolist()
""")


def test_ctrl_c_frees_the_actors_and_their_callers():
    run("""
actors = mindc.InferenceActorSystem(model, 1, mailbox_capacity=2, max_batch=1)
futures = [actors.submit(endless) for _ in range(2)]
interrupt(futures[1].result)
futures += [actors.submit(endless) for _ in range(3)]
interrupt(lambda: actors.submit(endless))
assert actors.submit(brief).result().tolist() == brief.tolist()
futures.append(actors.submit(endless))
interrupt(actors.shutdown)
for future in futures:
    assert_interrupted(future)
""")


@pytest.mark.parametrize(
    "ending",
    [
        "actors.submit(endless); time.sleep(99)",
        "with actors: actors.submit(endless); time.sleep(99)",
        "async def main():\n with actors: await actors.infer_async(endless)\nasyncio.run(main())",
    ],
)
def test_ctrl_c_ends_a_program_whose_actors_are_busy(ending):
    run(f"actors = mindc.InferenceActorSystem(model, 1)\npress_ctrl_c()\n{ending}", -signal.SIGINT)


WORKERS = """
def start_workers():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    flow.set_num_threads(2)
    flow.matmul(np.ones((500, 500), "f4"), np.ones((500, 500), "f4"))
    actors.append(mindc.InferenceActorSystem(model, 1))
    actors[0].submit(brief).result()
allowed, actors = os.sched_getaffinity(0), []
%s
while sum(map(lambda name: name.startswith("mind-"), (names := {
    open(f"/proc/self/task/{task}/comm").read().strip(): int(task)
    for task in os.listdir("/proc/self/task")}))) < 2:
    time.sleep(0.01)
time.sleep(0.1)
for task in names["mind-actor"], actors[0]._courier.native_id:
    assert os.sched_getaffinity(task) == allowed
# An idle worker of the pool keeps off its caller's CPU.
assert os.sched_getaffinity(names["mind-worker"]) in (allowed, allowed - {min(allowed)})
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
@pytest.mark.parametrize(
    "caller", ["start_workers()", "t = threading.Thread(target=start_workers); t.start(); t.join()"]
)
def test_workers_take_the_cpus_of_the_process(caller):
    run(WORKERS % caller)
    run(
        WORKERS % caller, preexec_fn=lambda: os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    )


@pytest.fixture(scope="module")
def memory_limit(tmp_path_factory):
    library = tmp_path_factory.mktemp("cgroup") / "fake_cgroup.so"
    source = Path(__file__).with_name("fake_cgroup.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    return {**os.environ, "LD_PRELOAD": preloaded, "FAKE_MEMORY_MAX": str(400 << 20)}


@pytest.mark.skipif(
    "san" in os.environ.get("LD_PRELOAD", ""), reason="sanitizers keep freed memory"
)
def test_an_allocation_past_the_memory_limit_is_an_error(memory_limit, tmp_path):
    with open(tmp_path / "large.npy", "wb") as file:
        file.truncate(500 << 20)
    script = """
def is_refused(call):
    try:
        call()
    except mindc.Error as error:
        assert "E6004" in str(error) and "cgroup limits memory to 400 MiB" in str(error), error
        return True
    return False
def floats(mebibytes):
    return mebibytes << 18
assert is_refused(lambda: flow.zeros(floats(500)))
assert is_refused(lambda: nn.read_array("large.npy"))
arena = mindc.compile("fn main(x: f32) { sum(cumsum(full([1 << 27], x))) }")
assert is_refused(lambda: arena(1.0))
assert is_refused(lambda: mindc.ExtremeEngine(arena))
# Neither is written before both are allocated.
pair = mindc.compile("fn main(x: f32) { (full([1 << 26], x), full([1 << 26], -x)) }")
assert is_refused(lambda: mindc.NeuralNet(pair).predict(1.0))
kept = []
assert is_refused(lambda: [kept.append(flow.ones(floats(1))) for _ in range(500)])
assert len(kept) > 250
kept.clear()
for size in 260, 100, 270:
    assert flow.ones(floats(size))[-1] == 1
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
assert int(peak.split()[1]) < 400 << 10
"""
    run(script, env=memory_limit, cwd=tmp_path)
