// Trains a graph attention network (GAT) to find each node's community from the labels of a few. The program
// makes the graph up. It shows message passing with segment reductions, and a loop written by hand.
//
//   c++ -O2 graph_network.cpp $(pkg-config --cflags --libs sluice) -o graph_network
//   ./graph_network [STEPS]
#include <sluice/sluice.h>

#include <cstdlib>
#include <iostream>

namespace sl = sluice;
namespace nn = sl::nn;
using sl::Array;
using sl::Slice;

constexpr int kNodes = 5'000;
constexpr int kEdges = 50'000;
constexpr int kCommunities = 5;
constexpr int kHidden = 32;

// Edge i leads from sources[i] to targets[i], like a column of PyTorch Geometric's `edge_index`.
struct Graph {
  Array sources;
  Array targets;
  Array features;  // (nodes, communities)
  Array labels;    // (nodes)
};

// Node i is in community i % kCommunities. Most edges stay within a community, and a node's features are its
// label under heavy noise. So a node says little about itself, but its neighbours together say a lot.
Graph make_graph() {
  const Array labels = sl::arange(kNodes) % kCommunities;
  const Array sources = sl::randint(0, kNodes, {kEdges});
  const Array anyone = sl::randint(0, kNodes, {kEdges});
  const Array fellow = anyone - anyone % kCommunities + sources % kCommunities;
  return {.sources = sources,
          .targets = where(sl::rand({kEdges}) < 0.7, fellow, anyone),
          .features = one_hot(labels, kCommunities) + sl::randn({kNodes, kCommunities}),
          .labels = labels};
}

// Takes a softmax over the edges into each node. `segment_sum` and its kin reduce the rows that share an
// index, as `scatter` does in PyTorch Geometric, and `take` hands each edge its node's result.
Array edge_softmax(const Array& scores, const Array& targets) {
  const Array weights = exp(scores - take(segment_max(detach(scores), targets, kNodes), targets));
  return weights / take(segment_sum(weights, targets, kNodes), targets);
}

// Each node adds a weighted mean of its neighbours' messages to its own state.
struct GraphAttention : nn::Module {
  nn::Module& own = add("own", nn::Linear(kHidden, kHidden));
  nn::Module& message = add("message", nn::Linear(kHidden, kHidden, {.bias = false}));
  nn::Module& as_source = add("as_source", nn::Linear(kHidden, 1));
  nn::Module& as_target = add("as_target", nn::Linear(kHidden, 1));

  Array propagate(const Array& x, const Graph& graph) {
    const Array scores =
        leaky_relu(take(as_source(x), graph.sources) + take(as_target(x), graph.targets), 0.2);
    const Array messages = edge_softmax(scores, graph.targets) * take(message(x), graph.sources);
    return own(x) + segment_sum(messages, graph.targets, kNodes);
  }
};

struct Network : nn::Module {
  nn::Module& embed = add("embed", nn::Linear(kCommunities, kHidden));
  GraphAttention& first = add("first", GraphAttention());
  GraphAttention& second = add("second", GraphAttention());
  nn::Module& head = add("head", nn::Sequential{nn::Dropout(0.5), nn::Linear(kHidden, kCommunities)});

  Array classify(const Graph& graph) {
    const Array x = elu(first.propagate(embed(graph.features), graph));
    return head(elu(second.propagate(x, graph)));
  }
};

int main(int argc, char** argv) {
  const std::int64_t steps = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 100;
  if (steps < 1) {
    std::cerr << "usage: graph_network [STEPS]\n";
    return 2;
  }
  if (sl::gpu_count() > 0) sl::set_default_device(sl::gpu(0));

  const Graph graph = make_graph();
  const Slice labelled{0, 500};  // [:500]
  const Slice held_out{500};     // [500:]
  Network net;
  sl::optim::Adam adam(net.parameters(), {.learning_rate = 0.01, .weight_decay = 0.005});

  // `minimize` is `zero_grad`, `backward` and `step` in one. Without `compile`, this would run eagerly.
  const auto train_step = sl::compile([&] {
    Array loss = cross_entropy(net.classify(graph)(labelled), graph.labels(labelled));
    adam.minimize(loss);
    return loss;
  });
  for (std::int64_t step = 1; step <= steps; ++step) {
    const Array loss = train_step();  // The step is only queued, and reading a value waits for it.
    if (step % 20 == 0) std::cout << "step " << step << ": loss " << loss.item<float>() << '\n';
  }

  net.eval();
  const sl::NoGrad no_grad;
  const auto accuracy = [&](const Array& scores) {
    return mean(argmax(scores(held_out), 1) == graph.labels(held_out)).item<double>();
  };
  std::cout << "Held-out accuracy: " << accuracy(net.classify(graph)) << ", against "
            << accuracy(graph.features) << " for each node's own features\n";
}
