// Folds states that lie side by side: in the blocks of a cluster, in threads, and in the lanes of a vector.
// Everyone who took part ends with the result.
#pragma once

#include <vector>

#include "lower/reducer.h"

namespace surefuse::lower {

struct Fold {
  struct Threads {
    Field field;
    std::int64_t count = 0;  // the values of the field that hold a state

    bool operator==(const Threads&) const = default;
  };

  // From the most significant to the least, which is the order of folding by halving.
  std::vector<Threads> threads;
  bool cluster = false;
  bool vector = false;

  int kept_bits = 0;           // of a thread's number: they tell separate folds apart
  bool ordered = false;        // otherwise the cheapest order is taken
  bool cluster_first = false;  // a target without clusters can match that, whatever the threads do

  bool operator==(const Fold&) const = default;
};

State fold_states(Context& context, const Reducer& reducer, const Fold& fold, State state);

}  // namespace surefuse::lower
