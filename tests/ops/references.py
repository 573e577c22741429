"""Plain float64 NumPy forms of the ops that NumPy lacks."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalize(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def attention(q, k, v, allowed=True):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    return softmax(np.where(allowed, scores, -np.inf)) @ v


def paged_attention(query, keys, values, pages, positions, scale, window):
    rows = []
    for q, own, position in zip(query, pages, positions, strict=True):
        seen = slice(max(position + 1 - window, 0), position + 1)
        k, v = np.concatenate(keys[own], -1)[0, :, seen], np.concatenate(values[own], 1)[0, seen]
        rows.append(softmax(q @ k * scale) @ v)
    return np.array(rows)


def written_keys(shape, key, pages, positions):
    keys = np.zeros(shape, key.dtype)
    keys[pages[range(len(key)), positions // shape[3]], :, :, positions % shape[3]] = key
    return keys


def cross_entropy(logits, targets):
    if targets.dtype.kind != "f":
        targets = np.eye(logits.shape[-1])[targets]
    return -(targets * np.log(softmax(logits))).sum(-1).mean()


def windows(x, size, strides=(1, 1), pads=((0, 0), (0, 0)), dilations=(1, 1), fill=0.0):
    """[batch, rows, columns, row taps, column taps, channels]"""
    x = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    rows, columns = (
        np.arange(0, extent - (taps - 1) * dilation, stride)[:, None] + np.arange(taps) * dilation
        for extent, taps, stride, dilation in zip(
            x.shape[1:3], size, strides, dilations, strict=True
        )
    )
    return x[:, rows[:, None, :, None], columns[None, :, None, :]]


def conv2d(x, w, groups=1, **geometry):
    patches = np.split(windows(x, w.shape[:2], **geometry), groups, -1)
    parts = zip(patches, np.split(w, groups, -1), strict=True)
    return np.concatenate([np.tensordot(patch, filters, 3) for patch, filters in parts], -1)


def conv(x, w, stride=1, pad=0):
    """Any number of spatial axes."""
    count = w.ndim - 2
    x = np.pad(x, [(0, 0), *[(pad, pad)] * count, (0, 0)])
    patches = sliding_window_view(x, w.shape[:count], tuple(range(1, count + 1)))
    patches = patches[:, *[slice(None, None, stride)] * count]
    return np.tensordot(np.moveaxis(patches, count + 1, -1), w, count + 1)


def conv_transpose(x, w, stride, before=0, after=0):
    """Each element adds a copy of the filter. A negative amount adds zeros."""
    extents = (np.array(x.shape[1:-1]) - 1) * stride + w.shape[:-2]
    y = np.zeros((len(x), *(extents + max(-after, 0)), w.shape[-2]))
    for position in np.ndindex(x.shape[1:-1]):
        box = [slice(p * stride, p * stride + n) for p, n in zip(position, w.shape, strict=False)]
        y[:, *box] += np.einsum("ni,...oi->n...o", x[:, *position], w)
    return y[:, *[slice(before, extent - after) for extent in extents]]


def resize_line(x, size, align_corners=False):
    """Linear, on [batch, length, channels]."""
    length = x.shape[1]
    middles = (np.arange(size) + 0.5) * length / size - 0.5
    places = np.linspace(0, length - 1, size) if align_corners else middles
    return np.apply_along_axis(lambda line: np.interp(places, range(length), line), 1, x)


def rotated(x, angles, interleaved=False):
    pairs = angles.shape[-1]
    first = np.arange(pairs) * (2 if interleaved else 1)
    second = first + (1 if interleaved else pairs)
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles)
    return assigned(assigned(x, (..., first), turned.real), (..., second), turned.imag)


def rnn(x, w, u, lengths):
    """Each sequence of the batch on its own, backwards."""
    outputs = np.zeros((*x.shape[:2], len(u)))
    for row, length in enumerate(lengths):
        h = np.zeros(len(u))
        for t in reversed(range(length)):
            outputs[t, row] = h = np.tanh(x[t, row] @ w + h @ u)
    return outputs


def gru(x, w, u, b=0, d=0, h=0, resets_first=False):
    h = h + np.zeros((*x.shape[1:-1], len(u)))
    outputs = np.zeros((len(x), *h.shape))
    for t, step in enumerate(x):
        (xr, xz, xn), (hr, hz, hn) = np.split(step @ w + b, 3, -1), np.split(h @ u + d, 3, -1)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        recalled = np.split((r * h) @ u + d, 3, -1)[2] if resets_first else r * hn
        outputs[t] = h = (1 - z) * np.tanh(xn + recalled) + z * h
    return outputs, h


def lstm(x, w, u, b=0, d=0, h=0, c=0):
    h, c = (state + np.zeros((*x.shape[1:-1], len(u))) for state in (h, c))
    outputs = np.zeros((len(x), *h.shape))
    for t, step in enumerate(x):
        i, f, g, o = np.split(step @ w + b + h @ u + d, 4, -1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        outputs[t] = h = sigmoid(o) * np.tanh(c)
    return outputs, h, c


def assigned(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def random_bits(key, counters):
    """Threefry-2x32-20."""
    counters = np.asarray(counters, np.uint64)
    keys = [key & 0xFFFFFFFF, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    low = counters.astype(np.uint32) + np.uint32(keys[0])
    high = (counters >> np.uint64(32)).astype(np.uint32) + np.uint32(keys[1])
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            low = low + high
            high = (high << turn | high >> (32 - turn)) ^ low
        low = low + np.uint32(keys[group % 3])
        high = high + np.uint32(keys[(group + 1) % 3]) + np.uint32(group)
    return low.astype(np.uint64) | high.astype(np.uint64) << np.uint64(32)


def fraction(bits, dtype):
    digits = np.finfo(dtype).nmant + 1
    return (bits >> np.uint64(64 - digits)).astype(dtype) * dtype(2.0**-digits)


def uniform(seed, shape, dtype=np.float32):
    return fraction(random_bits(seed, np.arange(math.prod(shape))), dtype).reshape(shape)


def normal(seed, shape):
    """The f32 numbers, without their rounding errors."""
    bits = random_bits(seed, np.arange(math.prod(shape))).reshape(shape)
    u, v = (fraction(word, np.float32).astype(float) for word in (bits, bits << np.uint64(32)))
    return np.sqrt(-2 * np.log(1 - u)) * np.cos(2 * np.pi * v)


def nms(boxes, scores, threshold):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas, kept = (high - low).prod(1), []
    for i in np.argsort(-scores, stable=True):
        shared = (np.minimum(high[i], high[kept]) - np.maximum(low[i], low[kept])).clip(0).prod(1)
        if (shared / (areas[i] + areas[kept] - shared) <= threshold).all():
            kept.append(i)
    return np.array(kept, np.int64)
