#include "mlir/model_module.h"

#include "ir/evaluate.h"
#include "mlir/primitives.h"

namespace mind::mlir {
namespace {

// Each site is an alias at the top of the file, with the chain of its callers.
class Locations {
 public:
  explicit Locations(const SiteTable& table) : table_(table), is_defined_(table.sites.size()) {}

  std::string alias(SiteId id) {
    if (id == 0) return {};
    std::string name = format("#loc$0", {int64_t{id}});
    if (is_defined_[id]) return name;
    is_defined_[id] = true;
    const Site& site = table_.sites[id];
    std::string place = format("$0:$1:$2", {string_literal(table_.names[site.file]),
                                            int64_t{site.line}, int64_t{site.column}});
    if (site.function != 0) {
      place = format("$0($1)", {string_literal(table_.names[site.function]), place});
    }
    if (site.caller != 0) place = format("callsite($0 at $1)", {place, alias(site.caller)});
    definitions += format("$0 = loc($1)\n", {name, place});
    return name;
  }

  std::string definitions;

 private:
  const SiteTable& table_;
  std::vector<bool> is_defined_;
};

class GraphWriter {
 public:
  GraphWriter(TensorWriter& writer, Locations& locations) : w_(writer), locations_(locations) {}

  Tensors write(const Graph& graph, List<TensorValue> arguments) {
    const std::string outer_location = w_.out.location;
    std::vector<Tensors> results(graph.size());
    for (size_t i = 0; i < arguments.size(); ++i) results[graph.params()[i]] = {arguments[i]};
    const auto value_of = [&](NodeId id) -> const TensorValue& {
      // An element-wise reader takes a literal as a scalar, so most never need a tensor.
      if (results[id].empty()) results[id] = {constant(Tensor::filled({}, graph[id].literal()))};
      return results[id][0];
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.op == Op::kParam || node.op == Op::kLiteral) continue;
      w_.out.location = locations_.alias(node.site);
      if (node.op == Op::kResult) {
        results[id] = {results[node.operands[0]][node.as<attrs::Result>().index]};
      } else if (gives_tensor(node.op) && node.count() == 0) {
        results[id] = {w_.empty(*node.type)};
      } else {
        Tensors in;
        for (const NodeId operand : node.operands) {
          const bool is_scalar = node.op == Op::kElementwise && graph[operand].op == Op::kLiteral;
          if (!is_scalar) in.push_back(value_of(operand));
        }
        results[id] = gives_tensor(node.op) ? Tensors{write_tensor(graph, node, in)}
                                            : write_statement(graph, node, in);
      }
    }
    w_.out.location = outer_location;
    Tensors outputs;
    for (const NodeId id : graph.outputs()) outputs.push_back(value_of(id));
    return outputs;
  }

 private:
  TensorValue constant(const Tensor& tensor) {
    return {w_.out.value("arith.constant $0 : $1", {dense_literal(tensor), tensor.type()}),
            tensor.type()};
  }

  TensorValue write_tensor(const Graph& graph, const Node& node, const Tensors& in) {
    if (node.op == Op::kConstant) return constant(node.payload->constant.tensor());
    if (node.op == Op::kElementwise) return elementwise(graph, node, in);
    if (node.op == Op::kIota) {
      const auto position = [&](const Elements& /*in*/) { return w_.from_index(w_.position(0)); };
      return w_.reshape(w_.map({DType::kI64, {node.count()}}, {}, position), node.shape());
    }
    return visit_op(node.op, [&]<class Attrs>(std::type_identity<Attrs>) {
      constexpr Op kOp = op_of<Attrs>();
      if constexpr (maps_tensors(kOp) && role_of(kOp) != Role::kAlias && kOp != Op::kContiguous &&
                    kOp != Op::kElementwise && !has_expansion(kOp)) {
        return write_node(node.as<Attrs>(), w_, node, in);
      } else {
        return in[0];
      }
    });
  }

  // `in` has the operands that are not literals.
  TensorValue elementwise(const Graph& graph, const Node& node, const Tensors& in) {
    std::vector<Access> inputs;
    inputs.reserve(in.size());
    for (const TensorValue& x : in)
      inputs.push_back({x, broadcast_access(x.shape(), node.shape())});
    return w_.map(*node.type, inputs, [&](const Elements& read) {
      Elements x;
      size_t next = 0;
      for (const NodeId id : node.operands) {
        const Node& operand = graph[id];
        x.push_back(operand.op == Op::kLiteral ? w_.element.constant(operand.literal())
                                               : read[next++]);
      }
      return node.is(ScalarOp::kCast) ? w_.element.cast(x[0], node.dtype())
                                      : w_.element.apply(node.scalar_op(), x);
    });
  }

  Tensors write_statement(const Graph& graph, const Node& node, const Tensors& in) {
    if (node.op == Op::kIf) return branch(node, in);
    if (node.op == Op::kLoop) {
      const Graph& body = node.region();
      const Scalar yes{DType::kBool, 1};
      const bool is_counted = uniform_value(graph, node.operands[1]) == yes &&
                              uniform_value(body, body.outputs()[0]) == yes;
      return is_counted ? counted_loop(node, in) : open_loop(node, in);
    }
    if (node.op == Op::kPrint) {
      print(node, in);
    } else {
      w_.out.statement("cf.assert $0, $1",
                       {w_.extract(in[0]), string_literal(node.payload->texts[0])});
    }
    return {};
  }

  Tensors branch(const Node& node, const Tensors& in) {
    Tensors results;
    for (const NodeId id : node.region().outputs())
      results.push_back({"", *node.region()[id].type});
    const std::vector<std::string> names =
        w_.out.open(results.size(), results.empty() ? "scf.if $0" : "scf.if $0 -> ($1)",
                    {w_.extract(in[0]), types_of(results)});
    w_.hand_over("scf.yield", write(node.region(0), std::span(in).subspan(1)));
    w_.out.label("} else {");
    w_.hand_over("scf.yield", write(node.region(1), std::span(in).subspan(1)));
    w_.out.close();
    return TensorWriter::renamed(results, names);
  }

  static Tensors carried_of(const Node& node, const Tensors& in) {
    return {in.begin() + kFirstCarriedOperand,
            in.begin() + kFirstCarriedOperand + node.as<attrs::Loop>().carried_count};
  }

  // Gives `go`, and then what is carried.
  Tensors iteration(const Node& node, const Tensors& in, const Element& index, Tensors arguments) {
    arguments.insert(arguments.begin(), w_.filled({}, index));
    arguments.insert(arguments.end(),
                     in.begin() + kFirstCarriedOperand + node.as<attrs::Loop>().carried_count,
                     in.end());
    return write(node.region(), arguments);
  }

  Tensors counted_loop(const Node& node, const Tensors& in) {
    return w_.repeat(w_.to_index(w_.extract(in[0])), carried_of(node, in),
                     [&](const std::string& index, const Tensors& carried) {
                       const Tensors next = iteration(node, in, w_.from_index(index), carried);
                       return Tensors(next.begin() + kFirstCarriedInRegion, next.end());
                     });
  }

  // Carries the tensors, then the index, then `go`.
  Tensors open_loop(const Node& node, const Tensors& in) {
    Writer& out = w_.out;
    ElementWriter& e = w_.element;
    const Tensors initial = carried_of(node, in);
    const Element trips = w_.extract(in[0]);
    const auto with = [](std::vector<std::string> items, List<Piece> more) {
      for (const Piece& piece : more) items.push_back(piece.text);
      return items;
    };
    const std::vector<std::string> passed_types = with(types_of(initial), {DType::kI64});
    const std::vector<std::string> all_types = with(passed_types, {DType::kBool});

    Tensors carried = w_.fresh_like(initial);
    Element index{out.fresh_name(), DType::kI64};
    const Element go{out.fresh_name(), DType::kBool};
    const std::vector<std::string> names =
        out.open(passed_types.size(), "scf.while ($0) : ($1) -> ($2)",
                 {with(TensorWriter::bindings(carried, initial),
                       {format("$0 = $1", {index, e.constant(DType::kI64, 0)}),
                        format("$0 = $1", {go, w_.extract(in[1])})}),
                  all_types, passed_types});
    out.statement("scf.condition($0) $1 : $2",
                  {e.apply(ScalarOp::kAnd, {go, e.apply(ScalarOp::kLess, {index, trips})}),
                   with(names_of(carried), {index}), passed_types});

    carried = w_.fresh_like(initial);
    index.name = out.fresh_name();
    std::vector<std::string> parameters = with(names_of(carried), {index});
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i] += ": " + passed_types[i];
    out.label("} do {");
    out.label("^bb0($0):", {parameters});
    const Tensors next = iteration(node, in, index, carried);
    out.statement(
        "scf.yield $0 : $1",
        {with(names_of(std::span(next).subspan(kFirstCarriedInRegion)),
              {e.apply(ScalarOp::kAdd, {index, e.constant(DType::kI64, 1)}), w_.extract(next[0])}),
         all_types});
    out.close();
    return TensorWriter::renamed(initial, names);
  }

  void print_text(std::string_view text) {
    if (!text.empty()) w_.out.statement("vector.print str $0", {string_literal(text)});
  }

  // vector.print takes an integer for signed, and an index for unsigned.
  void print_element(const Element& x) {
    const Element wide =
        w_.element.cast(x, is_float(x.dtype) ? compute_dtype(x.dtype) : DType::kI64);
    const bool is_index = x.dtype == DType::kU64;
    w_.out.statement(
        "vector.print $0 : $1 punctuation <no_punctuation>",
        {is_index ? w_.to_index(wide) : wide.name, is_index ? Piece("index") : Piece(wide.dtype)});
  }

  // A tensor is one flat list.
  void print_tensor(const TensorValue& x) {
    if (x.shape().empty()) return print_element(w_.extract(x));
    print_text("[");
    if (const int64_t count = x.shape().product(); count > 0) {
      const TensorValue flat = w_.reshape(x, {count});
      w_.repeat(w_.index(count - 1), {}, [&](const std::string& index, const Tensors& /*none*/) {
        print_element(w_.extract(flat, {index}));
        print_text(", ");
        return Tensors{};
      });
      print_element(w_.extract(flat, {w_.index(count - 1)}));
    }
    print_text("]");
  }

  void print(const Node& node, const Tensors& in) {
    if (node.payload->texts.size() > in.size()) {
      throw_error(Code::kUnsupportedFeature, "MLIR's `vector.print` cannot format a number",
                  "print it with a plain `{}`");
    }
    w_.out.open(0, "scf.if $0", {w_.extract(in[0])});
    for (size_t i = 1; i < in.size(); ++i) {
      print_text(node.payload->texts[i - 1]);
      print_tensor(in[i]);
    }
    print_text(node.payload->texts.back() + '\n');
    w_.out.close();
  }

  TensorWriter& w_;
  Locations& locations_;
};

std::string described(const TensorType& type, std::string_view name) {
  return format(
      is_unsigned(type.dtype) ? "$0 {mind.name = $1, mind.unsigned}" : "$0 {mind.name = $1}",
      {type, string_literal(name)});
}

}  // namespace

std::string model_module(const Graph& graph, const std::vector<InputSpec>& inputs,
                         const std::vector<std::string>& output_names) {
  Writer out(1);
  MathsFunctions functions(/*is_for_llvm=*/false);
  TensorWriter writer(out, functions);
  Locations locations(*graph.sites());

  Tensors arguments;
  std::vector<std::string> parameters;
  for (const NodeId id : graph.params()) {
    const std::string type = described(*graph[id].type, inputs[arguments.size()].name);
    arguments.push_back({out.fresh_name(), *graph[id].type});
    parameters.push_back(format("$0: $1", {arguments.back(), type}));
  }
  std::vector<std::string> results;
  for (const NodeId id : graph.outputs()) {
    results.push_back(described(*graph[id].type, output_names[results.size()]));
  }
  out.open(0, "func.func @main($0) -> ($1)", {parameters, results});
  writer.hand_over("return", GraphWriter(writer, locations).write(graph, arguments));
  out.close();
  return locations.definitions + "module {\n" + out.text + functions.definitions() + "}\n";
}

}  // namespace mind::mlir
