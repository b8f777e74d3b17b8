// weft generate
#include "runtime/train/generate.h"

#include "launch/commands/startup.h"
#include "runtime/files/text_stream.h"
#include "runtime/job/weights.h"
#include "runtime/train/codec.h"
#include "runtime/train/sampling.h"

namespace weft {
namespace {

// Rank 0 reads the file, which other hosts need not have.
std::string prompt_of(Cluster& cluster, const Invocation& invocation) {
  constexpr int64_t kMostBytes = 100'000'000;
  if (invocation.has("--prompt") == invocation.has("--prompt-file"))
    refuse("generate needs either --prompt or --prompt-file");
  if (invocation.has("--system") && !invocation.has("--chat")) refuse("--system needs --chat");
  std::string prompt = invocation.get("--prompt");
  cluster.together([&] {
    if (cluster.rank() != 0 || !invocation.has("--prompt-file")) return;
    prompt = read_text_file(invocation.get("--prompt-file"), kMostBytes);
  });
  return cluster.broadcast(prompt);
}

std::vector<Message> chat_of(const Invocation& invocation, const std::string& prompt) {
  std::vector<Message> chat;
  if (invocation.has("--system")) chat.push_back({"system", invocation.get("--system")});
  chat.push_back({"user", prompt});
  return chat;
}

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

// Relative positions have no end, but the encoder's bias grows with the square of the length.
void check_source(const Job& job, int64_t tokens) {
  const int64_t limit = std::max<int64_t>(job.sizes().count("context"), 2048);
  if (tokens <= limit) return;
  refuse("the prompt has {} tokens, and the limit is {}. Raise it with --set context={}", tokens,
         limit, tokens);
}

Sampling sampling_of(const Invocation& invocation, uint64_t seed) {
  // Asking for the likeliest few makes no sense without sampling.
  const bool samples = invocation.has("--top-k") || invocation.has("--top-p");
  return {parse_real(invocation.get("--temperature", samples ? "1" : "0"), "--temperature", 0, 100),
          parse_count(invocation.get("--top-k", "0"), "--top-k", 0, INT32_MAX), seed,
          parse_real(invocation.get("--top-p", "1"), "--top-p", 0, 1)};
}

int run_generate(Cluster& cluster, const Invocation& invocation) {
  const std::string prompt = prompt_of(cluster, invocation);
  Job job = job_from_weights(cluster, invocation);
  const Model& model = job.model();
  const bool has_encoder = model.objective == Objective::text_to_text && model.predict_target;
  if (!has_encoder && (model.objective != Objective::next_token || !model.predict ||
                       job.task().name == masked_tokens_task().name)) {
    refuse("{} does not predict the next token, so it cannot continue a text", model.name);
  }
  const bool chats = invocation.has("--chat");
  if (chats && has_encoder)
    refuse("--chat is for decoders, and {} is an encoder-decoder", model.name);
  const int64_t most =
      parse_count(invocation.get("--tokens", chats ? "512" : "64"), "--tokens", 1, 10'000'000);
  const Sampling sampling = sampling_of(invocation, job.settings().seed);
  const int64_t beams = parse_count(invocation.get("--beams", "1"), "--beams", 1, 256);
  if (beams > 1 && sampling.temperature > 0)
    refuse(
        "--beams searches for the likeliest text, and takes no --temperature, --top-k or --top-p");
  Codec codec(job);
  const std::vector<int32_t> tokens = has_encoder ? codec.encode_source(prompt)
                                      : chats     ? codec.encode(chat_of(invocation, prompt))
                                                  : codec.encode(prompt);
  if (has_encoder) {
    check_source(job, std::ssize(tokens));
  } else {
    make_room_for_prompt(cluster, invocation, std::ssize(tokens), job);
  }
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Generator generator(job, tokens, most, beams);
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
  if (!has_encoder) show(chats ? prompt + "\n" : prompt);
  if (beams == 1) {
    generator.run(engine, [&](std::span<const float> logits, int64_t place) -> NextTokens {
      const int32_t token = sample(logits, sampling, place);
      if (codec.ends_text(token)) return {};
      show(codec.decode(token));
      return {{token}};
    });
  } else {
    BeamSearch search(beams, codec.ends(), most);
    generator.run(engine,
                  [&](std::span<const float> logits, int64_t) { return search.step(logits); });
    for (const int32_t token : search.best()) {
      if (!codec.ends_text(token)) show(codec.decode(token));
    }
  }
  show(codec.finish() + "\n");
  return 0;
}

}  // namespace

Command generate_command() {
  return {
      .name = "generate",
      .summary = "Continues a text, or gives an encoder-decoder's output for it",
      .examples =
          {"generate --from gpt2/ --prompt 'The loom'",
           "generate --from runs/book --prompt ROMEO: --tokens 400 --temperature 0.8 --top-k 40",
           "generate --from HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt 'What is a loom?'",
           "generate --from google-t5/t5-small --beams 4 --prompt 'translate English to German: "
           "Hello.'"},
      .takes = OptionKind::machine,
      .also_takes = {"model"},
      .arguments =
          {{"--from", "RUN", "A run's folder, or a Hugging Face model's folder or name", true},
           {"--prompt", "TEXT", "The text to continue, or the source"},
           {"--prompt-file", "FILE", "The same, from a file"},
           {"--chat", "", "Give the prompt as a user's message in the model's chat format"},
           {"--system", "TEXT", "With --chat, a system message before it"},
           {"--tokens", "N", "How many tokens to add at most (default 64, and 512 with --chat)"},
           {"--beams", "N", "Search for the likeliest text, keeping N at a time"},
           {"--temperature", "X", "Sample at this temperature (default 0: the likeliest token)"},
           {"--top-k", "N", "Sample among the N likeliest tokens"},
           {"--top-p", "X", "Sample among the likeliest tokens that have this much probability"}},
      .on_mesh = true,
      .run = run_generate};
}

}  // namespace weft
