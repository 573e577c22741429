#include "cuda/compiler.h"

#include <algorithm>

#include "base/float_mode.h"
#include "cuda/driver.h"
#include "cuda/generate.h"
#include "io/sha256.h"

namespace mind::cuda {
namespace {

struct Nvrtc {
  using Api = Nvrtc;
  [[noreturn]] static void fail(const char* symbol, int status) {
    mind::fail(Code::kDeviceError, symbol, " gave error ", status);
  }

  NvidiaLibrary library;
  MIND_NVRTC_FUNCTIONS(MIND_NVIDIA_FUNCTION)
};

struct Compiler {
  Nvrtc api{NvidiaLibrary(
      {"NVRTC", "MIND_NVRTC", toolkit_files("libnvrtc", gpu().driver_version),
       "the CUDA toolkit, version 12 or later and no newer than the driver (see nvidia-smi)"})};
  bool gives_cubin = false;
  std::string architecture_option;
  std::string fingerprint;

  Compiler() {
    int major = 0;
    int minor = 0;
    api.version(&major, &minor);
    int count = 0;
    api.architecture_count(&count);
    std::vector<int> known(count);
    api.architectures(known.data());
    int best = 0;
    for (const int architecture : known) {
      if (architecture <= gpu().architecture) best = std::max(best, architecture);
    }
    if (best == 0) {
      throw_error(
          Code::kBackendUnavailable,
          cat("NVRTC ", major, '.', minor, " cannot compile for this GPU, sm_", gpu().architecture),
          "install an older CUDA toolkit, and set MIND_NVRTC to its libnvrtc");
    }
    gives_cubin = best == gpu().architecture;
    architecture_option = cat("--gpu-architecture=", gives_cubin ? "sm_" : "compute_", best);
    fingerprint =
        io::sha256({cat(major, '.', minor, ' ', architecture_option, '\n'), translation_unit({})});
  }
};

const Compiler& compiler() {
  static const Compiler& loaded = *new Compiler;
  return loaded;
}

struct DestroyProgram {
  void operator()(_nvrtcProgram* program) const {
    compiler().api.destroy_program.unchecked(&program);
  }
};

template <class GetSize, class Get>
std::string text_of(_nvrtcProgram* program, const GetSize& get_size, const Get& get) {
  size_t size = 0;
  get_size(program, &size);
  std::string text(size, '\0');
  get(program, text.data());
  return text;
}

}  // namespace

const std::string& compiler_fingerprint() { return compiler().fingerprint; }

std::string compile(const std::string& source) {
  const DefaultFloatMode float_mode;
  const Nvrtc& api = compiler().api;
  const auto program = make_owned<std::unique_ptr<_nvrtcProgram, DestroyProgram>>(
      api.create_program, source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  std::vector<const char*> options(std::begin(kCompilerOptions), std::end(kCompilerOptions));
  options.push_back(compiler().architecture_option.c_str());
  const int status =
      api.compile.unchecked(program.get(), static_cast<int>(options.size()), options.data());
  if (status != 0) {
    constexpr size_t kLongestLog = 4000;
    const std::string log = text_of(program.get(), api.log_size, api.log);
    throw_error(Code::kDeviceError,
                cat("NVRTC gave error ", status, " on the kernels:\n",
                    log.substr(0, std::min(log.find('\0'), kLongestLog))),
                "--emit=cuda prints their source");
  }
  return compiler().gives_cubin ? text_of(program.get(), api.cubin_size, api.cubin)
                                : text_of(program.get(), api.ptx_size, api.ptx);
}

}  // namespace mind::cuda
