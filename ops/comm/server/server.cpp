#include "ops/comm/server/server.h"

#include <cmath>
#include <map>

#include "ops/core/checks.h"

namespace sluice::detail {
namespace {

using Verb = Request::Verb;
using Words = std::vector<std::uint32_t>;

/// Compensates for stale gradients. Each of N workers' gradients arrives about N - 1 updates late. That acts
/// as extra momentum, and SGD diverges at a fraction of its usual rate. So N pushes together go as far as one
/// synchronous step, the momentum is spread over 2N - 1 pushes, and a worker gets the weights to which the
/// velocity leads in 2N - 2 pushes. Looking ahead by twice the delay also damps the remaining oscillation.
/// With one worker, nothing changes.
struct Staleness {
  Staleness(float step_momentum, int workers) {
    const int pushes = (2 * workers) - 1;
    const double each = std::pow(static_cast<double>(step_momentum), 1.0 / pushes);
    double ahead = 0;
    for (int push = 1; push < pushes; ++push) ahead = each * (1 + ahead);
    momentum = static_cast<float>(each);
    rate_factor = static_cast<float>(1 / (workers * (1 + ahead)));
    lookahead = static_cast<float>(ahead);
  }

  float momentum;
  float rate_factor;
  /// The lookahead is a multiple of the velocity.
  float lookahead;
};

class Server {
 public:
  Server(Network& network, int workers) : network_(network), workers_(workers) {}

  void answer(int worker, const Request& request) {
    if (request.verb == Verb::sum) return add_to_sum(worker, request);
    Held& held = held_[request.key];
    if (request.sets()) {
      held.velocity.assign(request.count, 0);
      held.named_by(request.verb) = receive(worker, request);
      return reply(worker, std::make_shared<Words>());
    }
    require(std::ssize(held.weights) == request.count,
            "MPI rank {} speaks of {} weights, but the server holds {}", worker, request.count,
            held.weights.size());
    if (request.verb == Verb::push_pull) return take_share(worker, held, request);
    if (request.sends_values()) update(held, request, receive(worker, request));
    if (request.gets_values()) reply(worker, encoded(held.named_by(request.verb), {}));
  }

 private:
  struct Held {
    std::vector<float> weights;
    std::vector<float> velocity;
    /// Holds each weight's decay factor, and is empty if all weights decay.
    std::vector<float> decay;

    std::vector<float>& named_by(Verb verb) {
      if (verb == Verb::set_velocity || verb == Verb::pull_velocity) return velocity;
      return verb == Verb::set_decay ? decay : weights;
    }
  };

  /// Keeps each worker's values apart until all are here, so that the order of the sum is fixed.
  void add_to_sum(int worker, const Request& request) {
    const std::int64_t each = request.codec.words(request.count);
    if (terms_arrived_ == 0) terms_.resize(each * workers_);
    require(std::ssize(terms_) == each * workers_, "MPI rank {} sends another code than the others", worker);
    receive_words(worker, terms_.data() + (worker * each), each);
    if (++terms_arrived_ < workers_) return;
    terms_arrived_ = 0;
    const auto total = encoded(decoded(terms_, request, workers_), request.reply_codec());
    for (int to = 0; to < workers_; ++to) reply(to, total);
  }

  void take_share(int worker, Held& held, Request request) {
    const Staleness stale(request.rule.momentum, workers_);
    request.rule.momentum = stale.momentum;
    request.rate *= stale.rate_factor;
    std::vector<float> values = receive(worker, request);
    update(held, request, values);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float ahead = held.weights[i] + (stale.lookahead * held.velocity[i]);
      values[i] = is_finite(ahead) ? ahead : held.weights[i];
    }
    reply(worker, encoded(values, {}));
  }

  static void update(Held& held, const Request& request, const std::vector<float>& gradient) {
    SgdRule rule = request.rule;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      if (!held.decay.empty()) rule.weight_decay = request.rule.weight_decay * held.decay[i];
      const SgdState next = sgd_step(rule, {held.weights[i], held.velocity[i]}, gradient[i], request.rate);
      held.weights[i] = next.weight;
      held.velocity[i] = next.velocity;
    }
  }

  void receive_words(int worker, std::uint32_t* words, std::int64_t count) {
    const Incoming message{.from = worker, .data = words, .bytes = count * sizeof(std::uint32_t)};
    network_.exchange({}, {&message, 1});
  }

  std::vector<float> receive(int worker, const Request& request) {
    Words words(request.codec.words(request.count));
    receive_words(worker, words.data(), std::ssize(words));
    return decoded(words, request, 1);
  }

  void reply(int worker, const std::shared_ptr<const Words>& words) {
    network_.send_later({.to = worker, .data = words->data(), .bytes = words->size() * sizeof(std::uint32_t)},
                        words);
  }

  static std::vector<float> decoded(const Words& words, const Request& request, int senders) {
    std::vector<float> values(request.count);
    decode_all(request.codec, words.data(), senders, values.data(), request.count);
    return values;
  }

  static std::shared_ptr<const Words> encoded(const std::vector<float>& values, const Codec& codec) {
    auto words = std::make_shared<Words>(codec.words(std::ssize(values)));
    encode_all(codec, values.data(), nullptr, nullptr, words->data(), std::ssize(values));
    return words;
  }

  Network& network_;
  int workers_;
  std::map<std::int64_t, Held> held_;
  /// A worker waits for each sum before it asks for the next, so only one is ever open.
  Words terms_;
  int terms_arrived_ = 0;
};

}  // namespace

void serve(Network& network, int workers) {
  Server server(network, workers);
  for (int working = workers; working > 0;) {
    Request request;
    const int worker = network.receive_request(&request, sizeof request);
    if (request.verb == Verb::stop) {
      --working;
    } else {
      server.answer(worker, request);
    }
  }
}

}  // namespace sluice::detail
