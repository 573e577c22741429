#include "verify/verifier.h"

#include "base/version.h"
#include "io/sha256.h"
#include "ir/replay.h"
#include "threads/pool.h"
#include "verify/fingerprint.h"

namespace mind::verify {
namespace {

CompileOptions configured(CompileOptions options, cpu::Isa isa, int level, int tier, int threads) {
  options.device = Device::kCpu;
  options.isa = isa;
  options.opt_level = level;
  options.tier = tier;
  options.threads = threads;
  return options;
}

std::string describe(const CompileOptions& options) {
  if (options.device != Device::kCpu) return cat(name_of(options.device), " -O", options.opt_level);
  return cat(cpu::name_of(options.isa.value_or(cpu::default_isa())), " -O", options.opt_level,
             " tier ", options.tier.value_or(0), ", ", options.threads,
             options.threads == 1 ? " thread" : " threads");
}

std::string incomparable(const std::string& name) {
  return cat(quote(name), " cannot be compared: it is of ");
}

// A record of another numerics version still holds for a model whose bits that version kept. Where
// it does not hold, nothing is known to be at fault.
void expect_same_numerics(const Record& other, const std::string& name) {
  if (other.numerics == kNumericsVersion) return;
  throw_error(Code::kBadInput,
              cat(incomparable(name), "numerics version ", other.numerics, ", and this is ",
                  kNumericsVersion),
              cat("it was written by mindc ", quote(other.mindc)));
}

void expect_comparable(const Record& mine, const Record& other, const std::string& name) {
  const std::string start = incomparable(name);
  // Other shapes give another graph too, so the inputs come first.
  if (mine.inputs != other.inputs) {
    throw_error(Code::kBadInput, start + "other inputs",
                "give the same model, --input and --shape on both machines");
  }
  if (mine.model != other.model) {
    expect_same_numerics(other, name);
    throw_error(Code::kBadInput, start + "another model",
                mine.mindc == other.mindc ? "the program or its weights differ"
                                          : cat("or mindc ", quote(other.mindc),
                                                ", which wrote it, stages it otherwise"));
  }
}

}  // namespace

std::vector<CompileOptions> configurations(const CompileOptions& base) {
  const cpu::Isa usual = base.isa.value_or(cpu::default_isa());
  // Odd counts cut the work at odd places, whatever the number of CPUs.
  const int thread_counts[] = {1, 2, 3, 7, threads::default_count()};
  std::vector<CompileOptions> all;
  const auto add = [&](cpu::Isa isa, int level, int tier) {
    const int threads = thread_counts[all.size() % std::size(thread_counts)];
    all.push_back(configured(base, isa, level, tier, threads));
    if (tier == 1) all.back().dot_product = false;
  };
  for (int level = 0; level <= 3; ++level) {
    for (int tier = 0; tier <= kTopTier; ++tier) add(usual, level, tier);
  }
  // What a release build ends up running gets every count.
  for (const int threads : {1, 2, 3}) all.push_back(configured(base, usual, 2, kTopTier, threads));
  for (const cpu::Isa isa : cpu::supported_isas()) {
    if (isa == usual) continue;
    for (int tier = 0; tier <= kTopTier; ++tier) add(isa, tier == 0 ? 0 : tier + 1, tier);
  }
  for (int level = 0; base.device != Device::kCpu && level <= 3; ++level) {
    all.push_back(base);
    all.back().opt_level = level;
  }
  return all;
}

Verifier::Verifier(Model model, std::vector<Tensor> inputs, Backend backend)
    : model_(std::move(model)),
      inputs_(std::move(inputs)),
      graph_(with_present_extents(model_.stage(inputs_).graph)),
      reference_{std::move(backend), configurations(model_.options())[0]} {
  if (model_.options().fast_math) {
    throw_error(Code::kInvalidArgument, "this model has fast-math, which gives up the same bits",
                "verify its source, or build it without --fast-math");
  }
  // A missing GPU is an error of its own, and no difference.
  if (model_.options().device == Device::kCuda) back_end(Device::kCuda).describe();
  expected_ = reference_.run(graph_, inputs_);
  hash_ = hash_of(expected_.outputs);
}

void Verifier::check_configurations(OnCheck report) const {
  const std::vector<CompileOptions> all = configurations(model_.options());
  report({describe(all[0]), hash_});
  bool has_node = false;
  for (const CompileOptions& options : std::span(all).subspan(1)) {
    const Setting setting{reference_.backend, options};
    Check check{describe(options)};
    try {
      const Outcome outcome = setting.run(graph_, inputs_);
      check.hash = hash_of(outcome.outputs);
      check.matches = check.hash == hash_ && outcome.printed == expected_.printed;
      if (!check.matches && !has_node) {
        check.node = first_difference(*graph_, inputs_, reference_, setting);
        has_node = check.node.has_value();
      }
    } catch (const Error& error) {
      check.matches = false;
      check.failure = error.what();
    }
    report(check);
  }
}

Record Verifier::record() const {
  Record record = summary();
  for (const NodeHash& node : trace(*graph_, inputs_, reference_)) {
    record.nodes[node.key] = node.hash;
  }
  return record;
}

Check Verifier::check_against(const Record& other, const std::string& name) const {
  const Record mine = summary();
  expect_comparable(mine, other, name);
  Check check{cat(name, " (", quote(other.isa), ')'), other.results,
              mine.results == other.results && mine.printed == other.printed};
  for (const NodeHash& node : trace(*graph_, inputs_, reference_)) {
    const auto theirs = other.nodes.find(node.key);
    if (theirs == other.nodes.end() || theirs->second == node.hash) continue;
    check.matches = false;
    check.node = node.name;
    break;
  }
  if (!check.matches) expect_same_numerics(other, name);
  return check;
}

Record Verifier::summary() const {
  return {std::string(version()),
          kNumericsVersion,
          std::string(cpu::name_of(reference_.options.isa.value_or(cpu::default_isa()))),
          fingerprint(*graph_),
          hash_of(inputs_),
          hash_,
          io::sha256({expected_.printed})};
}

}  // namespace mind::verify
