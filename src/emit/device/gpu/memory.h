// Consecutive elements in a GPU's memory, moved in the widest accesses that their alignment allows.
//
// A pointer to const is to global memory that nothing writes while the kernel runs.

//: Access kAccessBytes
template <class T, int alignment>
constexpr int kAccessBytes = alignment * sizeof(T) < 16 ? alignment * sizeof(T) : 16;
template <class P, int bytes> struct alignas(bytes) Access {
  static constexpr int kCount = bytes / sizeof(P);
  P part[kCount];
};

//: load_with
// `Reader` makes each access.
template <int N, int alignment, class T, class Reader>
SF_INLINE Vec<T, N> load_with(const T* from, Reader reader) {
  if constexpr (N == 1 || kAccessBytes<T, alignment> < 4) {
    return generate<T, N>([&](int i) { return reader.read(from + i); });
  } else {
    using A = Access<Register<T, N>, kAccessBytes<T, alignment>>;
    const A* first = reinterpret_cast<const A*>(from);
    const auto accesses =
        Repeat<A, N * sizeof(T) / sizeof(A)>::of([&](int a) { return reader.read(first + a); });
    return Vec<T, N>::of([&](int p) { return accesses.part[p / A::kCount].part[p % A::kCount]; });
  }
}

//: load
struct PlainReader {
  template <class A> SF_INLINE A read(const A* at) const { return *at; }
};
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load(const T* from) {
  return load_with<N, alignment>(from, PlainReader());
}

//: load_if
struct MaskedReader {
  i32 mask;  // hipRTC would keep a struct of one bool in memory
  template <class A> SF_INLINE A read(const A* at) const { return read_constant_if(mask, at); }
};
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load_if(bool mask, const T* from) {
  return load_with<N, alignment>(from, MaskedReader{mask});
}
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load_if(bool mask, T* from) {
  return mask ? load<N, alignment>(from) : Vec<T, N>();
}

//: load_masked
template <int N, int alignment = N, class T> SF_INLINE auto load_masked(Vec<bool, N> mask, T* from) {
  if (alignment > 1 && all(mask)) return load<N, alignment>(from);
  return generate<decltype(load<1>(from)), N>([&](int i) { return load_if<1>(mask.part[i], from + i); });
}

//: store
template <int N, int alignment = N, class T> SF_INLINE void store(T* to, Vec<T, N> v) {
  if constexpr (kAccessBytes<T, alignment> < 4) {
    SF_UNROLL for (int i = 0; i < N; ++i) to[i] = lane_of(v, i);
  } else {
    using A = Access<Register<T, N>, kAccessBytes<T, alignment>>;
    SF_UNROLL for (int a = 0; a < int(sizeof v / sizeof(A)); ++a) {
      A access;
      SF_UNROLL for (int p = 0; p < A::kCount; ++p) access.part[p] = v.part[a * A::kCount + p];
      reinterpret_cast<A*>(to)[a] = access;
    }
  }
}

//: store_masked
template <int N, int alignment = N, class T>
SF_INLINE void store_masked(Vec<bool, N> mask, T* to, Vec<T, N> v) {
  if (alignment > 1 && all(mask)) {
    store<N, alignment>(to, v);
  } else {
    SF_UNROLL for (int i = 0; i < N; ++i) {
      if (mask.part[i]) to[i] = lane_of(v, i);
    }
  }
}

//: sync_block
SF_INLINE void sync_block() { __syncthreads(); }

//: shared_array
template <class T> SF_INLINE T* shared_array(int byte_offset) {
  extern __shared__ __align__(16) u8 shared_memory[];
  return reinterpret_cast<T*>(shared_memory + byte_offset);
}
