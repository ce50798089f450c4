// The dependency engine runs any C++ work, ordered by what the work reads and writes.
#pragma once

#include <sluice/detail/work.h>
#include <sluice/device.h>
#include <sluice/error.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sluice {

namespace detail {
class Scheduler;
struct EngineAccess;
struct Node;
struct VariableState;
}  // namespace detail

/// Stands for a piece of data that nodes read and write. Copies name the same variable.
class Variable {
 public:
  /// Creates an undefined variable. `Engine::new_variable` makes a usable variable.
  Variable() = default;

 private:
  friend struct detail::EngineAccess;
  std::shared_ptr<detail::VariableState> state_;
};

/// Lists variables, written `{a, b}` or made from a vector. A short list needs no heap allocation.
class VariableList {
  // NOLINTBEGIN(google-explicit-constructor)
  struct Item {
    Item(const Variable& named) : variable(&named) {}
    const Variable* variable;
  };

 public:
  VariableList() = default;
  VariableList(std::initializer_list<Item> items) {
    for (const Item item : items) push_back(*item.variable);
  }
  VariableList(std::vector<Variable> variables) : rest_(std::move(variables)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Appends a variable.
  void push_back(Variable variable) {
    if (count_ < first_.size() && rest_.empty()) {
      first_[count_++] = std::move(variable);
    } else {
      rest_.push_back(std::move(variable));
    }
  }
  /// Returns the number of variables.
  [[nodiscard]] std::size_t size() const { return count_ + rest_.size(); }

 private:
  friend struct detail::EngineAccess;
  std::array<Variable, 3> first_{};
  std::size_t count_ = 0;
  std::vector<Variable> rest_;
};

struct EngineOptions {
  /// Sets the number of worker threads; 0 means one for each core that this process may use.
  int threads = 0;
  /// Runs one node at a time, in push order, and finishes it before `push` returns.
  bool serial = false;
  /// `push` waits while this many nodes are unfinished...
  std::size_t max_pending_nodes = 4096;
  /// ...or while the `bytes` of the unfinished nodes add up to this limit.
  std::size_t max_pending_bytes = std::size_t{256} << 20U;
  /// Turns on the checking mode, which is slow. Nodes are held back until a thread waits, and then run one at
  /// a time in a legal order that this seed chooses. A node fails if it calls an operator on an array that it
  /// has not declared. In the default engine, the mode also poisons fresh and freed memory, and checks which
  /// memory custom kernels touch.
  ///
  /// A single-threaded CPU program repeats its order with the seed, unless it pauses for 0.2 s. A custom CPU
  /// kernel runs two or three times, on copies between guard bands. That finds a write to an input or outside
  /// an array, an output that is left unwritten or depends on more than the inputs, and a wrong `in_place`. A
  /// `custom::push` node runs once on such copies. The memory of a CUDA kernel is not watched.
  std::optional<std::uint64_t> check_seed{};
  /// If no node finishes for this many seconds during a wait, the engine prints which node waits for which to
  /// standard error, and goes on waiting. 0 turns the report off.
  double stall_seconds = 120;
};

struct NodeOptions {
  VariableList reads{};
  /// The node overwrites these variables completely. A variable that is also in `reads` is updated in place.
  VariableList writes{};
  /// The name appears in errors and profiles.
  std::string name{};
  /// Of the nodes that are ready, the highest priority runs first, then the earliest pushed.
  int priority = 0;
  /// Runs the node on the calling thread if it is ready at once. This suits work cheaper than a hand-off.
  bool cheap = false;
  /// Gives the memory that the node holds until it finishes; see `EngineOptions::max_pending_bytes`.
  std::size_t bytes = 0;
};

/// Ends a node that was pushed with `Engine::push_async`. Any thread may use it, and a second use throws.
/// Dropping it unused fails the node.
class Completion {
 public:
  Completion(Completion&& other) noexcept;
  Completion& operator=(Completion&& other) noexcept;
  ~Completion();

  /// Ends the node successfully.
  void finish();
  /// Fails the node as if it had thrown `error`.
  void fail(const std::exception_ptr& error);

 private:
  friend class detail::Scheduler;
  explicit Completion(detail::Node* node) : node_(node) {}
  detail::Node* node_;
};

/// Runs nodes concurrently, with the same result as running them in push order: readers of a variable run
/// together, and a writer runs alone. Any thread may call any method, but a wait inside a node throws.
///
/// A node that throws spoils (invalidates) the variables that it writes until they are completely
/// overwritten. Nodes that read a spoiled variable are skipped and spoil what they overwrite in turn, but
/// what they would have updated in place keeps its value.
class Engine {
 public:
  /// Throws if an option is out of range.
  explicit Engine(const EngineOptions& options = {});
  /// Finishes the work that is still queued.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Returns a variable that no node has used yet.
  Variable new_variable();

  /// Queues `work`, a movable callable with no arguments. A later wait throws its failure; `push` itself
  /// throws only if `work` is empty or a variable does not belong to this engine.
  void push(detail::Work work, NodeOptions options = {}, Where where = Where::current());
  /// Queues work that goes on after `start` returns, without holding a worker, until its
  /// `Completion` is used.
  void push_async(std::function<void(Completion)> start, NodeOptions options = {},
                  Where where = Where::current());

  /// Waits for the writes of `variable` pushed so far. Throws if the variable is spoiled. Also throws, once,
  /// if a failure caused an update that the variable depends on to be skipped.
  void wait(const Variable& variable, Where where = Where::current());
  /// Waits for every node pushed so far, then throws the first failure that no wait has reported.
  /// A rank of `parallel::launch` waits only for its own nodes.
  void wait_all(Where where = Where::current());

  /// Returns the number of worker threads.
  [[nodiscard]] int threads() const;

 private:
  friend struct detail::EngineAccess;
  std::unique_ptr<detail::Scheduler> scheduler_;
};

/// Returns the engine that runs array operators. It starts at first use, and finishes its queue when the
/// program exits. It then prints any failure that no wait has reported. In a child process that is forked
/// after it has started, using it is an error.
Engine& default_engine();
/// Sets the options of the default engine. Throws if it has started.
void configure_default_engine(const EngineOptions& options);
/// Calls `default_engine().wait_all()`.
void wait_all(Where where = Where::current());

}  // namespace sluice
