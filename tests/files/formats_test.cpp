#include <gmock/gmock.h>

#include "files/dump.h"
#include "files/json.h"
#include "files/npy.h"
#include "files/safetensors.h"
#include "support/files.h"
#include "support/format.h"
#include "testing/errors.h"

namespace surefuse::files {
namespace {

using namespace std::string_literals;
using reference::HostTensor;
using test::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string little_endian(std::uint64_t number, int bytes) {
  return {reinterpret_cast<const char*>(&number), std::size_t(bytes)};
}

std::string npy(int version, const std::string& header, const std::string& data) {
  return "\x93NUMPY"s + static_cast<char>(version) + '\0' +
         little_endian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string header_of(const char* descr, const char* order, const char* shape) {
  return formatted("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}  \n", descr, order, shape);
}

std::string safetensors(const std::string& header, const std::string& data) {
  return little_endian(header.size(), 8) + header + data;
}

const HostTensor kMatrix = HostTensor::of(DType::I16, {2, 3}, {1, 2, 3, 4, 5, 6});
const std::string kRows = "\1\0\2\0\3\0\4\0\5\0\6\0"s;

TEST(Npy, EveryVersionOrderAndEndiannessGivesTheSameTensor) {
  for (const int version : {1, 2, 3}) {
    const auto read = [&](const char* descr, const char* order, const std::string& data) {
      return parse_npy(npy(version, header_of(descr, order, "(2, 3)"), data), "x.npy");
    };
    EXPECT_EQ(read("<i2", "False", kRows), kMatrix);
    EXPECT_EQ(read(">i2", "False", "\0\1\0\2\0\3\0\4\0\5\0\6"s), kMatrix);
    EXPECT_EQ(read("<i2", "True", "\1\0\4\0\2\0\5\0\3\0\6\0"s), kMatrix);
    EXPECT_EQ(read(">i2", "True", "\0\1\0\4\0\2\0\5\0\3\0\6"s), kMatrix);
  }
}

TEST(Npy, TakesTheHeadersOfOtherWriters) {
  for (const char* header : {R"({"shape":(2,3),"fortran_order":False,"descr":"<i2"})",
                             "{'descr': '=i2', 'fortran_order': False, 'shape': (2L, 3L,)}\r\n"}) {
    EXPECT_EQ(parse_npy(npy(1, header, kRows), "x.npy"), kMatrix) << header;
  }
}

TEST(Npy, IsWrittenAsNumPyWritesIt) {
  const TemporaryFolder folder;
  write_npy(folder / "x.npy", kMatrix);
  std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }";
  header.resize(117, ' ');
  EXPECT_EQ(read_file(folder / "x.npy"), npy(1, header + "\n", kRows));
}

TEST(Npy, KeepsEveryDtypeAndWidensThoseThatNumPyLacks) {
  const TemporaryFolder folder;
  for (int number = 0; number < graph::kDTypeCount; ++number) {
    const auto dtype = static_cast<DType>(number);
    const DType stored = graph::is_narrow_float(dtype) && dtype != DType::F16 ? DType::F32 : dtype;
    for (const auto& [shape, values] : std::vector<std::pair<reference::Extents, std::vector<double>>>{
             {{}, {1}}, {{2}, {0, 1}}, {{3, 0}, {}}}) {
      write_npy(folder / "x.npy", HostTensor::of(dtype, shape, values));
      EXPECT_EQ(parse_npy(read_file(folder / "x.npy"), "x.npy"), HostTensor::of(stored, shape, values));
    }
  }
}

TEST(Npy, ARefusalNamesTheFileAndTheCause) {
  const std::string whole = npy(1, header_of("<i2", "False", "(2, 3)"), kRows);
  for (const auto& refusal : std::vector<std::pair<std::string, const char*>>{
           {"", "empty"},
           {"1,2,3\n", "not an .npy file"},
           {"PK\3\4", ".npz archive"},
           {whole.substr(0, 20), "cut short, in its header"},
           {whole.substr(0, whole.size() - 1), "takes 12 bytes, but 11 follow"},
           {whole + whole, "more than one array"},
           {npy(4, "", ""), "version 4"},
           {npy(1, header_of("<c8", "False", "()"), ""), "dtype '<c8'"},
           {npy(1, header_of("<V2", "False", "()"), ""), "bfloat16"},
           {npy(1, "{'descr': [('a', '<f4')]}", ""), "structured"},
           {npy(1, header_of("<f4", "False", "(1000000000000,)"), ""), "cut short"},
           {npy(1, header_of("<f4", "False", "(4294967296, 4294967296)"), ""), "64 bits"}}) {
    EXPECT_THAT(error_of([&] { parse_npy(refusal.first, "x.npy"); }),
                AllOf(HasSubstr("x.npy"), HasSubstr(refusal.second)));
  }
}

TEST(Safetensors, ReadsATensorBesideMetadataAndDtypesThatWeLack) {
  const std::string bytes = safetensors(R"({"__metadata__":{"format":"pt"},
      "z":{"dtype":"C64","shape":[],"data_offsets":[0,8]},"x":{"data_offsets":[8,20],"dtype":"I16","shape":[2,3]}} )",
                                        "12345678" + kRows);
  const Safetensors file(bytes, "f");
  EXPECT_THAT(file.names(), ElementsAre("z", "x"));
  EXPECT_EQ(file.tensor("x"), kMatrix);
  EXPECT_THAT(error_of([&] { file.tensor("z"); }), HasSubstr("dtype C64"));
  EXPECT_THAT(error_of([&] { file.tensor("X"); }), HasSubstr("did you mean 'x'"));
}

TEST(Safetensors, KeepsEveryDtype) {
  const TemporaryFolder folder;
  std::vector<NamedTensor> tensors;
  tensors.reserve(graph::kDTypeCount);
  for (int number = 0; number < graph::kDTypeCount; ++number) {
    tensors.push_back(
        {formatted("\"größe\" {}", number), HostTensor::of(static_cast<DType>(number), {3}, {1, 0, 1})});
  }
  write_safetensors(folder / "f", tensors);
  const std::string bytes = read_file(folder / "f");
  for (const NamedTensor& named : tensors)
    EXPECT_EQ(Safetensors(bytes, "f").tensor(named.name), named.tensor);
}

TEST(Safetensors, ARefusalNamesTheCause) {
  const auto with = [](const char* entry) { return safetensors(formatted(R"({{"x":{}}})", entry), kRows); };
  for (const auto& refusal : std::vector<std::pair<std::string, const char*>>{
           {"", "empty"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
           {"this is only text", "not a safetensors file"},
           {safetensors("{\"x\":", ""), "invalid JSON"},
           {with(R"({"dtype":"I16","shape":[7],"data_offsets":[0,14]})"), "cut short"},
           {with(R"({"dtype":"I16","shape":[5],"data_offsets":[0,12]})"), "takes 10 bytes, but it has 12"},
           {with(R"({"dtype":"I16","shape":[-6],"data_offsets":[0,12]})"), "negative"},
           {with(R"({"dtype":"I16","shape":[6]})"), "'data_offsets' is missing"}}) {
    EXPECT_THAT(error_of([&] { Safetensors(refusal.first, "f").tensor("x"); }), HasSubstr(refusal.second));
  }
}

TEST(Json, ReadsBackWhatItWrites) {
  const std::string text = R"({"b":[1,-2.5,true,null,{}],"a":"\"\né"})";
  EXPECT_EQ(files::parse_json(files::indented(files::parse_json(text))).dump(), text);
}

TEST(Json, RefusesDeepNesting) {
  EXPECT_THAT(error_of([] { files::parse_json(std::string(1'000'000, '[')); }),
              HasSubstr("nested more than 64"));
}

TEST(DumpName, ReadsKernelsWithHyphensAndNegativeFormats) {
  const std::string text = "launch-1000-my-arg-kernel-arg016-texture-base0x7f00+0x10-a-fmt-1.bin";
  const DumpName name = DumpName::parse(text).value();
  EXPECT_EQ(formatted("{} {} {} {} {} {}", name.launch, name.kernel, name.offset, name.kind, name.shape,
                      name.format),
            "1000 my-arg-kernel 16 texture base0x7f00+0x10-a -1");
  EXPECT_EQ(name.file_name(), text);
}

TEST(DumpName, OtherNamesAreNotDumps) {
  for (const char* name :
       {"notes.txt", "launch-1-k-arg0-buffer-4-fmt1.before", "launch-x-k-arg0-buffer-4-fmt1.bin",
        "launch-1-k-arg0-image-4-fmt1.bin", "launch-1-k-arg0-buffer-4-fmt.bin", "launch-1-fmt1.bin"}) {
    EXPECT_FALSE(DumpName::parse(name)) << name;
  }
}

DumpedLaunch sample_launch() {
  using Role = DumpedArgument::Role;
  return {7,
          "k",
          "sm_90",
          3,
          128,
          16,
          {{"a", 0, Role::Value, DType::F64, 0xfff8000000000001},
           {"x", 8, Role::InOut, DType::F16, 0, {2, 3}, {-3, 1}, 1, 6, true}}};
}

TEST(Manifest, ReadsBackWhatWasWritten) {
  EXPECT_TRUE(parse_manifest(manifest_heading() + manifest_line(sample_launch())) ==
              std::vector{sample_launch()});
}

TEST(Manifest, ARefusalNamesTheLineAndTheCause) {
  const auto error_with = [](const std::string& old_text, const std::string& new_text) {
    std::string text = manifest_heading() + manifest_line(sample_launch());
    return error_of([&] { parse_manifest(text.replace(text.find(old_text), old_text.size(), new_text)); });
  };
  EXPECT_THAT(error_with("\"version\":2", "\"version\":3"), HasSubstr("line 1: it has version 3"));
  EXPECT_THAT(error_with("]}\n", ""), HasSubstr("line 2: invalid JSON"));
  EXPECT_THAT(error_with("\"k\"", "\"../k\""), HasSubstr("'../k' is not a name"));
  EXPECT_THAT(error_with("[2,3]", "[2,2]"), HasSubstr("does not fit its description"));
  EXPECT_THAT(error_with("[-3,1]", "[-4,1]"), HasSubstr("does not lie in its memory"));
  EXPECT_THAT(error_with("\"offset\":8", "\"offset\":9"), HasSubstr("wrong offset"));
}

}  // namespace
}  // namespace surefuse::files
