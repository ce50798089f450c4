#include "tests/torch/operator_table.h"

#include <sluice/sluice.h>

namespace sluice {

Shape shape(With sizes) { return Shape(sizes.get<std::vector<std::int64_t>>()); }

DType dtype(With name) {
  auto found = DType::boolean;
  while (to_string(found) != name.get<std::string>()) found = static_cast<DType>(static_cast<int>(found) - 1);
  return found;
}

namespace {

std::vector<Slice> slices(With options) {
  const auto bound = [](With value) {
    return value.is_null() ? std::nullopt : std::optional(value.get<std::int64_t>());
  };
  std::vector<Slice> all;
  for (With each : options["slices"]) all.push_back({bound(each[0]), bound(each[1]), each[2]});
  return all;
}

template <typename Size>
Size size(With values) {
  if constexpr (std::is_same_v<Size, int>)
    return values[0];
  else if constexpr (std::is_same_v<Size, Size2>)
    return {values[0], values[1]};
  else
    return {values[0], values[1], values[2]};
}

template <typename Size>
ConvOptions<Size> convolution(With o) {
  return {size<Size>(o["stride"]), size<Size>(o["padding"]), size<Size>(o["dilation"]), o["groups"]};
}
template <typename Size>
ConvTransposeOptions<Size> transposed(With o) {
  return {size<Size>(o["stride"]), size<Size>(o["padding"]), size<Size>(o["output_padding"]),
          size<Size>(o["dilation"]), o["groups"]};
}
template <typename Size>
PoolOptions<Size> pooling(With o) {
  return {size<Size>(o["window"]), size<Size>(o["stride"]), size<Size>(o["padding"]), o["ceil_mode"],
          o["count_padding"]};
}

Operator plain(Array (*function)(const Array&, Where)) {
  return [=](In x, With) -> Arrays { return {function(x[0], Where::current())}; };
}
Operator along(Array (*function)(const Array&, int, Where)) {
  return [=](In x, With o) -> Arrays { return {function(x[0], o["axis"], Where::current())}; };
}
Operator by_segment(Array (*function)(const Array&, const Array&, std::int64_t, Where)) {
  return [=](In x, With o) -> Arrays { return {function(x[0], x[1], o["count"], Where::current())}; };
}
Operator over(Array (*function)(const Array&, const ReduceOptions&, Where)) {
  return
      [=](In x, With o) -> Arrays { return {function(x[0], {o["axes"], o["keepdims"]}, Where::current())}; };
}
template <typename Options>
Operator loss(Array (*function)(const Array&, const Array&, const Options&, Where)) {
  return [=](In x, With o) -> Arrays {
    return {function(x[0], x[1], {.reduction = o["reduction"]}, Where::current())};
  };
}

}  // namespace

std::map<std::string, Operator> operators() {
  // clang-format off
  return {
      {"abs", plain(abs)}, {"sign", plain(sign)}, {"square", plain(square)}, {"floor", plain(floor)},
      {"ceil", plain(ceil)}, {"round", plain(round)}, {"sqrt", plain(sqrt)}, {"exp", plain(exp)},
      {"expm1", plain(expm1)}, {"log", plain(log)}, {"log1p", plain(log1p)}, {"sin", plain(sin)},
      {"cos", plain(cos)}, {"tan", plain(tan)}, {"arcsin", plain(arcsin)}, {"arccos", plain(arccos)},
      {"arctan", plain(arctan)}, {"sinh", plain(sinh)}, {"cosh", plain(cosh)}, {"tanh", plain(tanh)},
      {"rsqrt", plain(rsqrt)}, {"log2", plain(log2)}, {"log10", plain(log10)}, {"lgamma", plain(lgamma)},
      {"erf", plain(erf)}, {"isnan", plain(isnan)}, {"isinf", plain(isinf)}, {"isfinite", plain(isfinite)},
      {"logical_not", plain(logical_not)}, {"relu", plain(relu)}, {"gelu", plain(gelu)},
      {"sigmoid", plain(sigmoid)}, {"silu", plain(silu)}, {"gelu_tanh", plain(gelu_tanh)}, {"softplus", plain(softplus)},
      {"hard_sigmoid", plain(hard_sigmoid)}, {"hard_swish", plain(hard_swish)}, {"copy", plain(copy)},
      {"flatten", plain(flatten)}, {"global_avg_pool2d", plain(global_avg_pool2d)},
      {"softmax", along(softmax)}, {"log_softmax", along(log_softmax)}, {"argmax", along(argmax)},
      {"argmin", along(argmin)}, {"cumsum", along(cumsum)}, {"flip", along(flip)},
      {"expand_dims", along(expand_dims)}, {"squeeze", along(squeeze)}, {"normalize", along(normalize)},
      {"sum", over(sum)}, {"prod", over(prod)}, {"mean", over(mean)}, {"max", over(max)}, {"min", over(min)},
      {"any", over(any)}, {"all", over(all)}, {"logsumexp", over(logsumexp)}, {"norm", over(norm)},
      {"binary_cross_entropy", loss(binary_cross_entropy)},
      {"binary_cross_entropy_with_logits", loss(binary_cross_entropy_with_logits)},
      {"l1_loss", loss(l1_loss)}, {"mse_loss", loss(mse_loss)},
      {"negative", [](In x, With) -> Arrays { return {-x[0]}; }},
      {"add", [](In x, With) -> Arrays { return {x[0] + x[1]}; }},
      {"subtract", [](In x, With) -> Arrays { return {x[0] - x[1]}; }},
      {"multiply", [](In x, With) -> Arrays { return {x[0] * x[1]}; }},
      {"divide", [](In x, With) -> Arrays { return {x[0] / x[1]}; }},
      {"compare", [](In x, With) -> Arrays { return {x[0] == x[1], x[0] != x[1], x[0] < x[1], x[0] <= x[1], x[0] > x[1], x[0] >= x[1]}; }},
      {"with_numbers", [](In x, With) -> Arrays { return {x[0] + 2, 2.5 * x[0], 3 / (abs(x[0]) + 1), x[0] >= 1}; }},
      {"where", [](In x, With) -> Arrays { return {where(x[0], x[1], x[2])}; }},
      {"clip", [](In x, With o) -> Arrays { return {clip(x[0], o["low"].get<double>(), o["high"].get<double>())}; }},
      {"clip_to_arrays", [](In x, With) -> Arrays { return {clip(x[0], x[1], x[2])}; }},
      {"power_with_numbers", [](In x, With o) -> Arrays { const double number = o["number"]; return {power(x[0], number), power(number, x[1])}; }},
      {"leaky_relu", [](In x, With o) -> Arrays { return {leaky_relu(x[0], o["slope"])}; }},
      {"elu", [](In x, With o) -> Arrays { return {elu(x[0], o["alpha"])}; }},
      {"reshape", [](In x, With o) -> Arrays { return {reshape(x[0], shape(o["shape"]))}; }},
      {"broadcast_to", [](In x, With o) -> Arrays { return {broadcast_to(x[0], shape(o["shape"]))}; }},
      {"astype", [](In x, With o) -> Arrays { return {astype(x[0], dtype(o["dtype"]))}; }},
      {"transpose", [](In x, With o) -> Arrays { return {transpose(x[0], o["axes"])}; }},
      {"swapaxes", [](In x, With o) -> Arrays { return {swapaxes(x[0], o["axis"], o["other"])}; }},
      {"slice", [](In x, With o) -> Arrays { return {slice(x[0], slices(o))}; }},
      {"assign_slice", [](In x, With o) -> Arrays { Array y = copy(x[0]); return {assign_slice(y, slices(o), x[1])}; }},
      {"concatenate", [](In x, With o) -> Arrays { return {concatenate(x, o["axis"])}; }},
      {"stack", [](In x, With o) -> Arrays { return {stack(x, o["axis"])}; }},
      {"split", [](In x, With o) -> Arrays { return split(x[0], o["count"], o["axis"]); }},
      {"split_sizes", [](In x, With o) -> Arrays { return split_sizes(x[0], o["sizes"], o["axis"]); }},
      {"unstack", [](In x, With o) -> Arrays { return unstack(x[0], o["axis"]); }},
      {"tile", [](In x, With o) -> Arrays { return {tile(x[0], shape(o["shape"]))}; }},
      {"unfold", [](In x, With o) -> Arrays { return {unfold(x[0], o["axis"], o["size"], o["step"])}; }},
      {"repeat", [](In x, With o) -> Arrays { return {repeat(x[0], o["count"], o["axis"])}; }},
      {"pad", [](In x, With o) -> Arrays { return {pad(x[0], {{o["widths"][0], o["widths"][1]}, {o["widths"][2], o["widths"][3]}}, {o["mode"], o["value"]})}; }},
      {"masks", [](In x, With) -> Arrays { return {x[0] & x[1], x[0] | x[1], x[0] ^ x[1], ~x[0], !x[1], x[0] & true}; }},
      {"bitwise", [](In x, With) -> Arrays { return {x[0] & x[1], x[0] | x[1], x[0] ^ x[1], ~x[0], x[0] & 6, 9 | x[1]}; }},
      {"one_axis", [](In x, With o) -> Arrays { const int axis = o["axis"]; return {sum(x[0], axis), mean(x[0], axis), max(x[0], axis), min(x[0], axis), argmax(x[0]), argmin(x[0])}; }},
      {"roll", [](In x, With o) -> Arrays { const int k = o["k"]; return {roll(x[0], k, o["axis"].get<int>()), roll(x[0], k), roll(x[0], {k, 1}, {0, -1})}; }},
      {"diag", [](In x, With o) -> Arrays { return {diag(x[0], o["k"])}; }},
      {"searchsorted", [](In x, With o) -> Arrays { return {searchsorted(x[0], x[1], {o["right"]})}; }},
      {"unique", [](In x, With) -> Arrays { const Unique all = unique_all(x[0]); return {unique(x[0]), all.inverse, all.counts, take(reshape(x[0], {-1}), all.indices)}; }},
      {"einsum", [](In x, With o) -> Arrays { return {einsum(o["equation"].get<std::string>(), x)}; }},
      {"grid_sample", [](In x, With o) -> Arrays { return {grid_sample(x[0], x[1], {o["mode"], o["padding"], o["align_corners"]})}; }},
      {"weighted_cross_entropy", [](In x, With o) -> Arrays { return {cross_entropy(x[0], x[1], {o["smoothing"], is_floating(x[1].dtype()) ? std::nullopt : std::optional(-1), o["reduction"], x.size() > 2 ? x[2] : Array(), 1})}; }},
      {"tril", [](In x, With o) -> Arrays { return {tril(x[0], o["k"])}; }},
      {"triu", [](In x, With o) -> Arrays { return {triu(x[0], o["k"])}; }},
      {"take", [](In x, With o) -> Arrays { return {take(x[0], x[1], o["axis"])}; }},
      {"take_along_axis", [](In x, With o) -> Arrays { return {take_along_axis(x[0], x[1], o["axis"])}; }},
      {"put_along_axis", [](In x, With o) -> Arrays { return {put_along_axis(x[0], x[1], x[2], o["axis"])}; }},
      {"add_along_axis", [](In x, With o) -> Arrays { return {add_along_axis(x[0], x[1], x[2], o["axis"])}; }},
      {"scatter_reduce", [](In x, With o) -> Arrays { return {scatter_reduce(x[0], x[1], x[2], o["axis"], o["reduction"], {o["include_self"]})}; }},
      {"index_reduce", [](In x, With o) -> Arrays { return {index_reduce(x[0], x[1], x[2], o["axis"], o["reduction"], {o["include_self"]})}; }},
      {"segment_sum", by_segment(segment_sum)}, {"segment_mean", by_segment(segment_mean)},
      {"segment_max", by_segment(segment_max)}, {"segment_min", by_segment(segment_min)},
      {"box_iou", [](In x, With) -> Arrays { return {box_iou(x[0], x[1])}; }},
      {"nms", [](In x, With o) -> Arrays { return {nms(x[0], x[1], o["threshold"]), batched_nms(x[0], x[1], x[2], o["threshold"])}; }},
      {"nms_mask", [](In x, With o) -> Arrays { return {nms_mask(x[0], x[1], o["threshold"]), nms_mask(x[0], x[1], o["threshold"], {x[2]})}; }},
      {"roi_align", [](In x, With o) -> Arrays { return {roi_align(x[0], x[1], size<Size2>(o["size"]), {o["scale"], o["samples"], o["aligned"]})}; }},
      {"ctc_loss", [](In x, With o) -> Arrays { return {ctc_loss(log_softmax(x[0]), x[1], x[2], x[3], {o["blank"], o["reduction"], o["zero_infinity"]})}; }},
      {"one_hot", [](In x, With o) -> Arrays { return {one_hot(x[0], o["count"], DType::int64)}; }},
      {"sort", [](In x, With o) -> Arrays { return {sort(x[0], {o["axis"], o["descending"]}), argsort(x[0], {o["axis"], o["descending"]})}; }},
      {"topk", [](In x, With o) -> Arrays { const TopK top = topk(x[0], o["k"], {o["axis"], o["descending"]}); return {top.values, top.indices}; }},
      {"linear", [](In x, With) -> Arrays { return {linear(x[0], x[1], x[2])}; }},
      {"batch_norm", [](In x, With o) -> Arrays { const BatchNormState state{x[1], x[2], copy(x[3]), copy(x[4])}; return {batch_norm(x[0], state, {.training = o["training"]}), state.running_mean, state.running_variance}; }},
      {"swiglu", [](In x, With) -> Arrays { return {swiglu(x[0], x[1])}; }},
      {"rms_norm", [](In x, With) -> Arrays { return {rms_norm(x[0], x[1], 0.01)}; }},
      {"rotary", [](In x, With) -> Arrays { return {rotary(x[0], x[1])}; }},
      {"linear_cross_entropy", [](In x, With) -> Arrays { return {astype(linear_cross_entropy(x[0], x[1], x[2]), x[0].dtype())}; }},
      {"layer_norm", [](In x, With) -> Arrays { return {layer_norm(x[0], x[1], x[2], 0.01)}; }},
      {"group_norm", [](In x, With o) -> Arrays { return {group_norm(x[0], o["groups"], x[1], x[2], 0.01)}; }},
      {"adaptive_avg_pool", [](In x, With o) -> Arrays { return {adaptive_avg_pool(x[0], shape(o["shape"]))}; }},
      {"adaptive_max_pool", [](In x, With o) -> Arrays { return {adaptive_max_pool(x[0], shape(o["shape"]))}; }},
      {"resize", [](In x, With o) -> Arrays { return {resize(x[0], shape(o["shape"]), {o["mode"], o["align_corners"]})}; }},
      {"cross_entropy", [](In x, With o) -> Arrays { return {cross_entropy(x[0], x[1], {o["smoothing"], o["ignored"].get<std::int64_t>(), o["reduction"]})}; }},
      {"huber_loss", [](In x, With o) -> Arrays { return {huber_loss(x[0], x[1], {o["delta"], o["reduction"]})}; }},
      {"in_top_k", [](In x, With o) -> Arrays { return {in_top_k(x[0], x[1], o["k"])}; }},
      {"attention", [](In x, With o) -> Arrays { return {attention(x[0], x[1], x[2], {.mask = x.size() > 3 ? x[3] : Array(), .causal = o["causal"], .alignment = o["alignment"].get<CausalAlignment>()})}; }},
      {"lstm", [](In x, With o) -> Arrays { const auto y = lstm(x[0], {x[2], x[3], x[4], x[5]}, {x[6], x[7]}, {x[1], o["reverse"]}); return {y.output, y.state.hidden, y.state.cell}; }},
      {"gru", [](In x, With o) -> Arrays { const auto y = gru(x[0], {x[2], x[3], x[4], x[5]}, {x[6]}, {x[1], o["reverse"]}); return {y.output, y.state.hidden}; }},
      {"power", [](In x, With) -> Arrays { return {power(x[0], x[1])}; }},
      {"floor_divide", [](In x, With) -> Arrays { return {floor_divide(x[0], x[1])}; }},
      {"remainder", [](In x, With) -> Arrays { return {remainder(x[0], x[1])}; }},
      {"arctan2", [](In x, With) -> Arrays { return {arctan2(x[0], x[1])}; }},
      {"maximum", [](In x, With) -> Arrays { return {maximum(x[0], x[1])}; }},
      {"minimum", [](In x, With) -> Arrays { return {minimum(x[0], x[1])}; }},
      {"logical_and", [](In x, With) -> Arrays { return {logical_and(x[0], x[1])}; }},
      {"logical_or", [](In x, With) -> Arrays { return {logical_or(x[0], x[1])}; }},
      {"logical_xor", [](In x, With) -> Arrays { return {logical_xor(x[0], x[1])}; }},
      {"matmul", [](In x, With) -> Arrays { return {matmul(x[0], x[1])}; }},
      {"prelu", [](In x, With) -> Arrays { return {prelu(x[0], x[1])}; }},
      {"embedding", [](In x, With) -> Arrays { return {embedding(x[0], x[1])}; }},
      {"var", [](In x, With o) -> Arrays { return {var(x[0], {o["axes"], o["keepdims"], o["ddof"]})}; }},
      {"stddev", [](In x, With o) -> Arrays { return {stddev(x[0], {o["axes"], o["keepdims"], o["ddof"]})}; }},
      {"conv1d", [](In x, With o) -> Arrays { return {conv1d(x[0], x[1], convolution<int>(o))}; }},
      {"conv_transpose1d", [](In x, With o) -> Arrays { return {conv_transpose1d(x[0], x[1], transposed<int>(o))}; }},
      {"max_pool1d", [](In x, With o) -> Arrays { return {max_pool1d(x[0], pooling<int>(o))}; }},
      {"avg_pool1d", [](In x, With o) -> Arrays { return {avg_pool1d(x[0], pooling<int>(o))}; }},
      {"conv2d", [](In x, With o) -> Arrays { return {conv2d(x[0], x[1], convolution<Size2>(o))}; }},
      {"conv_transpose2d", [](In x, With o) -> Arrays { return {conv_transpose2d(x[0], x[1], transposed<Size2>(o))}; }},
      {"max_pool2d", [](In x, With o) -> Arrays { return {max_pool2d(x[0], pooling<Size2>(o))}; }},
      {"avg_pool2d", [](In x, With o) -> Arrays { return {avg_pool2d(x[0], pooling<Size2>(o))}; }},
      {"conv3d", [](In x, With o) -> Arrays { return {conv3d(x[0], x[1], convolution<Size3>(o))}; }},
      {"conv_transpose3d", [](In x, With o) -> Arrays { return {conv_transpose3d(x[0], x[1], transposed<Size3>(o))}; }},
      {"max_pool3d", [](In x, With o) -> Arrays { return {max_pool3d(x[0], pooling<Size3>(o))}; }},
      {"avg_pool3d", [](In x, With o) -> Arrays { return {avg_pool3d(x[0], pooling<Size3>(o))}; }},
  };
  // clang-format on
}

}  // namespace sluice
