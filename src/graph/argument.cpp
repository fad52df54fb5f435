#include "graph/argument.h"

#include <algorithm>
#include <limits>

#include "support/error.h"

namespace surefuse::graph {
namespace {

constexpr int kMaxListDepth = 4;        // no function looks deeper than 2
constexpr std::size_t kItemsShown = 8;  // in a message

}  // namespace

struct Argument::List {
  std::vector<Argument> items;
  int depth;
};

Argument Argument::boolean(bool value) {
  Argument argument;
  argument.content_.emplace<bool>(value);
  return argument;
}

Argument Argument::real(double value) {
  Argument argument;
  argument.content_.emplace<double>(value);
  return argument;
}

Argument Argument::list(std::vector<Argument> items) {
  int depth = 1;
  for (const Argument& item : items) {
    if (const auto* inner = item.as<std::shared_ptr<const List>>())
      depth = std::max(depth, (*inner)->depth + 1);
  }
  if (depth > kMaxListDepth) fail("lists may nest at most {} deep", kMaxListDepth);
  Argument argument;
  argument.content_ = std::make_shared<const List>(List{std::move(items), depth});
  return argument;
}

const std::vector<Argument>* Argument::items() const {
  const auto* list = as<std::shared_ptr<const List>>();
  return list != nullptr ? &(*list)->items : nullptr;
}

std::optional<std::int64_t> Argument::integer() const {
  return as<Expr>() != nullptr ? as<Expr>()->constant() : std::nullopt;
}

std::optional<double> Argument::number() const {
  if (const double* real = as<double>()) return *real;
  if (const auto whole = integer()) return static_cast<double>(*whole);
  return std::nullopt;
}

std::optional<Argument> find_named_constant(std::string_view name) {
  if (name == "true" || name == "True") return Argument::boolean(true);
  if (name == "false" || name == "False") return Argument::boolean(false);
  if (name == "None") return Argument();
  if (name == "inf") return Argument::real(std::numeric_limits<double>::infinity());
  if (name == "nan") return Argument::real(std::numeric_limits<double>::quiet_NaN());
  return std::nullopt;
}

std::string describe(const Builder& builder, const Argument& argument) {
  if (const auto* tensor = argument.as<Argument::Tensor>()) {
    return formatted("{}{}", name_of(tensor->value.dtype()), builder.spell(tensor->value.shape()));
  }
  if (const auto* items = argument.items()) {
    const std::span shown(items->data(), std::min(items->size(), kItemsShown));
    return formatted("[{}{}]",
                     join(shown, ", ", [&](const Argument& item) { return describe(builder, item); }),
                     shown.size() < items->size() ? ", ..." : "");
  }
  if (const auto* size = argument.as<Expr>()) return builder.spell(*size);
  if (const auto* real = argument.as<double>()) return spell_real(*real);
  if (const auto* flag = argument.as<bool>()) return *flag ? "true" : "false";
  if (const auto* word = argument.as<Argument::Word>()) return "'" + word->text + "'";
  if (argument.as<Argument::Range>() != nullptr) return "a slice";
  return argument.is_none() ? "None" : "...";
}

std::string spell_real(double value) {
  const std::string text = formatted("{}", value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

}  // namespace surefuse::graph
