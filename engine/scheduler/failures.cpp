#include "engine/scheduler/failures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace sluice::detail {
namespace {

std::string cause_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "it threw something that is not a std::exception";
  }
}

bool is_reported(const FailurePtr& failure) { return failure->reported; }

}  // namespace

FailurePtr make_failure(const Node& node, const std::exception_ptr& error) {
  std::string message = fmt::format("{} failed: {}", node.label(), cause_of(error));
  if (const std::string line = Error("", node.where).what(); !message.ends_with(line)) message += line;
  std::ranges::replace(message, '\n', ' ');
  return std::make_shared<Failure>(Failure{.message = std::move(message)});
}

void FailureLog::add(const FailurePtr& failure, bool late) {
  std::erase_if(failures_, is_reported);
  if (failures_.size() < kMostKept) failures_.push_back(failure);
  if (late && (late_ == nullptr || late_->reported)) late_ = failure;
}

void FailureLog::report(const FailurePtr& failure) {
  const FailurePtr& thrown = failure == nullptr && late_ != nullptr && !late_->reported ? late_ : failure;
  if (thrown == nullptr) return;
  thrown->reported = any_reported_ = true;
  throw Error(thrown->message);
}

void FailureLog::report_all() {
  std::erase_if(failures_, is_reported);
  if (failures_.empty()) return;
  for (const FailurePtr& failure : failures_) failure->reported = true;
  any_reported_ = true;
  const std::string& first = failures_.front()->message;
  if (failures_.size() == 1) throw Error(first);
  throw Error(fmt::format("{}; {}{} more failed after it", first,
                          failures_.size() == kMostKept ? "at least " : "", failures_.size() - 1));
}

void FailureLog::warn_if_unnoticed() const {
  if (any_reported_ || failures_.empty()) return;
  const std::string line =
      fmt::format("sluice: nothing waited for this error: {}\n", failures_.front()->message);
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace sluice::detail
