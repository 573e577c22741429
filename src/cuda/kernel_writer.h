#pragma once

#include "cuda/generate.h"
#include "cuda/limits.h"

namespace mind::cuda {

// From this many lines side by side, a warp reads across them and not along one.
inline constexpr int64_t kFewestColumns = kWarpThreads / 4;

// Writes one kernel. Its methods add parameters, and give the C++ that reads them. No text of the
// user's goes into a kernel.
class KernelWriter {
 public:
  KernelWriter(const StepView& step, std::string_view kind, bool is_large);

  // Pointers to `type`.
  std::string argument(std::string_view type, std::string_view name, size_t index);
  std::string scratch(std::string_view type, std::string_view name, int64_t byte_offset = 0);
  std::string fault();

  // These two give an index, of the type `I`. A `size` is a constant in a large kernel.
  std::string number(std::string_view name, int64_t value);
  std::string size(std::string_view name, int64_t value);
  std::string literal(DType dtype, uint64_t bits);

  // Where flat `position` of a collapsed layout lies.
  std::string offset(const Layout& layout, std::string_view position);

  // The index type must hold this value. Numbers and arguments are noted automatically.
  void note_reach(int64_t value);

  template <class... Parts>
  void line(const Parts&... parts) {
    body_ += cat("  ", parts..., '\n');
  }

  // `resident_blocks` is the occupancy to compile for: two blocks per SM allow a thread 128
  // registers, and one allows 255. Without that bound, ptxas may spill to get down to 32.
  Launch finish(int64_t threads, int shared_bytes = 0, int resident_blocks = 2);

 private:
  std::string parameter(std::string_view type, std::string_view name, Word word);
  bool has_room() const;

  const StepView& step_;
  std::string_view kind_;
  bool is_large_;
  int64_t reach_ = 0;
  std::string parameters_;
  std::string body_;
  std::vector<Word> words_;
};

// The unsigned integer, or the pack of them, that has this many bytes.
std::string_view type_of_size(int64_t bytes);

constexpr std::string_view as_text(bool value) { return value ? "true" : "false"; }

// Each kernel's own file specialises this for its spec. There is no general definition, so a spec
// without a kernel fails to link.
template <class Spec>
StepCode write_step(const StepView& step, const Spec& spec);

}  // namespace mind::cuda
