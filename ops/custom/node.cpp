// This file runs users' engine nodes on arrays. A node writes into new host arrays, which are then assigned
// to its targets, so that devices, layouts, versions and failures are handled as for any other write.
#include <sluice/custom.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/scheduler/scheduler.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/custom/guarded.h"

namespace sluice {
namespace detail {
namespace {

bool is_same(const Array& a, const Array& b) {
  return data_of(a).is_indirect() ? &data_of(a) == &data_of(b) : data_of(a).storage == data_of(b).storage;
}

Array plain_on_host(const Array& array, Where where) {
  const Array alias = alias_of(array);
  return in_layout(array.device().is_gpu() ? to_device(alias, cpu(), where) : alias, Layout::row_major,
                   where);
}

}  // namespace

class ArrayNode final : public Node {
 public:
  ArrayNode(std::function<void(const custom::NodeCall&)> work, const custom::NodeOptions& options,
            Where called_at)
      : work_(std::move(work)), title_(options.name.empty() ? "a node" : options.name) {
    where = called_at;
    for (const Array& array : options.reads) add(array, plain_on_host(array, where), false);
    for (const Array& array : options.writes) {
      if (operand_for(array, true) != nullptr) continue;
      add(array, new_array({.shape = array.shape(), .dtype = array.dtype()}, cpu()), true);
    }
  }

  /// Returns each target, paired with the array that holds its new values.
  [[nodiscard]] std::vector<std::pair<Array, Array>> results() const {
    std::vector<std::pair<Array, Array>> pairs;
    for (const Operand& operand : operands_) {
      if (operand.written) pairs.emplace_back(operand.declared, operand.host);
    }
    return pairs;
  }

  void run(Stream* /*stream*/) override {
    for (Operand& operand : operands_) {
      const Operand* old = operand.written ? operand_for(operand.declared, false) : nullptr;
      if (old != nullptr) std::ranges::copy(old->memory(), operand.memory().begin());
    }
    is_checking() ? run_guarded() : work_(custom::NodeCall(*this));
  }

  void discard() noexcept override {
    work_ = nullptr;
    operands_.clear();
  }

  [[nodiscard]] std::string label() const override { return title_; }

  void* find(const Array& array, DType dtype, bool writes) {
    require(array.defined(), "it asks for an undefined Array");
    Operand* operand = operand_for(array, writes);
    require(operand != nullptr, "it {0} a {1} {2} array that is not among its {0}",
            writes ? "writes" : "reads", to_string(array.dtype()), array.shape());
    require(array.dtype() == dtype, "it takes a {} {} array as {}", to_string(array.dtype()), array.shape(),
            to_string(dtype));
    return (operand->guarded ? operand->guarded->contents() : operand->memory()).data();
  }

 private:
  struct Operand {
    Array declared;
    Array host;
    bool written;
    std::optional<Guarded> guarded{};

    [[nodiscard]] std::span<unsigned char> memory() const {
      Block& block = data_of(host).storage->block;
      return {static_cast<unsigned char*>(block.data()), block.bytes()};
    }
  };

  void add(const Array& declared, const Array& host, bool written) {
    Storage& storage = *data_of(host).storage;
    uses.push_back({storage.variable, written ? Access::write : Access::read});
    bytes += storage.charge();
    operands_.push_back({.declared = declared, .host = host, .written = written});
  }

  Operand* operand_for(const Array& array, bool written) {
    const auto found = std::ranges::find_if(operands_, [&](const Operand& each) {
      return each.written == written && is_same(each.declared, array);
    });
    return found == operands_.end() ? nullptr : &*found;
  }

  void run_guarded() {
    for (Operand& operand : operands_) {
      const Array& array = operand.declared;
      operand.guarded.emplace(fmt::format("a {} {} array", to_string(array.dtype()), array.shape()),
                              operand.memory().size(), kPoison);
      std::ranges::copy(operand.memory(), operand.guarded->contents().begin());
    }
    const Declared nothing({});
    work_(custom::NodeCall(*this));
    for (Operand& operand : operands_) {
      if (!operand.guarded) continue;
      operand.guarded->check_bands();
      if (operand.written) {
        std::ranges::copy(operand.guarded->contents(), operand.memory().begin());
      } else {
        operand.guarded->check_unchanged(operand.memory().data());
      }
    }
  }

  std::function<void(const custom::NodeCall&)> work_;
  std::string title_;
  std::vector<Operand> operands_;
};

}  // namespace detail

void* custom::NodeCall::find(const Array& array, DType dtype, bool writes) const {
  return node_->find(array, dtype, writes);
}

void custom::push(std::function<void(const NodeCall&)> work, const NodeOptions& options, Where where) {
  using detail::require;
  detail::checked_call("custom::push", where, [&] {
    require(work != nullptr, "the function to push is empty");
    require(detail::active_recorder() == nullptr, "a node cannot be compiled; write a custom::Operator");
    for (const auto* list : {&options.reads, &options.writes}) {
      for (const Array& array : *list)
        require(array.defined() && !array.is_symbolic(), "needs concrete arrays, but one {}",
                array.defined() ? "is symbolic" : "is undefined");
    }
    auto node = std::make_unique<detail::ArrayNode>(std::move(work), options, where);
    auto results = node->results();
    detail::default_scheduler().push(std::move(node));
    for (auto& [target, values] : results) target.assign(values, where);
  });
}

}  // namespace sluice
