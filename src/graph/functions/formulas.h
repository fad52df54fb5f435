// Operators on values of one dtype, in which compositions are written.
//
// C++ leaves the order of a call's arguments open, and the order of nodes must not depend on the compiler. So
// at most one operand of each call here may add nodes: the others are variables or numbers.
#pragma once

#include "graph/primitives.h"

namespace surefuse::graph {

template <class A, class B>
concept Operands = requires(A a, B b) {
  binary(Op::Add, a, b);
};

template <class A, class B>
requires Operands<A, B> Value operator+(A a, B b) { return binary(Op::Add, a, b); }

template <class A, class B>
requires Operands<A, B> Value operator-(A a, B b) { return binary(Op::Sub, a, b); }

template <class A, class B>
requires Operands<A, B> Value operator*(A a, B b) { return binary(Op::Mul, a, b); }

template <class A, class B>
requires Operands<A, B> Value operator/(A a, B b) { return binary(Op::Div, a, b); }

template <class A, class B>
requires Operands<A, B> Value operator<(A a, B b) { return binary(Op::Less, a, b); }

inline Value operator-(Value x) { return unary(Op::Neg, x); }

inline Value where(Value condition, Value then, Value otherwise) {
  return elementwise(Op::Where, {condition, then, otherwise});
}

}  // namespace surefuse::graph
