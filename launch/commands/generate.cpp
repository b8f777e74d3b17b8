// weft generate
#include "runtime/train/generate.h"

#include "launch/commands/startup.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/job/weights.h"

namespace weft {
namespace {

// The model's tokenizer, or bytes.
class Codec {
 public:
  explicit Codec(const Job& job) : vocab_(job.sizes().count("vocab")) {
    if (vocab_ == 256) return;
    if (job.settings().tokenizer.empty()) {
      refuse("{} has no tokenizer.json; name one with --tokenizer", job.settings().init);
    }
    tokenizer_ = Tokenizer::load(job.settings().tokenizer);
  }

  std::vector<int32_t> encode(const std::string& text) const {
    std::vector<int32_t> tokens;
    if (tokenizer_) {
      tokens = tokenizer_->encode(text);
    } else {
      for (const unsigned char byte : text) tokens.push_back(byte);
    }
    if (tokens.empty()) tokens.push_back(end_of_text().value_or('\n'));
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] >= vocab_)
        refuse("token {} of the prompt is {}, outside the vocabulary of {}", i, tokens[i], vocab_);
    }
    return tokens;
  }
  std::string decode(int32_t token) const {
    return tokenizer_ ? tokenizer_->decode({&token, 1}) : std::string(1, static_cast<char>(token));
  }
  std::optional<int32_t> end_of_text() const {
    return tokenizer_ ? tokenizer_->special().end_of_text : std::nullopt;
  }

 private:
  int64_t vocab_;
  std::optional<Tokenizer> tokenizer_;
};

int run_generate(Cluster& cluster, const Invocation& invocation) {
  const Job job = job_from_weights(cluster, invocation);
  if (job.model().objective != Objective::next_token || !job.model().predict ||
      job.task().name == masked_tokens_task().name) {
    refuse("{} does not predict the next token, so it cannot continue a text", job.model().name);
  }
  int64_t left = parse_count(invocation.get("--tokens", "64"), "--tokens", 1, 10'000'000);
  // Asking for the top k makes no sense without sampling.
  const Sampling sampling{
      parse_real(invocation.get("--temperature", invocation.has("--top-k") ? "1" : "0"),
                 "--temperature", 0, 100),
      parse_count(invocation.get("--top-k", "0"), "--top-k", 0, INT32_MAX), job.settings().seed};
  const std::string prompt = invocation.get("--prompt");
  const Codec codec(job);
  const std::vector<int32_t> tokens = codec.encode(prompt);
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, generating_graph));
  load_weights(cluster, job, engine);

  const auto show = [&](const std::string& text) {
    if (cluster.rank() != 0) return;
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
        std::fflush(stdout) != 0) {
      fail("cannot write the text to standard output");
    }
  };
  show(prompt);
  generate(engine, tokens, job.sizes().count("context"), sampling, [&](int32_t token) {
    if (token == codec.end_of_text()) return false;
    show(codec.decode(token));
    return --left > 0;
  });
  show("\n");
  return 0;
}

}  // namespace

Command generate_command() {
  return {
      .name = "generate",
      .summary = "Continues a text",
      .examples =
          {"generate --from gpt2/ --prompt 'The loom'",
           "generate --from runs/book --prompt ROMEO: --tokens 400 --temperature 0.8 --top-k 40"},
      .takes = OptionKind::machine,
      .also_takes = {"model"},
      .arguments = {{"--from", "RUN", "A run's folder or a Hugging Face model folder", true},
                    {"--prompt", "TEXT", "The text to continue", true},
                    {"--tokens", "N", "How many tokens to add at most (default 64)"},
                    {"--temperature", "X",
                     "Sample at this temperature (default 0: the likeliest token)"},
                    {"--top-k", "N", "Sample among the N likeliest tokens"}},
      .on_mesh = true,
      .run = run_generate};
}

}  // namespace weft
