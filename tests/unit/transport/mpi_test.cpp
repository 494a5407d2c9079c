// The plugin in a process whose MPI uses UCX too. The argument says which of them loads it first.
#include <mpi.h>

#include "job.hpp"

namespace muster::transport::test {
namespace {

bool is_plugin_first = false;

void pass_round_with_mpi(const Rank& rank) {
  std::vector<std::uint8_t> bytes = pattern(rank.rank, 1 << 20);
  MPI_Sendrecv_replace(bytes.data(), bytes.size(), MPI_BYTE, rank.next(), 0, rank.previous(), 0,
                       MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_TRUE(bytes == pattern(rank.previous(), bytes.size()));
}

TEST(Mpi, AndThePluginShareUcxAndThePluginOutlivesIt) {
  if (is_plugin_first) {
    demo::Board board;
    Member({0, 1, board}).pass_round();
  }
  MPI_Init(nullptr, nullptr);
  int index = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &index);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Win window = MPI_WIN_NULL;
  void* shared = nullptr;
  MPI_Win_allocate_shared(index == 0 ? sizeof(demo::Board) : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                          &shared, &window);
  if (index == 0) new (shared) demo::Board;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Aint bytes = 0;
  int unit = 0;
  MPI_Win_shared_query(window, 0, &bytes, &unit, &shared);

  const Rank rank{index, size, *static_cast<demo::Board*>(shared)};
  Member member(rank);
  for (int round = 0; round < 3; ++round) {
    pass_round_with_mpi(rank);
    member.pass_round();
  }
  MPI_Win_free(&window);
  MPI_Finalize();

  member.client.signal(rank.next(), {member.signals, 8});
  member.client.wait(member.words[1], 1);
  EXPECT_EQ(LoadedPlugin::log(), "");
}

}  // namespace
}  // namespace muster::transport::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  muster::transport::test::is_plugin_first = argc > 1 && std::string_view(argv[1]) == "plugin";
  return RUN_ALL_TESTS();
}
