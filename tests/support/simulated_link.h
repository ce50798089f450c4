#pragma once

#include <cstdint>

namespace sluice::testing {

/// Stands in for NCCL between the simulated GPUs of one process. As there, a collective holds up its
/// stream until every rank's has reached it.
void simulate_gpu_links();

/// How many collectives the streams of this rank have reached, over all jobs.
std::int64_t collectives_on_streams(int rank);

}  // namespace sluice::testing
