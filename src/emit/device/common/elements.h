// Operations that take a vector, or an array, one element at a time. A mask is a bool or a vector of them.

//: lane_index
template <class T, int N> SF_INLINE Vec<T, N> lane_index() {
  return generate<T, N>([](int i) { return i; });
}

//: Each instance_of
// A parameter of a kernel that does the work of several launches.
template <class T, int N> struct Each { T of[N]; };
// The last that starts at or before the block.
template <int N> SF_INLINE int instance_of(u32 block, const Each<i32, N>& first_blocks) {
  int found = 0;
  SF_UNROLL for (int step = N / 2; step > 0; step /= 2) found +=
      u32(first_blocks.of[found + step]) <= block ? step : 0;
  return found;
}

//: pick
// Elements of an array of vectors.
template <class T, class V, class Offsets> SF_INLINE auto pick(const V* vectors, Offsets offsets) {
  return generate<T, kLanes<Offsets>>([&](int i) {
    const u32 offset = u32(lane_of(offsets, i));
    return lane_of(vectors[offset / kLanes<V>], offset % kLanes<V>);
  });
}
