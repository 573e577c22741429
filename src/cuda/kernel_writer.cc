#include "cuda/kernel_writer.h"

#include <algorithm>
#include <bit>

#include "io/sha256.h"
#include "runtime/back_end.h"

namespace mind::cuda {

KernelWriter::KernelWriter(const StepView& step, std::string_view kind, bool is_large)
    : step_(step), kind_(kind), is_large_(is_large) {
  for (const plan::Argument& used : step.arguments()) {
    note_reach(step.plan.buffers[used.buffer].bytes);
  }
  if (step.is_guarded()) line("if (", fault(), "->step_after != 0) return;");
}

std::string KernelWriter::parameter(std::string_view type, std::string_view name, Word word) {
  std::string unique = cat(name, words_.size());
  parameters_ +=
      cat(words_.empty() ? "" : ",", words_.size() % 4 == 0 ? "\n    " : " ", type, ' ', unique);
  words_.push_back(word);
  return unique;
}

// Numbers can go into the code instead, but pointers cannot.
bool KernelWriter::has_room() const {
  constexpr size_t kOtherPointers = 6;
  return words_.size() + step_.arguments().size() + kOtherPointers < kMostWords;
}

std::string KernelWriter::argument(std::string_view type, std::string_view name, size_t index) {
  const size_t number = step_.plan.steps[step_.number].first_argument + index;
  return parameter(cat(type, '*'), name, {Word::Kind::kArgument, static_cast<int64_t>(number)});
}

std::string KernelWriter::scratch(std::string_view type, std::string_view name,
                                  int64_t byte_offset) {
  return parameter(cat(type, '*'), name, {Word::Kind::kScratch, byte_offset});
}

std::string KernelWriter::fault() { return parameter("Fault*", "fault", {Word::Kind::kFault}); }

std::string KernelWriter::number(std::string_view name, int64_t value) {
  note_reach(value);
  return cat("I(", has_room() ? parameter("i64", name, {.value = value}) : cat(value), ')');
}

std::string KernelWriter::size(std::string_view name, int64_t value) {
  note_reach(value);
  return is_large_ ? cat("I(", value, ')') : number(name, value);
}

std::string KernelWriter::literal(DType dtype, uint64_t bits) {
  const std::string word = has_room()
                               ? parameter("u64", "literal", {.value = static_cast<int64_t>(bits)})
                               : cat(bits, "ULL");
  return cat("mind::std::bit_cast<", dtype, ">(", word, ')');
}

std::string KernelWriter::offset(const Layout& layout, std::string_view position) {
  const int rank = layout.shape.size();
  std::string rest(position);
  std::string sum;
  for (int axis = rank - 1; axis > 0; --axis) {
    const std::string extent = size("extent", layout.shape[axis]);
    const std::string stride = size("stride", layout.strides[axis]);
    sum += cat("modulo(", rest, ", ", extent, ") * ", stride, " + ");
    rest = cat("quotient(", rest, ", ", extent, ')');
  }
  return cat(sum, rest, " * ", size("stride", rank == 0 ? 0 : layout.strides[0]));
}

void KernelWriter::note_reach(int64_t value) { reach_ = std::max({reach_, value, -value}); }

Launch KernelWriter::finish(int64_t threads, int shared_bytes, int resident_blocks) {
  const int64_t blocks = ceil_div(threads, kBlockThreads);
  if (blocks > INT32_MAX) {
    fail(Code::kLimit, "this ", kind_, " needs ", threads, " threads, more than a GPU can start");
  }
  note_reach(threads);
  const std::string rest =
      cat('(', parameters_, ") {\n  using I = ", reach_ < step_.tuning.wide_index ? "i32" : "i64",
          ";\n", body_, "}\n");
  constexpr size_t kHashDigits = 20;
  const std::string bounds = cat("__launch_bounds__(", kBlockThreads, ", ", resident_blocks, ") ");
  const std::string name = cat(kind_, '_', io::sha256({bounds, rest}).substr(0, kHashDigits));
  return {{name, cat("extern \"C\" __global__ void ", bounds, name, rest)},
          static_cast<uint32_t>(blocks),
          static_cast<uint32_t>(shared_bytes),
          std::move(words_)};
}

std::string_view type_of_size(int64_t bytes) {
  constexpr std::string_view kTypes[] = {"u8", "u16", "u32", "u64", "Sixteen"};
  return kTypes[std::countr_zero(static_cast<uint64_t>(bytes))];
}

StepCode generate(const StepView& step) {
  return std::visit(
      [&]<class Kind>(const Kind& spec) -> StepCode {
        if constexpr (!plan::IsSpec<Kind>) {
          return {};
        } else if constexpr (std::is_same_v<Kind, NarrowConvSpec> ||
                             std::is_same_v<Kind, ForestSpec> || std::is_same_v<Kind, FactorSpec> ||
                             std::is_same_v<Kind, SolveLowerSpec> ||
                             std::is_same_v<Kind, FftSpec> ||
                             std::is_same_v<Kind, PagedAttentionSpec>) {
          throw_internal("the primitive has been expanded", __FILE__, __LINE__);
        } else {
          return write_step(step, spec);
        }
      },
      step.plan.steps[step.number].action);
}

std::string translation_unit(List<const KernelText*> kernels) {
  std::string text = "// Written by mindc, for NVRTC with these options:\n//";
  for (const char* option : kCompilerOptions) text += cat(' ', option);
  text += cat("\n\n", device_library(), "\nusing namespace mind;\n");
  for (const KernelText* kernel : kernels) text += cat('\n', kernel->definition);
  return text;
}

}  // namespace mind::cuda
