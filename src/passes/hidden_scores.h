// Proves that the keys which a causal mask hides from a block of queries add only zeros to a
// product. That holds while no NaN or infinity meets those zeros, so the proof lists values that
// must be moderate, and the graph checks them when it runs.
#pragma once

#include <map>
#include <set>

#include "passes/score_blocks.h"

namespace mind::passes {

// The largest magnitude that counts as moderate is 2 to this power.
inline constexpr int kModerateBits = 24;

class HiddenScores {
 public:
  HiddenScores(const Graph& graph, const ScoreBlocks& blocks) : graph_(graph), blocks_(blocks) {}

  // Whether the product, and each sum and maximum before it, may leave out the keys after its
  // block's last query.
  bool may_skip(const ScoreProduct& product);

  // What the proofs so far rest on.
  const std::set<ScorePart>& must_be_moderate() const { return moderate_; }

 private:
  // What all the hidden elements of a node are.
  struct Fact {
    enum Kind : uint8_t { kUnknown, kFalse, kTrue, kZero, kMinusInfinity, kFinite };
    Kind kind = kUnknown;
    int bits = 0;  // A finite one's magnitude is at most 2 to this power.
  };

  Fact fact_of(ScorePart part);
  Fact derive(ScorePart part);
  Fact of_function(const Node& node, const std::vector<ScorePart>& operands);
  bool reductions_may_skip(ScorePart part, std::set<ScorePart>& seen);

  const Graph& graph_;
  const ScoreBlocks& blocks_;
  std::map<ScorePart, Fact> facts_;
  std::set<ScorePart> moderate_;
};

}  // namespace mind::passes
