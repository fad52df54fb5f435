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

//: copy_masked
// Copies the elements of one register whose lanes are on.
template <class T, class M> SF_OUTLINE void copy_masked(T* to, const T* from, M mask) {
  for (int i = 0; i < kLanes<M>; ++i) {
    if (mask[i]) to[i] = from[i];
  }
}

//: load_tail
template <class P, class T> SF_INLINE P load_tail(const T* from, Mask<P> mask) {
#if defined(__AVX2__)
  if constexpr (sizeof(P) == 32 && sizeof(T) >= 4) {
    using Words = Native<i32, 8>;
    return P(__builtin_ia32_maskloadd256(reinterpret_cast<const Words*>(from), Words(mask)));
  }
#endif
  T some[kLanes<P>] = {};
  copy_masked(some, from, mask);
  return load_register<P>(some);
}

//: store_tail
template <class T, class P> SF_INLINE void store_tail(T* to, P x, Mask<P> mask) {
#if defined(__AVX2__)
  if constexpr (sizeof(P) == 32 && sizeof(T) >= 4) {
    using Words = Native<i32, 8>;
    return __builtin_ia32_maskstored256(reinterpret_cast<Words*>(to), Words(mask), Words(x));
  }
#endif
  T every[kLanes<P>];
  store_register(every, x);
  copy_masked(to, every, mask);
}

//: load
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load(const T* from) {
  using P = Register<T, N>;
  if constexpr (N == 1) return *from;
  else return Vec<T, N>::of([&](int p) { return load_register<P>(from + p * kLanes<P>); });
}

//: load_if
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load_if(bool mask, const T* from) {
  return mask ? load<N>(from) : Vec<T, N>();
}

//: load_masked
template <int N, int alignment = N, class T>
SF_INLINE Vec<T, N> load_masked(Vec<bool, N> mask, const T* from) {
  using P = Register<T, N>;
  if (__builtin_expect(all(mask), 1)) return load<N>(from);
  const auto on = cast<Element<Mask<P>>>(mask);
  return Vec<T, N>::of([&](int p) { return load_tail<P>(from + p * kLanes<P>, on.part[p]); });
}

//: store
template <int N, int alignment = N, class T, class P, int... I>
SF_INLINE void store(T* to, Parts<P, I...> v) {
  (store_register(to + I * kLanes<P>, v.part[I]), ...);
}

//: store_masked
template <int N, int alignment = N, class T, class P, int... I>
SF_INLINE void store_masked(Vec<bool, N> mask, T* to, Parts<P, I...> v) {
  if (__builtin_expect(all(mask), 1)) return store<N>(to, v);
  const auto on = cast<Element<Mask<P>>>(mask);
  (store_tail(to + I * kLanes<P>, v.part[I], on.part[I]), ...);
}

//: prefetch
SF_INLINE void prefetch(const void* at) { __builtin_prefetch(at, 0, 2); }
