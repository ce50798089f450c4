// These kernels serve every element-wise operator and every reduction on the CPU, alone or fused.
#include <algorithm>
#include <bit>
#include <limits>

#include "ops/cpu/runs.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expression/tiles_cpu.h"

namespace sluice::detail {
namespace {

using std::int64_t;

class MapKernel final : public Kernel {
 public:
  explicit MapKernel(const FusedLoops& loops) : program_(loops), steps_(loops.steps()) {
    needs_ = loops.needs();
  }

  void run(const KernelCall& call) const override {
    parallel_for(steps_, program_.grain(), [&](int64_t begin, int64_t end) {
      with_stack_scratch(program_.scratch_bytes(), [&](std::byte* scratch) {
        TileRunner(program_, call.inputs, call.outputs, scratch).run(begin, end);
      });
    });
  }

 private:
  TileProgram program_;
  int64_t steps_;
};

/// Floats are accumulated in double, and partitioned by shape alone, so a sum does not depend on the thread
/// count.
class ReduceKernel final : public Kernel {
 public:
  explicit ReduceKernel(const FusedLoops& loops)
      : program_(loops), outer_(loops.outer), reduced_(loops.reduced), inner_(loops.inner) {
    needs_ = loops.needs();
    if (reduced_ == 0) outer_ *= std::exchange(inner_, 1);
    for (std::size_t index = 0; index < loops.outputs.size(); ++index) {
      const auto& [term, dtype, reduction] = loops.expression.results[index];
      if (!reduction) continue;
      const DType values = loops.expression.terms[term].dtype;
      const DType total = is_floating(values) ? DType::float64 : DType::int64;
      sums_.push_back({.output = index,
                       .term = term,
                       .divides = reduction == Reduction::mean,
                       .identity = identity_of(*reduction, total),
                       .fold = fold_loop(*reduction, values),
                       .merge = fold_loop(*reduction, total),
                       .convert = cast_loop(total, dtype),
                       .walk = walk_of(loops.kept_loops, loops.outputs[index]),
                       .scatter = scatter_loop(size_of(dtype))});
    }
    split();
  }

  void run(const KernelCall& call) const override {
    const int64_t outputs = outer_ * inner_;
    with_stack_scratch(
        parts_ > 1 ? std::ssize(sums_) * parts_ * outputs * kWord : 0, [&](std::byte* partials) {
          const int64_t steps_in_task = std::max<int64_t>(groups_ * width_ * reduced_ / parts_, 1);
          parallel_for(divide_up(outer_, groups_) * chunks_ * parts_,
                       std::max<int64_t>(program_.grain() / steps_in_task, 1),
                       [&](int64_t begin, int64_t end) {
                         run_tasks(call, begin, end, reinterpret_cast<Word*>(partials));
                       });
          if (parts_ > 1) merge_parts(call, reinterpret_cast<Word*>(partials));
        });
  }

 private:
  /// A total is a double or an int64.
  using Word = std::uint64_t;
  static constexpr int64_t kWord = sizeof(Word);

  struct Sum {
    std::size_t output;
    TermId term;
    bool divides;
    Word identity;
    FoldLoop fold;
    FoldLoop merge;
    CastLoop convert;
    StridedWalk walk;
    RunCopy scatter;
  };

  static Word identity_of(Reduction reduction, DType total) {
    const bool is_real = total == DType::float64;
    if (reduction == Reduction::max)
      return is_real ? std::bit_cast<Word>(-std::numeric_limits<double>::infinity())
                     : std::bit_cast<Word>(INT64_MIN);
    if (reduction != Reduction::prod) return 0;
    return is_real ? std::bit_cast<Word>(1.0) : 1;
  }

  /// A task reduces one part of the rows for `groups_` outer steps and one chunk of `width_` inner steps.
  void split() {
    constexpr int64_t kEnoughTasks = 32;
    // With few rows in a part, merging the parts would cost as much as reducing them.
    constexpr int64_t kFewestRows = 32;
    const int64_t tile = program_.tile();
    groups_ = std::max<int64_t>(tile / std::max<int64_t>(reduced_ * inner_, 1), 1);
    // Whole rows stream from memory best, while their totals fit the cache.
    const int64_t widest = std::max(
        tile, std::min<int64_t>(
                  2048, outer_ * inner_ * std::max<int64_t>(reduced_ / kFewestRows, 1) / kEnoughTasks));
    width_ = inner_ <= widest ? inner_ : round_up(divide_up(inner_, divide_up(inner_, widest)), kBlock);
    room_ = round_up(std::max(tile, width_), kBlock);
    chunks_ = divide_up(inner_, width_);
    const int64_t most = std::min(reduced_ * width_ / program_.grain(), reduced_ / kFewestRows);
    parts_ = std::max<int64_t>(std::min(kEnoughTasks / (outer_ * chunks_), most), 1);
  }

  void run_tasks(const KernelCall& call, int64_t begin, int64_t end, Word* partials) const {
    with_stack_scratch(
        program_.scratch_bytes() + ((std::ssize(sums_) + 1) * room_ * kWord), [&](std::byte* scratch) {
          auto* totals = reinterpret_cast<Word*>(scratch + program_.scratch_bytes());
          std::optional<TileRunner> runner;
          if (reduced_ > 0) runner.emplace(program_, call.inputs, call.outputs, scratch);
          for (int64_t task = begin; task < end; ++task) {
            const int64_t column = task % chunks_ * width_;
            const int64_t part = task / chunks_ % parts_;
            const int64_t group = task / chunks_ / parts_ * groups_;
            const int64_t groups = std::min(groups_, outer_ - group);
            const int64_t width = std::min(width_, inner_ - column);
            for (std::size_t i = 0; i < sums_.size(); ++i)
              std::fill_n(totals + (i * room_), groups * width, sums_[i].identity);
            if (runner)
              accumulate(*runner, (group * reduced_ * inner_) + column, part, groups, width, totals);
            const int64_t first = (group * inner_) + column;
            for (std::size_t i = 0; i < sums_.size(); ++i) {
              if (parts_ == 1) {
                store(call, sums_[i], totals + (i * room_), first, groups * width,
                      totals + (sums_.size() * room_));
              } else {
                std::copy_n(totals + (i * room_), width,
                            partials + ((((i * parts_) + part) * outer_ * inner_) + first));
              }
            }
          }
        });
  }

  void accumulate(TileRunner& runner, int64_t start, int64_t part, int64_t groups, int64_t width,
                  Word* totals) const {
    const int64_t tile = program_.tile();
    const int64_t most_rows = chunks_ == 1 ? std::max<int64_t>(tile / inner_, 1) : 1;
    const auto first_row = [&](int64_t index) {
      return index == parts_ ? reduced_ : reduced_ * index / parts_ / most_rows * most_rows;
    };
    const int64_t end = first_row(part + 1);
    for (int64_t row = first_row(part); row < end; row += most_rows) {
      const int64_t rows = std::min(most_rows, end - row);
      for (int64_t column = 0; column < width; column += tile) {
        const int64_t columns = std::min(tile, width - column);
        runner.run_tile(start + (row * inner_) + column, groups * rows * columns);
        for (std::size_t i = 0; i < sums_.size(); ++i)
          sums_[i].fold(runner.values(sums_[i].term), groups, rows, columns, totals + (i * room_) + column);
      }
    }
  }

  void merge_parts(const KernelCall& call, Word* partials) const {
    const int64_t outputs = outer_ * inner_;
    for (const Sum& sum : sums_) {
      sum.merge(partials + outputs, 1, parts_ - 1, outputs, partials);
      store(call, sum, partials, 0, outputs, partials + outputs);
      partials += parts_ * outputs;
    }
  }

  /// Writes `count` totals, from index `first` on. It overwrites them and `spare`.
  void store(const KernelCall& call, const Sum& sum, Word* totals, int64_t first, int64_t count,
             Word* spare) const {
    for (int64_t i = 0; i < count && sum.divides; ++i)
      totals[i] = std::bit_cast<Word>(std::bit_cast<double>(totals[i]) / static_cast<double>(reduced_));
    sum.convert(totals, spare, 0, count);
    sum.scatter(sum.walk, first, first + count, spare, call.outputs[sum.output]);
  }

  TileProgram program_;
  int64_t outer_;
  int64_t reduced_;
  int64_t inner_;
  std::vector<Sum> sums_;
  int64_t groups_ = 1;
  int64_t width_ = 1;
  /// A task has room for this many totals of each sum.
  int64_t room_ = 1;
  int64_t chunks_ = 1;
  int64_t parts_ = 1;
};

std::unique_ptr<Kernel> make_kernel(const Op& op, const KernelRequest& request) {
  const FusedLoops loops(op, request);
  if (loops.expression.reduces()) return std::make_unique<ReduceKernel>(loops);
  return std::make_unique<MapKernel>(loops);
}

template <typename... Ops>
bool register_for() noexcept {
  return (register_kernel({typeid(Ops), Device::Kind::cpu, make_kernel, {.floats = Floats::all}}) && ...);
}

const bool fused_registered = register_for<Unary, Binary, BinaryWithNumber, Select, Reduce, Fused>();

}  // namespace
}  // namespace sluice::detail
