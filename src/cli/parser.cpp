#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "os/error.h"

namespace weft::cli {
namespace {

using Words = std::vector<std::string>;

void declare(const Command& command, CLI::App& app) {
  for (const Option& option : command.options) {
    if (option.value_name.empty()) {
      app.add_flag(option.flag)->description(option.help)->disable_flag_override();
      continue;
    }
    app.add_option(option.flag)
        ->description(option.help)
        ->type_name(option.value_name)
        ->multi_option_policy(option.repeatable ? CLI::MultiOptionPolicy::TakeAll
                                                : CLI::MultiOptionPolicy::TakeLast);
  }
  for (const Operand& operand : command.operands) {
    app.add_option(operand.name)->description(operand.help)->required();
  }
  if (command.takes_program) {
    app.add_option("CMD")->description("The program and its arguments, best after --");
  }
  if (!command.subcommands.empty()) app.require_subcommand(0, 1);
  for (const Command& child : command.subcommands) {
    declare(child, *app.add_subcommand(child.name, child.summary));
  }
}

bool takes_value(const Command& command, const std::string& flag) {
  return std::any_of(command.options.begin(), command.options.end(), [&](const Option& option) {
    return option.flag == flag && !option.value_name.empty();
  });
}

// Removes the user's program from the end of `words`. CLI11 must not see it, since it gives words
// such as "[a,b]" and "++" meanings of its own.
Words split_off_program(const Command& root, Words& words) {
  const auto command = std::find_if(
      root.subcommands.begin(), root.subcommands.end(),
      [&](const Command& candidate) { return !words.empty() && candidate.name == words[0]; });
  if (command == root.subcommands.end() || !command->takes_program) return {};

  auto end = words.begin() + 1;
  while (end != words.end() && end->starts_with('-') && *end != "--") {
    end += takes_value(*command, *end) && end + 1 != words.end() ? 2 : 1;
  }
  Words program(end != words.end() && *end == "--" ? end + 1 : end, words.end());
  words.erase(end, words.end());
  return program;
}

int dispatch(const Command& command, const CLI::App& app, const Words& program) {
  for (const Command& child : command.subcommands) {
    const CLI::App& child_app = *app.get_subcommand(child.name);
    if (child_app.parsed()) return dispatch(child, child_app, program);
  }
  if (!command.action) {
    std::cerr << app.help();
    return kExitUsage;
  }

  Arguments arguments{.program = program};
  for (const Option& option : command.options) {
    const CLI::Option& given = *app.get_option(option.flag);
    if (given.empty()) continue;
    arguments.options[option.flag] =
        option.repeatable ? given.results() : Words{given.results().back()};
  }
  for (const Operand& operand : command.operands) {
    arguments.operands.push_back(app.get_option(operand.name)->results().front());
  }
  return command.action(arguments);
}

}  // namespace

int parse_and_run(const Command& root, Words words) {
  CLI::App app(root.summary, root.name);
  app.set_version_flag("--version", "weft " WEFT_VERSION, "Print the version and exit");
  declare(root, app);

  const Words program = split_off_program(root, words);
  std::reverse(words.begin(), words.end());  // The order in which CLI11 takes them.
  try {
    app.parse(words);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    os::fail(EINVAL, "{} (see --help)", error.what());
  }
  return dispatch(root, app, program);
}

}  // namespace weft::cli
