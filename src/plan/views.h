// The views that passes add around matrix products and attention.
#pragma once

#include <numeric>
#include <vector>

#include "plan/rewriter.h"

namespace surefuse::plan {

class Views {
 public:
  explicit Views(Rewriter& out) : out_(out) {}

  graph::ValueId reshaped(graph::ValueId x, graph::Shape shape) const {
    return shape == out_[x].shape ? x : out_.add(graph::Op::Reshape, out_[x].dtype, std::move(shape), {x});
  }

  /// With a new axis of extent 1, which has `after` axes after it.
  graph::ValueId unsqueezed(graph::ValueId x, int after) const {
    graph::Shape shape = out_[x].shape;
    shape.insert(shape.end() - after, 1);
    return reshaped(x, std::move(shape));
  }

  /// Swaps two neighbouring axes, which have `after` axes after them.
  graph::ValueId swapped(graph::ValueId x, int after = 0) const {
    graph::Node node{
        graph::Op::Permute, out_[x].dtype, out_[x].shape, {x}, std::vector<int>(out_[x].shape.size())};
    std::iota(node.axes.begin(), node.axes.end(), 0);
    std::swap(node.axes.end()[-after - 1], node.axes.end()[-after - 2]);
    std::swap(node.shape.end()[-after - 1], node.shape.end()[-after - 2]);
    return out_.add(std::move(node));
  }

  /// `count` positions of the axis that has `after` axes after it.
  graph::ValueId picked(graph::ValueId x, int after, const graph::Expr& first,
                        const graph::Expr& count = 1) const {
    const std::size_t rank = out_[x].shape.size();
    graph::Node node{graph::Op::Slice,
                     out_[x].dtype,
                     out_[x].shape,
                     {x},
                     {},
                     graph::Shape(rank),
                     std::vector<std::int64_t>(rank, 1)};
    node.shape.end()[-after - 1] = count;
    node.sizes.end()[-after - 1] = first;
    return out_.add(std::move(node));
  }

  graph::ValueId widened(graph::ValueId x) const {
    return out_[x].dtype == DType::F32 ? x : out_.add(graph::Op::Cast, DType::F32, out_[x].shape, {x});
  }

 private:
  Rewriter& out_;
};

}  // namespace surefuse::plan
