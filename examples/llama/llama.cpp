// Continues token ids greedily with a Llama checkpoint, several prompts at a time. See docs/reference/cpp.md.
#include <fcntl.h>
#include <surefuse/surefuse.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

namespace sf = surefuse;
using nlohmann::json;
using sf::DType, sf::Size, sf::Slice, sf::Tensor, std::int64_t;
using Ids = std::vector<int64_t>;

void require(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

DType dtype_named(const std::string& name) {
  require(name == "F32" || name == "BF16" || name == "F16", "the dtype " + name + " is not F32, BF16 or F16");
  return name == "F32" ? DType::F32 : name == "BF16" ? DType::BF16 : DType::F16;
}

struct Options {
  std::string device = "cpu";
  std::string dtype = "F32";  // of the activations and the KV cache
  int64_t tokens = 32, context = 512, batch = 4, chunk = 32;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Options, device, dtype, tokens, context, batch, chunk)

/// The CPU reads the weights from the mapped files. Another device gets a copy.
struct Checkpoint {
  Checkpoint(const std::filesystem::path& folder, const std::string& device) {
    std::ifstream file(folder / "config.json");
    require(file.good(), "there is no config.json in " + folder.string());
    config.merge_patch(json::parse(file));  // which leaves out the settings that are null
    const json rope = config.value("rope_parameters", config["rope_scaling"]);
    require(config["model_type"] == "llama" && config.value("hidden_act", "silu") == "silu" &&
                (rope.is_null() || rope.value("rope_type", "") == "default"),
            "only Llama models with SiLU and unscaled rotary embeddings are supported");
    if (rope.contains("rope_theta")) config["rope_theta"] = rope["rope_theta"];
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() == ".safetensors") map_file(entry.path(), device);
    }
  }

  void map_file(const std::string& path, const std::string& device) {
    const std::size_t size = std::filesystem::file_size(path);
    const int file = open(path.c_str(), O_RDONLY);
    const auto* start = static_cast<const char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0));
    close(file);
    require(start != MAP_FAILED && size >= 8, "cannot map " + path);
    const std::uint64_t header_bytes = *reinterpret_cast<const std::uint64_t*>(start);
    require(header_bytes <= size - 8, path + " is not a whole safetensors file");
    const json header = json::parse(start + 8, start + 8 + header_bytes);
    std::span data = std::as_bytes(std::span(start + 8 + header_bytes, start + size));
    if (device != "cpu") {
      copies.emplace_back(device, data.size()).upload(data);
      data = copies.back().bytes();
    }
    for (const auto& [name, entry] : header.items()) {
      require(!name.ends_with(".bias"), "biases such as " + name + " are not supported");
      if (!name.ends_with(".weight")) continue;
      const DType dtype = dtype_named(entry.at("dtype"));
      const Ids shape = entry.at("shape");
      const std::size_t offset = entry.at("data_offsets").at(0);
      double bytes = size_of(dtype);  // which cannot wrap around
      for (const int64_t extent : shape) bytes *= extent;
      require(offset + bytes <= data.size(), name + " is past the end of its file");
      weights.emplace(name, sf::Buffer(data.data() + offset, dtype, shape));
    }
  }

  json config;
  std::map<std::string, sf::Buffer> weights;
  std::vector<sf::DeviceMemory> copies;
};

/// One step of the model, as one program. It takes T tokens for each of B sequences, and each layer's caches.
/// It gives those caches with the tokens added, and each sequence's next token.
struct Llama {
  Llama(const Checkpoint& checkpoint, const Options& options) : checkpoint(checkpoint), options(options) {
    const std::vector<Size> cache_shape{batch, key_heads, options.context, head_size};
    while (std::ssize(caches) < 2 * layers) caches.push_back(builder.input(unnamed(), dtype, cache_shape));
    const Tensor embedding = weight("model.embed_tokens");
    Tensor x = embedding[slots[{Slice{}, Slice{.start = 2}}]];
    for (int64_t layer = 0; layer < layers; ++layer) {
      const std::string prefix = "model.layers." + std::to_string(layer) + ".";
      x = x + self_attention(norm(x, prefix + "input_layernorm"), prefix + "self_attn.", layer);
      x = x + feed_forward(norm(x, prefix + "post_attention_layernorm"), prefix + "mlp.");
    }
    const Tensor last = norm(x[{builder.iota(batch), maximum(slots[{Slice{}, 1}] - 1, 0)}], "model.norm");
    const Tensor head = config.value("tie_word_embeddings", false) ? embedding : weight("lm_head");
    builder.output("next", argmax(matmul(last, transpose(head)), -1));
  }

  Tensor self_attention(const Tensor& x, const std::string& prefix, int64_t layer) {
    const auto project = [&](const char* name, int64_t count) {
      return transpose(reshape(linear(x, prefix + name), {batch, tokens, count, head_size}), 1, 2);
    };
    const Tensor queries = rotate(project("q_proj", heads));
    const Tensor keys = append(2 * layer, rotate(project("k_proj", key_heads)));
    const Tensor values = append(2 * layer + 1, project("v_proj", key_heads));
    const Tensor seen = attention(queries, keys, values, is_visible);
    return linear(reshape(transpose(seen, 1, 2), {batch, tokens, heads * head_size}), prefix + "o_proj");
  }

  Tensor feed_forward(const Tensor& x, const std::string& prefix) {
    const Tensor gate = silu(linear(x, prefix + "gate_proj"));
    return linear(gate * linear(x, prefix + "up_proj"), prefix + "down_proj");
  }

  Tensor append(int64_t cache, const Tensor& rows) {
    const std::vector<Tensor> places{along(0, batch), along(1, key_heads), position, along(3, head_size)};
    Tensor updated = scatter_nd(caches[cache], places, rows, /*mask=*/along(2, tokens) < slot_column(1));
    builder.output(unnamed(), updated);
    return updated;
  }

  Tensor rotate(const Tensor& x) const {
    const Tensor a = x[{"...", Slice{.stop = head_size / 2}}], b = x[{"...", Slice{.start = head_size / 2}}];
    return sf::cat({a * cosine - b * sine, b * cosine + a * sine}, 3);
  }

  Tensor norm(const Tensor& x, const std::string& module) {
    return rms_norm(x, {}, -1, config.value("rms_norm_eps", 1e-6)) * weight(module);
  }

  Tensor linear(const Tensor& x, const std::string& module) { return matmul(x, transpose(weight(module))); }

  /// Becomes the program's next input. The kernel that reads it converts it.
  Tensor weight(const std::string& module) {
    require(checkpoint.weights.contains(module + ".weight"), "the checkpoint has no " + module + ".weight");
    const sf::Buffer& stored = weights.emplace_back(checkpoint.weights.at(module + ".weight"));
    const std::vector<Size> shape(stored.shape().begin(), stored.shape().end());
    return builder.input(unnamed(), stored.dtype(), shape).astype(dtype);
  }

  /// 0, 1, 2, ... along one of the axes [sequence, head, token, element].
  Tensor along(int axis, const Size& extent) {
    std::vector<Size> shape(4, 1);
    shape[axis] = extent;
    return reshape(builder.iota(extent), shape);
  }
  Tensor slot_column(int column) const { return reshape(slots[{Slice{}, column}], {batch, 1, 1, 1}); }
  /// Layers share their kernels only if their tensors have anonymous names.
  std::string unnamed() { return '_' + std::to_string(unnamed_count++); }

  const Checkpoint& checkpoint;
  const Options& options;
  const json& config = checkpoint.config;
  const DType dtype = dtype_named(options.dtype);
  const int64_t layers = config.at("num_hidden_layers"), heads = config.at("num_attention_heads");
  const int64_t key_heads = config.value("num_key_value_heads", heads);
  const int64_t head_size = config.value("head_dim", config.value("hidden_size", 0) / std::max(heads, 1L));

  sf::ProgramBuilder builder{"llama"};
  const Size batch = builder.symbol("B"), tokens = builder.symbol("T");
  /// A row has the position of a sequence's first token here, how many are not padding, and then the tokens.
  const Tensor slots = builder.input("slots", DType::I64, {batch, 2 + tokens});
  const Tensor position = slot_column(0) + along(2, tokens);
  const Tensor is_visible = along(3, options.context) <= position;
  const Tensor period = sf::pow(config.value("rope_theta", 1e4), along(3, head_size / 2) * 2.0 / head_size);
  const Tensor angle = position * (1.0 / period);
  const Tensor cosine = cos(angle).astype(dtype), sine = sin(angle).astype(dtype);
  std::vector<Tensor> caches;
  std::vector<sf::Buffer> weights;
  int unnamed_count = 0;
};

/// Its constructor compiles and allocates all that it will ever need.
class Engine {
 public:
  explicit Engine(const Llama& model) : model_(model) {
    const std::vector<std::byte> zeros(options_.batch * model.key_heads * options_.context * model.head_size *
                                       size_of(model.dtype));
    for (int64_t i = 0; i < 2 * model.layers; ++i)
      caches_.emplace_back(options_.device, zeros.size()).upload(zeros);

    const auto [inputs, outputs] = arguments(1, 1);
    const sf::SizeRange one_or_chunk{"T", 1, options_.chunk, std::max(options_.chunk - 1, 1L)};
    const std::size_t bytes = program_.prepare(inputs, outputs, {{"B", 1, options_.batch}, one_or_chunk});
    program_.forbid_compiling();
    workspace_ = sf::DeviceMemory(options_.device, bytes);
  }

  Ids step(int64_t batch, int64_t tokens, const Ids& slots) const {
    slots_.upload(std::as_bytes(std::span(slots)));
    const auto [inputs, outputs] = arguments(batch, tokens);
    program_.run(inputs, outputs, workspace_.bytes());
    Ids next(batch);
    next_.download(std::as_writable_bytes(std::span(next)));
    return next;
  }

 private:
  using Call = std::pair<std::vector<sf::Argument>, std::vector<sf::Buffer>>;

  /// Each cache is both an input and an output, so it is updated in place.
  Call arguments(int64_t batch, int64_t tokens) const {
    std::vector<sf::Argument> inputs{sf::Buffer(slots_.bytes().data(), DType::I64, {batch, 2 + tokens})};
    std::vector<sf::Buffer> outputs;
    const Ids shape{batch, model_.key_heads, options_.context, model_.head_size};
    for (const sf::DeviceMemory& cache : caches_)
      inputs.emplace_back(outputs.emplace_back(cache.bytes().data(), model_.dtype, shape));
    inputs.insert(inputs.end(), model_.weights.begin(), model_.weights.end());
    outputs.emplace_back(next_.bytes().data(), DType::I64, Ids{batch});
    return {std::move(inputs), std::move(outputs)};
  }

  const Llama& model_;
  const Options& options_ = model_.options;
  sf::CompiledProgram program_{model_.builder.build(), {.device = options_.device}};
  sf::DeviceMemory slots_{options_.device, options_.batch*(2 + options_.chunk) * sizeof(int64_t)};
  sf::DeviceMemory next_{options_.device, options_.batch * sizeof(int64_t)}, workspace_{options_.device, 0};
  std::vector<sf::DeviceMemory> caches_;
};

/// Prompts are read in chunks, in the same steps in which other sequences are already being continued.
std::vector<Ids> generate(const Llama& model, const Engine& engine, std::span<const Ids> prompts) {
  const json stop = model.config.value("eos_token_id", json());  // one id or several
  std::vector<Ids> unread(prompts.begin(), prompts.end()), results(prompts.size());
  Ids positions(prompts.size());
  while (const std::size_t longest = std::ranges::max(unread, {}, &Ids::size).size()) {
    const int64_t tokens = longest == 1 ? 1 : model.options.chunk;
    Ids slots;
    for (std::size_t i = 0; i < unread.size(); ++i) {
      const int64_t count = std::min(std::ssize(unread[i]), tokens);
      slots.insert(slots.end(), {positions[i], count});
      for (int64_t t = 0; t < tokens; ++t) slots.push_back(t < count ? unread[i][t] : 0);
      positions[i] += count;
    }
    const Ids next = engine.step(std::ssize(unread), tokens, slots);
    for (std::size_t i = 0; i < unread.size(); ++i) {
      if (unread[i].empty()) continue;
      unread[i].erase(unread[i].begin(), unread[i].begin() + std::min(std::ssize(unread[i]), tokens));
      if (!unread[i].empty()) continue;
      results[i].push_back(next[i]);
      const bool stops = std::find(stop.begin(), stop.end(), next[i]) != stop.end();
      if (!stops && std::ssize(results[i]) < model.options.tokens) unread[i].push_back(next[i]);
    }
  }
  return results;
}

std::pair<Options, std::vector<Ids>> parse_arguments(const std::vector<std::string>& words) {
  json options = Options();
  std::vector<Ids> prompts;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--")) {
      const json ids = json::parse(*word, nullptr, /*allow_exceptions=*/false);
      const bool is_list = ids.is_array() && !ids.empty();
      require(is_list && std::ranges::all_of(ids, &json::is_number_integer), *word + " is no list of ids");
      prompts.push_back(ids);
      continue;
    }
    const auto option = options.find(word->substr(2));
    require(option != options.end(), "there is no option " + *word);
    require(++word != words.end(), "--" + option.key() + " needs a value");
    const json count = json::parse(*word, nullptr, /*allow_exceptions=*/false);
    require(option->is_string() || (count.is_number_unsigned() && count >= 1 && count <= 1 << 20),
            "--" + option.key() + " must be from 1 to 1048576");
    *option = option->is_string() ? json(*word) : count;
  }
  return {options.get<Options>(), prompts};
}

int main(int argc, char** argv) try {
  require(argc > 1, "usage: llama FOLDER [--OPTION VALUE]... '[ID, ...]'..., with the defaults " +
                        json(Options()).dump());
  const auto [options, prompts] = parse_arguments({argv + 2, argv + argc});
  const Checkpoint checkpoint(argv[1], options.device);
  for (const Ids& prompt : prompts) {
    const auto [least, most] = std::ranges::minmax(prompt);
    require(least >= 0 && most < checkpoint.config.at("vocab_size"), "an id is outside the vocabulary");
    require(std::ssize(prompt) + options.tokens <= options.context, "a prompt and --tokens exceed --context");
  }
  const Llama model(checkpoint, options);
  const Engine engine(model);

  const auto start = std::chrono::steady_clock::now();
  std::size_t made = 0;
  for (std::size_t first = 0; first < prompts.size(); first += options.batch) {
    const auto count = std::min<std::size_t>(options.batch, prompts.size() - first);
    for (const Ids& ids : generate(model, engine, std::span(prompts).subspan(first, count))) {
      std::cout << json(ids) << '\n';
      made += ids.size();
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (made > 0) std::cerr << made << " new tokens, at " << made / time.count() << " a second\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
