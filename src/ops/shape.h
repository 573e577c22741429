// Functions that move elements and change none. Negative axes count from the end.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

using prim::contiguous;

// One extent may be -1.
Value reshape(Value x, const Shape& shape);
// Merges the axes from `first` to `last`, both included.
Value flatten(Value x, int64_t first = 0, int64_t last = -1);
// The axes are positions in the result.
Value expand_dims(Value x, const Dims& axes);
// No axes means every axis of extent 1.
Value squeeze(Value x, const Dims& axes = {});
Value broadcast_to(Value x, const Shape& shape);

// Reverses the axes.
Value transpose(Value x);
Value transpose(Value x, const Dims& permutation);
Value swap_axes(Value x, int64_t a, int64_t b);
Value move_axis(Value x, int64_t from, int64_t to);
// No axes means all.
Value flip(Value x, const Dims& axes = {});

Value concat(List<Value> parts, int64_t axis = 0);
Value stack(List<Value> parts, int64_t axis = 0);
// Parts of these sizes, which add up to the extent.
Values split(Value x, List<Dim> sizes, int64_t axis = 0);
// One count for each axis.
Value tile(Value x, const Shape& repeats);

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };
// One amount for each axis. `fill` is a scalar, and only kConstant reads it.
Value pad(Value x, const Shape& before, const Shape& after, Operand fill = 0,
          PadMode mode = PadMode::kConstant);

// The lower or upper triangle of the last two axes, from the diagonal `offset` above the main one.
Value tril(Value x, Dim offset = 0);
Value triu(Value x, Dim offset = 0);

// The axes in [0, rank), in the order given. Fails with E3004 or E3005.
Dims normalize_axes(std::string_view op, const Dims& axes, int rank);

}  // namespace mind::ops
