// The ONNX graphs that are being written, and the values in them.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/constant.h"
#include "base/symbols.h"
#include "onnx_export/messages.h"

namespace mind::onnx_export {

class Scope;

// A value of the ONNX graph. Nodes that take it as their first input are added to its scope.
struct Term {
  Scope* scope = nullptr;
  std::string name;
  DType dtype{};
};
using Terms = std::vector<Term>;

// The main graph or a subgraph. Names, constants and extents belong to the main one, since a
// subgraph may read whatever comes before it.
class Scope {
 public:
  Scope();
  Scope(Scope& outer, std::string_view role);

  // `wanted` if it is free, and otherwise that with a number.
  std::string claim_name(const std::string& wanted);

  Terms node(std::string_view op, List<Term> inputs, List<DType> results,
             List<Attribute> attributes = {}, std::string_view remark = {});
  Term input(const std::string& name, const TensorType& type);
  // `name` has been claimed.
  void output(const std::string& name, const Term& value, const Shape& shape);

  Term constant(const Constant& value);
  Term scalar(Scalar value);
  // An i64 vector.
  Term vector(const Shape& values);
  // An i64 vector of one element.
  Term extent(Dim value);
  // Gives a symbol its value, unless it has one. `make` is called when that is first needed.
  void define(Dim symbol, const std::function<Term()>& make);
  void add_initializer(const std::string& name, const Tensor& tensor);

  // Makes a run fail unless the bool scalar is true. ONNX has no such operator, so this is a gather
  // that goes out of range, whose name says why. The scope's next output depends on it.
  void check(const Term& holds, std::string_view why);

  const GraphMessage& message() const { return message_; }
  const std::vector<NamedTensor>& initializers() const { return shared_->initializers; }

 private:
  struct Shared {
    Scope* main = nullptr;
    std::unordered_set<std::string> names;
    int64_t numbered = 0;
    std::vector<NamedTensor> initializers;
    std::map<std::vector<int64_t>, std::string> known;  // Constants and vectors, by their words.
    std::unordered_map<const Expression*, std::function<Term()>> symbols;
  };
  enum KeyKind : uint8_t { kConstantKey, kScalarKey, kVectorKey };

  std::string numbered_name(std::string_view stem);
  Term once(const std::vector<int64_t>& key, DType dtype, FunctionRef<std::string()> make);
  std::string new_initializer(std::string_view stem, const Tensor& tensor);
  Term evaluate(const Expression& expression);

  std::shared_ptr<Shared> shared_;
  GraphMessage message_;
  Terms checks_;  // Each is an i64 scalar that is 0.
};

}  // namespace mind::onnx_export
