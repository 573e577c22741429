"""Real applications, unchanged, give the same answers on mindc as on ONNX Runtime."""

import applications
import pytest
from conftest import slow


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


@slow
@pytest.mark.parametrize("name", applications.APPLICATIONS)
def test_an_application(name):
    (actual, _, ours), (expected, _, theirs) = (applications.run(name, x) for x in (True, False))
    assert (ours, theirs) == ("mindc.onnxruntime", "onnxruntime")
    assert len(expected) >= 4
    assert leaves(actual) == pytest.approx(leaves(expected), abs=2e-3 if name == "Piper" else 1e-4)
