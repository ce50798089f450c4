#include "io/text/jinja/parser.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "io/text/jinja/lexer.h"
#include "io/text/jinja/limits.h"

namespace sluice::detail::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  /// Stops before the word of a tag in `ends`, or at the end if there are none.
  Node block(Words ends) {
    check_depth(++depth_);
    Node result = make(Kind::block);
    while (peek().kind != Token::Kind::end) {
      if (peek().kind == Token::Kind::text) {
        add(result, make(Kind::print, "", make(Kind::string, next())));
      } else if (take("{{")) {
        add(result, make(Kind::print, "", expression()));
        expect("}}");
      } else {
        expect("{%");
        if (at(ends)) break;
        add(result, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0 && !at(ends)) fail("line {}: {:?} is missing", peek().line, *std::rbegin(ends));
    --depth_;
    return result;
  }

 private:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] bool at(Words words, std::size_t ahead = 0) const {
    return peek(ahead).kind == Token::Kind::word && std::ranges::count(words, peek(ahead).text) > 0;
  }
  [[nodiscard]] bool at_name() const {
    return peek().kind == Token::Kind::word &&
           (std::isalpha(static_cast<unsigned char>(peek().text[0])) != 0 || peek().text[0] == '_');
  }
  std::string next() { return tokens_[place_++].text; }
  bool take(std::string_view word) { return at({word}) && !next().empty(); }
  void expect(std::string_view word) {
    if (!take(word)) fail("line {}: expected {:?}, but found {:?}", peek().line, word, peek().text);
  }
  std::string name() {
    if (!at_name()) fail("line {}: {:?} is misplaced or not supported", peek().line, peek().text);
    return next();
  }
  [[noreturn]] void refuse(std::string_view what) const {
    fail("line {}: {} is not supported", peek().line, what);
  }
  void check_depth(int depth) const {
    if (depth > kMostDepth) fail("line {}: the nesting is deeper than {}", peek().line, kMostDepth);
  }

  void add(Node& parent, Node child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    check_depth(parent.depth);
    parent.children.push_back(std::move(child));
  }
  template <typename... Children>
  [[nodiscard]] Node make(Kind kind, std::string text = "", Children... children) const {
    Node node{.kind = kind, .text = std::move(text), .children = {}, .line = peek().line};
    (add(node, std::move(children)), ...);
    return node;
  }

  Node body(Words ends) {
    expect("%}");
    return block(ends);
  }

  Node statement() {
    if (take("if")) return branch();
    if (take("for")) return loop();
    if (take("set")) return assignment();
    if (loops_ > 0 && at({"break", "continue"})) return make(Kind::jump, next());
    if (!take("generation"))
      fail("line {}: the tag {:?} is misplaced or not supported", peek().line, peek().text);
    Node node = make(Kind::scope, "", body({"endgeneration"}));
    next();
    return node;
  }

  Node branch() {
    Node node = make(Kind::branch);
    do {
      add(node, logic());
      add(node, body({"elif", "else", "endif"}));
    } while (take("elif"));
    if (take("else")) add(node, body({"endif"}));
    next();
    return node;
  }

  Node loop() {
    Node node = make(Kind::loop, "", make(Kind::list));
    do add(node.children[0], make(Kind::name, name()));
    while (take(","));
    expect("in");
    add(node, logic());
    add(node, take("if") ? expression() : make(Kind::name, "true"));
    ++loops_;
    add(node, body({"else", "endfor"}));
    --loops_;
    add(node, take("else") ? body({"endfor"}) : make(Kind::block));
    next();
    return node;
  }

  Node assignment() {
    Node node = make(Kind::assign, name());
    if (take(".")) node = make(Kind::assign, name(), make(Kind::name, node.text));
    if (at({"%}", "|", ","})) refuse("a \"set\" of a block or of several names");
    expect("=");
    add(node, expression());
    return node;
  }

  Node expression() {
    check_depth(++depth_);
    Node node = logic();
    while (take("if")) {
      node = make(Kind::choice, "", logic(), std::move(node));
      if (take("else")) add(node, expression());
    }
    --depth_;
    return node;
  }

  Node chain(Kind kind, Words operators, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (at(operators)) {
      node = make(kind, next(), std::move(node));
      add(node, (this->*operand)());
    }
    return node;
  }
  Node logic() { return chain(Kind::logic, {"or"}, &Parser::conjunction); }
  Node conjunction() { return chain(Kind::logic, {"and"}, &Parser::comparison); }
  Node sum() { return chain(Kind::operation, {"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain(Kind::operation, {"~"}, &Parser::product); }
  Node product() { return chain(Kind::operation, {"*", "/", "//", "%", "**"}, &Parser::filtered); }

  [[nodiscard]] bool at_comparison() const {
    return at({"==", "!=", "<", "<=", ">", ">=", "in"}) || (at({"not"}) && at({"in"}, 1));
  }
  Node comparison() {
    int negations = 0;
    while (take("not")) ++negations;
    Node node = sum();
    if (at_comparison()) {
      if (take("not")) ++negations;
      node = make(Kind::operation, next(), std::move(node));
      add(node, sum());
      if (at_comparison()) refuse("a chain of comparisons");
    }
    while (negations-- > 0) node = make(Kind::negation, "", std::move(node));
    return node;
  }

  Node filtered() {
    Node node;
    if (at({"-", "+"})) {
      node = make(Kind::operation, next(), make(Kind::number));
      add(node, postfixed());
    } else {
      node = postfixed();
    }
    while (at({"|", "is"})) {
      const bool is_test = next() == "is";
      const bool negated = is_test && take("not");
      node = make(is_test ? Kind::test : Kind::filter, name(), std::move(node));
      if (take("(")) {
        arguments(node);
      } else if (is_test && (peek().kind != Token::Kind::word || at_name() || at({"[", "{"})) &&
                 !at({"else", "or", "and"})) {
        add(node, postfixed());
      }
      if (negated) node = make(Kind::negation, "", std::move(node));
    }
    return node;
  }

  /// Calls `read` for each item before `closer`.
  template <typename Read>
  void separated(std::string_view closer, const Read& read) {
    while (!at({closer})) {
      read();
      if (!take(",")) break;
    }
    expect(closer);
  }

  void arguments(Node& call) {
    separated(")", [&] {
      if (!at({"="}, 1)) return add(call, expression());
      const std::string keyword = name();
      next();
      add(call, make(Kind::keyword, keyword, expression()));
    });
  }

  Node postfixed() {
    Node node = primary();
    while (at({".", "["})) {
      if (next() == "[") {
        node = subscript(std::move(node));
      } else if (peek().kind == Token::Kind::number) {
        if (node.kind == Kind::number) refuse("a number with a fraction");
        node = make(Kind::item, "", std::move(node), primary());
      } else if (const std::string member = name(); take("(")) {
        node = make(Kind::method, member, std::move(node));
        arguments(node);
      } else {
        node = make(Kind::item, "", std::move(node), make(Kind::string, member));
      }
    }
    return node;
  }

  Node subscript(Node value) {
    const auto bound = [&] { return at({":", "]"}) ? make(Kind::name, "none") : expression(); };
    Node node = make(Kind::item, "", std::move(value), bound());
    if (take(":")) {
      node.kind = Kind::slice;
      add(node, bound());
      take(":");
      add(node, bound());
    }
    expect("]");
    return node;
  }

  Node primary() {
    Node node = make(Kind::list);
    if (peek().kind == Token::Kind::string) {
      node.kind = Kind::string;
      while (peek().kind == Token::Kind::string) node.text += next();
    } else if (peek().kind == Token::Kind::number) {
      node.kind = Kind::number;
      const std::string digits = next();
      const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), node.number);
      if (read.ec != std::errc() || *read.ptr != '\0') refuse("the number " + digits);
    } else if (at({"(", "["})) {
      // A tuple becomes a list.
      const bool is_round = next() == "(";
      bool has_comma = false;
      separated(is_round ? ")" : "]", [&] {
        add(node, expression());
        has_comma = at({","});
      });
      if (is_round && node.children.size() == 1 && !has_comma) return std::move(node.children[0]);
    } else if (take("{")) {
      node.kind = Kind::dict;
      separated("}", [&] {
        add(node, expression());
        expect(":");
        add(node, expression());
      });
    } else {
      node.text = name();
      node.kind = take("(") ? Kind::function : Kind::name;
      if (node.kind == Kind::function) arguments(node);
    }
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t place_ = 0;
  int depth_ = 0;
  int loops_ = 0;
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).block({}); }

}  // namespace sluice::detail::jinja
