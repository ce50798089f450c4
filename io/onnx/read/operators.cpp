#include "io/onnx/read/operators.h"

#include <algorithm>
#include <utility>

#include "ops/core/recorder.h"

namespace sluice::detail::onnx {
namespace {

template <Element T>
std::vector<T> values_of(const Array& input) {
  if (!input.defined()) return {};
  const RecordingScope at_once(nullptr);
  return input.to_vector<T>();
}

}  // namespace

int narrowed(std::int64_t number) {
  require(std::in_range<int>(number), "the number {} is too large", number);
  return static_cast<int>(number);
}

std::vector<int> narrowed(const Integers& numbers) {
  std::vector<int> list;
  for (const std::int64_t number : numbers) list.push_back(narrowed(number));
  return list;
}

int NodeView::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
  return narrowed(get(name, otherwise));
}

std::string NodeView::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  auto chosen = get<std::string>(name, std::string(*choices.begin()));
  require(std::ranges::count(choices, chosen) > 0, "its {} is {:?}", name, chosen);
  return chosen;
}

Operand Call::operand(std::size_t index) const {
  return numbers_[index].has_value() ? Operand(*numbers_[index]) : Operand(layer_.inputs[index]);
}

Array Call::concrete(std::size_t index) const {
  Array input = (*this)[index];
  require(!input.defined() || !input.is_symbolic(),
          "its input {} is computed from values and not only from shapes, so it can only run eagerly", index);
  return input;
}

Integers Call::integers(std::size_t index) const { return values_of<std::int64_t>(concrete(index)); }
std::vector<double> Call::numbers(std::size_t index) const { return values_of<double>(concrete(index)); }

std::int64_t Call::integer_input(std::size_t index) const {
  const Integers values = integers(index);
  require(values.size() == 1, "its input {} must be one integer, but has {}", index, values.size());
  return values[0];
}

double Call::scalar(std::size_t index, double otherwise) const {
  if (!has_input(index)) return otherwise;
  const std::vector<double> values = numbers(index);
  require(values.size() == 1, "its input {} must be one number, but has {}", index, values.size());
  return values[0];
}

Integers Call::list(std::size_t index, std::string_view attribute) const {
  return has(attribute) ? get<Integers>(attribute) : integers(index);
}

const Operator* find_operator(std::string_view name) {
  static const Operators table = [] {
    Operators all;
    for (const auto add_family :
         {add_arithmetic, add_arrangement, add_attention, add_control_flow, add_fourier, add_indexing,
          add_integers, add_layers, add_quantization, add_recurrent, add_regions, add_resize, add_running,
          add_selection, add_windows})
      add_family(all);
    return all;
  }();
  const auto found = table.find(name);
  return found != table.end() ? &found->second : nullptr;
}

}  // namespace sluice::detail::onnx
