// Makes the tools and the training programs one command: `sluice SUBCOMMAND [ARGS]`. Each is a program in
// this one's folder that takes over the process, so signals, the exit status and an MPI launcher's settings
// are its.
#include <sluice/version.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace {

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  /// The help starts a section here, if this is not empty.
  std::string_view heading{};
};

constexpr std::array<Subcommand, 13> kSubcommands{{
    {"predict", "Run a trained model on images, arrays or tables", "Using models and data"},
    {"generate", "Continue a prompt with a language model"},
    {"inspect", "Describe files of models, weights and data"},
    {"convert", "Write a model or its arrays in another format"},
    {"im2rec", "Pack images into a RecordIO file"},
    {"finetune", "Train a pretrained network on your own folder of images", "Training"},
    {"finetune_lm", "Fine-tune a language model from a Hugging Face folder"},
    {"train_mnist", "Train an image classifier on the bundled Fashion-MNIST, or on other IDX files"},
    {"train_cifar10", "Train an image classifier on CIFAR-10"},
    {"train_imagenet", "Train an image classifier on records, or on a folder for each class"},
    {"train_gan", "Train a network to draw images"},
    {"train_lstm", "Train an LSTM to predict the next character of a text"},
    {"train_gpt", "Train a small transformer on a text, and write with it"},
}};

std::string help(const std::string& command) {
  constexpr std::size_t kWidth = 16;
  std::string text =
      "Trains, runs and converts neural networks.\n\nUsage: " + command + " SUBCOMMAND [ARGS]\n";
  for (const auto& [name, summary, heading] : kSubcommands) {
    if (!heading.empty()) text.append("\n").append(heading).append(":\n");
    text.append("  ").append(name).append(kWidth - name.size(), ' ').append(summary).append("\n");
  }
  text += "\nTo start:\n";
  for (const char* example : {" train_mnist --network lenet --num-epochs 1 --model-prefix net\n",
                              " inspect net.onnx\n", " predict --model net.onnx photos/\n"})
    text.append("  ").append(command).append(example);
  return text + "\n`" + command + " SUBCOMMAND --help` lists its flags, and `" + command +
         " --version` gives the version.\n";
}

/// Counts the insertions, deletions and substitutions that turn one word into the other.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t substituted = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({substituted, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

/// Returns the subcommands that hold the word, or else the nearest one if it is near, joined by "or".
std::string suggestions(std::string_view word) {
  std::string names;
  for (const Subcommand& each : kSubcommands) {
    if (word.size() > 2 && each.name.find(word) != std::string_view::npos)
      names.append(names.empty() ? "" : " or ").append(each.name);
  }
  if (!names.empty()) return names;
  const auto distance = [&](const Subcommand& each) { return edit_distance(word, each.name); };
  const Subcommand& nearest = *std::ranges::min_element(kSubcommands, {}, distance);
  return distance(nearest) <= nearest.name.size() / 3 ? std::string(nearest.name) : "";
}

/// Returns the name of the program behind a subcommand, in which a dash may stand for an underscore.
std::string program_for(const std::string& command, std::string typed) {
  std::string name = typed;
  std::ranges::replace(name, '-', '_');
  // ImageMagick has a program called convert.
  if (name == "convert") return "sluice-convert";
  if (std::ranges::count(kSubcommands, name, &Subcommand::name) > 0) return name;
  std::ranges::replace_if(typed, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  if (typed.starts_with('-'))
    throw std::runtime_error("give a subcommand before " + typed + "; see " + command + " --help");
  const std::string similar = suggestions(name);
  throw std::runtime_error(
      "there is no subcommand '" + typed + "'; " +
      (similar.empty() ? "see " + command + " --help" : "did you mean " + similar + "?"));
}

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot print");
}

/// The program gets the command and the subcommand as its own name, for its usage line and its messages.
[[noreturn]] void hand_over(const std::string& command, std::vector<std::string> words) {
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename(program_for(command, words.front()));
  words.front().insert(0, command + " ");
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execv(program.c_str(), arguments.data());
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot run " + program.string());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string command = argc > 0 ? std::filesystem::path(argv[0]).filename().string() : "sluice";
  if (argc < 2) {
    std::fputs(help(command).c_str(), stderr);
    return 1;
  }
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto asks_for_help = [](const std::string& word) {
      return word == "--help" || word == "-h" || word == "help";
    };
    if (words[0] == "--version" || words[0] == "version") {
      print("Sluice " SLUICE_VERSION "\n");
    } else if (!asks_for_help(words[0])) {
      hand_over(command, words);
    } else if (words.size() > 1 && !asks_for_help(words[1])) {
      hand_over(command, {words[1], "--help"});
    } else {
      print(help(command));
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", command.c_str(), error.what());
    return 1;
  }
}
