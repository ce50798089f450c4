// Returns from `main` with work queued on static arrays. Given a count, it runs itself that many
// times, and fails unless each run exits cleanly.
#include <sluice/sluice.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <string>

namespace {

using sluice::Array;

/// Made before the engine starts, and so destroyed after it has drained.
struct EarlyStatic {
  Array array;
  ~EarlyStatic() {
    if (array.defined() && sluice::max(array * 2).item<float>() != 40) _exit(1);
  }
} early;

void leave_work_queued() {
  static const Array weight = sluice::parameter(sluice::ones({100, 100}));
  static const auto step = sluice::compile([] { early.array += sluice::matmul(weight, weight) / 100; });
  static const Array taped = sluice::tanh(weight);
  early.array = sluice::zeros({100, 100});
  for (int i = 0; i < 10; ++i) {
    step();
    early.array += sluice::detach(weight);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) {
    leave_work_queued();
    return 0;
  }
  const std::array<char*, 2> command{argv[0], nullptr};
  for (int run = std::stoi(argv[1]); run > 0; --run) {
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, argv[0], nullptr, nullptr, command.data(), environ) == 0)
      waitpid(child, &status, 0);
    if (status != 0) {
      std::cerr << "a run ended with wait status " << status << '\n';
      return 1;
    }
  }
  return 0;
}
