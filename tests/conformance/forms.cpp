#include "forms.h"

#include <algorithm>
#include <sstream>

#include "sim/ptx/types.h"
#include "support/format.h"

namespace surefuse::conformance {
namespace {

constexpr int kThreads = 128;
constexpr std::size_t kColumnBytes = kCases * sizeof(std::uint64_t);

constexpr std::string_view kPrologue = R"(.version 8.4
.target sm_90
.address_size 64
.visible .entry conformance(.param .u64 operands, .param .u64 results) {
.reg .pred p; .reg .b32 t<4>, own; .reg .b64 w, w1, w2, operand, slot;
.shared .align 4 .b8 words[512];
mov.u32 t0, %tid.x; mov.u32 t1, %ctaid.x; mov.u32 own, words;
mad.lo.u32 own, t0, 4, own; mad.lo.u32 t0, t1, 128, t0; mul.wide.u32 w, t0, 8;
ld.param.u64 operand, [operands]; add.u64 operand, operand, w;
ld.param.u64 slot, [results]; add.u64 slot, slot, w;
)";

Form form_of(const std::string& text, const std::string& signature) {
  std::vector<std::string> named = split(text.substr(0, text.find(' ')), '.');
  std::erase_if(named, [](const std::string& word) { return !sim::type_named(word); });
  std::vector<std::string> types = split(signature, ' ');
  for (std::string& type : types) {
    if (type[0] == 'D' || type[0] == 'T') type.replace(0, 1, type[0] == 'D' ? named.front() : named.back());
  }
  Form form{text, types[0], {types.begin() + 1, types.end()}};
  if (text.find(' ') != std::string::npos) return form;
  form.code += " d";
  for (std::size_t i = 0; i < form.inputs.size(); ++i) form.code += formatted(", x{}", i);
  return form;
}

/// It leaves `operand` and `slot` at the next form's.
std::string statements_of(const Form& form) {
  std::string text = "{\n";
  for (std::size_t i = 0; i < form.inputs.size(); ++i) {
    const int bits = OperandType(form.inputs[i]).register_bits();
    text += bits == 1 ? formatted(".reg .pred x{0}; ld.b64 w, [operand]; setp.ne.b64 x{0}, w, 0;", i)
                      : formatted(".reg .b{1} x{0}; ld.b{1} x{0}, [operand];", i, bits);
    text += formatted(" add.u64 operand, operand, {};\n", kColumnBytes);
  }
  const int bits = OperandType(form.result).register_bits();
  text += bits == 1 ? formatted(".reg .pred d; {}; selp.b64 w, 1, 0, d;", form.code)
                    : formatted(".reg .b{0} d; {1}; cvt.u64.u{0} w, d;", bits, form.code);
  return text + formatted("\nst.b64 [slot], w; add.u64 slot, slot, {};\n}}\n", kColumnBytes);
}

backend::Region region_of(const char* name, backend::Region::Role role, void* data, std::size_t size) {
  return {name, role, data, sizeof(std::uint64_t), {static_cast<std::int64_t>(size)}, {1}};
}

}  // namespace

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text + separator);
  for (std::string piece; std::getline(stream, piece, separator);) pieces.push_back(piece);
  return pieces;
}

std::vector<std::string> expand(const std::string& pattern) {
  const std::size_t open = pattern.find('<');
  std::vector<std::string> texts;
  if (open == std::string::npos) {
    std::replace_copy(pattern.begin(), pattern.end(), std::back_inserter(texts.emplace_back()), '&', '|');
    return texts;
  }
  const std::size_t close = pattern.find('>');
  for (const std::string& choice : split(pattern.substr(open + 1, close - open - 1), '|')) {
    for (std::string& text : expand(pattern.substr(0, open) + choice + pattern.substr(close + 1)))
      texts.push_back(std::move(text));
  }
  return texts;
}

std::vector<Form> forms_of(const Family& family) {
  const std::vector<std::string> texts = expand(family.pattern);
  std::vector<Form> forms;
  forms.reserve(texts.size());
  for (const std::string& text : texts) forms.push_back(form_of(text, family.types));
  return forms;
}

std::vector<std::uint64_t> run_forms(backend::Device& device, const std::vector<Form>& forms) {
  std::string ptx(kPrologue);
  const std::size_t columns = forms.size() * forms[0].inputs.size();
  const backend::Memory operands(device, columns * kColumnBytes);
  std::byte* next = operands.data();
  for (const Form& form : forms) {
    ptx += statements_of(form);
    device.upload(next, operands_for(form.inputs).data(), form.inputs.size() * kColumnBytes);
    next += form.inputs.size() * kColumnBytes;
  }
  ptx += "ret;\n}\n";

  std::vector<std::uint64_t> results(forms.size() * kCases);
  const backend::Memory slots(device, forms.size() * kColumnBytes);
  void* const parameters[] = {operands.data(), slots.data()};
  const backend::Region regions[] = {
      region_of("operands", backend::Region::Role::Input, operands.data(), columns * kCases),
      region_of("results", backend::Region::Role::Output, slots.data(), results.size())};
  device.load({"conformance", kThreads}, ptx)
      ->launch({.blocks = kCases / kThreads,
                .parameters = std::as_bytes(std::span(parameters)),
                .regions = regions});
  device.download(results.data(), slots.data(), forms.size() * kColumnBytes);
  return results;
}

}  // namespace surefuse::conformance
