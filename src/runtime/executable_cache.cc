#include "runtime/executable_cache.h"

#include <algorithm>
#include <unordered_set>

#include "base/float_mode.h"
#include "ir/printer.h"
#include "ir/replay.h"
#include "passes/rewriter.h"
#include "runtime/segments.h"

namespace mind {
namespace {

// They are searched one by one.
constexpr size_t kMostFamilies = 256;

bool may_be_symbolic(int64_t extent) { return extent >= kLeastSymbolic && extent <= kMaxElements; }

bool is_rejected(const Segments* segments, List<const Segments*> rejected) {
  return std::ranges::count(rejected, segments) != 0;
}

// Of those that `graph` has and `other` lacks.
int64_t bytes_of_constants(const Graph& graph, const Graph& other) {
  std::unordered_set<int64_t> seen;
  int64_t bytes = 0;
  for (const Graph* each : {&other, &graph}) {
    bytes = 0;
    passes::any_node(*each, [&](const Graph& /*owner*/, const Node& node) {
      if (node.op == Op::kConstant && seen.insert(node.payload->constant.identity()).second)
        bytes += node.payload->constant.byte_count();
      return false;
    });
  }
  return bytes;
}

}  // namespace

std::vector<int64_t> ExtentHistory::generalize(List<int64_t> extents) {
  leaders_.resize(extents.size());
  has_varied_.resize(extents.size());
  if (first_.empty()) first_.assign(extents.begin(), extents.end());
  std::map<std::pair<size_t, int64_t>, size_t> leader_of;
  std::vector<int64_t> pattern(extents.begin(), extents.end());
  int64_t symbol_count = 0;
  for (size_t i = 0; i < extents.size(); ++i) {
    leaders_[i] = leader_of.try_emplace({leaders_[i], extents[i]}, i).first->second;
    if (extents[i] != first_[i]) has_varied_[i] = true;
    if (!has_varied_[i] || !may_be_symbolic(extents[i])) {
      pattern[i] = std::max<int64_t>(extents[i], 0);
    } else {
      pattern[i] = leaders_[i] == i ? -1 - symbol_count++ : pattern[leaders_[i]];
    }
  }
  return pattern;
}

// One compilation, and the calls that it serves.
struct ExecutableCache::Family {
  Key key;
  Key pattern;
  std::vector<std::string> output_names;
  std::shared_ptr<Symbols> symbols;
  // One of these three is set.
  std::shared_ptr<const Specialization> fixed;
  std::shared_ptr<const CompiledGraph> compiled;
  std::shared_ptr<const Segments> segments;
  int64_t bytes = 0;

  // The values of its symbols, if the call differs from its own in nothing else.
  std::optional<std::vector<int64_t>> match(const Key& call) const {
    if (call.size() != key.size()) return std::nullopt;
    std::vector<int64_t> values;
    for (size_t i = 0; i < call.size(); ++i) {
      if (i >= pattern.size() || pattern[i] >= 0) {
        if (call[i] != key[i]) return std::nullopt;
        continue;
      }
      const auto symbol = static_cast<size_t>(-1 - pattern[i]);
      if (symbol == values.size()) values.push_back(call[i]);
      if (call[i] != values[symbol] || !may_be_symbolic(call[i])) return std::nullopt;
    }
    return values;
  }

  // Null if the values fail a guard.
  std::shared_ptr<const Specialization> bind(const std::vector<int64_t>& values) const {
    if (fixed != nullptr) return fixed;
    std::shared_ptr<const Executable> executable;
    if (compiled != nullptr) {
      Extents extents(*symbols, values);
      if (extents.broken_condition() != nullptr) return nullptr;
      executable = std::make_shared<Executable>(compiled, std::move(extents));
    } else {
      Substitution extents(*symbols);
      for (size_t i = 0; i < values.size(); ++i) extents.set(symbols->symbols()[i], values[i]);
      if (extents.broken_condition() != nullptr) return nullptr;
      const Graph& graph = *segments->graph();
      std::vector<TensorType> types;
      for (const NodeId id : graph.params()) {
        for (Dim& extent : types.emplace_back(*graph[id].type).shape)
          extent = extents.find(extent).value();
      }
      executable = std::make_shared<Executable>(segments, std::move(types));
    }
    return std::make_shared<Specialization>(Specialization{std::move(executable), output_names});
  }

  const Graph& graph() const {
    return fixed != nullptr      ? fixed->executable->graph()
           : compiled != nullptr ? *compiled->graph
                                 : *segments->graph();
  }
};

std::shared_ptr<ExecutableCache::Family> ExecutableCache::compile(const Key& key,
                                                                  const Key& pattern, Stage stage,
                                                                  PassLog* log) const {
  const auto family = std::make_shared<Family>(Family{key, pattern});
  std::shared_ptr<Symbols>& symbols = family->symbols;
  std::vector<Dim> extents(key.begin(), key.begin() + std::ssize(names_));
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] >= 0) continue;
    if (symbols == nullptr) symbols = std::make_shared<Symbols>();
    const auto symbol = static_cast<size_t>(-1 - pattern[i]);
    if (symbol == symbols->symbols().size())
      symbols->add_symbol(names_[i], Knowledge::kGiven, key[i], kLeastSymbolic);
    extents[i] = symbols->symbols()[symbol];
  }
  Program program = timed(log, "stage", [&] {
    const DefaultFloatMode float_mode;
    return stage(extents);
  });
  if (log != nullptr && log->keep_graphs) log->entries.back().graph = cat(*program.graph);
  family->output_names = std::move(program.output_names);

  if (program.graph->has_measures()) {
    symbols = program.graph->symbols();
    family->segments = std::make_shared<Segments>(std::move(program.graph), options_);
  } else if (std::ranges::all_of(extents, is_pinned) || program.graph->symbols() == nullptr) {
    program.graph = with_present_extents(program.graph);
    family->pattern.clear();
    symbols = nullptr;
    family->fixed = std::make_shared<Specialization>(
        Specialization{std::make_shared<Executable>(std::move(program.graph), options_, log),
                       family->output_names});
    family->bytes = family->fixed->executable->memory_bytes();
    return family;
  } else {
    family->compiled = std::make_shared<CompiledGraph>(std::move(program.graph), options_, log);
    symbols->freeze();
  }
  // The plan takes about as much again.
  family->bytes = 2 * memory_of(family->graph()) +
                  static_cast<int64_t>(2 * symbols->expressions().size() * sizeof(Expression));
  return family;
}

// Weights are shared, so a family counts only the constants that the latest one lacks.
void ExecutableCache::add(const std::shared_ptr<Family>& family) {
  ++compilations_;
  if (!families_.empty())
    family->bytes += bytes_of_constants(family->graph(), families_.front()->graph());
  families_.push_front(family);
  int64_t bytes = 0;
  size_t count = 0;
  std::erase_if(families_, [&](const auto& kept) {
    bytes += kept->bytes;
    ++count;
    return count > 2 && (count > kMostFamilies || bytes > kMostCompiledBytes);
  });
}

void ExecutableCache::add(const Key& key,
                          const std::shared_ptr<const Specialization>& specialization) {
  const auto drop = [&](std::list<Bound>::iterator entry) {
    bound_bytes_ -= entry->bytes;
    bound_by_key_.erase(entry->key);
    bound_.erase(entry);
  };
  if (const auto known = bound_by_key_.find(key); known != bound_by_key_.end()) drop(known->second);
  bound_.push_front({key, specialization, specialization->executable->memory_bytes()});
  bound_by_key_.emplace(key, bound_.begin());
  bound_bytes_ += bound_.front().bytes;
  while (bound_.size() > 2 && bound_bytes_ > kMostBoundBytes) drop(std::prev(bound_.end()));
}

std::shared_ptr<const Specialization> ExecutableCache::find_compiled(
    const Key& key, List<const Segments*> rejected) {
  std::unique_lock lock(mutex_);
  if (const auto known = bound_by_key_.find(key);
      known != bound_by_key_.end() &&
      !is_rejected(known->second->specialization->executable->segments(), rejected)) {
    bound_.splice(bound_.begin(), bound_, known->second);
    return bound_.front().specialization;
  }
  std::vector<std::pair<std::shared_ptr<Family>, std::vector<int64_t>>> candidates;
  for (auto next = families_.begin(); next != families_.end(); ++next) {
    std::optional<std::vector<int64_t>> values = (*next)->match(key);
    if (!values || is_rejected((*next)->segments.get(), rejected)) continue;
    if ((*next)->fixed == nullptr) {
      candidates.emplace_back(*next, std::move(*values));
      continue;
    }
    families_.splice(families_.begin(), families_, next);
    return families_.front()->fixed;
  }
  lock.unlock();
  for (const auto& [family, values] : candidates) {
    auto bound = family->bind(values);
    if (bound == nullptr) continue;
    lock.lock();
    if (const auto place = std::ranges::find(families_, family); place != families_.end())
      families_.splice(families_.begin(), families_, place);
    add(key, bound);
    return bound;
  }
  return nullptr;
}

// It compiles with no lock held, so that calls with other shapes go on meanwhile.
std::shared_ptr<const Specialization> ExecutableCache::find(const Key& key, Stage stage,
                                                            PassLog* log,
                                                            List<const Segments*> rejected) {
  if (auto known = find_compiled(key, rejected)) return known;
  std::unique_lock lock(mutex_);
  // Fast math's passes weigh sizes, and its bits must not depend on which shapes came before.
  Key pattern = stages_symbols_ && !options_.fast_math
                    ? history_.generalize(std::span(key).first(names_.size()))
                    : Key();
  lock.unlock();

  std::shared_ptr<Family> family;
  const bool has_symbols = std::ranges::any_of(pattern, [](int64_t entry) { return entry < 0; });
  try {
    if (has_symbols) family = compile(key, pattern, stage, log);
  } catch (const Error& error) {
    // If it is the caller's mistake, it comes again, with numbers in its message.
    if (error.code == Code::kInternal || error.code == Code::kInterrupted) throw;
  }
  const bool gives_up_symbols = has_symbols && family == nullptr;
  if (family == nullptr) family = compile(key, {}, stage, log);
  auto specialization = family->bind(family->match(key).value());
  MIND_CHECK(specialization != nullptr);

  lock.lock();
  stages_symbols_ &= !gives_up_symbols;
  add(family);
  if (family->fixed == nullptr) add(key, specialization);
  return specialization;
}

ExecutableCache::Statistics ExecutableCache::statistics() const {
  const std::lock_guard lock(mutex_);
  const auto is_fixed = [](const auto& family) { return family->fixed != nullptr; };
  return {std::ssize(bound_) + std::ranges::count_if(families_, is_fixed), compilations_};
}

}  // namespace mind
