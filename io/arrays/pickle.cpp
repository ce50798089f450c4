#include "io/arrays/pickle.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "ops/core/checks.h"

namespace sluice::detail {

using Kind = Pickled::Kind;

std::int64_t Pickled::as_integer() const {
  require(kind == Kind::integer, "the pickle has something else where an integer belongs");
  return integer;
}

const Pickled& Pickled::at(std::size_t index) const {
  require(index < items.size(), "the pickle has {} items where at least {} belong", items.size(), index + 1);
  return *items[index];
}

/// Runs the binary opcodes of protocols 2 to 5 that build data. Python's `pickletools` describes each.
class Unpickler::Machine {
 public:
  explicit Machine(Unpickler& owner) : owner_(owner) {}

  const Pickled& run() {
    constexpr std::size_t kMostOpcodes = 4'000'000;
    for (std::size_t count = 0;; ++count) {
      require(count < kMostOpcodes, "the pickle has more than the limit of {} opcodes", kMostOpcodes);
      const char opcode = take(1)[0];
      if (opcode == '.') return *pop();
      require(read_scalar(opcode) || read_container(opcode) || read_reference(opcode) || read_object(opcode),
              "the pickle has the opcode {:#04x} at byte {}, which builds no plain data",
              static_cast<unsigned char>(opcode), owner_.position_ - 1);
    }
  }

 private:
  std::string_view take(std::uint64_t count) {
    const std::string_view bytes = owner_.bytes_;
    require(count <= bytes.size() - owner_.position_,
            "the pickle is cut off at byte {}, or longer than the limit of {} MiB", bytes.size(),
            kMostBytes >> 20U);
    return bytes.substr(std::exchange(owner_.position_, owner_.position_ + count), count);
  }

  std::uint64_t number(std::size_t bytes) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(owner_.bytes_.find('\n', owner_.position_) - owner_.position_);
    take(1);
    return text;
  }

  bool push(Pickled value) {
    stack_.push_back(&owner_.values_.emplace_back(std::move(value)));
    return true;
  }
  bool push_integer(std::int64_t value) { return push({Kind::integer, value, std::to_string(value)}); }
  bool push_text(std::size_t size_bytes) {
    return push({Kind::text, 0, std::string(take(number(size_bytes)))});
  }

  /// Returns the top `count` values, from the lowest up.
  std::vector<Pickled*> pop_last(std::size_t count) {
    require(count <= stack_.size(), "the pickle is damaged before byte {}", owner_.position_);
    std::vector<Pickled*> values(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }
  Pickled* pop() { return pop_last(1)[0]; }
  Pickled& top() { return *stack_.emplace_back(pop()); }

  std::vector<Pickled*> pop_marked() {
    require(!marks_.empty(), "the pickle is damaged before byte {}", owner_.position_);
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop_last(stack_.size() - mark);
  }

  bool extend(Kind kind, const std::vector<Pickled*>& items) {
    Pickled& target = top();
    require(target.kind != Kind::call, "it holds a {}, and only tensors and plain containers are read",
            target.text);
    require(target.kind == kind && (kind != Kind::dict || items.size() % 2 == 0),
            "the pickle is damaged before byte {}", owner_.position_);
    target.items.insert(target.items.end(), items.begin(), items.end());
    return true;
  }

  /// An integer of over 64 bits is kept only as a note.
  bool push_long(std::uint64_t bytes) {
    if (bytes > 8) return push({Kind::real, 0, fmt::format("an integer of {} bytes", take(bytes).size())});
    const std::uint64_t spare = (64 - (8 * bytes)) % 64;
    return push_integer(static_cast<std::int64_t>(number(bytes) << spare) >> spare);
  }

  bool read_scalar(char opcode) {
    switch (opcode) {
      case 'N':
        return push({});
      case '\x88':
        return push({Kind::integer, 1, "True"});
      case '\x89':
        return push({Kind::integer, 0, "False"});
      case 'K':
        return push_integer(static_cast<std::int64_t>(number(1)));
      case 'M':
        return push_integer(static_cast<std::int64_t>(number(2)));
      case 'J':
        return push_long(4);
      case '\x8a':
        return push_long(number(1));
      case 'G':
        return push({Kind::real, 0, fmt::to_string(std::bit_cast<double>(__builtin_bswap64(number(8))))});
      case 'U':
      case 'C':
      case '\x8c':
        return push_text(1);
      case 'T':
      case 'B':
      case 'X':
        return push_text(4);
      default:
        return false;
    }
  }

  bool read_container(char opcode) {
    switch (opcode) {
      case '(':
        marks_.push_back(stack_.size());
        return true;
      case '}':
        return push({Kind::dict});
      case ']':
      case ')':
      case '\x8f':
        return push({Kind::list});
      case '\x85':
      case '\x86':
      case '\x87':
        return push({Kind::list, 0, {}, pop_last(opcode - '\x84')});
      case 't':
      case '\x91':
        return push({Kind::list, 0, {}, pop_marked()});
      case 'a':
        return extend(Kind::list, pop_last(1));
      case 'e':
      case '\x90':
        return extend(Kind::list, pop_marked());
      case 's':
        return extend(Kind::dict, pop_last(2));
      case 'u':
        return extend(Kind::dict, pop_marked());
      default:
        return false;
    }
  }

  bool read_reference(char opcode) {
    if (opcode == '\x80' || opcode == '\x95') {  // the protocol, or a frame's length
      take(opcode == '\x80' ? 1 : 8);
    } else if (opcode == 'q' || opcode == 'r' || opcode == '\x94') {
      const std::uint64_t key = opcode == '\x94' ? memo_.size() : number(opcode == 'q' ? 1 : 4);
      memo_[key] = &top();
    } else if (opcode == 'h' || opcode == 'j') {
      const auto found = memo_.find(number(opcode == 'h' ? 1 : 4));
      require(found != memo_.end(), "the pickle is damaged before byte {}", owner_.position_);
      stack_.push_back(found->second);
    } else {
      return false;
    }
    return true;
  }

  bool push_global(std::string_view module, std::string_view name) {
    constexpr std::size_t kLongest = 200;
    return push(
        {Kind::global, 0, fmt::format("{}.{}", module.substr(0, kLongest), name.substr(0, kLongest))});
  }

  /// The calls that rebuild a value take few arguments. Keeping no more bounds the memory.
  static std::vector<Pickled*> arguments(const Pickled& tuple) {
    constexpr std::ptrdiff_t kMost = 8;
    return {tuple.items.begin(), tuple.items.begin() + std::min(std::ssize(tuple.items), kMost)};
  }

  bool read_object(char opcode) {
    if (opcode == 'c') {
      const std::string_view module = line();
      return push_global(module, line());
    }
    if (opcode == 'Q') return push({Kind::persistent, 0, {}, arguments(*pop())});
    if (opcode == 'b') return pop() != nullptr;  // attributes, such as a state dictionary's versions
    if (opcode != '\x93' && opcode != 'R' && opcode != '\x81') return false;
    const std::vector<Pickled*> pair = pop_last(2);
    if (opcode == '\x93') return push_global(pair[0]->text, pair[1]->text);
    require(pair[0]->kind == Kind::global,
            "it is damaged before byte {}, or holds a whole module; save the model's state_dict()",
            owner_.position_);
    if (pair[0]->text != "collections.OrderedDict")
      return push({Kind::call, 0, pair[0]->text, arguments(*pair[1])});
    // Python 2 gave it a list of pairs.
    Pickled dict{Kind::dict};
    for (const Pickled* entry :
         pair[1]->items.empty() ? std::vector<Pickled*>() : std::exchange(pair[1]->items[0]->items, {})) {
      require(entry->items.size() == 2, "the pickle is damaged before byte {}", owner_.position_);
      dict.items.insert(dict.items.end(), entry->items.begin(), entry->items.end());
    }
    return push(std::move(dict));
  }

  Unpickler& owner_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Pickled*> memo_;
};

const Pickled& Unpickler::next() { return Machine(*this).run(); }

}  // namespace sluice::detail
