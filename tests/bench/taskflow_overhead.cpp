// The peer of `overhead task`. Taskflow has no variables, so the program works out each task's predecessors.
#include <chrono>
#include <cstdint>
#include <iostream>
#include <random>
#include <taskflow/taskflow.hpp>
#include <vector>

int main() {
  constexpr int kTasks = 1'000'000;
  constexpr unsigned kVariables = 64;
  tf::Executor executor(2);
  std::vector<std::uint64_t> value(kVariables, 1);
  std::vector<tf::AsyncTask> writer(kVariables);
  std::vector<std::vector<tf::AsyncTask>> readers(kVariables);
  std::mt19937 random(1);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kTasks; ++i) {
    const unsigned a = random() % kVariables;
    const unsigned b = (a + 1 + (random() % 31)) % kVariables;
    const unsigned c = (a + 32 + (random() % 32)) % kVariables;
    std::vector<tf::AsyncTask>& before = readers[c];
    for (const unsigned used : {a, b, c}) {
      if (!writer[used].empty()) before.push_back(writer[used]);
    }
    writer[c] = executor.silent_dependent_async([&value, a, b, c] { value[c] += (value[a] * 3) + value[b]; },
                                                before.begin(), before.end());
    before.clear();
    readers[a].push_back(writer[c]);
    readers[b].push_back(writer[c]);
  }
  executor.wait_for_all();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::cout << "result " << value[0] << "\n{\"seconds\": " << time.count() / kTasks << "}\n";
}
