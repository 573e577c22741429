#include "io/strings.h"

#include <utf8.h>

#include <algorithm>

namespace mind::io {

std::u32string code_points(std::string_view text) {
  if (!utf8::is_valid(text.begin(), text.end()))
    fail(Code::kFileFormat, "the string ", quote(text), " is not UTF-8");
  std::u32string points;
  utf8::unchecked::utf8to32(text.begin(), text.end(), std::back_inserter(points));
  return points;
}

Tensor from_strings(const Dims& shape, List<std::string_view> strings) {
  if (element_count(shape) != std::ssize(strings))
    fail(Code::kFileFormat, strings.size(), " strings do not fill the shape ", shape);
  std::vector<std::u32string> decoded;
  int64_t width = 1;
  for (const std::string_view text : strings)
    width = std::max(width, std::ssize(decoded.emplace_back(code_points(text))));
  Tensor tensor = Tensor::filled(shape.inserted(shape.size(), width), {DType::kU32});
  for (int64_t i = 0; i < std::ssize(decoded); ++i)
    std::ranges::copy(decoded[i], reinterpret_cast<uint32_t*>(tensor.data()) + i * width);
  return tensor;
}

std::vector<std::string> to_strings(const Tensor& tensor) {
  const int64_t width = tensor.shape().back();
  std::vector<std::string> strings(tensor.shape().product(0, tensor.shape().size() - 1));
  const uint32_t* next = tensor.elements<uint32_t>().data();
  for (std::string& text : strings) {
    const uint32_t* end = next + width;
    while (end != next && end[-1] == 0) --end;
    std::string bytes;
    for (const uint32_t point : std::span(next, end))
      utf8::unchecked::append(std::min<uint32_t>(point, 0x110000), std::back_inserter(bytes));
    utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(text));
    next += width;
  }
  return strings;
}

}  // namespace mind::io
