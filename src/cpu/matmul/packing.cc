#include "cpu/matmul/packing.h"

#include "os/memory.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace mind::cpu::gemm {
namespace {

// A smaller weight may as well be held twice for a moment.
constexpr int64_t kLeastReleasedBytes = 16 << 20;

}  // namespace

bool covers_once(const Constant& constant, const Layout& walk) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < walk.shape.size(); ++axis) {
    if (walk.shape[axis] != 1) axes.emplace_back(walk.strides[axis], walk.shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t covered = size_of(constant.type().dtype);
  for (const auto& [stride, extent] : axes) {
    if (stride != covered) return false;
    covered *= extent;
  }
  return covered == constant.byte_count();
}

void pack_block(const Loops& loops, const Source& from, int64_t depth, int64_t columns,
                std::byte* to) {
  const int64_t size = loops.element_size;
  int64_t column = 0;
  if (from.column_stride == size) {
    column = columns & -loops.panel_columns;
    loops.pack(from, depth, column / loops.panel_columns, loops.panel_columns * size, to);
  }
  for (; column < columns; column += loops.panel_columns) {
    const int64_t width = std::min(loops.panel_columns, columns - column);
    loops.copy({from.data + column * from.column_stride, from.row_stride, from.column_stride},
               depth, width, {to + depth * column * size, packed_bytes(loops, 1, width)},
               RowEnd::kPadded);
  }
}

void pack_matrix(const Loops& loops, const std::byte* from, const RightShape& shape,
                 std::byte* to) {
  for (int64_t step = 0; step < shape.k; step += kChainLength) {
    pack_block(loops, {from + step * shape.step_stride, shape.step_stride, shape.column_stride},
               std::min(kChainLength, shape.k - step), shape.n,
               to + packed_bytes(loops, step, shape.n));
  }
}

PackedWeights share_packed(const ConstantWeights& weights, Packing packing) {
  packing.recipe.push_back(weights.byte_offset);
  if (weights.byte_offset != 0) {
    packing.pack = [pack = std::move(packing.pack), offset = weights.byte_offset](
                       const std::byte* elements, std::byte* to) { pack(elements + offset, to); };
  }
  return weights.constant->packed(std::move(packing));
}

PackedWeights pack_shared(const Loops& loops, const ConstantWeights& weights,
                          const RightShape& shape, const Layout& batch) {
  std::vector<int64_t> recipe = {
      weights.byte_offset, loops.element_size, loops.lanes, loops.panel_columns, shape.k, shape.n,
      shape.step_stride,   shape.column_stride};
  recipe.insert(recipe.end(), batch.shape.begin(), batch.shape.end());
  recipe.insert(recipe.end(), batch.strides.begin(), batch.strides.end());
  if (auto known = weights.constant->find_packed(recipe)) return known;
  const int64_t count = batch.shape.product();
  const int64_t each = packed_bytes(loops, shape.k, shape.n);
  const auto pack = [=, offset = weights.byte_offset](const std::byte* from, std::byte* to) {
    for (int64_t index = 0; index < count; ++index) {
      pack_matrix(loops, from + offset + offset_of(batch.shape, batch.strides, index), shape,
                  to + index * each);
    }
  };
  const Layout walk = {Dims(batch.shape).append(Dims{shape.k, shape.n}),
                       Dims(batch.strides).append(Dims{shape.step_stride, shape.column_stride})};
  Packing packing{std::move(recipe), each * count, pack, covers_once(*weights.constant, walk)};
  if (count == 1 && shape.column_stride == loops.element_size && each >= kLeastReleasedBytes) {
    packing.pack_and_release = [=](const std::byte* from, std::byte* to) {
      for (int64_t step = 0; step < shape.k; step += kChainLength) {
        RightShape part = shape;
        part.k = std::min(kChainLength, shape.k - step);
        const std::byte* const rows = from + step * shape.step_stride;
        pack_matrix(loops, rows, part, to + packed_bytes(loops, step, shape.n));
        os::release_pages(
            {reinterpret_cast<const char*>(rows), static_cast<size_t>(part.k * shape.step_stride)});
      }
    };
  }
  return weights.constant->packed(std::move(packing));
}

bool are_finite(const std::byte* weights, const RightShape& shape) {
  // A magnitude of infinity or more carries into the sign bit, which vectorises.
  uint32_t carries = 0;
  for (int64_t step = 0; step < shape.k; ++step) {
    const auto scan = [&](const auto stride) {
      for (int64_t column = 0; column < shape.n; ++column) {
        uint32_t bits;
        std::memcpy(&bits, weights + step * shape.step_stride + column * stride, sizeof bits);
        carries |= (bits & 0x7fffffff) + 0x00800000;
      }
    };
    shape.column_stride == sizeof(float) ? scan(std::integral_constant<int64_t, sizeof(float)>())
                                         : scan(shape.column_stride);
  }
  return carries >> 31 == 0;
}

}  // namespace mind::cpu::gemm
