#include "cuda/transfers.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/dims.h"
#include "cuda/counters.h"
#include "cuda/driver.h"

namespace mind::cuda {
namespace {

// The host fills or empties one chunk while the bus moves the others.
constexpr int64_t kChunkBytes = 2 << 20;
constexpr int kChunks = 8;
constexpr int64_t kCacheLine = 64;

class Ring {
 public:
  static Ring& shared() {
    static Ring& ring = *new Ring;
    return ring;
  }

  void upload(Address to, const std::byte* from, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    for (int64_t done = 0; done < bytes;) {
      const std::span<std::byte> room = take(bytes - done);
      std::memcpy(room.data(), from + done, room.size());
      driver().copy_to_device(to + done, room.data(), room.size(), main_stream());
      done += std::ssize(room);
    }
  }

  void download(List<Download> downloads) {
    const std::lock_guard lock(mutex_);
    try {
      for (const auto& [to, from, bytes] : downloads) {
        for (int64_t done = 0; done < bytes;) {
          const std::span<std::byte> room = take(bytes - done);
          driver().copy_to_host(room.data(), from + done, room.size(), main_stream());
          chunks_[current_].arrivals.push_back({static_cast<std::byte*>(to) + done, room});
          done += std::ssize(room);
        }
      }
      driver().synchronize(main_stream());
    } catch (...) {
      for (Chunk& chunk : chunks_) chunk.arrivals.clear();
      throw;
    }
    for (Chunk& chunk : chunks_) chunk.deliver();
    used_ = 0;
  }

 private:
  struct Chunk {
    struct Arrival {
      std::byte* destination;
      std::span<const std::byte> staged;
    };
    void* memory = nullptr;
    OwnedEvent last_use;
    std::vector<Arrival> arrivals;

    void deliver() {
      for (const auto& [destination, staged] : arrivals) std::ranges::copy(staged, destination);
      arrivals.clear();
    }
  };

  // Room for some or all of the bytes.
  std::span<std::byte> take(int64_t bytes) {
    if (used_ == kChunkBytes) move_on();
    Chunk& chunk = chunks_[current_];
    if (chunk.memory == nullptr) driver().allocate_pinned(&chunk.memory, kChunkBytes);
    const std::span room(static_cast<std::byte*>(chunk.memory) + used_,
                         std::min(bytes, kChunkBytes - used_));
    used_ += round_up(std::ssize(room), kCacheLine);
    return room;
  }

  void move_on() {
    OwnedEvent& event = chunks_[current_].last_use;
    if (event == nullptr) event = make_owned<OwnedEvent>(driver().create_event, kOrderingEvent);
    driver().record_event(event.get(), main_stream());
    const int next = (current_ + 1) % kChunks;
    if (chunks_[next].last_use != nullptr) driver().wait_for_event(chunks_[next].last_use.get());
    chunks_[next].deliver();
    current_ = next;
    used_ = 0;
  }

  std::mutex mutex_;
  Chunk chunks_[kChunks];
  int current_ = 0;
  int64_t used_ = 0;
};

}  // namespace

void upload(Address to, const void* from, int64_t bytes) {
  Ring::shared().upload(to, static_cast<const std::byte*>(from), bytes);
  counters.uploaded_bytes += bytes;
}

void download(List<Download> downloads) {
  Ring::shared().download(downloads);
  for (const Download& each : downloads) counters.downloaded_bytes += each.bytes;
}

}  // namespace mind::cuda
