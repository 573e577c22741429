"""Random nodes. Each generator gives a node's inputs and attributes, for the opset in `d.opset`."""

import numpy as np

GENERATORS = {}


def generates(operators, outputs=1):
    def register(generator):
        GENERATORS.update(dict.fromkeys(operators.split(), (generator, outputs)))
        return generator

    return register


class Draw:
    def __init__(self, seed, op, opsets):
        self.random = np.random.default_rng(seed)
        self.op = op
        self.opset = self.pick(*opsets)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def integers(self, low, high, count):
        return self.random.integers(low, high + 1, count).tolist()

    def flag(self):
        return self.integer(0, 1)

    def axis(self, rank):
        return self.integer(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.random.permutation(rank)[: self.integer(least, rank)]
        return [int(axis) - rank * (self.opset >= 11 and self.flag()) for axis in chosen]

    def shape(self, least_rank=1, most_rank=4):
        return self.integers(1, 4, self.integer(least_rank, most_rank))

    def floats(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def whole(self, low, high, shape, dtype=np.int64):
        return np.asarray(self.random.integers(low, high + 1, shape)).astype(dtype)

    def tensor(self, shape, dtype=None):
        """Of floats or integers, and with ties."""
        dtype = dtype or self.pick("f", "f", "d", "i4", "i8")
        return np.asarray(self.whole(-6, 6, shape) * (0.5 if dtype in "fd" else 1)).astype(dtype)

    def maybe(self, value):
        return self.pick(value, None)


def longs(values):
    return None if values is None else np.array(values, np.int64)


def either(d, since, inputs, attributes, **lists):
    """Lists that are attributes before an opset, and inputs from then on."""
    if d.opset >= since:
        return [*inputs, *map(longs, lists.values())], attributes
    return inputs, {**attributes, **lists}


@generates(
    "Celu Elu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink Softplus Softsign ThresholdedRelu "
    "Gelu Round Sign IsInf Erf Sigmoid"
)
def activation(d):
    numbers = {name: d.maybe(d.pick(0.5, 1.0, 2.5)) for name in ("alpha", "beta", "gamma", "lambd")}
    options = {"bias": 0.25, "approximate": d.pick("none", "tanh"), "detect_negative": d.flag()}
    return [d.tensor(d.shape(0), "f") * np.float32(d.pick(1, 10))], {**numbers, **options}


@generates("Add Sub Mul Div Mod Max Min Mean Sum Pow PRelu Less GreaterOrEqual Equal")
def binary(d):
    a = d.tensor(d.shape(0), "f" if d.op in ("Mean", "Sum") else None)
    shape = [d.pick(1, extent) for extent in a.shape[d.integer(0, a.ndim) :]]
    shape = shape if d.opset >= 8 else a.shape
    b = d.tensor(shape, None if d.op == "Pow" else a.dtype.char)
    if d.op == "Pow":
        a, b = np.asarray(abs(a) + 1).astype(a.dtype), np.asarray(abs(b))
    return [a, np.where(b == 0, 1, b).astype(b.dtype)], {
        "fmod": int(a.dtype.kind == "f") or d.flag()
    }


@generates("Clip")
def clip(d):
    x = d.tensor(d.shape(), "f")
    low, high = d.maybe(d.pick(-1.0, 1.0, *[2.0] * (d.opset >= 11))), d.maybe(1.5)
    if d.opset < 11:
        return [x], {"min": low, "max": high}
    return [x, *(None if bound is None else np.float32(bound) for bound in (low, high))], {}


@generates(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def reduction(d):
    x = d.tensor(d.integers(1, 3, d.integer(1, 3)), "f" if "Log" in d.op else None)
    options = {"keepdims": d.maybe(d.flag()), "noop_with_empty_axes": d.flag()}
    x = abs(x) + 1 if d.op == "ReduceLogSum" else np.clip(x, -2, 2)
    return either(d, 13 if d.op == "ReduceSum" else 18, [x], options, axes=d.maybe(d.axes(x.ndim)))


@generates("ArgMax ArgMin Softmax LogSoftmax Hardmax Flatten LpNormalization")
def along_an_axis(d):
    x = d.tensor(d.shape(2), "f")
    options = {"keepdims": d.flag(), "select_last_index": d.flag(), "p": d.integer(1, 2)}
    return [x], {"axis": d.maybe(d.axis(x.ndim)), **options}


@generates("CumSum CumProd")
def cumulative(d):
    x = d.tensor(d.shape())
    return [x, longs(d.axis(x.ndim))], {"exclusive": d.flag(), "reverse": d.flag()}


@generates("TopK", outputs=2)
def top_k(d):
    x = d.tensor(d.shape(), "f")
    axis = d.axis(x.ndim)
    k = d.integer(1, x.shape[axis])
    return [x, *[longs([k])] * (d.opset >= 10)], {"axis": axis, "k": k, "largest": d.flag()}


@generates("Slice")
def slices(d):
    x = d.tensor(d.shape())
    axes = d.axes(x.ndim)
    ends = [d.pick(d.integer(-6, 6), d.integer(-6, 6), -(2**63), 2**62) for _ in axes]
    inputs, options = either(
        d, 10, [x], {}, starts=d.integers(-6, 6, len(axes)), ends=ends, axes=axes
    )
    steps = longs([d.pick(1, 2, -1, -3) for _ in axes])
    return inputs + [steps] * (d.opset >= 10), options


@generates("Pad")
def pad(d):
    x = d.floats(*d.integers(4, 6, d.integer(1, 3)))
    mode = d.pick("constant", "edge", "reflect", *["wrap"] * (d.opset >= 19))
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    pads = d.integers(-1, 1 if mode == "reflect" else 5, 2 * len(axes or x.shape))
    if d.opset < 11:
        return [x], {"mode": mode, "pads": pads, "value": 1.5}
    return [x, longs(pads), d.maybe(np.float32(2)), longs(axes)], {"mode": mode}


@generates("Squeeze Unsqueeze")
def squeeze(d):
    x = d.floats(*d.integers(1, 2, 3))
    axes = d.axes(x.ndim)
    if d.op == "Squeeze":
        axes = [axis for axis in axes if x.shape[axis] == 1] or None
    else:
        # A negative axis counts from the end of the result.
        axes = [axis - len(axes) * (axis < 0) for axis in axes]
    return either(d, 13, [x], {}, axes=axes)


@generates("Split", outputs=3)
def split(d):
    sizes = d.maybe(d.integers(0, 3, 3))
    extent = sum(sizes) if sizes else d.pick(6, 9, *[5, 7, 8] * (d.opset >= 18))
    options = {"axis": 1, "num_outputs": None if sizes else 3}
    return either(d, 13, [d.floats(2, extent)], options, split=sizes)


@generates("Shape Trilu EyeLike Transpose")
def matrices(d):
    x = d.tensor(d.shape(2, 2 if d.op == "EyeLike" else 4), "f")
    options = {name: d.maybe(d.integer(-5, 5)) for name in ("start", "end", "k")}
    options.update(upper=d.flag(), perm=d.maybe(d.random.permutation(x.ndim).tolist()))
    return [x, *[longs(d.integer(-5, 5))] * (d.op == "Trilu")], options


@generates("Expand Tile CenterCropPad")
def grown(d):
    x = d.tensor(d.shape())
    if d.op == "Expand":
        return [x, longs([2] + [d.pick(1, n if n > 1 else 3) for n in x.shape])], {}
    return [x, longs(d.integers(d.op != "Tile", 3, x.ndim))], {}


@generates("DepthToSpace SpaceToDepth")
def blocks(d):
    size = d.integer(1, 3)
    x = d.floats(2, 2 * size * size, size, 2 * size)
    return [x], {"blocksize": size, "mode": d.pick("DCR", "CRD")}


@generates("Range")
def counting(d):
    dtype = d.pick(np.float32, np.float64, np.int32, np.int64)
    unit = d.pick(0.1, 0.3, 0.25) if dtype in (np.float32, np.float64) else 1
    values = d.integer(-9, 9), d.integer(-30, 30), d.pick(1, 2, 3, -1, -2)
    return [dtype(value * unit) for value in values], {}


@generates("Gather GatherElements ScatterElements")
def indexed(d):
    x = d.tensor(d.shape(), "f")
    axis = d.axis(x.ndim)
    shape = d.shape(0, 2) if d.op == "Gather" else [d.integer(1, n) for n in x.shape]
    how = d.pick("add", "mul", "max", "min") if d.opset >= 18 else None
    if d.op == "ScatterElements" and how is None:
        shape[axis] = 1
    indices = d.whole(-x.shape[axis] * (d.opset >= 11), x.shape[axis] - 1, shape)
    return [x, indices, *[d.floats(*shape)] * ("Scatter" in d.op)], {"axis": axis, "reduction": how}


@generates("GatherND ScatterND")
def indexed_by_tuples(d):
    x = d.tensor(d.shape(2), "f")
    batch = d.flag() if d.op == "GatherND" and d.opset >= 12 else 0
    extents = x.shape[batch : d.integer(batch + 1, x.ndim)]
    how = d.pick("add", "mul", "max", "min") if d.opset >= 18 else None
    rows = [*x.shape[:batch], 3 if how else 1]
    indices = np.stack([d.whole(-n, n - 1, rows) for n in extents], -1)
    updates = [d.floats(*rows, *x.shape[len(extents) :])] * (d.op == "ScatterND")
    return [x, indices, *updates], {"batch_dims": batch, "reduction": how}


@generates("OneHot")
def one_hot(d):
    indices = d.whole(-5 * (d.opset >= 11), 5, d.shape(1, 2), d.pick("i8", "f"))
    return [indices, longs(4), np.float32([2, 7])], {"axis": d.axis(indices.ndim + 1)}


@generates("ReverseSequence")
def reverse_sequence(d):
    x, time = d.floats(*d.shape(2)), d.flag()
    lengths = d.whole(0, x.shape[time], x.shape[1 - time])
    return [x, lengths], {"time_axis": time, "batch_axis": 1 - time}


@generates("Gemm")
def gemm(d):
    options = {"transA": d.flag(), "transB": d.flag(), "alpha": 0.5, "beta": d.pick(0.0, 1.0, -2.0)}
    a, b = d.floats(2, 3), d.floats(3, 4)
    c = d.floats(*d.pick((), (4,), (2, 1), (2, 4)))
    return [a.T if options["transA"] else a, b.T if options["transB"] else b, c], options


@generates("MatMul")
def matmul(d):
    left, right = d.pick((), (2,), (3, 1, 2)), d.pick((5,), (5, 2), (4, 5, 2))
    return [d.floats(*left, 5), d.floats(*right)], {}


def window(d, rank, dilates):
    taps = d.integers(1, 3, rank)
    options = {"kernel_shape": taps, "strides": d.integers(1, 3, rank)}
    if d.flag():
        # ONNX Runtime departs from the specification where a stride is longer than the window.
        options["strides"] = [d.integer(1, size) for size in taps]
        return {**options, "auto_pad": d.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    pads = [d.integer(0, size - 1) for size in taps * 2]
    return {**options, "pads": pads, "dilations": d.integers(1, 2, rank) if dilates else None}


@generates("AveragePool MaxPool LpPool")
def pool(d):
    rank = d.integer(1, 3)
    options = {"count_include_pad": d.flag(), "p": d.integer(1, 3), **window(d, rank, True)}
    options["ceil_mode"] = d.flag() * ("pads" in options)
    return [d.floats(2, 2, *d.integers(5, 8, rank))], options


@generates("MaxUnpool")
def unpool(d):
    shape = [2, 2, d.integer(4, 5), d.integer(6, 7)]
    given = d.maybe(longs(shape))
    indices = d.random.permutation(96 if given is None else np.prod(shape))[:24].reshape(2, 2, 2, 3)
    return [d.floats(2, 2, 2, 3), indices, given], {"kernel_shape": [2, 2], "strides": [2, 2]}


@generates("Conv ConvTranspose")
def convolution(d):
    rank, groups = d.integer(1, 3), d.integer(1, 2)
    options = {"group": groups, **window(d, rank, True)}
    x = d.floats(1, 2 * groups, *d.integers(5, 7, rank))
    channels = (3 * groups, 2) if d.op == "Conv" else (2 * groups, 3)
    options["output_padding"] = d.maybe([d.integer(0, s - 1) for s in options["strides"]])
    if "auto_pad" not in options and d.flag():
        sizes = zip(x.shape[2:], options["strides"], options["kernel_shape"], strict=True)
        options["output_shape"] = [(n - 1) * s + k - d.integer(0, k - 1) for n, s, k in sizes]
    return [
        x,
        d.floats(*channels, *options["kernel_shape"]),
        d.maybe(d.floats(3 * groups)),
    ], options


@generates("GridSample")
def grid_sample(d):
    rank = d.integer(2, 3) if d.opset >= 20 else 2
    mode = d.pick("nearest", "linear", *["cubic"] * (rank == 2))
    options = {"align_corners": d.flag(), "padding_mode": d.pick("zeros", "border", "reflection")}
    options["mode"] = "bi" * (d.opset < 20 and mode != "nearest") + mode
    return [d.floats(2, 2, *d.integers(2, 5, rank)), d.floats(2, *[3] * rank, rank)], options


@generates("AffineGrid")
def affine_grid(d):
    rank = d.integer(2, 3)
    size = longs([2, 1, *d.integers(2, 5, rank)])
    return [d.floats(2, rank, rank + 1), size], {"align_corners": d.flag()}


@generates("Resize Upsample")
def resize(d):
    mode = d.pick("nearest", "linear", *["cubic"] * (d.opset >= 11))
    # In binary these are exact, so ONNX Runtime's f32 coordinates pick the right pixels.
    choices = [2, 1.5, 1.25] + [0.5, 0.75] * (d.op == "Resize")
    choices += [1.3, 2.1] * (mode != "nearest") + [0.7] * (mode != "nearest" and d.op == "Resize")
    x, scales = d.floats(1, 2, *d.integers(4, 8, 2)), [1, 1, d.pick(*choices), d.pick(*choices)]
    if d.opset < 11:
        inputs = [x, *[np.float32(scales)] * (d.opset >= 9)]
        return inputs, {"mode": mode, "scales": [*map(float, scales)]}
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates += ["tf_crop_and_resize"] * (mode != "nearest")
    coordinates += ["half_pixel_symmetric"] * (d.opset >= 19)
    antialias = d.flag() * (mode != "nearest" and d.opset >= 18)
    axes = d.maybe(d.pick([2, 3], [3, 2])) if d.opset >= 18 else None
    options = {
        "mode": mode,
        "coordinate_transformation_mode": d.pick(*coordinates),
        "nearest_mode": d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "cubic_coeff_a": d.maybe(-0.5),
        "extrapolation_value": 9.0,
        "antialias": antialias,
        "exclude_outside": d.flag() * (mode == "cubic" or antialias),
        "axes": axes,
    }
    kept = axes or slice(None)
    region = np.float32([[0, 0, d.pick(-0.21, 0.13), 0], [1, 1, 0.77, d.pick(0.5, 1.27)]])[:, kept]
    if mode == "nearest" or d.flag():
        return [x, region.ravel(), np.float32(scales)[kept]], options
    # No axis keeps its extent, since ONNX Runtime would not crop it.
    policy = d.pick("stretch", "not_larger", "not_smaller") if axes else None
    sizes = longs([1, 2, *d.pick(d.integers(2, 3, 2), d.integers(9, 15, 2))])[kept]
    no_scales = np.float32([]) if d.opset < 13 else None
    return [x, region.ravel(), no_scales, sizes], {**options, "keep_aspect_ratio_policy": policy}


@generates("BatchNormalization InstanceNormalization GroupNormalization LRN")
def channel_normalization(d):
    count = {"BatchNormalization": 4, "LRN": 0}.get(d.op, 2)
    extent = 2 if d.op == "GroupNormalization" and d.opset < 21 else 4
    options = {"epsilon": 0.1, "num_groups": 2, "size": d.pick(1, 3, 5), "alpha": 0.5, "bias": 2.0}
    return [d.floats(2, 4, 3, 2), *(abs(d.floats(extent)) for _ in range(count))], options


@generates("LayerNormalization RMSNormalization MeanVarianceNormalization")
def layer_normalization(d):
    x, axis = d.floats(2, 3, 4, 5), d.axis(4)
    count = {"LayerNormalization": d.integer(1, 2), "RMSNormalization": 1}.get(d.op, 0)
    parameters = [d.floats(*x.shape[axis:]) for _ in range(count)]
    return [x, *parameters], {"axis": axis, "epsilon": 0.1, "axes": d.maybe([1, 3])}


@generates("Attention", outputs=4)
def attention(d):
    groups, queries, keys = d.integer(1, 2), d.integer(1, 4), d.integer(1, 4)
    heads, past = groups * d.integer(1, 2), d.pick(0, 0, 3)
    if past and queries == 1:
        keys = 1  # ONNX Runtime would let a lone query see all the new keys, even if causal.
    qkv = [
        d.floats(2, heads, queries, 4),
        d.floats(2, groups, keys, 4),
        d.floats(2, groups, keys, 6),
    ]
    options = {"is_causal": d.flag(), "softcap": d.maybe(1.5), "scale": d.maybe(0.3)}
    options.update(left_window_size=d.maybe(d.integer(0, 2)), qk_matmul_output_mode=3)
    options["right_window_size"] = None if options["is_causal"] else d.maybe(d.integer(0, 2))
    if d.flag():
        qkv = [x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for x in qkv]
        options.update(q_num_heads=heads, kv_num_heads=groups)
    shape = [*d.pick([], [heads], [2, 1], [2, heads]), queries, past + keys]
    allowed = d.whole(0, 1, shape, bool)
    mask = d.pick(None, allowed, np.where(allowed, d.floats(*shape), np.float32(-np.inf)))
    if past:
        return [*qkv, mask, d.floats(2, groups, past, 4), d.floats(2, groups, past, 6)], options
    return [
        *qkv,
        mask,
        None,
        None,
        d.maybe(d.whole(0, keys, 2)) if d.opset >= 24 else None,
    ], options


@generates("RotaryEmbedding")
def rotary_embedding(d):
    turned, positions = d.pick(0, 4), d.maybe(d.whole(0, 4, (2, 3)))
    shape = [*([2, 3] if positions is None else [5]), (turned or 8) // 2]
    x = d.floats(*d.pick((2, 2, 3, 8), (2, 3, 16)))
    options = {"interleaved": d.flag(), "rotary_embedding_dim": turned, "num_heads": 2}
    return [x, d.floats(*shape), d.floats(*shape), positions], options


@generates("RNN GRU LSTM", outputs=2)
def recurrent(d):
    direction = d.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op]
    names = [d.pick("Tanh", "Sigmoid", "Softsign") for _ in range(functions * ways)]
    options = {"direction": direction, "hidden_size": 2, "activations": d.maybe(names)}
    options.update(linear_before_reset=d.flag(), input_forget=d.flag(), clip=d.maybe(0.8))
    optional = [d.floats(ways, 4 * gates), d.whole(1, 4, 3, "i4"), d.floats(ways, 3, 2)]
    optional += [d.floats(ways, 3, 2), d.floats(ways, 6)] * (d.op == "LSTM")
    weights = d.floats(ways, 2 * gates, 3), d.floats(ways, 2 * gates, 2)
    return [d.floats(4, 3, 3), *weights, *map(d.maybe, optional)], options


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    rest = d.shape(0, 2)
    labels = d.whole(0, 3, [3, *rest])
    labels[0] = 0
    options = {"reduction": d.pick("mean", "sum", "none"), "ignore_index": d.maybe(2)}
    return [d.floats(3, 4, *rest), labels, d.maybe(abs(d.floats(4)))], options


def bytes_of(d, shape, dtype):
    return d.whole(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@generates("QuantizeLinear DequantizeLinear")
def quantization(d):
    dtype, axis = d.pick("u1", "i1"), d.pick(0, 1, -1)
    x = d.tensor([4, 5], "f") * 20 if d.op == "QuantizeLinear" else bytes_of(d, [4, 5], dtype)
    block = d.pick(0, 2, 3) if d.opset >= 21 else 0
    shape = list(x.shape) if block else d.pick([], [x.shape[axis]]) if d.opset >= 13 else []
    if block:
        shape[axis] = -(-shape[axis] // block)
    scale = np.asarray(2.0 ** d.whole(-2, 3, shape), np.float32)
    return [x, scale, d.maybe(bytes_of(d, shape, dtype))], {"axis": axis, "block_size": block}


@generates("DynamicQuantizeLinear", outputs=3)
def dynamic_quantization(d):
    return [d.pick(abs, np.positive, np.zeros_like)(d.floats(*d.shape()))], {}


@generates("MatMulInteger QLinearMatMul ConvInteger QLinearConv")
def integer_products(d):
    options = window(d, 2, True)
    shapes = (
        ([1, 2, 6, 5], [3, 2, *options["kernel_shape"]]) if "Conv" in d.op else ([2, 5], [5, 3])
    )
    a, b = (bytes_of(d, shape, "u1") for shape in shapes)
    each = d.pick([], [3]) if "QLinear" in d.op else []
    a_zero, b_zero = bytes_of(d, [], "u1"), np.full(each, d.integer(0, 255), "u1")
    if "Integer" in d.op:
        return [a, b, d.maybe(a_zero), d.maybe(b_zero)], options
    b_scale = np.asarray(2.0 ** d.whole(-2, 0, each), np.float32)
    return [a, np.float32(0.5), a_zero, b, b_scale, b_zero, np.float32(128), np.uint8(99)], options


@generates("DFT")
def fourier(d):
    parts, axis, inverse = d.integer(1, 2), d.pick(1, 2, -2), d.flag()
    one_sided = d.flag() * (parts == 1 + inverse)
    # ONNX Runtime differs from NumPy where a length cuts or pads a one-sided spectrum.
    length = None if one_sided and inverse else d.integer(3, 9)
    inputs = [d.floats(2, 5, 6, parts), d.maybe(longs(length))]
    options = {"axis": axis, "inverse": inverse, "onesided": one_sided}
    return inputs + [longs(axis)] * (d.opset >= 20), options


@generates("STFT")
def short_time_fourier(d):
    parts, length = d.integer(1, 2), d.integer(3, 8)
    window = d.maybe(d.floats(length)) if parts == 1 else None
    inputs = [d.floats(2, 20, parts), longs(d.integer(1, 5)), window, longs(length)]
    return inputs, {"onesided": d.flag() * (parts == 1)}


@generates("HannWindow HammingWindow BlackmanWindow")
def signal_window(d):
    return [longs(d.integer(3, 9))], {"periodic": d.flag()}


@generates("Col2Im")
def columns_to_image(d):
    taps, strides, dilations = d.integers(1, 3, 2), d.integers(1, 2, 2), d.integers(1, 2, 2)
    pads = d.integers(0, 1, 4)
    room = [6 + pads[i] + pads[i + 2] - (taps[i] - 1) * dilations[i] - 1 for i in range(2)]
    x = d.floats(2, 2 * np.prod(taps), np.prod(np.floor_divide(room, strides) + 1))
    options = {"strides": strides, "dilations": dilations, "pads": pads}
    return [x, longs([6, 6]), longs(taps)], options
