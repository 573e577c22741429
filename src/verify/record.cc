#include "verify/record.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/json_text.h"

namespace mind::verify {
namespace {

constexpr std::string_view kFormat = "mindc verify";
constexpr int kFormatVersion = 1;

// A damaged hash must not pass for a difference in the results.
bool is_hex(const std::string& text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

class RecordReader {
 public:
  RecordReader(std::string_view text, const std::string& name)
      : json_(nlohmann::json::parse(text, nullptr, false)), name_(name) {}

  Record read() const {
    require(json_.is_object(), "it is not a JSON object");
    require(text("format") == kFormat, "it has another format");
    if (const int64_t version = number("version"); version != kFormatVersion) {
      fail(Code::kFileFormat, quote(name_), " is a record of version ", version,
           ", and this mindc reads version ", kFormatVersion);
    }
    Record record{text("mindc"),  number("numerics"), text("isa"),    hash("model"),
                  hash("inputs"), hash("results"),    hash("printed")};
    for (const auto& node : field("nodes", &nlohmann::json::is_object).items()) {
      const auto* value = node.value().get_ptr<const std::string*>();
      require(is_hex(node.key(), 16) && value != nullptr && is_hex(*value, 16),
              "a node's hash is damaged");
      record.nodes[node.key()] = *value;
    }
    return record;
  }

 private:
  void require(bool condition, const std::string& otherwise) const {
    if (condition) return;
    fail(Code::kFileFormat, quote(name_), " is not a record of mindc verify: ", otherwise);
  }

  const nlohmann::json& field(const char* key, bool (nlohmann::json::*has_type)() const) const {
    const auto found = json_.find(key);
    require(found != json_.end() && ((*found).*has_type)(),
            cat(quote(key), " is missing or of the wrong type"));
    return *found;
  }
  std::string text(const char* key) const {
    return field(key, &nlohmann::json::is_string).get<std::string>();
  }
  int64_t number(const char* key) const {
    return field(key, &nlohmann::json::is_number_integer).get<int64_t>();
  }
  std::string hash(const char* key) const {
    std::string value = text(key);
    require(is_hex(value, 64), cat(quote(key), " is not a SHA-256"));
    return value;
  }

  nlohmann::json json_;  // Not io::Json, which would take quadratic time for many nodes.
  const std::string& name_;
};

}  // namespace

std::string to_json(const Record& record) {
  const io::Json json = {{"format", kFormat},         {"version", kFormatVersion},
                         {"mindc", record.mindc},     {"numerics", record.numerics},
                         {"isa", record.isa},         {"model", record.model},
                         {"inputs", record.inputs},   {"results", record.results},
                         {"printed", record.printed}, {"nodes", record.nodes}};
  return io::json_text(json) + '\n';
}

Record parse_record(std::string_view text, const std::string& name) {
  return RecordReader(text, name).read();
}

}  // namespace mind::verify
