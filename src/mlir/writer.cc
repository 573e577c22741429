#include "mlir/writer.h"

#include <charconv>
#include <cmath>

namespace mind::mlir {
namespace {

void append_hex(std::string& out, uint8_t byte) {
  constexpr char kDigits[] = "0123456789ABCDEF";
  out += kDigits[byte >> 4];
  out += kDigits[byte & 15];
}

// MLIR reads a decimal as a double, and then rounds that to the type.
std::string decimal(double exact, DType dtype) {
  std::string text = cat(exact);
  if (dtype != DType::kF64) {
    const std::string shorter = cat(static_cast<float>(exact));
    double read = 0;
    std::from_chars(shorter.data(), shorter.data() + shorter.size(), read);
    if (static_cast<float>(read) == exact) text = shorter;
  }
  if (text.find('.') == text.npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

void append_nested(std::string& out, const Tensor& tensor, int axis, int64_t& next) {
  if (axis == tensor.shape().size()) {
    out += number_literal(tensor.at(next++));
    return;
  }
  for (int64_t i = 0; i < tensor.shape()[axis]; ++i) {
    out += i == 0 ? "[" : ", ";
    append_nested(out, tensor, axis + 1, next);
  }
  out += ']';
}

}  // namespace

Piece::Piece(int64_t number) : text(cat(number)) {}
Piece::Piece(const Dims& numbers) : text(cat(numbers)) {}

Piece::Piece(const std::vector<std::string>& items) {
  for (size_t i = 0; i < items.size(); ++i) text.append(i == 0 ? "" : ", ").append(items[i]);
}

Piece::Piece(DType dtype)
    : text(is_float(dtype) ? cat(dtype)
                           : cat('i', dtype == DType::kBool ? 1 : 8 * size_of(dtype))) {}

Piece::Piece(const TensorType& type) : text("tensor<") {
  for (const int64_t extent : type.shape) text += cat(extent, 'x');
  text += Piece(type.dtype).text + '>';
}

std::string format(std::string_view pattern, List<Piece> pieces) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      text += pattern[i];
      continue;
    }
    const size_t index = pattern.at(++i) - '0';
    MIND_CHECK(index < pieces.size());
    text += pieces[index].text;
  }
  return text;
}

std::string string_literal(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\') {
      out += letter;
    } else {
      append_hex(out += '\\', letter);
    }
  }
  return out + '"';
}

std::string number_literal(Scalar value) {
  const int bytes = size_of(value.dtype);
  if (!is_float(value.dtype)) {
    const int unused = 64 - 8 * bytes;
    return cat(static_cast<int64_t>(value.bits << unused) >> unused);
  }
  const auto exact = value.as<double>();
  if (exact == 0 || std::isnormal(exact)) return decimal(exact, value.dtype);
  std::string text = "0x";
  for (int byte = bytes - 1; byte >= 0; --byte) append_hex(text, value.bits >> (8 * byte));
  return text;
}

std::string dense_literal(const Tensor& tensor) {
  constexpr int64_t kMostSpelledOut = 16;
  std::string text = "dense<";
  // How bools are packed in bytes is MLIR's own affair.
  if (tensor.count() <= kMostSpelledOut || tensor.dtype() == DType::kBool) {
    int64_t next = 0;
    append_nested(text, tensor, 0, next);
  } else {
    text += "\"0x";
    for (const std::byte byte : std::span(tensor.data(), tensor.byte_count())) {
      append_hex(text, static_cast<uint8_t>(byte));
    }
    text += '"';
  }
  return text += '>';
}

std::vector<std::string> types_of(List<TensorValue> tensors) {
  std::vector<std::string> types;
  for (const TensorValue& tensor : tensors) types.push_back(Piece(tensor.type).text);
  return types;
}

void Writer::write_line(int depth, std::string_view line, bool ends_operation) {
  text.append(2 * depth, ' ').append(line);
  if (ends_operation && !location.empty()) text += format(" loc($0)", {location});
  text += '\n';
}

void Writer::statement(std::string_view pattern, List<Piece> pieces) {
  write_line(depth_, format(pattern, pieces), true);
}

std::string Writer::value(std::string_view pattern, List<Piece> pieces) {
  std::string name = fresh_name();
  write_line(depth_, name + " = " + format(pattern, pieces), true);
  return name;
}

std::vector<std::string> Writer::open(size_t result_count, std::string_view pattern,
                                      List<Piece> pieces) {
  const std::string name = fresh_name();
  std::vector<std::string> results(result_count, name);
  std::string line = result_count == 0 ? "" : name + " = ";
  if (result_count > 1) {
    line = cat(name, ':', result_count, " = ");
    for (size_t i = 0; i < result_count; ++i) results[i] += cat('#', i);
  }
  write_line(depth_++, line + format(pattern, pieces) + " {", false);
  return results;
}

void Writer::label(std::string_view pattern, List<Piece> pieces) {
  write_line(depth_ - 1, format(pattern, pieces), false);
}

void Writer::close(std::string_view pattern, List<Piece> pieces) {
  write_line(--depth_, '}' + format(pattern, pieces), true);
}

void Writer::yield(List<Element> results) {
  std::vector<std::string> types;
  for (const Element& result : results) types.push_back(Piece(result.dtype).text);
  statement("linalg.yield $0 : $1", {names_of(results), types});
}

}  // namespace mind::mlir
