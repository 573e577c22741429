#pragma once

#include <cstdint>

namespace mind {

// The primitives. Each comment gives (operands) and [attributes]. op_table.cc has the type rules,
// and primitives.h a function to emit each one. Stored graphs hold names, not these numbers.
enum class Op : uint8_t {
  kParam,     // [dtype, dims...]
  kLiteral,   // [dtype, bits]: a scalar.
  kConstant,  // The payload's tensor.
  kIota,      // [dims...]: each element's flat position, as i64.

  kElementwise,     // (operands...) [scalar op, and a cast's dtype]. Broadcasts as NumPy does.
  kReduce,          // (x) [kind, first, last]: removes the axes in [first, last).
  kCumSum,          // (x) [axis, reverse]
  kArgSort,         // (x) [axis, descending]
  kMatMul,          // (a, b), of rank 2 or more. The leading axes broadcast.
  kConv,            // (image, filter) [geometry]
  kConvFilterGrad,  // (image, output gradient) [geometry, filter height, filter width]

  kReshape,    // (x) [dims...]
  kTranspose,  // (x) [permutation...]
  kBroadcast,  // (x) [dims...]
  kSlice,      // (x) [start, count, step for each axis]
  kWindows,    // (x) [axis, taps, stride, dilation]: the axis becomes two, positions and taps.

  kOverlapAdd,  // (windows) [axis, extent, stride, dilation]: the adjoint of kWindows.
  kPad,         // (x, scalar fill) [before, after, between for each axis]
  kConcat,      // (parts...) [axis]
  kGather,      // (table, indices) [axis, batch axes]
  kScatter,     // (table, indices, updates) [axis, batch axes, add]

  kContiguous,    // (x): a dense copy that no pass removes.
  kIdentity,      // (x): a second name, so that a gradient can tell one use of x from another.
  kStopGradient,  // (x)

  // (condition, captures...). Both regions take the captures.
  kIf,
  // (trips, go, carried..., captures...) [carried count, bound on the trips or -1]. While `go`
  // holds and the i64 index is below `trips`, the region maps (index, carried..., captures...) to
  // (go, carried...).
  kLoop,
  kResult,  // (an if or a loop) [index]

  kPrint,   // (enabled, values...). The payload has the texts that `prim::print` describes.
  kAssert,  // (condition). The payload's text says why.
};
inline constexpr int kOpCount = static_cast<int>(Op::kAssert) + 1;

constexpr bool is_view(Op op) { return op >= Op::kReshape && op <= Op::kWindows; }
constexpr bool has_regions(Op op) { return op == Op::kIf || op == Op::kLoop; }
constexpr bool gives_tensor(Op op) { return !has_regions(op) && op < Op::kPrint; }

// Where a loop's carried values start among its operands, and among its region's parameters and
// outputs.
inline constexpr int kFirstCarriedOperand = 2;
inline constexpr int kFirstCarriedInRegion = 1;

}  // namespace mind
