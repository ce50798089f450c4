#include "ops/core/view.h"

#include <algorithm>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/primitives.h"
#include "ops/core/tape.h"

// NOLINTBEGIN(misc-no-recursion): a view's base may be a view, but not many times over
namespace sluice::detail {
namespace {

/// There are seldom more than two. The count has no destructor, so it may be read while the thread ends.
thread_local constinit std::size_t pending_count = 0;
struct PendingReads {
  PendingReads() = default;
  PendingReads(const PendingReads&) = delete;
  ~PendingReads() { pending_count = 0; }
  std::vector<std::weak_ptr<PendingRead>> list;
};
thread_local PendingReads pending_reads;

/// Returns the array's own edge, or its twin's in the active trace.
const TapeEdge& edge_of(const Array& array) {
  Recorder* recorder = active_recorder();
  return data_of(recorder != nullptr ? recorder->operand(array) : array).edge;
}

bool has_valid_edge(const Array& array) {
  const View* view = data_of(array).view.get();
  return view == nullptr || (view->base_edge == edge_of(view->base) && has_valid_edge(view->base));
}

Array read_through(const View& view, const Shape& shape) {
  const NoImplicitConversions in_place;
  const Array values = view.slicing != nullptr ? view.slicing->read(view.base) : view.base;
  return apply(Reshape(shape), {values});
}

}  // namespace

Array indirect_view(const Array& base, std::shared_ptr<const Slicing> slicing, const Shape& shape) {
  const RecordingScope scope(recorder_for({&base, 1}));
  auto view = make_recycled<View>(View{base, edge_of(base), std::move(slicing)});
  ArrayData data{.type = data_of(base).type.with(shape)};
  // The read copies nothing. It gives the view an edge, so that `grad` can differentiate by it.
  if (is_taping() && (view->base_edge.node != nullptr || !has_valid_edge(base)))
    data.edge = data_of(read_through(*view, shape)).edge;
  data.view = std::move(view);
  return ArrayAccess::wrap(std::move(data));
}

Array reshape_view(const Array& x, const Shape& shape, Where where) {
  const Reshape op(shape);
  if (!x.defined()) return apply(op, {x}, where);  // which throws
  const ArrayData& data = data_of(x);
  if (data.is_indirect() || (data.type.layout != Layout::row_major && active_recorder() == nullptr)) {
    const Attribution attribution(where);
    const Shape sizes = checked_call(op.name(), where, [&] { return op.infer({&data.type, 1})[0].shape; });
    // A gradient by x must pass through its reshape, so x is then the base.
    if (!data.is_indirect() || data.edge.node != nullptr || data_of(data.view->base).edge.node != nullptr)
      return indirect_view(x, nullptr, sizes);
    return indirect_view(data.view->base, data.view->slicing, sizes);
  }
  Array result = apply(op, {x}, where);
  const Array& base = data.view != nullptr ? data.view->base : x;
  data_of(result).view = make_recycled<View>(View{base, edge_of(base)});
  return result;
}

Array renew_view(const Array& view) {
  const ArrayData& data = data_of(view);
  const Array& base = data.view->base;
  if (!data.is_indirect()) return reshape_view(base, data.type.shape, Where::current());
  return indirect_view(data_of(base).view != nullptr ? renew_view(base) : base, data.view->slicing,
                       data.type.shape);
}

Array read_view(const Array& view) {
  const ArrayData& data = data_of(view);
  if (!data.is_indirect() && !is_taping()) return view;
  // A base whose edge is a gradient barrier keeps that edge when it is written, so the versions count too.
  const bool is_stale = !has_valid_edge(view) || (!data.is_indirect() && data.edge.node != nullptr &&
                                                  data.versions().differentiated > data.edge_version);
  if (!data.is_indirect() && !is_stale) return view;
  const RecordingScope scope(recorder_for({&view, 1}));
  if (is_stale) return read_through(*data.view, data.type.shape);
  const ScopedTaping untaped(false);
  Array values = read_through(*data.view, data.type.shape);
  data_of(values).edge = data.edge;
  data_of(values).edge_version = data_of(values).versions().current;
  return values;
}

void write_view(const Array& view, const Array& values) {
  const NoImplicitConversions in_place;
  const auto& [base, base_edge, slicing] = *data_of(view).view;
  if (slicing != nullptr) return slicing->write(base, values);
  const TensorType& type = data_of(base).type;
  apply_into(Copy(type.shape, type.layout), {apply(Reshape(type.shape), {values})}, {base});
}

ViewWrite::ViewWrite(const Array& view) : view_(view) {
  const ArrayData& data = data_of(view);
  // A compiled call may have left the base in a layout that a reshape cannot alias.
  if (data.is_indirect() || (data.type.layout != Layout::row_major && active_recorder() == nullptr)) return;
  target_ = read_through(*data_of(view).view, view.shape());
  edge_before_ = data_of(target_).edge;
}

void ViewWrite::finish(const Array& result) const {
  if (!target_.defined()) return write_view(view_, result);
  // A taped write through a gradient barrier keeps its edge, but still renews the edge's version.
  const ArrayData& written = data_of(target_);
  if (written.edge == edge_before_ && written.edge_version != written.versions().current) return;
  const Array& base = data_of(view_).view->base;
  Recorder* recorder = active_recorder();
  ArrayData& data =
      data_of(recorder != nullptr && data_of(base).symbol == nullptr ? recorder->capture(base) : base);
  data.edge = data_of(apply(Reshape(data.type.shape), {target_})).edge;
  data.edge_version = data.versions().current;
}

const Array& root_of(const Array& array) {
  const Array* root = &array;
  while (data_of(*root).view != nullptr) root = &data_of(*root).view->base;
  return *root;
}

void add_pending_read(const std::shared_ptr<PendingRead>& read) {
  std::erase_if(pending_reads.list, [](const std::weak_ptr<PendingRead>& each) { return each.expired(); });
  pending_reads.list.push_back(read);
  pending_count = pending_reads.list.size();
}

void finish_pending_reads(const Versions& written) {
  if (pending_count == 0) return;
  std::erase_if(pending_reads.list, [](const std::weak_ptr<PendingRead>& each) { return each.expired(); });
  pending_count = pending_reads.list.size();
  for (const std::weak_ptr<PendingRead>& each : std::vector(pending_reads.list)) {
    if (const std::shared_ptr<PendingRead> read = each.lock()) read->before_write(written);
  }
}

}  // namespace sluice::detail
// NOLINTEND(misc-no-recursion)
