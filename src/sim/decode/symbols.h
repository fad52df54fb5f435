// Gives each name a row when it is first used, so that a kernel pays only for what it touches.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/program.h"
#include "sim/ptx/syntax.h"

namespace surefuse::sim {

struct Binding {
  Row row = kNoRow;
  /// `Register` for a declared register, a variable's space for its address, and `Generic` for other values.
  Space space = Space::Generic;
  uint64_t size = 0;
  std::optional<uint32_t> global;  ///< Its index in `Program::globals`.
};

class Symbols {
 public:
  Symbols(const ptx::File& file, const std::string& kernel, const std::optional<VariableAddresses>& addresses,
          Program& program);

  Program& program() { return program_; }
  const ptx::File& file() const { return file_; }
  const ptx::Function& kernel() const { return *sources_[0]; }
  /// Whether the file's variables lie in the memory of a whole program.
  bool is_placed() const { return addresses_.has_value(); }
  uint32_t function_index() const { return function_; }

  const ptx::Function& enter_function(uint32_t index);
  void enter_statement(const ptx::Statement& statement);
  /// Throws an `Error` for the current statement's line.
  [[noreturn]] void reject(std::string_view message) const;

  Binding bind(const std::string& name);
  Passed passed(const std::string& name);
  Row constant(uint64_t bits);
  Row temporary();
  Row carry();

  /// The statement that a label precedes.
  uint32_t label(const std::string& name) const;
  std::vector<Pc> branch_table(const std::string& name) const;
  /// Queues the function for decoding.
  uint32_t function(const std::string& name);
  /// Queues those whose address another kernel, or a placed variable, may hand to this one.
  void expect_indirect_calls();
  /// Works out the first values of the variables met so far, which may bring in more variables and functions.
  void initialize_variables();

 private:
  using Key = std::pair<const ptx::Variable*, uint64_t>;  // only looked up, never iterated

  template <class Find>
  auto search_scopes(Find find) const;
  Key find_variable(const std::string& name) const;
  Binding bind_variable(Key key);
  Binding create(const ptx::Variable& variable);
  Binding create_global(const ptx::Variable& variable, GlobalVariable global);
  Binding create_shared(const ptx::Variable& variable);
  Binding create_local(const ptx::Variable& variable);
  Binding bind_special(const std::string& name);
  Row add_preset(Preset preset);
  uint64_t address_of(const std::string& name);

  const ptx::File& file_;
  const std::optional<VariableAddresses>& addresses_;
  Program& program_;
  std::vector<const ptx::Function*> sources_;
  uint32_t function_ = 0;
  size_t scope_ = 0;
  int line_ = 0;
  Row carry_ = kNoRow;
  bool expects_indirect_calls_ = false;
  uint64_t global_bytes_ = 0;
  uint64_t local_bytes_ = 0;
  std::map<Key, Binding> bindings_;
  std::map<std::string, Binding> specials_;
  std::map<std::string, uint32_t> functions_;
  std::map<uint64_t, Row> constants_;
  std::vector<std::pair<const ptx::Variable*, uint32_t>> uninitialized_;
};

/// A literal's bits as an operand of this type.
uint64_t literal_bits(const ptx::Operand& literal, Type type);

/// The bytes that a variable's initializer gives. `address_of` gets each name in it.
std::vector<std::byte> initial_bytes(const ptx::Variable& variable,
                                     const std::function<uint64_t(const std::string&)>& address_of);

inline uint64_t function_address(const ptx::Function& function) {
  return kFirstFunctionAddress + function.number;
}

}  // namespace surefuse::sim
