// peak avx2|avx512|bfloat16: prints the floating-point operations per second of all cores, in a loop of
// nothing but multiply-adds. It prints 0 if the CPU lacks the instructions.
#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr int kRounds = 4'000'000;
constexpr int kChains = 14;

struct Loop {
  void (*run)();
  double flops;
};

#ifdef __x86_64__
#define SLUICE_PEAK_LOOP(instruction, prefix)                                                        \
  [] {                                                                                               \
    asm volatile("vzeroall");                                                                        \
    for (int round = 0; round < kRounds; ++round)                                                    \
      asm volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction " %" prefix "15, %" prefix \
                   "14, %" prefix "\\i\n.endr");                                                     \
  }

Loop loop_for(std::string_view kind) {
  if (kind == "avx2" && __builtin_cpu_supports("fma")) return {SLUICE_PEAK_LOOP("vfmadd231ps", "ymm"), 16};
  if (kind == "avx512" && __builtin_cpu_supports("avx512f"))
    return {SLUICE_PEAK_LOOP("vfmadd231ps", "zmm"), 32};
  if (kind == "bfloat16" && __builtin_cpu_supports("avx512bf16"))
    return {SLUICE_PEAK_LOOP("vdpbf16ps", "zmm"), 64};
  return {[] {}, 0};
}
#else
Loop loop_for(std::string_view /*kind*/) {
  return {[] {}, 0};
}
#endif

}  // namespace

int main(int argc, char** argv) {
  const Loop loop = loop_for(argc > 1 ? argv[1] : "");
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  const int cores = CPU_COUNT(&allowed);
  std::vector<double> rates;
  for (int turn = 0; turn < 21; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> threads(cores);
    for (std::jthread& thread : threads) thread = std::jthread(loop.run);
    threads.clear();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    rates.push_back(loop.flops * kChains * kRounds * cores / taken.count());
  }
  fmt::print("{{\"flops\": {}}}\n", std::ranges::max(rates));
}
