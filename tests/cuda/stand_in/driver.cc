// The driver's interface. STAND_IN_ARCHITECTURE gives the GPU's, and 0 takes the GPU away.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cuda/stand_in/machine.h"

using Work = std::vector<std::function<void()>>;

struct CUctx_st {};
struct CUfunc_st {
  std::shared_ptr<mind::stand_in::Kernel> kernel;
};
struct CUmod_st {
  void* library;
  std::map<std::string, CUfunc_st> functions;
};
struct CUstream_st {
  Work queued;
  std::unique_ptr<Work> captured;
};
struct CUevent_st {
  int64_t nanoseconds = -1;
  bool keeps_time = true;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};

namespace mind::stand_in {
namespace {

constexpr int kDeviceCount = 2;
constexpr int kNoDevice = 100;
constexpr int kNoBinaryForGpu = 209;
constexpr int kNotFound = 500;
constexpr int kUnknownError = 999;

std::mutex mutex;
bool is_initialized = false;
CUctx_st primary_context;
int64_t clock_nanoseconds = 0;
// They outlive the statics of the program under test.
auto& allocations = *new std::map<uintptr_t, size_t>;
auto& pinned = *new std::map<uintptr_t, size_t>;
auto& legacy_stream = *new CUstream_st;
auto& objects = *new std::set<const void*>;
thread_local int context_depth = 0;
thread_local bool is_capturing = false;

int setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}
int architecture() { return setting("STAND_IN_ARCHITECTURE", 89); }

template <class Object>
int create(Object** result, Object object = {}) {
  objects.insert(*result = new Object(std::move(object)));
  ++controls.live_objects;
  return 0;
}

template <class Object>
Object& live(Object* object) {
  require(objects.contains(object), "a handle that is null or has been destroyed");
  return *object;
}

template <class Object>
int destroy(Object* object) {
  delete &live(object);
  objects.erase(object);
  --controls.live_objects;
  return 0;
}

// No address is given out twice.
class DeviceMemory {
 public:
  std::byte* take(size_t bytes) {
    std::byte* const block = first_ + used_;
    used_ += (bytes / kPageBytes + 1) * kPageBytes;
    require(used_ <= kRoom, "the stand-in has run out of addresses");
    mprotect(block, bytes, PROT_READ | PROT_WRITE);
    std::memset(block, 0xcd, bytes);
    mprotect(block, bytes, PROT_NONE);
    return block;
  }
  void let_in(bool may_touch) {
    mprotect(first_, used_, may_touch ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

 private:
  static constexpr size_t kRoom = size_t{64} << 30;
  static constexpr size_t kPageBytes = 4096;
  std::byte* first_ = static_cast<std::byte*>(
      mmap(nullptr, kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used_ = 0;
} device_memory;

CUstream_st& stream_of(Stream stream) {
  return reinterpret_cast<uintptr_t>(stream) == kLegacyStream ? legacy_stream : live(stream);
}

// Until it is done, or else all of it.
void run_queued(
    CUstream_st& stream, const std::function<bool()>& is_done = [] { return false; }) {
  require(!stream.captured, "a wait for a stream that is capturing");
  if (stream.queued.empty()) return;
  device_memory.let_in(true);
  auto next = stream.queued.begin();
  while (next != stream.queued.end() && !is_done()) (*next++)();
  stream.queued.erase(stream.queued.begin(), next);
  device_memory.let_in(false);
}

void require_pinned(const void* first, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(first);
  auto block = pinned.upper_bound(address);
  require(block != pinned.begin() &&
              address + bytes <= std::prev(block)->first + std::prev(block)->second,
          "a transfer of pageable memory");
}

void* device_bytes(Address address, size_t bytes) {
  device_range(address, bytes);
  return reinterpret_cast<void*>(address);
}

}  // namespace

Controls controls;

void broken(std::string_view rule) {
  std::fprintf(stderr, "the CUDA stand-in saw: %s\n", std::string(rule).c_str());
  std::abort();
}

Call::Call() : lock_(mutex) { require(context_depth > 0, "a call with no current context"); }

void enqueue(Stream stream, std::function<void()> work) {
  CUstream_st& own = stream_of(stream);
  (own.captured ? *own.captured : own.queued).push_back(std::move(work));
}

void count_kernel_time() { clock_nanoseconds += kKernelNanoseconds; }

Range device_range(uintptr_t address, size_t bytes) {
  auto block = allocations.upper_bound(address);
  require(block != allocations.begin(), "an access outside device memory");
  --block;
  const Range range{block->first, block->first + block->second};
  require(range.holds(address, bytes), "an access outside device memory");
  return range;
}

STAND_IN_EXPORT Controls* stand_in_controls() { return &controls; }

#define FALLIBLE_CALL \
  const Call call;    \
  if (call.fails()) return kUnknownError

extern "C" {

int cuInit(unsigned flags) {
  require(flags == 0, "cuInit takes no flags");
  is_initialized = architecture() != 0;
  return is_initialized ? 0 : kNoDevice;
}
int cuDriverGetVersion(int* version) {
  *version = setting("STAND_IN_DRIVER_VERSION", 13000);
  return 0;
}
int cuGetErrorName(int error, const char** name) {
  *name = error == kNoDevice         ? "CUDA_ERROR_NO_DEVICE"
          : error == kNoBinaryForGpu ? "CUDA_ERROR_NO_BINARY_FOR_GPU"
                                     : nullptr;
  return *name == nullptr;
}
int cuGetErrorString(int, const char** text) {
  *text = "from the stand-in";
  return 0;
}
int cuDeviceGetCount(int* count) {
  *count = kDeviceCount;
  return 0;
}
int cuDeviceGet(int* device, int ordinal) {
  require(is_initialized && ordinal >= 0 && ordinal < kDeviceCount, "no such device, or no cuInit");
  controls.ordinal = *device = ordinal;
  return 0;
}
int cuDeviceGetName(char* name, int room, int) {
  std::snprintf(name, room, "stand-in");
  return 0;
}
int cuDeviceGetAttribute(int* value, int attribute, int) {
  require(attribute == kCapabilityMajor || attribute == kCapabilityMinor, "an unknown attribute");
  *value = attribute == kCapabilityMajor ? architecture() / 10 : architecture() % 10;
  return 0;
}
int cuDevicePrimaryCtxRetain(CUctx_st** context, int) {
  *context = &primary_context;
  return 0;
}
int cuCtxPushCurrent_v2(CUctx_st* context) {
  require(context == &primary_context, "an unknown context");
  ++context_depth;
  return 0;
}
int cuCtxPopCurrent_v2(CUctx_st** context) {
  require(context_depth-- > 0, "a pop with no context");
  *context = &primary_context;
  return 0;
}

int cuCtxSynchronize() {
  const Call call;
  run_queued(legacy_stream);
  ++controls.waits_for_all;
  return 0;
}

int cuModuleLoadData(CUmod_st** module, const void* image) {
  FALLIBLE_CALL;
  const char* text = static_cast<const char*>(image);
  if (std::strncmp(text, kImageMagic.data(), kImageMagic.size()) != 0) return kNoBinaryForGpu;
  text += kImageMagic.size();
  char* next = nullptr;
  const size_t size = std::strtoull(std::strstr(text, "\n\n"), &next, 10);
  *module = new CUmod_st{open_object({next + 1, size})};
  link_map* map = nullptr;
  dlinfo((*module)->library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  for (; *text != '\n'; text = next + 1) {
    const std::string name(text, std::strchr(text, ' '));
    Kernel kernel{dlsym((*module)->library, name.c_str())};
    kernel.parameter_count = std::strtoull(text + name.size(), &next, 10);
    kernel.most_threads = std::strtoul(next, &next, 10);
    kernel.constants = {map->l_addr, reinterpret_cast<uintptr_t>(map->l_ld)};
    (*module)->functions[name] = {std::make_shared<Kernel>(kernel)};
  }
  return 0;
}
int cuModuleUnload(CUmod_st* module) {
  const Call call;
  for (const auto& [name, function] : module->functions) {
    require(function.kernel.use_count() == 1, "a module is unloaded under a queued kernel");
  }
  dlclose(module->library);
  delete module;
  return 0;
}
int cuModuleGetFunction(CUfunc_st** function, CUmod_st* module, const char* name) {
  FALLIBLE_CALL;
  const auto found = module->functions.find(name);
  if (found == module->functions.end()) return kNotFound;
  *function = &found->second;
  return 0;
}

int cuMemAlloc_v2(Address* address, size_t bytes) {
  FALLIBLE_CALL;
  require(bytes > 0 && !is_capturing, "an allocation of no bytes, or during a capture");
  if (bytes > static_cast<size_t>(controls.memory_limit - controls.live_bytes)) return kOutOfMemory;
  *address = reinterpret_cast<Address>(device_memory.take(bytes));
  allocations[*address] = bytes;
  controls.live_bytes += static_cast<int64_t>(bytes);
  ++controls.allocations;
  return 0;
}
int cuMemFree_v2(Address address) {
  const Call call;
  require(allocations.contains(address) && !is_capturing, "a bad free, or one during a capture");
  const size_t bytes = allocations.extract(address).mapped();
  controls.live_bytes -= static_cast<int64_t>(bytes);
  madvise(reinterpret_cast<void*>(address), bytes, MADV_DONTNEED);
  return 0;
}
int cuMemAllocHost_v2(void** block, size_t bytes) {
  FALLIBLE_CALL;
  *block = std::malloc(bytes);
  pinned[reinterpret_cast<uintptr_t>(*block)] = bytes;
  return 0;
}
int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Stream stream) {
  FALLIBLE_CALL;
  require_pinned(from, bytes);
  controls.uploaded_bytes += static_cast<int64_t>(bytes);
  enqueue(stream, [=] { std::memcpy(device_bytes(to, bytes), from, bytes); });
  return 0;
}
int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Stream stream) {
  FALLIBLE_CALL;
  require_pinned(to, bytes);
  controls.downloaded_bytes += static_cast<int64_t>(bytes);
  enqueue(stream, [=] { std::memcpy(to, device_bytes(from, bytes), bytes); });
  return 0;
}
int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream stream) {
  FALLIBLE_CALL;
  require(to + bytes <= from || from + bytes <= to, "a copy onto itself");
  enqueue(stream, [=] { std::memcpy(device_bytes(to, bytes), device_bytes(from, bytes), bytes); });
  return 0;
}
int cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream stream) {
  FALLIBLE_CALL;
  enqueue(stream, [=] { std::memset(device_bytes(to, bytes), value, bytes); });
  return 0;
}

int cuStreamCreate(Stream* stream, unsigned flags) {
  FALLIBLE_CALL;
  require(flags == kNonBlockingStream, "a stream that the host's default stream would wait for");
  return create(stream);
}
int cuStreamDestroy_v2(Stream stream) {
  const Call call;
  require(live(stream).queued.empty() && !stream->captured, "a stream is destroyed while in use");
  return destroy(stream);
}
// When it fails, the work is over too.
int cuStreamSynchronize(Stream stream) {
  const Call call;
  run_queued(stream_of(stream));
  ++controls.waits;
  return call.fails() ? kUnknownError : 0;
}
int cuStreamWaitEvent(Stream stream, CUevent_st* event, unsigned /*flags*/) {
  FALLIBLE_CALL;
  live(event);
  controls.last_waiting_stream = reinterpret_cast<int64_t>(stream);
  return 0;
}

int cuEventCreate(CUevent_st** event, unsigned flags) {
  FALLIBLE_CALL;
  return create(event, {.keeps_time = flags == kTimingEvent});
}
int cuEventSynchronize(CUevent_st* event) {
  FALLIBLE_CALL;
  run_queued(legacy_stream, [&] { return live(event).nanoseconds >= 0; });
  return 0;
}
int cuEventDestroy_v2(CUevent_st* event) {
  const Call call;
  return destroy(event);
}
int cuEventRecord(CUevent_st* event, Stream stream) {
  FALLIBLE_CALL;
  live(event).nanoseconds = -1;
  enqueue(stream, [=] {
    if (objects.contains(event)) event->nanoseconds = clock_nanoseconds;
  });
  return 0;
}
int cuEventElapsedTime(float* milliseconds, CUevent_st* start, CUevent_st* end) {
  FALLIBLE_CALL;
  require(live(start).keeps_time && live(end).keeps_time, "an event keeps no time");
  require(live(start).nanoseconds >= 0 && live(end).nanoseconds >= 0, "an event is not complete");
  *milliseconds = static_cast<float>(end->nanoseconds - start->nanoseconds) / 1e6F;
  return 0;
}

int cuStreamBeginCapture_v2(Stream stream, int mode) {
  FALLIBLE_CALL;
  require(!live(stream).captured && mode == kThreadLocalCapture, "a nested or global capture");
  stream->captured = std::make_unique<Work>();
  is_capturing = true;
  return 0;
}
int cuStreamEndCapture(Stream stream, CUgraph_st** graph) {
  const Call call;
  require(live(stream).captured && is_capturing, "this thread began no capture on the stream");
  is_capturing = false;
  const std::unique_ptr<Work> work = std::move(stream->captured);
  *graph = nullptr;
  return call.fails() ? kUnknownError : create(graph, {*work});
}
int cuGraphInstantiateWithFlags(CUgraphExec_st** instance, CUgraph_st* graph, unsigned long long) {
  FALLIBLE_CALL;
  return create(instance, {live(graph).work});
}
int cuGraphDestroy(CUgraph_st* graph) {
  const Call call;
  return destroy(graph);
}
int cuGraphExecDestroy(CUgraphExec_st* instance) {
  const Call call;
  return destroy(instance);
}
int cuGraphLaunch(CUgraphExec_st* instance, Stream stream) {
  FALLIBLE_CALL;
  ++controls.graph_launches;
  for (const auto& work : live(instance).work) enqueue(stream, work);
  return 0;
}

int cuLaunchKernel(CUfunc_st* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Stream stream, void** parameters, void** extra) {
  FALLIBLE_CALL;
  require(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && extra == nullptr,
          "the stand-in has only launches along x");
  require(blocks >= 1 && blocks <= INT32_MAX && threads >= 1, "an empty or oversized launch");
  std::vector<uint64_t> words(function->kernel->parameter_count);
  for (size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], parameters[i], 8);
  if (!stream_of(stream).captured) ++controls.kernel_launches;
  enqueue(stream, [=, kernel = function->kernel] {
    run_grid(*kernel, blocks, threads, shared_bytes, words);
    count_kernel_time();
  });
  return 0;
}

}  // extern "C"
}  // namespace mind::stand_in
