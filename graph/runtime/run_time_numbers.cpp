#include "graph/runtime/run_time_numbers.h"

#include <sluice/ops/creation.h>

#include <bit>
#include <map>
#include <tuple>

#include "ops/core/primitives.h"
#include "ops/creation/fill.h"
#include "ops/elementwise/elementwise.h"
#include "ops/kernel/elements.h"
#include "ops/movement/regions.h"

namespace sluice::detail {
namespace {

/// Returns the number's bit pattern, under which a NaN equals itself and 0 differs from −0.
std::uint64_t bits_of(double number) { return std::bit_cast<std::uint64_t>(number); }

/// Returns the type in which the kernel would have held its number, so that results stay bitwise identical.
DType operand_type(const Program& program, const Step& step) {
  if (only_region(*step.op) != nullptr) return DType::int64;
  if (step.inputs.empty()) return program.values[step.outputs[0]].dtype;
  const DType dtype = program.values[step.inputs[0].value].dtype;
  if (fits_float(dtype)) return DType::float32;
  return dtype == DType::float64 ? dtype : DType::int64;
}

template <typename OpType>
OpPtr with_run_time_offset(OpType op) {
  op.regions[0].offset = 0;
  op.has_run_time_offset = true;
  return std::make_shared<OpType>(std::move(op));
}

void read_operand(const Program& program, Step& step, const ValueRef& operand) {
  if (const auto* with_number = step.as<BinaryWithNumber>()) {
    step.inputs.insert(with_number->number_first ? step.inputs.begin() : step.inputs.end(), operand);
    step.op = std::make_shared<Binary>(with_number->function);
  } else if (only_region(*step.op) != nullptr) {
    step.inputs.push_back(operand);
    step.op = step.as<Extract>() != nullptr ? with_run_time_offset(*step.as<Extract>())
                                            : with_run_time_offset(*step.as<Assemble>());
  } else {
    step.inputs = {operand};
    step.op = std::make_shared<Copy>(program.values[step.outputs[0]].shape, Layout::row_major);
  }
}

}  // namespace

std::optional<double> number_of(const Op& op) {
  if (typeid(op) == typeid(BinaryWithNumber)) return static_cast<const BinaryWithNumber&>(op).number;
  if (typeid(op) == typeid(Fill)) return static_cast<const Fill&>(op).value;
  const Region* region = only_region(op);
  return region != nullptr ? std::optional(static_cast<double>(region->offset)) : std::nullopt;
}

RunTimeNumbers::RunTimeNumbers(std::vector<double> numbers)
    : constants_(std::move(numbers)), leaders_(constants_.size(), kConstant) {}

bool RunTimeNumbers::covers(std::span<const double> numbers) const {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (bits_of(numbers[i]) != bits_of(leaders_[i] == kConstant ? constants_[i] : numbers[leaders_[i]]))
      return false;
  }
  return true;
}

void RunTimeNumbers::widen(std::span<const double> numbers) {
  std::map<std::tuple<std::size_t, std::uint64_t, std::uint64_t>, std::size_t> groups;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const bool was_constant = leaders_[i] == kConstant;
    if (was_constant && bits_of(numbers[i]) == bits_of(constants_[i])) continue;
    const std::tuple history(leaders_[i], was_constant ? bits_of(constants_[i]) : 0, bits_of(numbers[i]));
    leaders_[i] = groups.try_emplace(history, i).first->second;
  }
}

void RunTimeNumbers::rewrite(Program& program) {
  operands_.clear();
  // An operand arrives as float64. Its conversions come first, so that only they read an address that changes
  // from run to run, and the rest can be one CUDA graph.
  std::vector<Step> conversions;
  std::map<std::tuple<std::size_t, Device::Kind, int, std::optional<DType>>, ValueId> made;
  const auto operand_for = [&](std::size_t leader, const Step& step) {
    const Device device = program.values[step.outputs[0]].device;
    const TensorType given{.shape = {}, .dtype = DType::float64, .device = device};
    const auto [external, is_new] = made.try_emplace({leader, device.kind, device.index, std::nullopt});
    if (is_new) {
      external->second = program.add_value(given);
      program.externals.push_back(
          {.kind = External::Kind::argument, .value = external->second, .name = "a number"});
      operands_.push_back({.place = leader, .device = device});
    }
    const DType dtype = operand_type(program, step);
    if (dtype == given.dtype) return program.whole(external->second);
    const auto [converted, is_first] = made.try_emplace({leader, device.kind, device.index, dtype});
    if (is_first) {
      converted->second = program.add_value(given.with(dtype));
      conversions.push_back({.op = std::make_shared<Cast>(dtype),
                             .inputs = {program.whole(external->second)},
                             .outputs = {converted->second},
                             .where = step.where});
    }
    return program.whole(converted->second);
  };

  std::size_t place = 0;
  for (Step& step : program.steps) {
    if (!number_of(*step.op).has_value()) continue;
    const std::size_t leader = leaders_[place++];
    if (leader != kConstant) read_operand(program, step, operand_for(leader, step));
  }
  program.steps.insert(program.steps.begin(), conversions.begin(), conversions.end());
}

void RunTimeNumbers::add_operands(std::span<const double> numbers, std::vector<StoragePtr>& externals,
                                  Where where) const {
  for (const auto& [place, device] : operands_)
    externals.push_back(data_of(array(numbers.subspan(place, 1), {}, device, where)).storage);
}

}  // namespace sluice::detail
