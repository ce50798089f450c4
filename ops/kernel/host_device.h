#pragma once

// Marks arithmetic that the CPU and CUDA kernels share, and that tests run on the CPU.
#ifdef __CUDACC__
#define SLUICE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define SLUICE_HOST_DEVICE inline __attribute__((always_inline))
#endif
