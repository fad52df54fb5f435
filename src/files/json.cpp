#include "files/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace surefuse::files {
namespace {

/// Builds a `Json` from the parser's events.
class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Json result;

  bool null() override { return place({}); }
  bool boolean(bool value) override { return place(value); }
  bool number_integer(std::int64_t value) override { return place(value); }
  bool number_unsigned(std::uint64_t value) override {
    return value > std::numeric_limits<std::int64_t>::max() ? place(static_cast<double>(value))
                                                            : place(value);
  }
  bool number_float(double value, const std::string& /*text*/) override { return place(value); }
  bool string(std::string& value) override { return place(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& key) override {
    open_.back().key = std::move(key);
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) override {
    // "[json.exception.parse_error.101] parse error at line 1, column 3: ..."
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail("invalid JSON: {}", reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200)));
  }

 private:
  struct Container {
    Json value;
    std::string key;  // of the member that is being read
  };

  bool open(Json container) {
    constexpr std::size_t kDeepest = 64;
    if (open_.size() == kDeepest) fail("JSON nested more than {} deep", kDeepest);
    open_.push_back({std::move(container), {}});
    return true;
  }

  bool close() {
    Json finished = std::move(open_.back().value);
    open_.pop_back();
    return place(std::move(finished));
  }

  bool place(Json value) {
    if (open_.empty()) {
      result = std::move(value);
    } else if (Container& parent = open_.back(); parent.value.kind() == Json::Kind::List) {
      parent.value.push(std::move(value));
    } else {
      parent.value.add(parent.key, std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
};

std::string spell(const nlohmann::json& scalar) {
  return scalar.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Writes on one line if `line` is empty; otherwise it is a newline and the present indent.
std::string spell(const Json& value, const std::string& line) {
  switch (value.kind()) {
    case Json::Kind::Null: return "null";
    case Json::Kind::Bool: return spell(value.boolean());
    case Json::Kind::Integer: return spell(value.integer());
    case Json::Kind::Real: return spell(value.real());
    case Json::Kind::String: return spell(value.string());
    default: break;
  }
  const bool is_object = value.kind() == Json::Kind::Object;
  const std::vector<Json>& items = value.items();
  const bool flat = line.empty() || std::all_of(items.begin(), items.end(), [&](const Json& item) {
                      return !is_object && item.kind() < Json::Kind::List;
                    });
  const std::string inner = flat ? "" : line + "  ";
  std::string text = is_object ? "{" : "[";
  for (std::size_t i = 0; i < items.size(); ++i) {
    text += i == 0 ? "" : flat && !line.empty() ? ", " : ",";
    text += inner;
    if (is_object) text += spell(value.keys()[i]) + (flat ? ":" : ": ");
    text += spell(items[i], inner);
  }
  return text + (flat ? "" : line) + (is_object ? "}" : "]");
}

}  // namespace

Json::Json(double value) : kind_(Kind::Real), real_(value) {
  if (!std::isfinite(value)) *this = std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result;
  result.kind_ = Kind::Object;
  for (const auto& [key, value] : members) result.add(key, value);
  return result;
}

Json Json::list() {
  Json result;
  result.kind_ = Kind::List;
  return result;
}

Json Json::parse(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return std::move(builder.result);
}

void Json::push(Json item) { items_.push_back(std::move(item)); }

void Json::add(std::string_view key, Json value) {
  keys_.emplace_back(key);
  items_.push_back(std::move(value));
}

void Json::require(Kind kind, const char* name) const {
  if (kind_ != kind) fail("expected {}, but found {:.40}", name, compact());
}

bool Json::boolean() const {
  require(Kind::Bool, "true or false");
  return integer_ != 0;
}

std::int64_t Json::integer() const {
  require(Kind::Integer, "a 64-bit integer");
  return integer_;
}

double Json::real() const {
  if (kind_ == Kind::Integer) return static_cast<double>(integer_);
  require(Kind::Real, "a number");
  return real_;
}

const std::string& Json::string() const {
  require(Kind::String, "a string");
  return text_;
}

const std::vector<Json>& Json::items() const {
  if (kind_ != Kind::Object) require(Kind::List, "a list");
  return items_;
}

const std::vector<std::string>& Json::keys() const {
  require(Kind::Object, "an object");
  return keys_;
}

const Json* Json::find(std::string_view key) const {
  const auto found = std::find(keys().begin(), keys_.end(), key);
  return found == keys_.end() ? nullptr : &items_[found - keys_.begin()];
}

const Json& Json::operator[](std::string_view key) const {
  const Json* member = find(key);
  if (member == nullptr) fail("'{}' is missing", key);
  return *member;
}

std::string Json::compact() const { return spell(*this, ""); }

std::string Json::pretty() const { return spell(*this, "\n") + "\n"; }

}  // namespace surefuse::files
