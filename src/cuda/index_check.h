// A kernel cannot fail, so one that meets a bad index notes it in device memory. From then until
// the host has reported it, the plan's updates in place do nothing. The context is current.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "base/error.h"
#include "cuda/allocator.h"

namespace mind::cuda {

class IndexCheck {
 public:
  // By the number of each step that takes indices.
  explicit IndexCheck(std::map<size_t, Place> places);

  // Of the kernels' `Fault`.
  Address address() const { return fault_.address(); }
  // Waits, and fails with E6001 if an index was bad. It first sets `step`, if that is given.
  void report(std::optional<size_t>* step = nullptr) const;

 private:
  std::map<size_t, Place> places_;
  DeviceBlock fault_;
};

void defer(std::shared_ptr<const IndexCheck> check);
// Anything that reads a device array for the host calls this first.
void report_deferred_checks();

}  // namespace mind::cuda
