// weft doctor
#include "runtime/device/doctor.h"

#include <algorithm>

#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/files/files.h"
#include "runtime/plan/measure.h"

namespace weft {
namespace {

Json to_json(const RankFindings& report) {
  Json checks = Json::array();
  for (const Finding& finding : report.findings) {
    Json check = {{"check", finding.check}, {"ok", finding.ok}, {"detail", finding.detail}};
    if (!finding.ok) check["remedy"] = finding.remedy;
    if (finding.rate > 0) {
      check[finding.check == "gemm" ? "flops_per_second" : "bus_bytes_per_second"] = finding.rate;
    }
    checks.push_back(check);
  }
  return {{"rank", report.rank},         {"host", report.host},
          {"device", report.device},     {"free_bytes", report.free_bytes},
          {"versions", report.versions}, {"checks", checks}};
}

void show(const RankFindings& report) {
  fmt::print("rank {} on {}: {}; {} free; {}\n", report.rank, report.host, report.device,
             format_bytes(report.free_bytes), join(report.versions));
  for (const Finding& finding : report.findings) {
    fmt::print("  {:<7}{:<15}{}\n", finding.ok ? "ok" : "FAILED", finding.check, finding.detail);
    if (!finding.ok) fmt::print("{:24}{}\n", "", finding.remedy);
  }
}

int run_doctor(Cluster& cluster, const Invocation& invocation) {
  const Settings settings = make_settings(invocation.options);
  const bool json = invocation.has("--json"), speaks = cluster.rank() == 0;
  target_of(settings, cluster.size(), cluster.rank(), kernels::Backend::cpu);  // Checks the mesh.
  cluster.together([&] {
    if (speaks && invocation.has("--measure")) AtomicFile trial(invocation.get("--measure"));
  });
  OpenedDevice opened;
  try {
    opened = open_device(cluster, settings.device, settings.threads);
  } catch (const Error& error) {
    if (json && speaks) print_json({{"ok", false}, {"error", error.what()}});
    throw;
  }
  const std::vector<RankFindings> reports = examine(cluster, *opened.device);
  const auto failed = std::ranges::count_if(reports, [](const RankFindings& report) {
    return !std::ranges::all_of(report.findings, &Finding::ok);
  });

  if (speaks && json) {
    Json ranks = Json::array();
    for (const RankFindings& report : reports) ranks.push_back(to_json(report));
    print_json({{"ok", failed == 0},
                {"version", WEFT_VERSION},
                {"device", name_of(opened.device->backend())},
                {"why_cpu", opened.why_cpu.empty() ? Json() : Json(opened.why_cpu)},
                {"ranks", ranks}});
  } else if (speaks) {
    fmt::print("weft {}\n", WEFT_VERSION);
    if (!opened.why_cpu.empty()) fmt::print("Using the CPU: {}\n", opened.why_cpu);
    for (const RankFindings& report : reports) show(report);
    if (failed == 0) fmt::print("All checks passed.\n");
  }
  if (failed > 0) fail("checks failed on {} of {} ranks", failed, reports.size());
  if (invocation.has("--measure")) {
    const Hardware hardware = measure_hardware(cluster, *opened.device);
    cluster.together([&] {
      if (!speaks) return;
      write_whole_file(invocation.get("--measure"), to_text(hardware));
    });
  }
  return 0;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Checks every rank, device and link",
          .examples = {"doctor", "doctor --mesh all:4 --json", "doctor --measure cluster.txtpb"},
          .also_takes = {"mesh", "device", "threads", "timeout"},
          .arguments = {{"--json", "", "Print one JSON object"},
                        {"--measure", "FILE", "Also time the cluster, and write it for --cluster"}},
          .on_mesh = true,
          .run = run_doctor};
}

}  // namespace weft
