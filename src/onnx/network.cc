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
  ++entries_.try_emplace(std::move(what), Entry{0, name}).first->second.count;
}

void Refusals::throw_if_any() const {
  if (entries_.empty()) return;
  std::string message = "the model uses what mindc does not support:";
  for (const auto& [what, entry] : entries_) {
    message +=
        cat("\n  ", what, ": ", entry.count > 1 ? cat(entry.count, " of them, such as ") : "",
            quote(entry.first_name));
  }
  throw_error(Code::kUnsupportedFeature, message,
              "docs/reference/onnx-operators.md lists what is supported");
}

}  // namespace mind::onnx
