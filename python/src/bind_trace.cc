// The builder and the transforms. Python traces each branch, loop body and mapped function into a
// closed graph of its own, whose parameters are its arguments and then its captures.
#include "bindings.h"
#include "ir/evaluate.h"
#include "ir/printer.h"
#include "ir/replay.h"
#include "ir/site_scopes.h"
#include "ops/control.h"
#include "ops/indexing.h"
#include "plan/view.h"
#include "runtime/executable_cache.h"
#include "staging.h"
#include "transforms/custom_gradient.h"
#include "transforms/dependence.h"
#include "transforms/grad.h"
#include "transforms/jvp.h"
#include "transforms/remat.h"
#include "transforms/vmap.h"

namespace mind::python {
namespace {

// A graph and its captures, from a Python pair.
class Closure {
 public:
  Closure(Builder& builder, nb::handle pair)
      : builder_(builder),
        graph_(nb::cast<const GraphHandle&>(pair[0]).graph),
        captures_(to_values(builder, nb::object(pair[1]))) {}

  Values operator()(List<Value> arguments = {}, bool keep_effects = true) const {
    Values all(arguments.begin(), arguments.end());
    all.insert(all.end(), captures_.begin(), captures_.end());
    const bool has_own_symbols =
        graph_->symbols() != nullptr && graph_->symbols() != builder_.symbols;
    return has_own_symbols ? replay(builder_, *graph_, all)
                           : builder_.inline_graph(*graph_, all, keep_effects);
  }

 private:
  Builder& builder_;
  GraphPtr graph_;
  Values captures_;
};

nb::object call(Builder& builder, nb::handle closure, nb::handle arguments, bool keep_effects) {
  return from_values(Closure(builder, closure)(to_values(builder, arguments), keep_effects));
}

nb::object cond(Builder& builder, nb::handle condition, nb::handle taken, nb::handle otherwise) {
  return from_values(ops::cond(to_value(builder, condition), Closure(builder, taken),
                               Closure(builder, otherwise)));
}

nb::object scan(Builder& builder, nb::handle closure, nb::handle length, nb::handle carried,
                nb::handle inputs, bool reverse) {
  const Closure step(builder, closure);
  const auto body = [&](List<Value> state, List<Value> rows) {
    Values arguments(state.begin(), state.end());
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    const Values results = step(arguments);
    MIND_CHECK(results.size() >= state.size());
    const auto first_output = results.begin() + std::ssize(state);
    return ops::Scanned{{results.begin(), first_output}, {first_output, results.end()}};
  };
  ops::Scanned all = ops::scan(builder, to_extent(length), to_values(builder, carried),
                               to_values(builder, inputs), body, reverse);
  all.carried.insert(all.carried.end(), all.outputs.begin(), all.outputs.end());
  return from_values(all.carried);
}

// The body maps the carried values and then the trip's number to whether to go on, and new values.
nb::object loop(Builder& builder, nb::handle closure, nb::handle trips, nb::handle go,
                nb::handle carried) {
  const Closure step(builder, closure);
  const Values first = to_values(builder, carried);
  std::vector<TensorType> params = types_of(first);
  params.insert(params.begin(), {DType::kI64, {}});
  const Region body = builder.trace(params, [&](List<Value> given) {
    Values arguments(given.begin() + 1, given.end());
    arguments.push_back(given[0]);
    return step(arguments);
  });
  return from_values(prim::loop(to_value(builder, trips), to_value(builder, go), first, body));
}

nb::object from_derivative(const Derivative& found) {
  return nb::make_tuple(from_values(found.outputs), from_values(found.slopes));
}

nb::object push_forward(Builder& builder, nb::handle closure, nb::handle primals,
                        nb::handle tangents) {
  return from_derivative(
      jvp(Closure(builder, closure), to_values(builder, primals), to_values(builder, tangents)));
}

nb::object jacobian_blocks(Builder& builder, nb::handle closure, nb::handle primals, int mode,
                           size_t auxiliary_count) {
  return from_derivative(jacobian(Closure(builder, closure), to_values(builder, primals),
                                  static_cast<Mode>(mode), [&] { return auxiliary_count; }));
}

nb::object with_gradient(Builder& builder, nb::handle rule, nb::handle results, nb::handle inputs) {
  return from_values(with_custom_gradient(to_values(builder, results), to_values(builder, inputs),
                                          Closure(builder, rule)));
}

void print(Builder& builder, nb::handle values, nb::handle texts) {
  std::vector<std::string> all;
  for (const nb::handle text : texts) all.push_back(to_text(text));
  prim::print(prim::literal(builder, {DType::kBool, 1}), to_values(builder, values), all);
}

nb::object map_rows(Builder& builder, nb::handle closure, nb::handle arguments, nb::handle in_axes,
                    nb::handle out_axes) {
  std::vector<MappedAxis> in;
  for (const nb::handle axis : in_axes) in.emplace_back(nb::cast<int64_t>(axis));
  std::vector<int64_t> out;
  for (const nb::handle axis : out_axes) out.push_back(nb::cast<int64_t>(axis));
  return from_values(vmap(Closure(builder, closure), to_values(builder, arguments), in, out));
}

// For each of `wrt`, whether the loss's gradient has a path to it.
nb::object reaches(Builder& builder, nb::handle loss, nb::handle wrt) {
  const NodeId root = to_value(builder, loss).id();
  std::vector<bool> is_reached(builder.mark());
  for (const NodeId id : transforms::gradient_order(builder.graph(), {&root, 1}, 0)) {
    is_reached[id] = true;
  }
  nb::list flags;
  for (const Value x : to_values(builder, wrt)) flags.append(static_cast<bool>(is_reached[x.id()]));
  return flags;
}

// The views that lead from `base` to `view`, in order. Empty if no such path exists.
std::optional<std::vector<Node>> views_between(Value base, Value view) {
  std::vector<Node> chain;
  for (; !view.same_as(base); view = view.operand(0)) {
    if (!is_view(view.node().op)) return std::nullopt;
    chain.push_back(view.node());
  }
  return std::vector(chain.rbegin(), chain.rend());
}

// Whether it would be a view if `base` were a Bunch.
bool shares_memory(Builder& builder, nb::handle node, nb::handle base, bool only_dense) {
  const auto chain = views_between(to_value(builder, base), to_value(builder, node));
  if (!chain) return false;
  // A model that is being built cannot be traced again, so ordinary extents decide for 0 and 1 too.
  std::optional<Symbols::Unguarded> unguarded;
  const Dim count = to_value(builder, base).count() + to_value(builder, node).count();
  if (knowledge_of(count) != Knowledge::kGiven) unguarded.emplace(*count.expression()->table);
  std::optional view = plan::View::dense(0, to_value(builder, base).type());
  for (const Node& step : *chain) {
    view = plan::derive_view(step, *view);
    if (!view) return false;
  }
  return !only_dense || view->layout.is_dense();
}

nb::object replay_view(Builder& builder, Builder& source, nb::handle node, nb::handle base,
                       nb::handle new_base) {
  Value view = to_value(builder, new_base);
  for (const Node& step : views_between(to_value(source, base), to_value(source, node))
                              .value_or(std::vector<Node>())) {
    view = builder.emit_like(step, {view});
  }
  return from_value(view);
}

// `base`, once what the views read of it has been replaced.
Value written_through(Value base, std::span<const Node> views, Value update) {
  if (views.empty()) return update;
  Builder& builder = base.builder();
  const Node& view = views.front();
  const Value seen = written_through(builder.emit_like(view, {base}), views.subspan(1), update);
  if (view.op == Op::kSlice) return ops::set_slice(base, view.as<attrs::Slice>(), seen);
  if (view.op == Op::kReshape) return prim::reshape(seen, base.shape());
  if (view.op == Op::kTranspose) {
    const Dims order = view.as<attrs::Transpose>().permutation;
    Dims inverse = order;
    for (int axis = 0; axis < order.size(); ++axis) inverse[static_cast<int>(order[axis])] = axis;
    return prim::transpose(seen, inverse);
  }
  const Value positions = builder.emit_like(view, {prim::iota(builder, base.shape())});
  const Value flat = prim::reshape(base, {base.count()});
  return prim::reshape(prim::scatter(flat, positions, seen, 0, 0, false), base.shape());
}

nb::object write_view(Builder& builder, Builder& source, nb::handle node, nb::handle base,
                      nb::handle new_base, nb::handle update) {
  const std::vector<Node> views =
      views_between(to_value(source, base), to_value(source, node)).value_or(std::vector<Node>());
  return from_value(written_through(to_value(builder, new_base), views, to_value(builder, update)));
}

// A kernel that calls kernels shares their regions, so its graph can be far larger than its trace.
size_t count_nodes(const Graph& graph, int depth) {
  constexpr int kMostNesting = 256;
  if (depth > kMostNesting) {
    fail(Code::kLimit, "branches and loops nest over ", kMostNesting, " deep");
  }
  size_t count = graph.size();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!has_regions(graph[id].op)) continue;
    for (const GraphPtr& region : graph[id].payload->regions) {
      count += count_nodes(*region, depth + 1);
    }
    if (count > kMaxNodes) fail(Code::kLimit, "the graph has over ", kMaxNodes, " nodes");
  }
  return count;
}

nb::object shape_of(const NodeHandle& node) {
  if (node.type.shape.is_fixed()) return from_dims(node.type.shape);
  nb::list extents;
  for (const Dim extent : node.type.shape) extents.append(from_extent(extent));
  return nb::tuple(extents);
}

// A trace and those inside it share their symbols.
void make_builder(Builder* self, const Builder* outer) {
  outer != nullptr ? new (self) Builder(outer->graph().sites()) : new (self) Builder;
  self->symbols = outer != nullptr ? outer->symbols : std::make_shared<Symbols>();
  self->evaluator = evaluate_constants;
}

nb::object add_symbol(Builder& builder, nb::handle name, int64_t hint, bool is_given) {
  return from_extent(builder.symbols->add_symbol(to_text(name),
                                                 is_given ? Knowledge::kGiven : Knowledge::kOpen,
                                                 hint, is_given ? kLeastSymbolic : 0));
}

SiteId add_site(Builder& builder, nb::handle file, nb::handle function, uint32_t line,
                SiteId caller) {
  SiteTable& sites = builder.sites();
  return sites.add(
      {sites.add_name(to_text(file)), sites.add_name(to_text(function)), line, 0, caller});
}

}  // namespace

Value to_value(Builder& builder, nb::handle node) {
  if (node.is_none()) return {};
  const auto& handle = nb::cast<const NodeHandle&>(node);
  MIND_CHECK(handle.builder == &builder && handle.id < builder.mark());
  return {builder, handle.id};
}

Values to_values(Builder& builder, nb::handle nodes) {
  Values values;
  for (const nb::handle node : nodes) MIND_CHECK(values.emplace_back(to_value(builder, node)));
  return values;
}

nb::object from_value(Value value) {
  return nb::cast(NodeHandle{&value.builder(), value.id(), value.type(),
                             value.node().is_symbolic ? value.builder().symbols : nullptr});
}

nb::object from_values(List<Value> values) {
  nb::list nodes;
  for (const Value value : values) nodes.append(from_value(value));
  return nodes;
}

void bind_trace(nb::module_& module) {
  nb::class_<NodeHandle>(module, "Node")
      .def_prop_ro("dtype", [](const NodeHandle& node) { return from_dtype(node.type.dtype); })
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("ndim", [](const NodeHandle& node) { return node.type.shape.size(); });
  nb::class_<GraphHandle>(module, "Graph")
      .def_prop_ro("depends_on_data",
                   [](const GraphHandle& self) { return self.graph->has_measures(); })
      .def("__str__", [](const GraphHandle& self) { return from_text(cat(*self.graph)); });
  nb::class_<Constant>(module, "Constant")
      .def("__init__",
           [](Constant* self, nb::handle array) { new (self) Constant(copy_to_tensor(array)); })
      .def("elements", [](const Constant& self) {
        return copy_to_bunch(bunch_view(from_tensor(self.tensor())));
      });
  nb::class_<Builder>(module, "Builder")
      .def("__init__", make_builder, nb::arg().none() = nb::none())
      .def("add_symbol", add_symbol)
      .def("set_argument",
           [](Builder& self, nb::handle param, nb::handle array) {
             self.set_argument(to_value(self, param), borrow_tensor(array));
           })
      .def("extent",
           [](Builder& self, nb::handle value, nb::handle dtype) {
             return from_value(prim::extent(self, to_extent(value), to_dtype(dtype)));
           })
      .def_rw("site", &Builder::site)
      .def("add_site", add_site)
      .def("add_module_scope",
           [](Builder& self, nb::handle name, SiteId caller) {
             return add_module_scope(self.sites(), to_text(name), caller);
           })
      .def("mark", &Builder::mark)
      .def("is_since",
           [](Builder& self, NodeId first, nb::handle node) {
             const Value value = to_value(self, node);
             return value.id() >= first && !value.node().operands.empty();
           })
      .def("rematerialized",
           [](Builder& self, NodeId first, nb::handle outputs) {
             return from_values(rematerialized(first, to_values(self, outputs)));
           })
      .def("param",
           [](Builder& self, nb::handle dtype, nb::handle shape) {
             return from_value(self.param({to_dtype(dtype), to_shape(shape)}));
           })
      .def("constant",
           [](Builder& self, nb::handle array) {
             const Tensor tensor = copy_to_tensor(array);
             return from_value(tensor.shape().empty() ? prim::literal(self, tensor.at(0))
                                                      : prim::constant(self, tensor));
           })
      .def("shared_constant",
           [](Builder& self, const Constant& shared) {
             return from_value(prim::constant(self, shared));
           })
      .def("evaluate",
           [](Builder& self, nb::handle node) {
             const auto tensor = try_evaluate(to_value(self, node), evaluate_constants);
             return tensor ? copy_to_bunch(bunch_view(from_tensor(*tensor))) : nb::none();
           })
      .def("finish",
           [](Builder& self, nb::handle outputs) {
             GraphPtr graph = self.finish(to_values(self, outputs));
             count_nodes(*graph, 0);
             return GraphHandle{std::move(graph)};
           })
      .def("vjp",
           [](Builder& self, nb::handle outputs, nb::handle cotangents, nb::handle wrt) {
             return from_values(
                 vjp(to_values(self, outputs), to_values(self, cotangents), to_values(self, wrt)));
           })
      .def("grad",
           [](Builder& self, nb::handle loss, nb::handle wrt) {
             return from_values(grad(to_value(self, loss), to_values(self, wrt)));
           })
      .def("assert_that",
           [](Builder& self, nb::handle condition, nb::handle why) {
             prim::assert_that(to_value(self, condition), to_text(why));
           })
      .def("reaches", reaches)
      .def("is_view", shares_memory)
      .def("replay_view", replay_view)
      .def("write_view", write_view)
      .def("call", call)
      .def("cond", cond)
      .def("scan", scan)
      .def("loop", loop)
      .def("jvp", push_forward)
      .def("jacobian", jacobian_blocks)
      .def("with_gradient", with_gradient)
      .def("print", print)
      .def("vmap", map_rows);
}

}  // namespace mind::python
