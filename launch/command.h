// What a command of the command line is, and what it is given.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/cluster/cluster.h"
#include "runtime/job/catalog.h"
#include "runtime/settings/option_table.h"

namespace weft {

// One that is not an option of a run.
struct Argument {
  std::string name;         // "--from", or "IMAGE" for one without a flag.
  std::string placeholder;  // Empty for a flag.
  std::string help;
  bool required = false;
  bool repeats = false;
};

struct Command;

struct Invocation {
  const Command* command = nullptr;
  const Catalog* catalog = nullptr;
  Options options;  // From the command line, over those of --config.
  std::map<std::string, Names> arguments;

  bool has(const std::string& name) const { return arguments.contains(name); }
  std::string get(const std::string& name, const std::string& fallback = "") const {
    return has(name) ? arguments.at(name).back() : fallback;
  }
};

struct Command {
  std::string name;  // "train", "data fetch"
  std::string summary;
  Names examples;  // Without the program's name.
  // Takes the options of a run up to this kind, with --set and --config, and those named.
  std::optional<OptionKind> takes;
  Names also_takes;
  std::vector<Argument> arguments;
  // Whether it runs on a mesh, and so starts ranks when no launcher has.
  bool on_mesh = false;
  // Whether a model that is named on the Hub is fetched with its weights.
  bool reads_weights = true;
  // Whether its work is worth more than its output, so that a closed pipe must not end it.
  bool outlives_output = false;
  std::function<int(Cluster&, const Invocation&)> run;
};

Command train_command();
Command bench_command();
Command plan_command();
Command eval_command();
Command predict_command();
Command fetch_command();
Command tokenize_command();
Command generate_command();
Command export_command();
Command doctor_command();

// Or the exit status, after --help or --version. Prints only if `speaks`.
std::variant<Invocation, int> parse_command_line(int argc, char** argv,
                                                 const std::vector<Command>& commands,
                                                 const Catalog& catalog, bool speaks);

}  // namespace weft
