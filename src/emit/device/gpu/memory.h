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

//: Accesses
// A vector, and the accesses that move it.
template <class T, int N, int alignment> union Accesses {
  using One = Access<Register<T, N>, kAccessBytes<T, alignment>>;
  static constexpr int kCount = N * sizeof(T) / sizeof(One);
  Vec<T, N> vector;
  One access[kCount];
};

//: load
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load(const T* from) {
  if constexpr (N == 1) {
    return *from;
  } else if constexpr (kAccessBytes<T, alignment> < 4) {
    return generate<T, N>([&](int i) { return from[i]; });
  } else {
    using All = Accesses<T, N, alignment>;
    All both;
    SF_UNROLL for (int a = 0; a < All::kCount; ++a) both.access[a] = ((const typename All::One*)from)[a];
    return both.vector;
  }
}

//: load_if
template <int N, int alignment = N, bool is_awaited = false, class T>
SF_INLINE Vec<T, N> load_if(bool mask, const T* from) {
  if constexpr (N == 1) {
    return read_if<is_awaited>(mask, from);
  } else if constexpr (kAccessBytes<T, alignment> < 4) {
    return generate<T, N>([&](int i) { return read_if<is_awaited>(mask, from + i); });
  } else {
    using All = Accesses<T, N, alignment>;
    All both;
    SF_UNROLL for (int a = 0; a < All::kCount; ++a) {
      both.access[a] = read_if<is_awaited>(mask, (const typename All::One*)from + a);
    }
    return both.vector;
  }
}
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load_if(bool mask, T* from) {
  return mask ? load<N, alignment>(from) : Vec<T, N>();
}

//: load_awaited_if
// From global memory that nothing writes after `await_dependencies`.
template <int N, int alignment = N, class T> SF_INLINE Vec<T, N> load_awaited_if(bool mask, const T* from) {
  return load_if<N, alignment, true>(mask, from);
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
    using All = Accesses<T, N, alignment>;
    const All both = {v};
    SF_UNROLL for (int a = 0; a < All::kCount; ++a)((typename All::One*)to)[a] = both.access[a];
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

//: atomic_add
SF_INLINE void atomic_add(i32* at, i32 x) { atomicAdd(at, x); }
SF_INLINE void atomic_add(i64* at, i64 x) { atomicAdd((u64*)at, u64(x)); }

//: atomic_maximum
template <class T> SF_INLINE void atomic_maximum(T* at, T x) { atomicMax(at, x); }

//: atomic_minimum
template <class T> SF_INLINE void atomic_minimum(T* at, T x) { atomicMin(at, x); }

//: sync_block
SF_INLINE void sync_block() { __syncthreads(); }

//: shared_array
template <class T> SF_INLINE T* shared_array(int byte_offset) {
  extern __shared__ __align__(16) u8 shared_memory[];
  return reinterpret_cast<T*>(shared_memory + byte_offset);
}

//: gather
template <class T, class Offsets, class M = bool>
SF_INLINE auto gather(const T* from, Offsets offsets, M mask = true) {
  return generate<T, kLanes<Offsets>>(
      [&](int i) { return lane_of(mask, i) ? from[lane_of(offsets, i)] : T(); });
}

//: scatter
template <class T, class Offsets, class V, class M = bool>
SF_INLINE void scatter(T* to, Offsets offsets, V v, M mask = true) {
  SF_UNROLL for (int i = 0; i < kLanes<V>; ++i) {
    if (lane_of(mask, i)) to[lane_of(offsets, i)] = T(lane_of(v, i));
  }
}
