#include "cuda/modules.h"

#include <deque>
#include <map>
#include <mutex>

#include "cuda/compiler.h"
#include "cuda/counters.h"
#include "cuda/driver.h"
#include "cuda/kernel_cache.h"
#include "cuda/limits.h"

namespace mind::cuda {
namespace {

using Module = std::shared_ptr<CUmod_st>;

struct Unload {
  void operator()(CUmod_st* module) const {
    try_in_context([&] {
      driver().synchronize.unchecked(main_stream());
      driver().unload_module(module);
    });
  }
};

// The modules that programs hold, and the latest of the others.
class ModuleTable {
 public:
  Module find(const std::string& kernel_name) {
    const std::lock_guard lock(mutex_);
    const auto found = by_kernel_.find(kernel_name);
    return found != by_kernel_.end() ? found->second.lock() : nullptr;
  }

  Module load(const Image& image) {
    constexpr size_t kMostIdle = 256;
    Module module =
        make_owned<std::unique_ptr<CUmod_st, Unload>>(driver().load_module, image.code.c_str());
    const std::lock_guard lock(mutex_);
    for (const std::string& name : image.kernel_names) by_kernel_[name] = module;
    latest_.push_back(module);
    if (latest_.size() > kMostIdle) latest_.pop_front();
    if (++loads_ % kMostIdle == 0) {
      std::erase_if(by_kernel_, [](const auto& entry) { return entry.second.expired(); });
    }
    return module;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<CUmod_st>> by_kernel_;
  std::deque<Module> latest_;
  size_t loads_ = 0;
};

}  // namespace

std::vector<LoadedKernel> load_kernels(List<const KernelText*> kernels) {
  static ModuleTable& table = *new ModuleTable;
  const KernelCache cache(KernelCache::default_folder(), compiler_fingerprint());
  std::vector<Module> modules;
  std::vector<const KernelText*> missing;
  Image compiled;
  for (const KernelText* kernel : kernels) {
    Module& module = modules.emplace_back(table.find(kernel->name));
    if (module != nullptr) continue;
    if (const std::optional<Image> stored = cache.find(kernel->name)) {
      module = table.load(*stored);
    } else {
      missing.push_back(kernel);
      compiled.kernel_names.push_back(kernel->name);
    }
  }
  Module fresh;
  if (!missing.empty()) {
    compiled.code = compile(translation_unit(missing));
    cache.store(compiled);
    fresh = table.load(compiled);
  }
  std::vector<LoadedKernel> loaded;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Module& module = modules[i] != nullptr ? modules[i] : fresh;
    CUfunc_st* function = nullptr;
    driver().get_function(&function, module.get(), kernels[i]->name.c_str());
    loaded.emplace_back(module, function);
  }
  return loaded;
}

void launch_kernel(CUfunc_st* function, const Launch& launch,
                   FunctionRef<uint64_t(const Word&)> value_of, Stream stream) {
  uint64_t values[kMostWords];
  void* parameters[kMostWords];
  MIND_CHECK(launch.words.size() <= kMostWords);
  for (size_t i = 0; i < launch.words.size(); ++i) {
    values[i] = value_of(launch.words[i]);
    parameters[i] = &values[i];
  }
  driver().launch_kernel(function, launch.blocks, 1, 1, kBlockThreads, 1, 1, launch.shared_bytes,
                         stream, parameters, nullptr);
  if (stream == main_stream()) ++counters.kernel_launches;
}

}  // namespace mind::cuda
