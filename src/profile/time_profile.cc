#include "profile/time_profile.h"

#include <algorithm>
#include <map>

#include "ir/printer.h"
#include "ir/site_scopes.h"
#include "plan/printer.h"
#include "runtime/kernel_table.h"

namespace mind::profile {

double KernelTime::mean_nanoseconds() const {
  return static_cast<double>(std::max<int64_t>(nanoseconds, 1)) / std::max<int64_t>(calls, 1);
}

KernelTime describe_kernel(const plan::Plan& plan, const SiteTable& sites,
                           const KernelTable& kernels, cpu::Target target, size_t step) {
  const auto [code, step_count] = kernels[step];
  target.tier = kernels.tier();
  KernelTime kernel{.step = static_cast<uint32_t>(step),
                    .threads = code != nullptr ? code->thread_count() : 1,
                    .target = target,
                    .work = work_of(plan, step, step_count)};
  double total = 0;
  for (const plan::Step& part : std::span(plan.steps).subspan(step, step_count)) {
    kernel.summary += cat(kernel.summary.empty() ? "" : "; ", plan::summary_of(part.action));
    const bool copies = std::holds_alternative<CopySpec>(part.action);
    if (copies) kernel.ops.emplace_back("copy");
    for (const Node* node : plan.nodes_of(part)) {
      if (!copies) kernel.ops.emplace_back(label_of(*node));
      if (gives_tensor(node->op)) kernel.result = cat(*node->type);
      kernel.is_fused_loop |= std::holds_alternative<MapSpec>(part.action) ||
                              std::holds_alternative<ReduceSpec>(part.action);
      const SiteScopes scopes = scopes_of(sites, node->site);
      const Credit own{call_stack_of(sites, node->site), scopes.module, scopes.is_backward};
      auto credit = std::ranges::find_if(kernel.credits, [&](const Credit& other) {
        return std::tie(other.stack, other.module, other.is_backward) ==
               std::tie(own.stack, own.module, own.is_backward);
      });
      if (credit == kernel.credits.end()) credit = kernel.credits.insert(credit, own);
      const double weight = weight_of(*node, part);
      credit->fraction += weight;
      total += weight;
    }
  }
  MIND_CHECK(!kernel.credits.empty());
  for (Credit& credit : kernel.credits) credit.fraction /= total;
  std::ranges::stable_sort(kernel.credits, std::greater(), &Credit::fraction);
  return kernel;
}

std::string listed_ops(const KernelTime& kernel) {
  std::string text;
  for (auto op = kernel.ops.begin(); op != kernel.ops.end(); ++op) {
    if (std::find(kernel.ops.begin(), op, *op) != op) continue;
    const auto count = std::count(op, kernel.ops.end(), *op);
    text += cat(text.empty() ? "" : ", ", *op, count > 1 ? cat(" x", count) : "");
  }
  return text;
}

void measure_roofs(TimeProfile& profile) {
  for (KernelTime& kernel : profile.kernels) {
    if (kernel.calls == 0 || kernel.work.bytes == 0 || kernel.is_on_gpu) continue;
    cpu::Target target = kernel.target;
    if (kernel.threads == 1) target.threads = 1;
    kernel.roof = roof_for(kernel.work, target);
  }
}

std::vector<const KernelTime*> slowest_kernels(const TimeProfile& profile) {
  std::vector<const KernelTime*> kernels;
  for (const KernelTime& kernel : profile.kernels) {
    if (kernel.calls > 0) kernels.push_back(&kernel);
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelTime::nanoseconds);
  return kernels;
}

std::vector<LineTime> slowest_lines(const TimeProfile& profile) {
  std::vector<LineTime> lines;
  std::vector<double> largest_parts;
  std::map<std::string, size_t> positions;
  for (const KernelTime* kernel : slowest_kernels(profile)) {
    for (const auto& [stack, module, is_backward, fraction] : kernel->credits) {
      const auto [entry, is_new] = positions.emplace(cat(stack.back()), lines.size());
      if (is_new) {
        lines.push_back({stack.back(), 0, kernel});
        largest_parts.push_back(0);
      }
      const double part = fraction * static_cast<double>(kernel->nanoseconds);
      lines[entry->second].nanoseconds += part;
      if (is_backward) lines[entry->second].backward_nanoseconds += part;
      if (part <= largest_parts[entry->second]) continue;
      largest_parts[entry->second] = part;
      lines[entry->second].main_kernel = kernel;
    }
  }
  std::ranges::stable_sort(lines, std::greater(), &LineTime::nanoseconds);
  return lines;
}

std::vector<ModuleTime> module_times(const TimeProfile& profile) {
  std::map<std::string, ModuleTime> by_name;
  for (const KernelTime* kernel : slowest_kernels(profile)) {
    for (const Credit& credit : kernel->credits) {
      const double part = credit.fraction * static_cast<double>(kernel->nanoseconds);
      for (size_t end = 1; end <= credit.module.size(); ++end) {
        if (end != credit.module.size() && credit.module[end] != '.') continue;
        const std::string name = credit.module.substr(0, end);
        ModuleTime& module = by_name.try_emplace(name, ModuleTime{name}).first->second;
        module.nanoseconds += part;
        if (credit.is_backward) module.backward_nanoseconds += part;
      }
    }
  }
  std::vector<ModuleTime> modules;
  modules.reserve(by_name.size());
  for (const auto& entry : by_name) modules.push_back(entry.second);
  return modules;
}

}  // namespace mind::profile
