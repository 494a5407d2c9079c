// The entry points of libmuster.so, as far as they go without a GPU.
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "muster/muster.hpp"

extern "C" muster_result_t attach_from_c(ncclComm_t nccl);

namespace {
int loaded_nccl = NCCL_VERSION_CODE;
}

// Takes the place of NCCL's, so that a test can choose the version that seems to be loaded.
ncclResult_t ncclGetVersion(int* version) {
  *version = loaded_nccl;
  return ncclSuccess;
}

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void expect_invalid(muster_result_t result, const char* cause) {
  EXPECT_EQ(result, MUSTER_ERROR_INVALID_ARGUMENT) << cause;
  EXPECT_THAT(muster_last_error(), HasSubstr(cause));
}

TEST(Api, AnOlderNcclIsRefusedWithBothVersions) {
  loaded_nccl = NCCL_VERSION(2, 28, 9);
  EXPECT_EQ(attach_from_c(nullptr), MUSTER_ERROR_VERSION);
  loaded_nccl = NCCL_VERSION_CODE;
  EXPECT_THAT(muster_last_error(), HasSubstr("loaded NCCL 2.28.9"));
  EXPECT_THAT(muster_last_error(), HasSubstr("against NCCL 2." + std::to_string(NCCL_MINOR)));
}

TEST(Api, EveryNullArgumentIsNamed) {
  std::size_t count = 0;
  std::uint32_t* flag = nullptr;
  muster_comm_info_t info = MUSTER_COMM_INFO_INITIALIZER;
  muster_window_info_t window_info;
  muster_buffer_t* buffer = nullptr;
  void* data = nullptr;
  ncclWindow_t window = nullptr;
  muster_status_t status = 0;
  const Stall stall{.late_rank = 1};

  expect_invalid(attach_from_c(nullptr), "communicator is null");
  expect_invalid(muster_comm_attach(nullptr, nullptr, nullptr), "'comm'");
  expect_invalid(muster_comm_info(nullptr, &info), "'comm'");
  expect_invalid(muster_comm_info(nullptr, nullptr), "'info'");
  expect_invalid(muster_comm_device(nullptr, &info, 0), "'comm'");
  expect_invalid(muster_monitor_create(0, 1, 0, nullptr), "'monitor'");
  muster_status_report_t report = MUSTER_STATUS_REPORT_INITIALIZER;
  muster_barriers_t* barriers = nullptr;
  std::uint64_t handle = 0;
  expect_invalid(muster_monitor_status(nullptr, &report), "'monitor'");
  expect_invalid(muster_monitor_clear_status(nullptr, nullptr), "'report'");
  expect_invalid(muster_comm_reset(nullptr), "'comm'");
  expect_invalid(muster_comm_reserve(nullptr, "a", 1, &barriers, &handle), "'comm'");
  expect_invalid(muster_comm_reserve(nullptr, "a", 1, nullptr, &handle), "'barriers'");
  expect_invalid(muster_barriers_device(nullptr, &info, 0), "'barriers'");
  expect_invalid(muster_buffer_clear_on_reset(nullptr), "'buffer'");
  expect_invalid(muster_monitor_flag(nullptr, &flag), "'monitor'");
  expect_invalid(muster_monitor_abort(nullptr), "'monitor'");
  expect_invalid(muster_monitor_roll_call(nullptr, nullptr, 0, &count), "'monitor'");
  expect_invalid(muster_find_absent(nullptr, 1, nullptr, 0, &count), "'stalls'");
  expect_invalid(muster_find_absent(&stall, 1, nullptr, 1, &count), "'ranks'");
  expect_invalid(muster_find_absent(&stall, 1, nullptr, 0, nullptr), "'count'");
  expect_invalid(muster_buffer_allocate(nullptr, 1, &buffer, &data, &window), "'comm'");
  expect_invalid(muster_buffer_allocate(nullptr, 1, nullptr, &data, &window), "'buffer'");
  expect_invalid(muster_buffer_allocate(nullptr, 1, &buffer, nullptr, &window), "'data'");
  expect_invalid(muster_buffer_allocate(nullptr, 1, &buffer, &data, nullptr), "'window'");
  muster_comm_t* comm = nullptr;
  expect_invalid(muster_comm_attach_all(nullptr, 1, nullptr, nullptr, &comm), "'nccls'");
  expect_invalid(muster_comm_attach_all(nullptr, 1, nullptr, nullptr, nullptr), "'comms'");
  expect_invalid(muster_buffer_allocate_all(nullptr, 1, 1, &buffer, &data, &window), "'comms'");
  expect_invalid(muster_buffer_allocate_all(&comm, 1, 1, &buffer, &data, &window), "'comm'");
  expect_invalid(muster_buffer_allocate_all(&comm, 1, 1, &buffer, &data, nullptr), "'windows'");
  expect_invalid(muster_window_info(nullptr, nullptr, &window_info), "'comm'");
  expect_invalid(muster_stream_barrier(nullptr, nullptr, nullptr), "'comm'");
  expect_invalid(muster_stream_status(nullptr, &status), "'comm'");
  expect_invalid(muster_stream_status(nullptr, nullptr), "'status'");
}

TEST(Api, ValuesOutOfRangeAreNamed) {
  muster_monitor_t* monitor = nullptr;
  std::size_t count = 0;
  const Stall stall{};
  muster_comm_info_t info{};
  expect_invalid(muster_monitor_create(-1, 1, 0, &monitor), "rank is -1");
  expect_invalid(muster_monitor_create(0, NAN, 0, &monitor), "stall_seconds");
  expect_invalid(muster_monitor_create(0, -1, 0, &monitor), "stall_seconds is -1");
  expect_invalid(muster_find_absent(&stall, SIZE_MAX, nullptr, 0, &count), "stall_count");
  expect_invalid(muster_comm_attach_all(nullptr, SIZE_MAX, nullptr, nullptr, nullptr), "count is");
  expect_invalid(muster_comm_info(nullptr, &info), "MUSTER_COMM_INFO_INITIALIZER");
  info.struct_size = SIZE_MAX;
  EXPECT_EQ(muster_comm_info(nullptr, &info), MUSTER_ERROR_VERSION);
  EXPECT_THAT(muster_last_error(), HasSubstr("newer headers"));
}

TEST(Api, AFailedCallLeavesNullHandles) {
  int junk = 0;
  auto* monitor = reinterpret_cast<muster_monitor_t*>(&junk);
  auto* comm = reinterpret_cast<muster_comm_t*>(&junk);
  auto* buffer = reinterpret_cast<muster_buffer_t*>(&junk);
  auto* window = reinterpret_cast<ncclWindow_t>(&junk);
  void* data = &junk;
  EXPECT_NE(muster_monitor_create(-1, 1, 0, &monitor), MUSTER_SUCCESS);
  EXPECT_NE(muster_comm_attach(nullptr, nullptr, &comm), MUSTER_SUCCESS);
  EXPECT_NE(muster_buffer_allocate(nullptr, 1, &buffer, &data, &window), MUSTER_SUCCESS);
  EXPECT_THAT((std::array<void*, 5>{monitor, comm, buffer, window, data}), testing::Each(nullptr));
}

TEST(Api, AListIsCountedInFullAndStoredAsFarAsThereIsRoom) {
  const std::array stalls{Stall{.late_rank = INT32_MAX}, Stall{.late_rank = 1},
                          Stall{.late_rank = INT32_MIN, .kind = -1}};
  const auto absent = [&](std::size_t capacity) {
    std::array ranks{-1, -1, -1};
    std::size_t count = 0;
    EXPECT_EQ(muster_find_absent(stalls.data(), stalls.size(), ranks.data(), capacity, &count),
              MUSTER_SUCCESS);
    EXPECT_EQ(count, 2U);
    return ranks;
  };
  EXPECT_THAT(absent(0), ElementsAre(-1, -1, -1));
  EXPECT_THAT(absent(1), ElementsAre(1, -1, -1));
  EXPECT_THAT(absent(SIZE_MAX), ElementsAre(1, INT32_MAX, -1));
  EXPECT_TRUE(find_absent({}).empty());
}

TEST(Api, EachThreadHasItsOwnLastError) {
  expect_invalid(muster_monitor_abort(nullptr), "'monitor'");
  std::thread([] {
    EXPECT_STREQ(muster_last_error(), "");
    expect_invalid(muster_stream_status(nullptr, nullptr), "'status'");
  }).join();
  EXPECT_THAT(muster_last_error(), HasSubstr("'monitor'"));
}

TEST(Api, ACollectiveCallIsRefusedInAnNcclGroupAndLeavesItOpen) {
  EXPECT_TRUE(Comm::attach_all({}).empty());
  ASSERT_EQ(ncclGroupStart(), ncclSuccess);
  expect_invalid(muster_comm_attach_all(nullptr, 0, nullptr, nullptr, nullptr), "ncclGroupStart");
  expect_invalid(muster_buffer_allocate_all(nullptr, 0, 1, nullptr, nullptr, nullptr),
                 "ncclGroupStart");
  EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
  EXPECT_TRUE(Comm::allocate_all<int>({}, 1).empty());
}

TEST(Api, ReleasingNothingIsAllowed) {
  EXPECT_EQ(muster_comm_detach(nullptr), MUSTER_SUCCESS);
  EXPECT_EQ(muster_buffer_free(nullptr), MUSTER_SUCCESS);
  EXPECT_EQ(muster_monitor_destroy(nullptr), MUSTER_SUCCESS);
}

TEST(Api, AStatusDecodesToItsCodeAndLateRank) {
  int late_rank = 0;
  for (const int rank : {-1, 0, 2, Status::max_ranks - 1}) {
    EXPECT_EQ(muster_decode_status(Status(StatusCode::timed_out, rank).bits(), &late_rank),
              MUSTER_STATUS_TIMED_OUT);
    EXPECT_EQ(late_rank, rank);
  }
  EXPECT_EQ(muster_decode_status(0, nullptr), MUSTER_STATUS_OK);
}

TEST(Api, TheCppDefaultsAreTheCDefaults) {
  const muster_config_t c = MUSTER_CONFIG_INITIALIZER;
  const Config cpp;
  EXPECT_EQ(
      std::tuple(cpp.barriers, cpp.stream_barriers, int{cpp.multimem}, static_cast<int>(cpp.gin),
                 cpp.gin_contexts, cpp.gin_signals, cpp.gin_fan_out, int{cpp.gin_strong_signals},
                 cpp.stall_seconds, int{cpp.print_stalls}),
      std::tuple(c.barriers, c.stream_barriers, c.multimem, c.gin, c.gin_contexts, c.gin_signals,
                 c.gin_fan_out, c.gin_strong_signals, c.stall_seconds, c.print_stalls));
  EXPECT_EQ(c.stall_seconds, 30);
  EXPECT_EQ(cpp.grid_barriers, c.grid_barriers);
  EXPECT_EQ(int{cpp.gin_compact}, c.gin_compact);
  const muster_stream_options_t options = MUSTER_STREAM_OPTIONS_INITIALIZER;
  EXPECT_EQ(static_cast<std::uint64_t>(StreamOptions{}.order), options.order);
}

TEST(Api, EnablingTheTransportPointsNcclAtThePlugin) {
  if (muster_enable_transport() == MUSTER_ERROR_UNSUPPORTED) GTEST_SKIP() << muster_last_error();
  const std::filesystem::path plugin = std::getenv("NCCL_RMA_PLUGIN");
  EXPECT_EQ(plugin.filename(), "libnccl-rma-muster.so");
  EXPECT_TRUE(plugin.is_absolute() && std::filesystem::exists(plugin));
}

}  // namespace
}  // namespace muster
