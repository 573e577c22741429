#include "cuda/index_check.h"

#include <mutex>
#include <set>

#include "base/label_index.h"
#include "cuda/driver.h"
#include "cuda/limits.h"
#include "cuda/transfers.h"

namespace mind::cuda {
namespace {

struct Deferred {
  std::mutex mutex;
  std::set<std::shared_ptr<const IndexCheck>> checks;
};

Deferred& deferred() {
  static Deferred& all = *new Deferred;
  return all;
}

}  // namespace

IndexCheck::IndexCheck(std::map<size_t, Place> places)
    : places_(std::move(places)), fault_(sizeof(Fault)) {
  driver().fill(address(), 0, sizeof(Fault), main_stream());
}

void IndexCheck::report(std::optional<size_t>* step) const {
  Fault fault = {};
  download({{&fault, address(), sizeof fault}});
  if (fault.step_after == 0) return;
  driver().fill(address(), 0, sizeof fault, main_stream());
  if (step != nullptr) *step = fault.step_after - 1;
  try {
    fail_out_of_bounds(fault.index, fault.extent);
  } catch (Error& error) {
    error.place = places_.at(fault.step_after - 1);
    throw;
  }
}

void defer(std::shared_ptr<const IndexCheck> check) {
  const std::lock_guard lock(deferred().mutex);
  deferred().checks.insert(std::move(check));
}

void report_deferred_checks() {
  const std::lock_guard lock(deferred().mutex);
  for (auto& checks = deferred().checks; !checks.empty();)
    checks.extract(checks.begin()).value()->report();
}

}  // namespace mind::cuda
