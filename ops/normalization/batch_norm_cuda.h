// These kernels compute batch norm as a reduction over each channel, in one cooperative launch per direction.
// A thread handles a group of `Lanes` adjacent channels: 16 bytes' worth if the layout is channels-last and
// the channels divide into such groups, and otherwise one channel. `T` is the element type of the images.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/cuda/fold.h"
#include "ops/cuda/pack.h"

namespace sluice::detail::cuda {

/// Views an array as [outer][channels][run]. `run` is 1 for a channels-last array.
struct ChannelOrder {
  std::int64_t channels;
  std::int64_t run;

  /// Returns the offset of value number `term` of a group of channels.
  template <int Lanes>
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t offset(std::int64_t group, std::int64_t term) const {
    if (Lanes > 1 || run == 1) return (term * channels) + (group * Lanes);
    return ((((term / run) * channels) + group) * run) + (term % run);
  }
  template <int Lanes>
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t channel_at(std::int64_t place) const {
    return (Lanes > 1 ? place : place / run) % channels;
  }
};

SLUICE_HOST_DEVICE float rectify_if(bool relu, float value) { return relu && value < 0.0F ? 0.0F : value; }

/// Maps x to y for a group of channels. The forward and backward passes both use it, and its roundings are
/// explicit, so that they agree on which y are positive.
template <int Lanes>
struct Normalizer {
  Pack<Lanes> mean;
  Pack<Lanes> inverse_deviation;
  Pack<Lanes> gamma;
  Pack<Lanes> beta;

  [[nodiscard]] SLUICE_HOST_DEVICE float scale(int lane) const {
    return gamma[lane] * inverse_deviation[lane];
  }
  [[nodiscard]] SLUICE_HOST_DEVICE float y(int lane, float x) const {
    return fmaf(x - mean[lane], scale(lane), beta[lane]);
  }
  template <typename Stored>
  [[nodiscard]] SLUICE_HOST_DEVICE Pack<Lanes> finish(const Stored& x, const Stored& addend,
                                                      bool relu) const {
    Pack<Lanes> result{};
    for (int lane = 0; lane < Lanes; ++lane) result[lane] = rectify_if(relu, y(lane, x[lane]) + addend[lane]);
    return result;
  }
};

/// Loads a pack from `array`, or returns zeros if `array` is null.
template <int Lanes, typename T>
SLUICE_HOST_DEVICE StoredPack<Lanes, T> load_if_any(const T* array, std::int64_t offset) {
  return array != nullptr ? StoredPack<Lanes, T>::at(array + offset) : StoredPack<Lanes, T>{};
}

template <int Lanes, typename T>
struct NormalizeBatch {
  using Stored = StoredPack<Lanes, T>;
  /// Accumulating squared deviations from the mean avoids the cancellation in E[x²] − E[x]².
  struct Value {
    Pack<Lanes> mean;
    Pack<Lanes> squared_deviations;
    /// Only the first lane is used. A single float would leave padding, which nvcc copies byte by byte.
    Pack<(Lanes < kWide ? Lanes : kWide)> count;
  };

  ChannelOrder order;
  float keep;  // the weight of the running statistics
  float take;  // the weight of the batch statistics
  float epsilon;
  bool relu;
  const T* x;
  const float* gamma;
  const float* beta;
  const float* running_mean;
  const float* running_variance;
  const T* addend;  // may be null
  T* y;
  float* moments;
  float* new_running_mean;
  float* new_running_variance;
  // Unless both are null, the kernel normalises x + shortcut, which it rounds and also writes to `sum`.
  const T* shortcut;
  T* sum;

  /// Accumulates deviations from the thread's first value, which is near enough to the mean of its values.
  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t group, const Terms& terms) const {
    const Pack<Lanes> origin = summed(fetch(x, shortcut, group, terms.first)).widened();
    Pack<Lanes> distances{};
    Pack<Lanes> squares{};
    int count = 0;
    terms.visit([&](std::int64_t term) { return fetch(x, shortcut, group, term); },
                [&](std::int64_t term, const Operands& at) {
                  const Stored values = summed(at);
                  if (sum != nullptr) values.store_at(sum + order.offset<Lanes>(group, term));
                  ++count;
                  for (int lane = 0; lane < Lanes; ++lane) {
                    const float distance = values[lane] - origin[lane];
                    distances[lane] += distance;
                    squares[lane] += distance * distance;
                  }
                });
    Value value{};
    value.count[0] = static_cast<float>(count);
    const float share = 1.0F / value.count[0];
    for (int lane = 0; lane < Lanes; ++lane) {
      const float shift = distances[lane] * share;
      value.mean[lane] = origin[lane] + shift;
      value.squared_deviations[lane] = rectify_if(true, squares[lane] - (distances[lane] * shift));
    }
    return value;
  }

  /// Merges two partial results with the pairwise update of Chan, Golub and LeVeque.
  static SLUICE_HOST_DEVICE Value merge(Value a, const Value& b) {
    const float share = b.count[0] / (a.count[0] + b.count[0]);
    const float weight = share * a.count[0];
    for (int lane = 0; lane < Lanes; ++lane) {
      const float gap = b.mean[lane] - a.mean[lane];
      a.mean[lane] += gap * share;
      a.squared_deviations[lane] += b.squared_deviations[lane] + (gap * gap * weight);
    }
    a.count[0] += b.count[0];
    return a;
  }

  SLUICE_HOST_DEVICE void finish(std::int64_t group, const Value& total) const {
    for (int lane = 0; lane < Lanes; ++lane) {
      const std::int64_t channel = (group * Lanes) + lane;
      const float unbiased = total.squared_deviations[lane] / (total.count[0] - 1.0F);
      moments[channel] = total.mean[lane];
      moments[order.channels + channel] = inverse_deviation(total, lane);
      new_running_mean[channel] = blend(running_mean[channel], total.mean[lane]);
      new_running_variance[channel] = blend(running_variance[channel], unbiased);
    }
  }

  [[nodiscard]] SLUICE_HOST_DEVICE float blend(float running, float batch) const {
    const float blended = (keep * running) + (take * batch);
    return std::isfinite(blended) ? blended : running;
  }

  SLUICE_HOST_DEVICE void spread(std::int64_t group, const Value& total, const Terms& terms) const {
    const std::int64_t channel = group * Lanes;
    Normalizer<Lanes> normalizer{total.mean, {}, load<Lanes>(gamma + channel), load<Lanes>(beta + channel)};
    for (int lane = 0; lane < Lanes; ++lane)
      normalizer.inverse_deviation[lane] = inverse_deviation(total, lane);
    terms.visit([&](std::int64_t term) { return fetch(sum != nullptr ? sum : x, addend, group, term); },
                [&](std::int64_t term, const Operands& at) {
                  store(y + order.offset<Lanes>(group, term), normalizer.finish(at[0], at[1], relu));
                });
  }

 private:
  using Operands = Fixed<Stored, 2>;

  SLUICE_HOST_DEVICE Operands fetch(const T* first, const T* second, std::int64_t group,
                                    std::int64_t term) const {
    const std::int64_t offset = order.offset<Lanes>(group, term);
    return {{Stored::at(first + offset), load_if_any<Lanes>(second, offset)}};
  }
  [[nodiscard]] SLUICE_HOST_DEVICE Stored summed(const Operands& at) const {
    if (shortcut == nullptr) return at[0];
    Pack<Lanes> total{};
    for (int lane = 0; lane < Lanes; ++lane) total[lane] = at[0][lane] + at[1][lane];
    return Stored::rounded(total);
  }
  [[nodiscard]] SLUICE_HOST_DEVICE float inverse_deviation(const Value& total, int lane) const {
    return 1.0F / sqrtf(fmaf(total.squared_deviations[lane], 1.0F / total.count[0], epsilon));
  }
};

/// Recomputes y from the saved moments. Each work item handles `Lanes` elements.
template <int Lanes, typename T>
struct NormalizeRemat {
  ChannelOrder order;
  bool relu;
  const T* x;
  const float* gamma;
  const float* beta;
  const float* moments;
  const T* addend;  // may be null
  T* y;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t offset = item * Lanes;
    const std::int64_t channel = order.channel_at<Lanes>(offset);
    const Normalizer<Lanes> normalizer{load<Lanes>(moments + channel),
                                       load<Lanes>(moments + order.channels + channel),
                                       load<Lanes>(gamma + channel), load<Lanes>(beta + channel)};
    store(y + offset,
          normalizer.finish(StoredPack<Lanes, T>::at(x + offset), load_if_any<Lanes>(addend, offset), relu));
  }
};

template <int Lanes, typename T>
struct NormalizeBatchBackward {
  using Stored = StoredPack<Lanes, T>;
  /// A term loads up to four packs, so prefetching more terms than this would spill registers.
  static constexpr int kAhead = 2;
  /// Holds the sums of dy and of dy·(x − mean).
  struct Value {
    Pack<Lanes> plain;
    Pack<Lanes> centred;
  };

  ChannelOrder order;
  float share;  // 1 / the number of values in a channel
  bool relu;
  const T* dy;
  const T* x;
  const float* gamma;
  const float* beta;
  const float* moments;
  const T* addend;  // may be null
  T* dx;
  float* dgamma;
  float* dbeta;
  // Unless both are null, dy counts only where y is positive, and the masked dy is written to `masked`.
  const T* y;
  T* masked;

  [[nodiscard]] SLUICE_HOST_DEVICE Value gather(std::int64_t group, const Terms& terms) const {
    const Normalizer<Lanes> forward = normalizer(group);
    Value sums{};
    terms.visit<2 * kAhead>([&](std::int64_t term) { return fetch(group, term, nullptr); },
                            [&](std::int64_t /*term*/, const Operands& at) {
                              for (int lane = 0; lane < Lanes; ++lane) {
                                const float gradient = passed(forward, at, lane);
                                sums.plain[lane] += gradient;
                                sums.centred[lane] += gradient * (at.x[lane] - forward.mean[lane]);
                              }
                            });
    return sums;
  }

  static SLUICE_HOST_DEVICE Value merge(Value a, const Value& b) {
    for (int lane = 0; lane < Lanes; ++lane) {
      a.plain[lane] += b.plain[lane];
      a.centred[lane] += b.centred[lane];
    }
    return a;
  }

  SLUICE_HOST_DEVICE void finish(std::int64_t group, const Value& sums) const {
    for (int lane = 0; lane < Lanes; ++lane) {
      const std::int64_t channel = (group * Lanes) + lane;
      dgamma[channel] = sums.centred[lane] * moments[order.channels + channel];
      dbeta[channel] = sums.plain[lane];
    }
  }

  /// Computes dx = scale·(dy − level − slope·(x − mean)), the scaled residual of a linear fit of dy to x.
  SLUICE_HOST_DEVICE void spread(std::int64_t group, const Value& sums, const Terms& terms) const {
    const Normalizer<Lanes> forward = normalizer(group);
    Pack<Lanes> level{};
    Pack<Lanes> slope{};
    for (int lane = 0; lane < Lanes; ++lane) {
      const float inverse = forward.inverse_deviation[lane];
      level[lane] = sums.plain[lane] * share;
      slope[lane] = sums.centred[lane] * share * inverse * inverse;
    }
    terms.visit<kAhead>([&](std::int64_t term) { return fetch(group, term, addend); },
                        [&](std::int64_t term, const Operands& at) {
                          Pack<Lanes> gradient{};
                          Pack<Lanes> result = at.addend.widened();
                          for (int lane = 0; lane < Lanes; ++lane) {
                            gradient[lane] = passed(forward, at, lane);
                            const float fit = level[lane] + (slope[lane] * (at.x[lane] - forward.mean[lane]));
                            result[lane] += forward.scale(lane) * (gradient[lane] - fit);
                          }
                          store(dx + order.offset<Lanes>(group, term), result);
                          if (masked != nullptr) store(masked + order.offset<Lanes>(group, term), gradient);
                        });
  }

 private:
  struct Operands {
    Stored dy;
    Stored x;
    Stored addend;
    Stored y;
  };

  SLUICE_HOST_DEVICE Operands fetch(std::int64_t group, std::int64_t term, const T* added) const {
    const std::int64_t offset = order.offset<Lanes>(group, term);
    return {Stored::at(dy + offset), Stored::at(x + offset), load_if_any<Lanes>(added, offset),
            load_if_any<Lanes>(y, offset)};
  }

  [[nodiscard]] SLUICE_HOST_DEVICE Normalizer<Lanes> normalizer(std::int64_t group) const {
    const std::int64_t channel = group * Lanes;
    return {load<Lanes>(moments + channel), load<Lanes>(moments + order.channels + channel),
            load<Lanes>(gamma + channel), relu ? load<Lanes>(beta + channel) : Pack<Lanes>{}};
  }

  /// Returns dy where the ReLU let y through, and 0 elsewhere.
  [[nodiscard]] SLUICE_HOST_DEVICE float passed(const Normalizer<Lanes>& forward, const Operands& at,
                                                int lane) const {
    const bool is_open = y != nullptr ? at.y[lane] > 0.0F : !relu || forward.y(lane, at.x[lane]) > 0.0F;
    return is_open ? at.dy[lane] : 0.0F;
  }
};

/// Computes x·scale + shift per channel. Each work item handles `Lanes` elements.
template <int Lanes, typename T>
struct ScaleChannels {
  ChannelOrder order;
  bool relu;
  const T* x;
  const float* scale;
  const float* shift;
  T* y;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t offset = item * Lanes;
    const std::int64_t channel = order.channel_at<Lanes>(offset);
    const Pack<Lanes> scales = load<Lanes>(scale + channel);
    const Pack<Lanes> shifts = load<Lanes>(shift + channel);
    Pack<Lanes> values = load<Lanes>(x + offset);
    for (int lane = 0; lane < Lanes; ++lane) {
      values[lane] = rectify_if(relu, fmaf(values[lane], scales[lane], shifts[lane]));
    }
    store(y + offset, values);
  }
};

}  // namespace sluice::detail::cuda
