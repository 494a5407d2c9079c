// What comes from outside: settings, interface names and message headers.
#include <gmock/gmock.h>

#include <cstdlib>

#include "core/message.hpp"
#include "memory/memory.hpp"
#include "network/interface.hpp"

namespace muster::transport::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* stall_timeout = "MUSTER_TRANSPORT_STALL_TIMEOUT";
constexpr const char* shared_memory = "MUSTER_TRANSPORT_SHARED_MEMORY";

Settings settings_with(const char* name, const char* value) {
  setenv(name, value, 1);
  const std::unique_ptr<const char, int (*)(const char*)> unset(name, unsetenv);
  return Settings::from_environment();
}

TEST(Settings, TimesAreReadAsPeopleTypeThem) {
  const std::vector<std::pair<const char*, Duration>> cases{
      {"90", 90s},      {" 1.5 S ", 1500ms},
      {"250ms", 250ms}, {"2 Min", 2min},
      {"1 hour", 1h},   {"Never", never},
      {"0", never},     {"inf", never},
      {"1e300", never}, {"  ", Settings().stall_timeout}};
  for (const auto& [text, duration] : cases) {
    EXPECT_EQ(settings_with(stall_timeout, text).stall_timeout, duration) << text;
  }
}

TEST(Settings, SwitchesAreReadAsPeopleTypeThem) {
  for (const char* text : {"0", "OFF", " no ", "False"}) {
    EXPECT_FALSE(settings_with(shared_memory, text).shared_memory) << text;
  }
  for (const char* text : {"1", "On", "yes\n", "TRUE"}) {
    EXPECT_TRUE(settings_with(shared_memory, text).shared_memory) << text;
  }
}

TEST(Settings, NonsenseIsAnErrorThatNamesTheVariableAndWhatItTakes) {
  for (const char* text : {"soon", "-1", "5 weeks", "nan", "s"}) {
    EXPECT_THAT([&] { settings_with(stall_timeout, text); },
                ThrowsMessage<Error>(AllOf(HasSubstr(stall_timeout), HasSubstr("'500 ms'"))));
  }
  EXPECT_THAT([] { settings_with(shared_memory, "maybe"); },
              ThrowsMessage<Error>(HasSubstr("'maybe'; set it to 'on' or 'off'")));
}

std::string chosen(const char* filter, int family = AF_UNSPEC) {
  std::vector<Interface> interfaces;
  for (const char* name : {"lo", "docker0", "six0", "eth10", "eth1"}) {
    interfaces.push_back({name});
    interfaces.back().address.v6.sin6_family = name[0] == 's' ? AF_INET6 : AF_INET;
  }
  return choose_interface(interfaces, {.interfaces = filter, .address_family = family}).name;
}

TEST(Interfaces, AreChosenByNcclsRules) {
  EXPECT_EQ(chosen(""), "eth10");
  EXPECT_EQ(chosen("", AF_INET6), "six0");
  EXPECT_EQ(chosen("lo"), "lo");
  EXPECT_EQ(chosen("eth1"), "eth10");
  EXPECT_EQ(chosen("=eth1"), "eth1");
  EXPECT_EQ(chosen("wlan, docker"), "docker0");
  EXPECT_EQ(chosen("^lo,docker,eth"), "six0");
  EXPECT_EQ(chosen("^ =lo, docker0,eth10"), "eth1");
}

TEST(Interfaces, AFilterThatLeavesNoneListsThoseThereAre) {
  EXPECT_THAT([] { chosen("wlan"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("NCCL_SOCKET_IFNAME ('wlan')"),
                                         HasSubstr("docker0 eth1 eth10 lo six0"))));
}

const Key key{{1, 2}};
const Message sample{Kind::put_signal, 1, 2, 3, {4, 1ULL << 40}, 6, {7, 1ULL << 41}, ~0ULL};

TEST(Messages, SurviveEncoding) { EXPECT_EQ(decode(encode(sample, key), 6, key, 2), sample); }

TEST(Messages, NeedEveryBitOfTheKey) {
  for (int bit = 0; bit < 128; ++bit) {
    Key wrong = key;
    wrong.words[bit / 64] ^= 1ULL << bit % 64;
    EXPECT_FALSE(decode(encode(sample, wrong), 6, key, 2)) << bit;
  }
}

TEST(Messages, AreDroppedWhenMalformed) {
  const Header header = encode(sample, key);
  EXPECT_FALSE(decode(std::span(header).first(header.size() - 1), 6, key, 2));
  EXPECT_FALSE(decode(header, 7, key, 2)) << "the payload has another size";
  EXPECT_FALSE(decode(header, 6, key, 1)) << "there is no such sender";
  EXPECT_FALSE(decode(encode({.kind = Kind{99}}, key), 0, key, 2));
  EXPECT_FALSE(decode(encode({.kind = Kind::get, .size = 6}, key), 6, key, 2));
  EXPECT_FALSE(
      decode(encode({.kind = Kind::put, .size = max_chunk + 1}, key), max_chunk + 1, key, 2));
}

}  // namespace
}  // namespace muster::transport::test
