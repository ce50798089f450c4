#include "tests/graph/program_generator.h"

#include <sluice/sluice.h>

#include <array>
#include <cmath>

#include "ops/core/checks.h"
#include "ops/core/recorder.h"
#include "ops/core/tape.h"

namespace sluice::testing {
namespace {

using Arrays = std::vector<Array>;

template <typename Items>
const auto& one_of(Generator& random, const Items& items) {
  return items[random.below(std::ssize(items))];
}

/// What a program captures.
struct World {
  World(std::uint32_t seed, bool is_pure) : random(seed), pure(is_pure) {
    constexpr std::array kSizes{0, 1, 1, 2, 2, 3, 3, 3, 5, 5, 7, 7, 17, 33};
    rows = one_of(random, kSizes);
    columns = one_of(random, kSizes);
    has_bad_values = random.below(4) == 0;
    parameters = {parameter(draw({rows, columns})), parameter(draw({columns})),
                  parameter(draw({columns, columns}) / 2)};
    handles = {draw({rows, columns}), draw({columns}), draw({})};
    handles.push_back(reshape(handles[0], {1, rows, columns}));
    replace_optimizer();
  }

  Array draw(const Shape& shape) {
    Floats drawn(shape.size());
    for (float& value : drawn) value = static_cast<float>(random.uniform(-1, 1));
    if (has_bad_values && !drawn.empty() && random.below(3) == 0)
      drawn[random.below(std::ssize(drawn))] = one_of(random, std::array{INFINITY, -INFINITY, NAN, 0.0F});
    return array(drawn, shape);
  }

  void replace_optimizer() {
    sgd.emplace(
        std::vector<nn::Parameter>{{"w", parameters[0]}, {"b", parameters[1]}, {"m", parameters[2]}},
        optim::SgdOptions{.learning_rate = random.uniform(0, 0.1), .momentum = 0.5, .weight_decay = 0.1});
  }

  /// A mistake is a part of a program's meaning too.
  void attempt(std::int64_t statement, const std::function<void()>& work) {
    outcome.log += " " + std::to_string(statement);
    try {
      work();
    } catch (const Error& error) {
      outcome.log += "!";
      outcome.was_refused |=
          std::string_view(error.what()).find("compiled function") != std::string_view::npos;
    }
  }

  Generator random;
  bool pure;
  std::int64_t rows;
  std::int64_t columns;
  bool has_bad_values;
  Arrays parameters;
  Arrays handles;
  double number = 0.75;
  std::optional<optim::Sgd> sgd;
  Outcome outcome;
};

/// One call of a program.
class Call {
 public:
  Call(std::uint32_t seed, World& world, const Array& x, const Array& y)
      : random_(seed), world_(world), pool_{x, y} {
    pool_.insert(pool_.end(), world.handles.begin(), world.handles.end());
    pool_.insert(pool_.end(), world.parameters.begin(), world.parameters.end());
    if (world.pure) {
      for (Array& each : pool_) each = copy(each);
    }
  }

  Arrays run() {
    for (std::int64_t count = 1 + random_.below(20); count > 0; --count) {
      const std::int64_t statement = random_.below(world_.pure ? kPureStatements : kStatements);
      world_.attempt(statement, [&] { execute(statement); });
    }
    Arrays results;
    for (std::int64_t count = random_.below(3) + (world_.pure ? 1 : 0); count > 0; --count)
      results.push_back(pick());
    if (!world_.pure && random_.below(4) == 0)
      world_.attempt(kStatements, [&] { world_.sgd->minimize(sum(tanh(pick()))); });
    return results;
  }

 private:
  static constexpr std::int64_t kPureStatements = 40;
  static constexpr std::int64_t kStatements = 52;

  /// Half the time the newest, so that chains form.
  Array pick() { return random_.below(2) == 0 ? pool_.back() : one_of(random_, pool_); }

  /// Mostly one that broadcasts to the shape.
  Array pick_for(const Shape& shape) {
    Array found = pick();
    for (int tries = 0; tries < 4 && !detail::broadcasts_to(found.shape(), shape); ++tries) found = pick();
    return found;
  }

  double number() {
    return random_.below(2) == 0 ? world_.number : one_of(random_, std::array{0.0, -1.5, 2.0});
  }
  /// It changes between calls.
  [[nodiscard]] std::int64_t position() const { return world_.number > 0 ? 1 : 0; }
  /// Returns indices of the first and the last row, which are in range even if there is none.
  static Array ends(const Array& a) { return -arange(a.rank() > 0 && a.shape()[0] > 0 ? 2 : 0); }
  Array& handle() { return world_.handles[random_.below(std::ssize(world_.handles))]; }

  void add(const Array& result) {
    if (result.rank() < 5) pool_.push_back(result);
  }

  void execute(std::int64_t statement) {
    Array a = pick();
    const Array b = pick_for(a.shape());
    const double n = number();
    const Array& bias = world_.parameters[1];
    const Array& matrix = world_.parameters[2];
    // clang-format off
    switch (statement) {
      case 0: return add(a + b);
      case 1: return add(tanh(a * b));
      case 2: return add(relu(a));
      case 3: return add((n - a) * n);
      case 4: return add(a / (square(b) + 1));
      case 5: return add(maximum(a, b) + minimum(a, n));
      case 6: return add(where(a > n, sigmoid(a), b));
      case 7: return add(sum(a));
      case 8: return add(mean(a, {.axes = {-1}, .keepdims = true}));
      case 9: return add(max(a, {.axes = {0}}));
      case 10: return add(softmax(a, -1));
      case 11: return add(matmul(a, matrix));
      case 12: return add(relu(linear(a, matrix, bias)));
      case 13: return add(transpose(a));
      case 14: return add(reshape(a, {a.size()}));
      case 15: return add(expand_dims(a, 0));
      case 16: return add(concatenate({slice(a, -1, {1}), slice(a, -1, {0, 1})}, -1));
      case 17: return add(full(a.shape(), n));
      case 18: return add(astype(arange(a.rank() == 0 ? 1 : a.shape()[-1]) * 2, DType::float32) + a);
      case 19: return add(astype(power(astype(abs(a), DType::float64) + 1, n), DType::float32));
      case 20: return add(astype(astype(a > 0, DType::int32) * std::lround(4 * n), DType::float32));
      case 21: return add(softplus(a) + gelu(b));
      case 22: return add(detach(a));
      case 23: return add(copy(a));
      case 24: return add(broadcast_to(b, a.shape()));
      case 25: return add(cumsum(a, 0));
      case 26: return void(a += b);
      case 27: return void(a *= n);
      case 28: return void(a.assign(b));
      case 29: return void(assign_slice(a, {{0, 1}}, sum(b)));
      case 30: { const NoGrad off; return void(a -= b * 0.25); }
      case 31: { const NoGrad off; return add(a * b); }
      case 32: return add(a(-1));
      case 33: return add(a(Slice{1}));
      case 34: return add(a(ellipsis, Slice{.step = -2}));
      case 35: return void(a(ellipsis, Slice{position(), position() + 1}) = sum(b));
      case 36: return void(a(0) += a(-1));
      case 37: return void(a(b > n) = n);
      case 38: return add(a(ends(a)));
      case 39: return void(a(ends(a)) *= mean(b));
      case 40: return add(rand(a.shape()) + dropout(a, 0.5));
      case 41: return void(handle() = a);
      case 42: return void(handle() = detach(a));
      case 43: { Array& kept = handle(); return void(kept = (kept * 0.5) + pick_for(kept.shape())); }
      case 44: return add(handle());
      case 45: return void(handle() += pick());
      case 46: case 47: return differentiate(a, one_of(random_, world_.parameters), false);
      case 48: return differentiate(tanh(a * b), b, false);
      case 49: case 50: return differentiate(tanh(a), one_of(random_, world_.parameters), true);
      default: return add(a * one_of(random_, world_.parameters));
    }
    // clang-format on
  }

  void differentiate(const Array& value, const Array& by, bool twice) {
    // Only a compiled function can differentiate by its arguments.
    if (!detail::depends_on_parameter(detail::data_of(detail::as_recorded(by)).edge)) return;
    const Array first = grad(sum(value), {by}, {.keep_tape = true, .differentiable = twice})[0];
    add(first);
    if (twice) add(grad(sum(square(first)), {by}, {.keep_tape = true})[0]);
  }

  Generator random_;
  World& world_;
  Arrays pool_;
};

Array next_argument(World& world, const Shape& shape) {
  switch (world.pure ? 0 : world.random.below(8)) {
    case 1:
      return one_of(world.random, world.handles);
    case 2:
      return one_of(world.random, world.parameters);
    case 3:
      return tanh(world.parameters[1] * world.draw(shape));
    default:
      return world.draw(shape);
  }
}

void act_between_calls(World& world, const Arrays& results) {
  Generator& random = world.random;
  if (random.below(2) == 0) world.number = random.uniform(-1, 1);
  if (random.below(6) == 0) world.handles[0] = world.draw({world.rows, world.columns});
  if (random.below(6) == 0) world.replace_optimizer();
  if (random.below(2) != 0) return;
  const Array from = one_of(random, results.empty() || random.below(3) == 0 ? world.handles : results);
  world.attempt(-1, [&] {
    for (const Array& gradient : grad(sum(from), world.parameters, {.keep_tape = true}))
      world.outcome.arrays.push_back(gradient);
  });
}

}  // namespace

Outcome run_random_program(std::uint32_t seed, bool pure,
                           const std::function<ProgramBody(ProgramBody)>& wrap) {
  World world(seed, pure);
  const ProgramBody function =
      wrap([&](const Array& x, const Array& y) { return Call(~seed, world, x, y).run(); });
  sluice::seed(seed);
  Arrays& seen = world.outcome.arrays;
  for (int call = 0; call < 4; ++call) {
    const std::int64_t rows = pure && call == 2 ? world.rows + 1 : world.rows;
    const Array x = next_argument(world, {rows, world.columns});
    const Array y = !pure && world.random.below(8) == 0 ? x : next_argument(world, {world.columns});
    const Arrays results = function(x, y);
    // They are not copied, so a result that is an alias shows what is written later.
    seen.insert(seen.end(), results.begin(), results.end());
    seen.insert(seen.end(), {x, y});
    if (!pure) act_between_calls(world, results);
  }
  seen.insert(seen.end(), world.handles.begin(), world.handles.end());
  seen.insert(seen.end(), world.parameters.begin(), world.parameters.end());
  seen.push_back(world.sgd->skipped_steps());
  return std::move(world.outcome);
}

}  // namespace sluice::testing
