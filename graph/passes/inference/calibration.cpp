#include "graph/passes/inference/calibration.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <numeric>

#include <set>
#include "graph/passes/inference/prepack.h"
#include "ops/core/checks.h"
#include "ops/kernel/half.h"

namespace sluice::detail {
namespace {

using Counts = Histogram::Counts;

/// The bins from here on hold infinities and NaNs.
constexpr std::int64_t kFiniteBins = 0x7F800000U >> Histogram::kDroppedBits;

double lower_edge(std::int64_t bin) {
  return std::min(float_of(static_cast<std::uint32_t>(bin) << Histogram::kDroppedBits),
                  std::numeric_limits<float>::max());
}

Counts merged(Counts higher, Counts lower) {
  if (higher.top < lower.top) std::swap(higher, lower);
  higher.nonzero += lower.nonzero;
  higher.negative += lower.negative;
  higher.sum_of_bins += lower.sum_of_bins;
  const std::int64_t lead = higher.top - lower.top;
  for (std::int64_t i = lead; i < Histogram::kBins; ++i)
    higher.below_top.at(i) += lower.below_top.at(i - lead);
  return higher;
}

/// Returns how far the largest magnitude lies above the typical one, on a logarithmic scale.
double spread_of(const Counts& counts) {
  return static_cast<double>(counts.top) - (static_cast<double>(counts.sum_of_bins) /
                                            static_cast<double>(std::max<std::int64_t>(counts.nonzero, 1)));
}

/// Chooses the range with the least squared error: a narrower range rounds more finely, but clips more. It is
/// never under half of the largest magnitude, since rare large values matter more than their count suggests.
Quantization choose_quantization(const Counts& counts, const QuantizeOptions& options) {
  const bool is_signed = counts.negative > 0;
  const std::int64_t top = counts.top;
  Quantization best{.dtype = DType::uint8, .is_signed = is_signed};
  constexpr double kNegligible = 1e-20;
  if (lower_edge(top) < kNegligible) return best;

  const auto total = static_cast<double>(counts.nonzero);  // zeros quantize exactly
  double least = std::numeric_limits<double>::infinity();
  const std::int64_t narrowest = top + 1 - (options.clip_outliers ? Histogram::kBins : 0);
  for (std::int64_t end = top + 1; end >= narrowest; --end) {
    const double step = lower_edge(end) / (is_signed ? 127 : 255);
    double error = total * step * step / 12;
    for (std::int64_t bin = end; bin <= top; ++bin)
      error += static_cast<double>(counts.below_top.at(top - bin)) *
               std::pow(std::midpoint(lower_edge(bin), lower_edge(bin + 1)) - lower_edge(end), 2);
    if (error >= least) continue;
    least = error;
    best.scale = static_cast<float>(step);
  }
  return best;
}

/// Calls `visit(step, value)` for each activation that may be quantized.
template <typename Visit>
void for_each_site(const Program& program, Visit visit) {
  const Patterns patterns(program);
  for (const Step& step : program.steps) {
    if (const std::optional<PackedConvolution> layer = patterns.layer(step)) {
      visit(step, step.inputs[0].value);
      const std::optional<std::size_t> addend = layer->convolution.epilogue.addend;
      if (addend && !patterns.is_constant(step.inputs[*addend])) visit(step, step.inputs[*addend].value);
      visit(step, step.outputs[0]);
    } else if (patterns.is_normalization(step)) {
      visit(step, step.outputs[0]);
    }
  }
}

}  // namespace

std::vector<ValueId> Calibration::values_at_sites(const Program& program) const {
  std::vector<ValueId> values;
  bool is_alike = true;
  for_each_site(program, [&](const Step& step, ValueId value) {
    is_alike =
        is_alike && values.size() < sites_.size() && sites_[values.size()].layer == step.inputs[1].shape;
    values.push_back(value);
  });
  require(is_alike && values.size() == sites_.size(),
          "with inputs of these shapes the model has other layers than with the first calibration batch");
  return values;
}

void Calibration::observe(Program& program) {
  if (sites_.empty()) {
    for_each_site(program, [&](const Step& step, ValueId value) {
      const bool is_input = value == step.inputs[0].value && step.op->flops(program.input_types(step)) > 0;
      sites_.push_back({.layer = step.inputs[1].shape, .where = step.where, .is_input = is_input});
    });
    require(std::ranges::any_of(sites_, &Site::is_input),
            "the model has no float32 convolution or linear layer on the CPU to quantise");
  }
  const std::vector<ValueId> values = values_at_sites(program);
  const Dataflow flow(program);
  // Each histogram follows the step that it looks at, so that the activations need not all be kept.
  std::vector<std::size_t> rank(program.steps.size());
  std::iota(rank.begin(), rank.end(), 1);
  std::map<ValueId, ValueRef> histograms;
  program.results.clear();
  for (std::size_t site = 0; site < values.size(); ++site) {
    const ValueId value = values[site];
    if (!histograms.contains(value)) {
      histograms[value] =
          program.whole(program.steps
                            .emplace_back(program.new_step(
                                std::make_shared<Histogram>(), {program.whole(value)},
                                {.op = {}, .inputs = {}, .outputs = {}, .where = sites_[site].where}))
                            .outputs[0]);
      rank.push_back(flow.producer[value] + 1);
    }
    program.results.push_back(histograms[value]);
  }
  program.sort_steps(rank);
}

void Calibration::add(const std::vector<Array>& histograms) {
  for (std::size_t index = 0; index < sites_.size(); ++index) {
    Site& site = sites_[index];
    const std::vector<std::int64_t> words = histograms[index].to_vector<std::int64_t>();
    Counts counts;
    std::memcpy(static_cast<void*>(&counts), words.data(), sizeof(counts));
    require(counts.top < kFiniteBins, "a NaN or an infinity reaches the layer whose weights are {}",
            site.layer);
    site.counts = merged(site.counts, counts);
  }
}

void Calibration::finish(const QuantizeOptions& options) {
  for (Site& site : sites_) site.quantization = choose_quantization(site.counts, options);
}

std::vector<Quantization> Calibration::quantizations(const Program& program) const {
  std::vector<Quantization> quantizations(program.values.size());
  const std::vector<ValueId> values = values_at_sites(program);
  for (std::size_t site = 0; site < values.size(); ++site)
    if (spread_of(sites_[site].counts) <= widest_spread_)
      quantizations[values[site]] = sites_[site].quantization;
  return quantizations;
}

std::vector<double> Calibration::spreads() const {
  std::set<double> all;
  for (const Site& site : sites_) {
    if (site.is_input) all.insert(spread_of(site.counts));
  }
  return {all.begin(), all.end()};
}

}  // namespace sluice::detail
