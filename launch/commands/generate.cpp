// weft generate
#include "runtime/train/generate.h"

#include <nlohmann/json.hpp>

#include "launch/commands/startup.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/files/text_stream.h"
#include "runtime/job/special_tokens.h"
#include "runtime/job/weights.h"

namespace weft {
namespace {

// The model's tokenizer, or bytes.
class Codec {
 public:
  explicit Codec(const Job& job)
      : vocab_(job.sizes().count("vocab")),
        tokenizer_(tokenizer_for(job.settings().tokenizer, vocab_)),
        ends_(end_tokens(job)) {
    if (!tokenizer_ && vocab_ != kByteVocabulary)
      refuse("{} has no tokenizer.json; name one with --tokenizer", job.settings().init);
    const nlohmann::json start = special_token_fields(job)["bos_token_id"];
    start_ = start.is_number() ? start.get<int32_t>() : ends_.empty() ? '\n' : ends_[0];
  }

  std::vector<int32_t> encode(const std::string& text) const {
    std::vector<int32_t> tokens;
    if (tokenizer_) {
      tokens = tokenizer_->encode(text);
    } else {
      for (const unsigned char byte : text) tokens.push_back(byte);
    }
    if (tokens.empty()) tokens.push_back(start_);
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] >= vocab_)
        refuse("token {} of the prompt is {}, outside the vocabulary of {}", i, tokens[i], vocab_);
    }
    return tokens;
  }
  // A token may end within a character, whose bytes then wait for the next token or for finish().
  std::string decode(int32_t token) {
    if (!tokenizer_) return {static_cast<char>(token)};
    return characters_.convert(tokenizer_->decode({&token, 1}), false);
  }
  std::string finish() { return characters_.convert("", true); }
  bool ends_text(int32_t token) const { return std::ranges::count(ends_, token) > 0; }

 private:
  int64_t vocab_;
  std::optional<Tokenizer> tokenizer_;
  std::vector<int32_t> ends_;
  int32_t start_ = 0;  // Stands for an empty prompt.
  TextDecoder characters_{kUtf8};
};

// A run may have been trained with a shorter context than its model has positions. A model with
// rotary positions always gets them all, and another if the prompt needs them.
void make_room_for_prompt(const Cluster& cluster, const Invocation& invocation, int64_t prompt,
                          Job& job) {
  const Sizes sizes = job.sizes();
  int64_t context = sizes.count("context");
  const bool rotary = sizes.values().contains("rope_theta");
  if ((rotary || prompt > context) && sizes.values().contains("positions") &&
      !invocation.options.sizes.contains("context")) {
    context = std::max(context, sizes.count("positions", 0));
    job.set_size("context", static_cast<double>(context));
  }
  if (prompt <= context || cluster.rank() != 0) return;
  fmt::print(stderr,
             "note: the prompt has {} tokens and the model's context is {}, so the first {} are "
             "dropped\n",
             prompt, context, prompt - context);
}

int run_generate(Cluster& cluster, const Invocation& invocation) {
  Job job = job_from_weights(cluster, invocation);
  if (job.model().objective != Objective::next_token || !job.model().predict ||
      job.task().name == masked_tokens_task().name) {
    refuse("{} does not predict the next token, so it cannot continue a text", job.model().name);
  }
  const int64_t most = parse_count(invocation.get("--tokens", "64"), "--tokens", 1, 10'000'000);
  // Asking for the likeliest few makes no sense without sampling.
  const bool samples = invocation.has("--top-k") || invocation.has("--top-p");
  const Sampling sampling{
      parse_real(invocation.get("--temperature", samples ? "1" : "0"), "--temperature", 0, 100),
      parse_count(invocation.get("--top-k", "0"), "--top-k", 0, INT32_MAX), job.settings().seed,
      parse_real(invocation.get("--top-p", "1"), "--top-p", 0, 1)};
  const std::string prompt = invocation.get("--prompt");
  Codec codec(job);
  const std::vector<int32_t> tokens = codec.encode(prompt);
  make_room_for_prompt(cluster, invocation, std::ssize(tokens), job);
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Generator generator(job, tokens, most);
  Engine engine(
      cluster, *device,
      compile_laid_out(cluster, *device, job, [&](const Job& laid_out, const Target& target) {
        return generator.compile(laid_out, target);
      }));
  load_weights(cluster, job, engine);

  const auto show = [&](const std::string& text) {
    if (cluster.rank() != 0) return;
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
        std::fflush(stdout) != 0) {
      fail("cannot write the text to standard output");
    }
  };
  show(prompt);
  generator.run(engine, sampling, [&](int32_t token) {
    if (codec.ends_text(token)) return false;
    show(codec.decode(token));
    return true;
  });
  show(codec.finish() + "\n");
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
                    {"--top-k", "N", "Sample among the N likeliest tokens"},
                    {"--top-p", "X",
                     "Sample among the likeliest tokens that have this much probability"}},
      .on_mesh = true,
      .run = run_generate};
}

}  // namespace weft
