#include "os/threads.h"

#include <algorithm>
#include <bit>
#include <new>

#include "os/affinity.h"
#include "os/windows/win32.h"

namespace mind::os {
namespace {

struct Start {
  ThreadBody body;
  void* argument;
};

DWORD WINAPI run_start(void* owned) {
  const Start start = *static_cast<Start*>(owned);
  delete static_cast<Start*>(owned);
  start.body(start.argument);
  return 0;
}

}  // namespace

bool start_worker(ThreadBody body, void* argument) {
  // Workers never stop, so a DLL that holds them must not be unloaded.
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&run_start), &module);
  auto* const start = new (std::nothrow) Start{body, argument};
  if (start == nullptr) return false;
  constexpr size_t kStackBytes = 8 << 20;
  const HANDLE thread = CreateThread(nullptr, kStackBytes, run_start, start,
                                     STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread == nullptr) {
    delete start;
    return false;
  }
  CloseHandle(thread);
  return true;
}

void name_this_thread(const char* /*name*/) {}

void wait_while(std::atomic<int>& word, int value, std::chrono::milliseconds limit) {
  WaitOnAddress(&word, &value, sizeof value, limit.count() != 0 ? limit.count() : INFINITE);
}

void wake_one(std::atomic<int>& word) { WakeByAddressSingle(&word); }

void yield() { SwitchToThread(); }

void sleep_for(std::chrono::microseconds duration) {
  Sleep(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

std::chrono::nanoseconds coarse_time() { return std::chrono::milliseconds(GetTickCount64()); }

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

int affinity_cpus() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  // The mask is empty for a process that spans several groups of 64.
  return process != 0 ? std::popcount(process) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

}  // namespace mind::os
