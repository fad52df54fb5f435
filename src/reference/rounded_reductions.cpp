#include "reference/rounded_reductions.h"

#include <cmath>
#include <limits>

namespace surefuse::reference {
namespace {

/// No automatic order is deeper than this.
constexpr std::int64_t kAssumedDepth = 300;

template <class Real>
constexpr Wide<Real> kRoundoff = std::numeric_limits<Real>::epsilon() / 2;
template <class Real>
constexpr Wide<Real> kTiniest = std::numeric_limits<Real>::denorm_min();
template <class Real>
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

/// The relative error of so many roundings, one after another.
template <class Real>
Wide<Real> growth(Wide<Real> steps) {
  return std::expm1(std::min<Wide<Real>>(steps * kRoundoff<Real>, 100));
}

template <class Real>
Key rounded(Wide<Real> value) {
  return key_of(static_cast<Real>(value));
}

template <class Real>
bool overflows(Wide<Real> magnitude) {
  return !(magnitude <= std::numeric_limits<Real>::max());
}

/// Knuth's two-sum, so that the reference's own error does not grow with the length.
template <class W>
class CompensatedSum {
 public:
  void add(W term) {
    const W sum = sum_ + term;
    const W taken = sum - sum_;
    lost_ += (sum_ - (sum - taken)) + (term - taken);
    sum_ = sum;
  }
  W value() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  W sum_ = 0;
  W lost_ = 0;
};

/// All that bounds a sum, but for its rounding.
template <class Real>
class Terms {
 public:
  using W = Wide<Real>;

  void add(const Cell& cell) {
    ideal_.add(real_of<Real>(cell.ideal));
    may_be_nan_ |= cell.nan;
    is_nan_ |= !cell.has_number();
    if (!cell.has_number()) return;
    const auto low = real_of<Real>(cell.low);
    const auto high = real_of<Real>(cell.high);
    low_.add(low == -kInfinity<Real> ? 0 : low);
    high_.add(high == kInfinity<Real> ? 0 : high);
    positive_ += std::max<W>(high, 0);
    negative_ += std::max<W>(-low, 0);
    magnitude_ += finite_magnitude(cell);
    any_negative_ |= cell.low < 0;
    whole_ = whole_ && low == high && low == std::trunc(low);
  }

  static W finite_magnitude(const Cell& cell) {
    const auto [least, most] = magnitude_range<Real>(cell);
    return std::isfinite(most) ? most : std::isfinite(least) ? least : 0;
  }

  W magnitude() const { return magnitude_; }

  /// Whole numbers add without rounding while they fit.
  bool is_exact() const { return whole_ && magnitude_ * kRoundoff<Real> <= 1; }

  Cell total(W error) const {
    Cell cell = exactly(static_cast<Real>(ideal_.value()));
    const bool infinite = low_.value() == kInfinity<W>;  // a term is certainly so
    const bool minus_infinite = high_.value() == -kInfinity<W>;
    if (is_nan_ || (infinite && minus_infinite)) return cell;

    const bool may_rise = positive_ > 0 && overflows<Real>(positive_ + error);
    const bool may_fall = negative_ > 0 && overflows<Real>(negative_ + error);
    cell.nan |= may_be_nan_ || (may_rise && may_fall);
    if (infinite || minus_infinite) {
      cell.span(exactly(infinite ? kInfinity<Real> : -kInfinity<Real>));
      return cell;
    }
    Key low = may_fall ? key_of(-kInfinity<Real>) : rounded<Real>(low_.value() - error);
    Key high = may_rise ? key_of(kInfinity<Real>) : rounded<Real>(high_.value() + error);
    // The sign of a zero depends on whether the order starts from one.
    low = any_negative_ ? (low == 0 ? kNegativeZero : low) : std::max<Key>(low, 0);
    high = positive_ > 0 ? (high == kNegativeZero ? 0 : high) : std::min<Key>(high, 0);
    cell.span({0, low, high});
    return cell;
  }

 private:
  CompensatedSum<W> ideal_;
  CompensatedSum<W> low_;
  CompensatedSum<W> high_;
  W positive_ = 0;  // no partial sum is greater
  W negative_ = 0;
  W magnitude_ = 0;
  bool may_be_nan_ = false;
  bool is_nan_ = false;
  bool any_negative_ = false;
  bool whole_ = true;
};

/// All that bounds a product.
template <class Real>
class Factors {
 public:
  void add(const Cell& cell) {
    ++count_;
    ideal_ *= real_of<Real>(cell.ideal);
    may_be_nan_ |= cell.nan;
    is_nan_ |= !cell.has_number();
    if (!cell.has_number()) return;
    const auto [small, large] = magnitude_range<Real>(cell);
    least_ *= small;
    most_ *= large;
    largest_partial_ *= std::max<W>(large, 1);
    if (large > 0) smallest_partial_ *= std::min<W>(small, 1);
    may_be_zero_ |= small == 0;
    sign_is_known_ &= (cell.low < 0) == (cell.high < 0);
    negative_ ^= cell.low < 0;
  }

  Cell total() const {
    Cell cell = exactly(static_cast<Real>(ideal_));
    if (is_nan_) return cell;

    // Unlike in a sum, every rounding reaches the result in full, whatever the order.
    const W relative = growth<Real>(std::max<std::int64_t>(count_ - 1, 0));
    const bool may_overflow = overflows<Real>(largest_partial_ * (1 + relative));
    const bool may_underflow =
        count_ > 1 && smallest_partial_ * (1 - relative) < std::numeric_limits<Real>::min();
    const W lost = may_underflow && most_ > 0 ? kTiniest<Real> * count_ * largest_partial_ : 0;
    const W bottom = least_ * (1 - relative) - lost;
    const Key low = bottom > 0 ? key_of(static_cast<Real>(bottom)) : 0;
    const Key high =
        may_overflow ? key_of(kInfinity<Real>) : key_of(static_cast<Real>(most_ * (1 + relative) + lost));
    if (!sign_is_known_ || !negative_) cell.span({0, low, high});
    if (!sign_is_known_ || negative_) cell.span({0, ~high, ~low});
    cell.nan |= may_be_nan_ || (may_overflow && (may_underflow || may_be_zero_));
    return cell;
  }

 private:
  using W = long double;  // for its range: the partial products of some order reach the extremes below

  std::int64_t count_ = 0;
  W ideal_ = 1;
  W least_ = 1;
  W most_ = 1;
  W largest_partial_ = 1;
  W smallest_partial_ = 1;  // of those that are not zero
  bool may_be_nan_ = false;
  bool is_nan_ = false;
  bool may_be_zero_ = false;
  bool sign_is_known_ = true;
  bool negative_ = false;
};

/// Stands in for a `Row` whose cells are in no tensor.
struct LooseRow {
  std::span<const Cell> cells;
  std::int64_t size;

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::int64_t i = 0; i < size; ++i) visit(cells[i], i);
  }
};

std::int64_t depth_of(std::int64_t size, const Latitude& latitude) {
  if (latitude.truncates && latitude.depth) return *latitude.depth;
  return std::min(latitude.depth.value_or(kAssumedDepth), std::max<std::int64_t>(size - 1, 0));
}

/// Each term is off by one roundoff for each step above it, so `depth * roundoff * sum(|x|)` always holds.
/// But an order is deep because it has long chains, and the average term of a chain is half as deep as the
/// first. So ordinary terms are charged half the depth, plus the trees that join the chains; what a term has
/// over twice the mean magnitude is charged in full, since it may well come first and absorb the rest.
template <class Real, class AnyRow>
Wide<Real> summation_error(const AnyRow& row, std::int64_t depth, Wide<Real> magnitude) {
  constexpr std::int64_t kTreeLevels = 24;
  const std::int64_t average = depth / 2 + kTreeLevels;
  if (average >= depth) return growth<Real>(depth) * magnitude;

  const Wide<Real> ordinary = 2 * magnitude / row.size;
  Wide<Real> excess = 0;
  row.for_each([&](const Cell& cell, std::int64_t) {
    if (cell.has_number()) excess += std::max<Wide<Real>>(Terms<Real>::finite_magnitude(cell) - ordinary, 0);
  });
  return growth<Real>(average) * (magnitude - excess) + growth<Real>(depth) * excess;
}

/// With a running maximum, a term may be multiplied by one more `exp` at each step. The differences are
/// rounded in other places too, which costs a roundoff times the term's logarithm: log(size) on average, at
/// most.
template <class Real>
Wide<Real> rescaling_error(std::int64_t size, std::int64_t depth, Rounding rounding) {
  const Wide<Real> each =
      rounding == Rounding::Coarse ? kCoarseError / kRoundoff<Real> : 2 * kUlpsOfAFunction;
  return growth<Real>(depth * (each + 2) + 2 * std::log(size + 1.0));
}

template <class Real, class AnyRow>
Cell sum_of(const AnyRow& row, const Latitude& latitude) {
  Terms<Real> terms;
  row.for_each([&](const Cell& cell, std::int64_t) { terms.add(cell); });
  const std::int64_t depth = depth_of(row.size, latitude);
  Wide<Real> error = terms.is_exact() ? 0 : summation_error<Real>(row, depth, terms.magnitude());
  if (latitude.truncates && !terms.is_exact()) error += depth * kTiniest<Real>;
  if (latitude.rescaling)
    error += rescaling_error<Real>(row.size, depth, *latitude.rescaling) * terms.magnitude();
  return terms.total(error);
}

}  // namespace

template <class Real>
Cell RoundedReductions<Real>::sum(const Row& row, const Latitude& latitude) {
  return sum_of<Real>(row, latitude);
}

template <class Real>
Cell RoundedReductions<Real>::sum(std::span<const Cell> terms, const Latitude& latitude) {
  return sum_of<Real>(LooseRow{terms, std::ssize(terms)}, latitude);
}

template <class Real>
Real RoundedReductions<Real>::ideal_dot(std::span<const Real> a, std::span<const Real> b) {
  CompensatedSum<Wide<Real>> sum;
  for (std::size_t i = 0; i < a.size(); ++i) sum.add(a[i] * b[i]);
  return static_cast<Real>(sum.value());
}

template <class Real>
void RoundedReductions<Real>::cumulative_sum(const Row& row, const Latitude& latitude, Cells& result) {
  Terms<Real> terms;
  std::int64_t additions = 0;
  row.for_each([&](const Cell& cell, std::int64_t position) {
    terms.add(cell);
    const std::int64_t depth = std::min(additions++, latitude.depth.value_or(row.size));
    result.set(position, terms.total(terms.is_exact() ? 0 : growth<Real>(depth) * terms.magnitude()));
  });
}

template <class Real>
Cell RoundedReductions<Real>::product(const Row& row) {
  Factors<Real> factors;
  row.for_each([&](const Cell& cell, std::int64_t) { factors.add(cell); });
  return factors.total();
}

template <class Real>
Cell RoundedReductions<Real>::product(std::span<const Cell> factors) {
  Factors<Real> all;
  for (const Cell& cell : factors) all.add(cell);
  return all.total();
}

template <class Real>
void RoundedReductions<Real>::cumulative_product(const Row& row, Cells& result) {
  Factors<Real> factors;
  row.for_each([&](const Cell& cell, std::int64_t position) {
    factors.add(cell);
    result.set(position, factors.total());
  });
}

/// It rises with each term, so the terms' ends give its own. Kernels keep the total in f64, and may round
/// what each step adds to it, which is the logarithm of the count at most.
template <class Real>
void RoundedReductions<Real>::cumulative_log_sum(const Row& row, Cells& result) {
  using W = long double;
  constexpr W kRoundingsInStep = 16;
  constexpr W kRoundingsInExcess = 32;
  const auto take_in = [](W& total, Key key) {
    const W term = real_of<Real>(key);
    total = std::max(term, total) + std::log1p(std::exp(term == total ? 0 : -std::fabs(term - total)));
  };
  W ideal = -kInfinity<W>;
  W low = ideal;
  W high = ideal;
  W steps = 0;
  bool may_be_nan = false;
  bool is_nan = false;
  row.for_each([&](const Cell& cell, std::int64_t position) {
    may_be_nan |= cell.nan;
    is_nan |= !cell.has_number();
    take_in(ideal, cell.ideal);
    Cell total = exactly(std::isnan(ideal) || is_nan ? std::numeric_limits<Real>::quiet_NaN()
                                                     : static_cast<Real>(ideal));
    total.nan |= may_be_nan;
    if (!is_nan) {
      take_in(low, cell.low);
      take_in(high, cell.high);
      const W relative = ++steps * kRoundingsInStep * kRoundoff<double>;
      const W excess = std::log(steps) + 1;
      const auto error = [&](W end) {
        return std::isinf(end)
                   ? 0
                   : relative * (excess + std::fabs(end)) + kRoundingsInExcess * kRoundoff<Real> * excess;
      };
      total.span(
          {0, key_of(static_cast<Real>(low - error(low))), key_of(static_cast<Real>(high + error(high)))});
    }
    result.set(position, total);
  });
}

template <class Real>
std::array<Cell, 2> RoundedReductions<Real>::moments(const Row& row, const Latitude& latitude) {
  using W = Wide<Real>;
  const Cell nan = exactly(std::numeric_limits<Real>::quiet_NaN());
  if (row.size == 0) return {nan, exactly(Real{0})};

  CompensatedSum<W> sum;
  W magnitude = 0;
  W squares = 0;
  W doubt = 0;  // how far the elements themselves may be from their ideal values
  W squared_doubt = 0;
  bool may_be_nan = false;
  bool is_nan = false;
  row.for_each([&](const Cell& cell, std::int64_t) {
    const W ideal = real_of<Real>(cell.ideal);
    const W reach = cell.low >= cell.high
                        ? 0
                        : std::max(ideal - real_of<Real>(cell.low), real_of<Real>(cell.high) - ideal);
    sum.add(ideal);
    magnitude += std::fabs(ideal) + reach;
    squares += (std::fabs(ideal) + reach) * (std::fabs(ideal) + reach);
    doubt += reach;
    squared_doubt += reach * reach;
    may_be_nan |= cell.nan;
    is_nan |= !cell.has_number();
  });
  if (is_nan) return {nan, nan};

  const W count = row.size;
  const W mean = sum.value() / count;
  CompensatedSum<W> deviations;
  row.for_each([&](const Cell& cell, std::int64_t) {
    const W deviation = real_of<Real>(cell.ideal) - mean;
    deviations.add(deviation * deviation);
  });
  const W m2 = deviations.value();
  Cell mean_cell = exactly(static_cast<Real>(mean));
  Cell m2_cell = exactly(static_cast<Real>(m2));
  mean_cell.nan |= may_be_nan;
  m2_cell.nan |= may_be_nan;

  // An update or a merge rounds a difference, a quotient and a product besides its sum.
  const W steps = depth_of(row.size, latitude) + 16 + 3 * std::log2(count);
  const W relative = growth<Real>(steps);
  if (overflows<Real>(4 * magnitude)) {
    const bool infinite = std::isinf(mean) && doubt == 0;  // two passes keep it, and an update makes it a NaN
    mean_cell.span({0, key_of(infinite ? Real(mean) : -kInfinity<Real>),
                    key_of(infinite ? Real(mean) : kInfinity<Real>), false, true});
  } else {
    const W error = (relative * magnitude + doubt) / count + (magnitude > 0 ? steps * kTiniest<Real> : 0);
    mean_cell.span({0, rounded<Real>(error == 0 ? -W{0} : mean - error), rounded<Real>(mean + error)});
  }
  if (overflows<Real>(4 * squares * count)) {
    m2_cell.span({0, 0, key_of(kInfinity<Real>), false, true});
  } else {
    // The root of m2 is the length of the vector of deviations, so it moves by no more than the elements and
    // the running means do. Taking `sum(x * x) - sum(x)^2 / n` instead does not meet this.
    const W shift = std::sqrt(squared_doubt) + relative * std::sqrt(squares);
    const W least = std::max<W>(std::sqrt(m2) - shift, 0);
    const W most = std::sqrt(m2) + shift;
    const W underflow = magnitude > 0 ? steps * count * kTiniest<Real> : 0;
    m2_cell.span({0, rounded<Real>(std::max<W>(0, least * least * (1 - relative) - underflow)),
                  rounded<Real>(most * most * (1 + relative) + underflow)});
  }
  return {mean_cell, m2_cell};
}

template struct RoundedReductions<float>;
template struct RoundedReductions<double>;

}  // namespace surefuse::reference
