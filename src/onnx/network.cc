#include "onnx/network.h"

#include <algorithm>

#include "onnx/operator.h"

namespace mind::onnx {

const proto::Attribute* Step::find(std::string_view attribute) const {
  for (const auto& [key, value] : attributes) {
    if (key == attribute) return value;
  }
  return nullptr;
}

bool Step::is(std::string_view type) const { return op != nullptr && op->name == type; }

std::string Step::describe() const { return cat(op->name, " node ", quote(name)); }

bool only_moves_elements(const Step& step) {
  constexpr std::string_view kTypes[] = {"Expand", "Flatten", "Gather",    "Reshape",
                                         "Slice",  "Squeeze", "Transpose", "Unsqueeze"};
  return std::ranges::any_of(kTypes, [&](std::string_view type) { return step.is(type); });
}

void Refusals::add(std::string what, std::string_view name) {
  // Only the latest kinds are searched, so that a damaged file cannot make this quadratic.
  constexpr int64_t kMostKinds = 500;
  const auto first = entries_.end() - std::min(std::ssize(entries_), kMostKinds);
  auto entry = std::find_if(first, entries_.end(), [&](const auto& e) { return e.first == what; });
  if (entry == entries_.end())
    entry = entries_.emplace(entry, std::move(what), std::vector<std::string_view>());
  entry->second.push_back(name);
}

void Refusals::throw_if_any() const {
  if (entries_.empty()) return;
  std::string message = "the model uses what mindc does not support:";
  for (const auto& [what, names] : entries_) {
    message += cat("\n  ", what, ':');
    for (size_t i = 0; i < names.size(); ++i) message += cat(i == 0 ? " " : ", ", quote(names[i]));
  }
  throw_error(Code::kUnsupportedFeature, message,
              "docs/reference/onnx-operators.md lists what is supported");
}

}  // namespace mind::onnx
