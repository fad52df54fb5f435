// The types that every dialect shares. src/emit/helpers.h says how these files are cut into pieces.

//: i8
using i8 = signed char;
//: u8
using u8 = unsigned char;
//: i16
using i16 = short;
//: u16
using u16 = unsigned short;
//: i32
using i32 = int;
//: u32
using u32 = unsigned;
//: i64
using i64 = long long;
//: u64
using u64 = unsigned long long;
//: f32
using f32 = float;
//: f64
using f64 = double;
//: f16
using f16 = unsigned short;  // its bits
//: bf16
using bf16 = unsigned short;  // its bits
//: f8e4m3
using f8e4m3 = unsigned char;  // its bits
//: f8e5m2
using f8e5m2 = unsigned char;  // its bits

//: Choose
template <bool first, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool first, class A, class B> using Choose = typename Choice<first, A, B>::Type;

//: kSame
template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;

//: Parts Repeat
// A vector, as the registers that hold it. `I` counts them, so that an operation on all is a pack expansion.
// Compile time goes with the number of functions and lambdas instantiated, so common operations use few.
template <class P, int... I> struct Parts {
  P part[sizeof...(I)];
  template <class F> static SF_INLINE Parts of(F f) { return {{f(I)...}}; }
  static SF_INLINE Parts filled(P x) { return {{(void(I), x)...}}; }
  static SF_INLINE Parts copied(const P* from) { return {{from[I]...}}; }
  SF_ASSIGNMENT
};
template <class P, int N, int... I> struct Counted : Counted<P, N - 1, N - 1, I...> {};
template <class P, int... I> struct Counted<P, 0, I...> { using Type = Parts<P, I...>; };
template <class P, int N> using Repeat = typename Counted<P, N>::Type;

//: Element kLanes
template <class P, int... I> struct Shape<Parts<P, I...>> {
  using Type = typename Shape<P>::Type;
  static constexpr int kCount = Shape<P>::kCount * int(sizeof...(I));
};
template <class V> using Element = typename Shape<V>::Type;
template <class V> constexpr int kLanes = Shape<V>::kCount;

//: kIsFloat
template <class V> constexpr bool kIsFloat = kSame<Element<V>, float> || kSame<Element<V>, double>;

//: kIsWide
template <class V> constexpr bool kIsWide = sizeof(Element<V>) == 8;

//: Signed
template <class V> using Signed = Like<Choose<kIsWide<V>, i64, i32>, V>;

//: Unsigned
template <class V> using Unsigned = Like<Choose<kIsWide<V>, u64, u32>, V>;

//: bits_of
template <class V> SF_INLINE Signed<V> bits_of(V x) { return reinterpret<Signed<V>>(x); }

//: infinity
template <class T> SF_INLINE T infinity() { return T(reinterpret<f32>(0x7f800000)); }

//: SF_UNARY
// Extends a function of one register to vectors.
#define SF_UNARY(name)                                                                             \
  template <class P, int... I> SF_INLINE Parts<decltype(name(P())), I...> name(Parts<P, I...> a) { \
    return {{name(a.part[I])...}};                                                                 \
  }

//: SF_PREFIX
#define SF_PREFIX(op)                                                                   \
  template <class P, int... I> SF_INLINE Parts<P, I...> operator op(Parts<P, I...> a) { \
    return {{P(op a.part[I])...}};                                                      \
  }

//: SF_LANEWISE
// Defines `name` as `finish` of the parts `each(a ... b)`, of type `R`. Either operand may be a scalar.
#define SF_LANEWISE(name, finish, R, each, ...)                                           \
  template <class P, int... I> SF_INLINE auto name(Parts<P, I...> a, Parts<P, I...> b) {  \
    return finish(Parts<R, I...>{{each(a.part[I] __VA_ARGS__ b.part[I])...}});            \
  }                                                                                       \
  template <class P, int... I> SF_INLINE auto name(Parts<P, I...> a, Element<P> scalar) { \
    const P b = broadcast<P>(scalar);                                                     \
    return finish(Parts<R, I...>{{each(a.part[I] __VA_ARGS__ b)...}});                    \
  }                                                                                       \
  template <class P, int... I> SF_INLINE auto name(Element<P> scalar, Parts<P, I...> b) { \
    const P a = broadcast<P>(scalar);                                                     \
    return finish(Parts<R, I...>{{each(a __VA_ARGS__ b.part[I])...}});                    \
  }

//: SF_BINARY
#define SF_BINARY(name, function) SF_LANEWISE(name, , P, function, , )
//: SF_INFIX
#define SF_INFIX(op) SF_LANEWISE(operator op, , P, P, op)
//: SF_COMPARISON
#define SF_COMPARISON(op) SF_LANEWISE(operator op, cast<bool>, Mask<P>, Mask<P>, op)

//: part_of
template <class P, class T> SF_INLINE P part_of(T scalar, int) { return broadcast<P>(scalar); }
template <class P, int... I> SF_INLINE P part_of(const Parts<P, I...>& v, int p) { return v.part[p]; }

//: SF_TERNARY
#define SF_TERNARY(name)                                                                                     \
  template <class P, int... I, class B, class C> SF_INLINE Parts<P, I...> name(Parts<P, I...> a, B b, C c) { \
    if constexpr (kSame<B, C> && sizeof(B) == sizeof a) return {{name(a.part[I], b.part[I], c.part[I])...}}; \
    else return {{name(a.part[I], part_of<P>(b, I), part_of<P>(c, I))...}};                                  \
  }
