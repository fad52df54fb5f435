#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "runtime/cache/kernel_cache.h"
#include "support/files.h"
#include "testing/devices.h"
#include "testing/environment.h"
#include "testing/errors.h"
#include "testing/files.h"
#include "testing/run_program.h"
#include "text/parse.h"

namespace surefuse::runtime {
namespace {

using test::error_of;
using test::files_under;
using test::ScopedVariable;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const CacheEntry kEntry{{"subject", "compiler 1", {0b0110}}, "code"};

TEST(CacheEntry, NoCutAndNoFlippedBitGoesUnnoticed) {
  const std::string whole = encode_export(std::vector{kEntry, kEntry});
  EXPECT_TRUE(decode_export(whole) == std::vector({kEntry, kEntry}));
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] ^= static_cast<char>(1 << bit % 8);
    EXPECT_THROW(decode_export(flipped), Error) << bit;
    EXPECT_THROW(decode_export(whole.substr(0, bit / 8)), Error) << bit;
  }
}

class Cache : public ::testing::Test {
 protected:
  std::string only_file() const { return folder_ / ("cache/" + files_under(cache_.folder()).begin()->first); }

  TemporaryFolder folder_;
  KernelCache cache_{folder_ / "cache", 1 << 20};
};

TEST_F(Cache, EveryPartOfTheKeyCounts) {
  cache_.add(kEntry);
  EXPECT_EQ(cache_.find(kEntry.key), "code");
  EXPECT_FALSE(cache_.find({"other", "compiler 1", {0b0110}}));
  EXPECT_FALSE(cache_.find({"subject", "compiler 2", {0b0110}}));
  EXPECT_FALSE(cache_.find({"subject", "compiler 1", {0b0111}}));
}

TEST_F(Cache, AnotherCompilersCodeNeedsAllOfItsProcessorsFeatures) {
  cache_.add(kEntry);
  EXPECT_EQ(cache_.find_from_any_compiler({"subject", "", {0b1110}}), "code");
  EXPECT_FALSE(cache_.find_from_any_compiler({"subject", "", {0b1100}}));
  EXPECT_FALSE(cache_.find_from_any_compiler({"other", "", {0b0110}}));
}

TEST_F(Cache, AWholeEntryUnderAnotherKeysNameIsNotServed) {
  cache_.add(kEntry);
  write_file(only_file(), encode_entry({{"other"}, "other code"}));
  EXPECT_FALSE(cache_.find(kEntry.key));
}

TEST_F(Cache, IsPrivateWhateverTheUmask) {
  const mode_t before = umask(0);
  cache_.add(kEntry);
  umask(before);
  namespace fs = std::filesystem;
  EXPECT_EQ(fs::status(cache_.folder()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(only_file()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Cache, WhatOthersCanWriteIsNotTrusted) {
  cache_.add(kEntry);
  chmod(only_file().c_str(), 0660);
  EXPECT_FALSE(cache_.find(kEntry.key));
  cache_.add(kEntry);
  EXPECT_TRUE(cache_.find(kEntry.key));
  chmod(cache_.folder().c_str(), 0707);
  EXPECT_FALSE(cache_.find(kEntry.key));
  EXPECT_FALSE(cache_.find_from_any_compiler(kEntry.key));
  EXPECT_THAT(error_of([&] { cache_.add(kEntry); }), HasSubstr("others can write to it"));
}

TEST_F(Cache, StaysUnderItsLimitAndKeepsWhatIsInUse) {
  const auto entry = [](int number) {
    return CacheEntry{{std::to_string(number)}, std::string(10'000, 'x')};
  };
  const timespec long_ago[2] = {{1, 0}, {1, 0}};
  for (int number = 0; number < 300; ++number) {
    cache_.add(entry(number));
    ASSERT_TRUE(cache_.find(entry(0).key)) << number;
    if (number % 10 != 0) continue;  // a file's time is too coarse to order all of these
    for (const auto& file : std::filesystem::recursive_directory_iterator(cache_.folder())) {
      utimensat(AT_FDCWD, file.path().c_str(), long_ago, 0);
    }
    cache_.find(entry(0).key);
  }
  EXPECT_LE(cache_.usage().bytes, cache_.limit_bytes());
  EXPECT_GT(cache_.usage().bytes, cache_.limit_bytes() / 2);
}

TEST_F(Cache, ClearingLeavesOtherFilesAlone) {
  cache_.add(kEntry);
  write_file(folder_ / "cache/notes.kernel", "mine");
  cache_.clear();
  EXPECT_EQ(files_under(cache_.folder()), (test::Files{{"notes.kernel", "mine"}}));
}

class Caching : public test::OnEachDevice {
 protected:
  struct Outcome {
    int from_cache;
    test::Files sources;
    std::vector<reference::HostTensor> results;
  };

  Outcome run() const {
    const TemporaryFolder sources;
    const ScopedVariable record("SUREFUSE_KERNEL_DIR", sources.path());
    Executable executable(text::parse(read_file("examples/programs/var_mean.fuse")), shared_device(), {});
    const test::ProgramRun run = test::run_program(executable, {{{"A", 2}, {"B", 3}, {"C", 2}, {"D", 5}}});
    return {executable.statistics().kernels_from_cache, files_under(sources.path()), run.outputs};
  }

  void expect_like(const Outcome& first, int from_cache) const {
    const Outcome again = run();
    EXPECT_EQ(again.from_cache, from_cache);
    EXPECT_EQ(again.sources, first.sources);
    EXPECT_EQ(again.results, first.results);
  }

  TemporaryFolder cache_;
  ScopedVariable place_{"SUREFUSE_CACHE_DIR", cache_.path()};
  ScopedVariable enabled_{"SUREFUSE_CACHE", "on"};
};
SUREFUSE_ON_EACH_DEVICE(Caching);

TEST_P(Caching, ColdWarmAndDamagedGiveTheSameSourceAndResults) {
  const Outcome cold = run();
  EXPECT_EQ(cold.from_cache, 0);
  const int kernels = static_cast<int>(cold.sources.size());
  ASSERT_GT(kernels, 0);
  expect_like(cold, kernels);

  for (const bool cut : {true, false}) {
    for (auto [name, bytes] : files_under(cache_.path())) {
      bytes[bytes.size() - 100] ^= 4;
      write_file(cache_ / name, cut ? bytes.substr(0, bytes.size() / 2) : bytes);
    }
    expect_like(cold, 0);
    expect_like(cold, kernels);
  }
}

TEST_P(Caching, OffNeitherReadsNorWrites) {
  const Outcome cold = run();
  const ScopedVariable off("SUREFUSE_CACHE", "off");
  const KernelCache cache(cache_.path(), 1 << 30);
  for (CacheEntry entry : cache.entries()) {
    entry.code = "no device can load this";
    cache.add(entry);
  }
  expect_like(cold, 0);
  cache.clear();
  expect_like(cold, 0);
  EXPECT_THAT(files_under(cache_.path()), IsEmpty());
}

TEST_P(Caching, OldCodeIsNotServedUnderTheSameName) {
  const Outcome cold = run();
  const KernelCache cache(cache_.path(), 1 << 30);
  const std::vector<CacheEntry> entries = cache.entries();
  cache.clear();
  for (CacheEntry entry : entries) {
    entry.key.subject.insert(entry.key.subject.rfind("namespace"), "an earlier source of this ");
    entry.code = "no device can load this";
    cache.add(entry);
  }
  if (!on_gpu_target()) {
    const ScopedVariable missing("SUREFUSE_CXX", "no-compiler-here");
    EXPECT_THAT(test::error_of([&] { run(); }), ::testing::HasSubstr("no-compiler-here"));
  }
  expect_like(cold, 0);
}

TEST_P(Caching, AFolderThatCannotBeWrittenCostsOnlyTime) {
  write_file(cache_ / "file", "");
  const ScopedVariable place("SUREFUSE_CACHE_DIR", cache_ / "file/cache");
  ::testing::internal::CaptureStderr();
  expect_like(run(), 0);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("kernels are not being cached"));
}

}  // namespace
}  // namespace surefuse::runtime
