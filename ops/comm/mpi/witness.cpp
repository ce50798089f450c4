#include "ops/comm/mpi/witness.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace sluice::detail::mpi {

// If the shell cannot be started, the job still ends with the process; only the line is missing.
void DeathReporter::summon(const std::string& line) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  // The pause lets a launcher that is killing everything get to the shell too.
  std::array<std::string, 5> words = {
      "sh", "-c", R"(read -r dismissed || { sleep 0.3; printf '%s\n' "$1" >&2; })", "sluice-witness", line};
  const std::array<char*, 6> arguments = {words[0].data(), words[1].data(), words[2].data(), words[3].data(),
                                          words[4].data()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  if (posix_spawn(&shell_, "/bin/sh", &actions, nullptr, arguments.data(), environ) != 0) shell_ = -1;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
  socket_ = ends[1];
}

void DeathReporter::dismiss() noexcept {
  if (socket_ < 0) return;
  send(socket_, "\n", 1, MSG_NOSIGNAL);
  close(std::exchange(socket_, -1));
  if (shell_ > 0) waitpid(shell_, nullptr, 0);
}

}  // namespace sluice::detail::mpi
