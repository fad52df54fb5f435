#include "sim/ptx/parser.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>
#include <tuple>

#include "sim/ptx/lexer.h"
#include "sim/ptx/operands.h"
#include "support/error.h"

namespace surefuse::sim::ptx {
namespace {

using Kind = Token::Kind;

// Far above what a GPU allows, and low enough that sums of sizes cannot overflow.
constexpr uint64_t kLargestVariable = uint64_t{1} << 31;
constexpr uint64_t kLargestAlignment = uint64_t{1} << 16;
// Looking a name up walks the enclosing scopes.
constexpr size_t kDeepestNesting = 256;

/// Compilers write a byte outside ASCII as three octal digits.
std::string unescaped(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '\\' && i + 1 < text.size();
    const std::string_view digits = text.substr(i + 1, 3);
    if (is_escape && digits.size() == 3 && digits.find_first_not_of("01234567") == std::string_view::npos) {
      result += static_cast<char>(std::stoi(std::string(digits), nullptr, 8));
      i += digits.size();
    } else {
      result += text[is_escape ? ++i : i];
    }
  }
  return result;
}

class Parser {
 public:
  Parser(std::string_view text, std::string_view file_name) : lexer_(text, file_name) {
    file_.name = file_name;
  }

  File parse_file() && {
    if (!lexer_.at_dotted("version")) lexer_.expected("the .version directive that starts a PTX file");
    while (!lexer_.at(Kind::End)) parse_top_level();
    return std::move(file_);
  }

 private:
  enum class Linkage : uint8_t { Internal, Visible, Weak };
  using Position = std::tuple<uint64_t, uint64_t, uint64_t>;  // file, line, column

  std::string parse_name() { return std::string(lexer_.expect(Kind::Word, "a name")); }

  bool at_variable() const { return lexer_.at(Kind::Dotted) && space_named(lexer_.peek().text); }

  void skip_past(char symbol) {
    while (!lexer_.accept(symbol)) {
      if (lexer_.at(Kind::End)) lexer_.expect(symbol);
      lexer_.next();
    }
  }

  void parse_top_level() {
    if (lexer_.accept_dotted("version")) {
      lexer_.expect(Kind::Number, "a version");
      ++units_;
      renamed_.clear();
      placed_.clear();
    } else if (lexer_.accept_dotted("target")) {
      parse_target();
    } else if (lexer_.accept_dotted("address_size")) {
      if (lexer_.peek().text != "64") lexer_.reject("the simulator runs only PTX with .address_size 64");
      lexer_.next();
    } else if (lexer_.accept_dotted("section")) {
      skip_past('}');
    } else if (lexer_.accept_dotted("pragma") || lexer_.accept_dotted("alias")) {
      skip_past(';');
    } else if (lexer_.at_dotted("file")) {
      parse_source_file();
    } else {
      parse_definition();
    }
  }

  void parse_target() {
    constexpr std::string_view kPrefix = "sm_";
    do {
      const std::string name = parse_name();
      if (!name.starts_with(kPrefix)) continue;
      file_.target = name;
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), file_.capability);
    } while (lexer_.accept(','));
  }

  uint64_t parse_file_index() { return units_ << 32 | parse_count(lexer_, INT_MAX); }

  void parse_source_file() {
    const int line = lexer_.next().line;
    const uint64_t index = parse_file_index();
    file_.source_files[index] = unescaped(lexer_.expect(Kind::String, "a file name"));
    if (lexer_.at(',')) lexer_.skip_line(line);
  }

  void parse_definition() {
    const bool is_extern = lexer_.accept_dotted("extern");
    const bool is_visible = lexer_.accept_dotted("visible") || is_extern;
    const bool is_weak = lexer_.accept_dotted("weak") || lexer_.accept_dotted("common");
    const Linkage linkage = is_weak ? Linkage::Weak : is_visible ? Linkage::Visible : Linkage::Internal;
    if (lexer_.at_dotted("entry") || lexer_.at_dotted("func")) return parse_function(linkage);
    if (!at_variable()) lexer_.expected("a kernel, a function or a variable");
    for (Variable& variable : parse_variables()) {
      variable.is_extern = is_extern;
      variable.name = linked_name(variable.name, linkage);
      for (Initializer& initializer : variable.initializers) rename(initializer.value);
      if (is_extern && file_.variables.contains(variable.name)) continue;
      file_.variables[variable.name] = variable;
    }
  }

  /// A name that only its own unit knows is changed if an earlier unit has it too.
  std::string linked_name(const std::string& name, Linkage linkage) {
    if (linkage != Linkage::Internal || units_of_names_.try_emplace(name, units_).first->second == units_)
      return name;
    return renamed_[name] = formatted("{}${}", name, units_);
  }

  void rename(Operand& operand) const {
    if (const auto found = renamed_.find(operand.name); found != renamed_.end()) operand.name = found->second;
    for (Operand& item : operand.items) rename(item);
  }

  // Declarations.

  /// The state space, alignment and element type; `size` is left as that of one element.
  Variable parse_element() {
    if (!at_variable()) lexer_.expected("a state space");
    Variable element;
    element.space = space_named(lexer_.next().text).value_or(Space::Register);
    uint64_t vector_width = 1;
    bool is_pointer = false;
    while (lexer_.at(Kind::Dotted)) {
      const std::string_view word = lexer_.next().text;
      if (word == "align") {
        const uint64_t alignment = parse_count(lexer_, kLargestAlignment);
        if (!std::has_single_bit(alignment)) lexer_.reject("an alignment must be a power of two");
        if (!is_pointer) element.alignment = alignment;  // after .ptr it describes what is pointed to
      } else if (word == "v2" || word == "v4") {
        vector_width = word == "v2" ? 2 : 4;
      } else if (word == "attribute") {
        element.is_managed = lexer_.accept('(') && lexer_.at_dotted("managed");
        skip_past(')');
      } else if (const std::optional<Type> type = type_named(word)) {
        element.type = type;
      }
      is_pointer |= word == "ptr";
    }
    if (element.type) element.size = bytes_of(*element.type) * vector_width;
    element.alignment = std::max(element.alignment, element.size);
    if (element.space == Space::Register && vector_width > 1) element.type.reset();
    return element;
  }

  Variable parse_declarator(Variable variable) {
    variable.name = parse_name();
    if (lexer_.accept('<')) {
      variable.family_size = parse_count(lexer_, INT_MAX);
      lexer_.expect('>');
    }
    bool unsized = false;
    while (lexer_.accept('[')) {
      unsized |= lexer_.at(']');
      if (!lexer_.at(']')) variable.size *= parse_count(lexer_, kLargestVariable);
      if (variable.size > kLargestVariable) lexer_.reject(formatted("{} is too large", variable.name));
      lexer_.expect(']');
    }
    if (lexer_.accept('=')) variable.initializers = parse_initializers(lexer_);
    const uint64_t initialized = variable.type ? variable.initializers.size() * bytes_of(*variable.type) : 0;
    if (unsized) variable.size = initialized;
    if (initialized > variable.size)
      lexer_.reject(formatted("{} has more values than elements", variable.name));
    return variable;
  }

  std::vector<Variable> parse_variables() {
    const Variable element = parse_element();
    std::vector<Variable> variables;
    do {
      variables.push_back(parse_declarator(element));
    } while (lexer_.accept(','));
    lexer_.expect(';');
    return variables;
  }

  void declare(Scope& scope, const Variable& variable) {
    Named<Variable>& names = variable.family_size > 0 ? scope.families : scope.variables;
    if (!names.emplace(variable.name, variable).second) {
      lexer_.reject(formatted("{} is declared twice", variable.name));
    }
  }

  // Functions.

  std::vector<std::string> parse_parameters(Scope& scope) {
    std::vector<std::string> names;
    if (!lexer_.accept('(') || lexer_.accept(')')) return names;
    do {
      if (!lexer_.at_dotted("param") && !lexer_.at_dotted("reg")) lexer_.expected("a parameter");
      Variable parameter = parse_declarator(parse_element());
      parameter.family_size = 0;
      declare(scope, parameter);
      names.push_back(parameter.name);
    } while (lexer_.accept(','));
    lexer_.expect(')');
    return names;
  }

  Dim3 parse_extents() {
    Dim3 extents;
    for (uint32_t* extent : {&extents.x, &extents.y, &extents.z}) {
      *extent = static_cast<uint32_t>(parse_count(lexer_, UINT16_MAX));
      if (!lexer_.accept(',')) break;
    }
    return extents;
  }

  void parse_function_directives(Function& function) {
    while (lexer_.at(Kind::Dotted)) {
      const std::string_view word = lexer_.peek().text;
      // A declaration need not end in a semicolon.
      if (word == "entry" || word == "func" || word == "visible" || word == "extern" || at_variable()) return;
      lexer_.next();
      if (word == "reqntid") {
        function.required_block = parse_extents();
      } else if (word == "maxntid") {
        function.largest_block = parse_extents();
      } else if (word == "reqnctapercluster") {
        function.required_cluster = parse_extents();
      } else if (word == "maxnreg") {
        function.most_registers = static_cast<uint32_t>(parse_count(lexer_, UINT16_MAX));
      } else if (word == "minnctapersm") {
        function.least_blocks = static_cast<uint32_t>(parse_count(lexer_, UINT16_MAX));
      } else if (word == "pragma") {
        skip_past(';');
      } else if (lexer_.at(Kind::Number)) {
        lexer_.next();  // a hint that changes no result
      }
    }
  }

  void parse_function(Linkage linkage) {
    Function function;
    function.line = lexer_.peek().line;
    function.is_kernel = lexer_.next().text == "entry";
    function.scopes.emplace_back();
    if (!function.is_kernel) function.results = parse_parameters(function.scopes[0]);
    function.name = linked_name(parse_name(), linkage);
    function.parameters = parse_parameters(function.scopes[0]);
    parse_function_directives(function);
    function.has_body = lexer_.accept('{');
    if (function.has_body) {
      parse_body(function);
    } else {
      lexer_.accept(';');
    }
    Function& entry = file_.functions[function.name];
    if (entry.has_body && function.has_body) {
      if (linkage == Linkage::Weak) return;
      fail("{}:{}: {} is defined twice", file_.name, function.line, function.name);
    }
    if (function.is_kernel && function.has_body) file_.kernels.push_back(function.name);
    function.number = entry.number != 0 ? entry.number : file_.functions.size();
    if (!entry.has_body) entry = std::move(function);
  }

  void parse_body(Function& function) {
    source_ = {};
    std::vector<size_t> open = {0};
    while (!open.empty()) {
      if (lexer_.accept('{')) {
        if (open.size() == kDeepestNesting) lexer_.reject("braces are nested too deeply");
        function.scopes.push_back({open.back()});
        open.push_back(function.scopes.size() - 1);
      } else if (lexer_.accept('}')) {
        open.pop_back();
      } else if (lexer_.at(Kind::Dotted)) {
        parse_body_directive(function.scopes[open.back()]);
      } else if (!lexer_.accept(';')) {
        parse_statement(function, open.back());
      }
    }
  }

  void parse_body_directive(Scope& scope) {
    // Newer LLVM counts the lines of inline assembly as if they were the source's.
    if (lexer_.at_dotted("loc") && lexer_.in_inline_asm()) return lexer_.skip_line(lexer_.peek().line);
    if (lexer_.accept_dotted("loc")) return parse_location();
    if (lexer_.accept_dotted("pragma")) return skip_past(';');
    if (lexer_.at_dotted("file")) return parse_source_file();
    const bool is_extern = lexer_.accept_dotted("extern");
    if (!at_variable()) lexer_.expected("an instruction or a declaration");
    for (Variable& variable : parse_variables()) {
      variable.is_extern = is_extern;
      declare(scope, variable);
    }
  }

  Position parse_position() {
    return {parse_file_index(), parse_count(lexer_, INT_MAX), parse_count(lexer_, INT_MAX)};
  }

  /// Code inlined from a header is placed at the line of the kernel's own file that it came from.
  void parse_location() {
    const Position position = parse_position();
    source_ = {std::get<0>(position), static_cast<int>(std::get<1>(position))};
    while (lexer_.accept(',')) {
      if (parse_name() != "inlined_at") {
        parse_operand(lexer_);
        continue;
      }
      const Position call = parse_position();
      const SourceLine written{std::get<0>(call), static_cast<int>(std::get<1>(call))};
      const SourceLine caller = placed_.try_emplace(call, written).first->second;
      if (caller.file != source_.file) source_ = caller;
    }
    placed_[position] = source_;
  }

  void parse_label(Function& function, Scope& scope, const std::string& name) {
    if (lexer_.accept_dotted("callprototype") || lexer_.accept_dotted("calltargets")) return skip_past(';');
    if (lexer_.accept_dotted("branchtargets")) {
      do {
        scope.branch_tables[name].push_back(parse_name());
      } while (lexer_.accept(','));
      return lexer_.expect(';');
    }
    if (!scope.labels.emplace(name, function.statements.size()).second) {
      lexer_.reject(formatted("label {} is defined twice", name));
    }
  }

  void parse_statement(Function& function, size_t scope) {
    Statement statement;
    statement.scope = scope;
    statement.line = lexer_.peek().line;
    statement.source = source_;
    if (lexer_.accept('@')) {
      const bool negated = lexer_.accept('!');
      statement.guard = Operand{Operand::Kind::Name, parse_name(), 0, negated};
    }
    statement.opcode = lexer_.expect(Kind::Word, "an instruction");
    if (!statement.guard && lexer_.accept(':'))
      return parse_label(function, function.scopes[scope], statement.opcode);
    while (lexer_.at(Kind::Dotted)) statement.modifiers.emplace_back(lexer_.next().text);
    if (!lexer_.at(';')) {
      do {
        rename(statement.operands.emplace_back(parse_operand(lexer_)));
      } while (lexer_.accept(','));
    }
    lexer_.expect(';');
    function.statements.push_back(std::move(statement));
  }

  Lexer lexer_;
  File file_;
  uint64_t units_ = 0;  // each starts with `.version`
  Named<uint64_t> units_of_names_;
  Named<std::string> renamed_;
  SourceLine source_;
  std::map<Position, SourceLine> placed_;
};

}  // namespace

File parse(std::string_view text, std::string_view file_name) { return Parser(text, file_name).parse_file(); }

}  // namespace surefuse::sim::ptx
