"""What a statement of a generated program may return, when it need not have NumPy's very bits.

Each bound is the sum of NumPy's rounding error and mindc's, from the usual analysis: a few units in
the last place for a function of one element, and n roundings for a sum of n terms.
"""

from typing import NamedTuple

import numpy as np

# NumPy's vectorized functions err by up to 4 ULP, mindc's by 2.5, and its composites chain three.
FUNCTION_ULPS = 12


def _magnitude(x):
    """In float64, with 0 for an infinity or a NaN, which makes results that need no tolerance."""
    x = np.abs(np.asarray(x, np.float64))
    return np.where(np.isfinite(x), x, 0)


def _terms(operands):
    return max(np.size(x) for x in operands) + 2


def _unless_overflow(bound, largest_step, info):
    """Whether a step overflows depends on the order of the steps, so then anything goes."""
    return np.where(largest_step < float(info.max) / 2, bound, np.inf)


def exact(function, operands, result, info):
    return 0.0


def two_roundings(function, operands, result, info):
    """For `//`. Where floats are half a unit apart, its last step may round either way."""
    return 2 * float(info.eps) * _magnitude(result)


def few_ulps(function, operands, result, info):
    return FUNCTION_ULPS * (float(info.eps) * _magnitude(result) + float(info.smallest_subnormal))


def few_ulps_of_a_sum(function, operands, result, info):
    """For logaddexp, which adds up to log(2) to its larger operand."""
    return few_ulps(function, operands, _magnitude(result) + 1, info)


def summed(function, operands, result, info):
    total, terms = function(*map(_magnitude, operands)), _terms(operands)
    bound = terms * (float(info.eps) * total + float(info.smallest_subnormal))
    # A mean's sum is larger than the mean, but float16 is summed in float32 for one.
    return _unless_overflow(bound, total * (terms if info.bits > 16 else 1), info)


def dotted(function, operands, result, info):
    """NumPy's `dot` skips a lone factor of 0, even where the other is infinite."""
    is_skipped = any(np.size(x) == 1 and not np.any(x) for x in operands)
    is_finite = all(np.isfinite(x).all() for x in operands)
    return np.inf if is_skipped and not is_finite else summed(function, operands, result, info)


def contracted(function, operands, result, info):
    """NumPy's `einsum` takes a broadcast factor out of the sum, even if it is infinite."""
    is_factored = any(x.shape[-1] == 1 and np.isinf(x).any() for x in operands)
    return np.inf if is_factored else summed(function, operands, result, info)


def multiplied(function, operands, result, info):
    (x,) = map(_magnitude, operands)
    smallest = function(np.where(x == 0, 1, np.minimum(x, 1)))
    bound = _terms(operands) * float(info.eps) * _magnitude(result)
    bound = np.where(smallest > float(info.tiny), bound, np.inf)
    return _unless_overflow(bound, function(np.maximum(x, 1)), info)


def variance(function, operands, result, info):
    """An error in the mean adds its square to the result."""
    largest, terms = _magnitude(operands[0]).max(initial=0), _terms(operands)
    step = terms * float(info.eps)
    bound = 2 * (step * _magnitude(result) + (step * largest) ** 2)
    bound += terms * float(info.smallest_subnormal)
    return _unless_overflow(bound, 4 * terms * largest**2, info)


def root_of_variance(function, operands, result, info):
    root = _magnitude(result)
    bound = variance(function, operands, root**2, info)
    return np.fmin(bound / root, np.sqrt(bound))


def averaged(function, operands, result, info):
    """Over all elements, with weights that may cancel."""
    x, weights = map(_magnitude, operands)
    step, total = _terms(operands) * float(info.eps), np.sum(operands[1], dtype=np.float64)
    products = (x * weights).sum()
    spread = products + _magnitude(result) * weights.sum() + float(info.tiny)
    bound = 2 * step * spread / abs(total) if abs(total) > 4 * step * weights.sum() else np.inf
    return _unless_overflow(bound, products + weights.sum(), info)


def other_dtypes(operands, result):
    """The dtypes that docs/reference/python.md allows in place of NumPy's float result."""
    if not isinstance(result, np.ndarray | np.generic) or result.dtype.kind != "f":
        return []
    dtypes = [x.dtype for x in operands if isinstance(x, np.ndarray | np.generic)]
    if all(dtype.kind != "f" and dtype.itemsize <= 2 for dtype in dtypes):
        return [np.float32, np.float64]
    own = [x.dtype for x in operands if hasattr(x, "dtype") and type(x) is not np.float64]
    stays_float32 = own and np.result_type(*own) == np.float32 and result.dtype == np.float64
    return [np.float32] if stays_float32 else []


class Expected(NamedTuple):
    """For each dtype that the result may have, its value and the most that it may differ."""

    by_dtype: dict


def expect(bound, function, *operands):
    result = function(*operands)
    attempts = [operands] + [
        [np.asarray(x).astype(dtype) for x in operands] for dtype in other_dtypes(operands, result)
    ]
    by_dtype = {}
    for values in attempts:
        value = np.asarray(result if values is operands else function(*values))
        if value.dtype not in by_dtype:
            by_dtype[value.dtype] = value, bound(function, values, value, np.finfo(value.dtype))
    return Expected(by_dtype)


def compare(actual, expected):
    """How they differ, or None; and the number of elements that no bound applies to."""
    actual = np.asarray(actual)
    if not isinstance(expected, Expected):
        expected = Expected({np.asarray(expected).dtype: (np.asarray(expected), 0.0)})
    if actual.dtype not in expected.by_dtype:
        return f"the dtype is {actual.dtype}, not {' or '.join(map(str, expected.by_dtype))}", 0
    value, bound = expected.by_dtype[actual.dtype]
    if actual.shape != value.shape:
        return f"the shape is {actual.shape}, not {value.shape}", 0
    agrees, unbounded = actual == value, 0
    if value.dtype.kind == "f":
        # So that a result at the very edge of the range may round to either side of it.
        largest = float(np.finfo(value.dtype).max)
        a, b = (np.clip(x.astype(np.float64), -largest, largest) for x in (actual, value))
        is_free = np.broadcast_to(np.isinf(bound), value.shape)
        is_near = (np.asarray(bound) > 0) & (abs(a - b) <= bound)
        agrees = agrees | (np.isnan(a) & np.isnan(b)) | is_near | is_free
        unbounded = int(is_free.sum())
    if agrees.all():
        return None, unbounded
    return f"it is {actual.tolist()}, not {value.tolist()} within {bound}", unbounded
