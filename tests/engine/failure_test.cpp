// What a failing node does to its variables, how waits report it, and calls that are refused.
#include <catch2/generators/catch_generators.hpp>
#include <string>

#include "tests/engine/support.h"

namespace sluice::testing::failure_test {
namespace {

struct Failing {
  Engine engine{{.threads = 2}};
  Variable a = engine.new_variable();
  Variable b = engine.new_variable();
  Variable c = engine.new_variable();
};

TEST_CASE_METHOD(Failing, "a failure names the node, the cause and the line that pushed it") {
  const bool cheap = GENERATE(false, true);
  const Where here = Where::current();
  CHECK_NOTHROW(engine.push(throw_boom, {.writes = {a}, .name = "decode", .cheap = cheap}, here));
  const std::string expected =
      "decode failed: boom (at " + std::string(here.file_name()) + ":" + std::to_string(here.line()) + ")";
  CHECK_THROWS_WITH(engine.wait(a), expected);
  CHECK_THROWS_AS(engine.wait(a), Error);
  CHECK_NOTHROW(engine.wait_all());
}

TEST_CASE_METHOD(Failing, "whatever a node throws is reported in one line") {
  engine.push([] { throw 42; }, {.writes = {a}});  // NOLINT(bugprone-std-exception-baseclass)
  engine.push([] { throw Error("one\ntwo"); }, {.writes = {b}});
  CHECK_THROWS_WITH(engine.wait(a), ContainsSubstring("a node failed: it threw something"));
  CHECK_THROWS_WITH(engine.wait(b), ContainsSubstring("one two"));
}

TEST_CASE_METHOD(Failing, "a failure skips only its dependants, until the variable is overwritten") {
  bool dependant_ran = false;
  bool bystander_ran = false;
  engine.push(throw_boom, {.reads = {c}, .writes = {a}});
  engine.push([&] { dependant_ran = true; }, {.reads = {a}, .writes = {b}});
  engine.push([&] { bystander_ran = true; }, {.reads = {c}, .writes = {c}});
  CHECK_NOTHROW(engine.wait(c));
  CHECK_THROWS_WITH(engine.wait(b), ContainsSubstring("boom"));
  CHECK(bystander_ran);
  CHECK_FALSE(dependant_ran);

  engine.push(do_nothing, {.reads = {a}, .writes = {a}});
  CHECK_THROWS_WITH(engine.wait(a), ContainsSubstring("boom"));
  engine.push(do_nothing, {.writes = {a}});
  CHECK_NOTHROW(engine.wait(a));
  CHECK_THROWS_WITH(engine.wait(b), ContainsSubstring("boom"));
}

TEST_CASE_METHOD(Failing, "a skipped update keeps its value, and one wait downstream hears of it") {
  int weight = 1;
  int copy = 0;
  engine.push(throw_boom, {.writes = {a}});
  engine.push([&] { weight += 10; }, {.reads = {a, b}, .writes = {b}});
  engine.push([&] { weight += 100; }, {.reads = {b}, .writes = {b}});
  engine.push([&] { copy = weight; }, {.reads = {b}, .writes = {c}});
  CHECK_THROWS_WITH(engine.wait(c), ContainsSubstring("boom"));
  CHECK_NOTHROW(engine.wait(c));
  CHECK_NOTHROW(engine.wait(b));
  CHECK_NOTHROW(engine.wait_all());
  CHECK(copy == 101);
}

TEST_CASE_METHOD(Failing, "an update that throws spoils its variable") {
  engine.push(throw_boom, {.reads = {a}, .writes = {a}});
  CHECK_THROWS_AS(engine.wait(a), Error);
  CHECK_THROWS_AS(engine.wait(a), Error);
}

TEST_CASE_METHOD(Failing, "wait_all throws the first failure that nobody read, once") {
  engine.push([] { throw Error("first"); }, {.writes = {a}});
  engine.push([] { throw Error("second"); }, {.writes = {a}});
  engine.push(do_nothing, {.writes = {a}});
  CHECK_NOTHROW(engine.wait(a));
  CHECK_THROWS_WITH(engine.wait_all(), ContainsSubstring("first") && ContainsSubstring("1 more failed"));

  bool ran = false;
  engine.push([&] { ran = true; }, {.reads = {a}});
  CHECK_NOTHROW(engine.wait_all());
  CHECK(ran);
}

TEST_CASE("a node that waits fails, instead of hanging its only worker") {
  Engine engine({.threads = 1});
  const Variable variable = engine.new_variable();
  const NodeOptions options{.writes = {variable}, .cheap = GENERATE(false, true)};
  engine.push([&] { engine.wait(variable); }, options);
  CHECK_THROWS_WITH(engine.wait_all(), ContainsSubstring("a node cannot wait"));
  engine.push([&] { engine.wait_all(); }, options);
  CHECK_THROWS_WITH(engine.wait_all(), ContainsSubstring("a node cannot wait"));
}

TEST_CASE_METHOD(Failing, "mistaken calls throw at once and leave the engine as it was") {
  const Variable foreign = Engine({.threads = 1}).new_variable();
  CHECK_THROWS_WITH(engine.push(do_nothing, {.reads = {a}, .writes = {foreign}}),
                    ContainsSubstring("another engine") && ContainsSubstring("failure_test.cpp"));
  CHECK_THROWS_WITH(engine.push(do_nothing, {.reads = {Variable()}}), ContainsSubstring("is undefined"));
  CHECK_THROWS_WITH(engine.wait(foreign), ContainsSubstring("another engine"));
  CHECK_THROWS_WITH(engine.wait(Variable()), ContainsSubstring("is undefined"));
  CHECK_THROWS_WITH(engine.push(nullptr), ContainsSubstring("is empty"));
  CHECK_THROWS_WITH(Engine({.threads = -1}), ContainsSubstring("got -1"));
  engine.push(do_nothing, {.writes = {a}});
  CHECK_NOTHROW(engine.wait_all());
}

TEST_CASE("the default engine cannot be configured once it has started") {
  wait_all();
  CHECK_THROWS_WITH(configure_default_engine({}), ContainsSubstring("has started"));
}

}  // namespace
}  // namespace sluice::testing::failure_test
