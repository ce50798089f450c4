#pragma once

#include <sys/types.h>

#include <string>

namespace sluice::detail::mpi {

/// A sleeping shell that prints a line if this process dies. MPICH's launcher kills every process as
/// soon as it loses one, before a heartbeat is missed, and may then blame another. But the shell shares
/// this process's connection to it, so the launcher learns of the loss only once the line is out. The
/// other processes' shells are killed with them, and say nothing.
class Witness {
 public:
  void summon(const std::string& line);
  /// Does nothing if there is none.
  void dismiss() noexcept;

 private:
  int socket_ = -1;
  pid_t shell_ = -1;
};

}  // namespace sluice::detail::mpi
