#include "ops/cuda/trial/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <sstream>
#include <unordered_map>

#include "ops/cuda/trial/testbed.h"
#include "ops/kernel/rounding.h"
#include "ops/kernel/tuning.h"

namespace sluice::detail::cuda {
namespace {

/// The names are in the order of `FastPath`.
constexpr std::array<std::string_view, 8> kNames{"cudnn_convolution",
                                                 "cudnn_rnn",
                                                 "cudnn_attention",
                                                 "cublaslt",
                                                 "shuffles",
                                                 "cooperative",
                                                 "cub",
                                                 "nvrtc"};

std::string_view name_of(FastPath path) { return kNames.at(static_cast<std::size_t>(path)); }

constinit std::atomic<std::size_t> failures{0};
constinit std::atomic<bool> trials_are_skipped{false};

/// Caches the trial results that this process has computed or read from disk.
class Verdicts {
 public:
  std::optional<bool> find(const std::string& kernel, const std::string& shapes) {
    const std::scoped_lock lock(mutex_);
    const ByShapes& known = verdicts_[kernel];
    if (const auto found = known.find(shapes); found != known.end()) return found->second;
    const bool is_trusted =
        known.size() >= kShapesForTrust && std::ranges::all_of(known, &ByShapes::value_type::second);
    return is_trusted ? std::optional(true) : std::nullopt;
  }
  void add(const std::string& kernel, const std::string& shapes, bool passed) {
    constexpr std::size_t kMost = 16384;
    const std::scoped_lock lock(mutex_);
    if (++added_ % kMost == 0) verdicts_.clear();
    verdicts_[kernel][shapes] = passed;
  }

 private:
  using ByShapes = std::unordered_map<std::string, bool>;

  std::mutex mutex_;
  std::unordered_map<std::string, ByShapes> verdicts_;
  std::size_t added_ = 0;
};

std::string line_of(const TrialSubject& subject) {
  return subject.shapes.empty() ? subject.kernel : subject.kernel + "; " + subject.shapes;
}

/// Warns once for each path, since a fault that shows at one shape often shows at hundreds.
void report_failure(const TrialSubject& subject, const std::string& reason) {
  static constinit std::array<std::atomic<bool>, kNames.size()> warned{};
  ++failures;
  if (warned.at(static_cast<std::size_t>(subject.path)).exchange(true)) return;
  const std::string line =
      fmt::format("sluice: warning: the fast path {} failed its trial, so a slower one is used: {}: {}\n",
                  name_of(subject.path), line_of(subject), reason);
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

TrialSubject subject_of(const Op& op, const KernelRequest& request, const KernelChoice& choice,
                        const Candidate& candidate) {
  std::vector<std::string> operands;
  for (std::size_t i = 0; i < request.inputs.size() && choice.depends_on_shapes; ++i) {
    const TensorType& input = request.inputs[i];
    operands.push_back(to_string(stored_as({input.shape, input.dtype}, candidate.kernel->input_layout(i))));
    if (const Region* view = request.view(i))
      operands.back() += fmt::format(" by {}", to_string(view->strides));
  }
  return {candidate.path,
          fmt::format("{} in {}, {}", to_string(op), to_string(request.inputs[0].dtype), candidate.variant),
          fmt::to_string(fmt::join(operands, ", "))};
}

/// The reference kernels for matmul and convolution are slow, so they compute only a sample of a large
/// result. The stride shares no factor with any size, so the sample visits every position along every axis.
std::int64_t sample_stride(const Op& op, const KernelRequest& request) {
  constexpr double kMostFlops = 2 * 0x1p29;
  constexpr std::int64_t kFewestSamples = 4096;
  const std::int64_t size = request.outputs[0].shape.size();
  auto stride = static_cast<std::int64_t>(op.flops(request.inputs) / kMostFlops);
  stride = std::max<std::int64_t>(std::min(stride, size / kFewestSamples), 1);
  while (std::gcd(stride, size) != 1) ++stride;
  return stride;
}

/// A single sum can come out near 0 by chance, which would make its rounding error look like a fault. So the
/// errors of small results are pooled over several random inputs.
std::uint64_t rounds_for(const Op& op, const KernelRequest& request) {
  constexpr std::int64_t kEnoughValues = 32;
  constexpr double kSlowFlops = 2 * 0x1p24;
  std::int64_t fewest = kEnoughValues;
  for (const TensorType& output : request.outputs) fewest = std::min(fewest, output.shape.size());
  return std::min<std::int64_t>(kEnoughValues / std::max<std::int64_t>(fewest, 1),
                                op.flops(request.inputs) > kSlowFlops ? 2 : 8);
}

Noise noise_for(const KernelRequest& request, const KernelChoice& choice, std::size_t input,
                std::uint64_t seed) {
  // The second half of a row may be padding.
  const std::int64_t classes = contains(choice.labels, input) ? divide_up(request.inputs[0].shape[-1], 2) : 0;
  if (classes > 0) return {.seed = seed, .low = 0, .high = static_cast<double>(classes), .whole = true};
  return is_floating(request.inputs[input].dtype) ? Noise{seed, choice.lowest_input, choice.highest_input}
                                                  : Noise{seed, -100, 100};
}

/// An input that the kernel reads with strides needs all the elements that they span.
TensorType span_of(const Kernel& kernel, const KernelRequest& request, std::size_t input) {
  const Region* view = contains(kernel.needs().strided_inputs, input) ? request.view(input) : nullptr;
  if (view == nullptr) return request.inputs[input];
  std::int64_t last = 0;
  for (int axis = 0; axis < view->shape.rank(); ++axis) last += (view->shape[axis] - 1) * view->strides[axis];
  return request.inputs[input].with(Shape{last + 1});
}

Mismatch compare_with_plain(const Op& op, const KernelRequest& request, const KernelChoice& choice,
                            const Candidate& candidate) {
  const std::int64_t stride = sample_stride(op, request);
  const std::unique_ptr<Kernel> plain = choice.plain(stride);
  std::vector<Deviation> deviations(request.outputs.size());
  std::uint64_t seed = 0;
  for (std::uint64_t round = rounds_for(op, request); round > 0; --round) {
    Testbed testbed(request.device, Testbed::Overflow::to_host);
    std::vector<Operand> inputs;
    for (std::size_t i = 0; i < request.inputs.size(); ++i)
      inputs.push_back(testbed.filled(span_of(*plain, request, i), noise_for(request, choice, i, ++seed)));
    const std::vector<Operand> references = testbed.run(*plain, inputs, request.outputs);
    const std::vector<Operand> results = testbed.run(*candidate.kernel, inputs, request.outputs);
    for (std::size_t i = 0; i < results.size(); ++i)
      deviations[i] += testbed.compare(results[i], references[i], stride);
  }
  for (std::size_t i = 0; i < deviations.size(); ++i) {
    const DType dtype = request.outputs[i].dtype;
    const double tolerance =
        tolerance_of(dtype, candidate.tf32) * (dtype == DType::float32 ? choice.slack : 1);
    if (Mismatch found = mismatch_in(i, deviations[i].relative(), tolerance)) return found;
  }
  return std::nullopt;
}

}  // namespace

bool is_enabled(FastPath path) {
  const char* setting =
      std::getenv("SLUICE_DISABLE_FAST_PATHS");  // NOLINT(concurrency-mt-unsafe): Sluice sets none
  if (setting == nullptr) return true;
  std::string text = setting;
  for (char& letter : text)
    letter = letter == ',' ? ' ' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  bool enabled = true;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (word != "all" && std::ranges::find(kNames, word) == kNames.end()) {
      throw Error(fmt::format("SLUICE_DISABLE_FAST_PATHS names {:?}, but takes all or any of {}", word,
                              fmt::join(kNames, ", ")));
    }
    enabled = enabled && word != "all" && word != name_of(path);
  }
  return enabled;
}

// Each tolerance is several times the difference between two correct kernels, over sums of a million terms.
// The float32 tolerance still catches a kernel that uses TF32 without being asked to.
double tolerance_of(DType dtype, bool tf32) {
  if (dtype == DType::float32) return tf32 ? 5e-3 : 1e-4;
  if (dtype == DType::float16) return 5e-3;
  if (dtype == DType::bfloat16) return 2e-2;
  return dtype == DType::float64 ? 1e-10 : 0;
}

Mismatch mismatch_in(std::size_t output, double relative_error, double tolerance) {
  if (relative_error <= tolerance) return std::nullopt;
  if (std::isnan(relative_error))
    return fmt::format("result {} has values that are unwritten or not finite", output);
  return fmt::format("result {} has a relative error of {:.2g}, where {} is allowed", output, relative_error,
                     tolerance);
}

bool passes_trial(Device device, const TrialSubject& subject, const std::function<Mismatch()>& trial) {
  static auto* const verdicts = new Verdicts;  // never freed: a static's destructor may call an operator
  if (trials_are_skipped) return true;
  // The software versions are in the cache entry and not in its key, so that an upgrade replaces old entries.
  const auto [model, software] = identify_gpu(device);
  const std::string key = fmt::format("trial of {}; {}; {}", name_of(subject.path), model, line_of(subject));
  const std::string kernel =
      fmt::format("{}; {}; {}; {}", name_of(subject.path), model, software, subject.kernel);
  const std::string passed = "passed with " + software;
  const std::string failed = "failed with " + software + ": ";
  if (const std::optional<bool> known = verdicts->find(kernel, subject.shapes)) return *known;

  std::string verdict = model.empty() ? "" : recall_choice(key).value_or("");
  if (verdict != passed && !verdict.starts_with(failed)) {
    try {
      const Mismatch mismatch = trial();
      verdict = mismatch.has_value() ? failed + *mismatch : passed;
    } catch (const Error& error) {  // the error may not recur, so no verdict is cached
      report_failure(subject, error.what());
      return false;
    }
    if (!model.empty()) remember_choice(key, verdict);
  }
  if (verdict != passed) report_failure(subject, verdict.substr(failed.size()));
  verdicts->add(kernel, subject.shapes, verdict == passed);
  return verdict == passed;
}

bool passes_trial(const Op& op, const KernelRequest& request, const KernelChoice& choice,
                  const Candidate& candidate) {
  return passes_trial(request.device, subject_of(op, request, choice, candidate),
                      [&] { return compare_with_plain(op, request, choice, candidate); });
}

std::unique_ptr<Kernel> choose_kernel(const Op& op, const KernelRequest& request,
                                      const KernelChoice& choice) {
  constexpr int kMostCandidates = 3;
  const bool is_empty = request.inputs[0].shape.size() == 0;  // there is nothing to speed up, or to compare
  for (int tried = 0; tried < kMostCandidates && !is_empty; ++tried) {
    Candidate candidate;
    try {
      candidate = choice.next();
    } catch (const Error&) {
      if (tried == 0) throw;  // a later error only means that the library has no more algorithms
    }
    if (candidate.kernel == nullptr) break;
    if (passes_trial(op, request, choice, candidate)) return std::move(candidate.kernel);
  }
  return choice.plain(1);
}

std::size_t failed_trials() { return failures; }

void skip_trials() { trials_are_skipped = true; }

}  // namespace sluice::detail::cuda
