#include "profile/source_line.h"

#include <algorithm>

#include "ir/site_scopes.h"

namespace mind::profile {

void append_text(std::string& out, const SourceLine& source) {
  if (source.line != 0) {
    out += cat(source.file, ':', source.line);
  } else if (!source.function.empty()) {
    out += cat(source.file, ": ", source.function);
  } else {
    out += source.file.empty() ? "(no source)" : source.file;
  }
}

SourceLine source_of(const SiteTable& sites, SiteId id) {
  id = without_scopes(sites, id);
  const Site& site = sites.sites[id];
  return {sites.names[site.file], sites.names[site.function], site.line};
}

CallStack call_stack_of(const SiteTable& sites, SiteId id) {
  id = without_scopes(sites, id);
  CallStack stack{source_of(sites, id)};
  while ((id = sites.sites[id].caller) != 0) {
    if (sites.sites[id].line != 0) stack.push_back(source_of(sites, id));
  }
  std::ranges::reverse(stack);
  return stack;
}

}  // namespace mind::profile
