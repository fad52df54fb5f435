// The grammar, its messages and limits, and the forms in which editors save a file.
#include "text/parse.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graph/limits.h"
#include "support/files.h"
#include "support/format.h"
#include "surefuse/program.h"
#include "testing/errors.h"
#include "text/expressions.h"
#include "text/print.h"

namespace surefuse::text {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string error_in(const std::string& source) {
  return test::error_of([&] { parse(source, "p.fuse"); });
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string printed_expression(const std::string& expression) {
  return print(parse("input a: i32[4]; input b: i32[4]; input c: i32[4]\ny = " + expression + "\noutput y"));
}

TEST(Parsing, OperatorsBindAsInPython) {
  const std::pair<const char*, const char*> kTwins[] = {
      {"a + b * c", "a + (b * c)"},     {"a - b - c", "(a - b) - c"},
      {"a ** b ** c", "a ** (b ** c)"}, {"-a ** b", "-(a ** b)"},
      {"a ** -b", "a ** (-b)"},         {"a // b % c", "(a // b) % c"},
      {"a << b + c", "a << (b + c)"},   {"a | b ^ c & a", "a | (b ^ (c & a))"},
      {"a & b < c", "(a & b) < c"},     {"~a[0]", "~(a[0])"},
      {"a * -2 ** 2", "a * -4"},        {"a + 1_000 + 0xff", "a + 1000 + 255"},
      {"a * .5e+1", "a * 5.0"},         {"a ** b * c", "(a ** b) * c"}};
  for (const auto& [bare, explicit_form] : kTwins) {
    EXPECT_EQ(printed_expression(bare), printed_expression(explicit_form)) << bare;
  }
  EXPECT_NE(printed_expression("a - b - c"), printed_expression("a - (b - c)"));
}

TEST(Parsing, AnErrorShowsItsLineWithACaret) {
  EXPECT_EQ(error_in("input h: f32[M, N]\ninput bias: f32[K]\ny = h + bias\noutput y\n"),
            "p.fuse:3:7: error: cannot add f32[M, N] and f32[K]: axis 1 is N on the left and K on the right\n"
            "    y = h + bias\n"
            "          ^");
  EXPECT_THAT(error_in("\ty =\t?"), HasSubstr("\n    \ty =\t?\n    \t   \t^"));
}

struct Mistake {
  const char* line;
  int column;
  const char* message;
};

// clang-format off
constexpr Mistake kMistakes[] = {
    {"y = x +", 8, "expected a value, but found the end of the line"},
    {"y = x x", 7, "expected the end of the line, but found 'x'"},
    {"y = (x + 1", 5, "this bracket is never closed"},
    {"y = x ? 1", 7, "unexpected character '?'"},
    {"y = x \xE2\x88\x92 1", 7, "U+2212"},
    {"y = x \xE9", 7, "0xE9, which is not UTF-8"},
    {"y = 1.2.3", 5, "'1.2.3' is not a number"},
    {"y = 99999999999999999999", 5, "does not fit in 64 bits"},
    {"y = 0 < x < 1", 11, "comparisons do not chain"},
    {"y = x.sum()", 6, "write sum(x, ...)"},
    {"y = wieght", 5, "'wieght' is not defined; did you mean 'weight'?"},
    {"y = sofmax(x)", 5, "there is no function 'sofmax'; did you mean 'softmax'?"},
    {"y = sum(x, axis=1)", 12, "has no parameter 'axis'; did you mean 'axes'?"},
    {"y = sum(x, dim=1)", 12, "sum(x, axes, keepdims) has no parameter 'dim'"},
    {"y = sum(x, 2)", 5, "axis 2 is not between -2 and 1"},
    {"y = sum(x, [0, -2])", 5, "axis 0 is listed twice"},
    {"y = sum(axes=1, x)", 17, "an argument without a name cannot follow"},
    {"y = exp()", 5, "exp(x) needs 'x'"},
    {"y = exp(x, x)", 5, "too many arguments"},
    {"y = max(x, x)", 5, "maximum(a, b) compares two"},
    {"y = gelu(x, approximate=fast)", 5, "must be none or tanh"},
    {"y = x & x", 7, "not defined for floats"},
    {"y = where(x, x, x)", 5, "'condition' must be a bool tensor"},
    {"y = x[x > 0]", 6, "use where()"},
    {"y = x[0, 0, 0]", 6, "it has 2 axes, but got 3 indices"},
    {"y = x[::0]", 6, "a step cannot be 0"},
    {"y = weight[8]", 11, "the index 8 is outside an axis of extent 8"},
    {"y = reshape(weight, [3, 3])", 5, "must keep the number of elements, but 8 is not 9"},
    {"y = x + weight", 7, "axis 1 is N on the left and 8 on the right"},
    {"y = f8e4m3(x) + x", 15, "cast it first"},
    {"y, z = x", 6, "there are 2 names on the left, but the right gives 1"},
    {"x = weight", 1, "'x' is already defined, on line 1"},
    {"N = 3", 1, "'N' is already defined, on line 1"},
    {"inf = x", 1, "'inf' is a constant"},
    {"input z: float32[N]", 10, "'float32' is not one of the dtypes"},
    {"input z: fp16[N]", 10, "did you mean 'f16'?"},
    {"input z: f32", 13, "expected a shape"},
    {"input z: f32[-1]", 7, "an extent cannot be negative"},
    {"input z: f32[1.5]", 14, "expected an integer or a size"},
    {"scalar z: f32[]", 14, "a scalar has no shape"},
    {"ouput x", 1, "did you mean 'output'?"},
    {"output x, x", 11, "'x' is already an output"},
    {"require 2 < 1", 11, "line 3 has a requirement"},
    {"version 1", 1, "must be the first statement"},
    {"schedule { x.spilt(0, 4) }", 14, "did you mean 'split'?"},
    {"schedule { x.parallelize(0, vectorise) }", 29, "did you mean 'vectorize'?"},
    {"schedule { N.merge(0) }", 12, "'N' is not a tensor"},
    {"schedule { x.rfactor([0]) }", 14, "name the tensor that rfactor gives"},
    {"schedule { x.merge(0)", 10, "this brace is never closed"},
};
// clang-format on

TEST(Parsing, EachMistakeIsNamedWithItsLineAndColumn) {
  for (const Mistake& mistake : kMistakes) {
    const std::string error =
        error_in(formatted("input x: f32[M, N]\ninput weight: f32[8]\n{}\n", mistake.line));
    EXPECT_THAT(error, StartsWith(formatted("p.fuse:3:{}: error: ", mistake.column)));
    EXPECT_THAT(error, HasSubstr(mistake.message));
  }
}

TEST(Parsing, AProgramNeedsAnOutput) {
  EXPECT_THAT(error_in(""), StartsWith("p.fuse:1:1: error: the program has no output"));
  EXPECT_THAT(error_in("input x: f32[]\n# output x\n"), HasSubstr("the program has no output"));
}

TEST(Parsing, ALaterVersionOfTheLanguageIsRefused) {
  EXPECT_THAT(error_in("version 3\nwhatever comes next"), HasSubstr("needs version 3 of the language"));
}

const std::string kClean =
    "input x: f32[M, N]\n"
    "# The mean of each row.\n"
    "y = mean(x, axes=[1])\n"
    "output y\n"
    "schedule {\n"
    "  y.split(0, 4)\n"
    "}\n";

/// For text that is ASCII, but for `extra`, which is put into its comment.
std::string as_utf16(const std::string& text, bool big_endian, bool marked, std::u16string_view extra = u"") {
  std::u16string units(text.begin(), text.end());
  units.insert(units.find(u'#') + 1, extra);
  std::string bytes;
  for (const char16_t unit : (marked ? u"\uFEFF" : u"") + units) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(SavedFiles, GiveTheCleanFilesProgram) {
  const std::string forms[] = {
      "\xEF\xBB\xBF" + kClean,
      replaced(kClean, "\n", "\r\n"),
      replaced(kClean, "\n", "\r"),
      replaced(kClean, " ", "\t"),
      replaced(kClean, " ", "\xC2\xA0"),  // no-break spaces, from a web page
      replaced(kClean, "\n", "  \n\n \t\n"),
      kClean.substr(0, kClean.size() - 1),
      kClean + "# the end",
      kClean + "\x1A",
      replaced(kClean, "mean of", "moyenn\xC3\xA9 \xE5\xB9\xB3\xE5\x9D\x87"),
      replaced(kClean, "mean of", "moyenn\xE9"),  // Latin-1
      replaced(kClean, "(x, ", "(\n    x,  # all of it\n    "),
      replaced(kClean, "= ", "= \\\r\n"),
      replaced(kClean, "[1])", "[1,],)"),
      replaced(kClean, " {", "\n{"),
      as_utf16(kClean, false, true, u"\u00e9\u5e73\U0001F600"),
      as_utf16(kClean, true, true),
      as_utf16(replaced(kClean, "\n", "\r\n"), false, true),
  };
  for (const std::string& form : forms) EXPECT_EQ(print(parse(form)), print(parse(kClean))) << form;
}

TEST(SavedFiles, Utf16NeedsItsMarkAndMustBeWhole) {
  for (const bool big_endian : {false, true})
    EXPECT_THAT(error_in(as_utf16(kClean, big_endian, false)),
                HasSubstr("p.fuse: this looks like UTF-16 without"));
  EXPECT_THAT(error_in(as_utf16(kClean, false, true) + "x"), HasSubstr("its UTF-16 is broken at byte"));
}

TEST(SavedFiles, LinesAndColumnsCountAsInAnEditor) {
  const std::string wrong = replaced(kClean, "(x", "(z");
  for (const std::string& form : {"\xEF\xBB\xBF" + wrong, replaced(wrong, "\n", "\r\n"),
                                  replaced(wrong, " ", "\xC2\xA0"), as_utf16(wrong, false, true)}) {
    EXPECT_THAT(error_in(form), StartsWith("p.fuse:3:10: error: 'z' is not defined"));
  }
}

TEST(SavedFiles, LoadFromAnyPath) {
  const TemporaryFolder folder;
  const std::string path = folder / "norme \xC3\xA9 $(x).fuse";
  write_file(path, kClean);
  EXPECT_EQ(Program::load(path).text(), print(parse(kClean)));
  EXPECT_THAT(test::error_of([&] { Program::load(folder / "missing.fuse"); }), HasSubstr("missing.fuse"));
}

TEST(SavedFiles, AFileOfAnotherKindIsRefusedInOneShortMessage) {
  const std::string error = error_in("\x93NUMPY\x01" + std::string(100000, '\x02'));
  EXPECT_THAT(error, StartsWith("p.fuse:1:1: error: unexpected character"));
  EXPECT_LT(error.size(), 300);
}

TEST(Limits, NestingHasOne) {
  const auto nested = [](int depth) {
    return formatted("input x: f32[]\ny = {}x{}\noutput y", repeated("exp(", depth), repeated(")", depth));
  };
  EXPECT_EQ(parse(nested(kMaxNesting)).nodes.size(), kMaxNesting + 1);
  EXPECT_THAT(error_in(nested(kMaxNesting + 1)), HasSubstr("may nest at most 200 deep"));
  for (const char* opening : {"(", "[", "-", "x[", "x ** "}) {
    EXPECT_THAT(error_in("input x: f32[]\ny = " + repeated(opening, 100000)), HasSubstr("may nest at most"));
  }
}

TEST(Limits, ListsHaveOneHoweverTheyAreNested) {
  EXPECT_NO_THROW(parse("a = [[[[1]]]]\ny = a[0][0][0][0]\noutput y"));
  EXPECT_THAT(error_in("a = [[[[[1]]]]]"), StartsWith("p.fuse:1:5: error: lists may nest at most 4 deep"));
  EXPECT_THAT(error_in("a = [[[[1]]]]\nb = [a, a]"), StartsWith("p.fuse:2:5: error: lists may nest at most"));
}

TEST(Limits, ATextPastItsOwnIsRefusedUnread) {
  const std::size_t size = kMaxSourceBytes + 1;
  void* unreadable = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(unreadable, MAP_FAILED);
  EXPECT_THAT(test::error_of([&] {
                Program::parse({static_cast<const char*>(unreadable), size});
              }),
              HasSubstr("at most 1 GiB of text"));
  munmap(unreadable, size);

  const TemporaryFolder folder;
  const std::string sparse = folder / "huge.fuse";
  write_file(sparse, "");
  ASSERT_EQ(truncate(sparse.c_str(), off_t{1} << 40), 0);
  EXPECT_THAT(test::error_of([&] { Program::load(sparse); }),
              HasSubstr("huge.fuse:1:1: error: a program may have at most 1 GiB of text"));
}

TEST(Limits, ALongSumIsNotNesting) {
  EXPECT_EQ(parse("input x: f32[]\ny = x" + repeated(" + x", 20000) + "\noutput y").nodes.size(), 20001);
}

TEST(Limits, RankNamesAndSizesHaveThem) {
  const auto declared = [](const std::string& name, const std::string& shape) {
    return formatted("input {0}: f32[{1}]\noutput {0}", name, shape);
  };
  EXPECT_NO_THROW(parse(declared(std::string(graph::kMaxNameLength, 'x'), repeated("1,", graph::kMaxRank))));
  EXPECT_THAT(error_in(declared("x", repeated("1,", graph::kMaxRank + 1))), HasSubstr("at most 32 axes"));
  EXPECT_THAT(error_in(declared(std::string(graph::kMaxNameLength + 1, 'x'), "")), HasSubstr("at most 1000"));
  EXPECT_NO_THROW(parse(declared("x", "2 ** 59")));
  EXPECT_THAT(error_in(declared("x", "2 ** 30, 2 ** 30")), HasSubstr("at most 2^59 elements"));
  EXPECT_THAT(error_in(declared("x", "2 ** 62 * 4")), HasSubstr("64 bits"));
  EXPECT_THAT(error_in(declared("x", "(A + B + C + D) ** 60")), HasSubstr("at most 1000 terms and factors"));
}

}  // namespace
}  // namespace surefuse::text
