#include "ops/comm/communicate.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <algorithm>
#include <cstring>

#include "ops/comm/flat.h"
#include "ops/core/apply.h"
#include "ops/core/call_settings.h"
#include "ops/core/checks.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

using Kind = Collective::Kind;

bool only_meets(Kind kind) { return kind == Kind::barrier || kind == Kind::end; }

/// This kernel serves every device, since the rank chooses the transport.
class CommunicateKernel final : public Kernel {
 public:
  CommunicateKernel(const Communicate& op, const KernelRequest& request)
      : rank_(*op.rank), collective_(op.collective) {
    const std::size_t whole = request.inputs[0].bytes();
    const std::size_t bytes = op.range.has_value() ? op.range->count * sizeof(float) : whole;
    offset_ = op.range.has_value() ? op.range->begin * sizeof(float) : 0;
    is_part_ = bytes < whole;
    collective_.count =
        only_meets(collective_.kind) ? 0 : static_cast<std::int64_t>(bytes / size_of(collective_.dtype));
    collective_.on_gpu = request.device.is_gpu();
    if (collective_.on_gpu && collective_.compares_floats() && collective_.kind == Kind::reduce_scatter)
      needs_.workspace = bytes;
    needs_.stream = StreamRole::communication;
    needs_.channel = op.rank;
  }

  void run(const KernelCall& call) const override {
    if (is_part_) check_in_place(call);
    const std::byte* in = call.input<std::byte>(0) + offset_;
    std::byte* out = call.output<std::byte>(0) + offset_;
    if (call.stream == nullptr) return rank_.run(collective_, in, out);
    rank_.queue(collective_, in, out, needs_.workspace > 0 ? call.workspace : out, *call.stream);
  }

 private:
  Rank& rank_;
  Collective collective_;
  std::size_t offset_;
  bool is_part_;
};

const bool communicate_registered = register_kernel<Communicate, CommunicateKernel>(Device::Kind::cpu) &&
                                    register_kernel<Communicate, CommunicateKernel>(Device::Kind::gpu);

}  // namespace

void Communicate::describe(Attributes& attributes) const {
  attributes.add("channel", static_cast<double>(rank->id()));
  attributes.add("dtype", static_cast<double>(collective.dtype));
  if (collective.combine != Combine::sum) attributes.add("combine", static_cast<double>(collective.combine));
  if (collective.among == RankScope::process) attributes.add("within_process", 1);
  if (collective.kind == Kind::broadcast) attributes.add("root", collective.root);
  if (collective.key != 0) attributes.add("buffer", static_cast<double>(-collective.key));
  if (range.has_value()) describe_range(attributes, *range);
}

Traits Communicate::traits() const {
  return {.differentiable_inputs =
              collective.dtype == DType::float32 || collective.dtype == DType::float64 ? slots(0) : 0,
          .keeps_devices = true,
          .communicates = true};
}

std::vector<TensorType> Communicate::infer(std::span<const TensorType> inputs) const {
  rank->team().check();
  const int ranks = rank->team().ranks(collective.among);
  Shape shape = inputs[0].shape;
  if (collective.kind == Kind::all_gather) {
    if (shape.rank() == 0) shape = {1};
    shape[0] *= ranks;
  } else if (collective.kind == Kind::reduce_scatter) {
    require(shape.rank() > 0 && shape[0] % ranks == 0, "the first axis of {} does not divide among {} ranks",
            shape, ranks);
    shape[0] /= ranks;
  }
  return {inputs[0].with(shape)};
}

Slots Communicate::in_place(std::size_t /*output*/) const {
  return collective.kind == Kind::all_gather || collective.kind == Kind::reduce_scatter ? 0 : slots(0);
}

std::vector<Array> Communicate::gradient(const Backward& backward) const {
  if (collective.combine != Combine::sum) return Op::gradient(backward);
  const TensorType& input = backward.input_types[0];
  Kind adjoint = Kind::all_reduce;
  if (collective.kind == Kind::all_gather) adjoint = Kind::reduce_scatter;
  if (collective.kind == Kind::reduce_scatter) adjoint = Kind::all_gather;
  const Array total = communicate(rank, {.kind = adjoint, .among = collective.among}, backward.gradient());
  // The gradient is zeros rather than undefined, so that this rank also runs the earlier collectives.
  if (collective.kind == Kind::broadcast && collective.root != rank->number()) {
    return {zeros(input.shape, {.device = input.device})};
  }
  return {total.shape() == input.shape ? total : reshape(total, input.shape)};
}

Array communicate(const std::shared_ptr<Rank>& rank, const Collective& collective, const Array& x,
                  Where where) {
  const Array reachable = rank->reaches(x.device(), collective.among) ? x : to_device(x, cpu(), where);
  return to_device(apply(Communicate(rank, collective), {reachable}, where), x.device(), where);
}

Array meet(const std::shared_ptr<Rank>& rank, Kind kind, Where where) {
  const InBackground beside;
  return communicate(rank, {.kind = kind}, zeros({}, {.device = cpu()}, where), where);
}

std::vector<std::string> gather_texts(const std::string& text, const parallel::Communicator& world,
                                      Where where) {
  const auto gather = [&](const std::vector<std::int64_t>& words) {
    return parallel::all_gather(array(words, {std::ssize(words)}, cpu(), where), world, where)
        .to_vector<std::int64_t>(where);
  };
  const std::vector<std::int64_t> lengths = gather({std::ssize(text)});
  std::vector<std::int64_t> own((std::ranges::max(lengths) / sizeof(std::int64_t)) + 1);
  std::memcpy(own.data(), text.data(), text.size());
  const std::vector<std::int64_t> all = gather(own);

  std::vector<std::string> texts;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    texts.emplace_back(reinterpret_cast<const char*>(all.data() + (i * own.size())), lengths[i]);
  }
  return texts;
}

}  // namespace sluice::detail
