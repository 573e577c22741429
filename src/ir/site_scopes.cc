#include "ir/site_scopes.h"

namespace mind {
namespace {

// In place of a column. Stored models hold these numbers.
constexpr uint32_t kModule = 1;
constexpr uint32_t kBackward = 2;

bool is_scope_of(uint32_t kind, const Site& site) { return site.line == 0 && site.column == kind; }

}  // namespace

SiteId without_scopes(const SiteTable& table, SiteId id) {
  while (id != 0 &&
         (is_scope_of(kModule, table.sites[id]) || is_scope_of(kBackward, table.sites[id])))
    id = table.sites[id].caller;
  return id;
}

SiteId add_module_scope(SiteTable& table, std::string_view module, SiteId caller) {
  return table.add({.function = table.add_name(module), .column = kModule, .caller = caller});
}

SiteId in_backward_pass(SiteTable& table, SiteId id) {
  Site site = table.sites[id];
  if (is_scope_of(kBackward, table.sites[site.caller])) return id;
  site.caller = table.add({.column = kBackward, .caller = site.caller});
  return table.add(site);
}

SiteScopes scopes_of(const SiteTable& table, SiteId id) {
  SiteScopes scopes;
  for (; id != 0; id = table.sites[id].caller) {
    const Site& site = table.sites[id];
    scopes.is_backward |= is_scope_of(kBackward, site);
    if (is_scope_of(kModule, site) && scopes.module.empty())
      scopes.module = table.names[site.function];
  }
  return scopes;
}

}  // namespace mind
