#include <cstdlib>

#include "rig.hpp"
#include "support/run.hpp"

int main(int argc, char** argv) {
  using namespace muster::bench;
  setenv("NCCL_NUM_RMA_CTX", "0", 0);  // spares each rank a spinning thread that nothing here uses
  const char* description =
      "Times Muster's barriers beside NCCL's. With one LSA team the groups are coops, orders, "
      "ctas, open, tags, split, bitcode, grid, cluster, helper, packets and stream; with several "
      "they are gin, hierarchical, grid and "
      "stream. The group statistics times some rows of the others again.";
  return run(argc, argv, "barriers", description, [](const Job& job, Report& report) {
    Rig rig(job, report);
    if (rig.comm.lsa_size() == job.size) {
      measure_lsa(rig);
      if (job.wants("bitcode")) measure_bitcode(rig);
      if (job.wants("cluster")) measure_cluster(rig);
      if (job.wants("helper")) measure_helper(rig);
      if (job.wants("packets")) measure_packets(rig);
    } else {
      measure_network(rig);
    }
    if (job.wants("grid")) measure_grid(rig);
    if (job.wants("stream")) measure_stream(rig);
  });
}
