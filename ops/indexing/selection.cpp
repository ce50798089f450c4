// Indexing with arrays and masks. Each element that is selected gets its offset in the base, so that a read
// or a write costs what it selects, whatever the size of the base.
#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <exception>
#include <mutex>

#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/core/composite.h"
#include "ops/core/tape.h"
#include "ops/core/view.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/subscript.h"

namespace sluice {
namespace detail {
namespace {

using std::int64_t;
using Update = Array& (*)(Array&, const Operand&);

bool is_mask(const ArrayAxis& each) { return each.indices.dtype() == DType::boolean; }

/// Replaces each mask by an array of indices for each of its axes, which waits for it.
std::vector<ArrayAxis> without_masks(std::span<const ArrayAxis> arrays, Device device) {
  std::vector<ArrayAxis> all;
  for (const ArrayAxis& each : arrays) {
    if (!is_mask(each)) {
      all.push_back({astype(to_device(each.indices, device), DType::int64), each.axis, each.users_axis});
      continue;
    }
    require(
        active_recorder() == nullptr,
        "the size of what a mask selects depends on its values, which a graph does not have; use where(), or "
        "assign the same values to all that it selects");
    const std::vector<std::uint8_t> mask = each.indices.to_vector<std::uint8_t>();
    std::vector<int64_t> selected;
    for (int64_t i = 0; i < std::ssize(mask); ++i) {
      if (mask[i] != 0) selected.push_back(i);
    }
    const Region dense(each.indices.shape());
    for (int axis = 0; axis < dense.shape.rank(); ++axis) {
      std::vector<int64_t> along = selected;
      if (dense.shape.rank() > 1) {
        for (int64_t& index : along) index = index / dense.strides[axis] % dense.shape[axis];
      }
      all.push_back({array(along, {std::ssize(along)}, device), each.axis + axis, each.users_axis + axis});
    }
  }
  return all;
}

/// The selected elements, as rows of the base seen as a table.
struct SelectedRows {
  explicit SelectedRows(const Subscript& subscript) {
    const AxisSlices& slicing = *subscript.slicing;
    const Shape& base = subscript.base.shape();
    const Device device = subscript.base.device();
    const std::vector<ArrayAxis> arrays = without_masks(subscript.arrays, device);
    Shape common;
    Slots indexed = 0;
    for (const ArrayAxis& each : arrays) {
      common = broadcast_shapes(common, each.indices.shape());
      if (slicing.axes[each.axis] != AxisSlices::kNewAxis) indexed |= slots(slicing.axes[each.axis]);
    }
    // A row is made of the last axes of the base, as far as they are taken whole.
    int first_in_row = base.rank();
    const Shape dense = Region(base).strides;
    const auto is_whole = [&](int axis) {
      return !contains(indexed, axis) && slicing.region.shape[axis] == base[axis] &&
             slicing.region.strides[axis] == dense[axis];
    };
    while (first_in_row > 0 && is_whole(first_in_row - 1)) --first_in_row;
    const int64_t width = std::max<int64_t>(axes_of(base, first_in_row, base.rank()).size(), 1);

    auto op = std::make_shared<RowIndices>();
    const Shape view = slicing.view_shape();
    const auto stride_of = [&](int axis) {
      return slicing.axes[axis] == AxisSlices::kNewAxis ? 0
                                                        : slicing.region.strides[slicing.axes[axis]] / width;
    };
    Shape before;
    Shape after;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (std::ranges::count(arrays, axis, &ArrayAxis::axis) > 0) continue;
      (axis < subscript.place ? before : after).push_back(view[axis]);
      if (slicing.axes[axis] >= first_in_row) continue;
      Region& side = axis < subscript.place ? op->before : op->after;
      side.shape.push_back(view[axis]);
      side.strides.push_back(stride_of(axis));
    }
    shape = joined(joined(before, common), after);

    const int64_t first_row = slicing.region.offset / width;
    std::vector operands{full({}, static_cast<double>(first_row), {DType::int64, device})};
    for (const ArrayAxis& each : arrays) {
      op->sizes.push_back(view[each.axis]);
      op->strides.push_back(stride_of(each.axis));
      op->users_axes.push_back(each.users_axis);
      operands.push_back(each.indices.shape() == common ? each.indices : broadcast_to(each.indices, common));
    }
    rows = apply_into(op, operands, {}, Where::current())[0];
    gather = {.outer = 1,
              .size = base.size() / width,
              .count = rows.size(),
              .inner = width,
              .per_element = false,
              .wraps = false,
              .is_checked = true};
  }

  [[nodiscard]] Array read(const Array& base) const {
    return apply(Take("index", gather, shape), {base, rows});
  }

  void write(const Array& base, const Array& values) const {
    require(broadcasts_to(values.shape(), shape), "the values {} do not broadcast to the selection {}",
            values.shape(), shape);
    if (shape.size() == 0) return;
    apply_into(Scatter("index_put", gather, false),
               {base, rows, values.shape() == shape ? values : broadcast_to(values, shape)}, {base});
  }

  Shape shape;
  GatherShape gather{};
  Array rows;
};

}  // namespace

class Selection final : public PendingRead {
 public:
  Selection(const Array& x, std::span<const AxisIndex> indices)
      : subscript_(x, indices), where_(indices[0].where) {}

  const Array& values() {
    const std::scoped_lock lock(mutex_);
    if (failure_ != nullptr) std::rethrow_exception(failure_);
    if (values_.defined()) return values_;
    const ScopedTaping as_when_indexed(was_taping_);
    std::optional<RecordingScope> eagerly;
    if (!was_tracing_) eagerly.emplace(nullptr);
    const NoImplicitConversions on_its_device;
    values_ = composed("index", operands(), where_, [&] { return gather(); });
    return values_;
  }

  void before_write(const Versions& written) noexcept override {
    const std::scoped_lock lock(mutex_);
    try {
      const auto is_written = [&](const Array& operand) { return &data_of(operand).versions() == &written; };
      if (!is_target_ && failure_ == nullptr && std::ranges::any_of(operands(), is_written)) values();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  /// With no `update`, the values replace the selected elements.
  void write(const Operand& values, Update update) {
    is_target_ = true;
    std::vector<Array> all = operands();
    const Array* given = ArrayAccess::array(values);
    if (given != nullptr) all.push_back(*given);
    composed("assign", all, ArrayAccess::where(values), [&] {
      const NoImplicitConversions on_its_device;
      const Array& base = subscript_.base;
      if (update != nullptr && given != nullptr) check_parameter_update(base, *given);
      const Array replacement = update == nullptr ? values_for(base, values) : Array();
      const auto updated = [&](Array old) { return update == nullptr ? replacement : update(old, values); };
      const int rank = update == nullptr ? replacement.rank() : given != nullptr ? given->rank() : 0;
      if (const Array mask = mask_over(rank); mask.defined()) {
        Array view = subscript_.view();
        const Array chosen = updated(update == nullptr ? Array() : copy(view));
        require(broadcasts_to(chosen.shape(), view.shape()),
                "the values {} do not broadcast to what the mask selects from {}", chosen.shape(),
                view.shape());
        view.assign(where(mask, chosen, view));
        return;
      }
      const SelectedRows selected(subscript_);
      selected.write(base, updated(update == nullptr ? Array() : selected.read(base)));
    });
  }

 private:
  [[nodiscard]] std::vector<Array> operands() const {
    std::vector all{subscript_.base};
    for (const ArrayAxis& each : subscript_.arrays) all.push_back(each.indices);
    return all;
  }

  [[nodiscard]] Array gather() const {
    const auto decompose = [&] { return SelectedRows(subscript_).read(subscript_.base); };
    const ArrayAxis& first = subscript_.arrays[0];
    if (!records_composites() || subscript_.arrays.size() > 1 || is_mask(first) ||
        first.axis != subscript_.place)
      return decompose();
    return composite("take", {subscript_.view(), first.indices}, {{"axis", first.axis}}, decompose);
  }

  /// Returns the only mask, shaped to broadcast over the view, if values of this rank are the same for all
  /// that it selects. Otherwise returns an undefined array.
  [[nodiscard]] Array mask_over(int rank) const {
    const ArrayAxis& first = subscript_.arrays[0];
    const int after = static_cast<int>(subscript_.slicing->axes.size()) - first.axis - first.indices.rank();
    if (subscript_.arrays.size() > 1 || !is_mask(first) || rank > after) return {};
    Shape shape = first.indices.shape();
    for (int axis = 0; axis < after; ++axis) shape.push_back(1);
    return reshape(to_device(first.indices, subscript_.base.device()), shape);
  }

  const Subscript subscript_;
  const Where where_;
  const bool was_taping_ = is_taping();
  const bool was_tracing_ = active_recorder() != nullptr;
  std::recursive_mutex mutex_;
  bool is_target_ = false;
  Array values_;
  /// What a gather before a write threw. It is thrown again if the values are used.
  std::exception_ptr failure_;
};

}  // namespace detail

ArraySelection::ArraySelection(const Array& x, std::initializer_list<detail::AxisIndex> indices)
    : selection_(detail::composed("index", {x}, indices.begin()->where, [&] {
        return std::make_shared<detail::Selection>(x, std::span(indices.begin(), indices.size()));
      })) {
  detail::add_pending_read(selection_);
}

const Array& ArraySelection::values() const { return selection_->values(); }

// NOLINTNEXTLINE(misc-unconventional-assign-operator)
void ArraySelection::operator=(const Operand& values) && { selection_->write(values, nullptr); }
void ArraySelection::operator+=(const Operand& values) && { selection_->write(values, sluice::operator+=); }
void ArraySelection::operator-=(const Operand& values) && { selection_->write(values, sluice::operator-=); }
void ArraySelection::operator*=(const Operand& values) && { selection_->write(values, sluice::operator*=); }
void ArraySelection::operator/=(const Operand& values) && { selection_->write(values, sluice::operator/=); }

}  // namespace sluice
