// What the host library lays out when it attaches, and how a session finds its index there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/grid_protocol.hpp"
#include "muster/detail/tag_protocol.hpp"
#include "muster/types.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// An index's LSA storage is a record: a cache line with the State, then the inbox.
/// Records share no cache line, so one CTA's polls do not slow another's flags.
struct LsaRecord {
  static constexpr std::uint32_t line_bytes = 128;
  static constexpr int epoch_word = 0;
  static constexpr int note_word = 1;
  static constexpr int skipped_word = 8;  ///< of a stream barrier
  static constexpr int inbox_word = line_bytes / sizeof(std::uint32_t);

  MUSTER_HOST_DEVICE static constexpr std::uint32_t bytes(std::uint32_t team_size) {
    return line_bytes * (1 + (team_size + inbox_word - 1) / inbox_word);
  }
};

/// A team's signals. In the compact layout, `shape` also holds how many indices there are, and the
/// team's `gin_barriers` is 0: so kernels that know only the default layout refuse every index.
struct Signals {
  static constexpr std::uint32_t compact_bit = 1U << 31;
  static constexpr std::uint32_t one_index = 32;

  std::uint32_t first;
  std::uint32_t shape;

  MUSTER_HOST_DEVICE constexpr bool compact() const { return shape >= compact_bit; }
  MUSTER_HOST_DEVICE constexpr std::uint32_t per_index() const {
    return compact() ? shape % one_index : shape;
  }
  MUSTER_HOST_DEVICE constexpr std::uint32_t of(std::uint32_t index) const {
    return first + index * per_index();
  }
};

/// A team as this rank sees it. All zero where this rank is no member.
struct TeamRecord {
  int size;
  int rank;
  int first;  ///< the world rank of member 0
  int stride;
  std::uint32_t lsa_barriers;  ///< 0 where the team spans LSA teams
  std::uint32_t gin_barriers;  ///< 0 where GIN does not connect the team; see also Signals
  char* records;               ///< below them lie the TagRecords: the LSA barriers', and then GIN's
  char* multicast_records;     ///< null without multimem
  std::int64_t peer_stride;
  Signals signals;

  MUSTER_HOST_DEVICE constexpr Members members() const { return {size, rank, first, stride}; }

  /// In either layout.
  MUSTER_HOST_DEVICE constexpr std::uint32_t gin_indices() const {
    return signals.compact() ? (signals.shape - Signals::compact_bit) / Signals::one_index
                             : gin_barriers;
  }
  MUSTER_HOST_DEVICE constexpr void add_gin_indices(int count) {
    if (signals.compact()) {
      signals.shape += count * Signals::one_index;
    } else {
      gin_barriers += count;
    }
  }
};

/// Each grid barrier has a further index of both teams, beyond those that they admit to. Then come
/// the GridRecords, after the inner team's LsaRecords. The world's are followed by
/// Hierarchy::lsa's.
struct HierarchyRecord {
  TeamRecord inner;
  TeamRecord outer;
  Signals all_signals;  ///< for the full Put fence; none where only the outer team can put

  /// In a field that an outer team has no use for.
  MUSTER_HOST_DEVICE constexpr std::uint32_t grid_barriers() const { return outer.peer_stride; }
  constexpr void set_grid_barriers(std::uint32_t count) { outer.peer_stride = count; }
};

struct Topology {
  int rank;
  int size;
  int lsa_rank;
  int lsa_size;
  int gin_contexts;  ///< 0 without GIN
  int gin_signals;   ///< the user's, numbered from 0
  int gin_fan_out;
  int barriers;
  MonitorPage* monitor;
};

/// The host library and the kernels must agree on this layout: see MUSTER_DEVICE_LAYOUT. What it
/// has no field for lies where older kernels do not look: the Notice's address in the world's outer
/// team, which has no multicast, and an Annex just below the declared teams.
struct Attachment {
  static constexpr std::uint32_t built_in_teams = 3;

  Topology topology;
  // What most kernels use travels in their parameters. Declared teams lie in device memory.
  TeamRecord teams[built_in_teams];
  HierarchyRecord world;
  const TeamRecord* declared_teams;
  const HierarchyRecord* declared_hierarchies;
  std::uint32_t declared_team_count;
  std::uint32_t declared_hierarchy_count;
};

struct Annex {
  /// From the start of the copy of the Attachment that a device handle points to.
  static constexpr std::uintptr_t offset = 1024;

  std::uint64_t table;  ///< a Table. The host changes it to switch statistics on and off
  Storage storage;
};

/// Reads a field that no kernel changes. The C ABI has a reader of its own.
struct PlainRead {
  template <class T>
  MUSTER_HOST_DEVICE T operator()(const T& field) const {
    return field;
  }
  MUSTER_HOST_DEVICE static std::uintptr_t annex(const Attachment& attachment) {
    return reinterpret_cast<std::uintptr_t>(attachment.declared_teams) - sizeof(Annex);
  }
};

template <class Read = PlainRead>
MUSTER_HOST_DEVICE TeamRecord find(const Attachment& attachment, Team team, Read read = {}) {
  if (team == Team::lsa) return read(attachment.teams[0]);
  if (team == Team::rail) return read(attachment.teams[1]);
  if (team == Team::world) return read(attachment.teams[2]);
  const std::uint32_t position = static_cast<std::uint32_t>(team) - Attachment::built_in_teams;
  if (position >= read(attachment.declared_team_count)) return {};
  return read(read(attachment.declared_teams)[position]);
}

template <class Read = PlainRead>
MUSTER_HOST_DEVICE HierarchyRecord find(const Attachment& attachment, Hierarchy hierarchy,
                                        Read read = {}) {
  if (hierarchy == Hierarchy::world) return read(attachment.world);
  const std::uint32_t position = static_cast<std::uint32_t>(hierarchy) - 1;
  if (position >= read(attachment.declared_hierarchy_count)) return {};
  return read(read(attachment.declared_hierarchies)[position]);
}

/// What all of a communicator's barriers share.
struct Commons {
  Topology topology;
  Notice* notice;
  const Storage* storage;
  Switch statistics = {};

  template <class Id>
  MUSTER_HOST_DEVICE Site site(WaitKind kind, Id id, std::uint32_t index) const {
    return {topology.monitor, notice, {kind, static_cast<std::uint32_t>(id), index}, statistics};
  }
};

template <class Read = PlainRead>
MUSTER_HOST_DEVICE Commons commons_of(const Attachment& attachment, Read read = {}) {
  const std::uintptr_t annex = Read::annex(attachment);
  return {read(attachment.topology),
          reinterpret_cast<Notice*>(read(attachment.world.outer.multicast_records)),
          reinterpret_cast<const Storage*>(annex + offsetof(Annex, storage)),
          {reinterpret_cast<const std::uint64_t*>(annex + offsetof(Annex, table)), true}};
}

/// In integers, because an index out of range makes addresses that point nowhere and stay unused.
template <class Word>
MUSTER_HOST_DEVICE Word* word_at(const char* start, std::uintptr_t offset) {
  return reinterpret_cast<Word*>(reinterpret_cast<std::uintptr_t>(start) + offset);
}

MUSTER_HOST_DEVICE std::uint64_t* tags_of(const TeamRecord& team, std::uintptr_t position) {
  return word_at<std::uint64_t>(team.records, 0 - (position + 1) * TagRecord::bytes(team.size));
}

MUSTER_HOST_DEVICE LsaView lsa_view(const Commons& commons, const TeamRecord& team, Site site) {
  const std::uintptr_t record = std::uintptr_t{site.label.index} * LsaRecord::bytes(team.size);
  const auto word = [&](const char* records, int number) {
    return word_at<std::uint32_t>(records, record + number * sizeof(std::uint32_t));
  };
  return {site.label.index < team.lsa_barriers,
          team.multicast_records != nullptr,
          team.size,
          team.rank,
          commons.topology.rank,
          team.stride,
          team.peer_stride,
          word(team.records, LsaRecord::inbox_word),
          word(team.multicast_records, LsaRecord::inbox_word),
          word(team.records, LsaRecord::epoch_word),
          word(team.records, LsaRecord::note_word),
          site,
          true,
          tags_of(team, site.label.index)};
}

MUSTER_HOST_DEVICE GinView gin_view(const Commons& commons, const TeamRecord& team, Site site,
                                    GinContext context) {
  return {site.label.index < team.gin_indices(),
          team.members(),
          team.signals.of(site.label.index),
          Contexts::choose(context, commons.topology.gin_contexts),
          team.signals.compact() ? GinView::compact : commons.topology.gin_fan_out,
          site,
          tags_of(team, std::uintptr_t{team.lsa_barriers} + site.label.index),
          commons.storage};
}

MUSTER_HOST_DEVICE HierarchicalView hierarchical_view(const Commons& commons,
                                                      const HierarchyRecord& hierarchy, Site site,
                                                      GinContext context) {
  const GinView outer = gin_view(commons, hierarchy.outer, site, context);
  GinView senders = outer;
  if (const Signals all = hierarchy.all_signals; all.shape != 0) {
    senders.members = product(hierarchy.inner.members(), outer.members);
    senders.first_signal = all.of(site.label.index);
  }
  return {lsa_view(commons, hierarchy.inner, site), commons.topology.gin_contexts > 0, outer,
          senders};
}

template <class Read = PlainRead>
MUSTER_HOST_DEVICE LsaView lsa_view(const Attachment& attachment, Team team, std::uint32_t index,
                                    Read read = {}) {
  const Commons commons = commons_of(attachment, read);
  return lsa_view(commons, find(attachment, team, read), commons.site(WaitKind::lsa, team, index));
}

template <class Read = PlainRead>
MUSTER_HOST_DEVICE GinView gin_view(const Attachment& attachment, Team team, std::uint32_t index,
                                    GinContext context, Read read = {}) {
  const Commons commons = commons_of(attachment, read);
  return gin_view(commons, find(attachment, team, read), commons.site(WaitKind::gin, team, index),
                  context);
}

template <class Read = PlainRead>
MUSTER_HOST_DEVICE HierarchicalView hierarchical_view(const Attachment& attachment,
                                                      Hierarchy hierarchy, std::uint32_t index,
                                                      GinContext context, Read read = {}) {
  const Commons commons = commons_of(attachment, read);
  return hierarchical_view(commons, find(attachment, hierarchy, read),
                           commons.site(WaitKind::hierarchical, hierarchy, index), context);
}

template <class Read = PlainRead>
MUSTER_HOST_DEVICE GridView grid_view(const Attachment& attachment, Hierarchy hierarchy,
                                      std::uint32_t index, Read read = {}) {
  const Commons commons = commons_of(attachment, read);
  const bool alone = hierarchy == Hierarchy::lsa;
  const HierarchyRecord record = find(attachment, alone ? Hierarchy::world : hierarchy, read);
  const TeamRecord& team = record.inner;
  const std::uintptr_t records = std::uintptr_t{team.lsa_barriers} + record.grid_barriers();
  const std::uintptr_t position = std::uintptr_t{index} + (alone ? record.grid_barriers() : 0);
  const bool has_gin = !alone && commons.topology.gin_contexts > 0;
  return {index < record.grid_barriers() && (alone || has_gin || record.outer.size == 1),
          has_gin,
          team.size,
          team.rank,
          commons.topology.rank,
          team.stride,
          team.peer_stride,
          word_at<GridRecord>(team.records, records * LsaRecord::bytes(team.size) +
                                                position * GridRecord::bytes(team.size)),
          commons.site(WaitKind::grid, hierarchy, index)};
}

/// The hierarchical barrier that takes a grid barrier's rounds over the network.
template <class Read = PlainRead>
MUSTER_HOST_DEVICE HierarchicalView network_view_of_grid(const Attachment& attachment,
                                                         Hierarchy hierarchy, std::uint32_t index,
                                                         GinContext context, Read read = {}) {
  const Commons commons = commons_of(attachment, read);
  HierarchyRecord record = find(attachment, hierarchy, read);
  const Site hidden = commons.site(WaitKind::grid, hierarchy, record.inner.lsa_barriers + index);
  record.inner.lsa_barriers += record.grid_barriers();
  if (record.outer.gin_indices() != 0) record.outer.add_gin_indices(record.grid_barriers());
  Site shown = commons.site(WaitKind::grid, hierarchy, index);
  shown.is_step = true;
  return hierarchical_view(commons, record, hidden, context).reported_as(shown);
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
