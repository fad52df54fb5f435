#include "files/json.h"

#include <cmath>
#include <limits>

#include "support/error.h"

namespace surefuse::files {
namespace {

constexpr std::size_t kDeepest = 64;

/// Builds the value from the parser's events. The library's own builder would take any depth, and search an
/// ordered object for each key, at a cost that grows with the square of a checkpoint's tensors.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(Json& result) : next_(&result) {}

  bool null() override { return place(nullptr); }
  bool boolean(bool value) override { return place(value); }
  bool number_integer(std::int64_t value) override { return place(value); }
  bool number_unsigned(std::uint64_t value) override { return place(value); }
  bool number_float(double value, const std::string& /*text*/) override { return place(value); }
  bool string(std::string& value) override { return place(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return place(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return place(Json::array()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool key(std::string& key) override {
    Json::object_t::Container& members = open_.back()->get_ref<Json::object_t&>();
    next_ = &members.emplace_back(std::move(key), nullptr).second;
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // "[json.exception.parse_error.101] parse error at line 1, column 3: ..."
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail("invalid JSON: {}", reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200)));
  }

 private:
  bool place(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    if (next_->is_structured()) open_.push_back(next_);
    if (open_.size() > kDeepest) fail("JSON nested more than {} deep", kDeepest);
    return true;
  }

  std::vector<Json*> open_;
  Json* next_;
};

void spell_non_finite(Json& json) {
  if (json.is_structured()) {
    for (Json& item : json) spell_non_finite(item);
  } else if (json.is_number_float() && !std::isfinite(json.get<double>())) {
    json = std::isnan(json.get<double>()) ? "nan" : json.get<double>() > 0 ? "inf" : "-inf";
  }
}

std::string dump(Json json, int indent) {
  spell_non_finite(json);
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void require(bool holds, const char* kind, const Json& json) {
  if (!holds) fail("expected {}, but found {:.40}", kind, on_one_line(json));
}

}  // namespace

Json parse_json(std::string_view text) {
  Json result;
  Builder builder(result);
  Json::sax_parse(text, &builder);
  return result;
}

const Json* find_member(const Json& object, std::string_view key) {
  for (const auto& [name, value] : as_object(object)) {
    if (name == key) return &value;
  }
  return nullptr;
}

const Json& member(const Json& object, std::string_view key) {
  const Json* found = find_member(object, key);
  if (found == nullptr) fail("'{}' is missing", key);
  return *found;
}

bool as_bool(const Json& json) {
  require(json.is_boolean(), "true or false", json);
  return json.get<bool>();
}

std::int64_t as_integer(const Json& json) {
  const bool is_too_large =
      json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
  require(json.is_number_integer() && !is_too_large, "a 64-bit integer", json);
  return json.get<std::int64_t>();
}

const std::string& as_string(const Json& json) {
  require(json.is_string(), "a string", json);
  return json.get_ref<const std::string&>();
}

const Json::array_t& as_list(const Json& json) {
  require(json.is_array(), "a list", json);
  return json.get_ref<const Json::array_t&>();
}

const Json::object_t& as_object(const Json& json) {
  require(json.is_object(), "an object", json);
  return json.get_ref<const Json::object_t&>();
}

std::string on_one_line(Json json) { return dump(std::move(json), -1); }

std::string indented(Json json) { return dump(std::move(json), 2) + "\n"; }

}  // namespace surefuse::files
