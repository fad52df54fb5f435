// What a `ProgramBuilder` and its values share, and the way between the public types and the table of
// functions.
#pragma once

#include <memory>
#include <vector>

#include "graph/functions.h"
#include "surefuse/functions.h"

namespace surefuse::graph {

struct Draft {
  explicit Draft(std::string name) : builder(std::move(name)) {}

  Builder builder;
  /// Until the program is finished, "$7" in these stands for node 7 and "%7" for what command 7 gives: a
  /// tensor may get its name after it is scheduled, or never.
  std::vector<ScheduleCommand> schedule;

  Program finish() const;

  [[noreturn]] static void refuse_partial();

  static const Argument& argument_of(const Operand& operand) { return *operand.argument_; }
  static const std::shared_ptr<Draft>& of(const Operand& operand) { return operand.draft_; }

  /// The draft of the operand, which must be `known` unless one of the two is null.
  static std::shared_ptr<Draft> join(std::shared_ptr<Draft> known, const Operand& operand);

  /// `Public` is `Operand`, `Size` or `Tensor`.
  template <class Public>
  static Public wrap(const std::shared_ptr<Draft>& draft, Argument argument) {
    Public result;
    result.draft_ = draft;
    result.argument_ = std::make_shared<const Argument>(std::move(argument));
    return result;
  }

  /// Calls a function in the draft that its operands belong to.
  static Operand call(std::string_view function, const std::vector<Operand>& operands,
                      const Keywords& keywords = {});
};

}  // namespace surefuse::graph
