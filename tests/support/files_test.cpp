#include "support/files.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "support/descriptor.h"
#include "support/format.h"
#include "testing/errors.h"

namespace surefuse {
namespace {

using test::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Files, ReadBackEveryByteThatWasWritten) {
  const TemporaryFolder folder;
  const std::string long_piece(100'000, '\0');
  create_folders(folder / "a/b");
  write_pieces(folder / "a/b/c", std::vector<std::string_view>{"head", long_piece});
  EXPECT_EQ(read_file(folder / "a/b/c"), "head" + long_piece);
  EXPECT_THAT(list_folder(folder / "a/b"), ElementsAre("c"));
}

TEST(Files, ErrorsNameThePathAndTheReason) {
  const TemporaryFolder folder;
  write_file(folder / "file", "");
  EXPECT_THAT(error_of([&] { read_file(folder / "none"); }), HasSubstr("none': No such file"));
  EXPECT_THAT(error_of([&] { read_file(folder.path()); }), HasSubstr("Is a directory"));
  EXPECT_THAT(error_of([&] { write_file(folder / "none/x", ""); }), HasSubstr("none/x': No such file"));
  EXPECT_THAT(error_of([&] { create_folders(folder / "file/x"); }), HasSubstr("cannot create the folder"));
}

TEST(Files, AFailedWriteKeepsTheOldContentsAndLeavesNothingElse) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{10, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = error_of([&] { write_file(folder / "file", std::string(100, 'x')); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(message, HasSubstr("File too large"));
  EXPECT_EQ(read_file(folder / "file"), "old");
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("file"));
}

TEST(Files, ASignalInTheMiddleOfAWriteLeavesOnlyTheOldContents) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  const auto write_until_stopped = [&] {
    std::signal(SIGXFSZ, [](int) {
      abandon_unfinished_files();
      _exit(7);
    });
    const rlimit small{10, 10};
    setrlimit(RLIMIT_FSIZE, &small);
    write_file(folder / "file", std::string(100, 'x'));
  };
  EXPECT_EXIT(write_until_stopped(), ::testing::ExitedWithCode(7), "");
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("file"));
  EXPECT_EQ(read_file(folder / "file"), "old");
}

TEST(Files, AreReadNoFurtherThanALimit) {
  const TemporaryFolder folder;
  write_file(folder / "file", "12345");
  std::string bytes;
  const auto reads = [&](const std::string& path, std::size_t most) {
    return Descriptor(open(path.c_str(), O_RDONLY)).read_all(bytes, most);
  };
  EXPECT_TRUE(reads(folder / "file", 5) && bytes == "12345");
  EXPECT_TRUE(!reads(folder / "file", 4) && errno == EFBIG);
  EXPECT_TRUE(!reads("/dev/zero", 100'000) && errno == EFBIG);
}

TEST(Files, ReplacingOneKeepsItsLinksAndPermissions) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  ASSERT_EQ(chmod((folder / "file").c_str(), 0640), 0);
  ASSERT_EQ(symlink("file", (folder / "link").c_str()), 0);
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(folder / "file"), "new");
  struct stat status {};
  stat((folder / "file").c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0640);
}

TEST(Files, MayBePipes) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  write_file(formatted("/dev/fd/{}", writer.get()), "through a pipe");
  writer.close();
  EXPECT_EQ(read_file(formatted("/dev/fd/{}", reader.get())), "through a pipe");
}

TEST(TemporaryFolder, IsPrivateAndGoesWithItsContents) {
  std::string path;
  {
    const TemporaryFolder folder;
    path = folder.path();
    write_file(folder / "file", "");
    struct stat status {};
    stat(path.c_str(), &status);
    EXPECT_EQ(status.st_mode & 0777, 0700);
  }
  EXPECT_FALSE(is_folder(path));
}

}  // namespace
}  // namespace surefuse
