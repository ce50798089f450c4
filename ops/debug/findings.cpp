#include "ops/debug/findings.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/elementwise.h>
#include <sluice/ops/movement.h>
#include <sluice/ops/reduction.h>

#include <utility>

#include "engine/scheduler/parallel.h"

namespace sluice::detail {
namespace {

// Texts are counted from 1. A finding is its report's number times `kReportUnit`, plus its cause's number, so
// the earlier of two is the smaller.
constexpr std::int64_t kReportUnit = std::int64_t{1} << 25;
constexpr std::int64_t kNothingFound = kReportUnit * kReportUnit;

Array finding_of(std::int64_t number, Device device) {
  return full({}, static_cast<double>(number), {DType::int64, device});
}

}  // namespace

bool can_watch_for_nans() {
  const Recorder* recorder = active_recorder();
  return detects_nans() && (recorder == nullptr || recorder->reports_nans) && !thread_role().in_node;
}

void NonFinite::add(std::span<const Array> arrays) {
  const auto include = [](Array& flag, const Array& elements) {
    flag = flag.defined() ? flag | to_device(any(elements), flag.device()) : any(elements);
  };
  for (const Array& array : arrays) {
    if (!array.defined() || !is_floating(array.dtype()) || array.size() == 0) continue;
    include(nan, isnan(array));
    include(infinity, isinf(array));
  }
}

Array finding_if(const Array& flag, const Array& finding, const Array& otherwise) {
  if (!flag.defined() || (!finding.defined() && !otherwise.defined())) return otherwise;
  const auto near = [&](const Array& given) {
    return given.defined() ? to_device(given, flag.device()) : finding_of(kNothingFound, flag.device());
  };
  const Array chosen = near(finding);
  return where(flag, chosen, near(otherwise));
}

Array earliest_finding(const Array& a, const Array& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return minimum(a, to_device(b, a.device()));
}

Array is_found(const Array& finding) { return finding.defined() ? finding != kNothingFound : Array(); }

Array Findings::report(std::string text, Device device) {
  reports_.texts.push_back(std::move(text));
  return finding_of(std::ssize(reports_.texts) * kReportUnit, device);
}

Array Findings::cause(std::string text, Device device) {
  reports_.texts.push_back(std::move(text));
  return finding_of(std::ssize(reports_.texts), device);
}

Array Findings::with_cause(const Array& report, const Array& cause) {
  return cause.defined() ? report + to_device(cause % kReportUnit, report.device()) : report;
}

void Findings::raise(const Array& finding) {
  reports_.earliest = earliest_finding(reports_.earliest, finding);
}

void Findings::finish() const {
  if (own_.earliest.defined()) throw_if_found(own_.earliest, own_.texts);
}

void throw_if_found(const Array& finding, std::span<const std::string> texts) {
  if (thread_role().in_node) return;  // a node may not wait
  const NoImplicitConversions placed;
  std::int64_t found = 0;
  try {
    found = finding.item<std::int64_t>();
  } catch (const Error& failure) {
    throw NanError(failure.what());  // a failure such as a bad label already names its own call and line
  }
  if (found == kNothingFound) return;
  const std::int64_t cause = found % kReportUnit;
  throw NanError((cause > 0 ? texts[cause - 1] : "") + texts[(found / kReportUnit) - 1]);
}

}  // namespace sluice::detail
