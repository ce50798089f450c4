#pragma once

#include "tests/support/simulated_gpu.h"

namespace sluice::testing {

std::unique_ptr<detail::Stream> make_simulated_stream(std::uint32_t seed,
                                                      std::chrono::microseconds longest_delay,
                                                      SimulatedGpu::Counters& counters);

}  // namespace sluice::testing
