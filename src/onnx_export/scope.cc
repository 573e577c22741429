#include "onnx_export/scope.h"

#include "onnx_export/terms.h"

namespace mind::onnx_export {

Scope::Scope() : shared_(std::make_shared<Shared>(Shared{this})), message_("main") {}

Scope::Scope(Scope& outer, std::string_view role)
    : shared_(outer.shared_), message_(outer.numbered_name(role)) {}

std::string Scope::claim_name(const std::string& wanted) {
  if (!wanted.empty() && shared_->names.insert(wanted).second) return wanted;
  return numbered_name(wanted);
}

std::string Scope::numbered_name(std::string_view stem) {
  while (true) {
    std::string name = cat(stem, '_', shared_->numbered++);
    if (shared_->names.insert(name).second) return name;
  }
}

Terms Scope::node(std::string_view op, List<Term> inputs, List<DType> results,
                  List<Attribute> attributes, std::string_view remark) {
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  Terms outputs;
  for (const Term& input : inputs) input_names.push_back(input.name);
  for (const DType dtype : results)
    outputs.push_back({this, output_names.emplace_back(numbered_name(op)), dtype});
  message_.add_node(cat(output_names[0], remark.empty() ? "" : ": ", remark), op, input_names,
                    output_names, attributes);
  return outputs;
}

Term Scope::input(const std::string& name, const TensorType& type) {
  Term value{this, claim_name(name), type.dtype};
  message_.add_input(value.name, type);
  return value;
}

void Scope::output(const std::string& name, const Term& value, const Shape& shape) {
  Term result{this, value.name, value.dtype};
  if (!checks_.empty()) {
    Term extents = op("Shape", {result}, DType::kI64);
    for (const Term& zero : std::exchange(checks_, {})) extents = extents + zero;
    result = reshape(result, extents);
  }
  message_.add_node(numbered_name("Identity"), "Identity", {result.name}, {name}, {});
  message_.add_output(name, {value.dtype, shape});
}

void Scope::check(const Term& holds, std::string_view why) {
  const Term stray = cast(logical_not({this, holds.name, holds.dtype}), DType::kI64);
  checks_.push_back(node("Gather", {vector({0}), stray}, {DType::kI64}, {}, why)[0]);
}

void Scope::add_initializer(const std::string& name, const Tensor& tensor) {
  shared_->initializers.push_back({name, tensor});
}

std::string Scope::new_initializer(std::string_view stem, const Tensor& tensor) {
  std::string name = numbered_name(stem);
  add_initializer(name, tensor);
  return name;
}

Term Scope::once(const std::vector<int64_t>& key, DType dtype, FunctionRef<std::string()> make) {
  std::string& name = shared_->known[key];
  if (name.empty()) name = make();
  return {this, name, dtype};
}

Term Scope::constant(const Constant& value) {
  std::vector<int64_t> key{kConstantKey, value.identity()};
  key.insert(key.end(), value.type().shape.begin(), value.type().shape.end());
  return once(key, value.type().dtype, [&] { return new_initializer("weight", value.tensor()); });
}

Term Scope::scalar(Scalar value) {
  return once({kScalarKey, static_cast<int64_t>(value.dtype), static_cast<int64_t>(value.bits)},
              value.dtype, [&] { return new_initializer("number", Tensor::filled({}, value)); });
}

Term Scope::vector(const Shape& values) {
  std::vector<int64_t> key{kVectorKey};
  for (const Dim value : values) key.push_back(value.word());
  return once(key, DType::kI64, [&] {
    if (values.is_fixed()) {
      return new_initializer("integers",
                             Tensor::of<int64_t>({values.size()}, std::span(key).subspan(1)));
    }
    Scope& main = *shared_->main;
    if (values.size() == 1) return main.evaluate(*values[0].expression()).name;
    Terms parts;
    for (const Dim value : values) parts.push_back(main.extent(value));
    return concat(parts, 0).name;
  });
}

Term Scope::extent(Dim value) { return vector({value}); }

void Scope::define(Dim symbol, const std::function<Term()>& make) {
  shared_->symbols.try_emplace(symbol.expression(), make);
}

Term Scope::evaluate(const Expression& expression) {
  using Kind = Expression::Kind;
  if (expression.kind == Kind::kSymbol) {
    const auto found = shared_->symbols.find(&expression);
    if (found == shared_->symbols.end())
      fail(Code::kInvalidGraph, "nothing gives the extent ", expression.name, " a value");
    return found->second();
  }
  if (expression.kind == Kind::kSum) {
    std::optional<Term> sum;
    for (const auto& [factors, coefficient] : expression.terms) {
      std::optional<Term> product;
      if (coefficient != 1 || factors.empty()) product = extent(coefficient);
      for (const Expression* factor : factors)
        product = product ? *product * extent(Dim(factor)) : extent(Dim(factor));
      sum = sum ? *sum + *product : *product;
    }
    return sum.value();
  }
  const Term a = extent(expression.left);
  const Term b = extent(expression.right);
  if (expression.kind == Kind::kBroadcast) return where(equal(a, like(a, 1)), b, a);
  if (expression.kind != Kind::kQuotient)
    return op(expression.kind == Kind::kMin ? "Min" : "Max", {a, b});
  const Term divisor = low_bound(expression.right) > 0 ? b : op("Max", {b, like(b, 1)});
  // Div truncates, and Mod has the divisor's sign.
  return (low_bound(expression.left) >= 0 ? a : a - op("Mod", {a, divisor})) / divisor;
}

}  // namespace mind::onnx_export
