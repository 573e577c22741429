// What the engines share: the shapes that a sample may have, and running many samples as one.
#pragma once

#include <algorithm>
#include <functional>
#include <list>

#include "model/model.h"

namespace mind::engines {

// An engine calls it now and then during a long call. It may throw to stop the call.
using Poll = std::function<void()>;

// A sample may leave out a leading axis of length 1, and its results then leave that out too.
// Puts the axis back, and says whether any argument lacked it.
bool restore_batch_axis(const Model& model, std::span<Tensor> arguments);
Shape without_batch_axis(const Shape& shape);

// The same model on that many threads, where 0 stands for the model's own choice.
Model on_threads(const Model& model, int threads);

// In one allocation, and aligned only as far as any element needs.
Tensor small_copy(const TensorType& type, const std::byte* elements);

// All that selects a specialisation: the arguments' types, and any values that decide shapes.
class CallKey {
 public:
  CallKey(const Model& model, List<Tensor> arguments);
  bool matches(List<Tensor> arguments) const;

 private:
  std::vector<Tensor> arguments_;
};

// Something for each of the last few kinds of call.
template <class Prepared>
class RecentCalls {
 public:
  // The reference lasts until the next call.
  template <class Prepare>
  Prepared& find_or_add(const Model& model, List<Tensor> arguments, const Prepare& prepare) {
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.first.matches(arguments); });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      entries_.emplace_front(CallKey(model, arguments), prepare());
      if (entries_.size() > kMost) entries_.pop_back();
    }
    return entries_.front().second;
  }

 private:
  static constexpr size_t kMost = 16;
  using Entry = std::pair<CallKey, Prepared>;
  std::list<Entry> entries_;
};

// Runs `sample` on `rows` samples at once. The inputs that are `stacked`, and all the outputs, gain
// a leading axis. Each row has the bits of a call of its own, whatever the model does.
std::shared_ptr<const Executable> compile_stacked(const Executable& sample,
                                                  const std::vector<bool>& stacked, int64_t rows,
                                                  const CompileOptions& options);

// How many samples to take through all the layers together: as many as stay in cache, or with
// large weights enough to be worth reading those for.
int64_t rows_at_once(const Executable& sample, const std::vector<bool>& stacked);

}  // namespace mind::engines
