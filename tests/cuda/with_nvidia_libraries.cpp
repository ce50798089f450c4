// with_nvidia_libraries MODULE PROGRAM [ARGS]: runs a test program that links NVIDIA's libraries, or
// reports it as skipped where it could not start. The CUDA module links them too, so it is the probe.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <iostream>
#include <string_view>

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  if (argc < 3) {
    std::cerr << "usage: with_nvidia_libraries MODULE PROGRAM [ARGS]\n";
    return 1;
  }
  if (dlopen(std::filesystem::absolute(argv[1]).c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    const std::string_view reason = dlerror();  // NOLINT(concurrency-mt-unsafe): there is one thread
    if (reason.starts_with("libcu") || reason.starts_with("libnvrtc")) {
      std::cout << "skipped: " << reason << '\n';
      return kSkipped;
    }
  }
  execv(argv[2], argv + 2);
  std::perror(argv[2]);
  return 1;
}
