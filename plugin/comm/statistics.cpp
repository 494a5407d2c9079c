#include "statistics.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "device.hpp"

namespace muster::host {

using detail::Table;

/// Device handles outlast their communicator, and must not lead to memory that has been freed.
Statistics::~Statistics() {
  reader_ = {};
  for (const Sheet& sheet : sheets_) {
    while (!sheet.words.empty()) remove(*sheet.words.begin());
  }
}

std::size_t Statistics::bytes(const Sheet& sheet) const {
  return Table{sheet.last_index}.bytes(ranks_);
}

void Statistics::zero(const Sheet& sheet) const {
  check(cudaMemsetAsync(sheet.memory.get(), 0, bytes(sheet), stream_.get()),
        "clear the statistics");
}

void Statistics::allocate(Sheet& sheet) const {
  if (sheet.memory) return;
  sheet.memory = allocate_in_stream(bytes(sheet), stream_.get());
  zero(sheet);
}

void Statistics::connect(const Sheet& sheet, bool enabled) const {
  const std::uint64_t bits = enabled ? Table::of(sheet.memory.get(), sheet.last_index).bits : 0;
  for (std::uint64_t* word : sheet.words) {
    check(cudaMemcpyAsync(word, &bits, sizeof bits, cudaMemcpyHostToDevice, stream_.get()),
          "switch the statistics");
  }
  check(cudaStreamSynchronize(stream_.get()), "switch the statistics");
}

void Statistics::add(const std::string& name, int barriers, std::uint64_t* word) {
  const std::scoped_lock lock(mutex_);
  auto sheet = std::ranges::find(sheets_, name, &Sheet::name);
  if (sheet == sheets_.end())
    sheet = sheets_.insert(sheet, {name, last_table_index(barriers, ranks_), {}, {}});
  sheet->words.insert(word);
  if (!enabled_since_) return;
  const SetUpScope scope(device_);
  allocate(*sheet);
  connect(*sheet, true);
}

void Statistics::remove(std::uint64_t* word) {
  const std::scoped_lock lock(mutex_);
  for (Sheet& sheet : sheets_) sheet.words.erase(word);
  if (!stream_) return;
  cudaMemsetAsync(word, 0, sizeof *word, stream_.get());
  cudaStreamSynchronize(stream_.get());
}

void Statistics::enable(bool enabled) {
  const std::scoped_lock lock(mutex_);
  if (enabled == enabled_since_.has_value()) return;
  const SetUpScope scope(device_);
  if (!stream_) stream_ = make_stream();
  for (Sheet& sheet : sheets_) allocate(sheet);  // all first, in case memory runs out
  for (const Sheet& sheet : sheets_) connect(sheet, enabled);
  const std::scoped_lock clock_lock(clock_mutex_);
  if (enabled_since_) earlier_ += Clock::now() - *enabled_since_;
  enabled_since_ = enabled ? std::optional(Clock::now()) : std::nullopt;
}

void Statistics::clear() {
  const std::scoped_lock lock(mutex_);
  if (!stream_) return;
  const SetUpScope scope(device_);
  for (const Sheet& sheet : sheets_) {
    if (sheet.memory) zero(sheet);
  }
  check(cudaStreamSynchronize(stream_.get()), "clear the statistics");
  const std::scoped_lock clock_lock(clock_mutex_);
  earlier_ = {};
  if (enabled_since_) enabled_since_ = Clock::now();
}

double Statistics::seconds() const {
  const std::scoped_lock lock(clock_mutex_);
  const Clock::duration latest =
      enabled_since_ ? Clock::now() - *enabled_since_ : Clock::duration{};
  return std::chrono::duration<double>(earlier_ + latest).count();
}

Readings Statistics::copy_out() const {
  struct alignas(Table::max_indices) Block {
    std::byte first;
  };
  const std::scoped_lock lock(mutex_);
  const SetUpScope scope(device_);
  Readings readings;
  for (const Sheet& sheet : sheets_) {
    if (!sheet.memory) continue;
    std::vector<Block> copy(bytes(sheet) / sizeof(Block) + 1);
    check(cudaMemcpyAsync(copy.data(), sheet.memory.get(), bytes(sheet), cudaMemcpyDeviceToHost,
                          stream_.get()),
          "read the statistics");
    check(cudaStreamSynchronize(stream_.get()), "read the statistics");
    readings.add(sheet.name, Table::of(copy.data(), sheet.last_index), ranks_);
  }
  return readings;
}

Readings Statistics::read(std::chrono::milliseconds patience) {
  const std::scoped_lock lock(reader_mutex_);
  const auto arrives = [&] { return reader_.wait_for(patience) == std::future_status::ready; };
  if (!reader_.valid() || arrives()) {  // or else an earlier call's is still stuck
    reader_ = std::async(std::launch::async, [this] { return copy_out(); });
    if (arrives()) return reader_.get();
  }
  throw Failure(MUSTER_ERROR_CUDA,
                "cannot read the statistics: their copy is queued behind a call that waits for the "
                "GPU. Ask roll_call, which needs no GPU, whether a wait has stalled");
}

}  // namespace muster::host
