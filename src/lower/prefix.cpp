#include "lower/prefix.h"

#include <bit>

namespace surefuse::lower {
namespace {

Value shuffle(Builder& builder, Value value, Value bits) {
  return builder.effect({ir::Opcode::Shuffle, builder.type_of(value), {value, bits}});
}

/// Runs of 1, 2, 4, ... threads exchange their totals, and the later run of each pair takes in the earlier's.
Prefix scan_wave(Context& context, const Reducer& reducer, int mask, Value own) {
  Builder& builder = context.builder;
  Prefix prefix{reducer.identity().front(), own};
  for (int bit = 1; bit <= mask; bit *= 2) {
    if ((mask & bit) == 0) continue;
    const Value other = shuffle(builder, prefix.total, builder.integer(DType::I32, bit));
    const Value is_later = context.indexer.mask({context.thread_bits(bit) - 1});
    prefix.before = builder.where(is_later, reducer.merge({other}, {prefix.before}).front(), prefix.before);
    prefix.total = reducer.merge({other}, {prefix.total}).front();
  }
  return prefix;
}

}  // namespace

Prefix scan_threads(Context& context, const Reducer& reducer, const Fold& fold, Value own) {
  Builder& builder = context.builder;
  Indexer& indexer = context.indexer;
  const int mask = fold.threads.front().field.mask();
  const int wave_mask = mask & -context.target.wave_size;
  const Prefix in_wave = scan_wave(context, reducer, mask & ~wave_mask, own);
  if (wave_mask == 0) return in_wave;

  // Every wave scans all the waves' totals, one in each of its first threads.
  const int waves = 1 << std::popcount(static_cast<unsigned>(wave_mask));
  const ir::Type type = builder.type_of(own);
  const int totals = builder.add_buffer({.name = "totals",
                                         .space = ir::Space::Shared,
                                         .dtype = type.dtype,
                                         .count = context.mapping.threads / context.target.wave_size});
  const Expr first = context.thread_bits(fold.kept_bits) * waves;
  const Expr wave = context.thread_bits(wave_mask);
  const Expr read = context.thread_bits(waves - 1);
  const Value writes = indexer.mask({context.is_first_thread(fold.kept_bits | wave_mask)});
  context.store(totals, indexer.address(first + wave, writes, 1), in_wave.total);
  const Value total = builder.effect({.opcode = ir::Opcode::Load,
                                      .type = type,
                                      .operands = {indexer.value(first + read), kNone},
                                      .buffer = totals});
  const Prefix of_waves = scan_wave(context, reducer, waves - 1, total);

  const Value to_own_wave =
      builder.cast(builder.apply(Op::Xor, {indexer.value(wave), indexer.value(read)}), DType::I32);
  return {reducer.merge({shuffle(builder, of_waves.before, to_own_wave)}, {in_wave.before}).front(),
          of_waves.total};
}

}  // namespace surefuse::lower
