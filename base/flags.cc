#include "base/flags.h"

#include <cmath>
#include <iostream>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/numbers.h"
#include "base/text.h"

namespace hearth {

Flag Flag::Required() const { return Flag(option_->required()); }

Flag Flag::Excludes(Flag other) const { return Flag(option_->excludes(other.option_)); }

Flag Flag::Repeatable() const { return Flag(option_->trigger_on_parse()); }

Flag Flag::OrEnvironment(const std::string& variable) const {
  return Flag(option_->envname(variable));
}

absl::Status ParseFlagValue(const std::string& text, std::string& value) {
  if (text.empty()) return absl::InvalidArgumentError("the value is empty");
  value = text;
  return absl::OkStatus();
}

absl::Status ParseFlagValue(const std::string& text, int& value) {
  if (absl::SimpleAtoi(text, &value)) return absl::OkStatus();
  return absl::InvalidArgumentError("'" + text + "' is not a whole number");
}

absl::Status ParseFlagValue(const std::string& text, double& value) {
  if (absl::SimpleAtod(text, &value) && std::isfinite(value)) return absl::OkStatus();
  return absl::InvalidArgumentError("'" + text + "' is not a number");
}

Flag Flags::Switch(const std::string& names, const std::string& help, bool& target) const {
  return Flag(app_->add_flag(names, target, help));
}

Flag Flags::Custom(const std::string& names, const std::string& placeholder,
                   const std::string& help, Parser parse) const {
  CLI::Option* option = app_->add_option(names, CLI::callback_t(), help)->type_name(placeholder);
  return Flag(option->each([option, parse = std::move(parse)](const std::string& text) {
    const absl::Status status = parse(text);
    if (status.ok()) return;
    const std::string variable = option->get_envname();
    throw CLI::ValidationError(std::string(status.message()) +
                               (variable.empty() ? "" : " (also set by " + variable + ")"));
  }));
}

Flag Flags::Arguments(const std::string& name, const std::string& help,
                      std::vector<std::string>& target) const {
  return Flag(app_->add_option(name, target, help)->type_name(""));
}

Flags Flags::Command(const std::string& name, const std::string& help) const {
  app_->require_subcommand(0, 1);
  return Flags(app_->add_subcommand(name, help)->fallthrough());
}

bool Flags::Chosen() const { return app_->parsed(); }

CommandLine::CommandLine(const std::string& program, const std::string& description,
                         const std::string& version)
    : app_(std::make_unique<CLI::App>(description, program)) {
  app_->set_version_flag("--version", program + " " + version);
}

CommandLine::~CommandLine() = default;

std::optional<int> CommandLine::Parse(int argc, const char* const* argv) const {
  try {
    app_->parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << app_->get_name() << ": " << Printable(error.what()) << "; see --help\n";
    return 2;
  }
}

std::string CommandLine::Help() const { return app_->help(); }

}  // namespace hearth
