#include "ops/expression/source_cuda.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace sluice::detail::cuda {
namespace {

using std::int64_t;

std::string_view type_name(DType dtype) {
  constexpr std::array<std::string_view, 8> kTypeNames{
      "float", "double", "Float16", "BFloat16", "std::int32_t", "std::int64_t", "std::uint8_t", "bool"};
  return kTypeNames.at(static_cast<std::size_t>(dtype));
}

class SourceWriter {
 public:
  SourceWriter(const FusedLoops& loops, const FusedOperands& operands, const KernelRequest& request,
               bool in_packs)
      : expression_(loops.expression),
        operands_(operands),
        request_(request),
        is_large_(loops.steps() > INT32_MAX) {
    // With sums, the lanes must belong to one of them.
    const bool has_lanes = in_packs && (operands.sum_count == 0 || (loops.inner == 1 && loops.reduced > 1));
    const bool is_narrow =
        std::ranges::all_of(request.inputs, [](const TensorType& type) { return size_of(type.dtype) <= 2; });
    lanes_ = has_lanes ? kWide * (is_narrow ? 2 : 1) : 1;
    while (operands.sizes[0] % lanes_ != 0) lanes_ /= 2;
  }

  FusedSource write() {
    const auto& [terms, results] = expression_;
    const bool sums_doubles = std::ranges::any_of(results, [&](const Expression::Result& each) {
      return each.reduction && each.dtype == DType::float64;
    });
    line(
        "#include \"ops/expression/programs_cuda.h\"\nnamespace sluice::detail::cuda {{\nnamespace "
        "{{\nstruct Code {{");
    line("static constexpr int kLanes = {};", lanes_);
    line("using Totals = Fixed<{}, {}>;", sums_doubles ? "double" : "float",
         std::max(operands_.sum_count, 1));
    line("SLUICE_HOST_DEVICE void run(const FusedOperands& at, std::int64_t step, Totals& totals) const {{");
    line("const LoopIndices<std::uint{}_t, {}> indices(at, step);", is_large_ ? 64 : 32, operands_.loops);
    for (const Term& term : terms) {
      if (term.kind != Term::Kind::input) continue;
      const int input = term.operands[0];
      line("const auto x{} = read_lanes{});", input,
           access("inputs", input, operands_.inputs[input], request_.is_aligned(input)));
    }
    for (std::size_t output = 0; output < results.size(); ++output) {
      if (!results[output].reduction)
        line("Fixed<Computed<{}>, kLanes> y{};", type_name(results[output].dtype), output);
    }
    write_arithmetic();
    for (int output = 0; output < std::ssize(results); ++output) {
      if (!results[output].reduction)
        line("write_lanes{}, y{});", access("outputs", output, operands_.outputs[output], true), output);
    }
    line("}}\n}};\n}}\nusing Program = {};\n}}",
         operands_.sum_count > 0 ? "Fold<FusedSums<Code>>" : "ForEach<FusedMap<Code>>");
    return {std::move(text_), lanes_};
  }

 private:
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Arguments>(arguments)...);
    text_ += '\n';
  }

  /// Returns the template arguments and the first two arguments of a read or a write.
  [[nodiscard]] std::string access(std::string_view list, int index, const FusedOperand& operand,
                                   bool is_aligned) const {
    unsigned moving = 0;
    bool is_dense = true;
    bool has_packs = is_aligned && operand.strides[0] == 1;
    for (int64_t loop = 0, steps = 1; loop < operands_.loops;
         steps *= operands_.sizes[static_cast<int>(loop++)]) {
      const int64_t stride = operand.strides[static_cast<int>(loop)];
      moving |= stride != 0 ? 1U << loop : 0;
      is_dense = is_dense && stride == steps;
      has_packs = has_packs && (loop == 0 || stride % lanes_ == 0);
    }
    const std::string name = fmt::format("at.{}[{}]", list, index);
    const char* kind = operand.strides[0] == 0 ? "repeated" : "strided";
    return fmt::format("<{}, kLanes, LaneAccess::{}>({}, {}", type_name(operand.elements.dtype),
                       has_packs ? "packed" : kind, name,
                       is_dense ? "step" : fmt::format("indices.offset<{}>({})", moving, name));
  }

  void write_arithmetic() {
    const auto& [terms, results] = expression_;
    line("SLUICE_UNROLL\nfor (int lane = 0; lane < kLanes; ++lane) {{");
    for (std::size_t id = 0; id < terms.size(); ++id)
      line("const Computed<{}> t{} = {};", type_name(terms[id].dtype), id, value_of(terms[id]));
    for (std::size_t output = 0, sum = 0; output < results.size(); ++output) {
      results[output].reduction ? line("totals[{}] += t{};", sum++, results[output].term)
                                : line("y{}[lane] = t{};", output, results[output].term);
    }
    line("}}");
  }

  static std::string value_of(const Term& term) {
    const auto [a, b, c] = term.operands;
    switch (term.kind) {
      case Term::Kind::input:
        return fmt::format("x{}[lane]", a);
      case Term::Kind::number:
        return fmt::format("from_bits<{}>({:#x}ULL)", type_name(term.dtype),
                           std::bit_cast<std::uint64_t>(term.number));
      case Term::Kind::cast:
        return fmt::format("cast_to<{}>(t{})", type_name(term.dtype), a);
      case Term::Kind::unary:
        return fmt::format("evaluate(UnaryFunction({}), t{})", static_cast<int>(term.unary), a);
      case Term::Kind::binary:
        return fmt::format("{}(BinaryFunction({}), t{}, t{})", compares(term.binary) ? "compare" : "evaluate",
                           static_cast<int>(term.binary), a, b);
      default:
        return fmt::format("t{} != 0 ? t{} : t{}", a, b, c);
    }
  }

  const Expression& expression_;
  const FusedOperands& operands_;
  const KernelRequest& request_;
  bool is_large_;
  int lanes_;
  std::string text_;
};

}  // namespace

FusedOperands fused_operands(const FusedLoops& loops) {
  FusedOperands operands{};
  operands.reduced = loops.reduced;
  operands.inner = loops.inner;
  std::vector<std::pair<FusedOperand*, const WalkedInput*>> all;
  for (int i = 0; const WalkedInput& input : loops.inputs) all.emplace_back(&operands.inputs[i++], &input);
  for (int i = 0; const WalkedInput& output : loops.outputs)
    all.emplace_back(&operands.outputs[i++], &output);
  for (const auto& [operand, walked] : all) operand->elements.dtype = walked->type.dtype;

  for (auto loop = loops.loops.rbegin(); loop != loops.loops.rend(); ++loop) {
    const int last = operands.loops - 1;
    const bool continues =
        last >= 0 && std::ranges::all_of(all, [&](const auto& each) {
          return stride_in(*loop, *each.second) == each.first->strides[last] * operands.sizes[last];
        });
    if (continues) {
      operands.sizes[last] *= loop->size;
      continue;
    }
    for (const auto& [operand, walked] : all) operand->strides[operands.loops] = stride_in(*loop, *walked);
    operands.sizes[operands.loops++] = loop->size;
  }
  if (operands.loops == 0) operands.sizes[operands.loops++] = 1;

  for (int output = 0; output < std::ssize(loops.outputs); ++output) {
    const std::optional<Reduction> reduction = loops.expression.results[output].reduction;
    if (reduction)
      operands.sums[operands.sum_count++] = {
          output, reduction == Reduction::mean ? static_cast<double>(loops.reduced) : 1};
  }
  return operands;
}

FusedSource fused_source(const FusedLoops& loops, const FusedOperands& operands, const KernelRequest& request,
                         bool in_packs) {
  return SourceWriter(loops, operands, request, in_packs).write();
}

}  // namespace sluice::detail::cuda
