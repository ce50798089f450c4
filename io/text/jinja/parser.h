#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::detail::jinja {

/// The comments say what a node's children are.
enum class Kind {
  block,      // statements
  scope,      // a block
  print,      // a value
  branch,     // pairs of a condition and a block, and perhaps a last block
  loop,       // a list of names, the items, a condition, the body and the block for no items
  assign,     // a value, after the namespace's name if there is one
  jump,       // none; the text is "break" or "continue"
  string,     // none
  number,     // none
  name,       // none
  list,       // items
  dict,       // keys and values in turn
  item,       // a value and a key
  slice,      // a value, a start, a stop and a step
  choice,     // a condition, a value and perhaps another
  negation,   // a value
  logic,      // two values; the text is "and" or "or"
  operation,  // two values
  keyword,    // an argument's value
  function,   // arguments
  method,     // a value and arguments, as for the next two
  filter,
  test,
};

struct Node {
  Kind kind = Kind::block;
  /// This is the node's literal text, name or operator.
  std::string text;
  std::vector<Node> children;
  std::int64_t number = 0;
  int line = 0;
  int depth = 0;
};

/// Throws an error that starts with the line if the syntax is wrong or not supported.
Node parse(std::string_view source);

}  // namespace sluice::detail::jinja
