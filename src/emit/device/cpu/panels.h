// A CPU's tile statements. A panel has a row of 16-lane vectors for each word of depth, and a word is an f32
// or a pair of bf16. Lanes are different results, so neither a register's width nor a tile changes a bit.

//: pair_of
// The word that holds two bf16 values.
template <class V> SF_INLINE V pair_of(V first, V second) {
  return reinterpret<V>(reinterpret<Unsigned<V>>(first) >> 16 | reinterpret<Unsigned<V>>(second));
}

//: add_pairs
// The instruction adds a pair's second term first.
template <class P, class Left, class Right> SF_INLINE P add_pairs(P sums, Left left, Right right) {
#if defined(__AVX512BF16__)
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(broadcast<P>(right)), "v"(broadcast<P>(left)));
  return sums;
#else
  const auto a = Unsigned<P>(broadcast<P>(left)), b = Unsigned<P>(broadcast<P>(right));
  return fma(P(a << 16), P(b << 16), fma(P(a & 0xffff0000), P(b & 0xffff0000), sums));
#endif
}

//: add_word
template <bool is_pair, class P> SF_INLINE P add_word(P sums, const char* left, P right) {
  f32 factor;
  __builtin_memcpy(&factor, left, sizeof factor);
  if constexpr (is_pair) return add_pairs(sums, factor, right);
  else return fma(right, factor, sums);
}

//: multiply_tile
// `rows` by `width` registers of sums. A row of the panel, and of the sums, has `pitch` registers.
template <int rows, int width, int pitch, int word_stride, bool has_pairs, class P>
SF_INLINE void multiply_tile(P* sums, const char* left, i64 row_stride, const P* panel, i64 words,
                             bool is_first) {
  P tile[rows][width];
  SF_UNROLL for (int i = 0; i < rows; ++i) {
    SF_UNROLL for (int j = 0; j < width; ++j) tile[i][j] = is_first ? P() : sums[i * pitch + j];
  }
  for (; words > 0; --words, left += word_stride * sizeof(f32), panel += pitch) {
    SF_UNROLL for (int i = 0; i < rows; ++i) {
      SF_UNROLL for (int j = 0; j < width; ++j) tile[i][j] =
          add_word<has_pairs>(tile[i][j], left + i * row_stride, panel[j]);
    }
  }
  SF_UNROLL for (int i = 0; i < rows; ++i) {
    SF_UNROLL for (int j = 0; j < width; ++j) sums[i * pitch + j] = tile[i][j];
  }
}

//: multiply_rows
// In tiles of `height` rows, and what is left in lower ones.
template <int height, int width, int pitch, int word_stride, bool has_pairs, class P>
SF_INLINE void multiply_rows(P* sums, const char* left, i64 row_stride, const P* panel, i64 rows, i64 words,
                             bool is_first) {
  for (; rows >= height; rows -= height, sums += height * pitch, left += height * row_stride) {
    for (int j = 0; j < pitch; j += width)
      multiply_tile<height, width, pitch, word_stride, has_pairs>(sums + j, left, row_stride, panel + j,
                                                                  words, is_first);
  }
  if constexpr (height > 1) {
    multiply_rows<(height > 4 ? 4 : height / 2), width, pitch, word_stride, has_pairs>(
        sums, left, row_stride, panel, rows, words, is_first);
  }
}

//: multiply_panel
template <int vectors, int word_stride, int most_rows, class T>
SF_OUTLINE void multiply_panel(Vec<f32, 16>* sums, const T* left, i64 row_stride, const Vec<f32, 16>* panel,
                               i64 rows, i64 words, bool is_first) {
#if defined(__AVX512F__) || defined(__aarch64__)
  constexpr int kWidest = 4;  // there are 32 registers
#else
  constexpr int kWidest = 2;
#endif
  constexpr int kPitch = vectors * 64 / kRegisterBytes, kWidth = kPitch < kWidest ? kPitch : kWidest;
  constexpr int kHeight = kWidth < kWidest ? 8 : 6;
  multiply_rows<(kHeight < most_rows ? kHeight : most_rows), kWidth, kPitch, word_stride,
                sizeof(Element<T>) == 2>(sums->part, reinterpret_cast<const char*>(left),
                                         row_stride * sizeof(Element<T>), panel->part, rows, words, is_first);
}

//: load_last_words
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

//: for_each_square
// Takes 16 rows, 16 words at a time. `take(square, first word, words)` gets a square whose lanes are the
// rows. Lanes past the last row repeat it. The cache is asked for what lies `ahead(byte)` bytes further on,
// since a processor does not follow so many rows by itself.
template <class Word, int cache_level, class Ahead, class Take>
SF_INLINE void for_each_square(const char* from, i64 stride, i64 rows, i64 bytes, Ahead ahead, Take take) {
  const auto take_square = [&](i64 byte, i64 last_row, i64 words, auto load_row)
      __attribute__((always_inline)) {
    Vec<Word, 16> square[16];
    const char* row = from + byte;
    const i64 distance = ahead(byte);
    SF_UNROLL for (int i = 0; i < 16; ++i) {
      square[i] = load_row(row);
      __builtin_prefetch(row + distance, 0, 4 - cache_level);
      row += i < last_row ? stride : 0;
      asm("" : "+r"(row));  // or GCC would keep 32 addresses, on the stack
    }
    transpose(square);
    take(square, byte / 4, words);
  };
  const auto load_whole = [](const char* row) { return load<16>(reinterpret_cast<const Word*>(row)); };
  i64 byte = 0;
  for (; rows >= 16 && byte + 64 <= bytes; byte += 64) take_square(byte, 15, 16, load_whole);
  for (; byte < bytes; byte += 64) {
    const i64 rest = bytes - byte < 64 ? bytes - byte : 64;
    take_square(byte, rows - 1, (rest + 3) / 4, [&](const char* row) {
      return rest < 64 ? load_last_words<Word>(row, rest) : load_whole(row);
    });
  }
}

//: transpose_words
// Lane i of `to[pitch * w]` becomes word w of row i.
template <int pitch, class Words, class T>
SF_OUTLINE void transpose_words(Words* to, const T* from, i64 stride, i64 rows, i64 elements, i64 ahead) {
  constexpr i64 kSize = sizeof(Element<T>);
  for_each_square<Element<Words>, 2>(
      reinterpret_cast<const char*>(from), stride * kSize, rows, elements * kSize,
      [&](i64) { return ahead * kSize; },
      [&](const Words* square, i64 first, i64) __attribute__((always_inline)) {
        SF_UNROLL for (int w = 0; w < 16; ++w) to[(first + w) * pitch] = square[w];
      });
}

//: multiply_row
// The products of one row with 16 whole rows of weights, which pass through registers only.
template <int ahead, class T> SF_OUTLINE void multiply_row(Vec<f32, 16>* sums, const T* left, const T* from,
                                                           i64 stride, i64 rows, i64 elements) {
  using Words = Vec<f32, 16>;
  constexpr i64 kSize = sizeof(T);
  const i64 bytes = elements * kSize, distance = ahead < bytes ? ahead : bytes;
  Words sum = {};
  for_each_square<f32, 1>(
      reinterpret_cast<const char*>(from), stride * kSize, rows, bytes,
      // Near a row's end, what comes next is the start of the row 16 further on.
      [&](i64 byte) { return byte + distance < bytes ? distance : distance - bytes + 16 * stride * kSize; },
      [&](const Words* square, i64 first, i64 words) __attribute__((always_inline)) {
        const char* factors = reinterpret_cast<const char*>(left) + 4 * first;
        SF_UNROLL for (int w = 0; w < 16; ++w) {
          if (w < words)
            sum = Words::of(
                [&](int p) { return add_word<kSize == 2>(sum.part[p], factors + 4 * w, square[w].part[p]); });
        }
      });
  *sums = sum;
}
