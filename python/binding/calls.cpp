// The path of a repeated call of a function under `jit`. Python works out once what a call with certain
// dtypes, shapes and strides needs; from then on the table finds that recipe, allocates the results and
// launches, with no Python code.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>
#include <unordered_map>

#include "executables.h"
#include "graph/dtype.h"
#include "module.h"
#include "runtime/executable.h"
#include "runtime/signature.h"
#include "support/error.h"
#include "support/layout.h"
#include "views.h"

namespace surefuse::python {
namespace {

// Taking the GIL back can cost a whole switch interval, so it is let go only for work that outlasts a call's
// own overhead many times.
constexpr std::int64_t kLeastElementsToUnlock = 64 * 1024;
constexpr std::size_t kMostRecipes = 4096;

struct Output {
  nb::object allocate;
  Buffer layout;  // how the program sees its memory
};

struct Recipe {
  std::shared_ptr<runtime::Executable> executable;
  std::vector<std::size_t> inputs;  // positions among the arguments
  std::vector<Output> outputs;
  std::vector<SymbolValue> symbols;
  nb::object pack;                // None gives the one result, True a tuple; a function is given that tuple
  nb::object allocate_workspace;  // None leaves it to the device
  std::optional<dlpack::Device> torch_gpu;
  bool runs_on_host = true;
  bool has_run = false;
};

/// The arguments of one call, and the key that all calls with the same recipe share.
class Arguments {
 public:
  Arguments(const nb::tuple& objects, const std::vector<bool>& pinned) {
    values_.reserve(objects.size());
    key_.reserve(8 * objects.size());
    for (const nb::handle object : objects) {
      const std::size_t position = values_.size();
      key_.push_back(reinterpret_cast<std::intptr_t>(object.type().ptr()));
      if (std::optional<Argument> number = try_number(object)) {
        if (position < pinned.size() && pinned[position]) key_.push_back(std::visit(Bits{}, *number));
        values_.push_back(std::move(*number));
      } else if (std::optional<View> view = try_view(object)) {
        add(*view);
      } else {
        are_plain_ = are_plain_ && object.is_none();
        values_.emplace_back(false);
      }
    }
  }

  /// Whether each is a tensor, a number or None.
  bool are_plain() const { return are_plain_; }
  std::string_view key() const {
    return {reinterpret_cast<const char*>(key_.data()), key_.size() * sizeof(std::int64_t)};
  }

  nb::object run(Recipe& recipe, void* stream) {
    std::pmr::vector<Argument> inputs(&arena_);
    inputs.reserve(recipe.inputs.size());
    for (const std::size_t position : recipe.inputs) inputs.push_back(values_.at(position));

    std::pmr::vector<Buffer> outputs(&arena_);
    outputs.reserve(recipe.outputs.size());
    const auto results = nb::steal<nb::tuple>(PyTuple_New(recipe.outputs.size()));
    for (const Output& output : recipe.outputs) {
      nb::object result = allocate(output, recipe.runs_on_host, outputs);
      PyTuple_SET_ITEM(results.ptr(), outputs.size() - 1, result.release().ptr());
    }

    launch(recipe, inputs, outputs, recipe.torch_gpu ? current_torch_stream(*recipe.torch_gpu) : stream);
    if (recipe.pack.is_none()) return results[0];
    return recipe.pack.ptr() == Py_True ? nb::object(results) : recipe.pack(results);
  }

 private:
  struct Bits {
    std::int64_t operator()(std::int64_t value) const { return value; }
    std::int64_t operator()(bool value) const { return value; }
    std::int64_t operator()(double value) const { return std::bit_cast<std::int64_t>(value); }
    std::int64_t operator()(const Buffer&) const { return 0; }
  };

  /// The alignment is in the key so that only a recipe's first run can have to compile.
  void add(View& view) {
    const Buffer& buffer = view.buffer;
    const bool aligned = reinterpret_cast<std::uintptr_t>(buffer.data()) % runtime::kVectorBytes == 0;
    key_.push_back(std::int64_t{view.device.device_id} << 32 | view.device.device_type << 24 |
                   buffer.shape().size() << 8 | static_cast<int>(buffer.dtype()) << 1 | aligned);
    key_.insert(key_.end(), buffer.shape().begin(), buffer.shape().end());
    key_.insert(key_.end(), buffer.strides().begin(), buffer.strides().end());
    elements_ += element_count(buffer.shape());
    values_.emplace_back(std::move(view.buffer));
    if (view.owner.is_valid()) owners_.push_back(std::move(view.owner));
  }

  nb::object allocate(const Output& output, bool on_host, std::pmr::vector<Buffer>& buffers) {
    nb::object tensor = output.allocate();
    const Buffer& layout = output.layout;
    buffers.emplace_back(address_of(tensor), layout.dtype(), layout.shape(), layout.strides());
    const std::int64_t elements = element_count(layout.shape());
    if (on_host) ask_for_huge_pages(buffers.back().data(), elements * size_of(layout.dtype()));
    elements_ += elements;
    return tensor;
  }

  void launch(Recipe& recipe, List<Argument> inputs, List<Buffer> outputs, void* stream) {
    runtime::RunOptions options{.stream = stream, .symbols = recipe.symbols};
    if (!recipe.allocate_workspace.is_none()) {
      options.allocate_workspace = [&](std::size_t bytes) {
        const nb::gil_scoped_acquire locked;
        return address_of(owners_.emplace_back(recipe.allocate_workspace(bytes)));
      };
    }
    if (recipe.has_run && !(recipe.runs_on_host && elements_ >= kLeastElementsToUnlock)) {
      return recipe.executable->run(inputs, outputs, options);
    }
    compile_unlocked([&] { recipe.executable->run(inputs, outputs, options); });
    recipe.has_run = true;
  }

  std::array<std::byte, 8 * 1024> stack_;
  std::pmr::monotonic_buffer_resource arena_{stack_.data(), stack_.size()};
  std::pmr::vector<Argument> values_{&arena_};
  std::pmr::vector<std::int64_t> key_{&arena_};
  std::pmr::vector<nb::object> owners_{&arena_};
  std::int64_t elements_ = 0;
  bool are_plain_ = true;
};

class CallTable {
 public:
  /// Unless it is None, `check` is given a repeated call's arguments if PyTorch may be watching, and may
  /// raise.
  explicit CallTable(nb::object check) : check_(std::move(check)) {}

  /// `NotImplemented` if the table has no recipe for the call.
  nb::object run(const nb::tuple& objects, std::uintptr_t stream) {
    if (recipes_.empty()) return nb::not_implemented();
    if (!check_.is_none() && torch_may_be_watching(objects)) check_(objects);
    Arguments arguments(objects, pinned_);
    const auto found = arguments.are_plain() ? recipes_.find(arguments.key()) : recipes_.end();
    if (found == recipes_.end()) return nb::not_implemented();
    const std::shared_ptr<Recipe> recipe = found->second;  // the table may change while it runs
    return arguments.run(*recipe, reinterpret_cast<void*>(stream));
  }

  /// Keeps the recipe for calls like this one, in which the numbers at `pinned` have these very values.
  nb::object add_and_run(const nb::tuple& objects, const Recipe& given,
                         const std::vector<std::size_t>& pinned, std::uintptr_t stream) {
    for (const std::size_t position : pinned) pin(position);
    Arguments arguments(objects, pinned_);
    invariant(arguments.are_plain(), "a recipe's arguments are tensors, numbers and None");
    const auto recipe = std::make_shared<Recipe>(given);
    nb::object result = arguments.run(*recipe, reinterpret_cast<void*>(stream));

    const Arguments key(objects, pinned_);  // another thread may have pinned more meanwhile
    if (recipes_.size() >= kMostRecipes) recipes_.clear();
    for (const nb::handle object : objects) types_.add(object.type());
    recipes_.insert_or_assign(std::string(key.key()), recipe);
    return result;
  }

 private:
  void pin(std::size_t position) {
    if (position >= pinned_.size()) pinned_.resize(position + 1);
    if (!pinned_[position]) recipes_.clear();
    pinned_[position] = true;
  }

  nb::object check_;
  std::vector<bool> pinned_;
  std::unordered_map<std::string, std::shared_ptr<Recipe>, StringHash, std::equal_to<>> recipes_;
  nb::set types_;  // the keys hold their addresses
};

void construct_recipe(Recipe* self, std::shared_ptr<runtime::Executable> executable,
                      std::vector<std::size_t> inputs, nb::handle outputs, const nb::dict& symbols,
                      nb::object pack, nb::object allocate_workspace,
                      std::optional<std::pair<int, int>> torch_gpu) {
  Recipe recipe{.inputs = std::move(inputs),
                .symbols = symbol_values(executable->program(), symbols),
                .pack = std::move(pack),
                .allocate_workspace = std::move(allocate_workspace)};
  for (const nb::handle output : outputs) {
    recipe.outputs.push_back({output[0], nb::cast<const View&>(output[1]).buffer});
  }
  if (torch_gpu) recipe.torch_gpu = dlpack::Device{torch_gpu->first, torch_gpu->second};
  const std::string device = executable->device().name();
  recipe.runs_on_host = device.starts_with("cpu") || device.starts_with("sim");
  recipe.executable = std::move(executable);
  new (self) Recipe(std::move(recipe));
}

}  // namespace

void bind_calls(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Recipe>(module, "Recipe")
      .def("__init__", construct_recipe, "executable"_a, "inputs"_a, "outputs"_a, "symbols"_a,
           "pack"_a.none(), "allocate_workspace"_a.none(), "torch_gpu"_a.none());

  nb::class_<CallTable>(module, "CallTable")
      .def(nb::init<nb::object>(), "check"_a.none())
      .def("run", &CallTable::run)
      .def("add_and_run", &CallTable::add_and_run);
}

}  // namespace surefuse::python
