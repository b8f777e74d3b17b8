// The one file that uses CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <filesystem>

#include "launch/command.h"
#include "layouts/messages.h"
#include "models/caffe/caffe.h"
#include "runtime/settings/data_options.h"

namespace weft {
namespace {

// Puts a footer under the help as it is written. CLI11's own are reflowed since its version 2.5.
class WithFooter : public CLI::Formatter {
 public:
  explicit WithFooter(std::string footer) : footer_(std::move(footer)) {}

  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    return CLI::Formatter::make_help(app, std::move(name), mode) + "\n" + footer_ + "\n";
  }

 private:
  std::string footer_;
};

void set_footer(CLI::App& app, std::string footer) {
  app.formatter(std::make_shared<WithFooter>(std::move(footer)));
}

std::string describe_catalog(const Catalog& catalog) {
  std::string text = "\nModels, their keys for --set, and their own defaults:\n";
  for (const Model& model : catalog.models) {
    Names keys;
    for (const auto& [key, value] : model.sizes) keys.push_back(fmt::format("{}={}", key, value));
    text += fmt::format("  {:<12} {}\n{:15}{}\n", model.name, model.summary, "", join(keys, " "));
    Names options;
    for (const auto& [name, value] : model.options)
      options.push_back(fmt::format("--{} {}", name, value));
    if (!options.empty()) text += fmt::format("{:15}{}\n", "", join(options, " "));
  }
  if (!catalog.own_tasks.empty())
    text += "\nThis program's tasks, for --task. Its models take the first by default:\n";
  for (const Task& task : catalog.own_tasks)
    text += fmt::format("  {:<12} {}\n", task.name, task.summary);
  if (!catalog.own_optimizers.empty()) text += "\nThis program's optimizers:\n";
  for (const auto& entry : catalog.own_optimizers) text += fmt::format("  {}\n", entry.first);
  return text;
}

void add_option(CLI::App& app, const std::string& name, std::string_view placeholder,
                std::string_view help) {
  if (placeholder.empty()) {
    app.add_flag(name)->description(std::string(help))->disable_flag_override();
  } else {
    app.add_option(name)
        ->description(std::string(help))
        ->type_name(std::string(placeholder))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

void describe_command(CLI::App& app, const Command& command, const std::string& program,
                      const Catalog& catalog) {
  app.allow_extras();
  for (const Argument& argument : command.arguments) {
    add_option(app, argument.name, argument.placeholder, argument.help);
    if (argument.repeats) app.get_option(argument.name)->expected(1, -1)->allow_extra_args();
  }
  for (const OptionSpec& spec : option_specs()) {
    if ((command.takes && spec.kind <= *command.takes) ||
        std::ranges::count(command.also_takes, spec.name) > 0) {
      add_option(app, fmt::format("--{}", spec.name), spec.placeholder, spec.help);
    }
  }
  if (app.get_option_no_throw("--model") != nullptr) {
    add_option(app, "--set", "KEY=VALUE", "One of the model's sizes; repeats");
    add_option(app, "--config", "FILE",
               "The same settings as Protobuf text, or a Caffe solver; options override it");
  }
  std::string footer = "Examples:\n";
  for (const std::string& example : command.examples)
    footer += fmt::format("  {} {}\n", program, example);
  set_footer(app, command.takes >= OptionKind::step ? footer + describe_catalog(catalog) : footer);
}

void refuse_extras(const CLI::App& app) {
  const Names extras = app.remaining();
  if (extras.empty()) return;
  Names known;
  if (extras[0].starts_with("-")) {
    for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
    const std::string word = extras[0].substr(0, extras[0].find('='));
    refuse("{} has no option {}. {}", app.get_name(), word, suggest(word, known));
  }
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  if (known.empty()) refuse("{} does not expect '{}'; see --help", app.get_name(), extras[0]);
  known.emplace_back("--help");
  refuse("there is no command '{}'. {}", extras[0], suggest(extras[0], known));
}

// Only values with weights are mixed. Otherwise the last one counts, as for other options.
std::string data_among(const Names& values, bool speaks) {
  if (std::ranges::any_of(values, has_weight)) return join(values, "\n");
  if (speaks && values.front() != values.back()) {
    fmt::print(stderr,
               "note: only the last --data is used. For a mixture, give weights: --data A=0.7 "
               "--data B=0.3\n");
  }
  return values.back();
}

Invocation collect(const CLI::App& app, const Command& command, const Catalog& catalog,
                   bool speaks) {
  const auto given = [&](const std::string& name) {
    const CLI::Option* option = app.get_option_no_throw(name);
    return option == nullptr ? Names{} : option->results();
  };
  Invocation invocation{&command, &catalog};
  for (const Argument& argument : command.arguments) {
    if (const Names values = given(argument.name); !values.empty()) {
      invocation.arguments[argument.name] = values;
    } else if (argument.required) {
      refuse("{} needs {}: {}", command.name, argument.name, argument.help);
    }
  }
  for (const OptionSpec& spec : option_specs()) {
    const std::string name = fmt::format("--{}", spec.name);
    if (const Names values = given(name); !values.empty() && !invocation.has(name)) {
      for (const std::string& value : values) {
        if (value.starts_with("--")) refuse("{} needs a value, but {} follows it", name, value);
        if (spec.repeats && value.empty() && name != "--data") refuse("{} needs a value", name);
      }
      invocation.options.values[std::string(spec.name)] = spec.placeholder.empty() ? "true"
                                                          : name == "--data"
                                                              ? data_among(values, speaks)
                                                          : spec.repeats ? join(values, "\n")
                                                                         : values.back();
    }
  }
  for (const std::string& assignment : given("--set")) invocation.options.set_size(assignment);
  if (const Names files = given("--config"); !files.empty()) {
    const std::optional<Options> solver = read_solver(files.back());
    const Options file =
        solver
            ? *solver
            : read_options(files.back(), [&](const std::string& option, const std::string& value) {
                if (Optimizer unused; option == "optimizer")
                  catalog.choose_optimizer(value, unused);
              });
    if (const std::string init = invocation.options.get("init");
        speaks && !init.empty() && file.has("init") && !file.sizes.empty() &&
        !file.get("init").ends_with(init)) {
      fmt::print(stderr,
                 "note: {} names the weights {}. Its sizes and tokenizer still apply, in place of "
                 "those of {}\n",
                 files.back(), file.get("init"), init);
    }
    // Unlike a model's default, the file's rate holds for any optimizer.
    if (file.has("lr")) invocation.options.values.emplace("lr", file.get("lr"));
    invocation.options.fill_from(file);
  }
  return invocation;
}

}  // namespace

std::variant<Invocation, int> parse_command_line(int argc, char** argv,
                                                 const std::vector<Command>& commands,
                                                 const Catalog& catalog, bool speaks) {
  const std::string program = std::filesystem::path(argv[0]).filename();
  CLI::App app("Trains one model on a mesh of CPUs or GPUs.", program);
  app.allow_extras()->require_subcommand(0, 1)->set_version_flag("--version", "weft " WEFT_VERSION);
  set_footer(app, fmt::format("Example:\n  {} {}\n\nEach command has its own --help.", program,
                              commands[0].examples[0]));
  std::map<const CLI::App*, const Command*> by_app;
  std::map<std::string, CLI::App*> families;
  for (const Command& command : commands) {
    const size_t space = command.name.find(' ');
    CLI::App* parent = &app;
    if (space != std::string::npos) {
      CLI::App*& family = families[command.name.substr(0, space)];
      if (family == nullptr) {
        family = app.add_subcommand(command.name.substr(0, space), "Gets data ready");
        set_footer(*family, fmt::format("Example:\n  {} {}", program, command.examples[0]));
      }
      parent = family;
    }
    CLI::App* leaf = parent->add_subcommand(command.name.substr(space + 1), command.summary);
    describe_command(*leaf, command, program, catalog);
    by_app[leaf] = &command;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& success) {
    return speaks ? app.exit(success) : 0;
  } catch (const CLI::ParseError& error) {
    const std::string_view what = error.what();
    if (what.ends_with(" missing")) refuse("{} needs a value", what.substr(0, what.find(':')));
    refuse("{}; see --help", what);
  }
  const CLI::App* chosen = &app;
  for (refuse_extras(app); !chosen->get_subcommands().empty(); refuse_extras(*chosen)) {
    chosen = chosen->get_subcommands()[0];
  }
  if (!by_app.contains(chosen)) refuse("a command is missing\n{}", chosen->help());
  return collect(*chosen, *by_app[chosen], catalog, speaks);
}

}  // namespace weft
