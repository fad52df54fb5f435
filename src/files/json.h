// A JSON value whose header is cheap to include. Only json.cpp pays for the library that reads and writes it.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace surefuse::files {

class Json {
 public:
  enum class Kind : std::uint8_t { Null, Bool, Integer, Real, String, List, Object };

  Json() = default;
  Json(bool value) : kind_(Kind::Bool), integer_(value) {}
  template <std::integral Integer>
  Json(Integer value) : kind_(Kind::Integer), integer_(static_cast<std::int64_t>(value)) {}
  /// JSON has no NaN or infinity, so those become the strings "nan", "inf" and "-inf".
  Json(double value);
  Json(std::string_view value) : kind_(Kind::String), text_(value) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}

  // Defined out of line, since reports are made of many of these.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json list();

  template <class Range, class Convert>
  static Json list(const Range& items, Convert convert) {
    Json result = list();
    for (const auto& item : items) result.push(convert(item));
    return result;
  }
  template <class Range>
  static Json list(const Range& items) {
    return list(items, [](const auto& item) { return Json(item); });
  }

  /// Throws an `Error` that says where the text goes wrong. Repeated keys are all kept.
  static Json parse(std::string_view text);

  void push(Json item);
  /// An object keeps its members in the order in which they were added.
  void add(std::string_view key, Json value);

  Kind kind() const { return kind_; }
  // Each of these throws an `Error` if the value is of another kind.
  bool boolean() const;
  std::int64_t integer() const;
  double real() const;
  const std::string& string() const;
  /// A list's items, or an object's values.
  const std::vector<Json>& items() const;
  const std::vector<std::string>& keys() const;
  /// Null if there is no such member.
  const Json* find(std::string_view key) const;
  /// Throws an `Error` if there is no such member.
  const Json& operator[](std::string_view key) const;

  /// On one line. Bytes that are not UTF-8 are replaced.
  std::string compact() const;
  /// Indented, with a last newline.
  std::string pretty() const;

 private:
  void require(Kind kind, const char* name) const;

  Kind kind_ = Kind::Null;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<Json> items_;
  std::vector<std::string> keys_;
};

}  // namespace surefuse::files
