// A view is the result of `reshape` or of indexing with integers and slices. It names elements of its base,
// so a write through either shows in both. Views are functionalized, in eager code as in a trace: a read
// becomes a slice of the base as it is now, and a write becomes an update of the base. So kernels, the tape
// and the passes never see one.
//
// A reshape of row-major data is direct: it shares its base's storage or symbol. Any other view is indirect.
#pragma once

#include "ops/core/array_data.h"

namespace sluice::detail {

/// Returns a view of all of `x` under another shape, in which one size may be -1.
Array reshape_view(const Array& x, const Shape& shape, Where where);
/// Returns a view of the elements that `slicing` takes from `base`, or of all of them if it is null.
Array indirect_view(const Array& base, std::shared_ptr<const Slicing> slicing, const Shape& shape);
/// Returns the same view, made again from its base as that is now.
Array renew_view(const Array& view);

/// Returns an array that operators can read: it has the view's present values, and a valid edge.
Array read_view(const Array& view);

/// Writes values of the view's shape and type into the base of an indirect view.
void write_view(const Array& view, const Array& values);

/// Stands in for a view as the target of an operator, and then passes the write on to the base.
class ViewWrite {
 public:
  explicit ViewWrite(const Array& view);
  /// It is undefined for an indirect view, so that the operator makes a new array.
  [[nodiscard]] const Array& target() const { return target_; }
  void finish(const Array& result) const;

 private:
  Array view_;
  Array target_;
  TapeEdge edge_before_;
};

/// Returns the array behind any number of views.
const Array& root_of(const Array& array);

/// A gather that has been asked for, but that is not made until its result is used, since it may turn out to
/// be the target of an assignment. It is made before this thread writes into any of its operands.
class PendingRead {
 public:
  virtual ~PendingRead() = default;
  virtual void before_write(const Versions& written) noexcept = 0;
};
void add_pending_read(const std::shared_ptr<PendingRead>& read);
void finish_pending_reads(const Versions& written);

}  // namespace sluice::detail
