// Implements `Engine`, the public interface of the scheduler.
#include <fmt/format.h>
#include <sluice/engine.h>

#include <optional>
#include <tuple>
#include <utility>

#include "engine/scheduler/scheduler.h"
#include "engine/support/fork.h"

namespace sluice {
namespace {

using detail::Access;
using detail::Node;
using detail::Scheduler;
using detail::Work;

template <typename Function>
struct FunctionNode final : Node {
  void run(detail::Stream* /*stream*/) override {
    std::optional<detail::Declared> declared;
    if (scheduler->checks()) declared.emplace(uses);
    if constexpr (std::is_same_v<Function, Work>) {
      function();
    } else {
      function(Scheduler::hold(*this));
    }
  }
  void discard() noexcept override { function = nullptr; }
  [[nodiscard]] std::string label() const override { return title.empty() ? "a node" : title; }

  Function function;
  std::string title;
};

struct WaitNode final : Node {
  void run(detail::Stream* /*stream*/) override {}
  [[nodiscard]] std::string label() const override { return "wait"; }
};

void add_use(const Scheduler& scheduler, Node& node, detail::VariablePtr state, Access access) {
  if (state == nullptr) throw Error("the variable is undefined; make it with new_variable", node.where);
  if (!scheduler.owns(*state)) throw Error("the variable belongs to another engine", node.where);
  node.uses.push_back({std::move(state), access});
}

template <typename Function>
void push_function(Scheduler& scheduler, Function& function, NodeOptions& options, Where where) {
  if (!function) throw Error("the function to push is empty", where);
  auto node = std::make_unique<FunctionNode<Function>>();
  node->function = std::move(function);
  node->title = std::move(options.name);
  node->is_function = true;
  node->priority = options.priority;
  node->cheap = options.cheap;
  node->bytes = options.bytes;
  node->where = where;
  node->uses.reserve(options.reads.size() + options.writes.size());
  for (const auto& [list, access] :
       {std::pair{&options.reads, Access::read}, {&options.writes, Access::write}}) {
    detail::EngineAccess::take_each(
        *list, [&](detail::VariablePtr state) { add_use(scheduler, *node, std::move(state), access); });
  }
  scheduler.push(std::move(node));
}

}  // namespace

Completion::Completion(Completion&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}

Completion& Completion::operator=(Completion&& other) noexcept {
  Completion taken(std::move(other));
  std::swap(node_, taken.node_);
  return *this;
}

Completion::~Completion() {
  if (node_ == nullptr || detail::is_forked_child()) return;
  fail(std::make_exception_ptr(Error("its Completion was dropped without being used")));
}

void Completion::finish() { fail(nullptr); }

void Completion::fail(const std::exception_ptr& error) {
  if (node_ == nullptr) throw Error("this Completion has been used or moved from");
  detail::refuse_forked_child(node_->where);
  if (error != nullptr) node_->failure = detail::make_failure(*node_, error);
  Node* node = std::exchange(node_, nullptr);
  node->scheduler->let_go(node);
}

Engine::Engine(const EngineOptions& options) : scheduler_(std::make_unique<Scheduler>(options)) {}

Engine::~Engine() {
  // A forked child has none of the threads that the scheduler would wait for.
  if (detail::is_forked_child()) std::ignore = scheduler_.release();
}

Variable Engine::new_variable() { return detail::EngineAccess::wrap(scheduler_->new_variable()); }

void Engine::push(Work work, NodeOptions options, Where where) {
  push_function(*scheduler_, work, options, where);
}

void Engine::push_async(std::function<void(Completion)> start, NodeOptions options, Where where) {
  push_function(*scheduler_, start, options, where);
}

void Engine::wait(const Variable& variable, Where where) {
  WaitNode node;
  node.where = where;
  add_use(*scheduler_, node, detail::EngineAccess::state(variable), Access::read);
  scheduler_->run_here(node);
}

void Engine::wait_all(Where where) { scheduler_->wait_all(where); }

int Engine::threads() const { return scheduler_->threads(); }

}  // namespace sluice
