#include "cli/session.h"
#include "io/file.h"
#include "io/json_text.h"
#include "io/outputs.h"
#include "verify/verifier.h"

namespace mind::cli {
namespace {

using verify::Check;

std::string as_line(const Check& check) {
  constexpr size_t kNameWidth = 34;
  const size_t padding = kNameWidth - std::min(check.name.size(), kNameWidth - 1);
  return cat(check.name, std::string(padding, ' '),
             check.hash.empty() ? "failed" : check.hash.substr(0, 16),
             check.matches ? "\n" : "  DIFFERS\n");
}

io::Json as_json(const Check& check) {
  io::Json object = {{"name", check.name}, {"sha256", check.hash}, {"matches", check.matches}};
  if (!check.failure.empty()) object["failure"] = check.failure;
  if (check.node) {
    const Place& place = check.node->place;
    object["node"] = {{"what", check.node->what},
                      {"file", place.file},
                      {"line", place.line},
                      {"column", place.column}};
  }
  return object;
}

[[noreturn]] void fail_on(const Check& check) {
  std::string message = cat(check.name, " differs from the reference run");
  if (check.node) message += cat(", first at ", check.node->what);
  if (!check.failure.empty()) message += cat(": ", check.failure);
  Error error(Code::kAssertionFailed, message);
  if (check.node) error.place = check.node->place;
  throw std::move(error);
}

}  // namespace

void verify_model(Session& session) {
  const Arguments& arguments = session.arguments;
  // Before the runs, which may take long.
  std::optional<verify::Record> other;
  if (!arguments.against.empty()) {
    other = verify::parse_record(io::read_file(arguments.against).bytes, arguments.against);
  }
  const std::vector<Tensor> inputs = session.inputs(Missing::kRandomRows);
  if (!arguments.record.empty()) {
    io::check_output(arguments.record);
    io::check_extension(arguments.record, "a record", {".json"});
  }

  const verify::Verifier verifier(session.model, inputs);
  std::optional<Check> against;
  if (other) against = verifier.check_against(*other, arguments.against);

  io::Json::array_t checks;
  std::optional<Check> mismatch;
  const auto report = [&](const Check& check) {
    checks.push_back(as_json(check));
    if (!arguments.json) print_result(as_line(check));
    if (!check.matches && (!mismatch || (!mismatch->node && check.node))) mismatch = check;
  };
  verifier.check_configurations(report);
  if (!verifier.check_batch_splits(report) && !session.model.has_fixed_shapes()) {
    session.reporter.notice(
        "no batch was split: none has several rows that are provably independent");
  }
  if (against) report(*against);
  if (!arguments.record.empty()) {
    io::write_file_atomically(arguments.record, {to_json(verifier.record())});
  }

  if (arguments.json) {
    const io::Json json = {{"matches", !mismatch}, {"sha256", verifier.hash()}, {"checks", checks}};
    print_result(io::json_text(json) + '\n');
  } else if (!mismatch) {
    print_result(cat("all ", checks.size(), " agree: ", verifier.hash(), '\n'));
  }
  if (mismatch) fail_on(*mismatch);
}

}  // namespace mind::cli
