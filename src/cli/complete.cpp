// weft complete: what may come next on a command line. The scripts in packaging/completion call it.
//
// Each line of its output is a candidate, a tab and a description. Or else there is one line that
// leaves the work to the shell: ":files", or ":program N" if the user's program starts at word N,
// where "weft" is word 0.
#include <algorithm>
#include <string_view>

#include "cli/command.h"
#include "cli/output.h"
#include "os/interfaces.h"

namespace weft::cli {
namespace {

void offer(std::string_view typed, std::string_view candidate, std::string_view description = {}) {
  if (candidate.starts_with(typed)) print("{}\t{}\n", candidate, description);
}

// An option's value_name tells what kind of value it takes.
void offer_values(std::string_view typed, const std::string& kind) {
  if (kind == "FILE") {
    print(":files\n");
  } else if (kind == "IF") {
    std::vector<std::string> names;
    for (const os::InterfaceAddress& entry : os::host_addresses()) {
      if (std::find(names.begin(), names.end(), entry.interface) != names.end()) continue;
      offer(typed, names.emplace_back(entry.interface));
    }
  } else if (kind.find('|') != kind.npos) {
    for (size_t start = 0, end = 0; end != kind.npos; start = end + 1) {
      end = kind.find('|', start);
      offer(typed, std::string_view(kind).substr(start, end - start));
    }
  }
}

void offer_words(std::string_view typed, const Command& command) {
  for (const Command& child : command.subcommands) offer(typed, child.name, child.summary);
  if (!typed.starts_with('-') && !command.subcommands.empty()) return;
  for (const Option& option : command.options) offer(typed, option.flag, option.help);
  offer(typed, "--help", "Print help");
}

template <class Item>
const Item* find_named(const std::vector<Item>& items, std::string Item::*name,
                       const std::string& word) {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const Item& item) { return item.*name == word; });
  return found != items.end() ? &*found : nullptr;
}

// The last of `words` is the one being typed.
void complete(const Command& root, const std::vector<std::string>& words) {
  const Command* command = &root;
  const Option* awaits_value = nullptr;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string& word = words[index];
    const bool is_last = index + 1 == words.size();
    if (awaits_value != nullptr) {
      if (is_last) offer_values(word, awaits_value->value_name);
      awaits_value = nullptr;
    } else if (command->takes_program && !word.starts_with('-')) {
      return print(":program {}\n", index + 1);
    } else if (is_last) {
      offer_words(word, *command);
    } else if (command->takes_program && word == "--") {
      return print(":program {}\n", index + 2);
    } else if (const Option* option = find_named(command->options, &Option::flag, word)) {
      if (!option->value_name.empty()) awaits_value = option;
    } else if (const Command* child = find_named(command->subcommands, &Command::name, word)) {
      command = child;
    }
  }
}

}  // namespace

Command complete_command(const Command& root) {
  return {.name = "complete",
          .summary = "Print the ways to finish a command line, for shell completion",
          .takes_program = true,
          .action = [&root](const Arguments& arguments) {
            complete(root, arguments.program);
            return 0;
          }};
}

}  // namespace weft::cli
