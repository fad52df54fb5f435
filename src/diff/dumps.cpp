#include "diff/dumps.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "reference/reference.h"
#include "support/error.h"
#include "support/files.h"
#include "support/kernel_name.h"

namespace surefuse::diff {
namespace {

using files::DumpedArgument;
using files::DumpedLaunch;
using State = FilePair::State;

struct File {
  std::string name;
  files::DumpName parts;
  bool exists = false;  // one that only the manifest lists still takes its turn in the pairing
  const DumpedLaunch* launch = nullptr;
  const DumpedArgument* argument = nullptr;
};

std::vector<DumpedLaunch> launches_in(const std::string& folder) {
  try {
    return files::read_manifest(folder).value_or(std::vector<DumpedLaunch>());
  } catch (const Error& error) {
    fail("{}\nWithout that file, the bytes alone are compared.", error.what());
  }
}

/// What one process dumped.
struct Dump {
  Dump() = default;
  Dump(const std::string& root, const std::string& name_of_process, const std::string& kernel)
      : process(name_of_process),
        folder(process.empty() ? root : formatted("{}/{}", root, process)),
        launches(launches_in(folder)) {
    list_files(kernel);
  }

  void list_files(const std::string& kernel) {
    files.clear();
    std::map<std::string, File> by_name;
    for (const std::string& name : list_folder(folder)) {
      const auto parts = files::DumpName::parse(name);
      if (parts && !dropped.contains(name) && is_file(path_of(name))) by_name[name] = {name, *parts, true};
    }
    for (const DumpedLaunch& launch : launches) {
      for (const DumpedArgument& argument : launch.arguments) {
        if (!argument.is_buffer()) continue;
        const std::string name = launch.name_of(argument).file_name();
        by_name[name] = {name, launch.name_of(argument), by_name.contains(name), &launch, &argument};
      }
    }
    for (auto& [name, file] : by_name) {
      if (file.parts.kernel.find(kernel) != std::string::npos) files.push_back(std::move(file));
    }
    std::stable_sort(files.begin(), files.end(), [](const File& a, const File& b) {
      return std::tie(a.parts.launch, a.parts.offset) < std::tie(b.parts.launch, b.parts.offset);
    });
  }

  std::string path_of(const std::string& name) const { return formatted("{}/{}", folder, name); }

  std::string process;
  std::string folder;
  std::vector<DumpedLaunch> launches;
  std::vector<File> files;
  std::set<std::string> dropped;
};

/// An allocation's address changes from run to run, and the offset after it does not.
std::string without_addresses(std::string shape) {
  constexpr std::string_view kMark = "base0x";
  for (std::size_t at = shape.find(kMark); at != std::string::npos; at = shape.find(kMark, at)) {
    at += kMark.size();
    shape.erase(at, shape.find_first_not_of("0123456789abcdefABCDEF", at) - at);
  }
  return shape;
}

using Twins = std::pair<const File*, const File*>;

/// A generated kernel's hash differs from release to release, so what its whole name leaves is paired by
/// stem.
std::vector<Twins> pair_files(const Dump& a, const Dump& b) {
  std::vector<Twins> pairs;
  pairs.reserve(a.files.size());
  for (const File& file : a.files) pairs.emplace_back(&file, nullptr);
  std::set<const File*> taken;
  for (const bool by_stem : {false, true}) {
    const auto likeness = [&](const File& file) {
      const files::DumpName& parts = file.parts;
      const std::string_view stem = by_stem && file.launch != nullptr ? without_hash(parts.kernel) : "";
      return formatted("{}/{}/{}/{}/{}", stem.empty() ? parts.kernel : stem, parts.offset, parts.kind,
                       without_addresses(parts.shape), parts.format);
    };
    std::map<std::string, std::deque<const File*>> waiting;
    for (const File& file : b.files) {
      if (!taken.contains(&file)) waiting[likeness(file)].push_back(&file);
    }
    for (auto& [ours, theirs] : pairs) {
      if (theirs != nullptr) continue;
      std::deque<const File*>& alike = waiting[likeness(*ours)];
      if (alike.empty()) continue;
      theirs = alike.front();
      taken.insert(theirs);
      alike.pop_front();
    }
  }
  for (const File& file : b.files) {
    if (!taken.contains(&file)) pairs.emplace_back(nullptr, &file);
  }
  return pairs;
}

std::optional<BufferType> type_of(const DumpedArgument* argument) {
  if (argument == nullptr) return std::nullopt;
  return BufferType{argument->dtype, argument->shape};
}

std::string damage_to(const File& file, std::int64_t length, const char* side) {
  if (file.argument == nullptr || file.argument->bytes() == length) return "";
  return formatted("{}'s file {}: it has {} bytes, and its manifest says {}", side,
                   length < file.argument->bytes() ? "is cut short" : "is too long", length,
                   file.argument->bytes());
}

class Comparer {
 public:
  Comparer(const Dump& a, const Dump& b) : a_(a), b_(b) {}

  void add(const File* a, const File* b) {
    const File& either = a != nullptr ? *a : *b;
    const DumpedArgument* argument =
        either.argument != nullptr || b == nullptr ? either.argument : b->argument;
    FilePair pair{.file_a = a != nullptr ? a_.process + a->name : "",
                  .file_b = b != nullptr ? b_.process + b->name : "",
                  .kernel = either.parts.kernel,
                  .argument = argument != nullptr ? argument->name : ""};
    if (a == nullptr || !a->exists) {
      pair.state = State::MissingInA;
    } else if (b == nullptr || !b->exists) {
      pair.state = State::MissingInB;
    } else {
      pair.difference = compare_files(a_.path_of(a->name), b_.path_of(b->name), type_of(argument));
      pair.damage = damage_to(*a, pair.difference.length_a, "A");
      if (pair.damage.empty()) pair.damage = damage_to(*b, pair.difference.length_b, "B");
      pair.state = pair.difference.is_equal() && pair.damage.empty() ? State::Ok : State::Differs;
      if (a->launch != nullptr && b->launch != nullptr && pair.damage.empty()) {
        compared_[a->argument] = {b->launch, result_.pairs.size()};
      }
    }
    result_.pairs.push_back(std::move(pair));
  }

  DumpComparison finish() {
    for (const DumpedLaunch& launch : a_.launches) {
      const DumpedLaunch* twin = twin_of(launch);
      if (twin == nullptr) continue;
      if (std::optional<Divergence> inputs = differing_input(launch, *twin)) {
        if (!result_.misalignment) result_.misalignment = std::move(inputs);
      } else if ((result_.first_fault = differing_output(launch, *twin))) {
        break;
      }
    }
    for (std::optional<Divergence>* found : {&result_.first_fault, &result_.misalignment}) {
      if (*found) std::tie((*found)->process_a, (*found)->process_b) = std::tie(a_.process, b_.process);
    }
    return std::move(result_);
  }

 private:
  struct Compared {
    const DumpedLaunch* twin;
    std::size_t pair;
  };

  /// The launch of B that every buffer of this one was compared with.
  const DumpedLaunch* twin_of(const DumpedLaunch& launch) const {
    const DumpedLaunch* twin = nullptr;
    for (const DumpedArgument& argument : launch.arguments) {
      if (!argument.is_buffer()) continue;
      const auto found = compared_.find(&argument);
      if (found == compared_.end() || (twin != nullptr && twin != found->second.twin)) return nullptr;
      twin = found->second.twin;
    }
    return twin != nullptr && twin->arguments.size() == launch.arguments.size() ? twin : nullptr;
  }

  const BufferDifference& afterwards(const DumpedArgument& buffer) const {
    return result_.pairs[compared_.at(&buffer).pair].difference;
  }

  static Divergence divergence(const DumpedLaunch& a, const DumpedLaunch& b, const DumpedArgument& buffer,
                               const BufferDifference& difference) {
    return {a.kernel, a.number, b.number, buffer.name, describe(difference), difference};
  }

  std::optional<Divergence> differing_input(const DumpedLaunch& a, const DumpedLaunch& b) const {
    for (std::size_t i = 0; i < a.arguments.size(); ++i) {
      const DumpedArgument& ours = a.arguments[i];
      const DumpedArgument& theirs = b.arguments[i];
      if (ours.bits != theirs.bits) {
        return Divergence{a.kernel, a.number, b.number, ours.name,
                          formatted("differs: {} against {}", reference::to_string({ours.dtype, ours.bits}),
                                    reference::to_string({theirs.dtype, theirs.bits}))};
      }
      if (!was_read(ours) || !was_read(theirs)) continue;
      const BufferDifference difference =
          ours.updated_in_place || theirs.updated_in_place
              ? compare_files(earlier_path(a_, a, ours), earlier_path(b_, b, theirs), type_of(&ours))
              : afterwards(ours);
      if (!difference.is_equal()) return divergence(a, b, ours, difference);
    }
    return std::nullopt;
  }

  std::optional<Divergence> differing_output(const DumpedLaunch& a, const DumpedLaunch& b) const {
    const DumpedArgument* blamed = nullptr;
    for (std::size_t i = 0; i < a.arguments.size(); ++i) {
      const DumpedArgument& ours = a.arguments[i];
      if (!ours.is_buffer() || !(ours.is_written() || b.arguments[i].is_written()) ||
          afterwards(ours).is_equal())
        continue;
      if (blamed == nullptr || (ours.memory == blamed->memory && nearness(ours) > nearness(*blamed)))
        blamed = &ours;
    }
    return blamed == nullptr ? std::nullopt : std::optional(divergence(a, b, *blamed, afterwards(*blamed)));
  }

  /// Of the arguments that name one allocation, the last that points at or before the difference wrote it. A
  /// texture did not.
  std::int64_t nearness(const DumpedArgument& buffer) const {
    if (!buffer.reference) return 0;
    const files::Reference& reference = *buffer.reference;
    if (reference.texture && reference.texture->sampler) return -2;
    return reference.byte_offset <= afterwards(buffer).first_offset ? reference.byte_offset : -1;
  }

  static bool was_read(const DumpedArgument& argument) {
    return argument.is_buffer() && (!argument.is_written() || argument.updated_in_place);
  }

  static std::string earlier_path(const Dump& dump, const DumpedLaunch& launch,
                                  const DumpedArgument& buffer) {
    return dump.path_of(launch.file_name_before(buffer));
  }

  const Dump& a_;
  const Dump& b_;
  DumpComparison result_;
  std::map<const DumpedArgument*, Compared> compared_;  // by A's buffer; only looked up, never walked
};

std::deque<Dump> dumps_in(const std::string& root, const std::string& kernel) {
  std::deque<Dump> dumps;
  for (const std::string& process : files::dumped_processes(root)) dumps.emplace_back(root, process, kernel);
  return dumps;
}

/// How many files agree before the first that does not.
std::int64_t common_prefix(const Dump& a, const Dump& b) {
  std::int64_t length = 0;
  for (const auto& [ours, theirs] : pair_files(a, b)) {
    if (ours == nullptr || theirs == nullptr || !ours->exists || !theirs->exists) break;
    if (!compare_files(a.path_of(ours->name), b.path_of(theirs->name), std::nullopt).is_equal()) break;
    ++length;
  }
  return length;
}

/// Processes are numbered as they come, which differs from run to run. One without a twin is paired with
/// `none`.
std::vector<std::pair<Dump*, Dump*>> pair_processes(std::deque<Dump>& a, std::deque<Dump>& b, Dump& none) {
  if (a.size() == 1 && b.size() == 1) return {{&a[0], &b[0]}};
  struct Match {
    std::pair<std::int64_t, bool> likeness;
    std::size_t a, b;
  };
  std::vector<Match> matches;
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (files::rank_of(a[i].process) != files::rank_of(b[j].process)) continue;
      matches.push_back({{common_prefix(a[i], b[j]), a[i].process == b[j].process}, i, j});
    }
  }
  std::stable_sort(matches.begin(), matches.end(),
                   [](const Match& x, const Match& y) { return x.likeness > y.likeness; });

  std::vector<std::pair<Dump*, Dump*>> pairs;
  pairs.reserve(a.size() + b.size());
  for (Dump& dump : a) pairs.emplace_back(&dump, &none);
  std::vector<bool> taken(b.size());
  for (const Match& match : matches) {
    if (pairs[match.a].second != &none || taken[match.b]) continue;
    pairs[match.a].second = &b[match.b];
    taken[match.b] = true;
  }
  for (std::size_t j = 0; j < b.size(); ++j) {
    if (!taken[j]) pairs.emplace_back(&none, &b[j]);
  }
  return pairs;
}

bool lies_in_a_structure(const DumpedLaunch& launch, const DumpedArgument& argument) {
  return launch.intercepted &&
         std::ranges::any_of(launch.intercepted->parameters, [&](const auto& parameter) {
           const std::int64_t size = std::ssize(parameter.bytes);
           return size > 8 && argument.offset >= parameter.offset &&
                  argument.offset < parameter.offset + size;
         });
}

/// A structure's padding may hold an old pointer in one run and not in the other. So a buffer that only this
/// run names from inside one is dropped, unless it changed and no other argument shows that.
void drop_stale_pointers(Dump& dump, DumpedLaunch& launch, const DumpedLaunch& twin) {
  const std::vector<DumpedArgument> all = launch.arguments;
  const auto has_twin = [&](const DumpedArgument& ours) {
    return std::ranges::count(twin.arguments, ours.offset, &DumpedArgument::offset) != 0;
  };
  std::erase_if(launch.arguments, [&](const DumpedArgument& ours) {
    if (!ours.reference || has_twin(ours) || !lies_in_a_structure(launch, ours)) return false;
    const auto shows_it = [&](const DumpedArgument& other) {
      return other.reference && other.memory == ours.memory && has_twin(other);
    };
    if (ours.is_written() && std::ranges::none_of(all, shows_it)) return false;
    dump.dropped.insert(launch.name_of(ours).file_name());
    return true;
  });
}

void drop_stale_pointers(Dump& a, Dump& b, const std::string& kernel) {
  std::map<std::string, std::deque<DumpedLaunch*>> turns;
  for (DumpedLaunch& launch : b.launches) turns[launch.kernel].push_back(&launch);
  for (DumpedLaunch& launch : a.launches) {
    std::deque<DumpedLaunch*>& waiting = turns[launch.kernel];
    if (!launch.intercepted || waiting.empty()) continue;
    drop_stale_pointers(a, launch, *waiting.front());
    drop_stale_pointers(b, *waiting.front(), launch);
    waiting.pop_front();
  }
  for (Dump* dump : {&a, &b}) {
    if (!dump->dropped.empty()) dump->list_files(kernel);
  }
}

void keep_earlier(std::optional<Divergence>& kept, std::optional<Divergence> other) {
  if (other && (!kept || other->launch_a < kept->launch_a)) kept = std::move(other);
}

}  // namespace

std::int64_t DumpComparison::count(State state) const {
  return std::count_if(pairs.begin(), pairs.end(), [&](const FilePair& pair) { return pair.state == state; });
}

DumpComparison compare_dumps(const std::string& a, const std::string& b, const std::string& kernel,
                             const std::function<void(std::size_t, std::size_t)>& progress) {
  std::deque<Dump> first = dumps_in(a, kernel);
  std::deque<Dump> second = dumps_in(b, kernel);
  Dump none;
  const auto processes = pair_processes(first, second, none);
  std::size_t all = 0;
  for (const auto& [ours, theirs] : processes) {
    drop_stale_pointers(*ours, *theirs, kernel);
    all += pair_files(*ours, *theirs).size();
  }
  if (all == 0) {
    fail("nothing to compare: neither '{}' nor '{}' holds a dumped launch{}", a, b,
         kernel.empty() ? "" : formatted(" of a kernel whose name contains '{}'", kernel));
  }

  DumpComparison whole;
  std::size_t done = 0;
  for (const auto& [ours, theirs] : processes) {
    Comparer comparer(*ours, *theirs);
    for (const Twins& twins : pair_files(*ours, *theirs)) {
      progress(done++, all);
      comparer.add(twins.first, twins.second);
    }
    DumpComparison part = comparer.finish();
    std::move(part.pairs.begin(), part.pairs.end(), std::back_inserter(whole.pairs));
    keep_earlier(whole.first_fault, std::move(part.first_fault));
    keep_earlier(whole.misalignment, std::move(part.misalignment));
  }
  return whole;
}

}  // namespace surefuse::diff
