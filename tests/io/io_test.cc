#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <random>
#include <thread>

#include "base/utf8.h"
#include "io/checksum.h"
#include "io/elements.h"
#include "io/json_text.h"
#include "io/number_text.h"
#include "io/tensor_file.h"

namespace mind::io {
namespace {

class Files : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = testing::TempDir() + "mind-io-XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + '/' + name; }
  int64_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

 private:
  std::string folder_;
};

std::vector<NamedTensor> read_all(const std::string& bytes, const std::string& name) {
  TensorFile file(own(bytes), name);
  std::vector<NamedTensor> tensors;
  tensors.reserve(file.names().size());
  for (size_t i = 0; i < file.names().size(); ++i) {
    tensors.push_back({file.names()[i], file.tensor(i)});
  }
  return tensors;
}

TEST(Hashes, MatchThePublishedVectors) {
  EXPECT_EQ(sha256({""}), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(sha256({"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"}),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  const std::string part(125, 'a');
  EXPECT_EQ(sha256(std::vector<std::string_view>(8000, part)),
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
  EXPECT_EQ(crc32("123456789"), 0xcbf43926);
  EXPECT_EQ(crc32({}, crc32("6789", crc32("12345"))), 0xcbf43926);
}

TEST(Numbers, FitTheirDtypeOrAreRefused) {
  EXPECT_EQ(parse_number("18446744073709551615", DType::kU64), Scalar::of(DType::kU64, UINT64_MAX));
  EXPECT_EQ(parse_number("+3e2", DType::kI16), Scalar::of(DType::kI16, 300));
  EXPECT_EQ(parse_number("-1e-999", DType::kF32), Scalar::of(DType::kF32, -0.0));
  const std::string zeros(400, '0');
  for (const std::string& tiny : {"0." + zeros + "1", "0." + zeros + "1E+5", "1e-1" + zeros}) {
    EXPECT_EQ(parse_number(tiny, DType::kF64), Scalar::of(DType::kF64, 0.0)) << tiny;
  }
  for (const std::string& huge : {"1" + zeros + "e-5", "-1" + zeros + ".5", "0.1e1" + zeros}) {
    EXPECT_EQ(parse_number(huge, DType::kF64), std::nullopt) << huge;
  }
  // Just over a tie, which a step through double would round onto the tie and then down.
  EXPECT_EQ(parse_number("16777217.000000001", DType::kF32), Scalar::of(DType::kF32, 16777218));
  for (const char* text : {"256", "-1", "1.5", "nan", "", "+-1", "0x10", "1 "}) {
    EXPECT_FALSE(parse_number(text, DType::kU8)) << text;
  }
  EXPECT_FALSE(parse_number("9007199254740993.0", DType::kI64));
  EXPECT_FALSE(parse_number("9223372036854775808", DType::kI64));
  EXPECT_FALSE(parse_number("1e39", DType::kF32));
  EXPECT_FALSE(parse_number("2", DType::kBool));
}

TEST(Numbers, CompareExactlyAcrossDtypes) {
  const Scalar largest = Scalar::of(DType::kU64, UINT64_MAX);
  EXPECT_FALSE(is_same_number(largest, largest.cast(DType::kF64)));
  EXPECT_FALSE(is_same_number(largest, largest.cast(DType::kI64)));
  const Scalar odd = Scalar::of(DType::kI64, -(int64_t{1} << 53) - 1);
  EXPECT_FALSE(is_same_number(odd, odd.cast(DType::kF64)));
  EXPECT_TRUE(is_same_number(Scalar::of(DType::kI8, -7), Scalar::of(DType::kF16, -7)));
}

TEST(Utf8, OnlyWellFormedCharactersHaveALength) {
  for (const char32_t code : {0x0, 0x7f, 0x80, 0x7ff, 0x800, 0xd7ff, 0xe000, 0x10000, 0x10ffff}) {
    std::string text;
    append_utf8(text, code);
    EXPECT_EQ(character_length(text + "\xff"), text.size());
    EXPECT_EQ(first_code_point(text), code);
  }
  // A lone tail, a cut character, an overlong one, a surrogate, and one past the last.
  for (const char* text : {"\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_EQ(character_length(text), 0);
  }
  EXPECT_EQ(with_valid_utf8("€\xe2\x82!\xe2"), "€\ufffd\ufffd!\ufffd");
}

TEST(Json, StringsAreAlwaysValid) {
  EXPECT_EQ(json_text("é\"\n\xff\xed\xa0\x80"), "\"é\\\"\\n\ufffd\ufffd\ufffd\ufffd\"");
}

TEST_F(Files, AreReadAlignedWhetherSmallOrLarge) {
  for (const size_t size : {0, 1, 1 << 20}) {
    const std::string text(size, 'x');
    write_file_atomically(path("file"), {text, "!"});
    const FileBytes file = read_file(path("file"));
    EXPECT_EQ(file.bytes, text + '!');
    EXPECT_EQ(reinterpret_cast<uintptr_t>(file.bytes.data()) % 64, 0);
  }
}

TEST_F(Files, AreWrittenThroughLinksAndKeepTheirMode) {
  std::filesystem::create_symlink("target", path("link"));
  write_file_atomically(path("link"), {"first"});
  chmod(path("target").c_str(), 0600);
  write_file_atomically(path("link"), {"second"}, /*executable=*/true);
  EXPECT_TRUE(std::filesystem::is_symlink(path("link")));
  EXPECT_EQ(read_file(path("target")).bytes, "second");
  EXPECT_EQ(std::filesystem::status(path("target")).permissions(),
            std::filesystem::perms::owner_all);
  std::filesystem::create_symlink("loop", path("loop"));
  EXPECT_THROW(write_file_atomically(path("loop"), {"x"}), Error);
  EXPECT_EQ(file_count(), 3);
}

TEST_F(Files, PipesStayPipes) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const std::string text(300'000, 'p');
  std::jthread writer([&] { write_file_atomically(path("pipe"), {text}); });
  EXPECT_EQ(read_file(path("pipe")).bytes, text);
  EXPECT_TRUE(std::filesystem::is_fifo(path("pipe")));
}

TEST_F(Files, AreNeverSeenHalfWritten) {
  const std::string versions[] = {std::string(100'000, 'a'), std::string(50'000, 'b')};
  const auto rewrite = [&](const std::string& text) {
    for (int i = 0; i < 20; ++i) {
      write_file_atomically(path("file"), {text});
      const FileBytes seen = read_file(path("file"));
      EXPECT_TRUE(seen.bytes == versions[0] || seen.bytes == versions[1]);
    }
  };
  std::thread other(rewrite, versions[0]);
  rewrite(versions[1]);
  other.join();
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, EveryTruncationIsRefusedAndNoMutationEscapesAsAnythingButAnError) {
  const NamedTensor tensors[] = {{"a", Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6.5})},
                                 {"b", Tensor::of<int64_t>({2}, {7, -8})}};
  std::mt19937 random(1);
  for (const std::string name : {"t.npy", "t.npz", "t.safetensors", "t.csv"}) {
    const List<NamedTensor> written(tensors, name == "t.npy" || name == "t.csv" ? 1 : 2);
    write_tensors(path(name), written);
    const std::string bytes(read_file(path(name)).bytes);
    EXPECT_EQ(hash_tensors(read_all(bytes, name)), hash_tensors(written)) << name;
    for (size_t size = 0; size < bytes.size() && name != "t.csv"; ++size) {
      EXPECT_THROW(read_all(bytes.substr(0, size), name), Error) << name << ' ' << size;
    }
    for (int trial = 0; trial < 3000; ++trial) {
      std::string mutated = bytes;
      for (int i = 0; i <= trial % 3; ++i) {
        mutated[random() % bytes.size()] =
            trial % 2 == 0 ? random() : bytes[random() % bytes.size()];
      }
      try {
        const std::string digest = hash_tensors(read_all(mutated, name));
        EXPECT_TRUE(name != "t.npz" || digest == hash_tensors(written)) << "missed in " << trial;
      } catch (const Error& error) {
        EXPECT_TRUE(error.code == Code::kFileFormat || error.code == Code::kLimit) << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace mind::io
