"""Tensor files as NumPy, safetensors and spreadsheets write and read them."""

import gzip
import hashlib
import io
import json
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from conftest import mind_error, mind_output, run_mind
from hypothesis import given
from hypothesis.extra import numpy as arrays

DTYPES = {
    "bool": "?", "u8": "u1", "u16": "u2", "u32": "u4", "u64": "u8", "i8": "i1", "i16": "i2",
    "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4", "f64": "f8",
}  # fmt: skip
NAMES = {np.dtype(code): name for name, code in DTYPES.items()}
TABLE = np.array([[1.5, -2, 3], [4, 5.25, 6]], np.float32)


def identity(dtype, shape):
    tensor = f"Tensor<{dtype}, {list(shape)}>".replace("'", "")
    return f"fn main(x: {tensor}) -> {tensor} {{ x }}"


def identity_for(array):
    return identity(NAMES[array.dtype], array.shape)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def npy(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def npz(save, **tensors):
    stream = io.BytesIO()
    save(stream, **tensors)
    return stream.getvalue()


def npy_with_header(header):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()


def raw_safetensors(header, data):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(start, end, dtype="F32", shape=(2,)):
    return {"dtype": dtype, "shape": list(shape), "data_offsets": [start, end]}


@pytest.fixture
def stored(tmp_path):
    def store(contents, name="data"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return {"x": tmp_path / name}

    return store


@given(
    arrays.arrays(
        arrays.from_dtype(np.dtype("u1")).map(lambda n: list(NAMES)[int(n) % len(NAMES)]),
        arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
    )
)
def test_any_array_survives_and_has_the_documented_hash(array):
    assert_same(run_mind(identity_for(array), {"x": array}), array)
    canonical = np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array
    text = f"{NAMES[array.dtype]}{list(array.shape)}\n".encode() + canonical.tobytes()
    printed = mind_output(identity_for(array), {"x": array}, "--hash").stdout
    assert printed == hashlib.sha256(text).hexdigest() + "\n"


@pytest.mark.parametrize("code", DTYPES.values())
@pytest.mark.parametrize("extension", ["npy", "safetensors", "csv"])
def test_others_read_what_we_write_and_so_do_we(tmp_path, code, extension):
    array = (np.arange(6).reshape(2, 3) * 17 / 3).astype(code)
    path = tmp_path / f"out.{extension}"
    mind_output(identity_for(array), {"x": array}, "--save", path)
    if extension == "safetensors":
        (loaded,) = safetensors.numpy.load_file(path).values()
    else:
        loaded = np.load(path) if extension == "npy" else np.loadtxt(path, code, delimiter=",")
    assert_same(loaded, array)
    assert_same(run_mind(identity_for(array), {"x": path}), array)


CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
BINARY_FORMS = {
    "npy 2": npy(CUBE, version=(2, 0)),
    "npy 3": npy(CUBE, version=(3, 0)),
    "fortran": npy(np.asfortranarray(CUBE)),
    "big-endian fortran": npy(np.asfortranarray(CUBE.astype(">f4"))),
    "python 2": npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 4L)}\n")
    + CUBE.tobytes(),
    "npz": npz(np.savez, other=TABLE, x=CUBE),
    "compressed npz": npz(np.savez_compressed, x=CUBE, other=TABLE),
    "safetensors": safetensors.numpy.save({"x": CUBE, "y": TABLE}, metadata={"shape": "any"}),
    "idx": struct.pack(">4B3I", 0, 0, 0x08, 3, 2, 3, 4) + CUBE.astype("u1").tobytes(),
    "float idx": struct.pack(">4B3I", 0, 0, 0x0D, 3, 2, 3, 4) + CUBE.astype(">f4").tobytes(),
}


@pytest.mark.parametrize("form", BINARY_FORMS)
def test_binary_forms_plain_and_gzipped(stored, form):
    plain = BINARY_FORMS[form]
    for contents in plain, gzip.compress(plain[:50]) + gzip.compress(plain[50:]):
        assert_same(run_mind(identity_for(CUBE), stored(contents)), CUBE)


def test_bf16(stored):
    contents = raw_safetensors({"x": entry(0, 4, "BF16")}, struct.pack("<2H", 0x3FC0, 0xC020))
    assert_same(run_mind(identity("f32", [2]), stored(contents)), np.float32([1.5, -2.5]))


def test_bools_become_zero_or_one(stored):
    contents = npy(np.uint8([0, 2, 255]).view(bool))
    assert run_mind(identity("bool", [3]), stored(contents)).tobytes() == b"\0\1\1"


@pytest.mark.parametrize("extension", ["npy", "npz", "safetensors", "csv"])
def test_every_nan_is_written_alike(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    written = set()
    for bits in 0x7FC00000, 0xFFC00000, 0x7F800001:
        mind_output(identity("f32", [1]), {"x": np.uint32([bits]).view("f4")}, "--save", path)
        written.add(path.read_bytes())
    assert len(written) == 1


def test_npz_holds_no_time(tmp_path):
    mind_output(identity_for(TABLE), {"x": TABLE}, "--save", tmp_path / "out.npz")
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        assert archive.testzip() is None
        assert [member.date_time for member in archive.infolist()] == [(1980, 1, 1, 0, 0, 0)]


PLAIN = "1.5,-2,3\n4,5.25,6\n"
CSV_FORMS = [
    PLAIN.strip(),
    "a,b,c\n" + PLAIN,
    'Run 7; taken 2024-01-02\n\n"a, in m","b ""x""","c\nd"\n' + PLAIN,
    "# made by savetxt\n1.500e+00 -2.000e+00 3.000e+00\n4.000e+00 5.250e+00 6.000e+00\n",
    "  1.5  -2     3\n  4     5.25  6 \n",
    PLAIN.replace("\n", "\r\n"),
    PLAIN.replace("\n", "\r"),
    PLAIN.replace(",", "\t"),
    PLAIN.replace(",", " , "),
    PLAIN.replace(",", ",\t"),
    "a,b,c,\n" + PLAIN.replace("\n", ",\n"),
    "\n1.5,-2,3\n\n\n4,5.25,6\n\n",
    "länge;b;c\n1,5;-2;3\n4;5,25;6\n".encode("cp1252"),
    "sep=|\n1,5|−2|+3\n4|5,25|6\n",
    '"1,5","-2","3"\n"4","5,25","6"\n',
    *(PLAIN.encode(name) for name in ["utf-8-sig", "utf-16"]),
    ("\ufeff😀,b,c\n" + PLAIN).encode("utf-16-be"),
    gzip.compress(PLAIN.encode(), mtime=0),
]


@pytest.mark.parametrize("contents", CSV_FORMS)
def test_ordinary_csv(stored, contents):
    assert_same(run_mind(identity("f32", ["rows", "columns"]), stored(contents)), TABLE)


def test_csv_special_values(stored):
    result = run_mind(identity("f64", [4]), stored("NaN,inf,-Infinity,1e-320\n"))
    assert_same(result, np.array([np.nan, np.inf, -np.inf, 1e-320]))


@pytest.mark.parametrize(
    ("contents", "declared", "shape"),
    [
        ("1\n", [], ()),
        ("1,2,3\n", ["n"], (3,)),
        ("label\n1\n2\n3\n", ["n"], (3,)),
        ('Title\n""\nlabel\n1\n2\n', ["n"], (2,)),
        ("1,2,3\n", ["n", 3], (1, 3)),
        ("1,2,3,4\n5,6,7,8\n", ["n", 2, 2, 1], (2, 2, 2, 1)),
        ("1,2\n3,4\n", [1, 1, 2, 2], (1, 1, 2, 2)),
    ],
)
def test_csv_takes_the_rank_of_its_input(stored, contents, declared, shape):
    expected = np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
    assert_same(run_mind(identity("i32", declared), stored(contents)), expected)


def flip_last_element(contents):
    at = contents.index(TABLE.tobytes()) + TABLE.nbytes - 1
    return contents[:at] + b"\0" + contents[at + 1 :]


BAD_FILES = [
    ("", "it is empty"),
    ("a,b\n", "no rows of numbers"),
    ("a,b\n1,2\n3,\n", "row 3, column 2 is empty"),
    ("a,b\n1,\n3,\n", "row 2, column 2 is empty"),
    ("1,2\n\n3,4,5\n", "row 1, column 3 is empty"),
    ('1\n""\n2\n', "row 2 is empty"),
    ('label\n""\n2\n', "row 2 is empty"),
    ("label\n#DIV/0!\n2\n", "row 2, column 1"),
    ("1,x\n3,4\n", 'row 1, column 2 ("x") is not a number'),
    ("NA,NA\n3,4\n", 'row 1, column 1 ("NA") is not a number'),
    ("1,2\n#N/A,4\n", 'row 2, column 1 ("#N/A") is not a number'),
    ("1,2\ntotal,sum\n", "row 2, column 1"),
    ("1,1e39\n", "does not fit f32"),
    ('"1,234",5\n', "decimals or thousands"),
    ("1.234;5,5\n", "has a point"),
    (",a,b\n7,1,2\n", "row labels"),
    ('1,"2\n', "not closed"),
    (b"\x89PNG\r\n\0\0", "not npy, npz, safetensors or IDX"),
    (PLAIN.encode("utf-16-le"), "byte-order mark"),
    (PLAIN.encode("utf-16") + b"\0\xd8", "UTF-16 text is damaged"),
    (npy(TABLE)[:-1], "cut short"),
    (npy(TABLE) + npy(TABLE), "too long"),
    (npy(np.array([{}], object), allow_pickle=True), "pickled"),
    (npy(np.zeros(1, "c8")), '"<c8" is not supported'),
    (npy(np.zeros(1, "f4,i4")), "structured"),
    (npy_with_header(f"{{'descr':'<f4','fortran_order':False,'shape':{(2**62, 4)}}}"), "E4101"),
    (npz(np.savez, x=TABLE)[:-30], "cut short"),
    (flip_last_element(npz(np.savez, x=TABLE)), "checksum"),
    (npz(np.savez, a=TABLE, b=TABLE), 'it has "a", "b"'),
    (gzip.compress(npy(TABLE))[:-9], "cut short"),
    (raw_safetensors({"x": entry(0, 8), "y": entry(4, 12)}, bytes(12)), "overlap"),
    (raw_safetensors({"x": entry(0, 8)}, bytes(7)), "past the end"),
    (raw_safetensors({"x": entry(0, 4)}, bytes(4)), "do not span"),
    (raw_safetensors({"x": entry(0, 2, "F8_E4M3")}, bytes(2)), "F8_E4M3"),
    (raw_safetensors({"x": entry(0, 8, shape=[-2])}, bytes(8)), "damaged"),
    (raw_safetensors('{"__metadata__":' + "[" * 100_000, b""), "damaged"),
    (
        raw_safetensors(
            f'{{"x":{json.dumps(entry(0, 8))},"x":{json.dumps(entry(8, 16))}}}', bytes(16)
        ),
        "two tensors",
    ),
]


@pytest.mark.parametrize(("contents", "cause"), BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_bad_files_are_named_with_their_cause(stored, contents, cause):
    message = mind_error(identity("f32", ["rows", "columns"]), stored(contents, "my data"))
    assert cause in message
    assert "my data" in message
