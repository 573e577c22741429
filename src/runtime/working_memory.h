#pragma once

#include <atomic>
#include <memory>

#include "base/memory.h"

namespace mind {

// An arena and the kernels' scratch. Nothing in them outlasts a run, so runners of any executables
// can share one. The process then holds one for each run that is under way, however many shapes
// are compiled.
class WorkingMemory {
 public:
  struct Size {
    int64_t arena = 0;
    int64_t scratch = 0;
    int64_t total() const { return arena + scratch; }
  };

  // The sole use of a shared memory, for one run.
  class Loan {
   public:
    // Borrows `latest` if that is idle. Otherwise it points `latest` at another, or a new one.
    explicit Loan(std::shared_ptr<WorkingMemory>& latest);
    ~Loan() { memory_->is_lent_.store(false, std::memory_order_release); }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

   private:
    WorkingMemory* memory_;
  };

  std::byte* arena() const { return arena_.get(); }
  std::byte* scratch() const { return scratch_.get(); }

  // Either block may move.
  void reserve(Size size);
  // For a borrower that goes away: frees each block that has just its size, unless it is on loan.
  void forget(Size size);
  // Frees every shared memory that is not on loan.
  static void release_idle();

 private:
  bool try_lend() { return !is_lent_.exchange(true, std::memory_order_acquire); }

  AlignedBytes arena_;
  AlignedBytes scratch_;
  Size size_;
  std::atomic<bool> is_lent_ = false;
};

}  // namespace mind
