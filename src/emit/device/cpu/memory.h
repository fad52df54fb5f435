// Consecutive elements in a CPU's memory. Alignment does not matter here.

//: load_register
template <class P, class T> SF_INLINE P load_register(const T* from) {
  P x;
  if constexpr (sizeof(T) < 4) x = extend<T, kLanes<P>>(from);
  else __builtin_memcpy(&x, from, sizeof x);
  return x;
}

//: store_register
template <class T, class P> SF_INLINE void store_register(T* to, P x) {
  if constexpr (sizeof(T) < 4) {
    const auto narrow = shorten<T>(x);
    __builtin_memcpy(to, &narrow, sizeof narrow);
  } else {
    __builtin_memcpy(to, &x, sizeof x);
  }
}

//: store_pair
// AVX2 narrows two registers at once, within each of their halves.
template <class T, class P> SF_INLINE void store_pair(T* to, P a, P b) {
#if defined(__AVX2__) && __has_builtin(__builtin_ia32_packusdw256)
  if constexpr (sizeof(P) == 32 && sizeof(T) < 4) {
    using Quads = Native<i64, 4>;
    const Quads mixed =
        Quads(T(-1) < 0 ? __builtin_ia32_packssdw256(a, b) : __builtin_ia32_packusdw256(a, b));
    const Quads ordered = shuffle<0, 2, 1, 3>(mixed, mixed);
    if constexpr (sizeof(T) == 2) return void(__builtin_memcpy(to, &ordered, sizeof ordered));
    const auto low = Native<i16, 8>(shuffle<0, 1>(ordered, ordered));
    const auto high = Native<i16, 8>(shuffle<2, 3>(ordered, ordered));
    const auto bytes =
        T(-1) < 0 ? __builtin_ia32_packsswb128(low, high) : __builtin_ia32_packuswb128(low, high);
    return void(__builtin_memcpy(to, &bytes, sizeof bytes));
  }
#endif
  store_register(to, a);
  store_register(to + kLanes<P>, b);
}

//: load
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load(const T* from) {
  using P = Register<T, N>;
  if constexpr (N == 1) return *from;
  else return Vec<T, N>::of([&](int p) { return load_register<P>(from + p * kLanes<P>); });
}

//: load_if
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load_if(bool mask, const T* from) {
  using P = Register<T, N>;
  if constexpr (N == 1) return mask ? *from : T();
  else return Vec<T, N>::of([&](int p) { return mask ? load_register<P>(from + p * kLanes<P>) : P(); });
}

//: load_strided
template <int N, class T> SF_INLINE Vec<T, N> load_strided(const T* from, i64 stride) {
  return generate<T, N>([&](int i) { return from[i * stride]; });
}

//: pick_strided
// Elements of an array of scalars or vectors.
template <int N, class V> SF_INLINE auto pick_strided(const V* vectors, i64 first, i64 stride) {
  return generate<Element<V>, N>([&](int i) {
    Element<V> lane;
    __builtin_memcpy(&lane, reinterpret_cast<const char*>(vectors) + (first + i * stride) * sizeof lane,
                     sizeof lane);
    return lane;
  });
}

//: pick_run
template <int N, class V> SF_INLINE auto pick_run(const V* vectors, i64 first) {
  if constexpr (N == 1) return pick_strided<1>(vectors, first, 1);
  else return load<N>(reinterpret_cast<const Element<V>*>(vectors) + first);
}

//: store
template <int N, int alignment = N, class T, class P, int... I>
SF_INLINE void store(T* to, Parts<P, I...> v) {
  if constexpr (sizeof...(I) == 1 || sizeof(T) >= 4) (store_register(to + I * kLanes<P>, v.part[I]), ...);
  else ((I % 2 == 0 ? store_pair(to + I * kLanes<P>, v.part[I], v.part[I | 1]) : void()), ...);
}

//: stream
// As `store`, but past the caches, which spares reading the line that it overwrites.
template <int N, int alignment = N, class T, class V> SF_INLINE void stream(T* to, V v) {
#if defined(__AVX__)
  constexpr int kBytes = N * sizeof(T) < kRegisterBytes ? N * sizeof(T) : kRegisterBytes;
  if (reinterpret_cast<u64>(to) % kBytes == 0) {
    using Piece = Native<f32, kBytes / 4>;
    Piece pieces[N * sizeof(T) / kBytes];
    store<N>(reinterpret_cast<T*>(pieces), v);
    Piece* next = reinterpret_cast<Piece*>(to);
    SF_UNROLL for (const Piece piece : pieces) asm volatile("vmovntps %1, %0" : "=m"(*next++) : "v"(piece));
    return;
  }
#endif
  store<N>(to, v);
}

//: finish_streams
// Other threads may see streamed stores later than those that follow them.
SF_INLINE void finish_streams() {
#if defined(__AVX__)
  asm volatile("sfence" ::: "memory");
#endif
}

//: kMasks load_lanes store_lanes
// The processor's own masked moves of one register, with a bit and a whole lane for each element.
#if defined(__AVX512BW__) && defined(__AVX512VL__)
template <class P, class T> constexpr bool kMasks = sizeof(P) >= 16;
#define SF_MOVE_LANES(bytes, halves, words, wide, ...)        \
  if constexpr (sizeof(T) == 1) asm(bytes __VA_ARGS__);       \
  else if constexpr (sizeof(T) == 2) asm(halves __VA_ARGS__); \
  else if constexpr (sizeof(T) == 4) asm(words __VA_ARGS__);  \
  else asm(wide __VA_ARGS__)
template <class P, class T> SF_INLINE P load_lanes(const T* from, u16 bits, Mask<P>) {
  P x;
  const auto& memory = *reinterpret_cast<const char(*)[kLanes<P> * sizeof(T)]>(from);
  if constexpr (T(-1) < 0) {
    SF_MOVE_LANES("vpmovsxbd", "vpmovsxwd", "vmovups", "vmovupd", " %1, %0%{%2%}%{z%}"
                  : "=v"(x)
                  : "m"(memory), "Yk"(bits));
  } else {
    SF_MOVE_LANES("vpmovzxbd", "vpmovzxwd", "vmovups", "vmovupd", " %1, %0%{%2%}%{z%}"
                  : "=v"(x)
                  : "m"(memory), "Yk"(bits));
  }
  return x;
}
template <class T, class P> SF_INLINE void store_lanes(T* to, P x, u16 bits, Mask<P>) {
  auto& memory = *reinterpret_cast<char(*)[kLanes<P> * sizeof(T)]>(to);
  SF_MOVE_LANES("vpmovdb", "vpmovdw", "vmovups", "vmovupd", " %1, %0%{%2%}"
                : "+m"(memory)
                : "v"(x), "Yk"(bits));
}
#elif defined(__AVX2__) && __has_builtin(__builtin_ia32_maskloadd256)
template <class P, class T> constexpr bool kMasks = sizeof(P) == 32 && sizeof(T) >= 4;
template <class P, class T> SF_INLINE P load_lanes(const T* from, u16, Mask<P> on) {
  return P(__builtin_ia32_maskloadd256(reinterpret_cast<const Native<i32, 8>*>(from), Native<i32, 8>(on)));
}
template <class T, class P> SF_INLINE void store_lanes(T* to, P x, u16, Mask<P> on) {
  __builtin_ia32_maskstored256(reinterpret_cast<Native<i32, 8>*>(to), Native<i32, 8>(on), Native<i32, 8>(x));
}
#else
template <class P, class T> constexpr bool kMasks = false;
template <class P, class T> P load_lanes(const T*, u16, Mask<P>);
template <class T, class P> void store_lanes(T*, P, u16, Mask<P>);
#endif

//: copy_lanes
template <class T> SF_OUTLINE void copy_lanes(T* to, const T* from, u64 bits) {
  for (; bits != 0; bits &= bits - 1) to[__builtin_ctzll(bits)] = from[__builtin_ctzll(bits)];
}

//: load_masked
template <int N, int alignment = N, class T>
SF_INLINE Vec<T, N> load_masked(Vec<bool, N> mask, const T* from) {
  using P = Register<T, N>;
  const u64 bits = lane_bits(mask);
  if constexpr (kMasks<P, T>) {
    const auto on = cast<Element<Mask<P>>>(mask);
    return Vec<T, N>::of(
        [&](int p) { return load_lanes<P>(from + p * kLanes<P>, bits >> p * kLanes<P>, on.part[p]); });
  } else {
    T some[N] = {};
    const bool is_whole = bits == ~0ULL >> (64 - N);
    if (!is_whole && bits != 0) copy_lanes(some, from, bits);
    return load<N>(is_whole ? from : some);
  }
}

//: store_masked
template <int N, int alignment = N, class T, class P, int... I>
SF_INLINE void store_masked(Vec<bool, N> mask, T* to, Parts<P, I...> v) {
  const u64 bits = lane_bits(mask);
  if constexpr (kMasks<P, T>) {
    const auto on = cast<Element<Mask<P>>>(mask);
    (store_lanes(to + I * kLanes<P>, v.part[I], bits >> I * kLanes<P>, on.part[I]), ...);
  } else {
    T every[N];
    store<N>(every, v);
    copy_lanes(to, every, bits);
  }
}

//: prefetch
SF_INLINE void prefetch(const void* at) { __builtin_prefetch(at, 0, 2); }

//: are_consecutive
template <class P, int... I> SF_INLINE bool are_consecutive(Parts<P, I...> offsets) {
  const P steps = build<P>([](int j) { return j; }) + offsets.part[0][0];
  return all(((offsets.part[I] == steps + I * kLanes<P>)&...));
}

//: Run run_through
// Consecutive elements, and the lanes whose offsets lie in them.
template <int N> struct Run {
  i64 start;
  Vec<bool, N> lanes;

  // Whether that one has all the other lanes, as where a vector goes on from one row into the next.
  SF_INLINE bool is_followed_by(const Run& next) const {
    const u64 own = lane_bits(lanes);
    return (own & (own + 1)) == 0 && (own | lane_bits(next.lanes)) == ~0ULL >> (64 - N);
  }
};
template <class P, int... I> SF_INLINE auto run_through(Parts<P, I...> offsets, int lane) {
  const Element<P> start = lane_of(offsets, lane) - lane;
  const P steps = build<P>([](int j) { return j; }) + start;
  return Run<kLanes<Parts<P, I...>>>{
      start, cast<bool>(Parts<Mask<P>, I...>{{(offsets.part[I] == steps + I * kLanes<P>)...}})};
}

//: gather_nearby
// Lanes that lie within two registers' length of each other are two masked loads and a permutation.
template <int bit, class V, int... J> SF_INLINE V partner_lanes(V x, Parts<int, J...>*) {
  return shuffle<(J ^ bit)...>(x, x);
}
template <int bit, class V> SF_INLINE void spread_extremes(V& least, V& most) {
  constexpr Repeat<int, kLanes<V>>* lanes = nullptr;
  const V other_least = partner_lanes<bit>(least, lanes), other_most = partner_lanes<bit>(most, lanes);
  least = least < other_least ? least : other_least;
  most = most > other_most ? most : other_most;
  if constexpr (bit > 1) spread_extremes<bit / 2>(least, most);
}
template <class T, class Offsets> SF_INLINE auto gather_nearby(const T* from, Offsets offsets) {
  constexpr int N = kLanes<Offsets>;
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  if constexpr (N == 16 && sizeof offsets == 64 && sizeof(T) <= 4) {
    using P = Register<T, N>;
    auto least = offsets.part[0], most = least;
    spread_extremes<N / 2>(least, most);
    if (const u32 span = u32(most[0]) - u32(least[0]); span < 2 * N) {
      const u32 bits = ~0U >> (2 * N - 1 - span);
      P x = load_lanes<P>(from + least[0], u16(bits), Mask<P>());
      const P further = load_lanes<P>(from + least[0] + (span < N ? 0 : N), u16(bits >> N), Mask<P>());
      asm("vpermt2ps %2, %1, %0" : "+v"(x) : "v"(offsets.part[0] - least), "v"(further));
      return Vec<T, N>{{x}};
    }
  }
#endif
  return generate<T, N>([&](int i) { return from[lane_of(offsets, i)]; });
}

//: gather
// A vector that runs over several axes mostly stays within one row.
template <class T, class Offsets> SF_INLINE auto gather(const T* from, Offsets offsets) {
  if (are_consecutive(offsets)) return load<kLanes<Offsets>>(from + lane_of(offsets, 0));
  constexpr int N = kLanes<Offsets>;
  if constexpr (kMasks<Register<T, N>, T>) {
    const Run<N> a = run_through(offsets, 0), b = run_through(offsets, N - 1);
    if (a.is_followed_by(b))
      return where(a.lanes, load_masked<N>(a.lanes, from + a.start), load_masked<N>(b.lanes, from + b.start));
  }
  return gather_nearby(from, offsets);
}
template <class T, class Offsets> SF_INLINE auto gather(const T* from, Offsets offsets, bool mask) {
  return mask ? gather(from, offsets) : splat<kLanes<Offsets>>(T());
}
// A lane that is masked off repeats one that is not, which spares a branch for each.
template <class T, class Offsets, class M> SF_INLINE auto gather(const T* from, Offsets offsets, M mask) {
  const u64 bits = lane_bits(mask);
  if (bits == 0) return splat<kLanes<Offsets>>(T());
  const auto spare = lane_of(offsets, __builtin_ctzll(bits));
  return where(mask, gather_nearby(from, where(mask, offsets, spare)), Lane<T>());
}

//: Pattern
// Where the lanes of register `p` lie, of `K` lanes each. A few loads of `kPiece` elements cover them, and
// nothing beyond them: the last load ends where they do.
template <int K, int p, int... offsets> struct Pattern {
  static constexpr int kAll[] = {offsets...};
  static constexpr int at(int j) { return kAll[p * K + j]; }
  static constexpr int end(int sign) {
    int furthest = at(0);
    for (int j = 1; j < K; ++j) furthest = sign * at(j) > sign * furthest ? at(j) : furthest;
    return furthest;
  }
  static constexpr int kFirst = end(-1), kSpan = end(1) + 1 - kFirst;
  static constexpr int kPiece = kSpan >= K ? K : K / 2, kPieces = (kSpan + kPiece - 1) / kPiece;
  // More pieces would be no faster than a load for each lane.
  static constexpr bool kIsCovered = kPiece >= 4 && kSpan >= kPiece && 2 * kPieces <= K;
  static constexpr int start(int piece) {
    return kFirst + (piece + 1 < kPieces ? piece * kPiece : kSpan - kPiece);
  }
  // Where lane `j` comes from, in the shuffle that adds `piece` to those before it.
  static constexpr int place(int piece, int j) {
    const int own = (at(j) - kFirst) / kPiece;
    return own == piece ? kPiece + at(j) - start(own) : piece > 1 ? j : own == 0 ? at(j) - kFirst : 0;
  }
};

//: load_pattern
template <class P, class T> SF_OUTLINE P load_some(const T* from, const int* offsets, u64 bits) {
  return build<P>([&](int j) { return Lane<T>(bits >> j & 1 ? from[offsets[j]] : T()); });
}
template <class Where, int piece, class V, class T, int... J>
SF_INLINE auto load_pieces(V before, const T* from, Parts<int, J...>* lanes) {
  const auto merged =
      shuffle<Where::place(piece, J)...>(before, load_register<V>(from + Where::start(piece)));
  if constexpr (piece + 1 < Where::kPieces) return load_pieces<Where, piece + 1>(merged, from, lanes);
  else return merged;
}
template <class P, class Where, class T, int... J>
SF_INLINE P load_part(const T* from, const int* offsets, u64 bits, Parts<int, J...>* lanes) {
  constexpr u64 kEvery = (1 << sizeof...(J)) - 1;
  if (__builtin_expect((bits & kEvery) != kEvery, 0))
    return (bits & kEvery) == 0 ? P() : load_some<P>(from, offsets, bits);
  if constexpr (Where::kIsCovered) {
    using Piece = Native<Lane<T>, Where::kPiece>;
    return load_pieces<Where, 1>(load_register<Piece>(from + Where::kFirst), from, lanes);
  } else {
    return build<P>([&](int j) { return Lane<T>(from[Where::at(j)]); });
  }
}
template <int... offsets, class T, class P, int... I>
SF_INLINE Parts<P, I...> load_parts(u64 bits, const T* from, Parts<P, I...>*) {
  constexpr int K = kLanes<P>;
  return {{load_part<P, Pattern<K, I, offsets...>>(from, Pattern<K, 0, offsets...>::kAll + I * K,
                                                   bits >> I * K, (Repeat<int, K>*)nullptr)...}};
}
// Lane i is `from[offsets[i]]`. The mask is a bool, or a vector of them.
template <int... offsets, class M, class T> SF_INLINE auto load_pattern(M mask, const T* from) {
  u64 bits;
  if constexpr (kSame<M, bool>) bits = -u64(mask);
  else bits = lane_bits(mask);
  return load_parts<offsets...>(bits, from, (Vec<T, sizeof...(offsets)>*)nullptr);
}

//: reversed
template <class P, int... J> SF_INLINE P reversed(P x, Parts<int, J...>*) {
  return shuffle<(kLanes<P> - 1 - J)...>(x, x);
}
template <class P, int... I> SF_INLINE Parts<P, I...> reversed(Parts<P, I...> v) {
  return {{reversed(v.part[sizeof...(I) - 1 - I], (Repeat<int, kLanes<P>>*)nullptr)...}};
}

//: scatter
template <class T, class Offsets, class V, class M = bool>
SF_INLINE void scatter(T* to, Offsets offsets, V v, M mask = true) {
  constexpr int N = kLanes<V>;
  if (kSame<M, bool> && are_consecutive(offsets)) return store<N>(to + lane_of(offsets, 0), v);
  if (are_consecutive(reversed(offsets))) {
    T* const first = to + lane_of(offsets, N - 1);
    if constexpr (kSame<M, bool>) return store<N>(first, reversed(v));
    else return store_masked<N>(reversed(mask), first, reversed(v));
  }
  if constexpr (kSame<M, bool> && kMasks<Register<T, N>, T>) {
    const Run<N> a = run_through(offsets, 0), b = run_through(offsets, N - 1);
    if (a.is_followed_by(b)) {
      store_masked<N>(a.lanes, to + a.start, v);
      return store_masked<N>(b.lanes, to + b.start, v);
    }
  }
  for (int i = 0; i < N; ++i) {
    if (lane_of(mask, i)) to[lane_of(offsets, i)] = T(lane_of(v, i));
  }
}
