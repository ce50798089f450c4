#include "graph/parallel/packing.h"

#include <sluice/ops/movement.h>

#include "engine/scheduler/pushing.h"
#include "engine/scheduler/scheduler.h"
#include "ops/comm/flat.h"
#include "ops/core/apply.h"
#include "ops/core/array_data.h"
#include "ops/core/recorder.h"

namespace sluice::detail {
namespace {

bool is_unstarted(const Array& array) {
  const PushBatch* held = PushBatch::current(default_scheduler());
  const ArrayData& data = data_of(array);
  constexpr int kArrayAndKernel = 2;
  return held != nullptr && ArrayAccess::is_only_handle(array) &&
         data.storage.use_count() == kArrayAndKernel && data.type.layout == Layout::row_major &&
         held->writes(*data.storage->variable);
}

void lend(const Array& flat, Range range, const Array& borrower) {
  const StoragePtr& lender = data_of(flat).storage;
  ++data_of(borrower).storage->lazy.writers;  // it changes whenever the buffer does
  data_of(borrower).storage->block.borrow(static_cast<float*>(lender->block.data()) + range.begin, lender);
}

std::vector<Shape> shapes_of(std::span<const Array> arrays) {
  std::vector<Shape> shapes;
  for (const Array& array : arrays) shapes.push_back(array.shape());
  return shapes;
}

}  // namespace

// In a graph, the memory plan avoids the copies that this function avoids for eager arrays.
Array pack(std::vector<Array> arrays) {  // NOLINT(performance-unnecessary-value-param): it counts handles
  const auto op = std::make_shared<const PackFlat>();
  if (recorder_for(arrays) != nullptr) return apply_into(op, arrays, {}, Where::current())[0];

  std::vector<TensorType> types;
  for (const Array& array : arrays) types.push_back(data_of(array).type);
  const std::vector<Range> ranges = flat_ranges(types);
  Array flat = new_array(op->infer(types)[0], types[0].device);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (is_unstarted(arrays[i])) lend(flat, ranges[i], arrays[i]);
  }
  apply_into(op, arrays, {&flat, 1}, Where::current());
  return flat;
}

std::vector<Array> unpack(const Array& flat, std::vector<Shape> shapes) {
  const auto op = std::make_shared<const UnpackFlat>(std::move(shapes));
  std::vector<Array> arrays;
  // The buffer's memory may be allocated here only while no node could be allocating it too.
  const PushBatch* held = PushBatch::current(default_scheduler());
  if (data_of(flat).storage != nullptr && !flat.is_symbolic() && held != nullptr &&
      held->writes(*data_of(flat).storage->variable)) {
    const std::vector<TensorType> types = op->infer({&data_of(flat).type, 1});
    const std::vector<Range> ranges = flat_ranges(types);
    for (std::size_t i = 0; i < types.size(); ++i)
      lend(flat, ranges[i], arrays.emplace_back(new_array(types[i], flat.device())));
  }
  return apply_into(op, {&flat, 1}, arrays, Where::current());
}

void unpack_into(const Array& flat, std::span<const Array> targets) {
  const Array near = to_device(flat, targets[0].device());
  apply_into(std::make_shared<const UnpackFlat>(shapes_of(targets)), {&near, 1}, targets, Where::current());
}

void change_packed(std::span<const Array> arrays, const std::function<Array(const Array&)>& change) {
  constexpr std::int64_t kFloatsAtOnce = std::int64_t{1} << 22U;
  while (!arrays.empty()) {
    std::size_t count = 0;
    for (std::int64_t floats = 0; count < arrays.size() && floats < kFloatsAtOnce;
         floats += arrays[count++].size()) {
      if (arrays[count].device() != arrays[0].device()) break;
    }
    const std::span<const Array> group = arrays.first(count);
    unpack_into(change(pack({group.begin(), group.end()})), group);
    arrays = arrays.subspan(count);
  }
}

}  // namespace sluice::detail
