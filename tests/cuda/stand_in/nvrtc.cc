// NVRTC's interface, over g++.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "base/text.h"
#include "cuda/stand_in/machine.h"

struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string image;
  bool is_cubin = false;
};

namespace mind::stand_in {
namespace {

constexpr int kArchitectures[] = {75, 80, 86, 89, 90};

// What the CUDA language and NVRTC's built-in header give.
constexpr std::string_view kCudaOnTheHost = R"(
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define memcpy __builtin_memcpy
#define __popcll __builtin_popcountll
#define threadIdx (HostIndex{stand_in_thread()})
#define blockIdx (HostIndex{stand_in_block()})
struct HostIndex { unsigned x; };
extern "C" {
unsigned stand_in_thread(), stand_in_block();
unsigned long long stand_in_shuffle(unsigned, unsigned long long, unsigned);
void __syncthreads(), end_copy_group(), stand_in_copy(void*, const void*, unsigned), stand_in_wait(unsigned);
float widen_half(unsigned short);
unsigned short narrow_to_half(float);
float fabsf(float), rintf(float), floorf(float), ceilf(float), truncf(float), sqrtf(float);
double fabs(double), rint(double), floor(double), ceil(double), trunc(double), sqrt(double);
float fmaf(float, float, float);
double fma(double, double, double);
}
template <int kBytes> void copy_async(void* to, const void* from) { stand_in_copy(to, from, kBytes); }
template <int kPending> void wait_for_copies() { stand_in_wait(kPending); }
template <class T> T __shfl_sync(unsigned mask, T value, unsigned source) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = stand_in_shuffle(mask, bits, source);
  memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 + distance);
}
template <class T> T atomicCAS(T* place, T expected, T desired) {
  const T old = *place;
  if (old == expected) *place = desired;
  return old;
}
#line 1
)";

// A file in memory, which a child process inherits.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view text = {}) : number_(memfd_create("kernels", 0)) {
    require(write(number_, text.data(), text.size()) == std::ssize(text), "cannot write a file");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(number_); }

  int number() const { return number_; }
  std::string path() const { return cat("/proc/self/fd/", number_); }
  std::string contents() const {
    std::string text(lseek(number_, 0, SEEK_END), '\0');
    require(pread(number_, text.data(), text.size(), 0) == std::ssize(text), "cannot read a file");
    return text;
  }

 private:
  int number_;
};

bool run_compiler(const MemoryFile& source, const MemoryFile& object, const MemoryFile& log) {
  const std::string input = source.path();
  const std::string output = object.path();
  // clang-format off
  const char* const words[] = {
      "g++", "-std=c++20", "-O0", "-w", "-pipe", "-nostdinc", "-ffp-contract=off", "-fno-exceptions",
      "-fno-asynchronous-unwind-tables", "-fno-stack-protector", "-fvisibility-inlines-hidden",
      "-fno-gnu-unique", "-fsanitize=kernel-address", "-fno-sanitize-address-use-after-scope",
      "--param=asan-instrumentation-with-call-threshold=0", "-fPIC", "-shared", "-nostdlib", "-s",
      "-xc++", input.c_str(), "-o", output.c_str(), nullptr};
  // clang-format on
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log.number(), STDERR_FILENO);
  pid_t child = 0;
  require(
      posix_spawnp(&child, words[0], &actions, nullptr, const_cast<char**>(words), environ) == 0,
      "cannot start g++");
  posix_spawn_file_actions_destroy(&actions);
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

std::string list_kernels(const std::string& source) {
  constexpr std::string_view kStart = "__global__ void __launch_bounds__(";
  std::string lines;
  for (size_t at = source.find(kStart); at != source.npos; at = source.find(kStart, at)) {
    at += kStart.size();
    const size_t name = source.find(") ", at) + 2;
    const size_t open = source.find('(', name);
    const std::string parameters = source.substr(open, source.find(')', open) - open);
    lines += cat(source.substr(name, open - name), ' ', std::ranges::count(parameters, ',') + 1,
                 ' ', std::strtoul(&source[at], nullptr, 10), '\n');
  }
  return lines;
}

int give_size(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return 0;
}
int give_text(const std::string& text, char* destination) {
  std::memcpy(destination, text.c_str(), text.size() + 1);
  return 0;
}

}  // namespace

extern "C" {

// No release has this number, so that a real cache never takes these images for its own.
int nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = 1;
  return 0;
}
int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return 0;
}
int nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return 0;
}

int nvrtcCreateProgram(_nvrtcProgram** program, const char* source, const char*, int header_count,
                       const char* const*, const char* const*) {
  require(header_count == 0, "the stand-in takes no headers");
  *program = new _nvrtcProgram{source};
  return 0;
}
int nvrtcDestroyProgram(_nvrtcProgram** program) {
  delete *program;
  *program = nullptr;
  return 0;
}

int nvrtcCompileProgram(_nvrtcProgram* program, int count, const char* const* words) {
  constexpr int kCompilationError = 6;
  const std::vector<std::string_view> options(words, words + count);
  require(std::ranges::count(options, "--fmad=false") == 1, "NVRTC would contract");
  program->is_cubin = std::ranges::any_of(options, [](std::string_view option) {
    return option.starts_with("--gpu-architecture=sm_");
  });
  ++std::atomic_ref(controls.compilations);
  const MemoryFile object;
  const MemoryFile log;
  const bool has_compiled =
      run_compiler(MemoryFile(cat(kCudaOnTheHost, program->source)), object, log);
  program->log = log.contents();
  if (!has_compiled) return kCompilationError;
  const std::string code = object.contents();
  program->image = cat(kImageMagic, list_kernels(program->source), '\n', code.size(), '\n', code);
  return 0;
}

int nvrtcGetProgramLogSize(_nvrtcProgram* program, size_t* size) {
  return give_size(program->log, size);
}
int nvrtcGetProgramLog(_nvrtcProgram* program, char* log) { return give_text(program->log, log); }
int nvrtcGetCUBINSize(_nvrtcProgram* program, size_t* size) {
  require(program->is_cubin, "a virtual architecture has no cubin");
  return give_size(program->image, size);
}
int nvrtcGetCUBIN(_nvrtcProgram* program, char* cubin) { return give_text(program->image, cubin); }
int nvrtcGetPTXSize(_nvrtcProgram* program, size_t* size) {
  return give_size(program->image, size);
}
int nvrtcGetPTX(_nvrtcProgram* program, char* ptx) { return give_text(program->image, ptx); }

}  // extern "C"

// The loader knows a library by its path, and descriptors come round again, so each path is spelled
// in a way of its own.
void* open_object(std::string_view object) {
  static const bool is_visible_to_kernels = [] {
    Dl_info self;
    dladdr(&controls, &self);
    return dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) != nullptr;
  }();
  require(is_visible_to_kernels, "cannot export the built-in functions");
  static uint32_t opened = 0;
  std::string path = "/proc/self/fd/";
  for (uint32_t bits = ++opened; bits != 0; bits >>= 1) path += bits & 1 ? "./" : "/";
  const MemoryFile file(object);
  void* const library = dlopen(cat(path, file.number()).c_str(), RTLD_NOW);
  if (library == nullptr) broken(dlerror());
  return library;
}

}  // namespace mind::stand_in
