// What attach makes of NCCL's GIN backends, and of having none.
#include "backend.hpp"

#include <gmock/gmock.h>

#include "no_gin.hpp"
#include "versions.hpp"

namespace muster::host {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr int proxy = 2, gdaki = 3, gpi = 4, efa_gda = 5;
constexpr int newest_nccl = NCCL_VERSION(2, 32, 7);

const Backend& backend(int type) { return Backend::known_to("libmuster", newest_nccl, type); }

TEST(Backend, OneThatMusterDoesNotKnowIsRefusedWithAnyHeaders) {
  for (const int type : {0, 1, 6, 255}) {
    EXPECT_THAT([&] { Backend::known_to("libmuster", NCCL_VERSION(3, 0, 0), type); },
                ThrowsMessage<Failure>(
                    AllOf(HasSubstr(join("backend ", type)), HasSubstr("NCCL_GIN_TYPE=2"))));
  }
}

TEST(Backend, TheOldestHeadersKnowAllButEfa) {
  for (const int type : {proxy, gdaki, gpi})
    EXPECT_EQ(Backend::known_to("the program", oldest_nccl, type).type, type);
  EXPECT_THAT([] { Backend::known_to("the program", oldest_nccl, efa_gda); },
              ThrowsMessage<Failure>(AllOf(
                  HasSubstr("EFA GDA"), HasSubstr("the program was built against NCCL 2.30.7"))));
}

TEST(Backend, OneWithWeakSignalsNamesTheSettingAndThenServesThePutFence) {
  EXPECT_THAT([] { backend(efa_gda).require_strong_signals(true); },
              ThrowsMessage<Failure>(AllOf(HasSubstr("EFA GDA backend for GIN has no strong"),
                                           HasSubstr("gin_strong_signals off"))));
  EXPECT_NO_THROW(backend(efa_gda).require_strong_signals(false));
  EXPECT_TRUE(backend(efa_gda).serves_put_fence(false));
}

TEST(Backend, TheOthersServeThePutFenceOnlyWithStrongSignals) {
  for (const int type : {proxy, gdaki, gpi}) {
    EXPECT_NO_THROW(backend(type).require_strong_signals(true));
    EXPECT_TRUE(backend(type).serves_put_fence(true));
    EXPECT_FALSE(backend(type).serves_put_fence(false));
  }
}

TEST(Backend, TheDefaultSignalsOfAThousandRanksFitNeitherEfaNorAnOlderGpi) {
  constexpr int signals = 155'244;
  EXPECT_LT(backend(efa_gda).most_signals(newest_nccl), signals);
  EXPECT_LT(backend(gpi).most_signals(NCCL_VERSION(2, 32, 3)), signals);
  EXPECT_GT(backend(gpi).most_signals(newest_nccl), signals);
  for (const int type : {proxy, gdaki}) EXPECT_GT(backend(type).most_signals(oldest_nccl), signals);
}

TEST(RailAdvice, IsGivenOnlyWhereNcclWouldConnectAcrossRails) {
  EXPECT_THAT(rail_advice(16, 2, true), HasSubstr("NCCL_CROSS_NIC=0"));
  EXPECT_STREQ(rail_advice(16, 2, false), "");
  EXPECT_STREQ(rail_advice(8, 1, true), "");
  EXPECT_STREQ(rail_advice(4, 4, true), "");
}

TEST(NoGin, AGpuThatNcclRefusesIsNotSentToThePlugin) {
  for (const bool loaded : {false, true}) {
    EXPECT_THAT(explain_no_gin({.gpu_has_rdma = false, .plugin_loaded = loaded}),
                AllOf(HasSubstr("GeForce"), Not(HasSubstr("NCCL_RMA_PLUGIN"))));
  }
}

TEST(NoGin, TheGinTypeIsBlamedOnlyIfItRulesOutTheProxy) {
  for (const char* typed : {"0", "3", " 5 "}) {
    EXPECT_THAT(explain_no_gin({.plugin_loaded = true, .gin_type = typed}),
                HasSubstr(join("NCCL_GIN_TYPE is '", typed, "'")));
  }
  for (const char* typed : {"", "2", " 2", "0x2", "-1", "proxy"})
    EXPECT_THAT(explain_no_gin({.gin_type = typed}), HasSubstr("set NCCL_RMA_PLUGIN=muster"));
}

TEST(NoGin, EachWayToEnableThePluginHasItsRemedy) {
  EXPECT_THAT(explain_no_gin({.plugin_loaded = true, .enabled_by_call = true}),
              HasSubstr("NCCL_GIN_TYPE=2 if any host has InfiniBand"));
  EXPECT_THAT(explain_no_gin({.enabled_by_call = true}), HasSubstr("came too late"));
  EXPECT_THAT(explain_no_gin({.plugin_folder = "/some/lib", .rma_plugin = "muster"}),
              HasSubstr("add /some/lib to LD_LIBRARY_PATH"));
}

}  // namespace
}  // namespace muster::host
