#include "lower/fold.h"

#include <algorithm>
#include <array>
#include <bit>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;

// Reading this many states costs each thread less than sharing them out and shuffling does.
constexpr std::int64_t kMostStatesReadByAll = 4;
// More would take registers that the loop before the fold does not need.
constexpr std::int64_t kMostNumbersReadAtOnce = 32;

class Folder {
 public:
  Folder(Context& context, const Reducer& reducer, const Fold& fold, State state)
      : context_(context),
        builder_(context.builder),
        indexer_(context.indexer),
        reducer_(reducer),
        fold_(fold),
        state_(std::move(state)) {
    for (const Fold::Threads& threads : fold.threads) unfolded_ |= threads.field.mask();
  }

  State run() {
    if (!fold_.ordered) {
      fold_vector();
      fold_in_pairs(wave_bits());
    }
    if (is_too_large_to_gather()) fold_in_pairs(unfolded_);
    fold_across_waves();
    fold_in_pairs(wave_bits());
    fold_vector();
    if (borrowed_bytes_ > 0) add_barrier();
    return std::move(state_);
  }

 private:
  template <class Change>
  static State changed(State state, Change change) {
    std::transform(state.begin(), state.end(), state.begin(), change);
    return state;
  }

  int wave_bits() const { return context_.target.wave_size - 1; }
  bool has_lanes_to_fold() const {
    return fold_.vector &&
           std::any_of(state_.begin(), state_.end(), [&](Value part) { return builder_.lanes_of(part) > 1; });
  }

  /// Both at once: compilers evaluate a call's arguments in different orders, which the code would show.
  std::array<State, 2> both_halves() const {
    const auto half = [&](int which) {
      return changed(state_, [&](Value part) { return builder_.half(part, which); });
    };
    return {half(0), half(1)};
  }

  State select(Value mask, const State& then, State otherwise) const {
    for (std::size_t i = 0; i < then.size(); ++i) otherwise[i] = builder_.where(mask, then[i], otherwise[i]);
    return otherwise;
  }

  /// Between waves, the states pass through shared memory. Later steps send no more than the first.
  State from_other_wave(const State& sent, int bit) {
    const Expr thread = context_.thread_bits(~0);
    State received;
    for (std::size_t part = 0; part < sent.size(); ++part) {
      const ir::Type type = builder_.type_of(sent[part]);
      if (part == pair_buffers_.size())
        pair_buffers_.push_back(add_buffer(type.dtype, context_.mapping.threads * type.lanes));
      context_.store(pair_buffers_[part], address(thread, type, kNone), sent[part]);
    }
    for (std::size_t part = 0; part < sent.size(); ++part) {
      const Expr partner = thread + bit * (1 - 2 * context_.thread_bits(bit));
      received.push_back(load(pair_buffers_[part], builder_.type_of(sent[part]), partner, kNone));
    }
    return received;
  }

  State from_partner(const State& sent, int bit) {
    if (bit > wave_bits()) return from_other_wave(sent, bit);
    const Value distance = builder_.integer(DType::I32, bit);
    return changed(sent, [&](Value part) {
      return builder_.effect({Opcode::Shuffle, builder_.type_of(part), {part, distance}});
    });
  }

  static std::vector<int> highest_first(int mask) {
    std::vector<int> bits;
    for (auto rest = static_cast<unsigned>(mask); rest != 0; rest -= bits.back())
      bits.push_back(static_cast<int>(std::bit_floor(rest)));
    return bits;
  }

  void fold_vector() {
    while (has_lanes_to_fold()) {
      const auto [lower, upper] = both_halves();
      state_ = reducer_.merge(lower, upper);
    }
  }

  void fold_bits(const std::vector<int>& bits) {
    for (const int bit : bits) state_ = reducer_.merge(state_, from_partner(state_, bit));
  }

  /// Two partners each take one half of their vectors. That halves what is exchanged at every step, and
  /// leaves the bit to stand for the vector's halves, whose turn comes after the threads'.
  void fold_in_pairs(int mask) {
    int halves = 0;
    for (const int bit : highest_first(unfolded_ & mask)) {
      if (!has_lanes_to_fold()) {
        fold_bits({bit});
        continue;
      }
      const Value takes_lower = indexer_.mask({-context_.thread_bits(bit)});
      const auto [lower, upper] = both_halves();
      const State sent = select(takes_lower, upper, lower);
      const State kept = select(takes_lower, lower, upper);
      state_ = reducer_.merge(kept, from_partner(sent, bit));
      halves |= bit;
    }
    unfolded_ = (unfolded_ & ~mask) | halves;
    if (halves > wave_bits()) return;
    fold_bits(highest_first(halves));
    unfolded_ &= ~halves;
  }

  /// Whether the waves had better fold in pairs than each read the states of all, and can.
  bool is_too_large_to_gather() const {
    const int wave_mask = unfolded_ & ~wave_bits();
    if (wave_mask == 0 || fold_.cluster || exists(values_of(wave_mask) - 1, wave_mask).constant() < 0)
      return false;
    if (context_.mapping.threads % (2 * highest_first(wave_mask).front()) != 0) return false;
    std::int64_t numbers = 0;
    for (const Value part : state_) numbers += builder_.lanes_of(part);
    return numbers * values_of(wave_mask) / values_of(helpers(values_of(wave_mask))) > kMostNumbersReadAtOnce;
  }

  /// Threads of a wave that would all do the same share out the reading. Returns the bits that tell them
  /// apart.
  int helpers(std::int64_t entries) const {
    int mask = entries > kMostStatesReadByAll ? wave_bits() & ~own_mask() : 0;
    while (values_of(mask) > entries) mask -= highest_first(mask).front();
    return mask;
  }

  void add_barrier() const {
    builder_.effect(
        {.opcode = Opcode::Barrier, .scope = fold_.cluster ? ir::Scope::Cluster : ir::Scope::Block});
  }

  /// Memory of its own spares a fold two barriers, but there is not enough for many large ones.
  int add_buffer(DType dtype, std::int64_t count, bool may_borrow = true) {
    ir::Buffer buffer{.name = "partial", .space = ir::Space::Shared, .dtype = dtype, .count = count};
    if (!may_borrow || context_.fold_bytes + count * size_of(dtype) <= schedule::kMostFoldBytes) {
      context_.fold_bytes += count * size_of(dtype);
      return builder_.add_buffer(std::move(buffer));
    }
    if (borrowed_bytes_ == 0) add_barrier();
    return builder_.borrow_shared(std::move(buffer), borrowed_bytes_);
  }

  Value load(int buffer, ir::Type type, const Expr& slot, Value rank) const {
    const Address at = address(slot, type, kNone);
    return builder_.effect({.opcode = rank == kNone ? Opcode::Load : Opcode::LoadRemote,
                            .type = type,
                            .operands = {at.offset, rank},
                            .buffer = buffer,
                            .alignment = at.alignment});
  }

  /// The threads that hold different states, apart from the waves that are being folded.
  int own_mask() const { return fold_.kept_bits | (unfolded_ & wave_bits()); }
  Expr slot_of(const Expr& wave) { return wave * values_of(own_mask()) + context_.thread_bits(own_mask()); }

  /// Leaves each wave's states in shared memory.
  void publish(int wave_mask) {
    const Value writes = indexer_.mask({context_.is_first_thread(own_mask() | wave_mask)});
    for (std::size_t part = 0; part < state_.size(); ++part) {
      const ir::Type type = builder_.type_of(state_[part]);
      buffers_.push_back(add_buffer(type.dtype, values_of(wave_mask | own_mask()) * type.lanes));
      context_.store(buffers_[part], address(slot_of(context_.thread_bits(wave_mask)), type, writes),
                     state_[part]);
    }
  }

  /// The bits of a thread's number that tell apart the threads of a wave which hold the same state.
  int copy_bits() const { return wave_bits() & ~own_mask(); }

  /// An mbarrier serves once, and must know how many bytes will come.
  bool can_send(std::int64_t entries) const {
    if (!fold_.cluster || builder_.depth() > 0 || values_of(copy_bits()) < context_.mapping.cluster)
      return false;
    std::int64_t bytes = 0;
    bool are_scalars = own_mask() == 0;
    for (const Value part : state_) {
      const ir::Type type = builder_.type_of(part);
      if (size_of(type.dtype) < 4) return false;
      bytes += entries * values_of(own_mask()) * type.lanes * size_of(type.dtype);
      are_scalars = are_scalars && type.lanes == 1;
    }
    return are_scalars || context_.fold_bytes + bytes <= schedule::kMostFoldBytes;
  }

  /// How many different states a block's threads hold.
  std::int64_t count_states(int wave_mask) const {
    const std::int64_t last_wave = *exists(0, wave_mask).constant();
    std::int64_t count = 0;
    for (int thread = 0; thread < context_.mapping.threads; ++thread) {
      count += (thread & ~(own_mask() | wave_mask)) == 0 && packed(thread, wave_mask) <= last_wave ? 1 : 0;
    }
    return count;
  }

  /// The bits under the mask, side by side.
  static int packed(int bits, int mask) {
    int value = 0;
    for (const int bit : highest_first(mask)) value = 2 * value + ((bits & bit) != 0 ? 1 : 0);
    return value;
  }

  /// Each state goes to every block, from one of the threads that hold it. That spares the cluster a barrier,
  /// whose fences cost more than all the rest of a row.
  void send_to_cluster(int wave_mask) {
    const std::int64_t blocks = context_.mapping.cluster;
    const Expr wave = context_.thread_bits(wave_mask);
    const Expr receiver = context_.thread_bits(copy_bits());
    const Value sends = indexer_.mask({context_.is_first_thread(wave_mask | wave_bits() | own_mask()),
                                       blocks - 1 - receiver, exists(wave, wave_mask)});
    const Expr slot = slot_of(wave * ceil_power_of_two(blocks) + context_.rank());
    const Value rank = builder_.cast(indexer_.value(receiver), DType::I32);
    const int mbarrier = builder_.add_buffer(
        {.name = "mbarrier", .space = ir::Space::Shared, .dtype = DType::I64, .count = 1});
    std::int64_t bytes = 0;
    for (const Value part : state_) {
      const auto [dtype, lanes] = builder_.type_of(part);
      buffers_.push_back(
          add_buffer(dtype, values_of(wave_mask | own_mask()) * ceil_power_of_two(blocks) * lanes, false));
      for (int lane = 0; lane < lanes; ++lane) {
        builder_.effect(
            {.opcode = Opcode::StoreAsync,
             .operands = {builder_.lane(part, lane), indexer_.offset_value(slot * lanes + lane), rank, sends},
             .number = mbarrier,
             .buffer = buffers_.back()});
      }
      bytes += size_of(dtype) * lanes * blocks * count_states(wave_mask);
    }
    builder_.effect({.opcode = Opcode::AwaitMbarrier, .number = static_cast<int>(bytes), .buffer = mbarrier});
    was_sent_ = true;
  }

  void fold_across_waves() {
    const int wave_mask = unfolded_ & ~wave_bits();
    const std::int64_t waves = values_of(wave_mask);
    const std::int64_t entries = waves * (fold_.cluster ? ceil_power_of_two(context_.mapping.cluster) : 1);
    if (entries == 1) return;
    unfolded_ &= wave_bits();

    const int helper_mask = helpers(entries);
    if (can_send(entries)) {
      send_to_cluster(wave_mask);
    } else {
      publish(wave_mask);
    }
    std::vector<State> states;
    for (std::int64_t first = 0; first < entries; first += values_of(helper_mask)) {
      const Expr entry = first + context_.thread_bits(helper_mask);
      const Expr wave = indexer_.simplified(graph::floor_div(entry, entries / waves));
      const Expr block = entry - wave * (entries / waves);
      states.push_back(read(slot_of(was_sent_ ? entry : wave), block, exists(wave, wave_mask)));
    }
    for (std::size_t half = states.size() / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) states[i] = reducer_.merge(states[i], states[i + half]);
    }
    state_ = states.front();
    fold_bits(highest_first(helper_mask));
  }

  static std::int64_t values_of(int mask) {
    return std::int64_t{1} << std::popcount(static_cast<unsigned>(mask));
  }

  /// The outermost thread loop need not be a power of two, and then its last waves do not exist.
  Expr exists(const Expr& wave, int wave_mask) const {
    if (wave_mask == 0) return 0;
    const Fold::Threads& top = fold_.threads.front();
    const int top_mask = top.field.mask() & wave_mask;
    const std::int64_t count = ceil_quotient(top.count, values_of(top.field.mask() & ~wave_mask));
    return count * values_of(wave_mask & ~top_mask) - 1 - wave;
  }

  Address address(const Expr& slot, ir::Type type, Value mask) const {
    return indexer_.address(slot * type.lanes + indexer_.lane(type.lanes), mask,
                            widest_alignment(type.dtype));
  }

  State read(const Expr& slot, const Expr& block, const Expr& wave_exists) const {
    const std::int64_t last_block = fold_.cluster ? context_.mapping.cluster - 1 : 0;
    const Guards conditions{wave_exists, last_block - block};
    const auto never_met = [&](const Expr& condition) {
      return indexer_.range_of(indexer_.simplified(condition)).high < 0;
    };
    if (std::any_of(conditions.begin(), conditions.end(), never_met)) return reducer_.identity();

    State state;
    for (std::size_t part = 0; part < buffers_.size(); ++part) {
      const bool in_range = indexer_.range_of(block).high <= last_block;
      const bool is_remote = fold_.cluster && !was_sent_;
      const Value rank =
          is_remote ? builder_.cast(indexer_.value(in_range ? block : graph::minimum(block, last_block)),
                                    DType::I32)
                    : kNone;
      state.push_back(load(buffers_[part], builder_.type_of(state_[part]), slot, rank));
    }
    const State identity = reducer_.identity();
    return select(indexer_.mask(conditions), state, identity);
  }

  Context& context_;
  Builder& builder_;
  Indexer& indexer_;
  const Reducer& reducer_;
  const Fold& fold_;
  State state_;
  std::vector<int> buffers_;  // shared, one for each part of the state
  std::vector<int> pair_buffers_;
  std::int64_t borrowed_bytes_ = 0;
  bool was_sent_ = false;
  int unfolded_ = 0;  // bits of a thread's number
};

}  // namespace

State fold_states(Context& context, const Reducer& reducer, const Fold& fold, State state) {
  if (!fold.cluster || !fold.cluster_first) return Folder(context, reducer, fold, std::move(state)).run();
  Fold blocks{.cluster = true, .kept_bits = fold.kept_bits};
  for (const Fold::Threads& threads : fold.threads) blocks.kept_bits |= threads.field.mask();
  Fold rest = fold;
  rest.cluster = false;
  return fold_states(context, reducer, rest, fold_states(context, reducer, blocks, std::move(state)));
}

}  // namespace surefuse::lower
