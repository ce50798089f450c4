#pragma once

#include <sys/types.h>

#include <string>

namespace sluice::detail::mpi {

/// Keeps a sleeping shell that prints a line if this process dies. MPICH's launcher kills every process as
/// soon as it loses one, before a heartbeat is missed, and may then blame another. But the shell shares this
/// process's connection to the launcher, which thus learns of the loss only once the line is printed. The
/// other processes' shells are killed with them, and print nothing.
class DeathReporter {
 public:
  void summon(const std::string& line);
  /// Ends the shell without its printing the line. Does nothing if there is no shell.
  void dismiss() noexcept;

 private:
  int socket_ = -1;
  pid_t shell_ = -1;
};

}  // namespace sluice::detail::mpi
