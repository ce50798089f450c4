#include <pthread.h>
#include <sluice/autograd.h>
#include <sluice/io/checkpoint.h>
#include <sluice/ops/indexing.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <set>
#include <utility>

#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "graph/optim/optimizer.h"
#include "io/checkpoint/format.h"
#include "io/checkpoint/items.h"
#include "io/checkpoint/matching.h"
#include "io/file.h"
#include "ops/core/checks.h"
#include "ops/core/recorder.h"

namespace sluice::io {
namespace {

namespace fs = std::filesystem;
using detail::Item;
using detail::require;

std::string name_for_ranks(const std::string& name) { return std::string(detail::kRanksPrefix) + name; }

std::string count_of(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Returns an alias of the array that does not track gradients, so that it may be overwritten.
Array with_values(const std::string& name, const Array& array) {
  require(array.defined() && !array.is_symbolic(), "{:?} is not an array with values", name);
  return detail::alias_of(array);
}

/// Queues a copy to the host, which the engine orders before any later write to the array.
Array copy_on_host(const Array& array) {
  const Array value = detail::alias_of(array);
  return value.device() == cpu() ? copy(value) : to_device(value, cpu());
}

/// Blocks SIGXFSZ, so that a file size limit fails this thread's write instead of killing the process.
void block_file_size_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

/// Looks up the saved values of one rank's items in a checkpoint. It changes nothing until `apply`.
class RestorePlan {
 public:
  RestorePlan(const detail::CheckpointContents& read, int rank)
      : ranks_(read.ranks), row_(rank % read.ranks) {
    for (const auto& [name, value] : read.file.arrays) {
      if (name.starts_with(detail::kStatePrefix)) unused_.emplace(name, value);
    }
  }

  void find(const Item& item) {
    const Array first = take_out(item.name);
    if (!first.defined() || !fits(first, item)) {
      take_out(name_for_ranks(item.name));
      lacking_.push_back(fmt::format("{:?} of the shape {}", item.name, item.value.shape()));
    } else if (item.kind != Item::Kind::own || ranks_ == 1) {
      found_.emplace_back(item, first);
    } else {
      find_row(item);
    }
  }

  /// Looks up this rank's row of an item that is saved per rank.
  void find_row(const Item& item) {
    if (ranks_ == 1 || item.value.size() == 0) return;
    const std::string name = name_for_ranks(item.name);
    const Shape shape{ranks_, item.value.size()};
    const Array rows = take_out(name);
    if (rows.defined() && rows.shape() == shape && rows.dtype() == item.value.dtype()) {
      found_.emplace_back(item, reshape(take(rows, row_), item.value.shape()));
    } else {
      lacking_.push_back(fmt::format("{:?} {}", name, shape));
    }
  }

  /// These return a message for the report, or an empty string if there is nothing to report.
  [[nodiscard]] std::string lacking() const {
    if (lacking_.empty()) return "";
    return fmt::format("the file lacks {} of this run's state, such as {}",
                       count_of(lacking_.size(), "array"), lacking_.front());
  }
  [[nodiscard]] std::string unused() const {
    if (unused_.empty()) return "";
    return fmt::format("this run has no use for {} of the file's state, such as {:?}",
                       count_of(unused_.size(), "array"), unused_.begin()->first);
  }

  void apply() {
    for (auto& [item, saved] : found_) {
      if (item.put) {
        item.put(saved);
      } else {
        item.value.assign(saved);
      }
    }
  }

 private:
  static bool fits(const Array& saved, const Item& item) {
    return saved.dtype() == item.value.dtype() &&
           (item.kind == Item::Kind::text || saved.shape() == item.value.shape());
  }

  Array take_out(const std::string& name) {
    const auto node = unused_.extract(name);
    return node.empty() ? Array() : node.mapped();
  }

  int ranks_;
  int row_;
  std::map<std::string, Array> unused_;
  std::vector<std::pair<Item, Array>> found_;
  std::vector<std::string> lacking_;
};

}  // namespace

class Checkpointer::State {
 public:
  State(nn::Module& model, parallel::Communicator world) : model_(model), world_(std::move(world)) {}

  template <typename Tracked>
  void track(const std::string& name, const Tracked& tracked, Where where) {
    detail::checked_call("track", where, [&] {
      require(!name.empty() && name.find('/') == std::string::npos,
              "a name must not be empty or hold a slash, but got {:?}", name);
      if constexpr (std::is_same_v<Tracked, optim::Optimizer>) {
        const detail::OptimizerState& state = detail::OptimizerAccess::state(tracked);
        require(!state.slots()[0].piece || state.ranks == world_.size(),
                "the optimiser is sharded over {} ranks, so the checkpointer needs their Communicator",
                state.ranks);
      }
      require(names_.insert(name).second, "{:?} is tracked already", name);
    });
    if constexpr (std::is_same_v<Tracked, Array*>) {
      sources_.emplace_back([name, tracked] { return detail::items_of(name, with_values(name, *tracked)); });
    } else {
      sources_.emplace_back([name, tracked] { return detail::items_of(name, tracked); });
    }
    if constexpr (std::is_same_v<Tracked, optim::Optimizer>) optimizers_.push_back(tracked);
  }

  void save(const fs::path& path, std::map<std::string, std::string> metadata) {
    tell_shared_steps(&detail::SharedStep::fetch_state);
    std::vector<Item> items = buffers();
    for (const nn::Parameter& each : model_.parameters())
      items.push_back({.name = each.name, .value = each.value, .kind = Item::Kind::common});
    std::ranges::move(state(), std::back_inserter(items));

    // The collectives come before anything that only rank 0 could throw.
    ArrayFile file{.arrays = rows_of_ranks(items), .metadata = std::move(metadata)};
    if (world_.rank() != 0) return;
    wait();
    if (path.extension() != ".safetensors")
      detail::throw_file_error(path, "a checkpoint's name must end in .safetensors");
    for (const Item& item : items)
      file.arrays.push_back({.name = item.name, .value = copy_on_host(item.value)});
    writing_ =
        std::async(std::launch::async, [path, copied = std::move(file), ranks = world_.size()]() mutable {
          block_file_size_signal();
          // Another rank may be waiting for this one, which may be waiting for the file.
          const detail::OwnBacklog apart(detail::default_scheduler());
          detail::write_checkpoint(path, std::move(copied), ranks);
          return path;
        });
  }

  [[nodiscard]] bool saving() const {
    return writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }

  void wait() try {
    if (writing_.valid()) last_whole_ = writing_.get();
  } catch (const std::exception& error) {
    throw Error(fmt::format(
        "the checkpoint was not saved: {}{}", error.what(),
        last_whole_.empty() ? "" : fmt::format("; the last one, {}, is whole", last_whole_.string())));
  }

  RestoreReport restore(const fs::path& path, const RestoreOptions& options, Where where) {
    if (writing_.valid()) writing_.wait();
    const detail::CheckpointContents read = detail::read_checkpoint(path, world_, where);
    RestoreReport report{.metadata = read.file.metadata};
    try {
      report.differences = put_back(read, options);
    } catch (const Error& error) {
      detail::throw_file_error(read.path, error.what());
    }
    tell_shared_steps(&detail::SharedStep::publish_state);
    if (read.ranks > 0) last_whole_ = read.path;
    return report;
  }

 private:
  [[nodiscard]] std::vector<Item> buffers() const {
    std::vector<Item> items;
    for (const nn::Buffer& each : model_.buffers()) items.push_back({.name = each.name, .value = each.value});
    return items;
  }

  /// Returns all the state except the model's weights.
  [[nodiscard]] std::vector<Item> state() const {
    std::vector<Item> items;
    for (const auto& source : sources_) std::ranges::move(source(), std::back_inserter(items));
    return items;
  }

  void tell_shared_steps(void (detail::SharedStep::*call)(const detail::OptimizerState&) const) const {
    for (const optim::Optimizer& optimizer : optimizers_) {
      const detail::OptimizerState& each = detail::OptimizerAccess::state(optimizer);
      if (each.shared != nullptr) std::invoke(call, *each.shared, each);
    }
  }

  [[nodiscard]] std::vector<NamedArray> rows_of_ranks(const std::vector<Item>& items) const {
    std::vector<NamedArray> gathered;
    for (const Item& item : items) {
      if (world_.size() == 1 || item.kind != Item::Kind::own || item.value.size() == 0) continue;
      const Array row = reshape(copy_on_host(item.value), {1, item.value.size()});
      gathered.push_back({.name = name_for_ranks(item.name), .value = parallel::all_gather(row, world_)});
    }
    return gathered;
  }

  /// Restores the state, and returns the report's `differences`.
  std::vector<std::string> put_back(const detail::CheckpointContents& read, const RestoreOptions& options) {
    detail::WeightPlan weights(model_, read.file, {});
    if (read.ranks == 0) {
      require(!options.strict, "it holds weights, but is no checkpoint; load_weights reads it");
      weights.apply();
      return {"the file holds only weights, so all other state starts afresh"};
    }
    RestorePlan rest(read, world_.rank());
    for (const Item& item : buffers()) rest.find_row(item);
    for (const Item& item : state()) rest.find(item);
    require(!options.strict || rest.lacking().empty(), "{}", rest.lacking());
    weights.apply();
    rest.apply();

    std::vector<std::string> differences{rest.lacking(), rest.unused()};
    std::erase(differences, "");
    if (read.ranks != world_.size()) {
      differences.insert(differences.begin(), fmt::format("it was saved by {}, but this run has {}",
                                                          count_of(read.ranks, "rank"), world_.size()));
    }
    return differences;
  }

  nn::Module& model_;
  parallel::Communicator world_;
  std::set<std::string> names_;
  std::vector<std::function<std::vector<Item>()>> sources_{detail::random_items};
  std::vector<optim::Optimizer> optimizers_;
  /// The pending save yields the path that it wrote.
  std::future<fs::path> writing_;
  fs::path last_whole_;
};

Checkpointer::Checkpointer(nn::Module& model, const parallel::Communicator& world)
    : state_(std::make_unique<State>(model, world)) {}

Checkpointer::~Checkpointer() {
  try {
    state_->wait();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sluice: %s\n", error.what());
  }
}

void Checkpointer::track(const std::string& name, const optim::Optimizer& optimizer, Where where) {
  state_->track(name, optimizer, where);
}

void Checkpointer::track(const std::string& name, const optim::MovingAverage& average, Where where) {
  state_->track(name, average, where);
}

void Checkpointer::track(const std::string& name, Array& array, Where where) {
  detail::checked_call("track", where, [&] { with_values(name, array); });
  state_->track(name, &array, where);
}

void Checkpointer::track(const std::string& name, const metrics::Metric& metric, Where where) {
  state_->track(name, metric, where);
}

void Checkpointer::track(const std::string& name, const nn::Module& module, Where where) {
  state_->track(name, &module, where);
}

void Checkpointer::track(const std::string& name, std::int64_t& number, Where where) {
  state_->track(name, &number, where);
}

void Checkpointer::track(const std::string& name, double& number, Where where) {
  state_->track(name, &number, where);
}

void Checkpointer::track(const std::string& name, std::string& text, Where where) {
  state_->track(name, &text, where);
}

void Checkpointer::save(const fs::path& path, std::map<std::string, std::string> metadata, Where where) {
  if (detail::active_recorder() != nullptr) throw Error("save: call it outside the compiled function", where);
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  const NoGrad constant;
  state_->save(path, std::move(metadata));
}

bool Checkpointer::saving() const { return state_->saving(); }

void Checkpointer::wait() { state_->wait(); }

RestoreReport Checkpointer::restore(const fs::path& path, const RestoreOptions& options, Where where) {
  if (detail::active_recorder() != nullptr)
    throw Error("restore: call it outside the compiled function", where);
  const detail::Attribution attribution(where);
  const detail::NoImplicitConversions placed;
  const NoGrad constant;
  return state_->restore(path, options, where);
}

}  // namespace sluice::io
