#include "plan/action_pool.h"

namespace mind::plan {
namespace {

uint64_t mixed(uint64_t hash, int64_t word) { return (hash + word) * 0x9e3779b97f4a7c15; }

uint64_t hash_of(const MapSpec& spec) {
  uint64_t hash = mixed(spec.inputs.size(), spec.count);
  for (const Instruction& each : spec.code) hash = mixed(hash, static_cast<int64_t>(each.op));
  return hash;
}
uint64_t hash_of(const ReduceSpec& spec) {
  return mixed(hash_of(spec.producer) + static_cast<int>(spec.kind), spec.split.extent);
}
uint64_t hash_of(const MatMulSpec& spec) { return mixed(mixed(mixed(1, spec.m), spec.n), spec.k); }
uint64_t hash_of(const CopySpec& spec) {
  uint64_t hash = spec.shape.size();
  for (const int64_t extent : spec.shape) hash = mixed(hash, extent);
  return hash;
}

}  // namespace

uint32_t ActionPool::add(Action action) {
  const auto next = static_cast<uint32_t>(actions_.size());
  const uint32_t index = std::visit(
      [&]<class Spec>(const Spec& spec) {
        if constexpr (requires { hash_of(spec); }) {
          uint32_t& latest = latest_[hash_of(spec) >> 56];
          const Spec* known = next == 0 ? nullptr : std::get_if<Spec>(actions_[latest].get());
          if (known == nullptr || *known != spec) latest = next;
          return latest;
        } else {
          return next;
        }
      },
      action);
  if (index == next) actions_.push_back(std::make_shared<Action>(std::move(action)));
  return index;
}

}  // namespace mind::plan
