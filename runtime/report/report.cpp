#include "runtime/report/report.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/report/html.h"
#include "runtime/report/schedule_chart.h"

namespace weft {
namespace {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --soft: #8882; --faint: #777f88; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1120px; margin: 0 auto; padding: 12px 24px 48px; }
h1, td, figcaption, p { overflow-wrap: anywhere; }
h1 { font-size: 26px; }
h2 { font-size: 19px; margin: 32px 0 8px; }
figure { margin: 0; }
table { border-collapse: collapse; }
td, th { padding: 3px 16px 3px 0; text-align: left; vertical-align: top; }
.note { color: var(--faint); }
.wide { overflow-x: auto; }
.tiles, .charts, .hosts { display: grid; gap: 16px; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); }
.tiles { grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); }
.tiles div, .hosts section { border: 1px solid #8885; border-radius: 8px; padding: 10px 14px; }
.tiles b { display: block; font-size: 24px; }
.key { font-size: 13px; margin-left: 12px; white-space: nowrap; }
.key i { display: inline-block; width: 10px; height: 10px; margin-right: 4px; background: currentColor; }
.train, .compute { color: #2f6fd0; }
.test, .communication { color: #e06020; }
.target, .input { color: #2a9d68; }
svg { max-width: 520px; }
svg text { font-size: 11px; fill: var(--faint); }
.schedule { max-width: none; }
.schedule rect { fill: currentColor; }
.schedule g text { font-size: 9px; fill: white; text-anchor: middle; }
.grid { stroke: #8884; }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round; }
circle { fill: currentColor; }
.target polyline { stroke-dasharray: 4 4; }
.target circle { display: none; }
.hosts { grid-template-columns: repeat(auto-fit, minmax(min(100%, 640px), 1fr)); }
.hosts table { width: 100%; font-size: 13px; }
.hosts td { white-space: nowrap; padding-right: 10px; vertical-align: middle; }
.hosts td.share { width: 100%; }
.bar { display: flex; height: 14px; min-width: 60px; background: var(--soft); }
.bar i { background: currentColor; }
.matrix td, .matrix th { padding: 4px 9px; min-width: 28px; text-align: right; white-space: nowrap; font-size: 13px; }
.mistakes { display: grid; gap: 14px; grid-template-columns: repeat(auto-fill, minmax(120px, 1fr)); font-size: 13px; }
.mistakes img { width: 84px; height: 84px; object-fit: contain; image-rendering: pixelated; }
)css";

std::string tiles(const Report& report) {
  std::string html = R"(<div class="tiles">)";
  const auto tile = [&](const std::string& value, const std::string& name) {
    html += fmt::format("<div><b>{}</b>{}</div>", value, escape_html(name));
  };
  if (!report.tests.empty()) {
    const TestPoint& last = report.tests.back();
    if (last.accuracy) tile(fmt::format("{:.2f}%", 100 * *last.accuracy), "test accuracy");
    tile(fmt::format("{:.4f}", last.loss), "test loss");
  }
  for (const auto& [name, value] : report.test_metrics) {
    if (name != "accuracy") tile(fmt::format("{:.4g}", value), "test " + name);
  }
  tile(format_count(report.steps), "steps");
  if (report.step_ms > 0) tile(fmt::format("{:.2f} ms", report.step_ms), "median step");
  if (report.target_accuracy) {
    tile(report.seconds_to_target ? fmt::format("{:.1f} s", *report.seconds_to_target)
                                  : "not reached",
         fmt::format("time to {:g}% accuracy", 100 * *report.target_accuracy));
  }
  return html + "</div>\n";
}

std::string curves(const Report& report) {
  Chart loss{"Loss", "step", "", {{"training", "train", report.train_loss}, {"test", "test"}}};
  Chart accuracy{"Accuracy", "step", "%", {{"test", "test"}}};
  Chart in_time{"Time to accuracy", "seconds", "%", {{"test", "test"}}};
  for (const TestPoint& test : report.tests) {
    loss.lines[1].points.push_back({static_cast<double>(test.step), test.loss});
    if (!test.accuracy) continue;
    accuracy.lines[0].points.push_back({static_cast<double>(test.step), 100 * *test.accuracy});
    in_time.lines[0].points.push_back({test.seconds, 100 * *test.accuracy});
  }
  std::string others;
  for (const auto& [name, curve] : report.curves) {
    if (name == "accuracy") {
      accuracy.lines.push_back({"training", "train", curve.train});
      for (ChartPoint& point : accuracy.lines.back().points) point.y *= 100;
      continue;
    }
    others += draw_chart({name == "lr" ? "Learning rate" : name,
                          "step",
                          "",
                          {{"training", "train", curve.train}, {"test", "test", curve.test}}});
  }
  if (report.target_accuracy && !report.tests.empty()) {
    const double target = 100 * *report.target_accuracy;
    in_time.lines.push_back(
        {"target", "target", {{0, target}, {report.tests.back().seconds, target}}});
  }
  return R"(<h2>Curves</h2><div class="charts">)" + draw_chart(loss) + draw_chart(accuracy) +
         draw_chart(in_time) + others + "</div>\n" +
         (report.tests.size() == 1
              ? R"(<p class="note">The run tested once. <code>--test-every N</code> gives more points.</p>)"
              : "");
}

std::string rank_row(size_t number, const RankReport& rank, double longest) {
  std::string bar;
  for (const auto& [name, time] :
       {std::pair("compute", rank.compute), std::pair("communication", rank.communication),
        std::pair("input", rank.input)}) {
    bar += fmt::format(R"(<i class="{0}" style="width:{1:.1f}%" title="{0}: {2:.3g} ms"></i>)",
                       name, 100 * time / longest, time);
  }
  return fmt::format(
      R"(<tr><td>rank {}</td><td class="note">{}</td><td class="note">{}</td><td class="share"><div class="bar">{}</div></td>)"
      "<td>{:.2f} ms</td></tr>\n",
      number, escape_html(rank.coordinates), escape_html(rank.device), bar,
      rank.compute + rank.communication + rank.input);
}

std::string mesh(const Report& report) {
  std::string html = fmt::format(
      "<h2>Mesh and time</h2><p>Mesh <code>{}</code>, layout <code>{}</code>. {}</p>\n",
      escape_html(report.mesh), escape_html(report.layout), escape_html(report.bottleneck));
  html +=
      R"(<p>A mean step:<span class="key"><i class="compute"></i>compute</span><span class="key"><i class="communication"></i>)"
      R"(communication</span><span class="key"><i class="input"></i>waiting for input</span></p><div class="hosts">)";
  double longest = 1e-9;
  for (const RankReport& rank : report.ranks)
    longest = std::max(longest, rank.compute + rank.communication + rank.input);
  for (size_t i = 0; i < report.ranks.size();) {
    const std::string& host = report.ranks[i].host;
    html += fmt::format(R"(<section class="wide"><b>{}</b><table>)", escape_html(host));
    for (; i < report.ranks.size() && report.ranks[i].host == host; ++i)
      html += rank_row(i, report.ranks[i], longest);
    html += "</table></section>\n";
  }
  return html + "</div>\n";
}

std::string restarts(const Report& report) {
  if (report.restarts.empty()) return "";
  std::string html = fmt::format(
      "<h2>Restarts</h2><p>{:.1f}% of the time was useful. Steps repeated: {}.</p><table>\n"
      "<tr><th>restart</th><th>after step</th><th>steps repeated</th><th>time lost</th>"
      "<th>mesh</th><th>cause</th></tr>\n",
      100 * report.useful_share, format_count(steps_repeated(report.restarts)));
  int number = 0;
  for (const Restart& restart : report.restarts) {
    html += fmt::format(
        "<tr><td>{}</td><td>{}</td><td>{}</td><td>{:.1f} s</td><td>{}</td><td>{}</td></tr>\n",
        ++number, format_count(restart.step), format_count(restart.steps_repeated()),
        restart.seconds_lost, escape_html(restart.mesh), escape_html(restart.cause));
  }
  return html + "</table>\n";
}

std::string facts(const Report& report) {
  std::string html = "<h2>The run</h2><table>\n";
  for (const auto& [name, value] : report.facts)
    html += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", escape_html(name), escape_html(value));
  html += "</table>\n";
  for (const std::string& note : report.notes)
    html += fmt::format("<p class=\"note\">{}</p>\n", escape_html(note));
  return html;
}

}  // namespace

void write_report(const Report& report, const std::filesystem::path& path) {
  AtomicFile file(path);
  file.append(fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head><body><h1>{0}</h1>
)",
                          escape_html(report.title), kStyle));
  file.append(tiles(report) + curves(report) + mesh(report) +
              draw_schedule(report.pipeline, report.micro_batches) +
              (report.confusion ? report.confusion->html() : "") + restarts(report) +
              facts(report));
  file.append("</body></html>\n");
  file.commit();
}

}  // namespace weft
