// The CPU interprets an expression one tile at a time. Each term is a vector loop over the tile, and the
// values between the loops stay in the L1 cache.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "ops/cpu/strided_copy.h"
#include "ops/expression/fused.h"
#include "ops/expression/tile_loops_cpu.h"
#include "ops/movement/loops_cpu.h"

namespace sluice::detail {

/// Holds an expression's loops, and the place of each term's values in the scratch memory.
class TileProgram {
 public:
  explicit TileProgram(const FusedLoops& loops);

  /// Returns the most steps of the loops that one tile may cover.
  [[nodiscard]] std::int64_t tile() const { return tile_; }
  [[nodiscard]] std::int64_t scratch_bytes() const { return scratch_bytes_; }
  /// Returns the fewest steps that are worth handing to another thread.
  [[nodiscard]] std::int64_t grain() const { return grain_; }

 private:
  friend class TileRunner;

  /// Moves a term's values from an input, or to an output.
  struct Transfer {
    TermId term;
    std::size_t operand;
    std::int64_t bytes;
    StridedWalk walk;
    RunCopy copy;
    /// An input's values repeat after this many steps.
    std::int64_t period = 0;
    /// Where an input has one value for a whole tile, one block may stand for the tile.
    bool may_repeat_block = false;
    /// An output may serve as its term's memory.
    bool is_direct = false;
  };

  struct Instruction {
    TermId result;
    std::array<TermId, 3> operands;
    /// One of these is set.
    TileLoop loop;
    CastLoop cast;
  };

  struct Number {
    TermId term;
    DType dtype;
    double value;
  };

  /// Names a large dense operand. One loop would fetch all of its tile while the others wait, so each loop
  /// prefetches `prefetched_` elements of the next tile.
  struct Stream {
    std::size_t operand;
    std::int64_t bytes;
    bool is_output;
  };

  void translate(const FusedLoops& loops);
  void add_outputs(const FusedLoops& loops);
  void allocate(const Expression& expression);

  std::int64_t tile_;
  std::int64_t grain_;
  std::int64_t scratch_bytes_ = 0;
  /// A uniform term depends only on scalars. It is computed once, for one block.
  std::vector<bool> is_uniform_;
  std::vector<std::int64_t> offsets_;
  std::vector<Number> numbers_;
  std::vector<Transfer> scalars_;
  std::vector<Instruction> prologue_;
  std::vector<Transfer> inputs_;
  std::vector<Instruction> body_;
  std::vector<Transfer> outputs_;
  /// Lists the uniform terms that are results, and so need a whole tile.
  std::vector<std::pair<TermId, std::int64_t>> spread_;
  std::vector<Stream> streams_;
  std::int64_t prefetched_ = 0;
};

/// Evaluates tiles on one thread.
class TileRunner {
 public:
  TileRunner(const TileProgram& program, std::span<const void* const> inputs, std::span<void* const> outputs,
             std::byte* scratch);

  /// Evaluates steps [begin, end), of any length, and stores the results that are not reduced.
  void run(std::int64_t begin, std::int64_t end);
  /// Does the same for at most one tile.
  void run_tile(std::int64_t begin, std::int64_t count);
  /// Returns the values that a result's term had in the latest tile.
  [[nodiscard]] const void* values(TermId term) const { return values_[term].data; }

  /// Makes the first input, which must be dense, have these values from step `begin` on.
  void feed(const void* values, std::int64_t begin) {
    fed_ = values;
    fed_from_ = begin;
  }

 private:
  void execute(const TileProgram::Instruction& instruction, std::int64_t blocks);
  void prefetch(std::int64_t begin, std::int64_t count, std::int64_t stage) const;
  void load(const TileProgram::Transfer& input, std::int64_t& phase, std::int64_t begin, std::int64_t count);
  [[nodiscard]] std::byte* own_memory(TermId term) const { return scratch_ + program_.offsets_[term]; }

  const TileProgram& program_;
  std::span<const void* const> inputs_;
  std::span<void* const> outputs_;
  std::byte* scratch_;
  const void* fed_ = nullptr;
  std::int64_t fed_from_ = 0;
  std::array<TileOperand, kMostTerms> values_;
  /// Holds, for each input, where in its period the whole tile starts that its memory holds, or −1.
  std::array<std::int64_t, kMostFusedInputs> phases_;
};

}  // namespace sluice::detail
