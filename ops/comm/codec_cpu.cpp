#include "ops/comm/codec.h"
#include "ops/cpu/runs.h"

namespace sluice::detail {
namespace {

/// Makes the codec's kind a compile-time constant, so that the loop does not branch on it.
template <Codec::Kind Kind, typename Body>
void for_each_of_kind(std::int64_t items, const Body& body, std::int64_t grain) {
  parallel_for(items, grain, [&body](std::int64_t begin, std::int64_t end) {
    Body own = body;
    own.codec.kind = Kind;
    for (std::int64_t item = begin; item < end; ++item) own(item);
  });
}

template <typename Body>
void for_each(std::int64_t items, const Body& body, std::int64_t grain = kElementsPerTask) {
  using Kind = Codec::Kind;
  switch (body.codec.kind) {
    case Kind::none:
      return for_each_of_kind<Kind::none>(items, body, grain);
    case Kind::one_bit:
      return for_each_of_kind<Kind::one_bit>(items, body, grain);
    case Kind::two_bit:
      return for_each_of_kind<Kind::two_bit>(items, body, grain);
    case Kind::float16:
      return for_each_of_kind<Kind::float16>(items, body, grain);
    case Kind::bfloat16:
      return for_each_of_kind<Kind::bfloat16>(items, body, grain);
  }
}

}  // namespace

void encode_all(const Codec& codec, const float* values, const float* residual, float* new_residual,
                std::uint32_t* words, std::int64_t count) {
  const EncodeWord job{codec, values, residual, new_residual, words};
  if (!codec.is_scaled) return for_each(codec.words(count), job);
  for_each(count / kFlatUnit, EncodeBlock::of(job, count), kElementsPerTask / kFlatUnit);
}

void decode_all(const Codec& codec, const std::uint32_t* words, int senders, float* values,
                std::int64_t count) {
  for_each(count, DecodeValue{codec, words, codec.words(count), senders, values});
}

}  // namespace sluice::detail
