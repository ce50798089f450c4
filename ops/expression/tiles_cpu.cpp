#include "ops/expression/tiles_cpu.h"

#include <algorithm>
#include <cstring>

#include "ops/kernel/elements.h"
#include "ops/kernel/rounding.h"

namespace sluice::detail {
namespace {

using std::int64_t;

int64_t element_bytes(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

bool is_dense(const StridedWalk& walk) {
  return walk.axes == 1 && (walk.stride[0].first == 1 || walk.size[0] == 1);
}

/// Casts and results read a dense tile. A power takes other instructions for a repeated exponent.
bool needs_whole_tile(const Expression& expression, TermId id) {
  const auto reads_densely = [&](const Term& term) {
    const bool is_power = term.kind == Term::Kind::binary && term.binary == BinaryFunction::power;
    return (term.kind == Term::Kind::cast && term.operands[0] == id) || (is_power && term.operands[1] == id);
  };
  return std::ranges::any_of(expression.terms, reads_densely) ||
         std::ranges::count(expression.results, id, &Expression::Result::term) > 0;
}

/// Fills elements [begin, end) with the element at `value`.
void repeat(const void* value, int64_t bytes, void* to, int64_t begin, int64_t end) {
  with_word_type(bytes, [&]<typename Word>(Word word) {
    std::memcpy(&word, value, sizeof word);
    std::fill(static_cast<Word*>(to) + begin, static_cast<Word*>(to) + end, word);
  });
}

}  // namespace

TileProgram::TileProgram(const FusedLoops& loops) : is_uniform_(loops.expression.terms.size()) {
  // A task should take a microsecond or two.
  constexpr int64_t kCostOfTask = 112 << 10;
  constexpr int64_t kLongestTile = 1024;
  grain_ = std::max(kCostOfTask / loops.expression.cost(), kLongestTile);
  translate(loops);
  add_outputs(loops);
  // A long program has more values in the cache, and its short tiles let loads overlap its arithmetic.
  const bool has_only_bytes =
      !loops.expression.reduces() &&
      std::ranges::all_of(loops.expression.terms, [](const Term& term) { return size_of(term.dtype) == 1; });
  if (has_only_bytes) grain_ *= 4;
  tile_ = std::min((body_.size() > 3 ? kLongestTile / 2 : kLongestTile) * (has_only_bytes ? 8 : 1),
                   round_up(std::max<int64_t>(loops.steps(), 1), kBlock));
  allocate(loops.expression);
  constexpr int64_t kFewestStreamed = 256 << 10;
  if (body_.size() < 2 || loops.steps() < kFewestStreamed) return;
  prefetched_ = round_up(divide_up(tile_, std::ssize(body_)), kBlock);
  for (const bool are_outputs : {false, true}) {
    for (const Transfer& each : are_outputs ? outputs_ : inputs_) {
      if (is_dense(each.walk)) streams_.push_back({each.operand, each.bytes, are_outputs});
    }
  }
}

void TileProgram::translate(const FusedLoops& loops) {
  const std::vector<Term>& terms = loops.expression.terms;
  for (TermId id = 0; id < static_cast<TermId>(terms.size()); ++id) {
    const Term& term = terms[id];
    if (term.kind == Term::Kind::number) {
      is_uniform_[id] = true;
      numbers_.push_back({id, term.dtype, term.number});
    } else if (term.kind == Term::Kind::input) {
      const StridedWalk walk = walk_of(loops.loops, loops.inputs[term.operands[0]]);
      const bool repeats = walk.stride[0].first == 0;
      is_uniform_[id] = repeats && walk.axes == 1 && loops.steps() > 1;
      (is_uniform_[id] ? scalars_ : inputs_)
          .push_back({.term = id,
                      .operand = term.operands[0],
                      .bytes = element_bytes(term.dtype),
                      .walk = walk,
                      .copy = gather_loop(size_of(term.dtype)),
                      .period = repeats && walk.size[0] > 1 ? walk.steps() / walk.size[0] : 0,
                      .may_repeat_block =
                          walk.stride[walk.axes - 1].first == 0 && !needs_whole_tile(loops.expression, id)});
    } else {
      const std::span operands(term.operands, term.arity());
      const DType from = terms[operands.back()].dtype;
      const bool casts = term.kind == Term::Kind::cast;
      is_uniform_[id] = std::ranges::all_of(operands, [&](TermId operand) { return is_uniform_[operand]; });
      (is_uniform_[id] ? prologue_ : body_)
          .push_back({.result = id,
                      .operands = std::to_array(term.operands),
                      .loop = casts ? nullptr : tile_loop(term, from),
                      .cast = casts ? cast_loop(from, term.dtype) : nullptr});
    }
  }
}

void TileProgram::add_outputs(const FusedLoops& loops) {
  const auto& [terms, results] = loops.expression;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const TermId term = results[index].term;
    const int64_t bytes = element_bytes(terms[term].dtype);
    if (is_uniform_[term]) spread_.emplace_back(term, bytes);
    if (results[index].reduction) continue;
    const StridedWalk walk = walk_of(loops.loops, loops.outputs[index]);
    const bool is_computed = terms[term].arity() > 0 && !is_uniform_[term];
    const bool is_first = std::ranges::count(outputs_, term, &Transfer::term) == 0;
    outputs_.push_back({.term = term,
                        .operand = index,
                        .bytes = bytes,
                        .walk = walk,
                        .copy = scatter_loop(bytes),
                        .is_direct = is_computed && is_first && is_dense(walk)});
  }
}

void TileProgram::allocate(const Expression& expression) {
  const auto& [terms, results] = expression;
  std::vector<std::size_t> last_use(terms.size());
  for (std::size_t id = 0; id < terms.size(); ++id) {
    for (int i = 0; i < terms[id].arity(); ++i) last_use[terms[id].operands[i]] = id;
  }
  for (const Expression::Result& result : results) last_use[result.term] = terms.size();

  // Only memory for elements of the same size is reused, so a loop may overwrite its own operand.
  std::array<std::vector<int64_t>, sizeof(double) + 1> free;
  offsets_.resize(terms.size());
  for (std::size_t id = 0; id < terms.size(); ++id) {
    const bool is_temporary = terms[id].arity() > 0 && !is_uniform_[id];
    for (int i = 0; i < terms[id].arity(); ++i) {
      const TermId operand = terms[id].operands[i];
      if (last_use[operand] != id || terms[operand].arity() == 0 || is_uniform_[operand]) continue;
      free.at(size_of(terms[operand].dtype)).push_back(offsets_[operand]);
      last_use[operand] = 0;  // an operand may repeat
    }
    std::vector<int64_t>& fitting = free.at(size_of(terms[id].dtype));
    if (is_temporary && !fitting.empty()) {
      offsets_[id] = fitting.back();
      fitting.pop_back();
      continue;
    }
    offsets_[id] = scratch_bytes_;
    scratch_bytes_ +=
        (is_uniform_[id] && last_use[id] < terms.size() ? kBlock : tile_) * element_bytes(terms[id].dtype);
  }
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the program's terms and inputs are used
TileRunner::TileRunner(const TileProgram& program, std::span<const void* const> inputs,
                       std::span<void* const> outputs, std::byte* scratch)
    : program_(program), inputs_(inputs), outputs_(outputs), scratch_(scratch) {
  for (std::size_t id = 0; id < program.offsets_.size(); ++id)
    values_[id] = {scratch + program.offsets_[id], program.is_uniform_[id] ? 0 : kBlock};
  std::fill_n(phases_.begin(), program.inputs_.size(), -1);
  for (const auto& [term, dtype, value] : program.numbers_) {
    Elements{own_memory(term), dtype}.set(0, value);
    repeat(own_memory(term), element_bytes(dtype), own_memory(term), 1, kBlock);
  }
  for (const TileProgram::Transfer& scalar : program.scalars_)
    repeat(inputs[scalar.operand], scalar.bytes, own_memory(scalar.term), 0, kBlock);
  for (const TileProgram::Instruction& instruction : program.prologue_) execute(instruction, 1);
  for (const auto& [term, bytes] : program.spread_)
    repeat(own_memory(term), bytes, own_memory(term), kBlock, program.tile_);
}

inline void TileRunner::execute(const TileProgram::Instruction& instruction, int64_t blocks) {
  const auto [a, b, c] = instruction.operands;
  void* out = const_cast<void*>(values_[instruction.result].data);
  instruction.loop != nullptr ? instruction.loop(values_[a], values_[b], values_[c], out, blocks)
                              : instruction.cast(values_[a].data, out, 0, blocks * kBlock);
}

void TileRunner::load(const TileProgram::Transfer& input, int64_t& phase, int64_t begin, int64_t count) {
  const void* data = inputs_[input.operand];
  if (input.operand == 0 && fed_ != nullptr) {
    data = fed_;
    begin -= fed_from_;
  }
  const StridedWalk& walk = input.walk;
  const int last = walk.axes - 1;
  const bool is_padded = count % kBlock != 0 && !program_.body_.empty();
  if (!is_padded && walk.stride[last].first == 1 &&
      (last == 0 || (begin % walk.size[last]) + count <= walk.size[last])) {
    values_[input.term].data = static_cast<const std::byte*>(data) + (walk.at(begin).first * input.bytes);
    return;
  }
  std::byte* own = own_memory(input.term);
  values_[input.term] = {own, kBlock};
  if (input.may_repeat_block && (begin % walk.size[last]) + count <= walk.size[last]) {
    values_[input.term].step = 0;
    phase = -1;
    return repeat(static_cast<const std::byte*>(data) + (walk.at(begin).first * input.bytes), input.bytes,
                  own, 0, kBlock);
  }
  const int64_t wanted = input.period > 0 ? begin % input.period : -1;
  if (wanted >= 0 && wanted == phase) return;
  phase = count == program_.tile_ ? wanted : -1;
  input.copy(walk, begin, begin + count, data, own);
  // The padding repeats an element, since other values might take a function's slow path.
  if (is_padded) repeat(own, input.bytes, own, count, round_up(count, kBlock));
}

inline void TileRunner::prefetch(int64_t begin, int64_t count, int64_t stage) const {
  constexpr int64_t kLine = 64;
  const int64_t share = program_.prefetched_;
  for (const auto& [operand, bytes, is_output] : program_.streams_) {
    if (!is_output && operand == 0 && fed_ != nullptr) continue;
    const auto* next =
        static_cast<const char*>(is_output ? outputs_[operand] : inputs_[operand]) + (begin * bytes);
    for (int64_t at = stage * share * bytes; at < std::min((stage + 1) * share, count) * bytes; at += kLine)
      __builtin_prefetch(next + at, 0, 2);
  }
}

void TileRunner::run_tile(int64_t begin, int64_t count) {
  for (std::size_t i = 0; i < program_.inputs_.size(); ++i)
    load(program_.inputs_[i], phases_[i], begin, count);
  const bool is_whole = count % kBlock == 0;
  for (const TileProgram::Transfer& output : program_.outputs_) {
    if (!output.is_direct) continue;
    values_[output.term].data =
        is_whole ? static_cast<std::byte*>(outputs_[output.operand]) + (begin * output.bytes)
                 : own_memory(output.term);
  }
  const int64_t blocks = divide_up(count, kBlock);
  const int64_t stages = std::ssize(program_.body_);
  for (int64_t stage = 0; stage < stages; ++stage) {
    prefetch(begin + count, count, stage);
    execute(program_.body_[stage], blocks);
  }
  for (const TileProgram::Transfer& output : program_.outputs_) {
    if (!output.is_direct || !is_whole)
      output.copy(output.walk, begin, begin + count, values_[output.term].data, outputs_[output.operand]);
  }
}

void TileRunner::run(int64_t begin, int64_t end) {
  while (begin < end) {
    const int64_t left = end - begin;
    const int64_t count = left < kBlock ? left : std::min(program_.tile_, left / kBlock * kBlock);
    run_tile(begin, count);
    begin += count;
  }
}

}  // namespace sluice::detail
