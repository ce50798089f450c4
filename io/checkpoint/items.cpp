#include "io/checkpoint/items.h"

#include <fmt/format.h>
#include <sluice/ops/creation.h>
#include <sluice/ops/random.h>

#include <array>
#include <map>

#include "graph/optim/moving_average.h"
#include "graph/optim/optimizer.h"
#include "io/checkpoint/format.h"
#include "ops/core/checks.h"
#include "ops/random/random.h"

namespace sluice::detail {

struct MetricAccess {
  static std::vector<nn::Buffer> sums(const metrics::Metric& metric) {
    return {{.name = "total", .value = metric.total_.rounded},
            {.name = "total_dropped", .value = metric.total_.dropped},
            {.name = "count", .value = metric.count_.rounded},
            {.name = "count_dropped", .value = metric.count_.dropped}};
  }
};

namespace {

std::string value_name(const std::string& name) { return fmt::format("{}value/{}", kStatePrefix, name); }

template <typename Number>
Array scalar(Number number) {
  return array(std::span<const Number>(&number, 1), {}, cpu());
}

template <typename Number>
Item number_item(const std::string& name, Number* number) {
  return {.name = value_name(name), .value = scalar(*number), .put = [number](const Array& saved) {
            *number = saved.item<Number>();
          }};
}

/// Gives items distinct names under a prefix, as parameters of two modules may have the same name.
class ItemNames {
 public:
  explicit ItemNames(std::string prefix) : prefix_(std::move(prefix)) {}

  std::string operator()(const std::string& part) {
    const int use = ++uses_[part];
    return prefix_ + part + (use == 1 ? "" : fmt::format("#{}", use));
  }

 private:
  std::string prefix_;
  std::map<std::string, int> uses_;
};

}  // namespace

std::vector<Item> items_of(const std::string& name, const optim::Optimizer& optimizer) {
  OptimizerState& state = OptimizerAccess::state(optimizer);
  const std::string prefix = fmt::format("{}optimizer/{}/", kStatePrefix, name);
  std::vector<Item> items{{.name = prefix + "learning_rate",
                           .value = scalar(state.rate()),
                           .kind = Item::Kind::common,
                           .put = [&state](const Array& saved) { state.set_rate(saved.item<double>()); }}};
  ItemNames name_of(prefix);
  for (const auto& [part, value, put] : state.common_state())
    items.push_back({.name = name_of(part), .value = value, .kind = Item::Kind::common, .put = put});
  for (const auto& [part, value, put] : state.own_state())
    items.push_back({.name = name_of(part), .value = value, .put = put});
  return items;
}

std::vector<Item> items_of(const std::string& name, const optim::MovingAverage& average) {
  const MovingAverageState& state = MovingAverageAccess::state(average);
  require(
      !state.is_in_use,
      "the model holds the moving average {:?}, and not the weights that it trains; end the scope of use() "
      "first, or call save_weights",
      name);
  ItemNames name_of(fmt::format("{}average/{}/", kStatePrefix, name));
  std::vector<Item> items{{.name = name_of("updates"), .value = state.updates, .kind = Item::Kind::common}};
  for (const MovingAverageState::Entry& entry : state.entries) {
    items.push_back({.name = name_of("mean/" + entry.name),
                     .value = entry.average,
                     .kind = entry.is_buffer ? Item::Kind::own : Item::Kind::common});
  }
  return items;
}

std::vector<Item> items_of(const std::string& name, const Array& array) {
  return {{.name = value_name(name), .value = array}};
}

std::vector<Item> items_of(const std::string& name, const metrics::Metric& metric) {
  std::vector<Item> items;
  for (const auto& [part, value] : MetricAccess::sums(metric))
    items.push_back({.name = fmt::format("{}metric/{}/{}", kStatePrefix, name, part), .value = value});
  return items;
}

std::vector<Item> items_of(const std::string& name, const nn::Module* module) {
  const std::string prefix = fmt::format("{}module/{}/", kStatePrefix, name);
  std::vector<Item> items;
  for (const nn::Parameter& each : module->parameters())
    items.push_back({.name = prefix + each.name, .value = each.value, .kind = Item::Kind::common});
  for (const nn::Buffer& each : module->buffers())
    items.push_back({.name = prefix + each.name, .value = each.value});
  return items;
}

std::vector<Item> items_of(const std::string& name, std::int64_t* number) {
  return {number_item(name, number)};
}

std::vector<Item> items_of(const std::string& name, double* number) { return {number_item(name, number)}; }

std::vector<Item> items_of(const std::string& name, std::string* text) {
  const std::span bytes(reinterpret_cast<const std::uint8_t*>(text->data()), text->size());
  const auto put = [text](const Array& saved) {
    const std::vector<std::uint8_t> read = saved.to_vector<std::uint8_t>();
    text->assign(read.begin(), read.end());
  };
  return {{.name = value_name(name),
           .value = array(bytes, {std::ssize(bytes)}, cpu()),
           .kind = Item::Kind::text,
           .put = put}};
}

std::vector<Item> random_items() {
  const RandomSequence sequence = current_random_sequence();
  const std::array<std::int64_t, 2> place{static_cast<std::int64_t>(sequence.seed), sequence.draws};
  const auto put = [](const Array& saved) {
    const std::vector<std::int64_t> read = saved.to_vector<std::int64_t>();
    seed(static_cast<std::uint64_t>(read[0]));
    reserve_draws(read[1], cpu(), Where::current());
  };
  return {{.name = fmt::format("{}random", kStatePrefix), .value = array(place, {2}, cpu()), .put = put}};
}

}  // namespace sluice::detail
