// Runs Fourier transforms with Eigen's mixed-radix FFT. Its time grows with each prime factor of the length,
// so a length with large ones becomes a convolution of a smooth length, by Bluestein's algorithm.
#include <sluice/engine.h>

#include <complex>
#include <mutex>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "ops/cpu/runs.h"
#include "ops/science/module.h"

namespace sluice::detail {
namespace {

using std::int64_t;

/// Returns the sum of the prime factors above 5, for which Eigen has only a quadratic butterfly.
int64_t sum_of_rough_factors(int64_t length) {
  int64_t total = 0;
  for (int64_t prime = 2; prime * prime <= length; ++prime) {
    for (; length % prime == 0; length /= prime) total += prime > 5 ? prime : 0;
  }
  return total + (length > 5 ? length : 0);
}

/// Returns the first length from `least` on that has no prime factor above 5.
int64_t smooth_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 1; fives < 2 * least; fives *= 5) {
    for (int64_t odd = fives; odd < 2 * least; odd *= 3) {
      int64_t length = odd;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

template <typename T>
class EigenFourierKernel final : public Kernel {
 public:
  EigenFourierKernel(const Fourier& op, const KernelRequest& request)
      : op_(op), count_(request.inputs[0].shape.size() / op.input_size()) {
    constexpr int64_t kBreakEven = 32;
    if (sum_of_rough_factors(op.length) > kBreakEven) plan_convolution();
    const int64_t users = std::min<int64_t>(count_, default_engine().threads());
    add_to_footprint(((4 * users) + 2) * std::max(op.length, std::ssize(filter_)) * sizeof(Complex));
  }

  void run(const KernelCall& call) const override {
    parallel_for(count_, grain_for(8 * op_.length), [&](int64_t begin, int64_t end) {
      std::unique_ptr<Transformer> own = borrow();
      for (int64_t row = begin; row < end; ++row) {
        const T* x = call.input<T>(0) + (row * op_.input_size());
        T* y = call.output<T>(0) + (row * op_.output_size());
        is_direct() ? transform_directly(*own, x, y) : transform_in_buffers(*own, x, y);
      }
      const std::scoped_lock lock(mutex_);
      idle_.push_back(std::move(own));
    });
  }

 private:
  using Complex = std::complex<T>;

  /// Eigen's object makes its tables at first use and writes into its own buffers, so each thread needs one.
  struct Transformer {
    explicit Transformer(std::size_t padded) : signal(padded), spectrum(padded) {
      fft.SetFlag(Eigen::FFT<T>::Unscaled);
      fft.SetFlag(Eigen::FFT<T>::HalfSpectrum);
    }

    Eigen::FFT<T> fft;
    std::vector<Complex> signal;
    std::vector<Complex> spectrum;
  };

  std::unique_ptr<Transformer> borrow() const {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique<Transformer>(is_direct() ? 0 : std::max(op_.length, std::ssize(filter_)));
    }
    std::unique_ptr<Transformer> taken = std::move(idle_.back());
    idle_.pop_back();
    return taken;
  }

  /// Eigen's shortcut for real signals rounds even its trivial twiddle factors. Short signals do without it,
  /// so that a spectrum of whole numbers comes out exact.
  [[nodiscard]] bool is_direct() const { return filter_.empty() && op_.length > 16; }

  void transform_directly(Transformer& own, const T* x, T* y) const {
    const auto* const from = reinterpret_cast<const Complex*>(x);
    auto* const to = reinterpret_cast<Complex*>(y);
    if (op_.kind == FourierKind::forward) {
      own.fft.fwd(to, from, op_.length);
    } else if (op_.kind == FourierKind::inverse) {
      own.fft.inv(to, from, op_.length);
    } else if (op_.kind == FourierKind::from_real) {
      own.fft.fwd(to, x, op_.length);
      clear_real_terms(to);
    } else {
      own.fft.inv(y, from, op_.length);
    }
  }

  /// Removes the rounding errors from the imaginary parts that are 0 in a real signal's spectrum.
  void clear_real_terms(Complex* spectrum) const {
    spectrum[0].imag(0);
    if (op_.length % 2 == 0) spectrum[op_.length / 2].imag(0);
  }

  /// With jk = (j² + k² − (k − j)²) / 2, the DFT is a convolution between two products with a chirp.
  void plan_convolution() {
    const int64_t n = op_.length;
    const int64_t padded = smooth_length((2 * n) - 1);
    const double sign = op_.is_inverse() ? 1 : -1;
    auto own = std::make_unique<Transformer>(padded);
    for (int64_t k = 0; k < n; ++k) {
      const double turns = static_cast<double>(k * k % (2 * n)) / static_cast<double>(n);
      const std::complex<double> phase = std::polar(1.0, sign * std::numbers::pi * turns);
      chirp_.emplace_back(phase);
      own->signal[k] = own->signal[(padded - k) % padded] =
          Complex(std::conj(phase) / static_cast<double>(padded));
    }
    filter_.resize(padded);
    own->fft.fwd(filter_.data(), own->signal.data(), padded);
    idle_.push_back(std::move(own));
  }

  [[nodiscard]] Complex term(const T* x, int64_t k) const {
    if (op_.kind == FourierKind::from_real) return x[k];
    const int64_t mirror = op_.length - k;
    if (op_.kind == FourierKind::to_real && (k == 0 || k == mirror)) return x[2 * k];
    if (op_.kind == FourierKind::to_real && k > mirror) return {x[2 * mirror], -x[(2 * mirror) + 1]};
    return {x[2 * k], x[(2 * k) + 1]};
  }

  /// Turns the signal's buffer into the spectrum's.
  void convolve(Transformer& own) const {
    const int64_t n = op_.length;
    const int64_t padded = std::ssize(filter_);
    for (int64_t k = 0; k < n; ++k) own.signal[k] *= chirp_[k];
    std::fill(own.signal.begin() + n, own.signal.end(), Complex());
    own.fft.fwd(own.spectrum.data(), own.signal.data(), padded);
    for (int64_t k = 0; k < padded; ++k) own.spectrum[k] *= filter_[k];
    own.fft.inv(own.signal.data(), own.spectrum.data(), padded);
    for (int64_t k = 0; k < n; ++k) own.spectrum[k] = own.signal[k] * chirp_[k];
  }

  void transform_in_buffers(Transformer& own, const T* x, T* y) const {
    const int64_t n = op_.length;
    for (int64_t k = 0; k < n; ++k) own.signal[k] = term(x, k);
    if (!filter_.empty())
      convolve(own);
    else if (n == 1)  // Eigen does not take this length.
      own.spectrum[0] = own.signal[0];
    else if (op_.is_inverse())
      own.fft.inv(own.spectrum.data(), own.signal.data(), n);
    else
      own.fft.fwd(own.spectrum.data(), own.signal.data(), n);
    if (op_.kind == FourierKind::from_real) clear_real_terms(own.spectrum.data());
    if (op_.kind == FourierKind::to_real)
      std::transform(own.spectrum.begin(), own.spectrum.begin() + n, y, [](Complex z) { return z.real(); });
    else
      std::copy_n(own.spectrum.begin(), op_.output_size() / 2, reinterpret_cast<Complex*>(y));
  }

  Fourier op_;
  int64_t count_;
  /// These are empty unless the transform is a convolution. The filter is held as its spectrum.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Transformer>> idle_;
};

}  // namespace

std::unique_ptr<Kernel> plan_with_eigen(const Fourier& op, const KernelRequest& request) {
  if (request.inputs[0].dtype == DType::float64)
    return std::make_unique<EigenFourierKernel<double>>(op, request);
  return std::make_unique<EigenFourierKernel<float>>(op, request);
}

}  // namespace sluice::detail
