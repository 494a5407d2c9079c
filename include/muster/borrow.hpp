// For a Python extension: the Comm and the Barriers that Python made, in place of a second attach.
//
//     muster::Comm comm = muster::borrow_comm(loan);  // in Python, loan = comm.lend()
//
// What is borrowed keeps the attachment alive, so Python may close its Comm first, though not
// during these calls. That still frees Python's buffers. If it also ends NCCL's communicator, as
// after Comm.from_mpi, then waits are aborted and collective calls throw.
#pragma once

#include <fcntl.h>
#include <semaphore.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "muster/muster.hpp"

namespace muster {
namespace detail {

/// What `lend` gives the address of. The package's _loan.py lays it out, and never frees it.
struct Loan {
  static constexpr std::uint64_t expected_magic = 0x4d55'5354'4c4f'4e31;

  std::uint64_t magic;
  decltype(&muster_version) library;  ///< tells copies of libmuster apart
  std::int32_t device_layout;
  std::int32_t nccl_version;
  muster_comm_t* comm;  ///< null once Python has closed it
  /// Counts the owners but one. Whoever finds it at zero is the last, and detaches and frees it.
  sem_t* other_owners;
  muster_barriers_t* barriers;  ///< null in the loan of a Comm
  const char* name;
  std::uint64_t device_handle;

  /// The copy goes through a pipe, so a wild address gives an error and not a fault.
  static Loan at(std::uint64_t address) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
      throw Error(MUSTER_ERROR_SYSTEM, "cannot borrow: the process is out of file descriptors");
    Loan loan{};
    constexpr ssize_t bytes = sizeof loan;
    const bool readable = write(ends[1], reinterpret_cast<const void*>(address), bytes) == bytes &&
                          read(ends[0], &loan, bytes) == bytes;
    close(ends[0]);
    close(ends[1]);
    if (!readable || loan.magic != expected_magic)
      refuse(std::to_string(address) + " is not what lend() returned in this process");
    if (loan.comm == nullptr) refuse("the Comm is closed");
    loan.require_same_build();
    return loan;
  }

  Comm to_comm() const {
    const auto give_back = [owners = other_owners](muster_comm_t* owned) {
      if (sem_trywait(owners) == 0) return;
      muster_comm_detach(owned);
      sem_destroy(owners);
      std::free(owners);
    };
    sem_post(other_owners);
    return Comm(Comm::Attached{{comm, give_back}});
  }

  Barriers to_barriers() const {
    if (barriers == nullptr) refuse("this loan is a Comm's: lend what comm.reserve() returned");
    return to_comm().named(barriers, name, device_handle);
  }

 private:
  [[noreturn]] static void refuse(const std::string& cause,
                                  muster_result_t result = MUSTER_ERROR_INVALID_ARGUMENT) {
    throw Error(result, "cannot borrow: " + cause);
  }

  static std::string dotted(int version) {
    return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
           std::to_string(version % 100);
  }

  void require_same_build() const {
    if (library != &muster_version || device_layout != MUSTER_DEVICE_LAYOUT) {
      refuse(
          "this extension has another copy of Muster than Python has. Build it again, with "
          "muster.extension_flags()",
          MUSTER_ERROR_VERSION);
    }
    if (nccl_version != NCCL_VERSION_CODE) {
      refuse("this extension was built against NCCL " + dotted(NCCL_VERSION_CODE) +
                 ", and the Comm was attached for " + dotted(nccl_version) +
                 ". Make the Comm with nccl_version=" + std::to_string(NCCL_VERSION_CODE),
             MUSTER_ERROR_VERSION);
    }
  }
};

}  // namespace detail

/// Not collective. `loan` is from Comm.lend(), or from Barriers.lend() for the Comm that has them.
inline Comm borrow_comm(std::uint64_t loan) { return detail::Loan::at(loan).to_comm(); }

/// Not collective. `loan` is from Barriers.lend().
inline Barriers borrow_barriers(std::uint64_t loan) { return detail::Loan::at(loan).to_barriers(); }

}  // namespace muster
