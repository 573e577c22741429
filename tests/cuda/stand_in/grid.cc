// Runs a grid, a block at a time, with a fiber for each thread. Kernels are compiled to report each
// access to memory, and so bounds, alignment and races on shared memory are checked here.
#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/float_mode.h"
#include "cuda/stand_in/machine.h"

constexpr unsigned kMostSharedBytes = 48 << 10;
extern "C" {
[[gnu::visibility("default")]] alignas(16) unsigned char block_memory[kMostSharedBytes];
}

namespace mind::stand_in {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kMostParameters = 512;

enum class Wait : uint8_t { kEnded, kBarrier, kShuffle };

struct Copy {
  void* to;
  const void* from;
  unsigned bytes;
  uint64_t group;
};

struct Fiber {
  std::byte stack[256 << 10];
  jmp_buf registers;
  Wait wait;
  uint64_t offered;
  std::vector<Copy> copies;
  uint64_t groups = 0;
};

// Who has touched four bytes of shared memory, and between which barriers.
struct Touch {
  uint64_t written_in = 0;
  uint64_t read_in = 0;
  unsigned writer = 0;
  unsigned reader = 0;
};
constexpr unsigned kSeveral = ~0U;

// The driver's lock guards all of it.
struct {
  const Kernel* kernel = nullptr;
  uint64_t parameters[kMostParameters];
  unsigned shared_bytes = 0;
  unsigned block = 0;
  unsigned thread = 0;
  uint64_t epoch = 0;
  uint64_t block_epoch = 0;
  uint64_t exchanged[kWarp];
  Range recent[4];
  jmp_buf scheduler;
  Fiber* fiber = nullptr;
  Fiber* fibers[1024];
  Touch touches[kMostSharedBytes / 4];
} now;

// Every parameter is passed as an integer, and a function ignores those that it does not have.
template <size_t... kIndex>
void call_kernel(std::index_sequence<kIndex...>) {
  using Code = void (*)(decltype(uint64_t{kIndex})...);
  reinterpret_cast<Code>(now.kernel->code)(now.parameters[kIndex]...);
}

[[gnu::noinline]] void yield(Wait why) {
  now.fiber->wait = why;
  if (_setjmp(now.fiber->registers) == 0) _longjmp(now.scheduler, 1);
}

void run_threads() {
  while (true) {
    now.kernel->parameter_count <= 24 ? call_kernel(std::make_index_sequence<24>())
                                      : call_kernel(std::make_index_sequence<kMostParameters>());
    require(now.fiber->copies.empty(), "a thread ends with a copy under way");
    yield(Wait::kEnded);
  }
}

[[gnu::noinline]] void resume(unsigned thread) {
  now.thread = thread;
  now.fiber = now.fibers[thread];
  if (_setjmp(now.scheduler) != 0) return;
  if (now.fiber != nullptr) _longjmp(now.fiber->registers, 1);
  now.fiber = now.fibers[now.thread] = new Fiber;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {now.fiber->stack, 0, sizeof now.fiber->stack};
  makecontext(&start, run_threads, 0);
  setcontext(&start);
}

// CUDA promises no order, so it changes from one launch to the next.
unsigned in_order(unsigned position, unsigned count, bool backwards) {
  return backwards ? count - 1 - position : position;
}

Wait run_warp(unsigned first, unsigned count, bool backwards) {
  while (true) {
    for (unsigned i = 0; i < count; ++i) resume(first + in_order(i, count, backwards));
    const Wait wait = now.fibers[first]->wait;
    for (unsigned i = 0; i < count; ++i) {
      require(now.fibers[first + i]->wait == wait, "a warp's threads part at a barrier or shuffle");
      now.exchanged[i] = now.fibers[first + i]->offered;
    }
    if (wait != Wait::kShuffle) return wait;
    require(count == kWarp, "a shuffle names threads that do not exist");
  }
}

void run_block(unsigned threads, bool backwards) {
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  now.block_epoch = now.epoch + 1;
  for (unsigned waiting = warps; waiting != 0;) {
    ++now.epoch;
    waiting = 0;
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = in_order(i, warps, backwards) * kWarp;
      waiting += run_warp(first, std::min(kWarp, threads - first), backwards) == Wait::kBarrier;
    }
    require(waiting == 0 || waiting == warps, "some threads of a block miss a barrier");
  }
}

void touch_shared(size_t offset, size_t bytes, bool writes) {
  require(offset + bytes <= now.shared_bytes, "an access past the block's shared memory");
  for (Touch& touch : std::span(now.touches + offset / 4, (bytes + 3) / 4)) {
    const bool was_read = touch.read_in == now.epoch && touch.reader != now.thread;
    const bool was_written = touch.written_in == now.epoch && touch.writer != now.thread;
    require(!was_written && !(writes && was_read), "a race on shared memory");
    if (writes) {
      touch.written_in = now.epoch;
      touch.writer = now.thread;
    } else {
      require(touch.written_in >= now.block_epoch, "a read of shared memory that nothing wrote");
      touch.read_in = now.epoch;
      touch.reader = was_read ? kSeveral : now.thread;
    }
  }
}

void check_access(uintptr_t address, size_t bytes, bool writes, bool must_be_aligned) {
  if (address - reinterpret_cast<uintptr_t>(now.fiber->stack) < sizeof now.fiber->stack) return;
  if (!writes && now.kernel->constants.holds(address, bytes)) return;
  require(!must_be_aligned || address % bytes == 0, "a misaligned access");
  const size_t offset = address - reinterpret_cast<uintptr_t>(block_memory);
  if (offset < kMostSharedBytes) return touch_shared(offset, bytes, writes);
  for (const Range& range : now.recent) {
    if (range.holds(address, bytes)) return;
  }
  std::shift_right(std::begin(now.recent), std::end(now.recent), 1);
  now.recent[0] = device_range(address, bytes);
}

}  // namespace

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
              std::span<const uint64_t> parameters) {
  require(threads <= 1024 && threads <= kernel.most_threads, "too many threads in a block");
  require(shared_bytes <= kMostSharedBytes, "more than 48 KB of shared memory");
  require(parameters.size() <= kMostParameters, "more than 4 KB of parameters");
  static uint64_t launches = 0;
  const bool backwards = ++launches % 3 == 0;
  const DefaultFloatMode float_mode;
  now.kernel = &kernel;
  now.shared_bytes = shared_bytes;
  std::ranges::copy(parameters, now.parameters);
  std::ranges::fill(now.recent, Range());
  for (unsigned i = 0; i < blocks; ++i) {
    now.block = in_order(i, blocks, backwards);
    run_block(threads, backwards);
  }
}

// What kernels call.
STAND_IN_EXPORT unsigned stand_in_thread() { return now.thread; }
STAND_IN_EXPORT unsigned stand_in_block() { return now.block; }
STAND_IN_EXPORT void __syncthreads() { yield(Wait::kBarrier); }
STAND_IN_EXPORT uint64_t stand_in_shuffle(unsigned mask, uint64_t bits, unsigned source) {
  require(mask == ~0U, "the stand-in has only shuffles of a whole warp");
  now.fiber->offered = bits;
  yield(Wait::kShuffle);
  return source < kWarp ? now.exchanged[source] : bits;
}
// A copy may land at any time, so it counts as a write both here and when it is waited for.
STAND_IN_EXPORT void stand_in_copy(void* to, const void* from, unsigned bytes) {
  require(bytes == 4 || bytes == 8 || bytes == 16, "an asynchronous copy of an odd size");
  check_access(reinterpret_cast<uintptr_t>(from), bytes, false, true);
  check_access(reinterpret_cast<uintptr_t>(to), bytes, true, true);
  std::memset(to, 0xcd, bytes);
  now.fiber->copies.push_back({to, from, bytes, now.fiber->groups});
}
STAND_IN_EXPORT void end_copy_group() { ++now.fiber->groups; }
STAND_IN_EXPORT void stand_in_wait(unsigned pending) {
  std::erase_if(now.fiber->copies, [&](const Copy& copy) {
    if (copy.group + pending >= now.fiber->groups) return false;
    check_access(reinterpret_cast<uintptr_t>(copy.to), copy.bytes, true, true);
    std::memcpy(copy.to, copy.from, copy.bytes);
    return true;
  });
}
STAND_IN_EXPORT float widen_half(uint16_t bits) { return static_cast<float>(Half{bits}); }
STAND_IN_EXPORT uint16_t narrow_to_half(float wide) { return Half::from(wide).bits; }

#define STAND_IN_ACCESS(bytes)                                            \
  STAND_IN_EXPORT void __asan_load##bytes##_noabort(uintptr_t address) {  \
    check_access(address, bytes, false, true);                            \
  }                                                                       \
  STAND_IN_EXPORT void __asan_store##bytes##_noabort(uintptr_t address) { \
    check_access(address, bytes, true, true);                             \
  }
STAND_IN_ACCESS(1)
STAND_IN_ACCESS(2)
STAND_IN_ACCESS(4)
STAND_IN_ACCESS(8)
STAND_IN_ACCESS(16)
STAND_IN_EXPORT void __asan_loadN_noabort(uintptr_t address, size_t bytes) {
  check_access(address, bytes, false, false);
}
STAND_IN_EXPORT void __asan_storeN_noabort(uintptr_t address, size_t bytes) {
  check_access(address, bytes, true, false);
}

}  // namespace mind::stand_in
