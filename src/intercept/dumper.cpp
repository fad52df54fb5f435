#include "intercept/dumper.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "intercept/bytes.h"
#include "support/hash.h"
#include "support/integers.h"
#include "support/layout.h"

namespace surefuse::intercept {
namespace {

using files::DumpedArgument;

constexpr std::size_t kLongestStem = 140;
constexpr std::size_t kWord = sizeof(Address);

/// Null if the GPU runs other code than the module's PTX, or the simulator cannot read it.
const sim::Module* readable_ptx(const Kernel& kernel, Gpu& gpu) {
  if (kernel.module == nullptr || kernel.module->code().ptx.empty()) return nullptr;
  try {
    const sim::Module& ptx = kernel.module->parsed_ptx();
    const bool fits = std::ranges::equal(ptx.kernel(kernel.name).parameters, kernel.parameters, {},
                                         &sim::Parameter::size, &Kernel::Parameter::size);
    return fits && (gpu.is_simulated() || ptx.capability() <= gpu.capability()) ? &ptx : nullptr;
  } catch (const Error&) {
    return nullptr;  // the dump then lacks only the scalars and the variables
  }
}

DType dtype_of(std::size_t bytes, bool is_float) {
  if (is_float) return bytes == 2 ? DType::F16 : bytes == 4 ? DType::F32 : DType::F64;
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::I16 : bytes == 4 ? DType::I32 : DType::I64;
}

/// Finds what a launch names.
class Inventory {
 public:
  Inventory(Gpu& gpu, const Launch& launch) : gpu_(gpu) {
    Kernel kernel = *launch.kernel;
    const sim::Module* ptx = readable_ptx(kernel, gpu);
    // A GPU pads before a tensor map in its own way, and the names must match the simulator's.
    for (std::size_t i = 0; ptx != nullptr && i < kernel.parameters.size(); ++i)
      kernel.parameters[i].offset = ptx->kernel(kernel.name).parameters[i].offset;
    packed_ = launch.for_kernel(kernel).parameters;
    for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
      const auto [offset, size] = kernel.parameters[i];
      const std::size_t found = arguments.size();
      scan(offset, offset + size);
      if (ptx != nullptr && arguments.size() == found)
        add_scalar(ptx->kernel(kernel.name).parameters[i], offset);
      parameters.push_back({static_cast<std::int64_t>(offset), packed_.substr(offset, size)});
    }
    if (ptx != nullptr) add_variables(kernel, *ptx);
  }

  /// What every buffer holds now, by argument. Those that name one allocation view one string.
  struct Contents {
    std::map<Address, std::string> allocations;
    std::map<std::size_t, std::string> texels;
    std::vector<std::string_view> views;
  };

  Contents download() const {
    Contents contents{.views = std::vector<std::string_view>(arguments.size())};
    for (const auto& [index, texture] : textures_)
      contents.views[index] = contents.texels[index] = download_texels(gpu_, texture);
    for (const auto& [index, range] : ranges_) {
      const auto [entry, is_new] = contents.allocations.try_emplace(range.address);
      if (is_new) entry->second = gpu_.download(range);
      contents.views[index] = entry->second;
    }
    return contents;
  }

  std::vector<DumpedArgument> arguments;
  std::vector<files::InterceptedLaunch::Parameter> parameters;

 private:
  void scan(std::size_t begin, std::size_t end) {
    for (std::size_t offset = round_up(begin, kWord), size = kWord; offset + kWord <= end; offset += size) {
      const auto word = read_at<Address>(packed_, offset);
      size = kWord;
      if (const Texture* texture = gpu_.texture_of(word)) {
        if (!add_texture(offset, *texture)) continue;
      } else if (const std::optional<Range> range = word == 0 ? std::nullopt : gpu_.allocation_at(word)) {
        files::Reference reference{static_cast<std::int64_t>(word - range->address)};
        if (const files::TiledMap* map = gpu_.map_at(slice(packed_, offset, end - offset))) {
          reference.map = *map;
          size = sim::kTensorMapBytes;
        }
        add_allocation(offset, *range, reference);
      } else {
        continue;
      }
      packed_.replace(offset, size, size, '\0');
    }
  }

  DumpedArgument& add_buffer(std::size_t offset, Address memory, std::vector<std::int64_t> shape,
                             files::Reference reference) {
    DumpedArgument buffer{formatted("arg{:03}", offset), static_cast<std::int64_t>(offset),
                          DumpedArgument::Role::Input, DType::U8};
    if (!reference.variable.empty()) buffer.name = reference.variable;
    buffer.strides = contiguous_strides(shape);
    buffer.shape = std::move(shape);
    buffer.memory = memories_.try_emplace(memory, static_cast<int>(arguments.size())).first->second;
    buffer.reference = std::move(reference);
    return arguments.emplace_back(std::move(buffer));
  }

  void add_allocation(std::size_t offset, Range range, files::Reference reference) {
    ranges_[arguments.size()] = range;
    add_buffer(offset, range.address, {static_cast<std::int64_t>(range.size)}, std::move(reference));
  }

  /// Not if its memory has been freed, or is too small.
  bool add_texture(std::size_t offset, const Texture& texture) {
    const Image& image = texture.image;
    const bool is_array = image.storage == Image::Storage::Array;
    const std::optional<Range> range =
        is_array ? Range{texture.memory, image.span_bytes()} : gpu_.allocation_at(texture.memory);
    if (!range || texture.memory - range->address + image.span_bytes() > range->size) return false;
    std::vector<std::int64_t> shape;
    if (image.is_layered) shape.push_back(image.extents[2]);
    for (std::uint32_t axis = image.axes; axis-- > 0;) shape.push_back(image.extents[axis]);
    if (image.format.channels > 1) shape.push_back(image.format.channels);
    textures_[arguments.size()] = texture;
    const files::Reference reference{static_cast<std::int64_t>(texture.memory - range->address),
                                     Texture{image, texture.sampler}};
    const TexelFormat format = image.format;
    add_buffer(offset, range->address, std::move(shape), reference).dtype =
        format.bits == 8 && format.kind == TexelFormat::Kind::Signed
            ? DType::I8
            : dtype_of(format.bits / 8, format.kind == TexelFormat::Kind::Float);
    return true;
  }

  /// Only scalars are compared between runs: a structure has padding, and an address may move.
  void add_scalar(const sim::Parameter& declared, std::size_t offset) {
    constexpr std::uint64_t kLeastAddress = std::uint64_t{1} << 32;
    if (!declared.is_float && !declared.is_integer) return;
    std::uint64_t bits = 0;
    std::memcpy(&bits, &packed_[offset], declared.size);
    if (declared.is_integer && bits >= kLeastAddress && bits < -kLeastAddress) return;
    arguments.push_back({formatted("arg{:03}", offset), static_cast<std::int64_t>(offset),
                         DumpedArgument::Role::Value, dtype_of(declared.size, declared.is_float), bits});
  }

  /// They count as further parameters.
  void add_variables(const Kernel& kernel, const sim::Module& ptx) {
    std::size_t offset = round_up(kernel.parameter_bytes(), kWord);
    for (const sim::Variable& variable : ptx.variables_of(kernel.name)) {
      if (is_compilers(variable.name) || variable.starts_with_addresses) continue;
      const std::optional<Range> range = kernel.module->variable(variable.name);
      if (range) add_allocation(std::exchange(offset, offset + kWord), *range, {.variable = variable.name});
    }
  }

  Gpu& gpu_;
  std::string packed_;
  std::map<Address, int> memories_;
  // By argument.
  std::map<std::size_t, Range> ranges_;
  std::map<std::size_t, Texture> textures_;
};

files::InterceptedLaunch::Extents extents_of(Dim3 extents) { return {extents.x, extents.y, extents.z}; }

}  // namespace

std::string file_stem_of(const std::string& symbol) {
  std::string stem = symbol;
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return stem.size() <= kLongestStem
             ? stem
             : formatted("{}_{:016x}", stem.substr(0, kLongestStem), stable_hash(symbol));
}

std::vector<NewFile> Dumper::code_files(const files::DumpedLaunch& launch, Module& module) {
  const Code& code = module.code();
  std::vector<std::uint64_t>& versions = versions_[launch.source_stem()];
  const std::uint64_t hash = std::hash<std::string>()(code.ptx) ^ std::hash<std::string>()(code.cubin);
  const std::size_t version = std::ranges::find(versions, hash) - versions.begin();
  if (version == versions.size()) versions.push_back(hash);
  const std::string stem =
      version == 0 ? launch.source_stem() : formatted("{}.{}", launch.source_stem(), version + 1);
  std::vector<NewFile> files{{stem + ".ptx", code.ptx}, {stem + ".cubin", code.cubin}};
  std::erase_if(files, [](const NewFile& file) { return file.bytes.empty(); });
  return files;
}

void Dumper::dump(runtime::DumpWriter& writer, std::int64_t number, Gpu& gpu, const Launch& launch,
                  const std::function<void()>& run) {
  gpu.synchronize(launch.stream);
  const Inventory inventory(gpu, launch);
  const Inventory::Contents before = inventory.download();
  run();
  gpu.synchronize(launch.stream);
  const Inventory::Contents after = inventory.download();

  const Kernel& kernel = *launch.kernel;
  files::DumpedLaunch dumped{number,
                             file_stem_of(kernel.name),
                             formatted("sm_{}", gpu.capability()),
                             launch.grid.x,
                             static_cast<int>(launch.block.x),
                             launch.shared_bytes,
                             inventory.arguments};
  for (std::size_t i = 0; i < dumped.arguments.size(); ++i) {
    DumpedArgument& argument = dumped.arguments[i];
    argument.updated_in_place = before.views[i] != after.views[i];
    if (argument.updated_in_place) argument.role = DumpedArgument::Role::InOut;
  }
  const std::vector<NewFile> code =
      kernel.module == nullptr ? std::vector<NewFile>() : code_files(dumped, *kernel.module);
  files::InterceptedLaunch intercepted{
      kernel.name,         {}, extents_of(launch.grid), extents_of(launch.block), {}, launch.is_cooperative,
      inventory.parameters};
  if (launch.cluster) intercepted.cluster = extents_of(*launch.cluster);
  for (const NewFile& file : code) intercepted.code_files.push_back(file.path);
  dumped.intercepted = std::move(intercepted);
  writer.write(dumped, after.views, before.views, code);
}

}  // namespace surefuse::intercept
