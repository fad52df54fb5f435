#include "sim/decode/symbols.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/addresses.h"
#include "sim/decode/special_registers.h"
#include "sim/ptx/references.h"
#include "support/error.h"

namespace surefuse::sim {
namespace {

constexpr uint64_t kGlobalBytes = uint64_t{1} << 28;
constexpr size_t kLongestIndex = 9;

uint64_t address_of_global(uint32_t index) { return kGlobalLayout.base_of(kFirstGlobalSlot + index); }

// Cooperative groups find these through special registers. The driver provides them, zeroed.
const ptx::Variable kGridWorkspace{"the grid's barrier", Space::Global, Type::B8, 256};
const ptx::Variable kReservedShared{"reserved shared memory", Space::Shared, Type::B8, kReservedSharedBytes};

/// The source's own name for a variable declared in a function: `_ZZ6kernelE4tile` is `tile`.
std::string plain_name(const std::string& name) {
  for (size_t at = name.starts_with("_ZZ") ? name.find('E') : name.npos; at != name.npos;
       at = name.find('E', at + 1)) {
    const size_t start = std::min(name.find_first_not_of("0123456789", at + 1), name.size());
    if (start == at + 1 || start - at > kLongestIndex) continue;
    const size_t end = start + std::stoul(name.substr(at + 1, start - at - 1));
    if (end == name.size() || (end + 2 == name.size() && name[end] == '_'))
      return name.substr(start, end - start);
  }
  return name.starts_with("__local_depot") ? "the thread's local arrays" : name;
}

template <class T>
const T* find_in(const ptx::Named<T>& names, std::string_view name) {
  const auto entry = names.find(name);
  return entry == names.end() ? nullptr : &entry->second;
}

}  // namespace

uint64_t literal_bits(const ptx::Operand& literal, Type type) {
  using Kind = ptx::Operand::Kind;
  if (literal.kind == Kind::Integer) {
    const auto value = static_cast<int64_t>(literal.value);
    if (type == Type::F32) return to_bits(static_cast<float>(value));
    if (type == Type::F64) return to_bits(static_cast<double>(value));
    return type == Type::Pred ? value != 0 : literal.value;
  }
  if (literal.kind == Kind::Float32 && type == Type::F64)
    return to_bits(double{from_bits<float>(literal.value)});
  if (literal.kind == Kind::Float64 && bytes_of(type) == 4)
    return encode_float(kF32, from_bits<double>(literal.value));
  return literal.value;
}

std::vector<std::byte> initial_bytes(const ptx::Variable& variable,
                                     const std::function<uint64_t(const std::string&)>& address_of) {
  const Type type = variable.type.value_or(Type::B8);
  const uint32_t size = bytes_of(type);
  std::vector<std::byte> bytes(variable.initializers.size() * size);
  for (size_t i = 0; i < variable.initializers.size(); ++i) {
    const auto& [value, shift] = variable.initializers[i];
    const bool is_address = value.kind == ptx::Operand::Kind::Name;
    const uint64_t bits =
        (is_address ? address_of(value.name) + value.value : literal_bits(value, type)) >> shift;
    std::memcpy(&bytes[i * size], &bits, std::min<size_t>(size, sizeof bits));
  }
  return bytes;
}

Symbols::Symbols(const ptx::File& file, const std::string& kernel,
                 const std::optional<VariableAddresses>& addresses, Program& program)
    : file_(file), addresses_(addresses), program_(program), sources_{&file.functions.at(kernel)} {
  program_.functions.push_back({kernel});
}

const ptx::Function& Symbols::enter_function(uint32_t index) {
  function_ = index;
  carry_ = kNoRow;
  local_bytes_ = 0;
  return *sources_[index];
}

void Symbols::enter_statement(const ptx::Statement& statement) {
  scope_ = statement.scope;
  line_ = statement.line;
}

void Symbols::reject(std::string_view message) const { fail("{}:{}: {}", file_.name, line_, message); }

/// The first result that is not null, from the innermost scope outwards.
template <class Find>
auto Symbols::search_scopes(Find find) const {
  const std::vector<ptx::Scope>& scopes = sources_[function_]->scopes;
  for (const ptx::Scope* scope = &scopes[scope_];; scope = &scopes[*scope->parent]) {
    const auto found = find(*scope);
    if (found || !scope->parent) return found;
  }
}

Symbols::Key Symbols::find_variable(const std::string& name) const {
  const size_t digits = name.size() - (name.find_last_not_of("0123456789") + 1);
  uint64_t index = 0;
  const ptx::Variable* variable = search_scopes([&](const ptx::Scope& scope) -> const ptx::Variable* {
    // The family's own name may end in digits.
    for (size_t length = std::min(digits, kLongestIndex); length > 0; --length) {
      const ptx::Variable* family =
          find_in(scope.families, std::string_view(name).substr(0, name.size() - length));
      index = family ? std::stoul(name.substr(name.size() - length)) : 0;
      if (family && index < family->family_size) return family;
    }
    index = 0;
    return find_in(scope.variables, name);
  });
  return {variable ? variable : find_in(file_.variables, name), index};
}

Binding Symbols::bind(const std::string& name) {
  const Key key = find_variable(name);
  if (key.first) return bind_variable(key);
  if (file_.functions.contains(name)) return {constant(address_of(name))};
  const auto [entry, is_new] = specials_.try_emplace(name);
  if (is_new) entry->second = bind_special(name);
  return entry->second;
}

Binding Symbols::bind_special(const std::string& name) {
  if (name == "%reserved_smem_offset_1") return {bind_variable({&kReservedShared, 0}).row};
  if (name == "%envreg1" || name == "%envreg2") {
    const uint32_t global = bind_variable({&kGridWorkspace, 0}).global.value_or(0);
    program_.grid_barrier = address_of_global(global);
  }
  const std::optional<Preset> preset = special_register(name);
  if (!preset)
    reject(formatted("{} is not declared, or is a special register that the simulator lacks", name));
  return {add_preset(*preset)};
}

Binding Symbols::bind_variable(Key key) {
  const auto [entry, is_new] = bindings_.try_emplace(key);
  if (is_new) entry->second = create(*key.first);
  return entry->second;
}

Binding Symbols::create(const ptx::Variable& variable) {
  if (!variable.type || (variable.space == Space::Register && variable.size > sizeof(uint64_t))) {
    reject(formatted("the simulator does not support the type of {}", variable.name));
  }
  const std::vector<std::string>& parameters = sources_[0]->parameters;
  switch (variable.space) {
    case Space::Register: return {temporary(), Space::Register, variable.size};
    case Space::Shared:
    case Space::ClusterShared: return create_shared(variable);
    case Space::Local: return create_local(variable);
    case Space::Param:
      if (function_ != 0 || find_in(sources_[0]->scopes[0].variables, variable.name) != &variable)
        return create_local(variable);
      for (size_t i = 0; i < parameters.size(); ++i) {
        if (parameters[i] == variable.name)
          return create_global(variable, {formatted("parameter {}", i), variable.size, false, {}, i});
      }
      return create_local(variable);
    default:
      if (variable.is_extern) reject(formatted("{} is defined in another file", variable.name));
      if (is_placed() && find_in(file_.variables, variable.name) == &variable)
        return {constant(addresses_->at(variable.name)), variable.space, variable.size};
      return create_global(variable,
                           {plain_name(variable.name), variable.size, variable.space == Space::Global});
  }
}

Binding Symbols::create_global(const ptx::Variable& variable, GlobalVariable global) {
  if ((global_bytes_ += variable.size) > kGlobalBytes)
    reject(formatted("variables take more than {} bytes", kGlobalBytes));
  const auto index = static_cast<uint32_t>(program_.globals.size());
  program_.globals.push_back(std::move(global));
  uninitialized_.emplace_back(&variable, index);
  return {constant(address_of_global(index)), variable.space, variable.size, index};
}

Binding Symbols::create_shared(const ptx::Variable& variable) {
  if (variable.is_extern) {
    program_.dynamic_shared_name = variable.name + " (dynamic shared memory)";
    program_.dynamic_shared_alignment = std::max(program_.dynamic_shared_alignment, variable.alignment);
    return {add_preset({kNoRow, 0, dynamic_shared_address}), Space::Shared, variable.size};
  }
  const uint64_t slot = kFirstSharedSlot + program_.shared.size();
  if (slot >= kSharedSlots)
    reject(formatted("the simulator allows {} shared variables", kSharedSlots - kFirstSharedSlot));
  const bool is_reserved = &variable == &kReservedShared;
  if (!is_reserved)
    program_.static_shared_bytes = round_up(program_.static_shared_bytes, variable.alignment) + variable.size;
  uint64_t base = kSharedLayout.base_of(slot);
  if (variable.size >= kSmallestMatrixBytes) {
    uint64_t& depth = program_.shared_array_depth;
    depth = round_up(depth + kSharedArrayAlignment + variable.size,
                     std::max(variable.alignment, kSharedArrayAlignment));
    base = shared_base(slot, -depth % kDescriptorRange);
  }
  program_.shared.push_back({plain_name(variable.name), base, variable.size, is_reserved});
  return {add_preset({kNoRow, base, own_shared_window}), Space::Shared, variable.size};
}

Binding Symbols::create_local(const ptx::Variable& variable) {
  // The parameters of different calls would share their place.
  const uint64_t bytes = variable.space == Space::Local ? local_bytes_ += variable.size : variable.size;
  if (bytes > kLocalBytesPerThread || kFirstLocalSlot + program_.locals.size() >= kLocalSlots) {
    reject(formatted("{} does not fit a thread's {} bytes of local memory", variable.name,
                     kLocalBytesPerThread));
  }
  const Row row = temporary();
  program_.functions[function_].locals.push_back(static_cast<uint32_t>(program_.locals.size()));
  const uint64_t stride = round_up(variable.size, variable.alignment);
  program_.locals.push_back({plain_name(variable.name), variable.size, stride, function_, row});
  return {row, variable.space, variable.size};
}

Passed Symbols::passed(const std::string& name) {
  const Binding binding = bind(name);
  if (binding.space == Space::Register) return {binding.row};
  if (binding.space != Space::Param || binding.size == 0)
    reject(formatted("{} cannot be passed to or from a function", name));
  return {binding.row, binding.size};
}

Row Symbols::add_preset(Preset preset) {
  preset.row = program_.rows++;
  program_.presets.push_back(preset);
  return preset.row;
}

Row Symbols::constant(uint64_t bits) {
  Row& row = constants_[bits];
  if (row == kNoRow) row = add_preset({kNoRow, bits});
  return row;
}

Row Symbols::temporary() { return program_.functions[function_].registers.emplace_back(program_.rows++); }

Row Symbols::carry() { return carry_ != kNoRow ? carry_ : carry_ = temporary(); }

uint32_t Symbols::label(const std::string& name) const {
  const size_t* statement =
      search_scopes([&](const ptx::Scope& scope) { return find_in(scope.labels, name); });
  if (!statement) reject(formatted("there is no label {}", name));
  return static_cast<uint32_t>(*statement);
}

std::vector<Pc> Symbols::branch_table(const std::string& name) const {
  const auto* labels =
      search_scopes([&](const ptx::Scope& scope) { return find_in(scope.branch_tables, name); });
  if (!labels) reject(formatted("there is no list of targets {}", name));
  std::vector<Pc> targets;
  for (const std::string& target : *labels) targets.push_back(label(target));
  return targets;
}

uint32_t Symbols::function(const std::string& name) {
  const ptx::Function* source = find_in(file_.functions, name);
  if (!source || !source->has_body || source->is_kernel) {
    reject(formatted("the simulator cannot call {}, which is not a function defined in this file", name));
  }
  const auto [entry, is_new] = functions_.try_emplace(name, static_cast<uint32_t>(sources_.size()));
  if (is_new) {
    sources_.push_back(source);
    program_.functions.push_back({name, function_address(*source)});
  }
  return entry->second;
}

void Symbols::expect_indirect_calls() {
  if (!is_placed() || std::exchange(expects_indirect_calls_, true)) return;
  for (const std::string& name : ptx::address_taken_functions(file_)) function(name);
}

uint64_t Symbols::address_of(const std::string& name) {
  const ptx::Variable* variable = find_in(file_.variables, name);
  if (!variable) {
    const uint32_t index = function(name);
    return program_.functions[index].address;
  }
  if (is_placed() && addresses_->contains(name)) return addresses_->at(name);
  const std::optional<uint32_t> global = bind_variable({variable, 0}).global;
  if (!global) reject(formatted("the address of {} cannot be a variable's first value", name));
  return address_of_global(*global);
}

void Symbols::initialize_variables() {
  while (!uninitialized_.empty()) {
    const auto [variable, index] = uninitialized_.back();
    uninitialized_.pop_back();
    std::vector<std::byte> bytes =
        initial_bytes(*variable, [&](const std::string& name) { return address_of(name); });
    program_.globals[index].first_bytes = std::move(bytes);
  }
}

}  // namespace surefuse::sim
