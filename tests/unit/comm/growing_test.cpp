// Structs that grow, as older and newer programs pass them.
#include "growing.hpp"

#include <gmock/gmock.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "settings.hpp"

namespace muster::host {
namespace {

struct Released {
  std::size_t struct_size;
  std::int64_t first;
};

struct Grown {
  std::size_t struct_size;
  std::int64_t first;
  std::int64_t added;
};

}  // namespace

template <>
constexpr std::size_t first_size<Grown> = sizeof(Released);

namespace {

constexpr Grown defaults{sizeof(Grown), 1, 2};

TEST(Growing, AnOlderCallerGetsTheDefaultsForWhatItLacks) {
  const Grown older{sizeof(Released), 10, /*not the caller's memory*/ -1};
  EXPECT_THAT(read_over(defaults, &older, ""), testing::FieldsAre(sizeof(Grown), 10, 2));
  const Grown current{sizeof(Grown), 10, 20};
  EXPECT_THAT(read_over(defaults, &current, ""), testing::FieldsAre(sizeof(Grown), 10, 20));
  EXPECT_THAT(read_over<Grown>(defaults, nullptr, ""), testing::FieldsAre(sizeof(Grown), 1, 2));
}

TEST(Growing, NothingIsWrittenPastAnOlderCallersStruct) {
  Grown older{sizeof(Released), 0, /*not the caller's memory*/ -1};
  write_within(older, defaults);
  EXPECT_THAT(older, testing::FieldsAre(sizeof(Released), 1, -1));
}

TEST(Growing, ASizeThatNoReleaseHadIsRefused) {
  for (std::size_t size = 0; size <= 2 * sizeof(Grown); ++size) {
    const Grown given{size};
    muster_result_t result = MUSTER_SUCCESS;
    try {
      read_over(defaults, &given, "");
    } catch (const Failure& failure) {
      result = failure.result;
    }
    const bool known = size == sizeof(Released) || size == sizeof(Grown);
    const auto refusal =
        size > sizeof(Grown) ? MUSTER_ERROR_VERSION : MUSTER_ERROR_INVALID_ARGUMENT;
    EXPECT_EQ(result, known ? MUSTER_SUCCESS : refusal) << size;
  }
}

TEST(Growing, TheFirstReleasesConfigIsReadFieldByField) {
  struct {
    std::size_t struct_size = 96;
    std::array<std::int32_t, 11> numbers{1, 23007, 7, 3, 1, MUSTER_GIN_RAIL, 2, 5, 4, 0, 0};
    std::int32_t padding = -1;
    double stall_seconds = 0.5;
    std::array<std::uint64_t, 4> lists{};
    std::array<std::int64_t, 32> beyond;
  } released;
  released.beyond.fill(-1);
  muster_config_t given;
  std::memcpy(&given, &released, sizeof given);

  const muster_config_t config = Settings::parse(&given).config;
  EXPECT_EQ((std::array{config.device_layout, config.nccl_version, config.barriers,
                        config.stream_barriers, config.multimem, config.gin, config.gin_contexts,
                        config.gin_signals, config.gin_fan_out, config.gin_strong_signals,
                        config.print_stalls}),
            released.numbers);
  EXPECT_EQ(config.stall_seconds, 0.5);
  EXPECT_EQ(config.final_timeouts, 0);
  EXPECT_EQ(config.gin_reserved_signals, 0);
  EXPECT_EQ(config.grid_barriers, 1);
  EXPECT_EQ(config.struct_size, sizeof config);
}

TEST(Growing, AConfigFromBeforeGridBarriersGetsOne) {
  muster_config_t given = MUSTER_CONFIG_INITIALIZER;
  given.struct_size = 104;
  given.gin_reserved_signals = 5;
  given.grid_barriers = -1;  // not the caller's memory
  const muster_config_t config = Settings::parse(&given).config;
  EXPECT_EQ(config.gin_reserved_signals, 5);
  EXPECT_EQ(config.grid_barriers, 1);
}

TEST(Growing, AConfigFromBeforeTheCompactLayoutGetsTheDefaultOne) {
  muster_config_t given = MUSTER_CONFIG_INITIALIZER;
  given.struct_size = 112;
  given.gin_compact = -1;  // not the caller's memory
  EXPECT_EQ(Settings::parse(&given).config.gin_compact, 0);
}

TEST(Growing, TheFirstReleasesStreamOptionsReleaseAndAcquire) {
  const muster_stream_options_t initial = MUSTER_STREAM_OPTIONS_INITIALIZER;
  muster_stream_options_t given = initial;
  given.order = MUSTER_ORDER_KERNEL_BOUNDARY;
  EXPECT_EQ(read_over(initial, &given, "").order, MUSTER_ORDER_KERNEL_BOUNDARY);
  given.struct_size = 56;
  EXPECT_EQ(read_over(initial, &given, "").order, MUSTER_ORDER_ACQ_REL);
}

}  // namespace
}  // namespace muster::host
