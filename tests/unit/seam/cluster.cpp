#include "seam/cluster.hpp"

#include <algorithm>
#include <cstring>
#include <list>
#include <numeric>
#include <ranges>
#include <thread>

#include "muster/detail/attachment.hpp"
#include "muster/detail/grid_session.hpp"
#include "muster/session.cuh"
#include "seam/machine.hpp"
#include "seam/network.hpp"

namespace muster::seam {
namespace {

using detail::GinStep;
using detail::GridRecord;
using detail::LsaRecord;
using detail::TeamRecord;

template <class Protocol>
class BarrierOf final : public Barrier, Session<Coop, Protocol, Fence> {
  using Base = Session<Coop, Protocol, Fence>;
  using Tagged = detail::Tagged<Protocol>;

 public:
  BarrierOf(const Place& place, const Protocol& protocol, std::optional<std::uint32_t> tag)
      : Base(place.coop, protocol), tag_(tag) {
    if (tag && place.rank % 2 == 0) as_c_abi_.emplace(place.coop, Tagged{protocol, *tag});
  }

  Status arrive(Order order, Fence fence) override {
    if (as_c_abi_) return as_c_abi_->arrive(order, fence);
    return tag_ ? Base::arrive(order, fence, Tag{*tag_}) : Base::arrive(order, fence);
  }
  Status wait(Order order, Timeout timeout) override {
    if (as_c_abi_) return as_c_abi_->wait(order, timeout);
    return tag_ ? Base::wait(order, timeout, Tag{*tag_}) : Base::wait(order, timeout);
  }
  Status sync(Order order, Fence fence, Timeout timeout) override {
    if (as_c_abi_) return as_c_abi_->sync(order, fence, timeout);
    return tag_ ? Base::sync(order, fence, timeout, Tag{*tag_}) : Base::sync(order, fence, timeout);
  }
  bool valid() const override { return Base::valid(); }
  bool in_round() const override { return Base::in_round(); }

 private:
  std::optional<std::uint32_t> tag_;
  /// The templates add a tag to a session, and the C ABI opens one with it. Even ranks do that.
  std::optional<detail::Session<Coop, Tagged>> as_c_abi_;
};

struct GridReach {
  Network network;
  detail::HierarchicalView view;

  detail::HierarchicalProtocol<Cpu, Network> operator()() const { return {network, view}; }
};
using GridProtocol = detail::GridProtocol<Cpu, GridReach>;

class GridBarrier final : public Barrier, Session<Coop, GridProtocol, Fence> {
 public:
  GridBarrier(const Coop& coop, const GridProtocol& protocol) : Session(coop, protocol) {}

  Status arrive(Order order, Fence fence) override { return Session::arrive(order, fence); }
  Status wait(Order order, Timeout timeout) override { return Session::wait(order, timeout); }
  Status sync(Order order, Fence fence, Timeout timeout) override {
    return Session::sync(order, fence, timeout);
  }
  bool valid() const override { return Session::valid(); }
  bool in_round() const override { return Session::in_round(); }
};

template <class Protocol>
std::unique_ptr<Barrier> open_session(const Place& place, const Protocol& protocol,
                                      const Target& target) {
  return std::make_unique<BarrierOf<Protocol>>(place, protocol, target.tag);
}

}  // namespace

/// Lays out each rank's detail::Attachment, as the host library does on GPUs.
class Cluster::Storage {
 public:
  Storage(const Layout& layout, std::vector<detail::MonitorPage>& monitors)
      : attachments(layout.ranks), layout_(layout), declared_(layout.ranks) {
    notices.resize(layout.ranks);
    windows.resize(layout.ranks, {&tag_window_, nullptr});
    tag_window_.resize(layout.ranks);
    for (detail::Notice& notice : notices)
      notice_window_.push_back(reinterpret_cast<char*>(&notice));
    for (int rank = 0; rank < layout.ranks; ++rank) {
      notices[rank] = {.rank = rank,
                       .lsa_rank = rank % layout.lsa_size,
                       .lsa_size = layout.lsa_size,
                       .peer_stride = sizeof(detail::Notice),
                       .window = &notice_window_};
      declared_[rank].resize(layout.declared_teams.size());
      detail::Attachment& attachment = attachments[rank];
      attachment.topology = {.rank = rank,
                             .size = layout.ranks,
                             .lsa_rank = rank % layout.lsa_size,
                             .lsa_size = layout.lsa_size,
                             .gin_contexts = layout.gin_contexts,
                             .gin_fan_out = layout.fan_out,
                             .barriers = layout.barriers,
                             .monitor = &monitors[rank]};
      attachment.declared_teams = declared_[rank].data();
      attachment.declared_team_count = declared_[rank].size();
    }
    if (layout.kind == Kind::hierarchical || layout.kind == Kind::grid) {
      add_hierarchy();
      for (int rank = 0; rank < layout.ranks; ++rank) start_grid_barriers(rank);
    } else {
      add_teams();
    }
    const Signal fresh{layout.epoch, {layout.epoch, 0}};
    signals.assign(layout.ranks, {static_cast<std::size_t>(layout.gin_contexts),
                                  std::vector<Signal>(signal_count_, fresh)});
  }

  std::vector<detail::Attachment> attachments;
  std::list<std::vector<std::uint32_t>> records;
  SignalTable signals;
  std::vector<detail::Notice> notices;
  std::vector<detail::Storage> windows;

 private:
  void add_teams() {
    const auto add = [&](Strided team, const auto& record_of) {
      if (layout_.kind == Kind::lsa) return add_lsa_team(team, record_of);
      add_gin_team(team, reserve_signals(team.size), record_of);
    };
    if (layout_.kind == Kind::lsa) {
      for (int first = 0; first < layout_.ranks; first += layout_.lsa_size) {
        add({first, 1, layout_.lsa_size}, [&](int rank) { return &attachments[rank].teams[0]; });
      }
    } else {
      add({0, 1, layout_.ranks}, [&](int rank) { return &attachments[rank].teams[2]; });
    }
    for (std::size_t i = 0; i < layout_.declared_teams.size(); ++i) {
      add(layout_.declared_teams[i], [&](int rank) { return &declared_[rank][i]; });
    }
  }

  void add_hierarchy() {
    const int rail_size = layout_.ranks / layout_.lsa_size;
    for (int first = 0; first < layout_.ranks; first += layout_.lsa_size) {
      add_lsa_team({first, 1, layout_.lsa_size},
                   [&](int rank) { return &attachments[rank].world.inner; });
    }
    const bool all_put = !layout_.rail_only && layout_.lsa_size > 1;
    const detail::Signals rail_signals = reserve_signals(rail_size, all_put ? layout_.lsa_size : 1);
    for (int first = 0; first < layout_.lsa_size; ++first) {
      add_gin_team({first, layout_.lsa_size, rail_size}, rail_signals,
                   [&](int rank) { return &attachments[rank].world.outer; });
    }
    if (all_put) {
      const detail::Signals all_signals =
          layout_.compact ? rail_signals : reserve_signals(layout_.ranks);
      for (detail::Attachment& attachment : attachments) attachment.world.all_signals = all_signals;
    }
  }

  /// The hierarchy's spare indices, and the world's tallies as if each had been whole `epoch`
  /// times.
  void start_grid_barriers(int rank) {
    detail::HierarchyRecord& world = attachments[rank].world;
    world.set_grid_barriers(layout_.grid_barriers);
    // A negative epoch lies just below the end of all 64 bits.
    const std::uint64_t wholes = static_cast<std::int32_t>(layout_.epoch);
    const std::uint32_t round = 2 * layout_.epoch;
    for (int index = 0; index < layout_.grid_barriers; ++index) {
      const detail::GridView view = grid_view(attachments[rank], Hierarchy::world, index);
      const GridRecord record{.baton = std::uint64_t{round} << 32};
      std::memcpy(view.record, &record, sizeof record);
      const std::uint64_t tallies[] = {wholes * detail::Tally::whole,
                                       wholes * detail::Tally::whole};
      for (int member = 0; member < view.size; ++member) {
        std::memcpy(view.tallies(member), tallies, sizeof tallies);
      }
      if (layout_.epoch != 0) std::fill_n(view.ticket({}), GridRecord::max_ctas, round);
    }
  }

  int indices() const { return layout_.barriers + layout_.grid_barriers; }

  void add_lsa_team(Strided team, const std::function<TeamRecord*(int)>& record_of) {
    const std::ptrdiff_t record_words = LsaRecord::bytes(team.size) / sizeof(std::uint32_t);
    const std::ptrdiff_t tags = tag_words(team);
    const std::ptrdiff_t grid_words = GridRecord::bytes(team.size) / sizeof(std::uint32_t);
    const std::ptrdiff_t member_words =
        tags + record_words * indices() + grid_words * 2 * layout_.grid_barriers;
    // A copy for each member, and one more that stands for the multicast mapping.
    std::uint32_t* words =
        records.emplace_back((team.size + 1) * member_words, layout_.epoch).data() + tags;
    std::uint32_t* multicast = words + team.size * member_words;
    for (int index = 0; index < indices(); ++index) {
      const std::ptrdiff_t counter = index * record_words + LsaRecord::inbox_word;
      const Multicast copies{words + counter, member_words, team.size};
      std::memcpy(multicast + counter, &copies, sizeof copies);
      for (int member = 0; member < team.size; ++member) {
        words[member * member_words + index * record_words + LsaRecord::note_word] = 0;
      }
    }
    for (int member = 0; member < team.size; ++member) {
      TeamRecord& record = *record_of(team.first + member * team.stride);
      record = {team.size, member, team.first, team.stride};
      record.lsa_barriers = layout_.barriers;
      record.records = reinterpret_cast<char*>(words + member * member_words);
      record.multicast_records = layout_.multimem ? reinterpret_cast<char*>(multicast) : nullptr;
      record.peer_stride = member_words * sizeof(std::uint32_t);
    }
  }

  void add_gin_team(Strided team, detail::Signals team_signals,
                    const std::function<TeamRecord*(int)>& record_of) {
    for (int member = 0; member < team.size; ++member) {
      const int rank = team.first + member * team.stride;
      TeamRecord& record = *record_of(rank);
      record = {team.size, member, team.first, team.stride};
      // One window serves tags, so a rank's first GIN team alone has them.
      if (tag_window_[rank] == nullptr) {
        std::vector<std::uint32_t>& tags = records.emplace_back(tag_words(team), layout_.epoch);
        windows[rank].start = tag_window_[rank] = reinterpret_cast<char*>(tags.data());
        record.records = reinterpret_cast<char*>(tags.data() + tags.size());
      }
      record.signals = team_signals;
      if (layout_.gin_contexts > 0) record.add_gin_indices(layout_.barriers);
    }
  }

  std::ptrdiff_t tag_words(Strided team) const {
    return detail::TagRecord::bytes(team.size) / sizeof(std::uint32_t) * indices();
  }

  detail::Signals reserve_signals(int team_size, int inner_size = 1) {
    const int fan_out = layout_.fan_out == detail::GinView::as_nccl ? team_size : layout_.fan_out;
    const std::uint32_t shape =
        layout_.compact
            ? detail::Signals::compact_bit | GinStep::compact_signal_count(inner_size, team_size)
            : GinStep::signal_count(team_size, fan_out);
    const detail::Signals reserved{signal_count_, shape};
    signal_count_ = reserved.of(indices());
    return reserved;
  }

  const Layout& layout_;
  std::vector<std::vector<TeamRecord>> declared_;
  std::uint32_t signal_count_ = 0;
  Window notice_window_;
  Window tag_window_;
};

Cluster::Cluster(const Layout& layout)
    : layout_(layout),
      fabric_(layout.ranks, layout.strong_signals, layout.seed),
      monitors_(layout.ranks),
      switches_(layout.ranks),
      storage_(std::make_unique<Storage>(layout_, monitors_)) {
  for (detail::MonitorPage& page : monitors_) {
    page.signature = detail::MonitorPage::muster_signature;
    page.stall_ticks = ~0U;
  }
}

Cluster::~Cluster() = default;

std::unique_ptr<Barrier> Cluster::open(const Place& place, const Target& target) {
  using detail::WaitKind;
  const detail::Attachment& attachment = storage_->attachments[place.rank];
  const detail::Commons commons{attachment.topology,
                                layout_.final_timeouts ? &storage_->notices[place.rank] : nullptr,
                                &storage_->windows[place.rank], switches_[place.rank]};
  if (layout_.kind == Kind::lsa) {
    const Team team = target.team.value_or(Team::lsa);
    const detail::Site site = commons.site(WaitKind::lsa, team, target.index);
    return open_session(
        place, detail::LsaProtocol<Cpu>{lsa_view(commons, find(attachment, team), site)}, target);
  }
  const int stride = layout_.rail_only ? layout_.lsa_size : 1;
  const Network network(
      fabric_, storage_->signals,
      detail::strided_members(layout_.ranks / stride, place.rank / stride, stride, place.rank),
      layout_.strong_signals);
  if (layout_.kind == Kind::gin) {
    const Team team = target.team.value_or(Team::world);
    const detail::Site site = commons.site(WaitKind::gin, team, target.index);
    const auto view = gin_view(commons, find(attachment, team), site, target.context);
    return open_session(place, detail::GinProtocol<Cpu, Network>(network, view), target);
  }
  if (layout_.kind == Kind::grid) {
    detail::GridView view = grid_view(attachment, target.hierarchy, target.index);
    view.site.notice = commons.notice;
    view.site.statistics = commons.statistics;
    const auto hidden =
        network_view_of_grid(attachment, target.hierarchy, target.index, target.context);
    detail::Site step = view.site;
    step.is_step = hidden.inner.site.is_step;
    const GridProtocol protocol{view, place.in_grid(), {network, hidden.reported_as(step)}};
    return std::make_unique<GridBarrier>(place.coop, protocol);
  }
  const detail::Site site = commons.site(WaitKind::hierarchical, target.hierarchy, target.index);
  const auto view =
      hierarchical_view(commons, find(attachment, target.hierarchy), site, target.context);
  return open_session(place, detail::HierarchicalProtocol<Cpu, Network>(network, view), target);
}

Status Cluster::notice(int rank) const {
  return detail::read_notice<Cpu>(&storage_->notices[rank]);
}

void Cluster::land_notice(int rank, Status status) {
  Cpu::store_relaxed(&storage_->notices[rank].status, status.bits() | detail::Notice::raised);
}

void Cluster::launch(const Grids& grids, int threads,
                     const std::function<void(const Place&)>& kernel,
                     const std::function<bool(int)>& stays) {
  std::jthread courier;
  if (layout_.gin_contexts > 0) {
    courier = std::jthread([this](const std::stop_token& stop) {
      const auto lands_one = [&] {
        for (int attempt = 0; attempt < 32 && !fabric_.idle(); ++attempt) {
          if (fabric_.step()) return true;
        }
        return stop.stop_requested();
      };
      while (!stop.stop_requested()) await("a message", lands_one);
    });
  }
  std::vector<Block> shared(std::reduce(grids.begin(), grids.end()));
  for (Block& block : shared) {
    block.threads = std::ranges::count_if(std::views::iota(0, threads), stays);
    block.crew_threads =
        std::ranges::count_if(std::views::iota(0, std::min(threads, Crew::width)), stays);
  }
  std::vector<std::jthread> workers;
  const int crowd = static_cast<int>(shared.size()) * threads;
  workers.reserve(crowd);
  auto next = shared.begin();
  for (int rank = 0; rank < layout_.ranks; ++rank) {
    for (int block = 0; block < grids.at(rank); ++block, ++next) {
      for (int thread = 0; thread < threads; ++thread) {
        if (!stays(thread)) continue;
        const Place place{rank, block, Coop(*next, thread, threads), grids[rank]};
        workers.emplace_back([&kernel, place, crowd] {
          Backoff::set_crowd(crowd);
          kernel(place);
        });
      }
    }
  }
}

std::vector<std::uint32_t> Cluster::snapshot() const {
  std::vector<std::uint32_t> words;
  for (const auto& team : storage_->records) words.insert(words.end(), team.begin(), team.end());
  for (const auto& rank : storage_->signals) {
    for (const auto& context : rank) {
      for (const Signal& signal : context) {
        words.insert(words.end(), {signal.count, signal.shadow[0], signal.shadow[1]});
      }
    }
  }
  return words;
}

}  // namespace muster::seam
