// The operations that need a built-in of AMD's GPUs. fp8 takes the common code, since the formats that
// gfx942 converts in hardware have other biases and no negative zero.

//: exchange
// The instruction takes the lane's number times four, modulo the wave.
SF_INLINE u32 exchange(u32 word, i32 bits) {
  return __builtin_amdgcn_ds_bpermute((threadIdx.x ^ bits) << 2, word);
}

//: trap
SF_INLINE void trap(const char* /*fault*/) { __builtin_trap(); }

//: read_if
template <bool is_awaited, class A> SF_INLINE A read_if(bool mask, const A* at) {
  A x = {};
  if (mask) x = *at;
  return x;
}

//: decode_f16
SF_INLINE f32 decode_f16(i32 code) { return f32(reinterpret<_Float16>(u16(code))); }
SF_UNARY(decode_f16)

//: opaque
// Its operand, of which the compiler then knows nothing.
SF_INLINE f32 opaque(f32 x) {
#ifdef __AMDGCN__
  asm("" : "+v"(x));
#endif
  return x;
}

//: encode_f16
SF_INLINE i32 encode_f16(f32 x) {
  x = opaque(x);  // or the compiler merges the conversion with the product before it
  return x == x ? reinterpret<u16>(_Float16(x)) : 0x7fff;
}
SF_UNARY(encode_f16)

//: normal_reciprocal
SF_INLINE f32 normal_reciprocal(f32 x) { return __builtin_amdgcn_rcpf(x); }
//: normal_rsqrt
SF_INLINE f32 normal_rsqrt(f32 x) { return __builtin_amdgcn_rsqf(x); }
//: normal_exp2
SF_INLINE f32 normal_exp2(f32 x) { return __builtin_amdgcn_exp2f(x); }
//: rough_log2
SF_INLINE f32 rough_log2(f32 x) { return ::log2f(x); }
//: fast_rsqrt
SF_INLINE f32 fast_rsqrt(f32 x) { return ::rsqrtf(x); }
//: fast_exp2
SF_INLINE f32 fast_exp2(f32 x) { return ::exp2f(x); }
