#include "cpu/simd/block_loop.h"
#include "cpu/simd/block_ops_tables.h"
#include "cpu/simd/element_casts.h"

namespace mind::cpu {
namespace {

using enum ScalarOp;

template <ScalarOp kOp, class T>
[[gnu::flatten]] void run_op(const void* a, const void* b, const void* c, void* result,
                             int64_t count) {
  const hn::ScalableTag<T> d;
  const hn::Rebind<uint8_t, decltype(d)> bools;
  for_each_vector(d, count, [&](auto at) {
    if constexpr (kOp == kSelect) {
      const auto mask = mask_from_bools(d, at.load(bools, a));
      at.store(hn::IfThenElse(mask, at.load(d, b), at.load(d, c)), d, result);
    } else if constexpr (is_comparison(kOp)) {
      const auto mask = compare_lanes<kOp>(d, at.load(d, a), at.load(d, b));
      at.store(bools_from_mask(d, mask), bools, result);
    } else if constexpr (info(kOp).arity == 1) {
      at.store(apply_op<kOp>(d, at.load(d, a)), d, result);
    } else if constexpr (info(kOp).arity == 2) {
      at.store(apply_op<kOp>(d, at.load(d, a), at.load(d, b)), d, result);
    } else {
      at.store(apply_op<kOp>(d, at.load(d, a), at.load(d, b), at.load(d, c)), d, result);
    }
  });
}

template <ScalarOp kOp, class T>
[[gnu::flatten]] void run_rows(const void* rows, const void* numbers, void* result,
                               int64_t row_count, int64_t width) {
  const hn::ScalableTag<T> d;
  for (int64_t row = 0; row < row_count; ++row) {
    const auto number = hn::Set(d, static_cast<const T*>(numbers)[row]);
    const T* from = static_cast<const T*>(rows) + row * width;
    T* to = static_cast<T*>(result) + row * width;
    for_each_vector(d, width,
                    [&](auto at) { at.store(apply_op<kOp>(d, at.load(d, from), number), d, to); });
  }
}

template <class T>
RowOp row_loop_for(ScalarOp op) {
  switch (op) {
    case kAdd: return run_rows<kAdd, T>;
    case kSub: return run_rows<kSub, T>;
    case kMul: return run_rows<kMul, T>;
    case kDiv: return run_rows<kDiv, T>;
    default: return nullptr;
  }
}

// One loop serves both signs where the sign changes no bit.
constexpr bool ignores_sign(ScalarOp op) {
  return op == kNeg || op == kNot || op == kPopCount || op == kAdd || op == kSub || op == kMul ||
         op == kAnd || op == kOr || op == kXor || op == kShiftLeft || op == kEqual ||
         op == kNotEqual || op == kSelect || op == kFma;
}

template <ScalarOp kOp, class T>
constexpr BlockOp loop_for() {
  constexpr DType kDType = dtype_of<T>();
  if constexpr (kOp == kCast || !contains(info(kOp).dtypes, kDType) ||
                is_maths_function(kOp, is_float(kDType))) {
    return nullptr;
  } else if constexpr (is_integer(kDType) && ignores_sign(kOp)) {
    return run_op<kOp, std::make_unsigned_t<T>>;
  } else {
    return run_op<kOp, LaneOf<T>>;
  }
}

struct Row {
  BlockOp by_dtype[kDTypeCount] = {};
};

template <ScalarOp kOp, class... Types>
constexpr Row row_of() {
  Row row;
  ((row.by_dtype[static_cast<int>(dtype_of<Types>())] = loop_for<kOp, Types>()), ...);
  return row;
}

constexpr Row kRows[] = {
#define MIND_ROW(op, ...) row_of<op, bool, int32_t, uint32_t, int64_t, uint64_t, float, double>(),
    MIND_SCALAR_OPS(MIND_ROW)
#undef MIND_ROW
};

}  // namespace

template <>
BlockOp vector_op<kThisIsa>(ScalarOp op, DType dtype) {
  return kRows[static_cast<int>(op)].by_dtype[static_cast<int>(dtype)];
}

template <>
RowOp vector_row_op<kThisIsa>(ScalarOp op, DType dtype) {
  if (dtype == DType::kF32) return row_loop_for<float>(op);
  return dtype == DType::kF64 ? row_loop_for<double>(op) : nullptr;
}

}  // namespace mind::cpu
