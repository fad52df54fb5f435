#include "checking.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

const std::string kExercises = "examples/exercises";

using Exercises = Checking;

TEST_F(Exercises, EachSkeletonFailsAndEachSolutionPassesByTheCommandInItsComment) {
  constexpr std::string_view kCommand = "surefuse check skeleton.cu --spec spec.fuse";
  std::vector<std::string> names = list_folder(kExercises);
  std::erase(names, "README.md");
  ASSERT_EQ(names.size(), 12);
  for (const std::string& name : names) {
    const std::string folder = formatted("{}/{}", kExercises, name);
    const std::string skeleton = read_file(folder + "/skeleton.cu");
    const std::size_t begin = skeleton.find(kCommand) + kCommand.size();
    const std::string options = skeleton.substr(begin, skeleton.find('\n', begin) - begin);
    EXPECT_THAT(check_files(folder + "/skeleton.cu", folder + "/spec.fuse", options), FailsWith("FAILED"))
        << name;
    EXPECT_THAT(check_files(folder + "/solution.cu", folder + "/spec.fuse", options), Passes()) << name;
  }
}

}  // namespace
}  // namespace surefuse::check
