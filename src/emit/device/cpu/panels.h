// A CPU's tile statements. A panel has a row of 16-lane vectors for each word of depth, and a word is an f32
// or a pair of bf16. Lanes are different results, so neither a register's width nor a tile changes a bit.

//: add_terms
// The instruction for a pair of bf16 adds its second term first.
template <class P> SF_INLINE P add_terms(P sums, f32 left, P right) { return fma(right, left, sums); }
template <class P> SF_INLINE P add_terms(P sums, u32 left, Signed<P> right) {
#if defined(__AVX512BF16__)
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(right), "v"(broadcast<Unsigned<P>>(left)));
  return sums;
#else
  const auto pairs = Unsigned<P>(right), factors = broadcast<Unsigned<P>>(left);
  return fma(P(pairs << 16), P(factors << 16), fma(P(pairs & 0xffff0000), P(factors & 0xffff0000), sums));
#endif
}

//: multiply_tile
// `rows` by `width` registers of sums. A row of the panel, and of the sums, has `pitch` registers.
template <int rows, int width, int pitch, int term_stride, class Word, class P, class Right>
SF_INLINE void multiply_tile(P* sums, const char* left, i64 row_stride, const Right* panel, i64 words,
                             bool is_first) {
  P tile[rows][width];
  SF_UNROLL for (int i = 0; i < rows; ++i) {
    SF_UNROLL for (int j = 0; j < width; ++j) tile[i][j] = is_first ? P() : sums[i * pitch + j];
  }
  for (; words > 0; --words, left += term_stride * sizeof(Word), panel += pitch) {
    SF_UNROLL for (int i = 0; i < rows; ++i) {
      Word factor;
      __builtin_memcpy(&factor, left + i * row_stride, sizeof factor);
      SF_UNROLL for (int j = 0; j < width; ++j) tile[i][j] = add_terms(tile[i][j], factor, panel[j]);
    }
  }
  SF_UNROLL for (int i = 0; i < rows; ++i) {
    SF_UNROLL for (int j = 0; j < width; ++j) sums[i * pitch + j] = tile[i][j];
  }
}

//: multiply_rows
// In tiles of `height` rows, and what is left in lower ones.
template <int height, int width, int pitch, int term_stride, class Word, class P, class Right>
SF_INLINE void multiply_rows(P* sums, const char* left, i64 row_stride, const Right* panel, i64 rows,
                             i64 words, bool is_first) {
  for (; rows >= height; rows -= height, sums += height * pitch, left += height * row_stride) {
    for (int j = 0; j < pitch; j += width)
      multiply_tile<height, width, pitch, term_stride, Word>(sums + j, left, row_stride, panel + j, words,
                                                             is_first);
  }
  if constexpr (height > 1) {
    multiply_rows<(height > 4 ? 4 : height / 2), width, pitch, term_stride, Word>(
        sums, left, row_stride, panel, rows, words, is_first);
  }
}

//: multiply_panel
template <int vectors, int term_stride, int most_rows, class T, class Words>
SF_OUTLINE void multiply_panel(Vec<f32, 16>* sums, const T* left, i64 row_stride, const Words* panel,
                               i64 rows, i64 words, bool is_first) {
#if defined(__AVX512F__) || defined(__aarch64__)
  constexpr int kWidest = 4;  // there are 32 registers
#else
  constexpr int kWidest = 2;
#endif
  constexpr int kPitch = vectors * 64 / kRegisterBytes, kWidth = kPitch < kWidest ? kPitch : kWidest;
  constexpr int kHeight = kWidth < kWidest ? 8 : 6;
  multiply_rows<(kHeight < most_rows ? kHeight : most_rows), kWidth, kPitch, term_stride,
                Choose<kIsFloat<Words>, f32, u32>>(sums->part, reinterpret_cast<const char*>(left),
                                                   row_stride * sizeof(Element<T>), panel->part, rows, words,
                                                   is_first);
}

//: transpose_words
// The last words of a row, and nothing past its end.
template <class Word> SF_INLINE Vec<Word, 16> load_last_words(const char* from, i64 bytes) {
#if defined(__AVX512BW__)
  Register<Word, 16> words;
  asm("vmovdqu8 %1, %0%{%2%}%{z%}"
      : "=v"(words)
      : "m"(*reinterpret_cast<const char(*)[64]>(from)), "Yk"((1ULL << bytes) - 1));
  return {{words}};
#else
  Word words[16] = {};
  __builtin_memcpy(words, from, bytes);
  return load<16>(words);
#endif
}
// Lane i of `to[pitch * w]` becomes word w of row i. Lanes past the last row repeat it. The cache is asked
// for what lies `ahead` elements further on, since a processor does not follow so many rows by itself.
template <int pitch, class Words, class T>
SF_OUTLINE void transpose_words(Words* to, const T* from, i64 stride, i64 rows, i64 elements, i64 ahead) {
  using Word = Element<Words>;
  constexpr i64 kSize = sizeof(Element<T>);
  const auto take_square = [&](i64 byte, i64 last_row, auto load_row) __attribute__((always_inline)) {
    Words square[16];
    const char* row = reinterpret_cast<const char*>(from) + byte;
    SF_UNROLL for (int i = 0; i < 16; ++i) {
      square[i] = load_row(row);
      prefetch(row + ahead * kSize);
      row += i < last_row ? stride * kSize : 0;
    }
    transpose(square);
    SF_UNROLL for (int w = 0; w < 16; ++w) to[(byte / 4 + w) * pitch] = square[w];
  };
  const auto load_whole = [](const char* row) { return load<16>(reinterpret_cast<const Word*>(row)); };
  const i64 rest = elements * kSize % 64, whole = elements * kSize - rest;
  if (rows >= 16) {
    for (i64 byte = 0; byte < whole; byte += 64) take_square(byte, 15, load_whole);
  } else {
    for (i64 byte = 0; byte < whole; byte += 64) take_square(byte, rows - 1, load_whole);
  }
  if (rest > 0)
    take_square(whole, rows - 1, [&](const char* row) { return load_last_words<Word>(row, rest); });
}

//: pair_of
template <class V> SF_INLINE V pair_of(V first, V second) { return first | V(Unsigned<V>(second) << 16); }
