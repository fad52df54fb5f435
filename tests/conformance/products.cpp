// Runs one `mma`, `wmma.mma` or `wgmma`, whose opcode is the form's word. Each block has a mix of operands.
#include <bit>
#include <random>

#include "forms.h"
#include "kernel_forms.h"
#include "sim/ptx/types.h"
#include "support/format.h"

namespace surefuse::conformance {
namespace {

using Role = backend::Region::Role;

constexpr int kThreads = 128;
// For each block. A matrix descriptor picks from these as they lie, so any layout has random operands.
constexpr int kBytesOfA = 12 * 1024;
constexpr int kBytesOfB = 36 * 1024;
constexpr int kBytesOfC = kThreads * 128 * 4;

struct Product {
  explicit Product(const std::string& opcode) {
    std::vector<std::string> types;
    for (const std::string& word : split(opcode, '.')) {
      if (sim::type_named(word)) types.push_back(word);
      if (word.size() < 2 || word[0] != 'm' || !std::isdigit(word[1])) continue;
      shape = word;
      m = std::stoi(word.substr(1));
      n = std::stoi(word.substr(word.find('n') + 1));
      k = std::stoi(word.substr(word.find('k') + 1));
    }
    sum = types[0];
    a = types.size() > 2 ? types[1] : "f16";
    b = types.size() > 2 ? types[2] : "f16";
  }

  static int bytes(const std::string& type) {
    return static_cast<int>(sim::bytes_of(*sim::type_named(type)));
  }
  int register_bytes() const { return sum == "f64" ? 8 : 4; }
  /// Of each thread, for a matrix that so many threads share.
  int registers(int elements, const std::string& type, int threads = 32) const {
    return elements * bytes(type) / register_bytes() / threads;
  }

  std::string shape, sum, a, b;
  int m = 0, n = 0, k = 0;
};

std::string list_of(char name, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += formatted("{}{}{}", i == 0 ? "{" : ",", name, i);
  return text + "}";
}

/// Moves registers x0 on, each from or to a run of memory that has one for each thread.
std::string moved(const char* verb, char name, int count, int bytes) {
  std::string text = formatted("mad.wide.u32 at, thread, {}, {};\n", bytes, verb[0] == 's' ? 'd' : name);
  for (int i = 0; i < count; ++i) {
    const std::string place = formatted("[at+{}]", i * kThreads * bytes);
    const std::string own = formatted("{}{}", name, i);
    text += formatted("{}.global.b{} {}, {};\n", verb, 8 * bytes, verb[0] == 's' ? place : own,
                      verb[0] == 's' ? own : place);
  }
  return text;
}

std::string mma(const KernelForm& form, const Product& p, int sums) {
  const int as = p.registers(p.m * p.k, p.a);
  const int bs = p.registers(p.n * p.k, p.b);
  const int size = p.register_bytes();
  return moved("ld", 'a', as, size) + moved("ld", 'b', bs, size) + moved("ld", 'c', sums, size) +
         formatted("{0} {1}, {2}, {3}, {1};\n", form.word, list_of('c', sums), list_of('a', as),
                   list_of('b', bs)) +
         moved("st", 'c', sums, size);
}

/// PTX does not say where a fragment's elements are, so they come from memory and go back to it.
std::string wmma(const KernelForm& form, const Product& p, int sums) {
  const std::vector<std::string> words = split(form.word, '.');
  const auto layout = std::find(words.begin(), words.end(), p.shape) - 2;
  const std::string as = list_of('a', p.a == "f16" ? 8 : p.registers(p.m * p.k, p.a));
  const std::string bs = list_of('b', p.b == "f16" ? 8 : p.registers(p.n * p.k, p.b));
  return formatted(R"(shr.u32 t, thread, 5;
mad.wide.u32 at, t, 1024, a; wmma.load.a.sync.aligned.{1}.{0}.global.{3} {6}, [at], 32;
mad.wide.u32 at, t, 1024, b; wmma.load.b.sync.aligned.{2}.{0}.global.{4} {7}, [at], 32;
mad.wide.u32 at, t, 1024, c; wmma.load.c.sync.aligned.row.{0}.global.{5} {8}, [at];
{9} {8}, {6}, {7}, {8};
mad.wide.u32 at, t, {10}, d; wmma.store.d.sync.aligned.row.{0}.global.{5} [at], {8};
)",
                   p.shape, layout[0], layout[1], p.a, p.b, p.sum, as, bs, list_of('c', sums), form.word,
                   p.m * p.n * Product::bytes(p.sum));
}

std::string copied_to_shared(char name, int offset, int bytes) {
  return formatted(R"(mul.lo.u32 t, thread, 16;
copy_{0}: cvt.u64.u32 at, t; add.u64 at, at, {0}; ld.global.v4.b32 {{w0,w1,w2,w3}}, [at];
add.u32 u, t, tiles; st.shared.v4.b32 [u+{1}], {{w0,w1,w2,w3}};
add.u32 t, t, {2}; setp.lt.u32 p, t, {3}; @p bra copy_{0};
)",
                   name, offset, 16 * kThreads, bytes);
}

std::string described(const KernelForm& form, char name, int offset) {
  const std::int64_t width = form.number("swizzle");
  const std::uint64_t swizzle = width == 0 ? 0 : 8 - std::countr_zero(static_cast<std::uint64_t>(width));
  const std::uint64_t fields =
      swizzle << 62 | form.number("base") << 49 | std::uint64_t{1024 / 16} << 32 | 2048 / 16 << 16;
  return formatted("add.u32 t, tiles, {}; bfe.u32 t, t, 4, 14; cvt.u64.u32 {}, t; or.b64 {}, {}, {:#x};\n",
                   offset + form.number("start"), name, name, name, fields);
}

std::string wgmma(const KernelForm& form, const Product& p, int sums) {
  const bool in_registers = form.text("a") == "registers";
  const std::string transposed = form.text("transposed");
  std::string operands = in_registers ? "{a0,a1,a2,a3}, b" : "a, b";
  if (form.word.find(".sp.") != std::string::npos) operands += formatted(", e0, {}", form.number("selector"));
  operands += ", p";
  if (p.sum != "s32") operands += ", " + form.text("scales", "1,1");
  if (Product::bytes(p.a) == 2) {
    if (!in_registers) operands += formatted(", {}", int{transposed.starts_with('a')});
    operands += formatted(", {}", int{transposed.ends_with('b')});
  }
  return moved("ld", 'a', 4, 4) + moved("ld", 'c', sums, 4) + moved("ld", 'e', 1, 4) +
         "mov.u32 tiles, memory;\n" + copied_to_shared('a', 0, kBytesOfA) +
         copied_to_shared('b', kBytesOfA, kBytesOfB) + described(form, 'a', 0) +
         described(form, 'b', kBytesOfA) +
         formatted(R"(fence.proxy.async; bar.sync 0; setp.lt.u32 p, thread, {};
wgmma.fence.sync.aligned; {} {}, {}; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
)",
                   form.number("accumulates", 1) * kThreads, form.word, list_of('c', sums), operands) +
         moved("st", 'c', sums, 4);
}

/// Each four bits name two of four places, in order; for tf32, one of two.
std::vector<std::uint8_t> metadata_for(const std::string& type) {
  const std::vector<int> choices = type == "tf32" ? std::vector{4, 14} : std::vector{4, 8, 9, 12, 13, 14};
  std::minstd_rand
      random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the digests need the same numbers each time
  std::vector<std::uint8_t> bytes(kThreads * 4);
  for (std::uint8_t& byte : bytes) {
    for (const int shift : {0, 4}) byte |= choices[random() / 64 % choices.size()] << shift;
  }
  return bytes;
}

}  // namespace

Words run_product(backend::Device& device, const KernelForm& form) {
  const Product p(form.word);
  const auto generate = form.word.starts_with("wgmma") ? wgmma : form.word.starts_with("wmma") ? wmma : mma;
  const int sums = p.registers(p.m * p.n, p.sum, generate == wgmma ? kThreads : 32);
  const int result_bytes = sums * p.register_bytes() * kThreads;
  const std::string ptx = formatted(R"(.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry product(.param .u64 pa, .param .u64 pb, .param .u64 pc, .param .u64 pd, .param .u64 pe) {{
.reg .pred p; .reg .b32 thread, t, u, tiles, w<4>, e0; .reg .b64 a, b, c, d, e, at; .reg .b{} a<8>, b<8>, c<128>;
mov.u32 thread, %tid.x; mov.u32 t, %ctaid.x; ld.param.u64 e, [pe];
ld.param.u64 a, [pa]; mad.wide.u32 a, t, {}, a; ld.param.u64 b, [pb]; mad.wide.u32 b, t, {}, b;
ld.param.u64 c, [pc]; mad.wide.u32 c, t, {}, c; ld.param.u64 d, [pd]; mad.wide.u32 d, t, {}, d;
{}ret;
}}
)",
                                    8 * p.register_bytes(), kBytesOfA, kBytesOfB, kBytesOfC, result_bytes,
                                    generate(form, p, sums));

  const std::int64_t blocks = form.number("mixes", kMixes);
  const Buffer a(device, factors_for(p.a, kBytesOfA));
  const Buffer b(device, factors_for(p.b, kBytesOfB));
  const Buffer c(device, addends_for(p.sum, kBytesOfC));
  const Buffer d(device, std::vector<std::uint8_t>(blocks * result_bytes));
  const Buffer e(device, metadata_for(p.a));
  const std::uint64_t parameters[] = {a.address(), b.address(), c.address(), d.address(), e.address()};
  const backend::Region regions[] = {a.region("a", Role::Input), b.region("b", Role::Input),
                                     c.region("c", Role::Input), d.region("d", Role::Output),
                                     e.region("metadata", Role::Input)};
  device.load({"product", kThreads, kBytesOfA + kBytesOfB}, ptx)
      ->launch({.blocks = blocks, .parameters = std::as_bytes(std::span(parameters)), .regions = regions});
  return d.download();
}

}  // namespace surefuse::conformance
