// A predictor keeps what its plans read, and enough to plan for other shapes. That means a copy of each
// captured array, except for the weights of convolutions and matmuls, which are nearly all of a model. Those
// weights are kept only folded and packed, at the last stage that is the same for all shapes.
#include "graph/passes/inference/constant_folding.h"

#include <fmt/format.h>
#include <sluice/ops.h>

#include <algorithm>
#include <unordered_set>

#include "graph/passes/passes.h"
#include "ops/convolution/convolution.h"
#include "ops/convolution/packed.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/core/primitives.h"
#include "ops/matmul/fused_matmul.h"
#include "ops/quantization/integer_matmul.h"

namespace sluice::detail {

struct Constant {
  /// The addresses of the sources are part of the constant's key.
  std::vector<ConstantPtr> sources;
  /// The array is undefined unless the constant is kept.
  Array value{};
  /// For a captured array, these hold its storage and that storage's version when first seen.
  std::weak_ptr<Storage> origin{};
  std::uint64_t version = 0;
  /// If a donated array has been freed, these hold the operator that packed it, and the result.
  OpPtr packing{};
  std::weak_ptr<Constant> packed{};
};

namespace {

bool is_constant(const Step& step, const std::vector<bool>& constant) {
  return !step.op->traits().communicates &&
         std::ranges::all_of(step.inputs, [&](const ValueRef& input) { return constant[input.value]; });
}

bool is_layer(const Step& step) {
  const auto* matmul = step.as<Matmul>();
  return matmul != nullptr ? !matmul->batched
                           : step.as<Convolution>() != nullptr || step.as<PackedConvolution>() != nullptr ||
                                 step.as<FusedMatmul>() != nullptr || step.as<IntegerMatmul>() != nullptr;
}

bool reads_as_weight(const Step& step, std::size_t input) {
  return input == 1 ? is_layer(step)
                    : input + 1 == step.inputs.size() && step.kernel != nullptr &&
                          step.kernel->needs().packing.size() > 1;
}

Array array_over(const TensorType& type, StoragePtr storage) {
  return ArrayAccess::wrap({.type = type, .storage = std::move(storage)});
}

/// Recovers a freed weight. Packing the elements' numbers shows where each element went.
Array unpacked(const Constant& weight, const TensorType& type, Where where) {
  const auto as_words = [](const Array& x) {
    const auto words = static_cast<std::int64_t>(type_of(x).bytes() / sizeof(std::int32_t));
    return array_over({.shape = {words}, .dtype = DType::int32}, data_of(x).storage);
  };
  const NoImplicitConversions as_given;
  const Array packed = weight.packed.lock()->value;
  const std::int64_t size = type.shape.size();
  const Array numbers =
      array_over(type, data_of(astype(arange(size, {.device = cpu()}) + 1, DType::int32)).storage);
  const Array places =
      run_eagerly(*weight.packing, {&numbers, 1}, {&type, 1}, {&type_of(packed), 1}, {}, where)[0];
  const Array words =
      put_along_axis(zeros({size + 1}, {DType::int32, cpu()}), as_words(places), as_words(packed), 0);
  return array_over(type, data_of(copy(slice(words, 0, {.start = 1}))).storage);
}

class ConstantFolding {
 public:
  ConstantFolding(Program& program, std::vector<ConstantPtr> constants,
                  std::unordered_set<const Storage*> donated, Where where)
      : program_(program),
        constants_(std::move(constants)),
        donated_(std::move(donated)),
        where_(where),
        is_read_(constants_.size()),
        arrays_(constants_.size()) {
    for (Step& step : std::exchange(program.steps, {}))
      (constants_[step.outputs[0]] != nullptr ? steps_ : program.steps).push_back(std::move(step));
    for (const Step& step : program.steps) {
      for (const ValueRef& input : step.inputs) is_read_[input.value] = constants_[input.value] != nullptr;
    }
    for (const ValueRef& result : program.results)
      is_read_[result.value] = constants_[result.value] != nullptr;
  }

  std::vector<ConstantPtr> run() {
    const std::vector<bool> needed = find_needed();
    take_captured(needed);
    std::vector<int> readers(constants_.size());
    for (const Step& step : steps_) {
      for (const ValueRef& input : step.inputs) ++readers[input.value];
    }
    for (const Step& step : steps_) {
      if (std::ranges::any_of(step.outputs, [&](ValueId value) { return needed[value] && !is_kept(value); }))
        compute(step);
      free_if_packed(step, readers);
    }
    std::erase_if(program_.externals,
                  [](const External& external) { return external.kind == External::Kind::captured; });
    std::vector<ConstantPtr> read;
    for (ValueId value = 0; value < is_read_.size(); ++value) {
      if (!is_read_[value]) continue;
      keep(value);
      program_.externals.push_back(
          {.kind = External::Kind::captured, .value = value, .storage = data_of(array_of(value)).storage});
      read.push_back(constants_[value]);
    }
    return read;
  }

 private:
  [[nodiscard]] bool is_kept(ValueId value) const { return constants_[value]->value.defined(); }

  [[nodiscard]] std::vector<bool> find_needed() const {
    std::vector<bool> needed = is_read_;
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      if (std::ranges::none_of(step->outputs,
                               [&](ValueId value) { return needed[value] && !is_kept(value); }))
        continue;
      for (const ValueRef& input : step->inputs) needed[input.value] = true;
    }
    return needed;
  }

  /// Finds the constants that flow, whole, only into the weights of convolutions and matmuls.
  [[nodiscard]] std::vector<bool> find_weights() const {
    std::vector<bool> is_weight(constants_.size(), true);
    for (const ValueRef& result : program_.results) is_weight[result.value] = false;
    for (const Step& step : program_.steps) {
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        if (!reads_as_weight(step, i)) is_weight[step.inputs[i].value] = false;
      }
    }
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      const bool keeps_elements = is_elementwise(*step->op) || step->as<Copy>() != nullptr;
      const ValueId output = step->outputs[0];
      for (const ValueRef& input : step->inputs) {
        const bool is_whole = keeps_elements && input.shape == program_.values[output].shape;
        if (!is_weight[output] || (!is_whole && step->as<Packing>() == nullptr))
          is_weight[input.value] = false;
      }
    }
    return is_weight;
  }

  void take_captured(const std::vector<bool>& needed) {
    const std::vector<bool> is_weight = find_weights();
    const std::vector<bool> is_repacked = find_repacked();
    for (const External& external : program_.externals) {
      const ValueId value = external.value;
      if (external.kind != External::Kind::captured || !needed[value] || is_kept(value)) continue;
      const TensorType& type = program_.values[value];
      require(external.storage->versions.current == constants_[value]->version,
              "with inputs of these shapes the model uses its weight {} in a new way, and that has changed "
              "since the predictor was made; make another",
              type.shape);
      const bool is_freed = constants_[value]->packing != nullptr;
      arrays_[value] =
          is_freed ? unpacked(*constants_[value], type, where_) : array_over(type, external.storage);
      if (is_weight[value] && !is_read_[value] && !is_repacked[value]) continue;
      const TensorType plain = type.with(Layout::row_major);
      if (!is_freed && !donated_.contains(external.storage.get())) {
        arrays_[value] = run_eagerly(Copy(type.shape, type.layout), {&arrays_[value], 1}, {&type, 1},
                                     {&plain, 1}, {}, where_)[0];
      }
      keep(value);
    }
  }

  /// Each weight is freed before the next is packed, so that the model is never in memory twice.
  void free_if_packed(const Step& step, const std::vector<int>& readers) {
    const auto* packing = step.as<Packing>();
    if (packing == nullptr || !packing->is_permutation()) return;
    const ValueId value = step.inputs[0].value;
    const ValueId packed = step.outputs[0];
    const TensorType& type = program_.values[value];
    const StoragePtr storage = constants_[value]->origin.lock();
    if (!donated_.contains(storage.get()) || is_kept(value) || readers[value] > 1 ||
        !arrays_[packed].defined() || type.dtype != DType::float32 || type.layout != Layout::row_major ||
        type.shape != step.inputs[0].shape || type.shape.size() >= INT32_MAX)
      return;
    keep(packed);
    arrays_[packed].wait(where_);
    storage->block.discard();
    constants_[value]->packing = step.op;
    constants_[value]->packed = constants_[packed];
  }

  /// Returns whether the step's first input must be kept, for plans that will need it in another form.
  [[nodiscard]] bool depends_on_input_shape(const Step& step) const {
    if (step.inputs.empty()) return false;
    if (const auto* packing = step.as<Packing>()) return packing->depends_on_input_shape();
    return step.as<Copy>() != nullptr && !is_change_of_layout(step);
  }
  [[nodiscard]] bool is_change_of_layout(const Step& step) const {
    return step.as<Copy>() != nullptr && !step.inputs.empty() && program_.is_whole(step.inputs[0]) &&
           step.inputs[0].shape == program_.values[step.outputs[0]].shape;
  }
  [[nodiscard]] std::vector<bool> find_repacked() const {
    std::vector<bool> is_repacked(constants_.size());
    for (const Step& step : steps_) {
      if (depends_on_input_shape(step)) is_repacked[step.inputs[0].value] = true;
    }
    return is_repacked;
  }

  void compute(const Step& step) {
    const std::vector<TensorType> input_types = program_.input_types(step);
    std::vector<Array> inputs;
    for (const ValueRef& input : step.inputs)
      inputs.push_back(array_over(program_.type_of(input), data_of(array_of(input.value)).storage));
    std::vector<TensorType> output_types;
    for (const ValueId output : step.outputs)
      output_types.push_back(program_.values[output].with(Layout::row_major));
    const std::vector<Array> outputs =
        run_eagerly(*step.op, inputs, input_types, output_types, {}, step.where);
    for (std::size_t i = 0; i < outputs.size(); ++i) arrays_[step.outputs[i]] = outputs[i];

    if (depends_on_input_shape(step)) keep(step.inputs[0].value);
    // One array serves as both the input and the output, since the layout can be converted back.
    if (is_change_of_layout(step) && !is_read_[step.inputs[0].value] && !is_kept(step.inputs[0].value))
      constants_[step.inputs[0].value]->value = outputs[0];
  }

  /// Returns the value's array, in the layout that the program gives it.
  const Array& array_of(ValueId value) {
    Array& array = arrays_[value];
    array =
        in_layout(array.defined() ? array : constants_[value]->value, program_.values[value].layout, where_);
    return array;
  }

  void keep(ValueId value) {
    if (!is_kept(value)) constants_[value]->value = array_of(value);
  }

  Program& program_;
  /// Has one entry for each value, which is null if the value is not constant.
  std::vector<ConstantPtr> constants_;
  std::unordered_set<const Storage*> donated_;
  Where where_;
  /// Holds the steps that compute constants, which have been removed from the program.
  std::vector<Step> steps_;
  /// Marks the constants that the program still reads.
  std::vector<bool> is_read_;
  std::vector<Array> arrays_;
};

}  // namespace

std::vector<bool> find_constants(const Program& program) {
  std::vector<bool> constant(program.values.size());
  for (const External& external : program.externals)
    constant[external.value] = external.kind == External::Kind::captured;
  for (const Step& step : program.steps) {
    const bool is_empty = std::ranges::all_of(
        step.outputs, [&](ValueId output) { return program.values[output].bytes() == 0; });
    for (const ValueId output : step.outputs) constant[output] = is_empty || is_constant(step, constant);
  }
  return constant;
}

ConstantPtr FrozenWeights::intern(const std::string& key, std::vector<ConstantPtr> sources) {
  std::weak_ptr<Constant>& entry = known_[key];
  ConstantPtr constant = entry.lock();
  if (constant == nullptr)
    entry = constant = std::make_shared<Constant>(Constant{.sources = std::move(sources)});
  return constant;
}

std::vector<ConstantPtr> FrozenWeights::identify(const Program& program) {
  std::vector<ConstantPtr> constants(program.values.size());
  for (const External& external : program.externals) {
    if (external.kind != External::Kind::captured) continue;
    std::string key = fmt::to_string(fmt::ptr(external.storage.get()));
    append_identity(key, program.values[external.value]);
    const ConstantPtr seen = known_[key].lock();
    if (seen != nullptr && seen->origin.expired()) known_.erase(key);  // another array had this address
    const ConstantPtr& constant = constants[external.value] = intern(key, {});
    if (constant == seen) continue;
    constant->origin = external.storage;
    constant->version = external.storage->versions.current;
  }
  const std::vector<bool> is_fixed = find_constants(program);
  for (const Step& step : program.steps) {
    if (!is_fixed[step.outputs[0]]) continue;
    std::string key;
    std::vector<ConstantPtr> sources;
    append_identity(key, *step.op);
    for (const ValueRef& input : step.inputs) {
      key += fmt::to_string(fmt::ptr(sources.emplace_back(constants[input.value]).get()));
      append_identity(key, program.type_of(input));
    }
    for (const ValueId output : step.outputs) {
      append_identity(key, program.values[output]);
      constants[output] = intern(key, sources);
    }
  }
  return constants;
}

void FrozenWeights::fold_constants(Program& program, Where where) {
  // An empty batch must not make the predictor keep weights that no kernel would read.
  for (Step& step : program.steps) {
    if (step.kernel == nullptr) step.inputs.clear();
  }
  eliminate_dead_code(program);
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  program.constants = ConstantFolding(program, identify(program), std::exchange(donated_, {}), where).run();
}

std::size_t FrozenWeights::bytes() const {
  std::unordered_set<const Storage*> counted;
  std::size_t total = 0;
  for (const auto& [key, entry] : known_) {
    const ConstantPtr constant = entry.lock();
    if (constant == nullptr || !constant->value.defined()) continue;
    const ArrayData& data = data_of(constant->value);
    if (counted.insert(data.storage.get()).second) total += data.type.bytes();
  }
  return total;
}

}  // namespace sluice::detail
