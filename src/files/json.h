// nlohmann's JSON, read from files that may hold anything. Each function that reads throws an `Error`, where
// the library would convert a number, or name its own exception.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "files/json_fwd.h"

namespace surefuse::files {

/// The error says where the text goes wrong. Deep nesting is an error too. Repeated keys are all kept.
Json parse_json(std::string_view text);

/// Null if the object has no such member.
const Json* find_member(const Json& object, std::string_view key);
const Json& member(const Json& object, std::string_view key);

bool as_bool(const Json& json);
std::int64_t as_integer(const Json& json);
const std::string& as_string(const Json& json);
const Json::array_t& as_list(const Json& json);
const Json::object_t& as_object(const Json& json);

// JSON has no NaN or infinity, so these two write "nan", "inf" and "-inf". They replace bytes that are not
// UTF-8.
std::string on_one_line(Json json);
/// With a last newline.
std::string indented(Json json);

template <class Range, class Convert>
Json json_list(const Range& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

}  // namespace surefuse::files
