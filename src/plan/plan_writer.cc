#include "plan/plan_writer.h"

#include <algorithm>
#include <utility>

#include "plan/arena_layout.h"

namespace mind::plan {

PlanWriter::PlanWriter(const PlanOptions& plan_options, size_t expected_steps)
    : options(plan_options) {
  plan_.steps.reserve(expected_steps);
  plan_.arguments.reserve(4 * expected_steps);
  plan_.buffers.reserve(2 * expected_steps);
  plan_.nodes.reserve(2 * expected_steps);
  tenancies_.reserve(2 * expected_steps);
}

BufferId PlanWriter::add_buffer(Buffer::Kind kind, size_t index, Dim bytes) {
  plan_.buffers.push_back({kind, static_cast<uint32_t>(index), bytes.word(), site});
  tenancies_.emplace_back();
  return static_cast<BufferId>(plan_.buffers.size() - 1);
}

View PlanWriter::temporary(const TensorType& type) {
  return View::dense(add_buffer(Buffer::Kind::kArena, 0, type.byte_count()), type);
}

View PlanWriter::constant(const Constant& value) {
  plan_.constants.push_back(value);
  const size_t index = plan_.constants.size() - 1;
  return View::dense(add_buffer(Buffer::Kind::kConstant, index, value.byte_count()), value.type());
}

// All literals share one constant, eight bytes each, which `finish` fills in.
View PlanWriter::literal(Scalar value) {
  if (literal_buffer_ == kNoBuffer) literal_buffer_ = constant({}).buffer;
  const int64_t offset = std::ssize(literals_) * (8 / size_of(value.dtype));
  literals_.push_back(value.bits);
  return {literal_buffer_, value.dtype, offset};
}

View PlanWriter::extent(const attrs::Extent& extent) {
  const View view = literal({extent.dtype});
  plan_.extents.push_back(
      {plan_.buffers[view.buffer].index, static_cast<uint32_t>(literals_.size() - 1), extent});
  return view;
}

uint32_t PlanWriter::emit(Action action, List<Argument> arguments) {
  const uint32_t step = next_step();
  const uint32_t index = actions_.add(std::move(action));
  plan_.steps.push_back({actions_[index], index, site,
                         static_cast<uint32_t>(plan_.arguments.size()),
                         static_cast<uint32_t>(arguments.size()), nodes});
  for (const Argument& argument : arguments) {
    plan_.arguments.push_back(argument);
    Buffer& used = plan_.buffers[argument.buffer];
    used.first_step = std::min(used.first_step, step);
    used.last_step = step;
  }
  return step;
}

void PlanWriter::copy(const View& source, const View& destination) {
  if (destination.count() == 0) return;
  note_write(destination.buffer);
  const Shape& shape = destination.layout.shape;
  emit(CopySpec{size_of(source.dtype), words_of(shape),
                words_of(broadcast_layout(source.layout, shape).strides),
                words_of(destination.layout.strides)},
       {source.argument(), destination.argument()});
}

void PlanWriter::note_write(BufferId id) {
  const Buffer& buffer = plan_.buffers[id];
  if (buffer.kind != Buffer::Kind::kOutput || plan_.first_overwrite < next_step()) return;
  if (std::ranges::count(options.in_place, buffer.index, &InPlace::output) != 0)
    plan_.first_overwrite = next_step();
}

void PlanWriter::close_loop(uint32_t first_step) {
  for (size_t i = plan_.steps[first_step].first_argument; i < plan_.arguments.size(); ++i) {
    Buffer& used = plan_.buffers[plan_.arguments[i].buffer];
    if (used.first_step < first_step) used.last_step = next_step() - 1;
  }
}

Plan PlanWriter::finish() && {
  if (literal_buffer_ != kNoBuffer) {
    Buffer& pool = plan_.buffers[literal_buffer_];
    plan_.constants[pool.index] =
        Constant(Tensor::of<uint64_t>({std::ssize(literals_)}, literals_));
    pool.bytes = plan_.constants[pool.index].byte_count();
  }
  const auto is_open = [](const Buffer& buffer) { return Dim::is_expression(buffer.bytes); };
  if (std::ranges::none_of(plan_.buffers, is_open))
    plan_.arena_bytes = lay_out_arena(plan_.buffers);
  plan_.actions = std::move(actions_).finish();
  return std::move(plan_);
}

}  // namespace mind::plan
