#include "onnx/signature.h"

#include <algorithm>
#include <charconv>

#include "onnx/network.h"
#include "onnx/operator.h"

namespace mind::onnx {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

struct Entry {
  std::string_view name;
  std::string_view values;  // Separated by bars. Empty if any value will do.
};

std::vector<Entry> entries_in_opset(std::string_view list, int64_t opset) {
  std::vector<Entry> entries;
  for (std::string_view word : split(list, ' ')) {
    if (const size_t sign = word.find_first_of("<>"); sign != std::string_view::npos) {
      const bool is_before = word[sign] == '<';
      int64_t bound = 0;
      std::from_chars(word.data() + sign + (is_before ? 1 : 2), word.data() + word.size(), bound);
      if ((opset < bound) != is_before) continue;
      word = word.substr(0, sign);
    }
    const size_t open = word.find('(');
    entries.push_back({word.substr(0, open), open == std::string_view::npos
                                                 ? std::string_view()
                                                 : word.substr(open + 1, word.size() - open - 2)});
  }
  return entries;
}

std::vector<Entry> attributes_of(const Step& step) {
  const Signature& signature = step.op->signature;
  std::vector<Entry> entries = entries_in_opset(signature.attributes, step.opset);
  std::ranges::copy(entries_in_opset(signature.shared_attributes, step.opset),
                    std::back_inserter(entries));
  return entries;
}

// Empty if each of its values is allowed.
std::string unknown_value(const proto::Attribute& attribute, const Entry& entry) {
  const std::vector<std::string_view> allowed = split(entry.values, '|');
  if (allowed.empty()) return {};
  for (const std::string_view text : attribute.texts) {
    if (std::ranges::count(allowed, text) == 0) return printable(text);
  }
  for (const int64_t integer : attribute.integers) {
    if (std::ranges::count(allowed, cat(integer)) == 0) return cat(integer);
  }
  return {};
}

// Those at the end that are left out do not count.
size_t count_given(const std::vector<Slot>& slots) {
  size_t count = slots.size();
  while (count > 0 && slots[count - 1] == kAbsent) --count;
  return count;
}

}  // namespace

std::vector<std::string> outside_signature(const Step& step) {
  const Signature& signature = step.op->signature;
  std::vector<std::string> found;
  const auto check_count = [&](const std::vector<Slot>& slots, std::string_view list,
                               std::string_view noun) {
    const size_t most = entries_in_opset(list, step.opset).size();
    if (count_given(slots) > most && !list.ends_with("...")) {
      found.push_back(cat(count_given(slots), ' ', noun, ", where it takes at most ", most));
    }
  };
  check_count(step.inputs, signature.inputs, "inputs");
  check_count(step.outputs, signature.outputs, "outputs");

  const std::vector<Entry> entries = attributes_of(step);
  std::vector<bool> is_given(entries.size());
  for (const auto& [name, attribute] : step.attributes) {
    if (is_annotation(name)) continue;
    const auto entry = std::ranges::find(entries, name, &Entry::name);
    if (entry == entries.end()) {
      found.push_back(cat("the attribute ", printable(name)));
      continue;
    }
    if (is_given[entry - entries.begin()]) found.push_back(cat("two values for ", name));
    is_given[entry - entries.begin()] = true;
    if (const std::string value = unknown_value(*attribute, *entry); !value.empty()) {
      found.push_back(cat(name, " = ", value));
    }
  }
  return found;
}

std::vector<std::string_view> input_names(const Step& step) {
  std::vector<std::string_view> names;
  for (const Entry& entry : entries_in_opset(step.op->signature.inputs, step.opset))
    names.push_back(entry.name);
  return names;
}

void check_value(const Step& step, std::string_view name, const proto::Attribute& attribute) {
  for (const Entry& entry : attributes_of(step)) {
    const std::string value = entry.name == name ? unknown_value(attribute, entry) : "";
    if (!value.empty()) refuse(name, " = ", value);
  }
}

std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.size() == text.size() + 2 && !text.empty() ? std::string(text) : quoted;
}

}  // namespace mind::onnx
