// The fuser's generated source is compiled for the host and run on the simulated grid. With
// SLUICE_TEST_NVRTC, it is compiled by NVRTC instead.
#include <dlfcn.h>
#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <map>

#include "ops/cuda/trial/trial.h"
#include "tests/cuda/stand_ins.h"
#include "tests/support/arrays.h"
#include "tests/support/expressions.h"
#include "tests/support/scratch_cache.h"
#include "tests/support/simulated_gpu.h"
#ifdef SLUICE_TEST_NVRTC
#include "ops/cuda/compiler/nvrtc.h"
#endif

namespace sluice::detail::cuda {
namespace {

namespace fs = std::filesystem;

struct Generated : testing::ScratchCache {
  Generated() { use_simulated_grid(); }

  /// Compares the samples with the CPU's results. The widths allow wide loads, and rule them out. The last
  /// shape is interpreted.
  static void run_samples() {
    for (const Shape& shape : {Shape{48, 1024}, Shape{301, 131}, Shape{16, 32}}) {
      const Array x = parameter(testing::Generator(1).array(shape));
      for (const auto& [name, function, tolerance] : testing::sample_expressions()) {
        const std::vector<Array> expected = function(x);
        for (std::size_t i = 0; const Array& found : compile(function)(to_device(x, gpu()))) {
          CAPTURE(name, shape, i);
          CHECK(testing::relative_error(found, expected[i++]) < tolerance);
        }
      }
    }
    CHECK(failed_trials() == 0);
  }
};

#ifdef SLUICE_TEST_NVRTC

TEST_CASE_METHOD(Generated, "NVRTC compiles each generated source, and its machine code is cached on disk") {
  int sources = 0;
  simulated_libraries.compile = [&](const std::string& source) {
    const std::string image = program_image(source, 90);
    CHECK(image.starts_with("\177ELF"));
    CHECK(program_image(source, 90) == image);
    ++sources;
    return nullptr;
  };
  run_samples();
  CHECK(sources >= std::ssize(testing::sample_expressions()));
  CHECK_FALSE(fs::is_empty(folder / "kernels"));
  CHECK(testing::error_of([] { program_image("no program", 90); }).find("SLUICE_DISABLE_FAST_PATHS=nvrtc") !=
        std::string::npos);
}

#else

class HostProgram final : public CompiledProgram {
 public:
  HostProgram(const std::string& source, const fs::path& stem) {
    std::ofstream(stem.string() + ".cpp") << "#include \"tests/cuda/simulated_grid.h\"\n"
                                          << source << R"(
using namespace sluice::detail::cuda;
extern "C" void run(std::int64_t blocks, const void* program, std::size_t bytes) {
  if (bytes != sizeof(Program)) throw std::logic_error("the host and the source disagree on a program's layout");
  SimulatedStream(Order::descending).launch(blocks, *static_cast<const Program*>(program));
})";
    const std::string command = fmt::format("{} -shared -fPIC '{}.cpp' -o '{}.so'", SLUICE_HOST_COMPILER,
                                            stem.string(), stem.string());
    REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(cert-env33-c,concurrency-mt-unsafe)
    void* library = dlopen((stem.string() + ".so").c_str(), RTLD_LAZY);
    REQUIRE(library != nullptr);
    run_ = reinterpret_cast<decltype(run_)>(dlsym(library, "run"));
  }

  void launch(Stream& stream, std::int64_t blocks, const void* program, std::size_t bytes) const override {
    const auto* first = static_cast<const char*>(program);
    testing::enqueue(stream, [run = run_, blocks, copy = std::vector(first, first + bytes)] {
      run(blocks, copy.data(), copy.size());
    });
  }

 private:
  void (*run_)(std::int64_t, const void*, std::size_t);
};

TEST_CASE_METHOD(Generated, "generated code computes what the CPU does") {
  fs::create_directories(folder);
  std::map<std::string, std::shared_ptr<const CompiledProgram>> programs;
  simulated_libraries.compile = [&](const std::string& source) {
    std::shared_ptr<const CompiledProgram>& program = programs[source];
    if (program == nullptr)
      program = std::make_shared<HostProgram>(source, folder / std::to_string(programs.size()));
    return program;
  };
  run_samples();
  CHECK(programs.size() >= testing::sample_expressions().size());
}

#endif

}  // namespace
}  // namespace sluice::detail::cuda
