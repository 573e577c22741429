#include "cuda/compiler.h"

#include <algorithm>

#include "base/float_mode.h"
#include "cuda/driver.h"
#include "cuda/generate.h"
#include "io/file.h"
#include "io/sha256.h"
#include "os/host.h"

namespace mind::cuda {
namespace {

constexpr char kVariable[] = "MIND_NVRTC";

struct Nvrtc {
  using Api = Nvrtc;
  [[noreturn]] static void fail(const char* symbol, int status) {
    mind::fail(Code::kDeviceError, symbol, " gave error ", status);
  }

  NvidiaLibrary library;
  MIND_NVRTC_FUNCTIONS(MIND_NVIDIA_FUNCTION)
};

struct Compiler {
  Nvrtc api;
  bool gives_cubin = false;
  std::string version;
  std::string architecture_option;
  std::string fingerprint;

  explicit Compiler(const std::string& file)
      : api{NvidiaLibrary({"NVRTC",
                           kVariable,
                           {file},
                           "mindc[cuda] with pip, or a CUDA toolkit of version 12 or later"})} {
    int major = 0;
    int minor = 0;
    api.version(&major, &minor);
    version = cat(major, '.', minor);
    int count = 0;
    api.architecture_count(&count);
    std::vector<int> known(count);
    api.architectures(known.data());
    int best = 0;
    for (const int architecture : known) {
      if (architecture <= gpu().architecture) best = std::max(best, architecture);
    }
    if (best == 0) {
      throw_error(Code::kBackendUnavailable,
                  cat("NVRTC ", version, " cannot compile for this GPU, sm_", gpu().architecture),
                  "install an older one, as with pip install nvidia-cuda-nvrtc-cu12");
    }
    gives_cubin = best == gpu().architecture;
    // A driver loads the cubins of its whole major version, but no PTX that is newer than itself.
    if (1000 * major + (gives_cubin ? 0 : 10 * minor) > gpu().driver_version) {
      throw_error(Code::kBackendUnavailable, cat("NVRTC ", version, " is too new for the driver"),
                  "update the driver, or install the NVRTC of the version that nvidia-smi shows");
    }
    // NVRTC opens this by its name alone, which fails outside the loader's path.
    if (const std::string folder = io::folder_of(file); !folder.empty()) {
      std::string ignored;
      os::open_library(cat(folder, "libnvrtc-builtins.so.", version), ignored);
    }
    architecture_option = cat("--gpu-architecture=", gives_cubin ? "sm_" : "compute_", best);
    fingerprint = io::sha256({cat(version, ' ', architecture_option, '\n'), translation_unit({})});
  }
};

// The first that has the GPU's own architecture, or else the first that can give it PTX.
std::unique_ptr<Compiler> choose_compiler() {
  std::unique_ptr<Compiler> chosen;
  std::optional<Error> obstacle;
  for (const std::string& file :
       chosen_or(kVariable, toolkit_files("libnvrtc", "cuda_nvrtc", gpu().driver_version))) {
    try {
      auto found = std::make_unique<Compiler>(file);
      if (found->gives_cubin) return found;
      if (chosen == nullptr) chosen = std::move(found);
    } catch (const Error& error) {
      // One that is there but does not suit says more than one that is missing.
      if (!obstacle || std::string_view(error.what()).starts_with("NVRTC")) obstacle = error;
    }
  }
  if (chosen == nullptr) throw Error(obstacle.value());
  return chosen;
}

const Compiler& compiler() {
  static const Compiler& loaded = *choose_compiler().release();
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

const std::string& compiler_version() { return compiler().version; }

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
