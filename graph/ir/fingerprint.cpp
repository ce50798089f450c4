#include "graph/ir/fingerprint.h"

#include <cstring>

#include "graph/ir/prefetch.h"
#include "graph/runtime/run_time_numbers.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/regions.h"

namespace sluice::detail {
namespace {

/// Appends fields to a string without a call or capacity check for each, since this runs at every trace.
class Writer final : public Attributes {
 public:
  explicit Writer(std::string& bytes) : bytes_(bytes) { bytes_.resize(bytes_.capacity()); }
  ~Writer() override { bytes_.resize(size_); }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  template <typename... Fields>
  void put(const Fields&... fields) {
    make_room((sizeof(Fields) + ...));                                 // NOLINT(bugprone-sizeof-expression)
    (append(static_cast<const void*>(&fields), sizeof(Fields)), ...);  // NOLINT(bugprone-sizeof-expression)
  }

  void put_text(std::string_view text) {
    make_room(text.size() + 1);
    append(text.data(), text.size());
    bytes_[size_++] = '\0';
  }

  void put_shape(const Shape& shape) {
    put(static_cast<std::uint8_t>(shape.rank()));
    for (const std::int64_t size : shape) put(size);
  }

  /// An operand's shape is nearly always its value's own.
  void put_ref(const Program& program, const ValueRef& ref) {
    const bool is_whole = program.is_whole(ref);
    put(ref.value, is_whole);
    if (!is_whole) put_shape(ref.shape);
  }

  void add(std::string_view name, double value) override {
    put_text(name);
    put(value);
  }

 private:
  void make_room(std::size_t more) {
    if (size_ + more > bytes_.size()) bytes_.resize(2 * (size_ + more));
  }
  void append(const void* data, std::size_t count) {
    std::memcpy(bytes_.data() + size_, data, count);
    size_ += count;
  }

  std::string& bytes_;
  std::size_t size_ = 0;
};

void put_operator(Writer& out, const Op& op, std::vector<double>& numbers) {
  out.put(typeid(op).name());
  out.put_text(op.name());
  if (const std::optional<double> number = number_of(op)) {
    numbers.push_back(*number);
    if (const Region* region = only_region(op)) out.put_shape(region->strides);
    if (typeid(op) == typeid(BinaryWithNumber))
      out.put(static_cast<const BinaryWithNumber&>(op).number_first);
  } else {
    op.describe(out);
  }
  out.put_text("");
}

}  // namespace

void take_fingerprint(const Program& program, Fingerprint& print) {
  print.numbers.clear();
  Writer out(print.structure);
  const Numerics settings = numerics();
  out.put(settings.deterministic, settings.tf32, program.values.size(), program.externals.size(),
          program.steps.size(), program.results.size());
  for (const TensorType& type : program.values) {
    out.put(type.dtype, type.layout, type.device.kind, type.device.index);
    out.put_shape(type.shape);
  }
  for (const External& external : program.externals) {
    out.put(external.kind, external.value,
            external.written.has_value() ? external.written->value : external.value);
  }
  for (const Step& step : program.steps) {
    prefetch_step(program, &step - program.steps.data());
    put_operator(out, *step.op, print.numbers);
    // The source line is part of the plan, because the plan's errors name it.
    out.put(step.where.file_name(), step.where.line(), step.background, step.priority,
            static_cast<std::uint32_t>(step.inputs.size()), static_cast<std::uint32_t>(step.outputs.size()));
    for (const ValueRef& input : step.inputs) out.put_ref(program, input);
    for (const ValueId output : step.outputs) out.put(output);
  }
  for (const ValueRef& result : program.results) out.put_ref(program, result);
}

std::string exact_fingerprint(const Program& program) {
  Fingerprint print;
  take_fingerprint(program, print);
  return print.structure.append(reinterpret_cast<const char*>(print.numbers.data()),
                                print.numbers.size() * sizeof(double));
}

}  // namespace sluice::detail
