// Named dimensions, and the ordered lists of them that give tensors their shape.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct Dim {
  std::string name;
  int64_t size = 0;

  // A dimension stands for its name wherever only the name matters.
  operator const std::string&() const { return name; }
  bool operator==(const Dim&) const = default;
};

using Names = std::vector<std::string>;

// Ops match dimensions by name. The order only says how elements lie in memory, last one fastest.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : dims_(dims) {}

  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t elements() const;
  Names names() const;
  std::vector<int64_t> sizes() const;

  // The position of a dimension, or -1.
  int find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) >= 0; }
  const Dim& operator[](int position) const { return dims_[position]; }
  auto begin() const { return dims_.begin(); }
  auto end() const { return dims_.end(); }

  void push_back(Dim dim) { dims_.push_back(std::move(dim)); }
  Shape without(const Names& names) const;
  // With `dims` in the place of the dimension `name`.
  Shape replace(std::string_view name, const Shape& dims) const;
  Shape operator+(const Shape& more) const;
  bool operator==(const Shape&) const = default;

 private:
  std::vector<Dim> dims_;
};

// "[batch:64, hidden:500]"
std::string to_string(const Shape& shape);

}  // namespace weft
