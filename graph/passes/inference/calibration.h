// Chooses the 8-bit quantization of a model's activations from the values that they take.
#pragma once

#include <sluice/predictor.h>

#include <vector>

#include <limits>
#include "graph/ir/program.h"
#include "ops/convolution/packed.h"

namespace sluice::detail {

/// Identifies the quantizable activations by their order, which does not depend on the input shapes. Each
/// program must be fused and not yet packed. The methods throw unless it has the first program's layers.
class Calibration {
 public:
  /// Makes the program return the histograms of those activations, and nothing else.
  void observe(Program& program);
  /// Waits for an observed program's histograms and adds them. Throws if an activation was not finite.
  void add(const std::vector<Array>& histograms);
  /// Chooses the quantization of each activation.
  void finish(const QuantizeOptions& options);

  /// An activation's spread says how far its outliers lie above its typical values, which are then rounded
  /// coarsely. This returns those of the layers' inputs, in ascending order.
  [[nodiscard]] std::vector<double> spreads() const;
  /// Activations of a wider spread stay float32, as do the layers that read them.
  void limit_spread(double widest) { widest_spread_ = widest; }

  /// Returns the quantization for each value of the program. A value that was not observed stays float32.
  [[nodiscard]] std::vector<Quantization> quantizations(const Program& program) const;

 private:
  struct Site {
    /// Holds the shape of the layer's weights.
    Shape layer;
    Where where;
    bool is_input;
    Histogram::Counts counts{};
    Quantization quantization{};
  };

  [[nodiscard]] std::vector<ValueId> values_at_sites(const Program& program) const;

  std::vector<Site> sites_;
  double widest_spread_ = std::numeric_limits<double>::infinity();
};

/// Quantizes the weights and inputs of convolutions and matmuls to 8 bits. A fused sum or ReLU, a pooling or
/// a batch norm between them also stays 8-bit. The pass leaves dead steps.
void quantize(Program& program, const Calibration& calibration);

}  // namespace sluice::detail
