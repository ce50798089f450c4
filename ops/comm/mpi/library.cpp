#include "ops/comm/mpi/library.h"

#include <fmt/format.h>
#include <sluice/error.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "engine/support/fork.h"

namespace sluice::detail::mpi {
namespace {

using namespace std::chrono_literals;

Library* started = nullptr;  // never freed, as threads may use it while the process exits

void say(const std::string& reason) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fputs(fmt::format("sluice: the job ends: {}\n", reason).c_str(), stderr));
}

/// A program that starts MPI itself may have asked it to return its errors.
void check_start(int status) {
  if (status != MPI_SUCCESS) throw Error("MPI cannot be set up: " + explain(status));
}

template <DType Format, Combine How>
void add_operation(Library& mpi) {
  constexpr int kCommutes = 1;
  // NOLINTNEXTLINE(readability-non-const-parameter)
  const auto combine = [](void* values, void* total, int* count, MPI_Datatype* /*type*/) {
    combine_into(Format, How, total, values, *count);
  };
  check_start(MPI_Op_create(combine, kCommutes, &mpi.own_operations[{Format, How}]));
}

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void finalize() {
  if (is_forked_child() || is_finalized()) return;
  if (started->in_job)
    end_job(*started, fmt::format("MPI rank {} has exited in the middle of it", started->rank));
  MPI_Finalize();
}

void start(Library& mpi) {
  int running = 0;
  int level = 0;
  MPI_Initialized(&running);
  if (running == 0) {
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
      throw Error("MPI has failed to start");
    static_cast<void>(std::atexit(finalize));
    if (level < MPI_THREAD_SERIALIZED) throw Error("this MPI cannot be called from several threads");
  } else {
    check_start(MPI_Query_thread(&level));
    if (level < MPI_THREAD_MULTIPLE)
      throw Error("a program that starts MPI itself must ask for MPI_THREAD_MULTIPLE");
  }
  MPI_Comm everyone = MPI_COMM_NULL;
  check_start(MPI_Comm_dup(MPI_COMM_WORLD, &everyone));
  check_start(MPI_Comm_set_errhandler(everyone, MPI_ERRORS_RETURN));
  check_start(MPI_Comm_rank(everyone, &mpi.rank));
  check_start(MPI_Comm_size(everyone, &mpi.size));
  add_operation<DType::float16, Combine::sum>(mpi);
  add_operation<DType::bfloat16, Combine::sum>(mpi);
  add_operation<DType::float32, Combine::max>(mpi);
  add_operation<DType::float32, Combine::min>(mpi);
  add_operation<DType::float64, Combine::max>(mpi);
  add_operation<DType::float64, Combine::min>(mpi);
  mpi.everyone = everyone;
}

}  // namespace

Library& library(double seconds) {
  if (is_finalized()) throw Error("the program has called MPI_Finalize, and MPI cannot start again");
  if (started == nullptr) started = new Library;
  if (started->everyone != MPI_COMM_NULL) return *started;

  std::promise<void> done;
  const std::jthread deadline([seconds, finished = done.get_future()] {
    if (finished.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready) return;
    say(fmt::format("not every process has called launch within {:g} s; has one exited?", seconds));
    std::_Exit(1);
  });
  const std::promise<void> ends_the_wait = std::move(done);  // by being destroyed first
  start(*started);
  return *started;
}

std::string explain(int status) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  int kind = 0;
  MPI_Error_class(status, &kind);  // a code's own text may take many lines
  MPI_Error_string(kind, text.data(), &length);
  return text.data();
}

void end_job(Library& mpi, const std::string& reason) noexcept {
  static std::mutex only_one;
  only_one.lock();
  mpi.witness.dismiss();
  if (mpi.rank != 0) std::this_thread::sleep_for(1s);
  say(reason);
  std::this_thread::sleep_for(100ms);  // a launcher may drop the output that it has not passed on
  std::thread([] {
    std::this_thread::sleep_for(5s);
    std::_Exit(1);
  }).detach();
  mpi.mutex.lock();
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::_Exit(1);
}

}  // namespace sluice::detail::mpi
