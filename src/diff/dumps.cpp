#include "diff/dumps.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "reference/reference.h"
#include "support/error.h"
#include "support/files.h"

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

struct Dump {
  Dump(const std::string& path, const std::string& kernel) : folder(path), launches(launches_in(path)) {
    std::map<std::string, File> by_name;
    for (const std::string& name : list_folder(folder)) {
      const auto parts = files::DumpName::parse(name);
      if (parts && is_file(path_of(name))) by_name[name] = {name, *parts, true};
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

  std::string folder;
  std::vector<DumpedLaunch> launches;
  std::vector<File> files;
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

std::vector<Twins> pair_files(const Dump& a, const Dump& b) {
  const auto likeness = [](const File& file) {
    const files::DumpName& parts = file.parts;
    return formatted("{}/{}/{}/{}/{}", parts.kernel, parts.offset, parts.kind, without_addresses(parts.shape),
                     parts.format);
  };
  std::map<std::string, std::vector<const File*>> waiting;  // the next one last
  for (auto file = b.files.rbegin(); file != b.files.rend(); ++file)
    waiting[likeness(*file)].push_back(&*file);

  std::vector<Twins> pairs;
  std::set<const File*> taken;
  for (const File& file : a.files) {
    std::vector<const File*>& alike = waiting[likeness(file)];
    pairs.emplace_back(&file, alike.empty() ? nullptr : alike.back());
    taken.insert(pairs.back().second);
    if (!alike.empty()) alike.pop_back();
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
    FilePair pair{.file_a = a != nullptr ? a->name : "",
                  .file_b = b != nullptr ? b->name : "",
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
      if (!ours.is_buffer() || (ours.is_written() && !(ours.updated_in_place && theirs.updated_in_place)))
        continue;
      const BufferDifference difference =
          ours.updated_in_place || theirs.updated_in_place
              ? compare_files(earlier_path(a_, a, ours), earlier_path(b_, b, theirs), type_of(&ours))
              : afterwards(ours);
      if (!difference.is_equal()) return divergence(a, b, ours, difference);
    }
    return std::nullopt;
  }

  std::optional<Divergence> differing_output(const DumpedLaunch& a, const DumpedLaunch& b) const {
    for (const DumpedArgument& argument : a.arguments) {
      if (!argument.is_written() || afterwards(argument).is_equal()) continue;
      return divergence(a, b, argument, afterwards(argument));
    }
    return std::nullopt;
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

}  // namespace

std::int64_t DumpComparison::count(State state) const {
  return std::count_if(pairs.begin(), pairs.end(), [&](const FilePair& pair) { return pair.state == state; });
}

DumpComparison compare_dumps(const std::string& a, const std::string& b, const std::string& kernel,
                             const std::function<void(std::size_t, std::size_t)>& progress) {
  const Dump first(a, kernel);
  const Dump second(b, kernel);
  const std::vector<Twins> pairs = pair_files(first, second);
  if (pairs.empty()) {
    fail("nothing to compare: neither '{}' nor '{}' holds a dumped launch{}", a, b,
         kernel.empty() ? "" : formatted(" of a kernel whose name contains '{}'", kernel));
  }
  Comparer comparer(first, second);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    progress(i, pairs.size());
    comparer.add(pairs[i].first, pairs[i].second);
  }
  return comparer.finish();
}

}  // namespace surefuse::diff
