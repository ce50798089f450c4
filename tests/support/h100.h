// Describes an H100 to cuDNN, which can then plan without a GPU.
#pragma once

#include <string_view>

namespace sluice::testing {

inline constexpr std::string_view kH100 = R"({
  "deviceVer": 900, "driverVer": 13000, "deviceName": "H100", "multiProcessorCount": 132, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "totalGlobalMem": 85000000000,
  "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535], "supportCoopLaunch": 1,
  "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0})";

}  // namespace sluice::testing
