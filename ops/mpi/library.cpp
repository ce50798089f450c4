#include "ops/mpi/library.h"

#include <fmt/format.h>
#include <sluice/error.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "engine/fork.h"
#include "ops/comm/collective.h"

namespace sluice::detail::mpi {
namespace {

using namespace std::chrono_literals;

Library* started = nullptr;  // never freed, as threads may use it while the process exits

void say(const std::string& reason) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fputs(fmt::format("sluice: the job ends: {}\n", reason).c_str(), stderr));
}

template <Wire Format>
void add_halves(void* values, void* total, int* count,
                MPI_Datatype* /*type*/) {  // NOLINT(readability-non-const-parameter)
  combine_into(Format, Combine::sum, total, values, *count);
}

void finalize() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0 || is_forked_child()) return;
  if (started->in_job)
    end_job(*started, fmt::format("MPI rank {} has exited in the middle of it", started->rank));
  MPI_Finalize();
}

void start(Library& mpi) {
  int running = 0;
  int level = 0;
  MPI_Initialized(&running);
  if (running == 0) {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    static_cast<void>(std::atexit(finalize));
    if (level < MPI_THREAD_SERIALIZED) throw Error("this MPI cannot be called from several threads");
  } else {
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_MULTIPLE)
      throw Error("a program that starts MPI itself must ask for MPI_THREAD_MULTIPLE");
  }
  MPI_Comm_dup(MPI_COMM_WORLD, &mpi.everyone);
  MPI_Comm_set_errhandler(mpi.everyone, MPI_ERRORS_RETURN);
  MPI_Comm_rank(mpi.everyone, &mpi.rank);
  MPI_Comm_size(mpi.everyone, &mpi.size);
  MPI_Op_create(add_halves<Wire::float16>, 1, &mpi.add_float16);
  MPI_Op_create(add_halves<Wire::bfloat16>, 1, &mpi.add_bfloat16);
}

}  // namespace

Library& library(double seconds) {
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
