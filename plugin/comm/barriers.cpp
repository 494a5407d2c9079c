#include "barriers.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "muster/device_comm.hpp"

using muster::detail::Annex;
using muster::detail::Attachment;
using muster::detail::Notice;
using namespace muster::host;

namespace {

/// The layout of muster::DeviceComm.
struct DeviceImage {
  Attachment attachment;
  ncclDevComm nccl;
};
static_assert(sizeof(DeviceImage) == sizeof(muster::DeviceComm));
static_assert(sizeof(DeviceImage) <= Annex::offset);
static_assert(sizeof(Attachment) == 352 && MUSTER_DEVICE_LAYOUT == 1,
              "Kernels built with released headers depend on this layout");

constexpr std::size_t notice_bytes = muster::detail::LsaRecord::line_bytes;
static_assert(sizeof(Notice) <= notice_bytes);

auto declared_teams(const Plan& plan) {
  return std::span(plan.teams).subspan(Attachment::built_in_teams);
}
auto declared_hierarchies(const Plan& plan) { return std::span(plan.hierarchies).subspan(1); }

/// This rank's copy, at the address that the plan's records have.
char* own_copy(const muster_window_info_t& window) {
  return static_cast<char*>(window.first_peer) + window.lsa_rank * window.peer_stride;
}

}  // namespace

muster_barriers::muster_barriers(muster_comm& comm, Nccl& nccl, Exchange& exchange,
                                 const Plan& sizes, bool multimem)
    : comm_(comm),
      stream_(exchange.stream()),
      record_bytes_(sizes.bytes),
      multimem_(multimem),
      window_(nccl, exchange, record_bytes_ + notice_bytes) {}

void* muster_barriers::allocate_image(Remains& owner, const Plan& sizes) {
  return owner.new_image(Annex::offset + sizeof(Annex) + declared_teams(sizes).size_bytes() +
                         declared_hierarchies(sizes).size_bytes());
}

void muster_barriers::upload(void* destination, const void* source, std::size_t bytes) const {
  check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyHostToDevice, stream_),
        "copy the communicator to the device");
}

Notice* muster_barriers::make_notice(const muster::detail::Topology& topology) const {
  const muster_window_info_t window = storage();
  const Notice notice{.rank = topology.rank,
                      .lsa_rank = topology.lsa_rank,
                      .lsa_size = topology.lsa_size,
                      .peer_stride = window.peer_stride,
                      .window = window.window,
                      .offset = record_bytes_};
  upload(static_cast<char*>(window_.data()) + record_bytes_, &notice, sizeof notice);
  return reinterpret_cast<Notice*>(own_copy(window) + record_bytes_);
}

void muster_barriers::publish(const Plan& plan, const muster::detail::Topology& topology,
                              Notice* notice, const ncclDevComm& nccl) {
  char* next = image_ + Annex::offset;
  const auto append = [&]<class T, std::size_t extent>(std::span<T, extent> values) {
    upload(next, values.data(), values.size_bytes());
    return reinterpret_cast<T*>(std::exchange(next, next + values.size_bytes()));
  };
  const Annex annex{0, {window_.get(), own_copy(storage())}};
  append(std::span(&annex, 1));  // just below the declared teams, where commons_of looks
  attachment_.declared_teams = append(declared_teams(plan));
  attachment_.declared_hierarchies = append(declared_hierarchies(plan));
  attachment_.declared_team_count = declared_teams(plan).size();
  attachment_.declared_hierarchy_count = declared_hierarchies(plan).size();
  attachment_.topology = topology;
  std::copy_n(plan.teams.begin(), Attachment::built_in_teams, attachment_.teams);
  attachment_.world = plan.hierarchies.front();
  attachment_.world.outer.multicast_records = reinterpret_cast<char*>(notice);
  const DeviceImage image{attachment_, nccl};
  upload(image_, &image, sizeof image);
  check(cudaStreamSynchronize(stream_), "copy the communicator to the device");  // see table_word()
}

std::uint64_t* muster_barriers::table_word() const {
  return reinterpret_cast<std::uint64_t*>(image_ + Annex::offset + offsetof(Annex, table));
}

void muster_barriers::clear() const {
  static_assert(offsetof(Notice, rank) == sizeof Notice::status + sizeof Notice::sent);
  check(cudaMemsetAsync(window_.data(), 0, record_bytes_ + offsetof(Notice, rank), stream_),
        "zero the barriers");
  if (isolation) isolation->clear(stream_);
}
