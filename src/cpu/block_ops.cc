#include "cpu/block_ops.h"

#include <cstring>

#include "base/scalar.h"
#include "cpu/dispatch.h"
#include "cpu/simd/block_ops_tables.h"

namespace mind::cpu {
namespace {

template <size_t kElementSize>
void copy_elements(const void* a, const void*, const void*, void* result, int64_t count) {
  if (count > 0) std::memmove(result, a, count * kElementSize);
}

// Through memcpy, because the result may be the operand under another type.
template <class To, class From>
void cast_one_by_one(const void* a, const void*, const void*, void* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, static_cast<const From*>(a) + i, sizeof value);
    const To converted = convert<To>(value);
    std::memcpy(static_cast<To*>(result) + i, &converted, sizeof converted);
  }
}

}  // namespace

BlockOp block_op(Isa isa, ScalarOp op, DType dtype) {
  const BlockOp loop = dispatch(isa, [&]<Isa kIsa> {
    const BlockOp simple = vector_op<kIsa>(op, dtype);
    return simple != nullptr ? simple : vector_function<kIsa>(op, dtype);
  });
  MIND_CHECK(loop != nullptr);
  return loop;
}

RowOp row_op(Isa isa, ScalarOp op, DType dtype) {
  return dispatch(isa, [&]<Isa kIsa> { return vector_row_op<kIsa>(op, dtype); });
}

BlockOp block_cast(Isa isa, DType from, DType to) {
  const BlockOp loop = dispatch(isa, [&]<Isa kIsa> { return vector_cast<kIsa>(from, to); });
  if (loop != nullptr) return loop;
  return visit_dtype(from, [&]<class From>(From) -> BlockOp {
    if (is_copy(from, to)) return copy_elements<sizeof(From)>;
    return visit_dtype(to, []<class To>(To) -> BlockOp { return cast_one_by_one<To, From>; });
  });
}

}  // namespace mind::cpu
