#include "cuda/sharing.h"

#include "cuda/allocator.h"
#include "cuda/counters.h"
#include "cuda/driver.h"

namespace mind::cuda {

int gpu_ordinal() { return gpu().ordinal; }

void make_stream_wait(uintptr_t stream) {
  const ContextScope context;
  const auto event = make_owned<OwnedEvent>(driver().create_event, kOrderingEvent);
  driver().record_event(event.get(), main_stream());
  driver().queue_wait(reinterpret_cast<Stream>(stream), event.get(), 0);
}

void finish_work(bool of_all_streams) noexcept {
  try_in_context([&] {
    if (!of_all_streams) return driver().synchronize(main_stream());
    const std::lock_guard lock(capture_mutex());
    driver().finish_context();
  });
}

void release_idle_memory() {
  if (counters.kept_bytes > 0) try_in_context(release_idle_blocks);
}

std::mutex& capture_mutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

}  // namespace mind::cuda
