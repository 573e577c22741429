#include "ir/site.h"

#include "ir/site_scopes.h"

namespace mind {

SiteId SiteTable::absorb(const SiteTable& other) {
  const auto name_offset = static_cast<NameId>(names.size());
  const auto site_offset = static_cast<SiteId>(sites.size());
  names.insert(names.end(), other.names.begin(), other.names.end());
  for (Site site : other.sites) {
    site.file += name_offset;
    site.function += name_offset;
    if (site.caller != 0) site.caller += site_offset;
    sites.push_back(site);
  }
  return site_offset;
}

Place SiteTable::place(SiteId id) const {
  const Site& site = sites[without_scopes(*this, id)];
  if (site.line == 0 && !names[site.function].empty()) {
    return {cat(names[site.file], ": node ", quote(names[site.function]))};
  }
  return {names[site.file], site.line, site.column};
}

}  // namespace mind
