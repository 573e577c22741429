#include "lang/stack_guard.h"

#include <exception>

#include "base/error.h"
#include "os/threads.h"

namespace mind::lang {
namespace {

constexpr size_t kBorrowedBytes = size_t{40} << 10;
constexpr size_t kLargeBytes = size_t{128} << 20;
constexpr size_t kSpareBytes = size_t{4} << 20;  // For what runs below the last check.

struct Job {
  FunctionRef<void(const StackGuard&)> work;
  std::exception_ptr failure;
};

void* run_job(void* argument) {
  auto& job = *static_cast<Job*>(argument);
  try {
    job.work(StackGuard(kLargeBytes - kSpareBytes));
  } catch (...) {
    job.failure = std::current_exception();
  }
  return nullptr;
}

void run_on_large_stack(FunctionRef<void(const StackGuard&)> work) {
  Job job{work};
  if (!os::run_on_stack(kLargeBytes, run_job, &job)) {
    fail(Code::kAllocationFailed, "cannot start a thread to compile this deeply nested program");
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace

void run_with_enough_stack(FunctionRef<void(const StackGuard&)> work) {
  try {
    return work(StackGuard(kBorrowedBytes));
  } catch (const StackGuard::Exhausted&) {  // NOLINT(bugprone-empty-catch): it goes on below.
  }
  try {
    run_on_large_stack(work);
  } catch (const StackGuard::Exhausted&) {
    throw_error(Code::kLimit, "the program's expressions and calls nest too deeply to compile",
                "split the longest expression into several statements");
  }
}

}  // namespace mind::lang
