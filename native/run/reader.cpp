#include "run/reader.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <limits>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "run/reading_threads.h"
#include "run/segments.h"
#include "run/waiting.h"

namespace pixelpipe::run {
namespace {

// From the page cache, this much is read whole at first sight. More would have left the CPU's caches before its turn.
constexpr size_t kFirstBytes = 4 << 20;
// What is read ahead of a file that does not fit in the budget: enough for the header of a camera's JPEG.
constexpr size_t kHeadBytes = 128 << 10;
constexpr std::chrono::milliseconds kCancelPeriod{20};

std::atomic<size_t> process_bytes{0};
thread_local Scratch<uint8_t> spare_first_files;

// A file that is opened by whichever of its slices is read first.
class Handle {
 public:
  std::shared_ptr<OpenFile> open(const FileSlice& slice) {
    const std::lock_guard lock(mutex_);
    if (file_) return file_;
    auto file = std::make_shared<OpenFile>(slice);
    if (file->may_stay_open()) file_ = file;
    return file;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<OpenFile> file_;
};

// Only the thread that has made an entry busy may touch the rest of it, and the Reader's own thread an idle one.
struct Entry {
  enum class State { kIdle, kQueued, kBusy };

  State state = State::kIdle;
  FileSlice slice;
  std::shared_ptr<Handle> handle;
  Content content;
  Scratch<uint8_t> memory;
  size_t charged = 0;
  bool is_released = false;
  std::optional<bool> is_segmented;

  bool is_whole() const { return content.data && content.size == content.total; }
  bool is_wanted() const {
    return !is_released && !is_whole() && is_segmented != true && (slice.descriptor >= 0 || !slice.path.empty());
  }

  bool check_segmented(const OpenFile& file) {
    uint8_t start[4];
    if (!is_segmented)
      is_segmented = file.size_of(slice) > kFirstBytes && file.read(slice, start, 4) && has_segments(start, 4);
    return *is_segmented;
  }

  std::shared_ptr<OpenFile> open() {
    if (!handle) handle = std::make_shared<Handle>();
    return handle->open(slice);
  }

  void keep(const OpenFile& file, uint8_t* place, size_t count) {
    if (!file.read(slice, place, count)) return;
    content.data = place;
    content.size = count;
    if (is_whole()) handle.reset();
  }
};

using State = Entry::State;

bool take(std::atomic<size_t>& used, size_t count, size_t most) {
  for (size_t now = used; now + count <= most;) {
    if (used.compare_exchange_weak(now, now + count)) return true;
  }
  return false;
}

}  // namespace

struct Reader::Shared {
  std::vector<Entry> entries;
  size_t budget;
  std::atomic<size_t> bytes{0};

  std::mutex mutex;  // for the entries' states, and what follows
  std::condition_variable finished;
  std::deque<size_t> queue;
  size_t threads = 0;
  const Entry* awaited = nullptr;

  ~Shared() { process_bytes -= bytes; }

  bool charge(Entry& entry) {
    const size_t count = entry.content.total;
    if (entry.charged >= count) return true;
    refund(entry);
    if (!take(bytes, count, budget)) return false;
    if (!take(process_bytes, count, kProcessBytes)) {
      bytes -= count;
      return false;
    }
    entry.charged = count;
    return true;
  }

  void refund(Entry& entry) {
    if (entry.charged == 0) return;
    bytes -= entry.charged;
    process_bytes -= entry.charged;
    entry.charged = 0;
  }

  // A failure only leaves the file unread. It is met again, and reported, by the thread that wants the file.
  void fetch(Entry& entry) noexcept try {
    const bool was_seen = entry.content.total > 0;
    const std::shared_ptr<OpenFile> file = entry.open();
    const size_t total = file->size_of(entry.slice);
    entry.content = {nullptr, 0, total};
    const size_t count = !entry.check_segmented(*file) && charge(entry) ? total
                         : was_seen                                     ? 0
                                                                        : std::min(total, kHeadBytes);
    if (count > 0) entry.keep(*file, entry.memory.reserve(count), count);
  } catch (const std::exception&) {
  }

  void fetch(Entry& entry, std::unique_lock<std::mutex>& lock) {
    entry.state = State::kBusy;
    lock.unlock();
    fetch(entry);
    lock.lock();
    entry.state = State::kIdle;
    if (awaited == &entry) finished.notify_one();
  }

  void drain() {
    std::unique_lock lock(mutex);
    while (!queue.empty()) {
      Entry& entry = entries[queue.front()];
      queue.pop_front();
      if (entry.state == State::kQueued) fetch(entry, lock);
    }
    --threads;
  }

  void enqueue(size_t row) {
    queue.push_back(row);
    entries[row].state = State::kQueued;
  }
};

Reader::Reader(std::vector<FileSlice> slices, const std::atomic<bool>* cancelled, size_t budget)
    : shared_(std::make_shared<Shared>()), cancelled_(cancelled), forks_(count_forks()) {
  shared_->budget = budget;
  shared_->entries.resize(slices.size());
  std::unordered_map<std::string_view, const Entry*> archives;
  for (size_t row = 0; row < slices.size(); ++row) {
    Entry& entry = shared_->entries[row];
    entry.slice = std::move(slices[row]);
    if (entry.slice.size < 0 || entry.slice.path.empty()) continue;
    const Entry& first = *archives.emplace(entry.slice.path, &entry).first->second;
    const bool alike = &first != &entry && first.slice.stamp.size == entry.slice.stamp.size;
    entry.handle = alike ? first.handle : std::make_shared<Handle>();
  }
}

Reader::~Reader() {
  if (first_files_.data()) std::swap(spare_first_files, first_files_);
  if (!is_ahead_ || is_orphan()) return;
  const std::lock_guard lock(shared_->mutex);
  shared_->queue.clear();
}

// In the child of a fork, reads that were under way never end, and locks that were held are never let go.
bool Reader::is_orphan() const { return is_ahead_ && forks_ != count_forks(); }

Content Reader::start_of(size_t row, size_t count, Scratch<uint8_t>& scratch) {
  return read(row, count, true, scratch);
}

Content Reader::whole(size_t row, Scratch<uint8_t>& scratch) {
  return read(row, std::numeric_limits<size_t>::max(), false, scratch);
}

bool Reader::is_segmented(size_t row) {
  Entry& entry = shared_->entries.at(row);
  if (is_orphan()) return false;
  if (is_ahead_ || storage_is_slow()) wait_for(row);
  return entry.is_segmented ? *entry.is_segmented : !entry.is_whole() && entry.check_segmented(*entry.open());
}

const FileSlice& Reader::slice(size_t row) const { return shared_->entries.at(row).slice; }

Content Reader::read(size_t row, size_t count, bool keep, Scratch<uint8_t>& scratch) {
  Entry& entry = shared_->entries.at(row);
  if (is_orphan()) return {};
  if (is_ahead_ || storage_is_slow()) wait_for(row);
  if (entry.is_whole() || entry.content.size >= count) return entry.content;

  const std::shared_ptr<OpenFile> file = entry.open();
  const size_t total = file->size_of(entry.slice);
  entry.content = {nullptr, 0, total};
  if (total == 0) return {};
  if (keep && total <= kFirstBytes - first_bytes_) {
    if (!first_files_.data()) std::swap(first_files_, spare_first_files);
    entry.keep(*file, first_files_.reserve(kFirstBytes) + first_bytes_, total);
    first_bytes_ += total;
    return entry.content;
  }
  if (keep && !file->may_stay_open() && !entry.check_segmented(*file) && shared_->charge(entry)) {
    entry.keep(*file, entry.memory.reserve(total), total);
    return entry.content;
  }
  count = std::min(count, total);
  return file->read(entry.slice, scratch.reserve(count), count) ? Content{scratch.data(), count, total} : Content{};
}

void Reader::wait_for(size_t row) {
  Shared& shared = *shared_;
  if (!is_ahead_) {
    is_ahead_ = true;
    forks_ = count_forks();
    for (size_t later = row; later < shared.entries.size(); ++later) {
      if (shared.entries[later].is_wanted()) shared.enqueue(later);
    }
    if (shared.queue.size() > 1) call_threads(shared.queue.size() - 1);
  }
  Entry& entry = shared.entries[row];
  std::unique_lock lock(shared.mutex);
  // Rather than wait for a thread that may never come.
  if (entry.state == State::kQueued) return shared.fetch(entry, lock);
  shared.awaited = &entry;
  while (!shared.finished.wait_for(lock, kCancelPeriod, [&] { return entry.state == State::kIdle; })) {
    if (cancelled_ && cancelled_->load(std::memory_order_relaxed)) throw Cancelled();
  }
}

void Reader::call_threads(size_t wanted) {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->threads += wanted = std::min(wanted, kInFlight - shared_->threads);
  }
  call_on_reading_threads(wanted, [shared = std::weak_ptr(shared_)] {
    if (const std::shared_ptr<Shared> alive = shared.lock()) alive->drain();
  });
}

void Reader::release(size_t row) {
  if (is_orphan()) return;
  Shared& shared = *shared_;
  Entry& entry = shared.entries.at(row);
  std::unique_lock lock(shared.mutex);
  if (entry.state == State::kBusy) return;
  entry.state = State::kIdle;
  entry.is_released = true;
  lock.unlock();
  entry.handle.reset();
  if (entry.memory.data()) entry.content = {};
  entry.memory.release();
  shared.refund(entry);
  if (!is_ahead_) return;

  // The room goes to the next files that did not fit.
  size_t added = 0;
  lock.lock();
  for (next_large_ = std::max(next_large_, row + 1); next_large_ < shared.entries.size(); ++next_large_) {
    Entry& large = shared.entries[next_large_];
    if (large.state != State::kIdle) break;
    if (!large.is_wanted() || large.content.total == 0 || large.content.total > shared.budget) continue;
    if (!shared.charge(large)) break;
    shared.enqueue(next_large_);
    ++added;
  }
  lock.unlock();
  if (added > 0) call_threads(added);
}

}  // namespace pixelpipe::run
