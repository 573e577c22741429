#include "profile/work.h"

#include <algorithm>
#include <cmath>

namespace mind::profile {
namespace {

double flops_of(ScalarOp op) {
  using enum ScalarOp;
  if (op == kFma) return 2;
  if (op == kDiv || op == kChainDiv || op == kSqrt || op == kRem) return 8;
  if (op == kPow || op == kRandomBits) return 100;
  return is_polynomial(op) ? 30 : 1;
}

// Broadcasts and overlapping windows read the same memory again, which counts once.
double distinct_elements(const Dims& shape, const Dims& strides) {
  double count = 1;
  double span = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0) continue;
    count *= static_cast<double>(shape[axis]);
    span += static_cast<double>(shape[axis] - 1) * std::abs(static_cast<double>(strides[axis]));
  }
  return std::min(count, span);
}

double count_of(const Dims& shape) { return static_cast<double>(shape.product()); }
// Fills in the bytes that a step reads and writes through each argument, in order.
struct Counter {
  struct Access {
    double bytes;
    bool writes;
  };
  double flops = 0;
  int element_size = 4;
  std::vector<Access> accesses;

  void touch(double count, DType dtype, bool writes) {
    accesses.push_back({count * size_of(dtype), writes});
  }
  void read(double count, DType dtype) { touch(count, dtype, false); }
  void write(double count, DType dtype) { touch(count, dtype, true); }
  void compute(double count, DType dtype) {
    flops += count;
    element_size = std::max<int>(element_size, size_of(dtype));
  }
  void finish_product(const Epilogue& epilogue, double count, int64_t columns, DType dtype) {
    write(count, dtype);
    if (epilogue.add_bias) read(static_cast<double>(columns), dtype);
    compute(count * (int{epilogue.add_bias} + int{epilogue.relu}), dtype);
  }
  void convolve(const ConvShapes& shapes) {
    compute(2 * count_of(shapes.output) * count_of(shapes.filter.range(0, 3)), shapes.dtype);
    read(count_of(shapes.image), shapes.dtype);
  }
  static double picked(const Indexing& indexing) {
    return static_cast<double>(indexing.batch * indexing.index_count) *
           static_cast<double>(indexing.split.outer * indexing.split.inner);
  }
  void read_indices(const Indexing& indexing) {
    read(static_cast<double>(indexing.batch * indexing.index_count), indexing.index_dtype);
  }

  void operator()(const MapSpec& spec) {
    const auto count = static_cast<double>(spec.count);
    for (const Instruction& instruction : spec.code) {
      if (instruction.kind != Instruction::Kind::kApply) continue;
      compute(count * flops_of(instruction.op), instruction.dtype);
    }
    for (const auto& [dtype, layout] : spec.inputs) {
      read(distinct_elements(layout.shape, layout.strides), dtype);
    }
    for (const uint16_t value : spec.outputs) write(count, spec.code[value].dtype);
  }
  void operator()(const ReduceSpec& spec) {
    (*this)(spec.producer);
    const DType dtype = spec.producer.code[spec.value].dtype;
    compute(spec.split.count(), dtype);
    write(static_cast<double>(spec.split.outer * spec.split.inner),
          gives_index(spec.kind) ? DType::kI64 : dtype);
  }
  void operator()(const CopySpec& spec) {
    read(distinct_elements(spec.shape, spec.source_strides) * spec.element_size, DType::kU8);
    write(count_of(spec.shape) * spec.element_size, DType::kU8);
  }
  void operator()(const MatMulSpec& spec) {
    const auto shape = [&](int64_t rows, int64_t columns) {
      return Dims(spec.batch).append(Dims{rows, columns});
    };
    const double count = count_of(shape(spec.m, spec.n));
    compute(2 * count * static_cast<double>(spec.k), spec.dtype);
    read(distinct_elements(shape(spec.m, spec.k), spec.a_strides), spec.dtype);
    read(distinct_elements(shape(spec.k, spec.n), spec.b_strides), spec.dtype);
    finish_product(spec.epilogue, count, spec.n, spec.dtype);
  }
  void operator()(const ConvSpec& spec) {
    const ConvShapes& shapes = spec.shapes;
    convolve(shapes);
    read(count_of(shapes.filter), shapes.dtype);
    finish_product(spec.epilogue, count_of(shapes.output), shapes.output.back(), shapes.dtype);
  }
  void operator()(const ConvFilterGradSpec& spec) {
    convolve(spec.shapes);
    read(count_of(spec.shapes.output), spec.shapes.dtype);
    write(count_of(spec.shapes.filter), spec.shapes.dtype);
  }
  void operator()(const GatherSpec& spec) {
    const Indexing& indexing = spec.indexing;
    const double table = static_cast<double>(indexing.batch) * indexing.split.count();
    read(std::min(picked(indexing), table), indexing.dtype);
    read_indices(indexing);
    write(picked(indexing), indexing.dtype);
  }
  void operator()(const ScatterSpec& spec) {
    const Indexing& indexing = spec.indexing;
    const double table = static_cast<double>(indexing.batch) * indexing.split.count();
    read_indices(indexing);
    read(picked(indexing), indexing.dtype);
    write(std::min(picked(indexing), table) * (spec.add ? 2 : 1), indexing.dtype);
    if (spec.add) compute(picked(indexing), indexing.dtype);
  }
  template <class Kind>
  void operator()([[maybe_unused]] const Kind& action) {
    if constexpr (plan::IsSpec<Kind>) action.tally(*this);
  }
};

}  // namespace

Work work_of(const plan::Plan& plan, size_t first_step, size_t step_count) {
  struct Traffic {
    plan::BufferId buffer;
    bool writes;
    double bytes;
  };
  std::vector<Traffic> traffic;
  Counter counter;
  for (const plan::Step& step : std::span(plan.steps).subspan(first_step, step_count)) {
    counter.accesses.clear();
    std::visit(counter, step.action);
    for (size_t i = 0; i < counter.accesses.size(); ++i) {
      const plan::BufferId id = plan.arguments_of(step)[i].buffer;
      const plan::Buffer& buffer = plan.buffers[id];
      // What lives only among steps that run together, a tile at a time, stays in the cache.
      if (step_count > 1 && buffer.is_in_arena() && buffer.first_step >= first_step &&
          buffer.last_step < first_step + step_count) {
        continue;
      }
      const auto [bytes, writes] = counter.accesses[i];
      const auto known = std::ranges::find_if(traffic, [id, writes = writes](const Traffic& other) {
        return other.buffer == id && other.writes == writes;
      });
      if (known == traffic.end()) {
        traffic.push_back({id, writes, bytes});
      } else {
        known->bytes = std::min(known->bytes + bytes, static_cast<double>(buffer.bytes));
      }
    }
  }
  Work work{counter.flops, 0, counter.element_size};
  for (const Traffic& part : traffic) work.bytes += part.bytes;
  return work;
}

double weight_of(const Node& node, const plan::Step& step) {
  Counter counter;
  if (node.op == Op::kElementwise) {
    counter.flops = static_cast<double>(node.count()) * flops_of(node.scalar_op());
  } else if (const auto* reduce = std::get_if<ReduceSpec>(&step.action)) {
    counter.flops = reduce->split.count();
  } else {
    std::visit(counter, step.action);
    // A product does several times as many operations a second as any other kernel.
    const bool is_product = role_of(node.op) == Role::kProduct || node.op == Op::kConvFilterGrad;
    if (is_product) counter.flops /= 8;
  }
  return std::max({counter.flops, static_cast<double>(node.count()), 1.0});
}

}  // namespace mind::profile
