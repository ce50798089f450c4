#include "ops/comm/server/server_exchange.h"

#include <algorithm>
#include <cmath>

#include "ops/comm/flat.h"
#include "ops/kernel/kernel.h"

namespace sluice::detail {
namespace {

using Verb = Request::Verb;

struct Share {
  int server;
  Range range;
};

/// Shards the data equally over the servers, so that all their links are used, unless it is small.
std::vector<Share> share_out(std::int64_t count, std::int64_t key, int servers) {
  constexpr std::int64_t kLeastShare = 4096;
  if (count < kLeastShare * servers)
    return {{.server = static_cast<int>(key % servers), .range = {0, count}}};
  const auto start_of = [&](int server) {
    return server == servers ? count : count / kCodeUnit * server / servers * kCodeUnit;
  };
  std::vector<Share> shares;
  for (int server = 0; server < servers; ++server) {
    shares.push_back(
        {.server = server, .range = {start_of(server), start_of(server + 1) - start_of(server)}});
  }
  return shares;
}

class ServerExchangeKernel final : public Kernel {
 public:
  ServerExchangeKernel(const ServerExchange& op, const KernelRequest& request)
      : op_(op),
        is_part_(op.range.count < request.inputs[0].shape.size()),
        shares_(share_out(op.range.count, op.request.key, op.rank->team().size().servers)) {
    needs_.channel = op.rank;
    if (op.has_residual())
      needs_.workspace = 2 * code_bytes(op.request.codec, op.range.count);  // request and reply
  }

  void run(const KernelCall& call) const override {
    if (is_part_) check_in_place(call);
    Request request = op_.request;
    if (request.verb == Verb::push || request.verb == Verb::push_pull) {
      request.rate = *call.input(call.inputs.size() - 2);
    }
    const bool adds_up = !op_.summed && request.sends_values() && !request.sets();
    const Collective local{.kind = adds_up ? Collective::Kind::all_reduce : Collective::Kind::broadcast,
                           .among = request.verb == Verb::sum ? RankScope::all : RankScope::process,
                           .count = op_.range.count,
                           .key = request.key};
    op_.rank->team().run(op_.rank->member(), local, call.input(0) + op_.range.begin,
                         call.output(0) + op_.range.begin,
                         [&](void* values) { speak(request, static_cast<float*>(values), call); });
  }

 private:
  static std::size_t code_bytes(const Codec& codec, std::int64_t count) {
    return codec.words(count) * sizeof(std::uint32_t);
  }

  void speak(Request request, float* values, const KernelCall& call) const {
    const Team& team = op_.rank->team();
    const std::int64_t count = op_.range.count;
    if (request.sets() && team.size().process != 0) return;
    const bool pushes = request.verb == Verb::push || request.verb == Verb::push_pull;
    if (pushes && !std::isfinite(*call.input(call.inputs.size() - 1))) request.verb = Verb::pull;

    auto* out = reinterpret_cast<std::byte*>(values);
    if (op_.has_residual() && request.sends_values()) {
      out = static_cast<std::byte*>(call.workspace);
      encode_all(request.codec, values, call.input(1), call.output(1), reinterpret_cast<std::uint32_t*>(out),
                 count);
    } else if (op_.has_residual() && call.inputs[1] != call.outputs[1]) {
      std::copy_n(call.input(1), count, call.output(1));
    }
    const Codec reply = request.reply_codec();
    const bool decodes = reply.kind != Codec::Kind::none;
    std::byte* back = decodes ? out + code_bytes(request.codec, count) : reinterpret_cast<std::byte*>(values);

    std::vector<Request> requests(shares_.size(), request);
    std::vector<Outgoing> sent;
    std::vector<Incoming> received;
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      const int server = team.size().processes + shares_[i].server;
      const Range range = shares_[i].range;
      requests[i].count = range.count;
      sent.push_back({.to = server, .data = &requests[i], .bytes = sizeof(Request), .is_request = true});
      if (request.sends_values()) {
        sent.push_back(
            {server, out + code_bytes(request.codec, range.begin), code_bytes(request.codec, range.count)});
      }
      if (request.gets_values() || request.sets()) {
        received.push_back({server, back + code_bytes(reply, range.begin),
                            request.sets() ? 0 : code_bytes(reply, range.count)});
      }
    }
    op_.rank->count_push(request.sends_values() ? code_bytes(request.codec, count) : 0);
    team.network().exchange(sent, {});  // sends first, as the answer may overwrite the data
    team.network().exchange({}, received);
    if (decodes) decode_all(reply, reinterpret_cast<const std::uint32_t*>(back), 1, values, count);
  }

  ServerExchange op_;
  bool is_part_;
  std::vector<Share> shares_;
};

const bool server_exchange_registered =
    register_kernel<ServerExchange, ServerExchangeKernel>(Device::Kind::cpu);

}  // namespace

void ServerExchange::describe(Attributes& attributes) const {
  attributes.add("channel", static_cast<double>(rank->id()));
  attributes.add("verb", static_cast<double>(request.verb));
  attributes.add("key", static_cast<double>(request.key));
  attributes.add("summed", summed ? 1 : 0);
  attributes.add("momentum", request.rule.momentum);
  attributes.add("weight_decay", request.rule.weight_decay);
  attributes.add("nesterov", request.rule.nesterov ? 1 : 0);
  describe_range(attributes, range);
  describe_codec(attributes, request.codec);
}

std::vector<TensorType> ServerExchange::infer(std::span<const TensorType> inputs) const {
  rank->team().check();
  return {inputs.begin(), inputs.begin() + (has_residual() ? 2 : 1)};
}

}  // namespace sluice::detail
