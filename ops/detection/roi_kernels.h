// Pools over regions on either device. Every kind of bin is a grid of weighted pixels, or taps, which is the
// product of a list for each axis. Images are channels-last, so a tap serves a run of channels.
#pragma once

#include <cmath>

#include "ops/detection/detection.h"
#include "ops/kernel/host_device.h"
#include "ops/kernel/kernel.h"
#include "ops/reduction/maximum.h"

namespace sluice::detail {

/// Lists the taps of one bin along one axis. Whatever the region, they are in range and their number is
/// modest.
template <typename T>
class BinTaps {
 public:
  struct Tap {
    std::int64_t place;
    T weight;
  };

  /// The region runs from `low` to `high`, and has `bins` bins on an axis of `size` pixels.
  SLUICE_HOST_DEVICE BinTaps(const RoiPooling& pooling, T low, T high, int bin, int bins, std::int64_t size)
      : size_(size), is_sampled_(pooling.bins < RoiPooling::Bins::rounded) {
    if (is_sampled_) {
      const auto scale = static_cast<T>(pooling.scale);
      place_samples(pooling, low * scale, high * scale, static_cast<T>(bin), static_cast<T>(bins));
    } else {
      place_pixels(pooling, low, high, static_cast<T>(bin), static_cast<T>(bins));
    }
    if (!pooling.takes_maximum && count_ > 0) weight_ = 1 / samples_;
  }

  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t count() const { return count_; }

  SLUICE_HOST_DEVICE Tap operator[](std::int64_t tap) const {
    if (!is_sampled_) return {static_cast<std::int64_t>(start_) + tap, weight_};
    const std::int64_t sample = tap / 2;
    const T at = start_ + ((skipped_ + static_cast<T>(sample) + T{0.5}) * length_ / samples_);
    if (!(at >= -1 && at <= static_cast<T>(size_))) return {0, 0};
    const T inside = within(at, 0, static_cast<T>(size_ - 1));
    const auto below = static_cast<std::int64_t>(inside);
    const T share = inside - static_cast<T>(below);
    const std::int64_t place = below + (tap % 2);
    return {place < size_ ? place : size_ - 1, (tap % 2 == 0 ? 1 - share : share) * weight_};
  }

 private:
  /// NaN becomes `low`.
  static SLUICE_HOST_DEVICE T within(T x, T low, T high) { return x > low ? (x < high ? x : high) : low; }

  SLUICE_HOST_DEVICE void place_samples(const RoiPooling& pooling, T low, T high, T bin, T bins) {
    const bool is_half_pixel = pooling.bins == RoiPooling::Bins::sampled_half_pixel;
    const T shift = is_half_pixel ? T{0.5} : 0;
    const T whole = (high - shift) - (low - shift);
    length_ = (is_half_pixel || whole > 1 ? whole : 1) / bins;
    start_ = low - shift + (bin * length_);
    samples_ = pooling.samples > 0 ? static_cast<T>(pooling.samples) : std::ceil(length_);
    // Adaptive samples are over half a pixel apart, so this many reach across the image and past its edges.
    const auto most = static_cast<T>(pooling.samples > 0 ? pooling.samples : (2 * size_) + 12);
    if (samples_ > most)
      skipped_ = within(std::floor((-3 - start_) / length_ * samples_), 0, samples_ - most);
    count_ = 2 * static_cast<std::int64_t>(within(samples_, 0, most));
  }

  SLUICE_HOST_DEVICE void place_pixels(const RoiPooling& pooling, T low, T high, T bin, T bins) {
    const bool scales_first = pooling.bins == RoiPooling::Bins::rounded;
    const T before = scales_first ? static_cast<T>(pooling.scale) : 1;
    const T after = scales_first ? 1 : static_cast<T>(pooling.scale);
    const T origin = std::round(low * before) * after;
    const T whole = ((std::round(high * before) + 1) * after) - origin;
    const T least = scales_first ? 1 : static_cast<T>(0.1);
    const T length = (whole > least ? whole : least) / bins;
    // An integer origin is added after rounding, where it cannot move an edge.
    const T inner = scales_first ? 0 : origin;
    const auto size = static_cast<T>(size_);
    start_ = within(std::floor((bin * length) + inner) + (origin - inner), 0, size);
    samples_ = within(std::ceil(((bin + 1) * length) + inner) + (origin - inner), start_, size) - start_;
    const std::int64_t left = size_ - static_cast<std::int64_t>(start_);  // a large size is rounded in T
    count_ = static_cast<std::int64_t>(samples_) < left ? static_cast<std::int64_t>(samples_) : left;
  }

  std::int64_t size_;
  bool is_sampled_;
  std::int64_t count_ = 0;
  T start_ = 0;
  T length_ = 0;
  T samples_ = 0;
  T skipped_ = 0;
  T weight_ = 1;
};

/// Holds what both directions read.
template <typename T>
struct RoiOperands {
  RoiPooling pooling;
  std::int64_t images;
  std::int64_t height;
  std::int64_t width;
  std::int64_t maps;
  /// Counts the output's channels, and those that one item takes, which are all or one.
  std::int64_t channels;
  std::int64_t run;
  std::int64_t region_count;
  const T* features;
  const T* regions;

  /// Returns -1 if the image is not in the batch.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t image_of(std::int64_t region) const {
    const T index = regions[5 * region];
    return index > -1 && index < static_cast<T>(images) ? static_cast<std::int64_t>(index) : -1;
  }
  [[nodiscard]] SLUICE_HOST_DEVICE BinTaps<T> rows_of(std::int64_t region, int row) const {
    return {pooling, regions[(5 * region) + 2], regions[(5 * region) + 4], row, pooling.height, height};
  }
  [[nodiscard]] SLUICE_HOST_DEVICE BinTaps<T> columns_of(std::int64_t region, int column) const {
    return {pooling, regions[(5 * region) + 1], regions[(5 * region) + 3], column, pooling.width, width};
  }
  /// Returns the first channel of the score map that a bin reads.
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t map_of(std::int64_t row, std::int64_t column) const {
    return ((row * pooling.maps_down / pooling.height * pooling.maps_across) +
            (column * pooling.maps_across / pooling.width)) *
           channels;
  }
  [[nodiscard]] SLUICE_HOST_DEVICE std::int64_t pixel(std::int64_t image, std::int64_t y,
                                                      std::int64_t x) const {
    return ((((image * height) + y) * width) + x) * maps * channels;
  }
};

/// An item is a run of channels of one bin.
template <typename T>
struct PoolBin {
  RoiOperands<T> in;
  T* bins;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t run = in.run;
    const std::int64_t bin = item * run / in.channels;
    const auto column = static_cast<int>(bin % in.pooling.width);
    const auto row = static_cast<int>(bin / in.pooling.width % in.pooling.height);
    const std::int64_t region = bin / in.pooling.width / in.pooling.height;
    T* out = bins + (item * run);
    for (std::int64_t c = 0; c < run; ++c) out[c] = 0;
    const std::int64_t image = in.image_of(region);
    if (image < 0) return;
    const T* map = in.features + in.map_of(row, column) + (item * run % in.channels);
    const BinTaps<T> rows = in.rows_of(region, row);
    const BinTaps<T> columns = in.columns_of(region, column);
    for (std::int64_t i = 0; i < rows.count(); ++i) {
      const auto y = rows[i];
      for (std::int64_t j = 0; j < columns.count(); ++j) {
        const auto x = columns[j];
        const T weight = y.weight * x.weight;
        const T* values = map + in.pixel(image, y.place, x.place);
        if (in.pooling.takes_maximum && i + j > 0) {
          for (std::int64_t c = 0; c < run; ++c)
            out[c] = beats(weight * values[c], out[c]) ? weight * values[c] : out[c];
        } else {
          for (std::int64_t c = 0; c < run; ++c) out[c] += weight * values[c];
        }
      }
    }
  }
};

/// An item owns a run of channels of one row of an image, and scans the bins in order for those that read it.
/// So the gradient needs no atomics and is deterministic.
template <typename T>
struct UnpoolRow {
  RoiOperands<T> in;
  const T* bins;
  T* gradient;

  SLUICE_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t channel = item * in.run % in.channels;
    const std::int64_t y = item * in.run / in.channels % in.height;
    const std::int64_t image = item * in.run / in.channels / in.height;
    T* line = gradient + in.pixel(image, y, 0) + channel;
    for (std::int64_t i = 0; i < in.width * in.maps; ++i) {
      for (std::int64_t c = 0; c < in.run; ++c) line[(i * in.channels) + c] = 0;
    }
    for (std::int64_t region = 0; region < in.region_count; ++region) {
      if (in.image_of(region) != image) continue;
      for (int row = 0; row < in.pooling.height; ++row) {
        const BinTaps<T> rows = in.rows_of(region, row);
        T weight = 0;
        for (std::int64_t i = 0; i < rows.count(); ++i) weight += rows[i].place == y ? rows[i].weight : 0;
        for (int column = 0; weight != 0 && column < in.pooling.width; ++column) {
          const std::int64_t map = in.map_of(row, column);
          const T* given =
              bins + (((((region * in.pooling.height) + row) * in.pooling.width) + column) * in.channels) +
              channel;
          const BinTaps<T> columns = in.columns_of(region, column);
          if (in.pooling.takes_maximum) {
            add_to_maxima(rows, columns, in.features + in.pixel(image, 0, 0) + map + channel, y, given,
                          line + map);
          } else {
            add_to_all(columns, weight, given, line + map);
          }
        }
      }
    }
  }

 private:
  SLUICE_HOST_DEVICE void add_to_all(const BinTaps<T>& columns, T weight, const T* given, T* line) const {
    const std::int64_t run = in.run;
    for (std::int64_t j = 0; j < columns.count(); ++j) {
      const auto x = columns[j];
      T* out = line + in.pixel(0, 0, x.place);
      for (std::int64_t c = 0; c < run; ++c) out[c] += weight * x.weight * given[c];
    }
  }

  /// Finds each channel's first maximum again, so the forward pass stores no indices.
  SLUICE_HOST_DEVICE void add_to_maxima(const BinTaps<T>& rows, const BinTaps<T>& columns, const T* map,
                                        std::int64_t own_row, const T* given, T* line) const {
    for (std::int64_t c = 0; c < in.run; ++c) {
      T best = 0;
      typename BinTaps<T>::Tap chosen{-1, 0};
      for (std::int64_t i = 0; i < rows.count(); ++i) {
        const auto y = rows[i];
        for (std::int64_t j = 0; j < columns.count(); ++j) {
          const auto x = columns[j];
          const T value = y.weight * x.weight * map[in.pixel(0, y.place, x.place) + c];
          if (i + j > 0 && !beats(value, best)) continue;
          best = value;
          chosen = {y.place == own_row ? x.place : -1, y.weight * x.weight};
        }
      }
      if (chosen.place >= 0) line[in.pixel(0, 0, chosen.place) + c] += chosen.weight * given[c];
    }
  }
};

/// Serves `RoiPool` and `RoiPoolBackward`.
template <typename On>
class RoiKernel final : public Kernel {
 public:
  template <typename RoiOp>
  RoiKernel(const RoiOp& op, const KernelRequest& request)
      : pooling_(op.pooling), features_(request.inputs[0]), regions_(request.inputs[1].shape[0]) {
    needs_.input_layouts = {Layout::channels_last, Layout::row_major, Layout::channels_last};
    needs_.input_layouts.resize(request.inputs.size());
    needs_.output_layouts = {Layout::channels_last};
  }

  void run(const KernelCall& call) const override {
    features_.dtype == DType::float64 ? run_as<double>(call) : run_as<float>(call);
  }

 private:
  template <typename T>
  void run_as(const KernelCall& call) const {
    constexpr std::int64_t kUsualTaps = 16;
    const Shape& shape = features_.shape;
    const std::int64_t maps = std::int64_t{pooling_.maps_down} * pooling_.maps_across;
    const std::int64_t channels = shape[1] / maps;
    const std::int64_t run = On::kKind == Device::Kind::cpu ? channels : 1;
    const RoiOperands<T> in{pooling_, shape[0], shape[2], shape[3],         maps,
                            channels, run,      regions_, call.input<T>(0), call.input<T>(1)};
    const std::int64_t bins = regions_ * pooling_.height * pooling_.width;
    if (call.inputs.size() == 2) {
      On::each(call, bins * (channels / run), PoolBin<T>{in, call.output<T>(0)}, kUsualTaps * run);
    } else {
      On::each(call, shape[0] * shape[2] * (channels / run),
               UnpoolRow<T>{in, call.input<T>(2), call.output<T>(0)}, (bins + shape[3]) * run);
    }
  }

  RoiPooling pooling_;
  TensorType features_;
  std::int64_t regions_;
};

}  // namespace sluice::detail
