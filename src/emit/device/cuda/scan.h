// A long cumulative sum in one pass. Each block has a segment of a row, and looks back at the totals that the
// blocks before it have posted. CUDA starts blocks in order, so those are running or have ended.

//: scan_lanes
struct LanePrefix {
  f64 before;
  f64 total;
};
// Over each run of `lanes` threads of a warp.
template <int lanes> SF_INLINE LanePrefix scan_lanes(f64 own) {
  LanePrefix prefix = {0.0, own};
  SF_UNROLL for (int bit = 1; bit < lanes; bit *= 2) {
    const f64 other = shuffle(prefix.total, bit);
    if (threadIdx.x & bit) prefix.before += other;
    prefix.total += other;
  }
  return prefix;
}

//: post_total await_total
// A total is its own flag: its place has all bits set until it is posted, and no posted NaN has.
SF_INLINE void post_total(i64* at, f64 total) {
  const i64 bits = total == total ? reinterpret<i64>(total) : 0x7ff8000000000000;
  asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" : : "l"(at), "l"(bits) : "memory");
}
SF_INLINE f64 await_total(const i64* at) {
  for (;; __nanosleep(32)) {
    i64 bits;
    asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(bits) : "l"(at) : "memory");
    if (bits != -1) return reinterpret<f64>(bits);
  }
}

//: look_back
// Gives a warp the total of the earlier segments. Each segment has a line of `words` places, and word k is
// for the total of the 32^k segments that end with it. Which totals are added follows from the segment's
// number alone, and never from which are ready first, so the bits are the same on every run.
template <int words> SF_INLINE f64 look_back(i64* line, i64 segment, f64 own) {
  const i32 lane = threadIdx.x;
  f64 before = 0.0;
  bool ends_run = true;
  for (i32 level = 0, bits = 0;; ++level, bits += 5) {
    if (ends_run && lane == 0) post_total(line + level, before + own);
    const i64 run = segment >> bits;
    if (run == 0) return before;
    const i32 earlier_runs = run % 32;
    const i64 last_segment = ((run - earlier_runs + lane + 1) << bits) - 1;
    const f64 total =
        lane < earlier_runs ? await_total(line + (last_segment - segment) * words + level) : 0.0;
    before += scan_lanes<32>(total).total;
    ends_run = ends_run && earlier_runs == 31;
  }
}

//: scan_segment
// Replaces a segment's elements in shared memory with their running totals. Each thread has a `piece` of
// them, `pitch` apart. `totals` has a place for each warp, and one more.
template <int threads, int piece, int pitch, int words, class T>
SF_INLINE void scan_segment(T* elements, f64* totals, i64* line, i64 segment) {
  constexpr int kWarps = threads / 32, kVector = 16 / sizeof(T);
  T* const own = elements + threadIdx.x * pitch;
  const i32 warp = threadIdx.x / 32;

  f64 sum = 0.0;
  SF_UNROLL for (int i = 0; i < piece; i += kVector) {
    const Vec<T, kVector> vector = load<kVector>(own + i);
    f64 of_vector = 0.0;  // apart, to shorten the chain of additions
    SF_UNROLL for (int lane = 0; lane < kVector; ++lane) of_vector += vector.part[lane];
    sum += of_vector;
  }
  const LanePrefix in_warp = scan_lanes<32>(sum);
  if (threadIdx.x % 32 == 0) totals[warp] = in_warp.total;
  sync_block();

  const LanePrefix of_warps = scan_lanes<kWarps>(totals[threadIdx.x % kWarps]);
  // `shuffle` takes the bits in which two lanes differ.
  const i32 to_own_warp = warp ^ (threadIdx.x % kWarps);
  const f64 in_block = shuffle(of_warps.before, to_own_warp) + in_warp.before;
  if (warp == 0) {
    const f64 before = look_back<words>(line, segment, of_warps.total);
    if (threadIdx.x == 0) totals[kWarps] = before;
  }
  sync_block();

  sum = totals[kWarps] + in_block;
  SF_UNROLL for (int i = 0; i < piece; i += kVector) {
    Vec<T, kVector> vector = load<kVector>(own + i);
    SF_UNROLL for (int lane = 0; lane < kVector; ++lane) vector.part[lane] = T(sum += vector.part[lane]);
    store<kVector>(own + i, vector);
  }
}
