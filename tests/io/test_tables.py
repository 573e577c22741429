"""Each table has its one meaning, or an error that names the option which chooses."""

import csv
import io
import json
import re
import resource
import struct
import zipfile

import mindc as package
import numpy as np
import pytest
from conftest import execute, mind_error, mind_output, mindc, run_mind
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from mindc import nn
from numpy import nan
from numpy.testing import assert_array_equal

IDENTITY = "fn main(x: Tensor<f64, [rows, columns]>) { x }"
TABLE = [[1.5, -2], [3, 4.25]]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "identity.mind").write_text(IDENTITY)
    mindc("build", "identity.mind", cwd=folder)
    return folder / "identity"


def read(path, text, **options):
    path.write_bytes(text.encode())
    return nn.read_array(path, **options).to_numpy()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (",a,b\n0,1.5,-2.0\n1,3.0,4.25\n", TABLE),  # pandas
        (",0,1\n0,1.5,-2.0\n1,3.0,4.25\n", TABLE),
        ("\t0\n0\t1.5\n1\t3.0\n", [[1.5], [3]]),
        (",a,b\n2024-01-01,1.5,-2.0\n2024-01-02,3.0,4.25\n", TABLE),
        ('"","a","b"\n"1",1.5,-2\n"2",3,4.25\n', TABLE),  # R
        ('"";"a";"b"\n"7";1,5;-2\n"3";3;4,25\n', TABLE),
        ('"a" "b"\n"1" 1.5 -2\n"2" 3 4.25\n', TABLE),
        ("Title,\r\n,\r\na,b\r\n1.5,-2\r\n3,4.25\r\n", TABLE),  # Excel
        ('"1,234.5",2\n"1,000",3.5\n', [[1234.5, 2], [1000, 3.5]]),
        ("1.234,5;2.000\n", [[1234.5, 2000]]),
        ("0.5;2.000\n", [[0.5, 2]]),
        ("1\t2.000\n2\t1.500\n", [[1, 2], [2, 1.5]]),
        ("label\r\r\n1\r\r\n2\r\r\n", [[1], [2]]),  # Python's csv on Windows
        ("# a name\n\n1\n# 3,4\n#comment\n2\n\n", [[1], [2]]),
        ("#x,y\n1,2\n", [[1, 2]]),
        ("0,1\n", [[0, 1]]),
        ("Title,\n,\n1.5,-2\n3,4.25\n", TABLE),
        (" a b\n0 1.5 -2\n1 3 4.25\n", TABLE),
        ("1,5\n2,25\n", [[1, 5], [2, 25]]),
        (
            "16777216,16777218,3e10,6.02e23,123456790.0\n",
            [[2**24, 2**24 + 2, 3e10, 6.02e23, 123456792]],
        ),
    ],
)
def test_a_plain_table_needs_no_option(path, text, values):
    assert_array_equal(read(path, text), np.float32(values), strict=True)


HEADER, NO_HEADER = {"header": True}, {"header": False}
LABELS, NO_LABELS = {"row_labels": True}, {"row_labels": False}
POINT, COMMA = {"decimal": "."}, {"decimal": ","}
MISSING, SKIP = {"allow_missing": True}, {"skip_empty": True}

# Each text, with every option that its error must name and the values that the option gives.
DOUBTFUL = {
    "0\n1.5\n2.5\n": [(HEADER, [[1.5], [2.5]]), (NO_HEADER, [[0], [1.5], [2.5]])],
    "0,1\n5,6\n": [(HEADER, [[5, 6]]), (NO_HEADER, [[0, 1], [5, 6]])],
    "Title\n0,1\n5,.5\n": [(HEADER, [[5, 0.5]]), (NO_HEADER, [[0, 1], [5, 0.5]])],
    "3,7\n0.5,2.0\n": [(HEADER, [[0.5, 2]]), (NO_HEADER, [[3, 7], [0.5, 2]])],
    '"2020","2010"\n1,2\n': [(HEADER, [[1, 2]]), (NO_HEADER, [[2020, 2010], [1, 2]])],
    "id,1\n5,6\n": [(HEADER, [[5, 6]]), ({"skip_rows": 1}, [[5, 6]])],
    ",a\n7,1\n3,2\n": [(LABELS, [[1], [2]]), (NO_LABELS, [[7, 1], [3, 2]])],
    "a b\n7 1 2\n": [(LABELS, [[1, 2]]), (NO_LABELS, [[7, 1, 2]])],
    "name,a\ncat,1\n": [(LABELS, [[1]])],
    "1,2\n#3,4\n": [(LABELS, [[2], [4]])],
    "#3,4\n5,6\n": [({"skip_rows": 1}, [[5, 6]])],
    "a;b\n1;2.000\n1.500;6\n": [(POINT, [[1, 2], [1.5, 6]]), (COMMA, [[1, 2000], [1500, 6]])],
    "4\n1.500\n": [(POINT, [[4], [1.5]]), (COMMA, [[4], [1500]])],
    '"1,250",5\n': [(POINT, [[1250, 5]]), (COMMA, [[1.25, 5]])],
    "price\n1,5\n-2,25\n": [(POINT, [[1, 5], [-2, 25]]), (COMMA, [[1.5], [-2.25]])],
    "-0,75\n1,25\n": [(POINT, [[0, 75], [1, 25]]), (COMMA, [[-0.75], [1.25]])],
    "a b c\n1  3\n": [(MISSING, [[1, nan, 3]])],
    "\ta\nx\t\ny\t1\nz\t\n": [(MISSING, [[nan], [1], [nan]])],
    "1,5\n2\n": [(COMMA, [[1.5], [2]])],
    "a,b\n1,4\n,\n3,6\n": [(MISSING, [[1, 4], [nan, nan], [3, 6]]), (SKIP, [[1, 4], [3, 6]])],
    "a\tb\n\t\n1\t4\n\t\n": [(MISSING, [[nan, nan], [1, 4], [nan, nan]]), (SKIP, [[1, 4]])],
    "1\n\n2\n\n": [(MISSING, [[1], [nan], [2]]), (SKIP, [[1], [2]])],
    'v\n1\n""\n': [(MISSING, [[1], [nan]]), (SKIP, [[1]])],
    "1,\n2,\n": [(MISSING, [[1, nan], [2, nan]]), (SKIP, [[1], [2]])],
    "a,b\n,NA\n1,\n": [(MISSING, [[nan, nan], [1, nan]])],
    "missing,missing\n1,2\n": [(MISSING, [[nan, nan], [1, 2]]), (HEADER, [[1, 2]])],
    "a,b\nmissing,missing\n1,2\n": [(MISSING, [[nan, nan], [1, 2]])],
    "a,b\nm,s\n1,2\n": [({"skip_rows": 2}, [[1, 2]])],
    "v\nabout 1\n2\n": [({"skip_rows": 2}, [[2]])],
}


@pytest.mark.parametrize("text", DOUBTFUL)
def test_a_doubtful_table_names_its_options(path, text):
    with pytest.raises(package.Error) as caught:
        read(path, text)
    for options, values in DOUBTFUL[text]:
        ((name, value),) = options.items()
        assert f"{name}={value!r}".replace("'", '"') in str(caught.value)
        assert_array_equal(read(path, text, **options), np.float32(values), strict=True)


@pytest.mark.parametrize(
    "text", ["0,1\n5,6\n", "4\n1.500\n", "1,\n2,\n", "a,b\nm,s\n1,2\n", ",a\n7,1\n3,2\n"]
)
def test_the_options_are_the_same_everywhere(built, path, text, monkeypatch):
    path.write_text(text)
    monkeypatch.chdir(path.parent)
    hint = execute(built, f"--input={path}", status=1).stderr
    for options, values in DOUBTFUL[text]:
        ((name, value),) = options.items()
        choice = f"{name}={json.dumps(value)}"
        assert f"--csv {choice}" in hint
        process = execute(built, f"--input={path}", "--csv", choice.replace('"', ""), "--json")
        output = json.loads(process.stdout)["outputs"][0]
        assert_array_equal(np.float64(output["values"]).reshape(output["shape"]), values)
        assert process.stderr == ""
        assert_array_equal(package.compile(f'load("{path.name}", {choice})')(), values)


def test_a_built_model_keeps_each_reading_of_a_file(tmp_path):
    (tmp_path / "t.csv").write_text("0\n16777217\n")
    loads = [f'load("t.csv", header={header}, dtype=i32)' for header in ("true", "false")]
    source = f"fn main(x: Tensor<i32, [n]>) {{ x + sum({loads[0]}) + len({loads[1]}) as i32 }}"
    (tmp_path / "m.mind").write_text(source)
    mindc("build", "m.mind", cwd=tmp_path)
    (tmp_path / "t.csv").unlink()
    assert "[16777219]" in execute(tmp_path / "m", "--input=[0]").stdout


def test_an_option_may_be_for_one_input_and_a_known_extent_needs_none(tmp_path):
    source = "fn main(a: Tensor<i32, [n]>, b: Tensor<i32, [n]>) { a + b }"
    (tmp_path / "a.csv").write_text("0\n5\n6\n")
    (tmp_path / "b.csv").write_text("0\n1\n")
    inputs = {name: tmp_path / f"{name}.csv" for name in "ab"}
    assert "--csv a:header=true" in mind_error(source, inputs)
    assert run_mind(source, inputs, "--csv=a:header=true").tolist() == [5, 7]
    both = "--csv=a:header=true", "--csv=header=false"
    assert run_mind(source, inputs, *both).tolist() == [5, 7]
    assert 'no input "c"' in mind_error(source, inputs, "--csv=c:header=true")
    assert "true or false" in mind_output(source, inputs, "--csv=header=0", status=2).stderr


@pytest.mark.parametrize(
    "text", ["16777217", "-123456789", "1.677721700000000000e+07", "30000000000"]
)
def test_an_integer_is_kept_or_refused(path, text):
    with pytest.raises(package.Error, match=r'(?s)does not fit f32.*dtype="float64"'):
        read(path, text)
    for dtype in "int64", "float64":
        assert_array_equal(
            read(path, text, dtype=dtype), np.full((1, 1), float(text), dtype), strict=True
        )


def test_no_way_in_rounds_an_integer(path, tmp_path):
    for text, dtype in ("9007199254740993", "float64"), ("2049", "float16"):
        with pytest.raises(package.Error, match="does not fit"):
            read(path, text, dtype=dtype)
    vector = "fn main(x: Tensor<f32, [1]>) { x }"
    assert "cannot hold 16777217" in mind_error(vector, {"x": np.int32([2**24 + 1])})
    assert "does not fit f32" in mind_error(vector, {}, "--input=[16777217]")
    np.save(tmp_path / "ids.npy", np.int64([2**24 + 1]))
    with pytest.raises(package.Error, match="cannot hold 16777217"):
        nn.read_array(tmp_path / "ids.npy", dtype="float32")


def written_by_csv(table):
    stream = io.StringIO()
    csv.writer(stream).writerows([[f"c{i}" for i in range(table.shape[1])], *table.tolist()])
    return stream.getvalue()


def written_by_savetxt(table, **options):
    stream = io.StringIO()
    np.savetxt(stream, table, **options)
    return stream.getvalue()


@given(
    arrays.arrays(st.sampled_from(["f4", "f8", "i4"]), arrays.array_shapes(min_dims=2, max_dims=2))
)
def test_what_numpy_and_csv_write_reads_back(path, table):
    delimited = (written_by_savetxt(table, delimiter=mark) for mark in " ,;\t")
    for text in written_by_csv(table), *delimited:
        assert_array_equal(read(path, text, dtype=table.dtype), table, strict=True)


@pytest.mark.parametrize("table", [[[0], [3]], [[0, 1], [2, 3]], [[0, 1.0], [1.125, 2**30]]])
def test_what_mindc_saves_reads_back(tmp_path, table):
    table, saved = np.array(table), tmp_path / "saved.csv"
    dtype = "i64" if table.dtype.kind == "i" else "f64"
    mind_output(IDENTITY.replace("f64", dtype), {"x": table}, f"--save={saved}")
    assert_array_equal(nn.read_array(saved), table)
    assert_array_equal(np.loadtxt(saved, table.dtype, delimiter=",", ndmin=2), table)


def npz_with_odd_members(path):
    np.savez(path, weight=np.ones((1, 1), "f4"), odd=np.array(["cat"]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "hello", zipfile.ZIP_BZIP2)
    return "strings"


def safetensors_with_odd_members(path):
    header = json.dumps(
        {
            "odd": {"dtype": "F8_E4M3", "shape": [1] * 20, "data_offsets": [0, 1]},
            "weight": {"dtype": "F32", "shape": [1, 1], "data_offsets": [1, 5]},
        }
    ).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + b"\0" + struct.pack("<f", 1))
    return "F8_E4M3"


@pytest.mark.parametrize("write", [npz_with_odd_members, safetensors_with_odd_members])
def test_an_unsupported_member_fails_only_when_it_is_asked_for(tmp_path, write, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "data.npz"
    cause = re.compile(f'member "odd".*{write(path)}')
    assert nn.read_array(path, "weight").tolist() == [[1]]
    assert package.compile('load("data.npz", "weight")')().tolist() == [[1]]
    source = "fn main({0}: Tensor<f32, [1, 1]>) {{ {0} }}".format
    assert run_mind(source("weight"), {}, f"--input={path}").tolist() == [[1]]
    assert cause.search(mind_error(source("odd"), {"odd": path}))
    for ask in (
        lambda: nn.read_array(path, "odd"),
        lambda: package.compile('load("data.npz", "odd")'),
        lambda: nn.Linear(1, 1, bias=False).load_weights(path),
    ):
        with pytest.raises(package.Error, match=cause):
            ask()


def test_one_member_does_not_keep_the_others_in_memory(tmp_path):
    def resident():
        with open("/proc/self/statm") as sizes:
            return int(sizes.read().split()[1]) * resource.getpagesize()

    kept, unused = np.arange(100_000).astype("u1"), np.ones(5 << 20)
    np.savez(tmp_path / "data.npz", unused=unused, kept=kept)
    before = resident()
    array = nn.read_array(tmp_path / "data.npz", "kept")
    assert resident() - before < unused.nbytes / 2
    assert_array_equal(array, kept)
