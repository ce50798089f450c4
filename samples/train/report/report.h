#pragma once

#include <string>

#include "train/report/history.h"

namespace sluice::training {

/// Renders one self-contained HTML page with no scripts.
std::string render_report(const History& history);

}  // namespace sluice::training
