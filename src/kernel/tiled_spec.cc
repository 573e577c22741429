#include "kernel/tiled_spec.h"

#include <algorithm>
#include <numeric>

namespace mind {
namespace {

// The first batch axis with more than one item, or else that of the rows.
int leading_axis(const MatMulSpec& spec) {
  const auto* found = std::ranges::find_if(spec.batch, [](int64_t items) { return items > 1; });
  return static_cast<int>(found - spec.batch.begin());
}

class StructureFinder {
 public:
  RowStructure find(const RowWiseSpec& spec) && {
    std::visit([this](const auto& kind) { add(kind); }, spec);
    return std::move(structure_);
  }

 private:
  void add(const MapSpec& spec) {
    for (const auto& [dtype, layout] : spec.inputs) read(dtype, layout);
    for (const uint16_t output : spec.outputs) write(spec.code[output].dtype, spec.count);
    for (const Instruction& instruction : spec.code) {
      divide(instruction.kind == Instruction::Kind::kIndex ? 1 : spec.count);
    }
  }

  void add(const ReduceSpec& spec) {
    add(spec.producer);
    write(gives_index(spec.kind) ? DType::kI64 : spec.producer.code[spec.value].dtype,
          spec.split.outer * spec.split.inner);
    divide(spec.split.outer);
  }

  void add(const MatMulSpec& spec) {
    const int axis = leading_axis(spec);
    const Dims batch = spec.batch.from(axis);
    read(spec.dtype, {Dims(batch).append(Dims{spec.m, spec.k}), spec.a_strides.from(axis)});
    if (batch.empty()) {
      share(spec.dtype, spec.k * spec.n);
    } else {
      read(spec.dtype, {Dims(batch).append(Dims{spec.k, spec.n}), spec.b_strides.from(axis)});
    }
    write(spec.dtype, batch.product() * spec.m * spec.n);
    if (spec.epilogue.add_bias) share(spec.dtype, spec.n);
  }

  void add(const ConvSpec& spec) {
    const ConvShapes& shapes = spec.shapes;
    read(shapes.dtype, Layout::dense(shapes.image));
    share(shapes.dtype, shapes.filter.product());
    write(shapes.dtype, shapes.output.product());
    if (spec.epilogue.add_bias) share(shapes.dtype, shapes.output.back());
  }

  void divide(int64_t extent) { structure_.rows = std::gcd(structure_.rows, extent); }

  void read(DType dtype, const Layout& layout) {
    const int64_t size = size_of(dtype);
    RowAccess access{.end = size};
    if (!layout.shape.empty()) access = {layout.shape[0], layout.strides[0] * size, 0, size};
    for (int axis = 1; axis < layout.shape.size(); ++axis) {
      const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis] * size;
      (reach < 0 ? access.lowest : access.end) += reach;
    }
    structure_.accesses.push_back(access);
    divide(access.extent);
  }

  void share(DType dtype, int64_t count) {
    structure_.accesses.push_back({.end = count * size_of(dtype)});
  }

  void write(DType dtype, int64_t count) {
    structure_.accesses.push_back({count, size_of(dtype), 0, size_of(dtype), true});
  }

  RowStructure structure_{.rows = 0};
};

struct RowCutter {
  int64_t taken;
  int64_t rows;

  void cut(int64_t& extent) const { extent = extent / rows * taken; }

  void operator()(MapSpec& spec) const {
    cut(spec.count);
    for (MapSpec::Input& input : spec.inputs) {
      cut(input.layout.shape[0]);
      input.layout = input.layout.collapsed();
    }
  }
  void operator()(ReduceSpec& spec) const {
    (*this)(spec.producer);
    cut(spec.split.outer);
  }
  void operator()(MatMulSpec& spec) const {
    const int axis = leading_axis(spec);
    cut(axis < spec.batch.size() ? spec.batch[axis] : spec.m);
  }
  void operator()(ConvSpec& spec) const {
    cut(spec.shapes.image[0]);
    cut(spec.shapes.output[0]);
  }
};

}  // namespace

RowStructure row_structure(const RowWiseSpec& spec) { return StructureFinder().find(spec); }

RowWiseSpec first_rows(RowWiseSpec spec, int64_t taken, int64_t rows) {
  std::visit(RowCutter{taken, rows}, spec);
  return spec;
}

}  // namespace mind
