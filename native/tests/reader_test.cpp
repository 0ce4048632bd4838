// Reading a batch's files, from the page cache and ahead, and the decoded cache's files.
#include "run/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "common/testing.h"
#include "run/store.h"
#include "run/waiting.h"

namespace {

using namespace pixelpipe;
using Bytes = std::vector<uint8_t>;
using testing::Random;

struct Folder {
  std::string path = std::filesystem::temp_directory_path() / "pixelpipe-XXXXXX";

  Folder() { CHECK(::mkdtemp(path.data())); }
  ~Folder() { std::filesystem::remove_all(path); }

  std::string write(const std::string& name, const Bytes& bytes) const {
    std::ofstream(path + "/" + name).write(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return path + "/" + name;
  }
};

Bytes noise(size_t size, Random& random) {
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.next());
  return bytes;
}

void make_storage(bool slow) {
  for (int left = slow ? 8 : 100'000; left > 0 || run::storage_is_slow() != slow; --left) {
    const run::WaitTimer timer(0);
    if (slow) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Whole files, ranges of one archive, and slices that cannot be read, whose expected bytes are empty.
struct Files : Folder {
  std::vector<run::FileSlice> slices;
  std::vector<Bytes> expected;

  explicit Files(Random& random) {
    const Bytes archive = noise(400'000, random);
    const std::string archive_path = write("archive", archive);
    for (int row = 0; row < 40; ++row) {
      run::FileSlice& slice = slices.emplace_back();
      const int size = random.between(1, row % 7 ? 9'000 : 200'000);
      if (row % 2) {
        slice.path = write(std::to_string(row), expected.emplace_back(noise(size, random)));
        continue;
      }
      slice = {archive_path, -1, {}, random.between(0, 200'000), size};
      expected.emplace_back(archive.begin() + slice.offset, archive.begin() + slice.offset + size);
    }
    slices[3].path += "-absent";
    slices[4].size = 400'001;
    slices[5].path = path;
    slices[6].stamp = {400'000, 1};
    slices[7] = {};
    for (int row = 3; row <= 7; ++row) expected[row].clear();
  }
};

}  // namespace

TEST(a_reader_gives_each_files_bytes_whatever_the_storage_and_the_budget) {
  Random random(0);
  const Files files(random);
  for (const bool slow : {false, true}) {
    for (const size_t budget : {size_t{0}, size_t{20'000}, size_t{300'000}, run::Reader::kBatchBytes}) {
      make_storage(slow);
      run::Reader reader(files.slices, nullptr, budget);
      Scratch<uint8_t> scratch;
      for (size_t row = 0; row < files.slices.size(); ++row) {
        const Bytes& expected = files.expected[row];
        const run::Content start = reader.start_of(row, 100, scratch);
        CHECK(start.size >= std::min<size_t>(100, expected.size()) && start.size <= expected.size());
        CHECK(expected.empty() ? !start.data : start.total == expected.size());
        CHECK(std::equal(start.data, start.data + start.size, expected.begin()));
      }
      for (int pass = 0; pass < 2; ++pass) {
        for (size_t row = 0; row < files.slices.size(); ++row) {
          const run::Content whole = reader.whole(row, scratch);
          CHECK(Bytes(whole.data, whole.data + whole.size) == files.expected[row]);
          reader.release(row);
        }
      }
    }
  }
}

TEST(a_reader_may_end_while_its_files_are_being_read) {
  Random random(1);
  const Files files(random);
  for (size_t row = 0; row < 20; ++row) {
    make_storage(true);
    Scratch<uint8_t> scratch;
    run::Reader reader(files.slices);
    CHECK(reader.whole(row, scratch).size == files.expected[row].size());
    reader.release(row + 1);
  }
}

TEST(identities_differ_between_slices_and_between_versions_of_a_file) {
  Random random(2);
  const Files files(random);
  make_storage(false);
  const std::vector<run::Identity> before = run::identify(files.slices);
  files.write("1", files.expected[1]);
  make_storage(true);
  const std::vector<run::Identity> after = run::identify(files.slices);
  for (size_t row = 0; row < before.size(); ++row) {
    const bool has_none = row == 3 || row == 5 || row == 7;
    CHECK((before[row] == after[row]) == (row != 1));
    CHECK(has_none ? before[row] == run::Identity{} : std::count(before.begin(), before.end(), before[row]) == 1);
  }
}

TEST(a_damaged_store_gives_the_right_bytes_or_none) {
  Random random(3);
  std::vector<Bytes> contents;
  std::vector<run::Identity> keys;
  std::vector<run::Stored> arrays;
  for (size_t row = 0; row < 60; ++row) {
    contents.push_back(noise(6 * row, random));
    keys.push_back({random.next(), random.next()});
    arrays.push_back({contents.back().data(), 3, {3, 2, row}, nullptr});
  }
  size_t lost = 0;
  for (int round = 0; round < 150; ++round) {
    const Folder folder;
    const int segment = ::open(folder.write("0000002a.segment", {}).c_str(), O_WRONLY);
    run::Store(folder.path).add(segment, 42, 0, keys, arrays);
    const int index = ::open((folder.path + "/index").c_str(), O_WRONLY);
    const int damaged = round % 2 ? segment : index, size = static_cast<int>(::lseek(damaged, 0, SEEK_END));
    for (int left = round; left > 0; --left) {
      const uint8_t byte = static_cast<uint8_t>(random.next());
      CHECK(::pwrite(damaged, &byte, 1, random.between(0, size - 1)) == 1);
    }
    if (round % 5 == 4) CHECK(::ftruncate(damaged, random.between(0, size)) == 0);
    ::close(segment);
    ::close(index);
    const std::vector<run::Stored> found = run::Store(folder.path).find(keys);
    for (size_t row = 0; row < keys.size(); ++row) {
      lost += !found[row].data;
      if (round > 0 && !found[row].data) continue;
      CHECK(found[row].axes == 3 && found[row].shape[2] == row);
      CHECK(Bytes(found[row].data, found[row].data + found[row].size()) == contents[row]);
    }
  }
  CHECK(lost > 0);
}
