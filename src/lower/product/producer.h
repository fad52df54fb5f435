// The warps that fill the ring with the operands' tiles.
#pragma once

#include <map>

#include "lower/product/tiling.h"

namespace surefuse::lower {

class Producer {
 public:
  /// Declares the tensor maps, so it must come before any index is computed.
  explicit Producer(Tiling& tiling);

  /// How many arrivals fill a slot.
  int arrivals() const;

  /// `warp` counts from the first producer.
  void run(const Expr& warp);

 private:
  using Operand = schedule::ProductOperand;

  /// What one instruction of the copy engine moves, and how many of them make this block's share of a tile.
  struct Boxes {
    int blocks = 1;  // that share the tile
    int outer = 0;
    int chunks = 0;
    bool takes_all_chunks = false;
    std::vector<TensorMap> maps;  // for each part
  };

  void declare_maps(const Operand& operand);
  void fill_ring();
  /// Of `count` steps that follow `before` others, those that are this team's.
  void for_own_steps(const Expr& before, const Expr& count, const std::function<void(const Expr&)>& body);
  void await_slot(const Step& step);
  void open_slot(const Step& step);
  void fetch(bool early, const Tile& tile, const Step& step);
  void close_slot(const Step& step);
  void in_one_thread(const std::function<void()>& body);
  void copy_boxes(const Operand& operand, int part, const Tile& tile, const Step& step);
  void copy_vectors(const Operand& operand, int part, const Tile& tile, const Step& step);

  Tiling& tiling_;
  const schedule::ProductParameters& parameters_;
  std::vector<const Operand*> operands_;
  bool has_maps_;
  bool has_threads_;
  std::map<int, Boxes> boxes_;  // by the operand's axis
  Expr team_;
  Expr warp_;  // within the team
};

}  // namespace surefuse::lower
