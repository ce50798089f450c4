// An Einstein summation runs as matmuls of its operands, from left to right.
#include <sluice/ops.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// A letter's label is its code. The axes of an ellipsis count back from -1, as they broadcast.
using Labels = std::vector<int>;

Labels labels_of(std::string text, int rank) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  require(std::ranges::all_of(text, [](unsigned char each) { return std::isalpha(each) != 0; }),
          "the equation has the term {:?}", text);
  Labels labels(text.begin(), text.end());
  for (int axis = -1; dots != std::string::npos && std::ssize(labels) < rank; --axis)
    labels.insert(labels.begin() + static_cast<std::ptrdiff_t>(dots), axis);
  require(std::ssize(labels) == rank, "the term {:?} does not fit {} axes", text, rank);
  return labels;
}

Labels operator+(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Returns those of `labels` that are, or are not, among `others`.
Labels filtered(Labels labels, const Labels& others, bool among = true) {
  std::erase_if(labels, [&](int label) { return (std::ranges::count(others, label) > 0) != among; });
  return labels;
}

struct Factor {
  Array array;
  Labels labels;

  [[nodiscard]] int axis_of(int label) const {
    return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
  }
  [[nodiscard]] Shape shape_of(const Labels& some) const {
    std::vector<int64_t> sizes;
    for (const int label : some) sizes.push_back(array.shape()[axis_of(label)]);
    return Shape(sizes);
  }
  [[nodiscard]] Array in_order(const Labels& order) const {
    std::vector<int> axes;
    for (const int label : order) axes.push_back(axis_of(label));
    return transpose(array, axes);
  }

  void take_diagonals() {
    for (int second = array.rank() - 1; second > 0; --second) {
      const int first = axis_of(labels[second]);
      if (first == second) continue;
      const int64_t size = array.shape()[first];
      require(array.shape()[second] == size, "{} has no diagonal", array.shape());
      Shape shape = array.shape();
      shape[second] = 1;
      const Array places =
          reshape(arange(size, {.device = array.device()}), along_axis(size, first, array.rank()));
      array = take(take_along_axis(array, broadcast_to(places, shape), second), 0, second);
      labels.erase(labels.begin() + second);
    }
  }

  void sum_all_but(const Labels& needed) {
    ReduceOptions over;
    for (const int label : filtered(labels, needed, false)) over.axes.push_back(axis_of(label));
    if (!over.axes.empty()) array = astype(sum(array, over), array.dtype());
    labels = filtered(labels, needed);
  }

  void broadcast_for(const Factor& other) {
    Shape shape = array.shape();
    for (const int label : filtered(labels, other.labels)) {
      if (shape[axis_of(label)] == 1) shape[axis_of(label)] = other.array.shape()[other.axis_of(label)];
    }
    if (shape != array.shape()) array = broadcast_to(array, shape);
  }
};

Factor product(Factor a, Factor b, const Labels& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  a.broadcast_for(b);
  b.broadcast_for(a);
  const Labels shared = filtered(a.labels, b.labels);
  require(a.shape_of(shared) == b.shape_of(shared), "the equation does not fit {} and {}", a.array.shape(),
          b.array.shape());
  const Labels batch = filtered(shared, needed);
  const Labels inner = filtered(shared, needed, false);
  const Labels rows = filtered(a.labels, shared, false);
  const Labels columns = filtered(b.labels, shared, false);
  const auto matrices = [&](const Factor& x, const Labels& down, const Labels& across) {
    return reshape(x.in_order(batch + down + across),
                   {x.shape_of(batch).size(), x.shape_of(down).size(), x.shape_of(across).size()});
  };
  const Array left = matrices(a, rows, inner);
  const Array right = matrices(b, inner, columns);
  Array y;
  // A batch of matmuls this thin would spend its time between them.
  if (inner.empty()) {
    y = left * right;
  } else if (rows.empty() && columns.empty()) {
    const DType dtype = promote_types(left.dtype(), right.dtype());
    const DType wide = is_floating(dtype) ? promote_types(dtype, DType::float32) : dtype;
    y = astype(sum(astype(left, wide) * reshape(right, left.shape()), -1), dtype);
  } else if (left.dtype() == DType::boolean) {
    y = matmul(astype(left, DType::int32), astype(right, DType::int32)) > 0;
  } else {
    y = matmul(left, right);
  }
  return {reshape(y, joined(a.shape_of(batch + rows), b.shape_of(columns))), batch + rows + columns};
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in ASCII order.
Labels result_of(const std::string& equation, const std::vector<Factor>& terms) {
  std::map<int, int> counts;
  for (const Factor& term : terms) {
    for (const int label : term.labels) ++counts[label];
  }
  Labels labels;
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos) {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  const std::string text = equation.substr(arrow + 2);
  const int ellipsis = counts.empty() ? 0 : std::max(-counts.begin()->first, 0);
  labels = labels_of(
      text, static_cast<int>(text.size()) + (text.find("...") == std::string::npos ? 0 : ellipsis - 3));
  for (const int label : labels)
    require(counts.erase(label) == 1, "the result {:?} has a new or a repeated letter", text);
  return labels;
}

Array contracted(std::string equation, const std::vector<Array>& operands) {
  std::erase(equation, ' ');
  std::string rest = equation.substr(0, equation.find("->")) + ",";
  require(std::ranges::count(rest, ',') == std::ssize(operands),
          "the equation {:?} does not have {} operands", equation, operands.size());
  std::vector<Factor> terms;
  DType dtype = DType::boolean;
  for (const Array& input : operands) dtype = promote_types(dtype, input.dtype());
  for (const Array& input : operands) {
    terms.push_back({astype(input, dtype), labels_of(rest.substr(0, rest.find(',')), input.rank())});
    rest.erase(0, rest.find(',') + 1);
  }
  const Labels result = result_of(equation, terms);
  for (Factor& term : terms) term.take_diagonals();
  Factor total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = result;
    for (const Factor& later : std::span(terms).subspan(i + 1)) needed = std::move(needed) + later.labels;
    total = product(total, terms[i], needed);
  }
  total.sum_all_but(result);
  return total.in_order(result);
}

}  // namespace

}  // namespace sluice::detail

namespace sluice {

Array einsum(std::string_view equation, const std::vector<Array>& operands, Where where) {
  return detail::composed("einsum", operands, where,
                          [&] { return detail::contracted(std::string(equation), operands); });
}

}  // namespace sluice
