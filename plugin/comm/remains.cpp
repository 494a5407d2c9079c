#include "remains.hpp"

#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "driver.hpp"

namespace muster::host {
namespace {

constexpr std::size_t kept_for_each_device = 64;

struct Registry {
  std::mutex mutex;
  std::set<Remains*> all;
  std::map<int, std::deque<std::unique_ptr<Remains>>> closed;
};

/// Never destroyed, because a static Comm may outlive this library's statics.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

/// CUDA gives no number twice. It is 0 for memory that CUDA does not know.
unsigned long long allocation_at(const void* address) {
  unsigned long long number = 0;
  const CUresult result = driver().pointer_attribute(&number, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                                     reinterpret_cast<CUdeviceptr>(address));
  return result == CUDA_SUCCESS ? number : 0;
}

}  // namespace

Remains::~Remains() {
  {
    const std::scoped_lock lock(registry().mutex);
    registry().all.erase(this);
  }
  if (is_mapped()) {
    ledger.print_failures();
    return;
  }
  // These addresses may be somebody else's by now.
  for (auto& page : pages_) std::ignore = page.release();
  for (auto& image : images_) std::ignore = image.release();
  for (auto& words : status_words_) std::ignore = words.release();
}

detail::MonitorPage* Remains::new_page() {
  pages_.push_back(make_pinned<detail::MonitorPage>());
  if (first_page_ == nullptr) {
    first_page_ = pages_.front().get();
    allocation_ = allocation_at(first_page_);
  }
  return pages_.back().get();
}

void* Remains::new_image(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocate device memory");
  images_.push_back(DeviceMemory(memory));
  return memory;
}

StatusWords* Remains::new_status_words() {
  return status_words_.emplace_back(make_pinned<StatusWords>()).get();
}

bool Remains::is_mapped() const {
  return first_page_ == nullptr || allocation_at(first_page_) == allocation_;
}

void Remains::print_at_exit() {
  // After CUDA's own handler is registered, so that this one runs first.
  static const int registered = std::atexit(print_all);
  std::ignore = registered;
  const std::scoped_lock lock(registry().mutex);
  registry().all.insert(this);
}

void Remains::print_all() {
  const std::scoped_lock lock(registry().mutex);
  for (Remains* remains : registry().all) {
    if (remains->is_mapped()) remains->ledger.print_failures();
  }
}

void Remains::close(std::unique_ptr<Remains> remains) {
  if (!remains->is_mapped()) return;
  remains->ledger.close();
  std::unique_ptr<Remains> oldest;  // destroyed after the lock is released
  const std::scoped_lock lock(registry().mutex);
  auto& closed = registry().closed[remains->device_];
  for (const auto& earlier : closed) {
    if (earlier->is_mapped()) earlier->ledger.print_failures();
  }
  closed.push_back(std::move(remains));
  if (closed.size() <= kept_for_each_device) return;
  oldest = std::move(closed.front());
  closed.pop_front();
}

}  // namespace muster::host
