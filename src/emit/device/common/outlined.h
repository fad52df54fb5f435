// The longest functions, as calls. A kernel that has many takes these, or it would take minutes to compile.

//: outlined_sin
template <class V> SF_OUTLINE V outlined_sin(V x) { return sin(x); }
//: outlined_cos
template <class V> SF_OUTLINE V outlined_cos(V x) { return cos(x); }
//: outlined_tan
template <class V> SF_OUTLINE V outlined_tan(V x) { return tan(x); }
//: outlined_pow
template <class V> SF_OUTLINE V outlined_pow(V x, V y) { return pow(x, y); }
