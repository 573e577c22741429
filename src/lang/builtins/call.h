// A builtin's arguments, matched to its parameters. They are asked for by their first name.
#pragma once

#include "lang/builtins/builtin.h"
#include "lang/stage/interpreter.h"
#include "ops/schema.h"

namespace mind::lang {

class BuiltinCall {
 public:
  BuiltinCall(Interpreter& owner, const Builtin& builtin, std::span<const Object> bound,
              List<Argument> arguments, const Expectation* expectation);

  std::string_view name() const { return builtin_.name; }
  // For an op of the table.
  const ops::Schema& op() const { return *builtin_.op; }
  const ops::Signature& signature() const { return signature_; }
  bool has(std::string_view parameter) const;
  bool was_named(std::string_view parameter) const {
    return parameters_[position_of(parameter)].named;
  }
  const Object& operator[](std::string_view parameter) const;
  // The first parameter.
  const Object& first() const { return values_[0]; }
  // What the parameter with "..." took.
  List<Argument> rest() const { return rest_; }
  // Those arguments, or the items of the only one if it is a tuple or a list.
  std::vector<Object> rest_items() const;

  Value x() const { return context.settled(first()); }
  // Null if it is left out.
  Value tensor(std::string_view parameter) const;
  // Likewise, and a literal takes the dtype of `other`.
  Value beside(std::string_view parameter, Value other) const;
  Operand operand(std::string_view parameter, DType dtype) const;
  Dim integer(std::string_view parameter, int64_t otherwise = 0) const;
  Shape integers(std::string_view parameter) const;
  // A check cannot guess an axis as it can an extent.
  int64_t axis(std::string_view parameter, int64_t otherwise) const;
  Dims axes(std::string_view parameter) const;
  bool flag(std::string_view parameter, bool otherwise = false) const;
  std::string_view text(std::string_view parameter, std::string_view otherwise = {}) const;
  // These fall back on the annotation that the result must match.
  DType dtype(DType otherwise = DType::kF32) const;
  Shape shape(std::string_view parameter) const;
  // From `seed`, or else a fresh one.
  Value random_key() const;

  // For an argument that would have no effect. Version 1 ignored it.
  void refuse(std::string_view parameter, std::string_view where) const;
  [[noreturn]] void fail_argument(std::string_view parameter, std::string_view wanted,
                                  Code code = Code::kTypeMismatch) const;

  Interpreter& interpreter;
  Context& context;
  Builder& builder;

 private:
  static constexpr size_t kMaxParameters = ops::Signature::kMaxParameters;

  struct Parameter {
    std::string_view names;
    bool optional;
    bool named;
  };
  size_t position_of(std::string_view parameter) const;
  // Fails if a tensor that is needed is given as `None`.
  bool is_left_out(std::string_view parameter) const;
  void read_parameters();
  void add_parameter(std::string_view names, bool optional);
  void place(const Argument& argument, size_t& next);
  [[noreturn]] void fail_arity(const std::string& problem) const;

  const Builtin& builtin_;
  const ops::Signature signature_;
  const Expectation* expectation_;
  Parameter parameters_[kMaxParameters];
  Object values_[kMaxParameters];
  size_t count_ = 0;
  size_t positional_count_ = 0;
  bool takes_rest_ = false;
  std::vector<Argument> rest_;
};

Object call_builtin(Interpreter& interpreter, const Object& callee, List<Argument> arguments,
                    const Expectation* expectation);

inline Object result(Value value) { return Context::tensor(value); }
// Positions and counts are i64, but take the integer dtype of what they meet.
inline Object index_result(Value value) { return Context::tensor(value, Adapts::kIndex); }
// Moving elements leaves them as free to adapt as they were.
inline Object moved(Context& context, Value value, Typing typing) {
  return typing.adapts == Adapts::kIndex ? index_result(value) : context.derived(value, typing);
}

// At least one tensor, in the dtype that they all take when they meet.
std::pair<Values, Typing> in_one_dtype(BuiltinCall& call, std::span<const Object> parts);

}  // namespace mind::lang
