"""What a program asks for is done or refused, and what has two readings is refused."""

import numpy as np
import pytest
from conftest import mind_error, mind_output, mindc, run_mind

FUNCTIONS = 'fn f(x = 0) { print("f", x) } fn g() { print("g"); 2 } fn main() { print("main"); 1 }'


@pytest.mark.parametrize(
    ("statements", "flags", "expected"),
    [
        ("f(); (|| f(1))(); g()", [], "f 0, f 1, g, main, output: i32 = 1"),
        ("main()", [], "main, output: i32 = 1"),
        ("f(); main(); f(1)", [], "f 0, main, f 1, output: i32 = 1"),
        ("print(main())", [], "main, 1, output: i32 = 1"),
        ("main(); main()", [], "main, main, output: i32 = 1"),
        ("f(); main()", ["--func=g"], "f 0, g, output: i32 = 2"),
        ("g()", ["--func=g"], "g, output: i32 = 2"),
    ],
)
def test_top_level_calls_run_and_the_entry_is_not_repeated(statements, flags, expected):
    assert mind_output(FUNCTIONS + statements, {}, *flags).stdout.splitlines() == expected.split(
        ", "
    )


def test_top_level_calls_beside_a_main_with_inputs():
    source = 'fn main(x: f32) { assert x > 0.0, "positive"; x }'
    assert run_mind(source + "main()", {"x": 2}) == 2
    assert "positive" in mind_error(source + "main(-1)", {"x": 2})


def test_an_imported_file_runs_its_calls_but_not_its_main(tmp_path):
    (tmp_path / "tools.mind").write_text(FUNCTIONS + "f(); main()")
    (tmp_path / "m.mind").write_text("use tools::g; g()")
    assert mindc("run", "m.mind", cwd=tmp_path).stdout == "f 0\ng\noutput: i32 = 2\n"


@pytest.mark.parametrize(
    "source",
    [
        "vmap(|x| rand([4], dtype=f64))(zeros([6]))",
        "vmap(|x| randn([4], dtype=f64), in_axes=1)(zeros([1, 6]))",
        "vmap(|x| randint([4], 0, 1 << 30))(zeros([6]))",
        "vmap(vmap(|x| rand([], dtype=f64)))(zeros([6, 4]))",
        "vmap(|x| { let mut y = x; for i in 0..4 { y[i] = rand([]) } y })(zeros([6, 4]))",
        "let mut y = zeros([6, 4]); for i in 0..6 { y[i] = vmap(|x| rand([]))(y[i]) } y",
        "vmap(|k| if k % 2 == 0 { rand([4]) } else { -rand([4]) })(arange(6))",
        "vmap(grad(|x| sum(x * rand([4]))))(zeros([6, 4]))",
        "grad(|a| sum(vmap(|x| x * rand([4]))(a)))(zeros([6, 4]))",
    ],
)
def test_each_row_of_a_vmap_draws_its_own_numbers(source):
    numbers = run_mind(source)
    assert len(np.unique(numbers)) == 24
    np.testing.assert_array_equal(numbers, run_mind(source, {}, "--debug"))


def test_each_row_has_its_own_permutation_and_its_own_dropout_with_the_same_gradient():
    orders, kept, slopes, row_kept, row_slopes = run_mind("""
        let x = ones([8, 64]);
        let (y, back) = vjp(vmap(|row| dropout(row)))(x);
        let one = grad(|row| { let y = dropout(row); (sum(y), y) }, has_aux=true);
        (vmap(|row| random_permutation(64))(x), y, back(x), vmap(one)(x).1, vmap(|row| {
            let (slope, y) = one(row); slope - y
        })(x))
    """)
    assert [len(np.unique(rows, axis=0)) for rows in (orders, kept, row_kept)] == [8, 8, 8]
    assert (np.sort(orders) == np.arange(64)).all()
    np.testing.assert_array_equal(kept, slopes)
    assert not row_slopes.any()


def test_a_seed_fixes_a_draw_under_vmap():
    rows, alone = run_mind("(vmap(|x| rand([4], seed=3))(zeros([2])), rand([4], seed=3))")
    np.testing.assert_array_equal(rows, [alone, alone])


@pytest.mark.parametrize(
    ("device", "target", "words"),
    [
        ("cpu", "cpu", None),
        ("cpu0", "cpu", None),
        ("gpu0", "cuda", None),
        ('"cuda:0"', "cuda", None),
        ("gpu0", "cpu", "--target=cuda"),
        ("cpu", "cuda", "is for the CPU"),
        ("gpu1", "cuda", 'no device "gpu1"'),
        ("gpu10", "cuda", 'no device "gpu10"'),
        ("tpu", "cpu", 'no device "tpu"'),
    ],
)
def test_a_block_for_a_device_needs_that_target(device, target, words):
    source = f"fn main(x: f32[2]) {{ on({device}) {{ exp(x) }} }}"
    flags = f"--target={target}", "--emit=ir"
    if words:
        assert words in mind_error(source, {}, *flags, command="compile")
    else:
        assert "exp" in mind_output(source, {}, *flags, command="compile").stdout


def test_a_block_that_is_not_reached_needs_no_device():
    source = "fn fast() { on(gpu0) { 1 } } const GPU = false; if GPU { fast() } else { 2 }"
    assert run_mind(source) == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("max([1.0, -2.0], 0)", "`maximum(x, ...)`"),
        ("[1, -2].min(0)", "`min(x, axis=...)`"),
        ("max(ones([2], i32), 0i32)", "an axis or a value"),
        ("max(eye(2), [0, 1])", "an axis or a value"),
        ("fn main(x: f32[n, n]) { max(x, [0, 1]) }", "an axis or a value"),
        ("for axis in 0..2 { print(max(eye(2), axis)) }", "an axis or a value"),
        ("randn(2, 3)", "an extent or the `seed`"),
        ("rand(2, 3)", "an extent or the `seed`"),
        ("random_normal(2, 3)", "an extent or the `stddev`"),
        ("vmap(sum, in_axes=None)(eye(2))", "`None`"),
        ("let x: f32 = 2; backward(x * x, x, wrt=x)", "no `wrt`"),
        ("let x: f32 = 2; grad(x * x, x, has_aux=true)", "no `has_aux`"),
        ("grad(|a, b| a * b, argnums=0, wrt=1)(2.0, 3.0)", "no `argnums`"),
        ('pad([1, 2], 1, value=7, mode="edge")', "no `value`"),
        ("#[cfg(test)] fn f() { } 1", "attribute"),
        ("#[target(gpu)] fn main() { }", "attribute"),
        ("#![no_grad]\n1", "attribute"),
    ],
)
def test_refusal(source, words):
    assert words in mind_error(source, command="compile")


def test_max_with_one_reading():
    source = """fn floored(x: i32[n], k: i32) { max(x, k) }
    fn main(k: i32) {
        (max([1, -2], k), max([1.0, -2.0], 0.0), max(k, 3), max([false, true], 0))
    }"""
    assert [r.tolist() for r in run_mind(source, {"k": 0})] == [[1, 0], [1, 0], 3, True]
