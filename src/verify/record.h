// What one machine computed, for another to compare with. docs/reference/formats.md gives the
// format.
#pragma once

#include <map>
#include <string>

namespace mind::verify {

struct Record {
  std::string mindc;
  int64_t numerics = 0;
  std::string isa;
  // Each is a SHA-256.
  std::string model;
  std::string inputs;
  std::string results;
  std::string printed;
  std::map<std::string, std::string> nodes;  // From a node's key to the hash of its value.
};

std::string to_json(const Record& record);

// `name` is for messages.
Record parse_record(std::string_view text, const std::string& name);

}  // namespace mind::verify
