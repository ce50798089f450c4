#pragma once

#include "graph/plan.h"

namespace sluice::detail {

std::string dump(const Plan& plan, DumpFormat format);

}  // namespace sluice::detail
