// The primitives, with their traits and attributes. src/primitives has the rules of each.
#pragma once

#include <type_traits>

#include "base/conv_geometry.h"
#include "base/dims.h"
#include "base/scalar_op.h"

namespace mind {

// What a primitive is to the planner. It also decides which rules the primitive needs.
enum class Role : uint8_t {
  kLeaf,     // Has no operands.
  kFused,    // Joins a fused element-wise loop.
  kProduct,  // A kernel that may take a bias and a relu with it.
  kKernel,   // Any other kernel, or some copies.
  kView,     // Reads its operand's memory through other strides.
  kAlias,    // Is its operand, under a second name.
  kRegions,  // Runs graphs of its own.
  kResult,   // Takes one result of those.
  kEffect,   // Gives nothing.
};

inline constexpr int kAnyCount = -1;

// Stored graphs hold the names, so rows may come in any order.
// clang-format off
#define MIND_PRIMITIVES(ROW)                                     \
  /* attributes, name, operands, role */                         \
  ROW(Param,          "param",              0,         kLeaf)    \
  ROW(Literal,        "literal",            0,         kLeaf)    \
  ROW(Constant,       "constant",           0,         kLeaf)    \
  ROW(Iota,           "iota",               0,         kLeaf)    \
  ROW(Extent,         "extent",             0,         kLeaf)    \
  ROW(Elementwise,    "elementwise",        kAnyCount, kFused)   \
  ROW(Reduce,         "reduce",             1,         kFused)   \
  ROW(CumSum,         "cumsum",             1,         kKernel)  \
  ROW(ArgSort,        "argsort",            1,         kKernel)  \
  ROW(MatMul,         "matmul",             2,         kProduct) \
  ROW(Conv,           "conv2d",             2,         kProduct) \
  ROW(ConvFilterGrad, "conv2d_filter_grad", 2,         kKernel)  \
  ROW(IntegerMatMul,  "integer_matmul",     4,         kProduct) \
  ROW(IntegerConv,    "integer_conv2d",     4,         kProduct) \
  ROW(NarrowMatMul,   "narrow_matmul",      kAnyCount, kProduct) \
  ROW(NarrowConv,     "narrow_conv2d",      kAnyCount, kProduct) \
  ROW(Forest,         "forest",             5,         kKernel)  \
  ROW(PagedAttention, "paged_attention",    6,         kKernel)  \
  ROW(Lu,             "lu",                 1,         kKernel)  \
  ROW(Cholesky,       "cholesky",           1,         kKernel)  \
  ROW(Qr,             "qr",                 1,         kKernel)  \
  ROW(Eigh,           "eigh",               1,         kKernel)  \
  ROW(Jacobi,         "jacobi",             1,         kKernel)  \
  ROW(Svd,            "svd",                1,         kKernel)  \
  ROW(SolveLower,     "solve_lower",        2,         kKernel)  \
  ROW(Solve,          "solve",              2,         kKernel)  \
  ROW(LeastSquares,   "least_squares",      3,         kKernel)  \
  ROW(Fft,            "fft",                kAnyCount, kKernel)  \
  ROW(Reshape,        "reshape",            1,         kView)    \
  ROW(Transpose,      "transpose",          1,         kView)    \
  ROW(Broadcast,      "broadcast",          1,         kView)    \
  ROW(Slice,          "slice",              1,         kView)    \
  ROW(Windows,        "windows",            1,         kView)    \
  ROW(OverlapAdd,     "overlap_add",        1,         kKernel)  \
  ROW(Pad,            "pad",                2,         kKernel)  \
  ROW(Concat,         "concat",             kAnyCount, kKernel)  \
  ROW(Gather,         "gather",             2,         kKernel)  \
  ROW(Scatter,        "scatter",            3,         kKernel)  \
  ROW(SetSlice,       "set_slice",          2,         kKernel)  \
  ROW(Contiguous,     "contiguous",         1,         kKernel)  \
  ROW(Identity,       "identity",           1,         kAlias)   \
  ROW(StopGradient,   "stop_gradient",      1,         kAlias)   \
  ROW(If,             "if",                 kAnyCount, kRegions) \
  ROW(Loop,           "loop",               kAnyCount, kRegions) \
  ROW(Result,         "result",             1,         kResult)  \
  ROW(Print,          "print",              kAnyCount, kEffect)  \
  ROW(Assert,         "assert",             1,         kEffect)  \
  ROW(Measure,        "measure",            1,         kEffect)
// clang-format on

// `fields` lists a primitive's attributes in the order in which nodes and stored models hold them.
// A comment that starts with brackets gives the operands.
namespace attrs {

struct None {
  void fields(auto& /*visit*/) {}
};

struct Param {
  DType dtype{};
  Shape shape;
  void fields(auto& visit) { visit(dtype, shape); }
};

struct Literal {
  DType dtype{};
  uint64_t bits = 0;
  void fields(auto& visit) { visit(dtype, bits); }
};

// The payload's tensor.
struct Constant : None {};

// Each element's flat position, as an i64.
struct Iota {
  Shape shape;
  void fields(auto& visit) { visit(shape); }
};

// A symbolic extent as a scalar, converted as a cast from i64 would.
struct Extent {
  DType dtype{};
  Dim value;
  void fields(auto& visit) { visit(dtype, value); }
};

// The operands broadcast as in NumPy.
struct Elementwise {
  ScalarOp function{};
  DType cast_to{};
  void fields(auto& visit) {
    visit(function);
    if (function == ScalarOp::kCast) visit(cast_to);
  }
};

// Removes the axes in [first, last). Of no elements it gives the identity, or the position 0.
struct Reduce {
  ReduceKind kind{};
  int first = 0;
  int last = 0;
  void fields(auto& visit) { visit(kind, first, last); }
};

struct CumSum {
  int axis = 0;
  bool reverse = false;
  void fields(auto& visit) { visit(axis, reverse); }
};

struct ArgSort {
  int axis = 0;
  bool descending = false;
  void fields(auto& visit) { visit(axis, descending); }
};

// (a, b), of rank 2 or more. The leading axes broadcast.
struct MatMul : None {};

// (image, filter)
struct Conv {
  ConvGeometry geometry;
  void fields(auto& visit) {
    for (WindowAxis* axis : {&geometry.height, &geometry.width}) {
      visit(axis->stride, axis->dilation, axis->pad_before, axis->pad_after);
    }
    visit(geometry.groups);
  }
};

// (image, the gradient of the convolution's output)
struct ConvFilterGrad {
  Conv conv;
  int64_t filter_height = 0;
  int64_t filter_width = 0;
  void fields(auto& visit) { visit(conv, filter_height, filter_width); }
};

// (a, b, a's zero point, b's zero point or one for each column), all of 8 bits. It gives the exact
// i32 product of the operands less their zero points.
struct IntegerMatMul : None {};

// Likewise for (image, filter, and their zero points). Padding has the image's zero point.
struct IntegerConv {
  Conv conv;
  void fields(auto& visit) { visit(conv); }
};

// (f32 x, values) or (x, values, scales) or (x, values, scales, zero points). It is x times the
// transpose of the weights that those stand for, as in ops/quantization.h.
struct NarrowMatMul {
  int bits = 8;
  int64_t block = 0;
  bool rounds_activations = false;
  void fields(auto& visit) { visit(bits, block, rounds_activations); }
};

// Likewise for an image and a filter of 8 or 16 bits, with a scale for each output channel.
struct NarrowConv {
  Conv conv;
  bool rounds_activations = false;
  void fields(auto& visit) { visit(conv, rounds_activations); }
};

// (x, nodes, thresholds, trees, leaves). Each row of x goes down each decision tree, and the leaves
// that it reaches are combined in the trees' order. base/forest_tables.h describes the tables.
struct Forest {
  ReduceKind combine{};
  int64_t targets = 0;
  void fields(auto& visit) { visit(combine, targets); }
};

// (query, keys, values, pages, positions, scale). Each row of the query attends to its own
// sequence in a cache of pages, up to its position. kernel/paged_attention_spec.h has the shapes.
struct PagedAttention {
  int64_t window = 0;  // The most keys that a query sees, or 0 for all.
  void fields(auto& visit) { visit(window); }
};

// The primitives of linear algebra take f64 stacks of matrices, of rank 3, and give all their
// results in one. Where they work on columns, each is a row of the operand and of the result.

// [n, n] gives [n + 1, n]: both factors, and then the operand's row that each of theirs stands for.
struct Lu : None {};
// Reads the lower triangle. The first pivot that is not positive leaves a zero or a NaN.
struct Cholesky : None {};
// k columns of m >= k elements give [k, m + k]: each column of Q, and then that of R.
struct Qr : None {};

// A symmetric [n, n] gives a row of eigenvalues in no order, and then a row for each vector.
struct Eigh {
  bool with_vectors = true;
  void fields(auto& visit) { visit(with_vectors); }
};

// Rotates the rows of [n, n] until they are orthogonal. With vectors, each goes on for n more
// elements, which start as the identity's. Only the expansion of Svd stages it.
struct Jacobi {
  bool with_vectors = true;
  void fields(auto& visit) { visit(with_vectors); }
};

// k columns of m >= k elements give k singular values in falling order. With vectors it is
// [k, 1 + m + k], in which the left and the right vector follow each value.
struct Svd {
  bool with_vectors = true;
  void fields(auto& visit) { visit(with_vectors); }
};

// (a, b). Reads the lower triangle of a.
struct SolveLower {
  bool unit_diagonal = false;
  void fields(auto& visit) { visit(unit_diagonal); }
};

// (a, b). The system of a's transpose, which a gradient needs, shares the factors of a.
struct Solve {
  bool transposed = false;
  void fields(auto& visit) { visit(transposed); }
};

// (a, b, for each matrix the share of its largest singular value up to which one counts as 0)
struct LeastSquares {
  bool transposed = false;
  void fields(auto& visit) { visit(transposed); }
};

// (real parts, imaginary parts) of [rows, n] give [rows, 2, n]. A real signal alone gives
// [rows, 2, n / 2 + 1]. kernel/fft_spec.h says which lengths it takes.
struct Fft : None {};

struct Reshape {
  Shape shape;
  void fields(auto& visit) { visit(shape); }
};

struct Transpose {
  Dims permutation;
  void fields(auto& visit) { visit(permutation); }
};

struct Broadcast {
  Shape shape;
  void fields(auto& visit) { visit(shape); }
};

struct Slice {
  Shape starts, counts, steps;
  void fields(auto& visit) { visit.interleaved(starts, counts, steps); }
};

// The axis becomes two: the window's positions, and its taps.
struct Windows {
  int axis = 0;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  void fields(auto& visit) { visit(axis, taps, stride, dilation); }
};

// The adjoint of Windows.
struct OverlapAdd {
  int axis = 0;
  Dim extent;
  int64_t stride = 1;
  int64_t dilation = 1;
  void fields(auto& visit) { visit(axis, extent, stride, dilation); }
};

// (x, a scalar to fill with)
struct Pad {
  Shape before, after, between;
  void fields(auto& visit) { visit.interleaved(before, after, between); }
};

struct Concat {
  int axis = 0;
  void fields(auto& visit) { visit(axis); }
};

// (table, indices). A table [B..., P..., n, Q...] and indices [B..., I...] give
// [B..., P..., I..., Q...], where B has `batch_axes` axes and n is at `axis`.
struct Gather {
  int axis = 0;
  int batch_axes = 0;
  void fields(auto& visit) { visit(axis, batch_axes); }
};

// (table, indices, updates). Replaces or adds to what a gather would pick, in index order.
struct Scatter {
  Gather picks;
  bool add = false;
  void fields(auto& visit) { visit(picks, add); }
};

// (x, update). Replaces or adds to what the slice would read.
struct SetSlice {
  bool add = false;
  Slice place;
  void fields(auto& visit) { visit(add, place); }
};

// A dense copy that no pass removes.
struct Contiguous : None {};
// Lets a gradient tell one use of a value from another.
struct Identity : None {};
struct StopGradient : None {};

// (condition, captures...). Both regions take the captures.
struct If : None {};

// (trips, go, carried..., captures...). While `go` holds and the i64 index is below `trips`, the
// region maps (index, carried..., captures...) to (go, carried...).
struct Loop {
  int64_t carried_count = 0;
  Dim trip_bound = -1;  // A constant that `trips` cannot exceed, or -1.
  void fields(auto& visit) { visit(carried_count, trip_bound); }
};

// (an if or a loop)
struct Result {
  int64_t index = 0;
  void fields(auto& visit) { visit(index); }
};

// (enabled, values...). The payload has the texts that `prim::print` describes.
struct Print : None {};
// (condition). The payload's text says why.
struct Assert : None {};

// (i64s, or floats as their 32-bit words). Each becomes the value of a new symbol, which later
// nodes may have in their shapes. It never stands in a region.
struct Measure {
  Shape symbols;
  void fields(auto& visit) { visit(symbols); }
};

}  // namespace attrs

// With more terms, a sum of products of 8-bit numbers could pass i32.
inline constexpr int64_t kMostIntegerTerms = 32768;

// Where a loop's carried values start among its operands, and among its region's parameters and
// outputs.
inline constexpr int kFirstCarriedOperand = 2;
inline constexpr int kFirstCarriedInRegion = 1;

enum class Op : uint8_t {
#define MIND_ROW(Name, ...) k##Name,
  MIND_PRIMITIVES(MIND_ROW)
#undef MIND_ROW
};

struct OpTraits {
  std::string_view name;
  int operand_count;
  Role role;
};

inline constexpr OpTraits kOpTraits[] = {
#define MIND_ROW(Name, name, operands, role) {name, operands, Role::role},
    MIND_PRIMITIVES(MIND_ROW)
#undef MIND_ROW
};
inline constexpr int kOpCount = std::size(kOpTraits);

constexpr const OpTraits& traits(Op op) { return kOpTraits[static_cast<int>(op)]; }
constexpr std::string_view name_of(Op op) { return traits(op).name; }
constexpr Role role_of(Op op) { return traits(op).role; }
constexpr bool is_view(Op op) { return role_of(op) == Role::kView; }
// Whether it exists only for its gradient, so that every back end runs its expansion.
constexpr bool is_always_expanded(Op op) {
  return op == Op::kSvd || op == Op::kSolve || op == Op::kLeastSquares;
}
// Whether it is defined by other primitives, to which a back end may leave it.
constexpr bool has_expansion(Op op) {
  return op == Op::kIntegerMatMul || op == Op::kIntegerConv || op == Op::kNarrowMatMul ||
         op == Op::kNarrowConv || op == Op::kForest || op == Op::kPagedAttention || op == Op::kLu ||
         op == Op::kCholesky || op == Op::kQr || op == Op::kEigh || op == Op::kJacobi ||
         op == Op::kSolveLower || op == Op::kFft || op == Op::kSetSlice || is_always_expanded(op);
}
constexpr bool has_regions(Op op) { return role_of(op) == Role::kRegions; }
constexpr bool gives_tensor(Op op) { return !has_regions(op) && role_of(op) != Role::kEffect; }
// Whether it makes a tensor from other tensors.
constexpr bool maps_tensors(Op op) {
  return gives_tensor(op) && role_of(op) != Role::kLeaf && role_of(op) != Role::kResult;
}

template <class Attrs>
constexpr Op op_of() = delete;
#define MIND_ROW(Name, ...)           \
  template <>                         \
  constexpr Op op_of<attrs::Name>() { \
    return Op::k##Name;               \
  }
MIND_PRIMITIVES(MIND_ROW)
#undef MIND_ROW

// Calls `visitor(std::type_identity<Attrs>{})` for the op's struct of attributes.
template <class Visitor>
decltype(auto) visit_op(Op op, Visitor&& visitor) {
  switch (op) {
#define MIND_ROW(Name, ...) \
  case Op::k##Name: return visitor(std::type_identity<attrs::Name>{});
    MIND_PRIMITIVES(MIND_ROW)
#undef MIND_ROW
  }
  __builtin_unreachable();
}

}  // namespace mind
