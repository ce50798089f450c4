#include "ops/expression/fused_cuda.h"

#include <algorithm>

#include <ranges>
#include "ops/core/primitives.h"
#include "ops/cuda/compiler/compiler.h"
#include "ops/cuda/trial/testbed.h"
#include "ops/cuda/trial/trial.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/source_cuda.h"

namespace sluice::detail::cuda {
namespace {

/// Stands for generated code on the host. Neither has any data, so the programs have one layout.
struct AnyCode {
  using Totals = Interpreter::Totals;
};

class FusedKernel final : public Kernel {
 public:
  FusedKernel(const FusedLoops& loops, const KernelRequest& request, bool compiles, FoldMethod method)
      : operands_(fused_operands(loops)), items_(loops.steps()) {
    needs_ = loops.needs();
    int lanes = 1;
    if (compiles) {
      const FusedSource source =
          fused_source(loops, operands_, request, operands_.sum_count == 0 || method != FoldMethod::serial);
      compiled_ = compile_program(request.device, source.text);
      if (compiled_ != nullptr) lanes = source.lanes;
    }
    if (compiled_ == nullptr) interpret(loops.expression);
    items_ /= lanes;
    if (operands_.sum_count == 0) return;
    tiling_ = plan_tiling({.outputs = loops.outer * loops.inner,
                           .terms = loops.reduced / lanes,
                           .across_outputs = loops.inner > 1 || loops.reduced == 1,
                           .lanes = lanes,
                           .method = method});
    needs_.workspace = fold_workspace<FusedSums<AnyCode>>(tiling_);
  }

  void run(const KernelCall& call) const override {
    FusedOperands operands = operands_;
    for (int i = 0; const void* input : call.inputs) operands.inputs[i++].elements.data = input;
    for (int i = 0; const void* output : call.outputs) operands.outputs[i++].elements.data = output;
    Stream& stream = *call.stream;
    if (compiled_ == nullptr) {
      if (operands.sum_count == 0)
        return for_each(stream, items_, FusedMap<Interpreter>{operands, *interpreter_});
      return fold(stream, tiling_, call.workspace, FusedSums<Interpreter>{operands, *interpreter_});
    }
    const auto launch = [&](Stream& on, std::int64_t blocks, const auto& program) {
      compiled_->launch(on, blocks, &program, sizeof program);
    };
    if (operands.sum_count > 0)
      return fold(stream, tiling_, call.workspace, FusedSums<AnyCode>{operands, {}}, launch);
    launch(stream, divide_up(items_, kThreads), ForEach<FusedMap<AnyCode>>{items_, {operands, {}}});
  }

 private:
  void interpret(const Expression& expression) {
    interpreter_ = std::make_unique<Interpreter>();
    for (const Term& term : expression.terms) interpreter_->terms[interpreter_->term_count++] = term;
    for (const Expression::Result& result : expression.results)
      interpreter_->results[interpreter_->result_count++] = {result.term, result.reduction.has_value()};
  }

  FusedOperands operands_;
  std::int64_t items_;
  Tiling tiling_{};
  /// One of these is set.
  std::shared_ptr<const CompiledProgram> compiled_;
  std::unique_ptr<Interpreter> interpreter_;
};

/// Returns y = where(x > b, tanh(x), x·b) in bfloat16, and the sum of each row of that.
Fused trial_operator(const TensorType& x) {
  using enum DType;
  ExpressionBuilder builder;
  const std::array inputs{builder.input(0, float32), builder.input(1, float32)};
  const std::array branches{builder.apply(Binary(BinaryFunction::greater), inputs, boolean)[0],
                            builder.apply(Unary(UnaryFunction::tanh), inputs, float32)[0],
                            builder.apply(Binary(BinaryFunction::multiply), inputs, float32)[0]};
  const std::vector chosen = builder.apply(Select(), branches, float32);
  builder.add_result(builder.apply(Cast(bfloat16), chosen, bfloat16)[0]);
  builder.add_result(chosen[0], Reduction::sum, float32);
  return {builder.finish(), x, slots(1)};
}

/// Random operands would leave the domain of most expressions, so one expression stands for all of them.
bool passes(Device device, FastPath path) {
  return is_enabled(path) && passes_trial(device, {path, "a fused expression"}, [&]() -> Mismatch {
           const std::array<TensorType, 2> inputs{
               {{{37, 2052}, DType::float32, device}, {{2052}, DType::float32, device}}};
           const Fused op = trial_operator(inputs[0]);
           const std::vector<TensorType> outputs = op.infer(inputs);
           const KernelRequest request{inputs, outputs, device};
           const FusedLoops loops(op, request);
           const bool compiles = path == FastPath::nvrtc;
           const bool shuffles = !compiles || passes(device, FastPath::shuffles);
           const FusedKernel plain(loops, request, false, FoldMethod::serial);
           const FusedKernel fast(loops, request, compiles,
                                  shuffles ? FoldMethod::shuffles : FoldMethod::serial);
           Testbed testbed(device, Testbed::Overflow::to_host);
           const std::array operands{testbed.filled(inputs[0], {1}), testbed.filled(inputs[1], {2})};
           const std::vector<Operand> references = testbed.run(plain, operands, outputs);
           const std::vector<Operand> results = testbed.run(fast, operands, outputs);
           for (const std::size_t i : std::views::iota(std::size_t{0}, results.size())) {
             const double error = testbed.compare(results[i], references[i]).relative();
             if (Mismatch found = mismatch_in(i, error, tolerance_of(outputs[i].dtype, false))) return found;
           }
           return std::nullopt;
         });
}

std::unique_ptr<Kernel> make_kernel(const Op& op, const KernelRequest& request) {
  // Below this, a launch takes longer than the interpreter does, and a compilation would never be repaid.
  constexpr std::int64_t kMostInterpreted = 1 << 15;
  const FusedLoops loops(op, request);
  const bool compiles = loops.steps() * std::ssize(loops.expression.terms) > kMostInterpreted &&
                        passes(request.device, FastPath::nvrtc);
  const bool shuffles = loops.expression.reduces() && passes(request.device, FastPath::shuffles);
  return std::make_unique<FusedKernel>(loops, request, compiles,
                                       shuffles ? FoldMethod::shuffles : FoldMethod::serial);
}

template <typename... Ops>
bool register_for() noexcept {
  return (register_kernel({typeid(Ops), Device::Kind::gpu, make_kernel, {.floats = Floats::all}}) && ...);
}

const bool fused_registered = register_for<Unary, Binary, BinaryWithNumber, Select, Fused>();

}  // namespace
}  // namespace sluice::detail::cuda
