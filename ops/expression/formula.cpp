#include "ops/expression/formula.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <sluice/ops/elementwise.h>
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/tape.h"
#include "ops/creation/fill.h"
#include "ops/expression/fused.h"

namespace sluice::detail {
namespace {

/// Records operators on scalars as an expression.
class ExpressionRecorder final : public Recorder {
 public:
  ExpressionRecorder() : Recorder(Purpose::formula, false) {}

  Array add_input(std::size_t index, DType dtype) { return symbolic(builder_.input(index, dtype)); }

  Expression finish(std::span<const Array> results) {
    for (const Array& result : results) builder_.add_result(value_of(result));
    return builder_.finish();
  }

  std::vector<Array> record(const OpPtr& op, std::span<const Array> inputs,
                            std::span<const TensorType> outputs, std::span<const Array> /*targets*/,
                            Where /*where*/) override {
    if (const auto* fill = dynamic_cast<const Fill*>(op.get()))
      return {symbolic(builder_.number(fill->value, outputs[0].dtype))};
    require(is_elementwise(*op), "a formula may only call element-wise operators");
    std::vector<ExpressionBuilder::Value> operands;
    for (const Array& input : inputs) operands.push_back(value_of(input));
    return {symbolic(builder_.apply(*op, operands, outputs[0].dtype)[0])};
  }

  const Array& capture(const Array& /*array*/) override { refuse(); }
  const Array& operand(const Array& array) override {
    if (!array.is_symbolic()) refuse();
    return array;  // NOLINT(bugprone-return-const-ref-from-parameter): the interface asks for that
  }
  [[nodiscard]] bool hides(const Storage& /*storage*/) const override { return false; }
  std::vector<Array> record_composite(const OpPtr& /*op*/, std::span<const Array> /*inputs*/,
                                      const Decomposition& decompose) override {
    return decompose();
  }
  Array constant(const Array& /*host*/, Device /*device*/, Where /*where*/) override { refuse(); }
  Draw next_draw(Device /*device*/) override { refuse(); }
  void depend_on(const std::shared_ptr<const Switch>& /*flag*/) override { refuse(); }
  void label(std::function<Labels()> /*labels*/) override {}
  void before_each_run(Hook /*hook*/, Where /*where*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw Error("a formula may depend only on its operands"); }

  [[nodiscard]] ExpressionBuilder::Value value_of(const Array& array) const {
    return values_[data_of(array).symbol->value];
  }

  Array symbolic(ExpressionBuilder::Value value) {
    values_.push_back(value);
    return ArrayAccess::wrap(
        {.type = {.shape = {}, .dtype = value.dtype},
         .symbol = std::make_shared<Symbol>(*this, static_cast<ValueId>(values_.size() - 1))});
  }

  ExpressionBuilder builder_;
  std::vector<ExpressionBuilder::Value> values_;
};

}  // namespace

OpPtr Formula::traced(std::span<const Array> operands) const {
  if (operands.size() > kMostFusedInputs) return nullptr;
  std::uint64_t key = 0;
  for (const Array& operand : operands) key = (key << 4U) + static_cast<std::uint64_t>(operand.dtype());
  if (const std::scoped_lock lock(mutex_); calls_.contains(key)) return calls_.at(key);

  const auto recorder = std::make_shared<ExpressionRecorder>();
  const RecordingScope scope(recorder);
  const NoImplicitConversions as_given;
  const ScopedTaping untaped(false);
  std::vector<Array> scalars;
  for (const Array& operand : operands)
    scalars.push_back(recorder->add_input(scalars.size(), operand.dtype()));
  Expression expression = recorder->finish(body_(scalars));
  OpPtr op = expression.fits_a_kernel() ? std::make_shared<Fused>(std::move(expression), *this) : nullptr;
  const std::scoped_lock lock(mutex_);
  return calls_.try_emplace(key, std::move(op)).first->second;
}

std::vector<Array> Formula::operator()(std::span<const Array> operands) const {
  const Recorder* recorder = active_recorder();
  const OpPtr op =
      recorder == nullptr || recorder->purpose == Recorder::Purpose::run ? traced(operands) : nullptr;
  return op != nullptr ? apply_into(op, operands, {}, Where::current()) : body_(operands);
}

const Formula& Formula::derivative(std::size_t operands, std::size_t results, Slots wanted,
                                   Slots seeded) const {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Formula>& known = derivatives_[{wanted, seeded}];
  if (known != nullptr) return *known;
  const auto body = [=, this](std::span<const Array> given) {
    // A body that is too long for one kernel gets whole arrays. Its results must still have the seeds' shape.
    Shape domain;
    for (const Array& each : given) domain = broadcast_shapes(domain, each.shape());
    std::vector<Array> spread;
    for (const Array& each : given)
      spread.push_back(each.shape() == domain ? each : broadcast_to(each, domain));
    const std::span<const Array> all(spread);
    std::vector<Array> seeds(results);
    for (std::size_t i = 0, next = operands; i < results; ++i) {
      if (contains(seeded, i)) seeds[i] = all[next++];
    }
    std::vector<Array> gradients = slopes_ != nullptr ? slopes_(all.first(operands))
                                                      : pull_back(body_, all.first(operands), wanted, seeds);
    for (std::size_t i = 0; slopes_ != nullptr && i < gradients.size(); ++i)
      gradients[i] = astype(astype(seeds[0], gradients[i].dtype()) * gradients[i], all[i].dtype());
    gradients.resize(operands);
    std::vector<Array> chosen;
    for (std::size_t i = 0; i < operands; ++i) {
      if (contains(wanted, i)) chosen.push_back(gradients[i].defined() ? gradients[i] : zeros_like(all[i]));
    }
    return chosen;
  };
  known = std::make_unique<Formula>(name_ + "_backward", body);
  return *known;
}

std::vector<Array> Formula::gradient(const Backward& backward) const {
  std::vector<Array> operands(backward.inputs.begin(), backward.inputs.end());
  Slots seeded = 0;
  for (std::size_t i = 0; i < backward.gradients.size(); ++i) {
    if (!backward.gradients[i].defined()) continue;
    seeded |= slot(i);
    operands.push_back(backward.gradients[i]);
  }
  std::vector<Array> chosen =
      derivative(backward.inputs.size(), backward.gradients.size(), backward.wanted, seeded)(operands);
  std::vector<Array> gradients(backward.inputs.size());
  for (std::size_t i = 0, next = 0; i < gradients.size(); ++i) {
    if (backward.wants(i)) gradients[i] = std::move(chosen[next++]);
  }
  return gradients;
}

WideOperands::WideOperands(std::span<const Array> operands, Slots arrays) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (contains(arrays, i)) dtype = promote_types(dtype, operands[i].dtype());
  }
  if (!is_floating(dtype)) dtype = DType::float32;
  for (const Array& operand : operands) {
    const bool is_mask = operand.dtype() == DType::boolean && !values.empty();
    values.push_back(is_mask ? operand : astype(operand, promote_types(dtype, DType::float32)));
  }
}

Array scalar_beside(const Array& x, double number) {
  return full({}, number, {.dtype = promote_types(x.dtype(), DType::float32), .device = x.device()});
}

}  // namespace sluice::detail
