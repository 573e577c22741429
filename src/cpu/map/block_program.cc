#include "cpu/map/block_program.h"

#include <bit>

#include "base/text.h"
#include "cpu/prebuilt_loops.h"
#include "cpu/work_split.h"

namespace mind::cpu {
namespace {

constexpr int64_t kAlignedElements = 8;
constexpr int64_t kShortestRealigned = 1024;

bool reads_position(const MapSpec& spec) {
  return std::any_of(spec.code.begin(), spec.code.end(), [](const Instruction& instruction) {
    return instruction.kind == Instruction::Kind::kIndex;
  });
}

int64_t argument_bytes(const MapSpec& spec) {
  int64_t bytes = 0;
  for (const MapSpec::Input& input : spec.inputs) bytes += size_of(input.dtype);
  for (const uint16_t output : spec.outputs) bytes += size_of(spec.code[output].dtype);
  return bytes;
}

int64_t choose_block(int64_t bytes_per_element, int64_t count) {
  constexpr uint64_t kCacheBytes = uint64_t{24} * 1024;
  constexpr int64_t kShortest = 256;
  constexpr int64_t kLongest = 1024;
  const auto fitting = static_cast<int64_t>(std::bit_floor(kCacheBytes / (bytes_per_element + 1)));
  return std::min(std::clamp(fitting, kShortest, kLongest), round_up(count, kAlignment));
}

// A generated loop reads its addresses from the table in each trip. If the first trip has to wait
// for the stores that filled it, Zen 3 goes on holding those loads back, which costs a fifth.
void settle_places([[maybe_unused]] int64_t count) {
#if defined(__x86_64__)
  constexpr int64_t kWorthAFence = 4096;
  if (count >= kWorthAFence) asm volatile("lfence" : : : "memory");
#endif
}

}  // namespace

BlockProgram::BlockProgram(const MapSpec& spec, std::optional<KeptValue> kept, const Target& target)
    : code_(spec, kept, target),
      places_(spec),
      block_(choose_block(argument_bytes(spec) + code_.register_bytes(), spec.count)),
      longest_block_(std::min(block_, spec.count)),
      uniform_length_(code_.broadcasts() ? 1 : longest_block_),
      grain_(block_),
      kept_size_(kept ? size_of(kept->dtype) : 0),
      nanoseconds_(code_.nanoseconds()) {
  const Isa isa = target.isa;
  if (const BlockStep* step = code_.lone_step()) row_op_ = RowScalarOp::find(spec, *step, isa);
  ScratchLayout scratch;
  scratch.add(code_.place_count() * sizeof(std::byte*));
  registers_offset_ = scratch.add(code_.register_bytes() * block_);
  if (reads_position(spec)) {
    iota_ = plane_loops(isa).iota;
    index_offset_ = scratch.add(block_ * sizeof(int64_t));
  }
  dense_.reserve(places_.index);
  uint32_t argument = 0;
  const auto add_dense = [&](DType dtype) {
    dense_.push_back({argument, static_cast<uint32_t>(size_of(dtype))});
    nanoseconds_ += kNanosecondsPerByte * size_of(dtype);
  };
  const auto reads_by_rows = [&](const Layout& layout) {
    // Precompiled loops need a repeated element spread out, and prefer a pattern to short blocks.
    return RowInput::suits(layout, isa) &&
           (code_.generated_loops() != 0 ||
            !(RowInput::repeats(layout) || StagedInput::is_pattern(layout)));
  };
  for (const MapSpec::Input& input : spec.inputs) {
    const int size = size_of(input.dtype);
    if (input.layout.is_dense()) {
      add_dense(input.dtype);
    } else if (is_uniform(input.layout)) {
      uniform_.push_back({argument, scratch.add(block_ * size), plane_loops(isa).splat(size)});
    } else if (reads_by_rows(input.layout)) {
      const bool repeats = RowInput::repeats(input.layout);
      by_rows_.push_back({argument, scratch.add(repeats ? block_ * size : 0),
                          repeats ? plane_loops(isa).splat(size) : nullptr, RowInput(input)});
      if (!repeats) nanoseconds_ += kNanosecondsPerByte * size;
    } else {
      const StagedInput staged(input, block_, isa);
      staged_.push_back({argument, scratch.add(staged.buffer_bytes()), staged});
      nanoseconds_ += staged.nanoseconds();
      grain_ = std::max(grain_, staged.grain());
    }
    ++argument;
  }
  for (const uint16_t output : spec.outputs) {
    add_dense(spec.code[output].dtype);
    ++argument;
  }
  scratch_bytes_ = scratch.size();
  realigns_ = isa == Isa::kAvx2 && !by_rows_.empty();
  if (code_.takes_any_count() && staged_.empty() && iota_ == nullptr) longest_block_ = spec.count;
  // One op from memory to memory keeps nothing in the cache, so blocks would only interrupt it.
  const bool is_lone_op = code_.register_bytes() == 0 && spec.outputs.size() == 1 && !kept;
  if (is_lone_op && dense_.size() == argument && iota_ == nullptr) longest_block_ = spec.count;
}

std::string BlockProgram::strategy() const {
  if (row_op_) return cat("rows of ", row_op_->width);
  std::string text = cat("blocks of ", longest_block_);
  if (!staged_.empty()) text += cat(", ", staged_.size(), " staged");
  if (code_.is_prebuilt()) return text + kRunsPrebuiltLoop;
  if (const int loops = code_.generated_loops(); loops != 0) {
    text += cat(", ", loops, loops == 1 ? " generated loop" : " generated loops");
  }
  return text;
}

void BlockProgram::start(std::byte* const* arguments, std::byte* scratch) const {
  if (row_op_) return;
  auto** places = reinterpret_cast<std::byte**>(scratch);
  places[places_.index] = scratch + index_offset_;
  for (const auto& [argument, offset, splat] : uniform_) {
    places[argument] = uniform_length_ == 1 ? arguments[argument] : scratch + offset;
    if (uniform_length_ > 1) splat(arguments[argument], scratch + offset, uniform_length_);
  }
  for (const auto& [argument, offset, input] : staged_) {
    input.start(arguments[argument], scratch + offset);
  }
  code_.start(places, scratch + registers_offset_, block_, uniform_length_);
}

void BlockProgram::run(std::byte* const* arguments, std::byte* scratch, int64_t first, int64_t last,
                       int64_t horizon, std::byte* kept) const {
  if (row_op_) {
    const bool is_kept = row_op_->result == places_.kept;
    return row_op_->run(arguments, first, last,
                        is_kept ? kept : arguments[row_op_->result] + first * row_op_->size);
  }
  auto** places = reinterpret_cast<std::byte**>(scratch);
  for (int64_t position = first, count = 0; position < last; position += count) {
    count = std::min(longest_block_, last - position);
    for (const ByRows& row : by_rows_) {
      places[row.argument] = row.input.find(arguments[row.argument], position, count);
    }
    // After a row of odd length, a few elements go first, so that vectors keep within cache lines.
    if (realigns_ && count >= kShortestRealigned && position % kAlignedElements != 0) {
      count = kAlignedElements - position % kAlignedElements;
    }
    for (const auto& [argument, offset, splat, input] : by_rows_) {
      if (splat == nullptr || code_.broadcasts()) continue;
      splat(places[argument], scratch + offset, count);
      places[argument] = scratch + offset;
    }
    for (const auto& [argument, element_size] : dense_) {
      places[argument] = arguments[argument] + position * element_size;
    }
    for (const auto& [argument, offset, input] : staged_) {
      places[argument] = const_cast<std::byte*>(
          input.stage(arguments[argument], scratch + offset, position, count, horizon));
    }
    if (iota_ != nullptr) iota_(position, reinterpret_cast<int64_t*>(places[places_.index]), count);
    places[places_.kept] = kept + (position - first) * kept_size_;
    settle_places(count);
    code_.compute(places, count);
  }
}

}  // namespace mind::cpu
