#include "runtime/report/chart.h"

#include <algorithm>
#include <cmath>

#include "layouts/messages.h"
#include "runtime/report/html.h"

namespace weft {
namespace {

constexpr size_t kMaxPoints = 300;
constexpr size_t kMaxDots = 40;
constexpr double kLeft = 48;
constexpr double kRight = 345;
constexpr double kTop = 10;
constexpr double kBottom = 200;

std::vector<ChartPoint> thinned(std::vector<ChartPoint> points) {
  std::erase_if(
      points, [](ChartPoint point) { return !std::isfinite(point.x) || !std::isfinite(point.y); });
  const size_t count = std::min(points.size(), kMaxPoints);
  std::vector<ChartPoint> means(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * points.size() / count;
    const size_t end = (i + 1) * points.size() / count;
    for (size_t j = first; j < end; ++j) means[i].x += points[j].x, means[i].y += points[j].y;
    means[i].x /= static_cast<double>(end - first);
    means[i].y /= static_cast<double>(end - first);
  }
  return means;
}

// Covers a range with a few ticks that are 1, 2 or 5 times a power of ten apart.
class Scale {
 public:
  Scale(double low, double high, double from, double to) : from_(from), to_(to) {
    const double rough = std::max({high - low, std::abs(high) * 1e-2, 1e-6}) / 5;
    step_ = std::pow(10, std::floor(std::log10(rough)));
    step_ *= rough > 5 * step_ ? 10 : rough > 2 * step_ ? 5 : rough > step_ ? 2 : 1;
    low_ = std::floor(low / step_) * step_;
    steps_ = std::max(1, static_cast<int>(std::ceil((high - low_) / step_ - 1e-9)));
  }

  int steps() const { return steps_; }
  double tick(int i) const { return low_ + i * step_; }
  double operator()(double value) const {
    return from_ + (value - low_) / (steps_ * step_) * (to_ - from_);
  }

 private:
  double from_;
  double to_;
  double low_ = 0;
  double step_ = 1;
  int steps_ = 1;
};

std::string draw_axes(const Chart& chart, const Scale& x, const Scale& y) {
  std::string svg;
  for (int i = 0; i <= y.steps(); ++i) {
    svg += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:g}{}</text>)",
        kLeft, y(y.tick(i)), kRight, kLeft - 6, y(y.tick(i)) + 4, y.tick(i),
        escape_html(chart.y_unit));
  }
  for (int i = 0; i <= x.steps(); ++i) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:g}</text>)", x(x.tick(i)),
                       kBottom + 16, x.tick(i));
  }
  return svg + fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)",
                           (kLeft + kRight) / 2, kBottom + 34, escape_html(chart.x_name));
}

std::string draw_line(const ChartLine& line, const Scale& x, const Scale& y) {
  std::string path;
  std::string dots;
  for (const ChartPoint point : line.points) {
    path += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
    if (line.points.size() > kMaxDots) continue;
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{:.4g} at {:g}</title></circle>)",
        x(point.x), y(point.y), point.y, point.x);
  }
  return fmt::format(R"(<g class="{}"><polyline points="{}"/>{}</g>)", line.style, path, dots);
}

}  // namespace

std::string draw_chart(const Chart& chart) {
  std::vector<ChartLine> lines;
  double last = 0;
  double low = INFINITY;
  double high = -INFINITY;
  for (const ChartLine& line : chart.lines) {
    const std::vector<ChartPoint> points = thinned(line.points);
    for (const ChartPoint point : points)
      last = std::max(last, point.x), low = std::min(low, point.y), high = std::max(high, point.y);
    if (!points.empty()) lines.push_back({line.name, line.style, points});
  }
  if (lines.empty()) return {};
  const Scale x(0, last, kLeft, kRight);
  const Scale y(low, high, kBottom, kTop);
  std::string legend;
  std::string svg = draw_axes(chart, x, y);
  for (const ChartLine& line : lines) {
    legend += fmt::format(R"(<span class="key"><i class="{}"></i>{}</span>)", line.style,
                          escape_html(line.name));
    svg += draw_line(line, x, y);
  }
  return fmt::format(
      R"(<figure><figcaption><b>{0}</b>{1}</figcaption><svg viewBox="0 0 370 240" role="img" aria-label="{0}">{2}</svg></figure>)"
      "\n",
      escape_html(chart.title), legend, svg);
}

}  // namespace weft
