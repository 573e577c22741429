#include "onnx/remarks.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <vector>

namespace mind::onnx {
namespace {

enum Message : uint8_t { kModel, kGraph, kFunction, kNode, kAttribute, kValue, kTensor, kRemark };

struct Field {
  Message of;
  uint32_t number;
  Message holds;
};

// The ways from a model to its remarks, by the field numbers of onnx.proto.
constexpr Field kFields[] = {
    {kModel, 6, kRemark},      {kModel, 7, kGraph},         {kModel, 14, kRemark},
    {kModel, 25, kFunction},   {kGraph, 1, kNode},          {kGraph, 5, kTensor},
    {kGraph, 10, kRemark},     {kGraph, 11, kValue},        {kGraph, 12, kValue},
    {kGraph, 13, kValue},      {kGraph, 16, kRemark},       {kFunction, 7, kNode},
    {kFunction, 8, kRemark},   {kFunction, 11, kAttribute}, {kFunction, 12, kValue},
    {kFunction, 14, kRemark},  {kNode, 5, kAttribute},      {kNode, 6, kRemark},
    {kNode, 9, kRemark},       {kAttribute, 5, kTensor},    {kAttribute, 6, kGraph},
    {kAttribute, 13, kRemark}, {kValue, 3, kRemark},        {kValue, 4, kRemark},
    {kTensor, 12, kRemark},    {kTensor, 16, kRemark},
};

using Pending = std::vector<std::pair<Message, protozero::data_view>>;

void add_parts(Message message, protozero::data_view bytes, Pending& pending) {
  for (protozero::pbf_reader reader(bytes); reader.next();) {
    const Field* field = std::ranges::find_if(kFields, [&](const Field& known) {
      return known.of == message && known.number == reader.tag();
    });
    if (field != std::end(kFields) &&
        reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      pending.emplace_back(field->holds, reader.get_view());
    } else {
      reader.skip();
    }
  }
}

}  // namespace

void erase_remarks(std::span<char> model) {
  Pending pending = {{kModel, {model.data(), model.size()}}};
  while (!pending.empty()) {
    auto [message, bytes] = pending.back();
    pending.pop_back();
    try {
      if (message != kRemark) add_parts(message, bytes, pending);
    } catch (const protozero::exception&) {
      message = kRemark;  // The model has opened, so nothing reads this part.
    }
    if (message != kRemark) continue;
    std::ranges::fill(model.subspan(bytes.data() - model.data(), bytes.size()), ' ');
  }
}

}  // namespace mind::onnx
