// A lock that ThreadSanitizer does not see. An ordinary one in the seam would order the ranks'
// memory accesses, and so stand in for a fence that a protocol lacks.
#pragma once

#include <mutex>

// ThreadSanitizer's run-time library defines these. Without it they are null.
extern "C" {
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);  // and reads
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}

namespace muster::seam {

class HiddenLock {
 public:
  explicit HiddenLock(std::mutex& mutex) : mutex_(mutex) {
    annotate(AnnotateIgnoreSyncBegin);
    annotate(AnnotateIgnoreWritesBegin);
    mutex_.lock();
  }

  ~HiddenLock() {
    mutex_.unlock();
    annotate(AnnotateIgnoreWritesEnd);
    annotate(AnnotateIgnoreSyncEnd);
  }

  HiddenLock(const HiddenLock&) = delete;
  HiddenLock& operator=(const HiddenLock&) = delete;

 private:
  static void annotate(void (*annotation)(const char*, int)) {
    if (annotation != nullptr) annotation(__FILE__, __LINE__);
  }

  std::mutex& mutex_;
};

}  // namespace muster::seam
