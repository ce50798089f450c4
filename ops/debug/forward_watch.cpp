// This file watches one public call for NaNs. Only the results that outlive the call count, since a function
// such as `attention` may make a NaN on its way and then mask it.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/core/checks.h"
#include "ops/core/primitives.h"
#include "ops/creation/fill.h"
#include "ops/debug/findings.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/indexing.h"
#include "ops/movement/regions.h"

namespace sluice::detail {
namespace {

/// Returns whether the operator passes on values that were made elsewhere. Data with missing values goes
/// through these on its way to being masked.
bool only_copies(const Op& op) {
  const std::type_info& type = typeid(op);
  if (type == typeid(Scatter)) return !static_cast<const Scatter&>(op).adds;
  return type == typeid(Reshape) || type == typeid(Copy) || type == typeid(Transfer) ||
         type == typeid(Cast) || type == typeid(Extract) || type == typeid(Assemble) ||
         type == typeid(Take) || type == typeid(Select) || type == typeid(Fill) || op.traits().communicates;
}

class ForwardWatch final : public NanWatch {
 public:
  ForwardWatch(std::string_view name, const Where& where)
      : NanWatch(std::make_shared<const std::string>(name)), where_(where) {}

  void before(const Op& op, std::span<const Array> inputs) override {
    if (active_recorder() != recorder_ || only_copies(op)) return;
    const Unwatched unwatched(where_);
    for (const Array& input : inputs) {
      if (!is_floating(input.dtype()) || is_computed(input) || !inspected_.insert(key_of(input)).second)
        continue;
      // The test comes first, as the operator may overwrite its operand.
      operands_.push_back({.array = alias_of(input),
                           .is_parameter = data_of(input).is_parameter,
                           .holds = NonFinite({&input, 1})});
    }
  }

  void after(const Op& op, std::span<const Array> inputs, std::span<const Array> outputs) override {
    if (active_recorder() != recorder_) return;
    if (only_copies(op) && std::ranges::none_of(inputs, [&](const Array& x) { return is_computed(x); }))
      return;
    for (const Array& output : outputs) {
      if (!is_floating(output.dtype())) continue;
      computed_.try_emplace(key_of(output), alias_of(output));
      if (listed_.insert(&data_of(output)).second) outputs_.push_back(output);
    }
  }

  void finish() override {
    const Unwatched unwatched(where_);
    // The latest go first, since a view that nobody else holds must not keep its base alive.
    NonFinite results;
    for (; !outputs_.empty(); outputs_.pop_back()) {
      if (!ArrayAccess::is_only_handle(outputs_.back())) results.add({&outputs_.back(), 1});
    }
    if (!results.nan.defined()) return;

    Findings findings;
    const auto report = [&](const std::string& text) {
      return findings.report(Error(text, where_).what(), results.nan.device());
    };
    Array finding = report(*name() + " made a NaN");
    const Array from_infinity = report(*name() + " made a NaN, and one of its operands has an infinity");
    for (const Inspected& each : operands_) finding = finding_if(each.holds.infinity, from_infinity, finding);
    for (const Inspected& each : operands_) {
      const std::string text = fmt::format(
          "{} was given a NaN in its {} {} operand, which {}", *name(), to_string(each.array.dtype()),
          each.array.shape(),
          each.is_parameter ? "is a parameter" : "came in with the data, as no watched operator made it");
      finding = finding_if(each.holds.nan, report(text), finding);
    }
    findings.raise(finding_if(results.nan, finding));
    findings.finish();
  }

 private:
  /// Is an operand that the call did not compute itself.
  struct Inspected {
    Array array;
    bool is_parameter;
    NonFinite holds;
  };

  static const Versions* key_of(const Array& array) { return &data_of(array).versions(); }
  [[nodiscard]] bool is_computed(const Array& array) const { return computed_.contains(key_of(array)); }

  Where where_;
  const Recorder* recorder_ = active_recorder();
  std::vector<Inspected> operands_;
  std::unordered_set<const Versions*> inspected_;
  /// The aliases keep the keys from being reused.
  std::unordered_map<const Versions*, Array> computed_;
  std::vector<Array> outputs_;
  std::unordered_set<const ArrayData*> listed_;
};

}  // namespace

std::unique_ptr<NanWatch> watch_call(std::string_view name, const Where& where) {
  if (NanWatch::is_active() || call_settings().is_internal || !can_watch_for_nans()) return nullptr;
  return std::make_unique<ForwardWatch>(name, attributed(where));
}

}  // namespace sluice::detail
