#include "io/text/jinja/render.h"

#include <map>

#include "io/text/jinja/builtins.h"

namespace sluice::detail::jinja {
namespace {

using Scope = std::map<std::string, Shared>;
enum class Flow { onward, next_item, out_of_loop };

class Renderer {
 public:
  std::string render(const Node& program, Value variables) {
    try {
      Scope& globals = scopes_.emplace_back();
      for (const char* name : {"true", "True"}) globals[name] = make(true);
      for (const char* name : {"false", "False"}) globals[name] = make(false);
      for (const char* name : {"none", "None"}) globals[name] = make(nullptr);
      // Templates ask whether these functions are defined.
      for (const char* name : {"strftime_now", "raise_exception", "range", "namespace"})
        globals[name] = make_namespace({});
      for (const auto& entry : variables.items()) globals[entry.key()] = make(std::move(entry.value()));
      run(program);
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
    return std::move(output_);
  }

 private:
  void charge(std::size_t bytes) {
    work_ += bytes;
    if (work_ > kMostWork) fail("the template works through more than {} MiB of values", kMostWork >> 20U);
  }
  Shared make(Value value) {
    charge(weigh(value));
    return std::make_shared<const Value>(std::move(value));
  }
  Shared make_namespace(Scope members) {
    charge(256 * (members.size() + 1));
    namespaces_.push_back(std::move(members));
    return make(Value::binary({}, namespaces_.size() - 1));
  }
  Scope& members(const Value& value) {
    if (!value.is_binary()) fail("expected a namespace, but found {}", type_of(value));
    return namespaces_[value.get_binary().subtype()];
  }
  void visit(const Node& node) {
    line_ = node.line;
    charge(32 + node.text.size());
  }

  Flow run(const Node& node) {
    visit(node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::print:
        output_ += to_text(*evaluate(parts[0]));
        check_bytes(output_.size());
        return Flow::onward;
      case Kind::branch:
        for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
          if (is_true(*evaluate(parts[i]))) return run(parts[i + 1]);
        }
        return parts.size() % 2 == 1 ? run(parts.back()) : Flow::onward;
      case Kind::assign: {
        Shared value = evaluate(parts.back());
        (parts.size() == 1 ? scopes_.back() : members(*evaluate(parts[0])))[node.text] = std::move(value);
        return Flow::onward;
      }
      case Kind::jump:
        return node.text == "break" ? Flow::out_of_loop : Flow::next_item;
      case Kind::scope:
        return run_in({}, parts[0]);
      case Kind::loop:
        return run_loop(parts);
      default:
        for (const Node& part : parts) {
          if (const Flow flow = run(part); flow != Flow::onward) return flow;
        }
        return Flow::onward;
    }
  }

  Flow run_in(Scope scope, const Node& block) {
    scopes_.push_back(std::move(scope));
    const Flow flow = run(block);
    scopes_.pop_back();
    return flow;
  }

  Scope name_item(const std::vector<Node>& names, const Shared& value) {
    for (const Node& name : names) visit(name);
    if (names.size() == 1) return {{names[0].text, value}};
    if (!value->is_array() || value->size() != names.size())
      fail("{} cannot be unpacked into {} names", type_of(*value), names.size());
    Scope scope;
    for (std::size_t i = 0; i < names.size(); ++i) scope[names[i].text] = Shared(value, &(*value)[i]);
    return scope;
  }

  Flow run_loop(const std::vector<Node>& parts) {
    Shared all = evaluate(parts[1]);
    if (!all->is_array()) all = make(to_list(*all));
    std::vector<Shared> items;
    for (const Value& one : *all) {
      if (++iterations_ > kMostIterations) fail("the loops run more than {} times", kMostIterations);
      scopes_.push_back(name_item(parts[0].children, Shared(all, &one)));
      if (is_true(*evaluate(parts[2]))) items.emplace_back(all, &one);
      scopes_.pop_back();
    }
    if (items.empty()) return run_in({}, parts[4]);
    const std::size_t size = items.size();
    const Shared loop = make_namespace({{"length", make(size)}});
    for (std::size_t i = 0; i < size; ++i) {
      Scope& state = members(*loop);
      state["index"] = make(i + 1);
      state["index0"] = make(i);
      state["revindex"] = make(size - i);
      state["revindex0"] = make(size - i - 1);
      state["first"] = make(i == 0);
      state["last"] = make(i + 1 == size);
      state["previtem"] = i > 0 ? items[i - 1] : undefined_;
      state["nextitem"] = i + 1 < size ? items[i + 1] : undefined_;
      Scope scope = name_item(parts[0].children, items[i]);
      scope["loop"] = loop;
      if (run_in(std::move(scope), parts[3]) == Flow::out_of_loop) break;
    }
    return Flow::onward;
  }

  /// Evaluates a value that will be read through, and charges for that.
  Shared read(const Node& node) {
    Shared value = evaluate(node);
    charge(weigh(*value));
    return value;
  }

  Shared evaluate(const Node& node) {
    visit(node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::string:
        return make(node.text);
      case Kind::number:
        return make(node.number);
      case Kind::name:
        for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
          if (const auto found = scope->find(node.text); found != scope->end()) return found->second;
        }
        return undefined_;
      case Kind::list: {
        Value list = Value::array();
        for (const Node& part : parts) list.push_back(*read(part));
        return make(std::move(list));
      }
      case Kind::dict: {
        Value dict = Value::object();
        for (std::size_t i = 0; i < parts.size(); i += 2)
          set_key(dict, as_string(*read(parts[i])), *read(parts[i + 1]));
        return make(std::move(dict));
      }
      case Kind::item:
        return look_up(evaluate(parts[0]), parts[1]);
      case Kind::slice:
        return make(slice(*read(parts[0]), *read(parts[1]), *read(parts[2]), *read(parts[3])));
      case Kind::choice:
        if (is_true(*evaluate(parts[0]))) return evaluate(parts[1]);
        return parts.size() > 2 ? evaluate(parts[2]) : undefined_;
      case Kind::negation:
        return make(!is_true(*evaluate(parts[0])));
      case Kind::logic: {
        Shared left = evaluate(parts[0]);
        return is_true(*left) == (node.text == "or") ? left : evaluate(parts[1]);
      }
      case Kind::operation: {
        const Shared left = read(parts[0]);
        return make(operate(node.text, *left, *read(parts[1])));
      }
      case Kind::keyword:
        return evaluate(parts[0]);
      default:
        return invoke(node);
    }
  }

  Shared look_up(const Shared& value, const Node& key_node) {
    const Shared key = read(key_node);
    if (value->is_binary()) {
      const Scope& scope = members(*value);
      return scope.contains(as_string(*key)) ? scope.at(as_string(*key)) : undefined_;
    }
    if (const Value* found = find_item(*value, *key)) return {value, found};
    if (value->is_string() && !key->is_string()) charge(weigh(*value));
    return make(item(*value, *key));
  }

  Shared invoke(const Node& node) {
    auto part = node.children.begin();
    const Shared value = node.kind == Kind::function ? undefined_ : evaluate(*part++);
    Call call{node.text, {}};
    std::size_t given = 0;
    for (; part != node.children.end(); ++part) {
      call.arguments.emplace_back(part->kind == Kind::keyword ? part->text : "", evaluate(*part));
      given += weigh(*call.arguments.back().second);
    }
    line_ = node.line;
    // A filter may go through its arguments once for each item.
    charge(given * (node.kind == Kind::filter && value->is_structured() ? value->size() + 1 : 1));
    if (node.text != "length" || !value->is_array()) charge(weigh(*value));
    if (node.kind == Kind::method) return make(call_method(call, *value));
    if (node.kind == Kind::filter) return make(call_filter(call, *value));
    if (node.kind == Kind::test) return make(call_test(call, *value));
    if (node.text != "namespace") return make(call_function(call));
    Scope scope(call.arguments.begin(), call.arguments.end());
    if (scope.contains("")) fail("an argument of \"namespace\" without a keyword is not supported");
    return make_namespace(std::move(scope));
  }

  const Shared undefined_ = std::make_shared<const Value>(undefined());
  std::vector<Scope> scopes_;
  std::vector<Scope> namespaces_;
  std::string output_;
  std::size_t work_ = 0;
  std::size_t iterations_ = 0;
  int line_ = 1;
};

}  // namespace

std::string render(const Node& program, Value variables) {
  return Renderer().render(program, std::move(variables));
}

}  // namespace sluice::detail::jinja
