#include "profile/markup.h"

#include <algorithm>

#include "base/units.h"
#include "base/utf8.h"
#include "io/checksum.h"

namespace mind::profile {
namespace {

// The length of a character that terminals obey or XML forbids, or else 0.
size_t control_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x20 || first == 0x7f) return 1;
  if (first == 0xc2 && static_cast<uint8_t>(text[1]) < 0xa0) return 2;
  return text.starts_with("\xef\xbf\xbe") || text.starts_with("\xef\xbf\xbf") ? 3 : 0;
}

std::string attribute(std::string_view name, double value) {
  return cat(' ', name, "=\"", format_fixed(value, 1), '"');
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string valid = with_valid_utf8(text);
  std::string out;
  for (std::string_view rest = valid; !rest.empty();) {
    const size_t length = control_length(rest);
    out += length != 0 ? "\ufffd" : rest.substr(0, 1);
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string escaped(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&quot;"; break;
      case '\'': out += "&#39;"; break;
      default: out += letter;
    }
  }
  return out;
}

size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

std::string shortened(std::string_view text, size_t most_width) {
  if (width_of(text) <= most_width) return std::string(text);
  size_t end = 0;
  for (size_t width = 2; !starts_character(text[end]) || width++ < most_width;) ++end;
  return cat(text.substr(0, end), "..");
}

std::string percent(double fraction) { return format_fixed(100 * fraction, 1) + '%'; }

std::string colour_of(std::string_view name, int first_hue, int hues) {
  const uint32_t hash = io::crc32(name);
  return cat("hsl(", first_hue + hash % hues, ",75%,", 68 + (hash >> 16) % 12, "%)");
}

std::string svg_start(double width, double height, std::string_view description) {
  return cat(R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label=")",
             escaped(description), '"', attribute("width", width), attribute("height", height),
             " viewBox=\"0 0 ", width, ' ', height, R"(" font-family="monospace" font-size="12">)",
             '\n', R"(<rect width="100%" height="100%" fill="white"/>)", '\n');
}

std::string svg_text(double x, double y, std::string_view text, std::string_view anchor) {
  return cat("<text", attribute("x", x), attribute("y", y),
             anchor == "start" ? "" : cat(" text-anchor=\"", anchor, '"'), '>', escaped(text),
             "</text>");
}

std::string svg_line(double x1, double y1, double x2, double y2, std::string_view stroke) {
  return cat("<line", attribute("x1", x1), attribute("y1", y1), attribute("x2", x2),
             attribute("y2", y2), " stroke=\"", stroke, "\"/>\n");
}

std::string svg_box(const Box& box, std::string_view fill, std::string_view label,
                    std::string_view tip) {
  constexpr double kCharacterWidth = 7.3;
  constexpr double kPadding = 3;
  const double room = (box.width - 2 * kPadding) / kCharacterWidth;
  const bool fits = room >= 4 && box.height >= 14;
  return cat("<g><title>", escaped(tip), "</title><rect", attribute("x", box.x),
             attribute("y", box.y), attribute("width", box.width), attribute("height", box.height),
             " fill=\"", fill, R"(" stroke="white" stroke-width="0.5"/>)",
             fits ? svg_text(box.x + kPadding, box.y + box.height / 2 + 4,
                             shortened(printable(label), static_cast<size_t>(room)))
                  : "",
             "</g>\n");
}

}  // namespace mind::profile
