// A loop of the plan as one piece of machine code. Its small steps become scalar instructions,
// whose values stay in registers from trip to trip, and it calls the kernels of the others.
#pragma once

#include "cpu/block_ops.h"
#include "cpu/jit/code_memory.h"
#include "cpu/kernel.h"
#include "plan/plan.h"

namespace mind {

class KernelTable;

[[noreturn]] inline void fail_assertion(const plan::Assert& check) {
  fail(Code::kAssertionFailed, "assertion failed", check.why.empty() ? "" : ": ", check.why);
}

class CompiledLoop {
 public:
  // For the loop whose test is this step. Null if it holds a branch, a loop or a print, if it is
  // too long, or if there is no code to be had for this CPU.
  static std::unique_ptr<CompiledLoop> compile(const plan::Plan& plan, size_t test,
                                               const KernelTable& kernels, cpu::Isa isa);

  // Runs all the trips that are left. `memory` has all the plan's arguments. If it throws, `step`
  // is the one that failed.
  void run(const plan::Plan& plan, const cpu::KernelCall& memory, bool has_large_steps,
           size_t& step) const;

  std::string strategy() const;

 private:
  class Compiler;
  struct Running;

  // The frame starts with the operands and the result of a call.
  static constexpr int32_t kMostCalledElements = 16;
  static constexpr int32_t kStagedSlots = 4 * kMostCalledElements;

  // A kernel, a maths function on the staged operands, or else a copy between staged addresses.
  struct Call {
    const cpu::Kernel* kernel;
    cpu::BlockOp function;
    int64_t amount;  // The kernel's first argument, or the count of elements or of bytes.
  };
  // A slot that stands for an element of an argument, or with a size of 0 for its address.
  struct Cell {
    int32_t slot;
    uint32_t argument;
    int64_t offset;
    int size;
  };

  static bool call(Running* running, int32_t index) noexcept;
  [[noreturn]] static void fail_at(const plan::Step& step, const Running& running);

  cpu::jit::Code code_;
  size_t test_ = 0;
  size_t step_count_ = 0;
  int64_t trips_between_checks_ = 0;
  int32_t running_slot_ = 0;
  int32_t trips_slot_ = 0;
  std::vector<uint64_t> first_frame_;
  std::vector<Cell> loaded_;
  std::vector<Cell> stored_;
  std::vector<Call> calls_;
};

}  // namespace mind
