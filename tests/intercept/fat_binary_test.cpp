// The readers of fat binaries and cubins, on what nvcc writes and on pieces of that.
#include "intercept/fat_binary.h"

#include "intercept/cubin.h"
#include "intercept/programs.h"
#include "testing/errors.h"

namespace surefuse::test {
namespace {

using intercept::code_in;
using ::testing::ElementsAre;

using FatBinary = WithPrograms;

TEST_F(FatBinary, GivesEachGpuItsBestCodeAndRefusesEveryPieceOfItself) {
  const std::string image =
      read_file(built("pipeline",
                      "-fatbin -Xfatbin -compress-all -gencode arch=compute_80,code=[sm_80,compute_80] "
                      "-gencode arch=compute_90a,code=compute_90a"));
  EXPECT_THAT(code_in(image, 90).ptx, HasSubstr(".target sm_90a"));
  EXPECT_THAT(code_in(image, 120).ptx, HasSubstr(".target sm_80"));
  EXPECT_THAT(code_in(image, 75).ptx, HasSubstr(".target sm_80"));
  EXPECT_THAT(code_in(image, 90).cubin, IsEmpty());
  const intercept::Symbols symbols = intercept::symbols_of_cubin(code_in(image, 86).cubin);
  EXPECT_THAT(symbols.kernels,
              ::testing::UnorderedElementsAre("_Z5painty", "_Z4blur4Pass", "_Z7sharpen4PassPf"));
  EXPECT_THAT(symbols.constants, ElementsAre("strength"));

  EXPECT_THAT(intercept::images_at(image.data()), ElementsAre(image));
  for (std::size_t size = 4; size < image.size(); ++size)
    ASSERT_THAT(error_of([&] { code_in(image.substr(0, size), 90); }), HasSubstr("cut short")) << size;
  std::string damaged = image;
  for (std::size_t at = 0; (at = damaged.find("\x28\xb5\x2f\xfd", at)) != std::string::npos;) damaged[at] = 0;
  EXPECT_THAT(error_of([&] { code_in(damaged, 90); }), HasSubstr("cannot be unpacked"));
}

}  // namespace
}  // namespace surefuse::test
