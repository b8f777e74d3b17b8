// Line charts as SVG.
#pragma once

#include <string>
#include <vector>

namespace weft {

struct ChartPoint {
  double x = 0;
  double y = 0;
};

struct ChartLine {
  std::string name;
  std::string style;               // A CSS class of the page.
  std::vector<ChartPoint> points;  // By ascending x. Many are averaged into a few hundred.
};

struct Chart {
  std::string title;
  std::string x_name;
  std::string y_unit;
  std::vector<ChartLine> lines;
};

// A <figure>, or nothing if there are no points.
std::string draw_chart(const Chart& chart);

}  // namespace weft
