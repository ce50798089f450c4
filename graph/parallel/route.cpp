#include "graph/parallel/route.h"

#include <sluice/ops/creation.h>
#include <sluice/ops/movement.h>

#include <array>
#include <cmath>

#include "ops/comm/communicate.h"
#include "ops/comm/flat.h"
#include "ops/comm/server/server_exchange.h"
#include "ops/core/apply.h"
#include "ops/core/checks.h"

namespace sluice {
namespace {

using parallel::StoreType;

constexpr std::array<std::pair<std::string_view, StoreType>, 8> kStoreNames = {{
    {"local", StoreType::local},
    {"device", StoreType::device},
    {"nccl", StoreType::nccl},
    {"dist_sync", StoreType::dist_sync},
    {"dist_device_sync", StoreType::dist_device_sync},
    {"dist_async", StoreType::dist_async},
    {"dist", StoreType::dist_sync},
    {"dist_sync_device", StoreType::dist_device_sync},
}};

}  // namespace

StoreType parallel::parse_store_type(std::string_view name, Where where) {
  for (const auto& [known, type] : kStoreNames) {
    if (detail::is_word(name, known)) return type;
  }
  throw Error(
      fmt::format(
          "there is no store {:?}; choose local, device, nccl, dist_sync, dist_device_sync or dist_async",
          name),
      where);
}

std::string parallel::to_string(StoreType type) {
  return std::string(kStoreNames.at(static_cast<std::size_t>(type)).first);
}

namespace detail {
namespace {

using Kind = Collective::Kind;

Codec codec_of(const parallel::Compression& compression) {
  using Type = parallel::Compression::Type;
  const auto [type, threshold, batch_size] = compression;
  require(batch_size >= 1, "the compression's batch size must be at least 1, but is {}", batch_size);
  const auto level = static_cast<float>(threshold);
  switch (type) {
    case Type::none:
      return {};
    case Type::float16:
      return {.kind = Codec::Kind::float16};
    case Type::bfloat16:
      return {.kind = Codec::Kind::bfloat16};
    case Type::one_bit:
      require(std::isfinite(level), "the threshold must be finite, but is {}", threshold);
      return {.kind = Codec::Kind::one_bit, .threshold = level, .step = 1};
    case Type::two_bit:
      require(std::isfinite(level) && level > 0, "the 2-bit threshold must be finite and above 0, but is {}",
              threshold);
      return {.kind = Codec::Kind::two_bit, .threshold = level, .step = level};
  }
  throw Error("the compression's type is not one of Compression::Type");
}

}  // namespace

Store::Store(StoreType store_type, const parallel::Communicator& job,
             const parallel::Compression& compression)
    : type(store_type), world(job), rank(CommunicatorAccess::rank(job)), codec(codec_of(compression)) {
  codec.threshold = static_cast<float>(static_cast<double>(codec.threshold) / compression.batch_size);
  codec.step = static_cast<float>(static_cast<double>(codec.step) / compression.batch_size);
  require(!is_async() || world.servers() > 0, "dist_async needs at least one server to hold the weights");
  require(type < StoreType::dist_sync || rank != nullptr, "{} needs the Communicator that launch gives",
          to_string(type));
  if (type != StoreType::nccl) return;
  require(world.device().is_gpu(), "the nccl store needs GPUs, but this rank is on {}",
          to_string(world.device()));
  require(device_linker() != nullptr, "the nccl store needs NCCL, which Sluice was built without");
  require(world.size() == 1 || rank->reaches(world.device(), RankScope::all),
          "the nccl store needs a GPU for each rank, but some share one");
}

bool Store::uses_servers() const { return type >= StoreType::dist_sync && world.servers() > 0; }

// With one device in each process there is no local sum to compute, and NCCL is the faster transport.
bool Store::sums_on_host() const {
  return type == StoreType::local || is_async() ||
         (type == StoreType::dist_sync &&
          (uses_servers() || world.size() > world.processes() || world.size() == 1));
}

Route::Route(Store store, Device device, const std::vector<Range>& parts) : store_(std::move(store)) {
  const auto stays_on = [&](RankScope among) {
    return !store_.sums_on_host() && (!store_.communicates() || store_.rank->reaches(device, among));
  };
  const bool to_servers = store_.uses_servers();
  sums_first_ = to_servers && device.is_gpu() && store_.world.size() > store_.world.processes() &&
                stays_on(RankScope::process);
  through_host_ = device.is_gpu() && (to_servers || !stays_on(RankScope::all));
  for (const Range range : parts) {
    parts_.push_back(
        {.range = range, .key = store_.communicates() ? store_.rank->next_key() : 0, .residual = {}});
    if (store_.codec.kind == Codec::Kind::none) continue;
    parts_.back().residual = zeros({range.count}, {.device = through_host_ ? cpu() : device});
  }
}

Array Route::depart(const Array& flat) const {
  if (sums_first_)
    apply_into(Communicate(store_.rank, {.kind = Kind::all_reduce, .among = RankScope::process}), {flat},
               {flat});
  return through_host_ ? to_device(flat, cpu()) : flat;
}

void Route::sum(const Array& travelling, std::size_t part) const {
  if (store_.uses_servers()) return ask(Request::Verb::sum, travelling, part);
  const auto& [range, key, residual] = parts_[part];
  const Codec& codec = store_.codec;
  if (codec.kind == Codec::Kind::none) {
    if (store_.communicates())
      apply_into(Communicate(store_.rank, {.kind = Kind::all_reduce, .key = -key}, range), {travelling},
                 {travelling});
    return;
  }
  Array codes = apply_into(Encode(codec, range), {travelling, residual}, {Array(), residual})[0];
  if (store_.communicates() && codec.is_summable()) {
    const DType dtype = codec.kind == Codec::Kind::float16 ? DType::float16 : DType::bfloat16;
    apply_into(Communicate(store_.rank, {.kind = Kind::all_reduce, .dtype = dtype, .key = -key}), {codes},
               {codes});
  } else if (store_.communicates()) {
    codes = communicate(store_.rank, {.kind = Kind::all_gather, .dtype = DType::int64, .key = -key}, codes);
  }
  apply_into(Decode(codec, range), {travelling, codes}, {travelling});
}

void Route::ask(Request::Verb verb, const Array& travelling, std::size_t part,
                const ServerUpdate& update) const {
  const auto& [range, key, residual] = parts_[part];
  Request request{.verb = verb, .rule = update.rule, .key = key};
  std::vector<Array> operands{travelling};
  if (residual.defined() && request.sends_values() && !request.sets()) {
    request.codec = store_.codec;
    operands.push_back(residual);
  }
  const std::vector<Array> targets = operands;
  if (update.rate.defined()) {
    operands.push_back(to_device(update.rate, travelling.device()));
    operands.push_back(to_device(update.gate, travelling.device()));
  }
  apply_into(std::make_shared<const ServerExchange>(store_.rank, request, range, sums_first_), operands,
             targets, Where::current());
}

}  // namespace detail
}  // namespace sluice
