// weft manual: the man page, made from what the subcommands declare.
#include "cli/command.h"
#include "cli/output.h"
#include "cli/settings.h"

namespace weft::cli {
namespace {

constexpr const char* kOpening = R"(.TH WEFT 1 "" "weft )" WEFT_VERSION R"("
.nh
.ad l
.SH NAME
weft \- run RDMA programs with no RDMA hardware
.SH SYNOPSIS
\fBweft\fR \fICOMMAND\fR [\fIOPTION\fR...] [\fIARGUMENT\fR...]
.br
\fBweft\fR [\fICOMMAND\fR] \fB\-\-help\fR
.br
\fBweft \-\-version\fR
.SH DESCRIPTION
weft is an RDMA adapter in user space.
Programs that use libibverbs or librdmacm run on it unmodified, as an ordinary user:
through shared memory on one host, and over RoCEv2 between hosts.
.SH COMMANDS
)";

constexpr const char* kClosing = R"(.SH EXIT STATUS
1 for a failure, and 2 for bad usage.
\fBweft run\fR becomes the program, so its status is the program's.
.SH SEE ALSO
The full manual, with the settings that have no flag, is installed in \fIshare/doc/weft\fR.
)";

// Text that roff prints as it stands.
std::string literal(std::string_view text) {
  std::string escaped = "\\&";
  for (const char character : text) {
    if (character == '\\' || character == '-') escaped += '\\';
    escaped += character == '\\' ? 'e' : character;
  }
  return escaped;
}

void describe_option(const Option& option) {
  print(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n", literal(option.flag), literal(option.value_name),
        literal(option.help));
  if (option.repeatable) print("May be repeated.\n");
}

void describe_command(const Command& command, const std::string& line) {
  if (command.action) {
    std::string usage = line + (command.options.empty() ? "" : " [OPTION...]");
    for (const Operand& operand : command.operands) usage += " " + operand.name;
    if (command.takes_program) usage += " -- CMD...";
    print(".SS {}\n{}.\n", literal(usage), literal(command.summary));
  }
  for (const Operand& operand : command.operands) {
    print(".TP\n\\fI{}\\fR\n{}.\n", literal(operand.name), literal(operand.help));
  }
  for (const Option& option : command.options) describe_option(option);
  for (const Command& child : command.subcommands) describe_command(child, line + " " + child.name);
}

void print_manual(const Command& root) {
  print("{}", kOpening);
  describe_command(root, root.name);
  print(".SH ENVIRONMENT\nEach option of \\fBweft run\\fR only sets a variable.\n");
  for (const Setting& setting : settings()) {
    print(".TP 24\n\\fB{}\\fR\n{}\n", setting.variable, literal(setting.option.flag));
  }
  print("{}", kClosing);
}

}  // namespace

Command manual_command(const Command& root) {
  return {.name = "manual",
          .summary = "Print the man page: weft manual | man -l -",
          .action = [&root](const Arguments& /*arguments*/) {
            print_manual(root);
            return 0;
          }};
}

}  // namespace weft::cli
