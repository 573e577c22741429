#include "profile/report_page.h"

#include "base/units.h"
#include "profile/drawings.h"
#include "profile/markup.h"
#include "profile/time_tables.h"

namespace mind::profile {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 1200px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px; overflow-wrap: anywhere } h2 { font-size: 17px; margin: 32px 0 4px }
p { color: #555; margin: 4px 0 10px } svg { max-width: 100%; height: auto }
div { overflow: auto; max-height: 560px; margin-bottom: 12px }
table { border-collapse: collapse; font: 12px/1.4 monospace }
th, td { padding: 3px 8px; border-bottom: 1px solid #e4e4e4; vertical-align: top }
th { position: sticky; top: 0; background: #f3f3f3 } tr:hover { background: #fff6dd }
.l { text-align: left; white-space: pre-wrap } .r { text-align: right; white-space: nowrap }
</style>
)";

std::string heading(std::string_view name, std::string_view explanation) {
  return cat("<h2>", name, "</h2>\n<p>", explanation, "</p>\n");
}

std::string scrolling(const Table& table) { return cat("<div>", table.as_html(), "</div>\n"); }

Table buffer_table(const MemoryProfile& memory) {
  constexpr size_t kMostBuffers = 20;
  Table table{"lrrrl", {{"source", "size", "offset", "steps", "written by"}}};
  for (const BufferUse* buffer : largest_buffers(memory, kMostBuffers)) {
    table.rows.push_back({cat(buffer->source), format_bytes(buffer->bytes), cat(buffer->offset),
                          cat(buffer->first_step, " to ", buffer->last_step),
                          shortened(buffer->writer, 100)});
  }
  if (memory.buffers.size() > kMostBuffers) {
    table.footnote = cat("and ", memory.buffers.size() - kMostBuffers, " smaller ones");
  }
  return table;
}

std::string memory_part(const MemoryProfile& memory) {
  const std::string figures =
      cat("A run peaks at ", format_bytes(memory.peak_bytes()), ": ",
          format_bytes(memory.arena_bytes), " of arena, ", format_bytes(memory.scratch_bytes),
          " of scratch and ", format_bytes(memory.output_bytes), " of results. Reuse saved ",
          format_bytes(memory.saved_bytes()), ". Inputs take ", format_bytes(memory.input_bytes),
          " more, and constants ", format_bytes(memory.constant_bytes),
          ". Each box is a buffer, and the black line is the sum of those alive.");
  return heading("Memory timeline", figures) + memory_timeline(memory) +
         (memory.buffers.empty() ? "" : scrolling(buffer_table(memory)));
}

}  // namespace

std::string report_page(std::string_view title, const TimeProfile& time,
                        const MemoryProfile* memory, const Table* sections) {
  std::string page = cat(kHead, "<title>", escaped(title), "</title></head><body>\n<h1>",
                         escaped(title), "</h1>\n<p>", escaped(headline(time)), "</p>\n");
  if (sections != nullptr) {
    page += heading("Sections", "A section's time includes that of those inside it.");
    page += scrolling(*sections);
  }
  if (const Table modules = module_table(time); modules.rows.size() > 1) {
    page += heading("Modules", "A module's time includes that of the modules inside it.");
    page += scrolling(modules);
  }
  page += heading("Lines", "A fused kernel's time is split among its lines by their work.");
  page += scrolling(line_table(time));
  page += heading("Kernels", "Roof is the speed as a part of the best measured on this machine.");
  page += scrolling(kernel_table(time, true));
  page += "<h2>Flame graph</h2>\n" + flame_graph(time);
  page += heading("Roofline",
                  "Each dot is a kernel, and grows with its time. Orange ones are limited by "
                  "compute, blue ones by memory, and grey ones by the cost of a call. The slopes "
                  "are the highest and lowest bandwidth at these kernels' sizes.");
  page += roofline_plot(time);
  if (memory != nullptr) page += memory_part(*memory);
  return page + "</body></html>\n";
}

}  // namespace mind::profile
