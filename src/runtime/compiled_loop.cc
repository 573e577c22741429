#include "runtime/compiled_loop.h"

#include <algorithm>
#include <cstring>

#include "base/label_index.h"
#include "base/memory.h"
#include "cpu/loop/scalar_code.h"
#include "threads/interrupt.h"

namespace mind {

struct CompiledLoop::Running {
  const Call* calls;
  cpu::KernelCall memory;
  bool has_large_steps;
  uint64_t* frame;
  std::exception_ptr failure;
};

// No exception may cross the generated code, which has no tables for unwinding.
bool CompiledLoop::call(Running* running, int32_t index) noexcept {
  const auto [kernel, function, amount] = running->calls[index];
  uint64_t* const staged = running->frame;
  if (kernel != nullptr) {
    try {
      if (running->has_large_steps) threads::check_interrupt();
      kernel->run({running->memory.arguments + amount, running->memory.scratch});
    } catch (...) {
      running->failure = std::current_exception();
      return false;
    }
  } else if (function != nullptr) {
    constexpr ptrdiff_t kApart = kMostCalledElements;
    function(staged, staged + kApart, staged + 2 * kApart, staged + 3 * kApart, amount);
  } else {
    std::memcpy(reinterpret_cast<void*>(staged[0]), reinterpret_cast<void*>(staged[1]), amount);
  }
  return true;
}

void CompiledLoop::fail_at(const plan::Step& step, const Running& running) {
  if (running.failure) std::rethrow_exception(running.failure);
  if (const auto* check = std::get_if<plan::Assert>(&step.action)) fail_assertion(*check);
  const auto* const gather = std::get_if<GatherSpec>(&step.action);
  const Indexing& picks =
      gather != nullptr ? gather->indexing : std::get<ScatterSpec>(step.action).indexing;
  fail_out_of_bounds(static_cast<int64_t>(running.frame[0]), picks.split.extent);
}

void CompiledLoop::run(const plan::Plan& plan, const cpu::KernelCall& memory, bool has_large_steps,
                       size_t& step) const {
  const cpu::KernelCall test{memory.arguments + plan.steps[test_].first_argument, nullptr};
  const auto function =
      reinterpret_cast<cpu::loop::LoopFunction>(const_cast<std::byte*>(code_.get()));
  alignas(kAlignment) uint64_t frame[cpu::loop::kFrameSlots];
  Running running{calls_.data(), memory, has_large_steps, frame};
  while (*test.argument<int64_t>(0) < *test.argument<int64_t>(1) &&
         *test.argument<uint8_t>(2) != 0) {
    threads::check_interrupt();
    std::ranges::copy(first_frame_, frame + kStagedSlots);
    frame[running_slot_] = reinterpret_cast<uintptr_t>(&running);
    frame[trips_slot_] = trips_between_checks_;
    for (const auto& [slot, argument, offset, size] : loaded_) {
      std::byte* const address = memory.arguments[argument] + offset;
      frame[slot] = size == 0 ? reinterpret_cast<uintptr_t>(address) : 0;
      std::memcpy(&frame[slot], address, size);
    }
    if (const int32_t failed = function(frame); failed != 0) {
      step = test_ + failed;
      fail_at(plan.steps[step], running);
    }
    for (const auto& [slot, argument, offset, size] : stored_)
      std::memcpy(memory.arguments[argument] + offset, &frame[slot], size);
  }
}

std::string CompiledLoop::strategy() const {
  const auto kernels =
      std::ranges::count_if(calls_, [](const Call& each) { return each.kernel != nullptr; });
  return cat(step_count_, " steps compiled as one, calling ", kernels,
             kernels == 1 ? " kernel" : " kernels");
}

}  // namespace mind
