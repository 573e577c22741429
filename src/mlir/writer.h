// MLIR's textual form: types, literals, and a writer of operations.
#pragma once

#include <string>
#include <vector>

#include "base/tensor.h"

namespace mind::mlir {

// SSA values. MLIR's integers have no sign, so the dtype travels with the name.
struct Element {
  std::string name;
  DType dtype = DType::kF32;
};
struct TensorValue {
  std::string name;
  TensorType type;

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
};

// One argument of `format`. A value stands for its name, and a type for its spelling in MLIR.
struct Piece {
  Piece(std::string given) : text(std::move(given)) {}
  Piece(std::string_view given) : text(given) {}
  Piece(const char* given) : text(given) {}
  Piece(int64_t number);
  Piece(int number) : Piece(int64_t{number}) {}
  Piece(const Dims& numbers);  // [2, 3]
  Piece(Dim extent) : Piece(int64_t{extent}) {}
  Piece(const Shape& shape) : Piece(Dims(shape)) {}
  Piece(const std::vector<std::string>& items);  // With commas between them.
  Piece(DType dtype);
  Piece(const TensorType& type);
  Piece(const Element& element) : text(element.name) {}
  Piece(const TensorValue& tensor) : text(tensor.name) {}

  std::string text;
};

// Replaces $0 to $9 in the pattern. The pieces are not searched for more.
std::string format(std::string_view pattern, List<Piece> pieces);

// In quotes, with all but printable ASCII escaped.
std::string string_literal(std::string_view text);
// It reads back with the same bits.
std::string number_literal(Scalar value);
// dense<...>, without the type.
std::string dense_literal(const Tensor& tensor);

// Of elements or of tensors.
std::vector<std::string> names_of(const auto& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const auto& value : values) names.push_back(value.name);
  return names;
}
std::vector<std::string> types_of(List<TensorValue> tensors);

class Writer {
 public:
  explicit Writer(int depth = 0) : depth_(depth) {}

  std::string fresh_name() { return format("%$0", {next_name_++}); }

  // An operation with no result, and one with a single result, whose name is returned.
  void statement(std::string_view pattern, List<Piece> pieces = {});
  std::string value(std::string_view pattern, List<Piece> pieces = {});

  // Starts an operation and its first region, and returns the names of its results.
  std::vector<std::string> open(size_t result_count, std::string_view pattern,
                                List<Piece> pieces = {});
  // A line that belongs to the enclosing operation, such as a block's label or "} else {".
  void label(std::string_view pattern, List<Piece> pieces = {});
  void close(std::string_view pattern = "", List<Piece> pieces = {});
  // Ends the body of a linalg operation.
  void yield(List<Element> results);

  std::string text;
  std::string location;  // If there is one, it follows each operation.

 private:
  void write_line(int depth, std::string_view line, bool ends_operation);

  int depth_;
  int64_t next_name_ = 0;
};

}  // namespace mind::mlir
