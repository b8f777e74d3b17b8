#include "launch/main.h"

#include <malloc.h>

#include <cstdio>

#include "launch/command.h"
#include "launch/named_models.h"
#include "launch/own_ranks.h"
#include "launch/task.h"
#include "layouts/messages.h"
#include "layouts/status.h"
#include "models/builtin.h"
#include "models/caffe/caffe.h"
#include "runtime/cluster/last_words.h"
#include "runtime/cluster/lasting_output.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/news.h"
#include "runtime/settings/settings.h"

namespace weft {
namespace {

std::vector<Command> all_commands() {
  std::vector<Command> commands = {
      train_command(), eval_command(),  predict_command(), generate_command(), export_command(),
      plan_command(),  bench_command(), doctor_command(),  fetch_command(),    tokenize_command()};
  for (Command& command : commands) {
    if (command.on_mesh) std::ranges::move(host_arguments(), std::back_inserter(command.arguments));
  }
  return commands;
}

// The command line is read before the ranks join, so that --timeout covers the joining. A mistake
// in it is reported afterwards, when the ranks can agree on one message.
class Request {
 public:
  Request(int argc, char** argv, Catalog own) : argc_(argc), argv_(argv), catalog_(std::move(own)) {
    if (!catalog_.models.empty()) own_model_ = catalog_.models.front().name;
    catalog_.own_models = catalog_.models.size();
    for (Model& model : builtin_models()) catalog_.models.push_back(std::move(model));
    catalog_.describe = describe_caffe;
    try {
      parsed_ = parse_command_line(argc, argv, commands_, catalog_, find_launcher().rank == 0);
      if (const auto* invocation = std::get_if<Invocation>(&parsed_))
        settings_ = make_settings(invocation->options);
    } catch (const std::exception&) {
      mistake_ = std::current_exception();
    }
  }

  double timeout() const { return settings_.timeout; }

  int run_on(Cluster& cluster) {
    cluster.together([&] {
      if (mistake_) std::rethrow_exception(mistake_);
    });
    auto* invocation = std::get_if<Invocation>(&parsed_);
    cluster.require_same("commands", invocation != nullptr ? invocation->command->name : "--help");
    if (invocation == nullptr) return std::get<int>(parsed_);
    if (!own_model_.empty() && !invocation->has("--from"))
      invocation->options.values.emplace("model", own_model_);
    if (invocation->command->outlives_output) outlive_output();
    if (invocation->command->on_mesh)
      start_ranks_if_needed(*invocation, settings_, {argv_, argv_ + argc_});
    fetch_named_models(cluster, *invocation);
    return invocation->command->run(cluster, *invocation);
  }

 private:
  int argc_;
  char** argv_;
  Catalog catalog_;
  std::string own_model_;
  const std::vector<Command> commands_ = all_commands();
  std::variant<Invocation, int> parsed_;
  Settings settings_ = make_settings({});
  std::exception_ptr mistake_;
};

}  // namespace

int run_command(int argc, char** argv, std::vector<Model> models) {
  return run_command(argc, argv, std::move(models), {});
}

int run_command(int argc, char** argv, std::vector<Model> models, std::vector<Task> tasks,
                std::map<std::string, UpdateFunction> optimizers) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  // Compiling frees millions of small vectors. Merging them late, out of cache, takes a tenth
  // longer.
  mallopt(M_MXFAST, 0);
  try {
    Request request(argc, argv, {std::move(models), std::move(tasks), std::move(optimizers)});
    Cluster cluster(request.timeout());
    try {
      const int status = request.run_on(cluster);
      if (cluster.rank() == 0) {
        std::fflush(stdout);
        tell_ending(status, "");
      }
      return status == kStoppedStatus ? cluster.end_with(status) : status;
    } catch (const std::exception& error) {
      return cluster.report(error);
    }
  } catch (const std::exception& error) {
    announce_ending(status_of(error), error.what());
    return status_of(error);
  }
}

}  // namespace weft
