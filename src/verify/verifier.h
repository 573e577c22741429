// Checks that a model gives the same bits however it is run, here and on other machines.
#pragma once

#include "base/function_ref.h"
#include "model/model.h"
#include "verify/probe.h"
#include "verify/record.h"

namespace mind::verify {

// One comparison with the reference run.
struct Check {
  std::string name;  // "avx2 -O2 tier 1, 3 threads"
  std::string hash;  // Of the results; empty if the run failed.
  bool matches = true;
  std::string failure;           // The message of a run that failed.
  std::optional<NodeName> node;  // The first that differs, if one was found.
};
using OnCheck = FunctionRef<void(const Check&)>;

// Every instruction set here in every tier, and on the default one also every level in every tier,
// with thread counts varied. The first is the reference: no optimisation, tier 0 and one thread.
std::vector<CompileOptions> configurations(const CompileOptions& base);

class Verifier {
 public:
  // Does the reference run, and throws whatever that throws.
  Verifier(Model model, std::vector<Tensor> inputs, Backend backend = run_on_cpu);

  const std::string& hash() const { return hash_; }

  void check_configurations(OnCheck report) const;

  // Runs the rows in several parts, along each open dimension where `independent_rows` proves that
  // this may change nothing. Returns whether there was one.
  bool check_batch_splits(OnCheck report) const;

  Record record() const;
  // Fails if the record is of another model or other inputs, or differs and is of another numerics
  // version.
  Check check_against(const Record& other, const std::string& name) const;

 private:
  Record summary() const;  // A record without its nodes.
  std::optional<Check> check_split(const std::string& dimension, const std::vector<int>& axes,
                                   const Dims& cuts) const;

  Model model_;
  std::vector<Tensor> inputs_;
  GraphPtr graph_;
  Setting reference_;
  Outcome expected_;
  std::string hash_;
};

}  // namespace mind::verify
