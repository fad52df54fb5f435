// Operations that take a vector one lane at a time. A mask is a bool or a vector of them.

//: lane_index
template <class T, int N> SF_INLINE Vec<T, N> lane_index() {
  return generate<T, N>([](int i) { return i; });
}

//: pick
// Elements of an array of vectors.
template <class T, class V, class Offsets> SF_INLINE auto pick(const V* vectors, Offsets offsets) {
  return generate<T, kLanes<Offsets>>([&](int i) {
    const u32 offset = u32(lane_of(offsets, i));
    return lane_of(vectors[offset / kLanes<V>], offset % kLanes<V>);
  });
}
