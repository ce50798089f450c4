#include "train/flags/options.h"

#include <fmt/format.h>
#include <sluice/error.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <optional>
#include <sstream>

#include "train/flags/words.h"

namespace sluice::training {
namespace {

constexpr const char* kStores = "local, device, nccl, dist_sync, dist_device_sync or dist_async";

/// Splits a comma-separated list into items, in lower case and without spaces.
std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text >> std::ws, item, ',');) {
    item.erase(item.find_last_not_of(' ') + 1);
    items.push_back(lower_case(item));
  }
  return items;
}

std::vector<Device> parse_gpus(const std::string& list) {
  std::vector<Device> devices;
  for (const std::string& item : items_of(list)) {
    const std::optional<int> index = number_from<int>(item);
    if (!index) throw Error(fmt::format("--gpus takes GPUs' numbers, as in 0,1, or auto, not '{}'", list));
    devices.push_back(gpu(*index));
  }
  return devices;
}

std::vector<Device> parse_devices(const std::string& list) {
  std::vector<Device> devices;
  for (const std::string& item : items_of(list)) {
    const std::size_t colon = item.find(':');
    const std::string kind = item.substr(0, colon);
    const std::optional<int> index =
        colon == std::string::npos ? 0 : number_from<int>(item.substr(colon + 1));
    if (!index || (kind != "cpu" && kind != "gpu")) {
      throw Error(fmt::format("--devices takes names such as cpu:0,cpu:1 or gpu:0, not '{}'", list));
    }
    devices.push_back(kind == "gpu" ? gpu(*index) : cpu(*index));
  }
  return devices;
}

/// Parses a memory budget. Every unit is a power of 1024, however it is spelt.
std::size_t parse_budget(const std::string& text) {
  const std::vector<std::string> items = items_of(text);
  const std::string size = items.size() == 1 ? items[0] : "";
  const std::size_t digits = std::min(size.find_first_not_of("0123456789."), size.size());
  const std::string unit = size.substr(std::min(size.find_first_not_of(' ', digits), size.size()));
  const double number = number_from<double>(size.substr(0, digits)).value_or(0);
  double bytes = unit.empty() || unit == "b" || unit == "bytes" ? number : 0;
  for (int power = 0; const std::string letter : {"k", "m", "g", "t"}) {
    power += 10;
    if (unit == letter || unit == letter + "b" || unit == letter + "ib") bytes = std::ldexp(number, power);
  }
  if (bytes >= 1 && bytes < 0x1p63) return static_cast<std::size_t>(bytes);
  throw Error(fmt::format("--memory-budget takes a size above 0, such as 256M or 1.5G, not '{}'", text));
}

parallel::StoreType store_of(const Options& options) try {
  return parallel::parse_store_type(options.kv_store);
} catch (const Error&) {
  throw Error(fmt::format("--kv-store takes {}, not '{}'", kStores, options.kv_store));
}

std::vector<Device> listed_devices(const Options& options) {
  if (!options.gpus.empty() && !options.devices.empty())
    throw Error("give --gpus or --devices, but not both");
  if (options.gpus != "auto")
    return options.gpus.empty() ? parse_devices(options.devices) : parse_gpus(options.gpus);
  std::vector<Device> devices;
  for (int index = 0; index < gpu_count(); ++index) devices.push_back(gpu(index));
  return devices;
}

void add_training_flags(Flags& flags, Options& options) {
  flags.heading("Training");
  flags.add_number("num-epochs", options.num_epochs, {.min = 1}, "Passes over the training data");
  flags.add_number("max-steps", options.max_steps, {.min = 0},
                   "End the run, and the rate's schedule, after this many steps; 0 for no limit");
  flags.add_number("batch-size", options.batch_size, {.min = 1}, "Samples in each step of each process");
  flags.add_choice("initializer", options.initializer,
                   {"default", "xavier", "msra", "orthogonal", "normal", "uniform", "one", "zero"},
                   "The weights' first values");
  flags.add_choice("optimizer", options.optimizer, {"sgd", "nag", "adam", "adamw", "rmsprop", "muon"},
                   "The optimiser");
  flags.add_number("lr", options.lr, {.min = 0}, "The learning rate");
  flags.add_choice("lr-schedule", options.lr_schedule, {"step", "cosine", "one-cycle", "linear"},
                   "How it changes");
  flags.add_number("lr-factor", options.lr_factor, {.min = 0}, "Multiplies the rate at each drop");
  flags.add_list("lr-step-epochs", options.lr_step_epochs, {.min = 0}, "The epochs at which the rate drops");
  flags.add_number("warmup-steps", options.warmup_steps, {.min = 0}, "Steps in which the rate first rises");
  flags.add_number("mom", options.mom, {.min = 0, .max = 1}, "The momentum of sgd and nag, or Adam's beta1");
  flags.add_number("wd", options.wd, {.min = 0}, "Weight decay");
  flags.add_number("clip-norm", options.clip_norm, {.min = 0},
                   "If not 0, the largest L2 norm of the gradients");
  flags.add_number("muon-lr-factor", options.muon_lr_factor, {.min = 0},
                   "Under muon, the hidden weights' rate is --lr times this; other parameters follow nag");
  flags.add_number("muon-mom", options.muon_mom, {.min = 0, .max = 1}, "The hidden weights' momentum");
  flags.add_number("muon-iterations", options.muon_iterations, {.min = 1, .max = 100},
                   "Newton-Schulz iterations that orthogonalise it");
  flags.add_toggle("muon-normalize", options.muon_normalize, "1: hold the hidden weights' norms constant");
  flags.add_number("seed", options.seed, {}, "Decides the first weights, the order and the augmentation");
}

void add_checkpoint_flags(Flags& flags, Options& options) {
  flags.heading("Checkpoints");
  flags.add_text(
      "model-prefix", options.model_prefix,
      "Save PREFIX-0001.safetensors and so on, also on SIGINT or SIGTERM, and at last PREFIX.onnx");
  flags.add_optional("load-epoch", options.load_epoch, {.min = 0},
                     "Go on from the checkpoint of this number, or from MXNet's .params");
  flags.add_switch("resume", options.resume, "Go on from the newest checkpoint, if there is one");
  flags.add_switch("overwrite", options.overwrite, "Replace another run's checkpoints and network");
  flags.add_number("save-period", options.save_period, {.min = 1}, "Epochs between checkpoints");
  flags.add_number("save-steps", options.save_steps, {.min = 0},
                   "Steps between saves to PREFIX-step.safetensors; 0 for none");
}

void add_output_flags(Flags& flags, Options& options) {
  flags.heading("Output");
  flags.add_number("disp-batches", options.disp_batches, {.min = 1}, "Batches between log lines");
  flags.add_number("val-period", options.val_period, {.min = 1},
                   "Epochs between validations; the last epoch always has one");
  flags.add_toggle("log-elapsed", options.log_elapsed,
                   "1: log the seconds since the start at each validation");
  flags.add_switch("summary", options.summary, "Log each layer's output shape and number of parameters");
  flags.add_number("monitor", options.monitor, {.min = 0},
                   "Batches between logs of the size of each layer's output and each parameter; 0 for none");
  flags.add_text("metrics", options.metrics, "Write the log's figures to this file, as JSON lines");
  flags.add_text("report", options.report, "Write an HTML page of the curves, the speed and the memory plan");
  flags.add_text("profile", options.profile, "Write a trace of some steps to this file, and log its summary");
  flags.add_number("profile-steps", options.profile_steps, {.min = 1}, "How many, after two that warm up");
}

void add_speed_flags(Flags& flags, Options& options) {
  flags.heading("Speed and memory");
  flags.add_choice("dtype", options.dtype, {"float32", "float16", "bfloat16"},
                   "16 bits turn on mixed precision");
  flags.add_choice("tf32", options.tf32, {"off", "convolutions", "all"},
                   "Where a GPU may round float32 operands");
  flags.add_switch("deterministic", options.deterministic,
                   "The same seed and thread count give the same bits");
  flags.add_optional("check-seed", options.check_seed, {.min = 0},
                     "Run in the slow checking mode, with the schedule that this chooses");
  flags.add_switch("detect-nans", options.detect_nans, "Stop at the first NaN, and name its operator; slow");
  flags.add_toggle("test-io", options.test_io, "1: only time one epoch's loading");
}

void add_compiling_flags(Flags& flags, Options& options) {
  flags.heading("The compiled step");
  flags.add_switch("eager", options.eager, "Run each operator as it is called, instead of a compiled step");
  flags.add_text("memory-budget", options.memory_budget,
                 "The most that a step's arena may take, as in 256M or 1.5G");
  flags.add_toggle("replay", options.replay, "0: do not replay steps as CUDA graphs");
  flags.add_text("graph-dot", options.graph_dot, "Write the step's graph to this file, for Graphviz");
  flags.add_text("memory-svg", options.memory_svg, "Write a picture of the step's memory plan to this file");
}

void add_device_flags(Flags& flags, Options& options) {
  flags.heading("Devices");
  flags.add_text_list("gpus", options.gpus,
                      "GPUs' numbers, as in 0,1; auto for one a process if there are any; else the CPU");
  flags.add_text_list("devices", options.devices, "The same for any devices, as in cpu:0,cpu:1");
  flags.add_text("kv-store", options.kv_store, fmt::format("How gradients are summed: {}", kStores));
  flags.add_number("num-servers", options.num_servers, {.min = 0},
                   "How many of mpirun's processes are servers");
  flags.add_choice("gc-type", options.gc_type, {"none", "2bit", "1bit", "float16", "bfloat16"},
                   "How gradients are compressed");
  flags.add_number("gc-threshold", options.gc_threshold, {},
                   "MXNet's flag; it has no effect, as the codes are scaled to the gradients");
  flags.add_toggle("overlap", options.overlap, "0: send nothing until the backward pass has ended");
  flags.add_toggle("shard", options.shard,
                   "1: each rank keeps its share of the gradients and of the optimiser's state");
  flags.add_number("timeout", options.timeout, {.min = 0.1, .max = 1e9},
                   "Seconds of silence from a process that end the job");
  flags.add_number("patience", options.patience, {.min = 0.1, .max = 1e9},
                   "Seconds to wait for a rank that is alive");
}

CompileOptions compile_options(const Options& options) {
  for (const auto& [flag, value] : {std::pair{"memory-budget", &options.memory_budget},
                                    {"graph-dot", &options.graph_dot},
                                    {"memory-svg", &options.memory_svg}}) {
    if (options.eager && !value->empty())
      throw Error(fmt::format("--{} needs a compiled step, but this run is eager", flag));
  }
  return {.replay = options.replay,
          .memory_budget = options.memory_budget.empty() ? 0 : parse_budget(options.memory_budget)};
}

RunInfo describe_flags(const Flags& flags) {
  // Changing these on resume does not affect the weights. The run's length is compared separately.
  constexpr auto kHarmless = std::to_array<std::string_view>(
      {"data-cache-mib", "data-nthreads", "detect-nans", "disp-batches", "graph-dot",   "initializer",
       "load-epoch",     "log-elapsed",   "max-steps",   "memory-svg",   "metrics",     "model-prefix",
       "num-epochs",     "output",        "overwrite",   "patience",     "picture",     "profile",
       "profile-steps",  "prompt",        "report",      "resume",       "save-period", "save-steps",
       "summary",        "temperature",   "timeout",     "top-k",        "val-period",  "write"});
  RunInfo info{.settings = flags.settings(),
               .spellings = {{"checkpoints.prefix", "--model-prefix"},
                             {"checkpoints.resume", "--resume"},
                             {"checkpoints.load_epoch", "--load-epoch"},
                             {"checkpoints.overwrite", "--overwrite"},
                             {"checkpoints.every_epochs", "--save-period"},
                             {"checkpoints.every_steps", "--save-steps"},
                             {"inspect.profile", "--profile"},
                             {"inspect.graph_dot", "--graph-dot"},
                             {"inspect.memory_svg", "--memory-svg"},
                             {"learning rate", "--lr"},
                             {"metrics_file", "--metrics"}},
               .first_line = "start with arguments " + flags.describe()};
  for (Setting& setting : info.settings) {
    setting.affects_weights = std::ranges::count(kHarmless, setting.name) == 0;
    info.spellings[setting.name] = "--" + setting.name;
  }
  return info;
}

}  // namespace

std::int64_t Options::total_steps(std::int64_t batches_per_epoch) const {
  const std::int64_t all = batches_per_epoch * num_epochs;
  return max_steps > 0 ? std::min<std::int64_t>(all, max_steps) : all;
}

void add_flags(Flags& flags, Options& options) {
  add_training_flags(flags, options);
  add_checkpoint_flags(flags, options);
  add_output_flags(flags, options);
  add_speed_flags(flags, options);
  if (!options.eager) add_compiling_flags(flags, options);
  add_device_flags(flags, options);
}

void check_outputs(const Options& options, const Flags& flags) {
  const auto resolved = [](const std::string& path) {
    return std::filesystem::absolute(path).lexically_normal();
  };
  std::map<std::filesystem::path, std::string> users;
  for (const std::string& path : flags.config_files()) users.emplace(resolved(path), "config");
  for (const Setting& setting : flags.settings()) {
    if (setting.name.starts_with("data") && !setting.value.empty())
      users.emplace(resolved(setting.value), setting.name);
  }
  for (const auto& [flag, path] : {std::pair{"metrics", &options.metrics},
                                   {"report", &options.report},
                                   {"profile", &options.profile},
                                   {"graph-dot", &options.graph_dot},
                                   {"memory-svg", &options.memory_svg}}) {
    if (path->empty()) continue;
    if (options.test_io) throw Error(fmt::format("--{} needs training steps; leave out --test-io", flag));
    const auto user = users.find(resolved(*path));
    if (user != users.end())
      throw Error(fmt::format("--{} and --{} both name {}", user->second, flag, *path));
  }
}

FitOptions fit_options(const Options& options, const Flags& flags) {
  return {.epochs = options.num_epochs,
          .max_steps = options.max_steps,
          .checkpoints = {.prefix = options.model_prefix,
                          .resume = options.resume,
                          .load_epoch = options.load_epoch,
                          .overwrite = options.overwrite,
                          .every_epochs = options.save_period,
                          .every_steps = options.save_steps,
                          .exit_on_signal = false},
          .report = options.report,
          .metrics_file = options.metrics,
          .eager = options.eager,
          .precision = precision_of(options),
          .compile = compile_options(options),
          .validate_every = options.val_period,
          .validate_first = options.validate_first,
          .log = LogStyle::mxnet,
          .log_every = options.disp_batches,
          .inspect = {.summary = options.summary,
                      .monitor = options.monitor,
                      .profile = options.profile,
                      .profile_steps = options.profile_steps,
                      .graph_dot = options.graph_dot,
                      .memory_svg = options.memory_svg,
                      .elapsed = options.log_elapsed},
          .info = describe_flags(flags)};
}

DType precision_of(const Options& options) {
  if (options.dtype == "float32") return DType::float32;
  return options.dtype == "float16" ? DType::float16 : DType::bfloat16;
}

Numerics numerics_of(const Options& options) {
  const std::map<std::string, Tf32> places = {
      {"off", Tf32::off}, {"convolutions", Tf32::convolutions}, {"all", Tf32::convolutions_and_products}};
  return {.deterministic = options.deterministic, .tf32 = places.at(options.tf32)};
}

parallel::LaunchOptions launch_options(const Options& options) {
  const parallel::StoreType store = store_of(options);
  if (store == parallel::StoreType::dist_async && options.optimizer != "sgd" && options.optimizer != "nag") {
    throw Error(
        fmt::format("the servers of --kv-store dist_async cannot follow {}; give --optimizer nag or sgd",
                    options.optimizer));
  }
  if (store == parallel::StoreType::dist_async && options.num_servers == 0) {
    throw Error(
        "--kv-store dist_async needs --num-servers 1 or more, and as many more processes from mpirun");
  }
  if (options.num_servers > 0 && !to_string(store).starts_with("dist")) {
    throw Error(
        fmt::format("--kv-store {} does not use servers; choose dist_sync, dist_device_sync or dist_async",
                    options.kv_store));
  }
  parallel::LaunchOptions launch{.devices = listed_devices(options),
                                 .devices_per_process = options.gpus == "auto" ? 1 : 0,
                                 .servers = options.num_servers,
                                 .timeout_seconds = options.timeout,
                                 .patience_seconds = options.patience};
  if (options.spread_layers && options.gpus != "auto" && launch.devices.size() > 1) {
    launch.devices = {launch.devices.front()};
  }
  return launch;
}

std::vector<Device> layer_devices(const Options& options, const parallel::Communicator& world) {
  const std::vector<Device> listed = listed_devices(options);
  return options.spread_layers && options.gpus != "auto" && listed.size() > 1 ? listed
                                                                              : std::vector{world.device()};
}

parallel::DistributeOptions distribute_options(const Options& options) {
  using Type = parallel::Compression::Type;
  const std::map<std::string, Type> types = {{"none", Type::none},
                                             {"2bit", Type::two_bit},
                                             {"1bit", Type::one_bit},
                                             {"float16", Type::float16},
                                             {"bfloat16", Type::bfloat16}};
  return {.store = store_of(options),
          .compression = {.type = types.at(options.gc_type)},
          .overlap = options.overlap,
          .shard = options.shard};
}

int batch_of_rank(const Options& options, const parallel::Communicator& world) {
  const int devices = world.size() / world.processes();
  if (options.batch_size % devices != 0) {
    throw Error(fmt::format("--batch-size {} does not divide among {} devices", options.batch_size, devices));
  }
  return options.batch_size / devices;
}

}  // namespace sluice::training
