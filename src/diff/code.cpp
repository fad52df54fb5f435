#include "diff/code.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "diff/lines.h"
#include "files/json.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::diff {
namespace {

using Kind = KernelChange::Kind;

constexpr std::array<std::string_view, 7> kExtensions{".cu",    ".cpp", ".hip",  ".ptx",
                                                      ".cubin", ".so",  ".hsaco"};
constexpr std::array<std::string_view, 6> kResources{"registers", "spill_bytes", "shared_bytes",
                                                     "grid",      "block",       "cluster"};

struct Kernel {
  std::string file;
  std::string code;
  files::Json launch = files::Json::object();  // its `KERNEL.json`
};

using Folder = std::map<std::string, Kernel>;  // by file

std::string extension_of(const std::string& file) { return file.substr(stem_of(file).size()); }

Kernel read_kernel(const std::string& folder, const std::string& file) {
  Kernel kernel{file, read_file(formatted("{}/{}", folder, file))};
  const std::string json = formatted("{}/{}.json", folder, stem_of(file));
  try {
    if (is_file(json)) kernel.launch = files::parse_json(read_text_file(json));
    files::as_object(kernel.launch);  // throws unless it is one
  } catch (const Error& error) {
    fail("cannot read {}: {}", json, error.what());
  }
  return kernel;
}

struct Listing {
  Folder kernels;
  std::vector<std::string> subfolders;
};

Listing read_folder(const std::string& folder) {
  Listing listing;
  for (const std::string& name : list_folder(folder)) {
    const std::string path = formatted("{}/{}", folder, name);
    if (name.starts_with('.')) continue;
    if (is_folder(path)) {
      if (!std::filesystem::is_symlink(path)) listing.subfolders.push_back(name);  // a link could make a loop
    } else if (is_file(path) && std::count(kExtensions.begin(), kExtensions.end(), extension_of(name)) > 0) {
      listing.kernels[name] = read_kernel(folder, name);
    }
  }
  return listing;
}

/// The sorted lines from the entry on. The helpers before it are much alike in any two kernels.
std::vector<std::string_view> own_lines(const Kernel& kernel) {
  std::size_t entry = std::string::npos;
  for (const char* mark : {"__global__", " run_block(", ".entry"})
    entry = std::min(entry, kernel.code.find(mark));
  std::vector<std::string_view> lines =
      split_lines(std::string_view(kernel.code).substr(entry == std::string::npos ? 0 : entry));
  std::sort(lines.begin(), lines.end());
  return lines;
}

/// Pairs the removed kernels with the added ones that are most like them, where any is like enough.
std::map<std::string, const Kernel*> find_twins(const std::vector<const Kernel*>& removed,
                                                const std::vector<const Kernel*>& added) {
  constexpr double kLeastLikeness = 0.5;
  constexpr double kSameStemBonus = 0.5;  // a name is a readable stem, "_" and a hash
  const auto stem = [](const Kernel* kernel) { return kernel->file.substr(0, kernel->file.rfind('_')); };
  struct Candidate {
    double likeness;
    const Kernel* before;
    const Kernel* after;
  };
  std::vector<std::vector<std::string_view>> added_lines;
  added_lines.reserve(added.size());
  for (const Kernel* kernel : added) added_lines.push_back(own_lines(*kernel));

  std::vector<Candidate> candidates;
  for (const Kernel* before : removed) {
    const std::vector<std::string_view> lines = own_lines(*before);
    for (std::size_t i = 0; i < added.size(); ++i) {
      if (extension_of(before->file) != extension_of(added[i]->file)) continue;
      std::vector<std::string_view> common;
      std::set_intersection(lines.begin(), lines.end(), added_lines[i].begin(), added_lines[i].end(),
                            std::back_inserter(common));
      const double likeness =
          2.0 * common.size() / std::max<std::size_t>(lines.size() + added_lines[i].size(), 1) +
          (stem(before) == stem(added[i]) ? kSameStemBonus : 0);
      if (likeness >= kLeastLikeness) candidates.push_back({likeness, before, added[i]});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.likeness > b.likeness; });

  std::map<std::string, const Kernel*> twins;
  std::set<std::string> taken;
  for (const Candidate& candidate : candidates) {
    if (!twins.contains(candidate.before->file) && taken.insert(candidate.after->file).second) {
      twins[candidate.before->file] = candidate.after;
    }
  }
  return twins;
}

KernelChange change_between(Kind kind, const Kernel& a, const Kernel& b) {
  KernelChange change{kind, a.file, b.file};
  for (const std::string_view name : kResources) {
    const files::Json* before = files::find_member(a.launch, name);
    const files::Json* after = files::find_member(b.launch, name);
    if (before == nullptr || after == nullptr || files::on_one_line(*before) == files::on_one_line(*after))
      continue;
    change.resources.push_back({std::string(name), files::on_one_line(*before), files::on_one_line(*after)});
  }
  const std::string label_a = a.file.empty() ? "/dev/null" : "a/" + a.file;
  const std::string label_b = b.file.empty() ? "/dev/null" : "b/" + b.file;
  if (a.code.find('\0') == std::string::npos && b.code.find('\0') == std::string::npos) {
    change.diff = unified_diff(a.code, b.code, label_a, label_b);
  } else if (a.code != b.code) {
    change.diff = formatted("Binary files {} and {} differ\n", label_a, label_b);
  }
  return change;
}

std::vector<const Kernel*> only_in(const Folder& one, const Folder& other) {
  std::vector<const Kernel*> kernels;
  for (const auto& [file, kernel] : one) {
    if (!other.contains(file)) kernels.push_back(&kernel);
  }
  return kernels;
}

class Comparer {
 public:
  Comparer(const std::string& a, const std::string& b) : a_(a), b_(b) {}

  CodeComparison run() {
    compare_tree("", read_folder(a_), read_folder(b_));
    result_.unchanged = std::ssize(unchanged_);
    return std::move(result_);
  }

 private:
  void compare_tree(const std::string& path, const Listing& a, const Listing& b) {
    compare_kernels(path, a.kernels, b.kernels);
    std::set<std::string> names(a.subfolders.begin(), a.subfolders.end());
    names.insert(b.subfolders.begin(), b.subfolders.end());
    for (const std::string& name : names) {
      const std::string inner = path.empty() ? name : formatted("{}/{}", path, name);
      const auto read = [&](const std::string& root, const Listing& outer) {
        const bool has_it = std::binary_search(outer.subfolders.begin(), outer.subfolders.end(), name);
        return has_it ? read_folder(formatted("{}/{}", root, inner)) : Listing();
      };
      compare_tree(inner, read(a_, a), read(b_, b));
    }
  }

  void compare_kernels(const std::string& path, const Folder& a, const Folder& b) {
    std::vector<const Kernel*> added = only_in(b, a);
    const std::map<std::string, const Kernel*> twins = find_twins(only_in(a, b), added);
    for (const auto& [file, kernel] : a) {
      if (const auto same = b.find(file); same != b.end()) {
        add(path, change_between(Kind::Changed, kernel, same->second));
      } else if (const auto twin = twins.find(file); twin != twins.end()) {
        add(path, change_between(Kind::Renamed, kernel, *twin->second));
        std::erase(added, twin->second);
      } else {
        add(path, change_between(Kind::Removed, kernel, {}));
      }
    }
    for (const Kernel* kernel : added) add(path, change_between(Kind::Added, {}, *kernel));
  }

  /// A change that many subfolders have is reported once.
  void add(const std::string& path, KernelChange change) {
    if (change.kind == Kind::Changed && change.diff.empty() && change.resources.empty()) {
      unchanged_.insert(change.file_a);
      return;
    }
    const std::string figures =
        join(change.resources, " ", [](const auto& x) { return x.name + x.a + " " + x.b; });
    const auto [place, is_new] = places_.emplace(
        formatted("{}/{}/{}/{}", change.file_a, change.file_b, figures, change.diff), result_.changes.size());
    if (is_new) result_.changes.push_back(std::move(change));
    if (!path.empty()) result_.changes[place->second].used_by.push_back(path);
  }

  const std::string& a_;
  const std::string& b_;
  CodeComparison result_;
  std::map<std::string, std::size_t> places_;
  std::set<std::string> unchanged_;
};

}  // namespace

std::int64_t CodeComparison::count(Kind kind) const {
  return std::count_if(changes.begin(), changes.end(),
                       [&](const KernelChange& change) { return change.kind == kind; });
}

CodeComparison compare_code(const std::string& a, const std::string& b) {
  CodeComparison comparison = Comparer(a, b).run();
  if (comparison.changes.empty() && comparison.unchanged == 0) {
    fail("nothing to compare: neither '{}' nor '{}' holds a kernel ({})", a, b, join(kExtensions, " "));
  }
  return comparison;
}

}  // namespace surefuse::diff
