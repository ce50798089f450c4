// Compression and dist_async delay gradients, and must still learn. The oracle is training with plain sums.
#include <sluice/sluice.h>

#include "tests/parallel/jobs.h"

namespace sluice::testing::learning_test {
namespace {

using parallel::DistributeOptions;
using parallel::StoreType;
using Code = parallel::Compression::Type;

struct Setting {
  double rate;
  double momentum;
  int batch;
  /// Multiplies the loss and divides the rate, which changes nothing but the gradients' size.
  double unit = 1;
};

/// The inputs share an offset, as pixels do. That makes one direction steep, where a delay causes
/// oscillation.
double accuracy_after(const Setting& setting, const DistributeOptions& options, const Communicator& world) {
  constexpr int kFeatures = 32;
  static constexpr int kClasses = 4;
  seed(3);
  nn::Sequential model(nn::Linear(kFeatures, 32), nn::Tanh(), nn::Linear(32, kClasses));
  optim::Sgd sgd(model.parameters(),
                 {.learning_rate = setting.rate / setting.unit, .momentum = setting.momentum});
  distribute(model, sgd, world, options);
  const auto labels_of = [](const Array& x) { return argmax(slice(x, 1, {0, kClasses}), 1); };
  const auto step =
      compile([&](const Array& x) { sgd.minimize(cross_entropy(model(x), labels_of(x)) * setting.unit); });
  for (int number = 0; number < 120; ++number) {
    if (number == 100) sgd.set_learning_rate(sgd.learning_rate() / 10);
    step(randn({setting.batch, kFeatures}) + 1);
    // Or a worker might finish before another starts.
    if (options.store == StoreType::dist_async && number % 4 == 3) barrier(world);
  }
  const Array x = randn({2000, kFeatures}) + 1;
  return mean(astype(argmax(model(x), 1) == labels_of(x), DType::float32)).item<float>();
}

TEST_CASE("with no other setting, compression and dist_async reach the accuracy of plain sums", "[ranks]") {
  if (on_simulated_gpu()) SKIP("it takes too many steps for the simulator");
  for (const Job& job : jobs()) {
    if (job.workers > 1 && job.servers == 0) continue;  // ranks of one process sum the same codes, sooner
    const StoreType store = job.servers > 0 ? StoreType::dist_async : StoreType::device;
    const std::vector<DistributeOptions> all{
        {},
        {.store = store, .compression = {Code::two_bit}},
        {.store = store, .compression = {job.servers > 0 ? Code::none : Code::one_bit}}};
    for (const Setting& setting : {Setting{0.1, 0.9, 64, 1e4}, Setting{0.4, 0.5, 32, 1e-4}}) {
      const auto results = on_ranks(job, [&](const Communicator& world) {
        std::vector<double> accuracies;
        for (const DistributeOptions& options : all)
          accuracies.push_back(accuracy_after(setting, options, world));
        return accuracies;
      });
      for (const auto& [rank, accuracies] : results) {
        CAPTURE(job.name(), setting.momentum, rank, accuracies);
        CHECK(accuracies[0] > 0.85);
        CHECK(std::ranges::min(accuracies) > accuracies[0] - 0.05);
      }
    }
  }
}

}  // namespace
}  // namespace sluice::testing::learning_test
