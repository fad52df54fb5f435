// A PTX file as it was written. The parser knows the grammar but no instruction, so that a kernel can run
// beside others that use instructions which the simulator lacks.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/ptx/types.h"
#include "sim/simulator.h"

namespace surefuse::sim::ptx {

struct Operand {
  enum class Kind : uint8_t {
    Name,  ///< `name + value`
    Integer,
    Float32,
    Float64,
    Address,  ///< `[items...]`
    List,     ///< `{items...}` or `(items...)`
    Pair,     ///< `items[0]|items[1]`
  };

  Kind kind = Kind::Integer;
  std::string name;
  uint64_t value = 0;    ///< A literal's bits, or the offset from a name.
  bool negated = false;  ///< `!name`
  std::vector<Operand> items;
};

/// One element of a variable's first value.
struct Initializer {
  Operand value;
  uint32_t shift = 0;  ///< `0xff00(x)` takes the second byte of `x`.
};

struct Variable {
  std::string name;
  Space space = Space::Register;
  std::optional<Type> type;  ///< Absent for textures, surfaces and vector registers.
  uint64_t size = 0;
  uint64_t alignment = 1;
  uint64_t family_size = 0;  ///< `%r<9>` declares `%r0` to `%r8`.
  bool is_extern = false;
  bool is_managed = false;
  std::vector<Initializer> initializers;
};

struct SourceLine {
  uint64_t file = 0;
  int line = 0;  ///< 0 when unknown.
};

struct Statement {
  std::string opcode;
  std::vector<std::string> modifiers;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  size_t scope = 0;
  int line = 0;
  SourceLine source;
};

template <class T>
using Named = std::map<std::string, T, std::less<>>;

/// The names declared between one pair of braces.
struct Scope {
  std::optional<size_t> parent;
  Named<Variable> variables;
  Named<Variable> families;
  Named<size_t> labels;  ///< The statement that each precedes.
  Named<std::vector<std::string>> branch_tables;
};

struct Function {
  std::string name;
  int line = 0;
  size_t number = 0;  ///< No other function of the file has it.
  bool is_kernel = false;
  bool has_body = false;
  std::vector<std::string> results;     ///< Declared in the first scope.
  std::vector<std::string> parameters;  ///< Likewise.
  std::optional<Dim3> required_block;
  std::optional<Dim3> largest_block;
  std::optional<Dim3> required_cluster;
  std::optional<uint32_t> most_registers;  ///< `.maxnreg`
  std::optional<uint32_t> least_blocks;    ///< `.minnctapersm`
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
};

struct File {
  std::string name;
  std::string target;  ///< Such as "sm_90a".
  int capability = 0;  ///< The 90 of that.
  Named<Variable> variables;
  Named<Function> functions;
  std::vector<std::string> kernels;  ///< In the order written.
  std::map<uint64_t, std::string> source_files;

  /// Whether it may use what only one architecture, or one family of them, has.
  bool is_specific() const { return target.ends_with('a') || target.ends_with('f'); }
};

}  // namespace surefuse::sim::ptx
