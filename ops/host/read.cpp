// This file waits for arrays and copies their values out.
#include <fmt/format.h>
#include <sluice/ops/movement.h>

#include "engine/scheduler/scheduler.h"
#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/core/lazy_copy.h"
#include "ops/core/recorder.h"
#include "ops/movement/loops_cpu.h"

namespace sluice {
namespace {

using detail::data_of;

void check_has_values(const Array& array, Where where) {
  if (!array.defined()) throw Error("the Array is undefined", where);
  if (detail::active_recorder() != nullptr) {
    throw Error("values cannot be read while a graph is being recorded; return the array and read it outside",
                where);
  }
  if (!array.is_symbolic()) return;
  throw Error(
      fmt::format("the array {} is symbolic and has no values; make it a result of its graph", array.shape()),
      where);
}

/// Copies a row-major host array out, on the calling thread, while no write can start.
struct ReadNode final : detail::Node {
  ReadNode(const Array& array, Where called_at) : source(&data_of(array)) {
    uses.push_back({source->storage->variable, detail::Access::read});
    where = called_at;
  }

  void run(detail::Stream* /*stream*/) override {
    if (destination == nullptr || source->type.bytes() == 0) return;
    detail::cast_loop(source->type.dtype, dtype)(source->storage->block.data(), destination, 0,
                                                 source->type.shape.size());
  }
  [[nodiscard]] std::string label() const override { return "read"; }

  const detail::ArrayData* source;
  void* destination = nullptr;
  DType dtype = DType::float32;
};

}  // namespace

void Array::wait(Where where) const {
  check_has_values(*this, where);
  const detail::ArrayData& data = data_->holder();
  const std::shared_ptr<const detail::LazyCopy> copy = detail::pending_copy(*data.storage);
  const Array awaited = detail::ArrayAccess::wrap(
      {.type = data.type, .storage = copy != nullptr ? copy->source : data.storage});
  ReadNode node(awaited, where);
  detail::default_scheduler().run_here(node);
}

std::int64_t Array::readable_size(std::int64_t expected, Where where) const {
  check_has_values(*this, where);
  if (expected < 0 || size() == expected) return size();
  if (expected == 1) throw Error(fmt::format("item: needs one element, but got {}", shape()), where);
  throw Error(fmt::format("copy_to: has room for {} elements, but got {}", expected, shape()), where);
}

void Array::read(void* destination, DType dtype, Where where) const {
  const Array on_host = device().is_gpu() ? to_device(detail::alias_of(*this), cpu(), where) : *this;
  const Array plain = detail::in_layout(on_host, detail::Layout::row_major, where);
  ReadNode node(plain, where);
  node.destination = destination;
  node.dtype = dtype;
  detail::default_scheduler().run_here(node);
}

}  // namespace sluice
