// Compares the results of cases.cc with hashes.txt, in every tier. It needs no library but the C++
// one, so that it can be cross-compiled. Run it in the repository's root.
//
//   golden_check [--isa=NAME] [--only=PREFIX] [--short] [--write]
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>

#include "base/version.h"
#include "golden/cases.h"
#include "io/sha256.h"
#include "runtime/tiers.h"
#include "verify/fingerprint.h"
#include "verify/probe.h"

namespace mind::golden {
namespace {

constexpr const char* kPinsPath = "tests/golden/hashes.txt";

struct Pin {
  std::string results;
  // Of the graph and its inputs. It tells a changed generator of random graphs from changed bits.
  std::string question;
};

struct Pins {
  int numerics = 0;
  std::map<std::string, Pin> by_name;
};

Pins read_pins() {
  Pins pins;
  std::ifstream file(kPinsPath);
  std::string name;
  file >> name >> pins.numerics;
  for (Pin pin; file >> name >> pin.results >> pin.question;) pins.by_name[name] = pin;
  return pins;
}

struct Request {
  std::vector<cpu::Isa> isas = cpu::supported_isas();
  std::string prefix;
  bool is_short = false;
  bool writes = false;
};

Request parse_request(List<const char*> words) {
  Request request;
  for (const std::string_view word : words) {
    if (word.starts_with("--isa=")) {
      std::erase_if(request.isas, [&](cpu::Isa isa) { return name_of(isa) != word.substr(6); });
      if (request.isas.empty()) fail(Code::kBackendUnavailable, "this CPU does not run ", word);
    } else if (word.starts_with("--only=")) {
      request.prefix = word.substr(7);
    } else if (word == "--short") {
      request.is_short = true;
    } else if (word == "--write" && words.size() == 1) {
      request.writes = true;
    } else {
      fail(Code::kInvalidArgument, "cannot take ", quote(word));
    }
  }
  return request;
}

verify::Setting setting_for(cpu::Isa isa, int tier) {
  return {verify::run_on_cpu,
          {.opt_level = tier == 0 ? 0 : tier + 1,
           .threads = tier + 1,
           .isa = isa,
           .dot_product = tier != 1,
           .tier = tier}};
}

std::string results_of(const Sample& sample, const verify::Setting& setting) {
  return verify::hash_of(setting.run(sample.graph, sample.inputs).outputs).substr(0, 16);
}

std::string question_of(const Sample& sample) {
  const std::string both = verify::fingerprint(*sample.graph) + verify::hash_of(sample.inputs);
  return io::sha256({both}).substr(0, 8);
}

bool is_new_question(const Case& item, const Pin& pin, const std::string& question) {
  return item.name.starts_with("random/") && pin.question != question;
}

// Empty if every setting gives the pinned hash.
std::string mistake_of(const Case& item, const Sample& sample, const std::string& pinned,
                       const Request& request) {
  for (const cpu::Isa isa : request.isas) {
    if (item.is_long && isa != request.isas.back()) continue;
    for (int tier = item.is_long ? kTopTier : 0; tier <= kTopTier; ++tier) {
      const verify::Setting setting = setting_for(isa, tier);
      const std::string actual = results_of(sample, setting);
      if (actual == pinned) continue;
      const auto node = item.is_long ? std::nullopt
                                     : first_difference(*sample.graph, sample.inputs,
                                                        setting_for(cpu::Isa::kScalar, 0), setting);
      return cat(name_of(isa), " in tier ", tier, " gives ", actual, ", not ", pinned,
                 node ? "; it parts from scalar code at " + node->what : "");
    }
  }
  return {};
}

int check(const Request& request) {
  Pins pins = read_pins();
  const bool keeps_pins = !request.writes || pins.numerics == kNumericsVersion;
  std::string text = cat("numerics ", kNumericsVersion, '\n');
  std::string questions;
  int checked = 0;
  int failed = 0;
  for (const Case& item : all_cases()) {
    if (!item.name.starts_with(request.prefix) || (item.is_long && request.is_short)) continue;
    const Sample sample = item.make();
    const std::string question = question_of(sample);
    Pin& pin = pins.by_name[item.name];
    const bool is_stale = pin.results.empty() || is_new_question(item, pin, question);
    std::string mistake;
    if (is_stale && !request.writes) {
      mistake = "this graph is not the pinned one; after changing the cases, run --write";
    } else {
      if (is_stale || !keeps_pins) {
        pin.results = results_of(sample, setting_for(request.isas.back(), 0));
      }
      mistake = mistake_of(item, sample, pin.results, request);
    }
    if (!mistake.empty() && ++failed <= 40) std::puts(cat(item.name, ": ", mistake).c_str());
    ++checked;
    questions += question;
    text += cat(item.name, ' ', pin.results, ' ', question, '\n');
  }
  std::string isas;
  for (const cpu::Isa isa : request.isas) isas += cat(' ', name_of(isa));
  std::puts(cat(checked - failed, " of ", checked, " match on", isas, "; graphs ",
                io::sha256({questions}).substr(0, 16))
                .c_str());
  if (failed > 0 || checked == 0) return 1;
  if (request.writes && !(std::ofstream(kPinsPath) << text << std::flush)) {
    fail(Code::kFileAccess, "cannot write ", kPinsPath);
  }
  return 0;
}

}  // namespace
}  // namespace mind::golden

int main(int argc, const char* const* argv) {
  try {
    return mind::golden::check(mind::golden::parse_request(std::span(argv + 1, argv + argc)));
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
