// What the host library lays out when it attaches, and how a session finds its index there.
#pragma once

#include <cstdint>

#include "muster/detail/hierarchical_protocol.hpp"
#include "muster/types.hpp"

namespace muster::detail {

/// An index's LSA storage is a record: a cache line with the epoch and the note, then the inbox.
/// Records share no cache line, so one CTA's polls do not slow another's flags.
struct LsaRecord {
  static constexpr std::uint32_t line_bytes = 128;
  static constexpr int epoch_word = 0;
  static constexpr int note_word = 1;
  static constexpr int inbox_word = line_bytes / sizeof(std::uint32_t);

  MUSTER_HOST_DEVICE static constexpr std::uint32_t bytes(std::uint32_t team_size) {
    return line_bytes * (1 + (team_size + inbox_word - 1) / inbox_word);
  }
};

struct Signals {
  std::uint32_t first;
  std::uint32_t per_index;
};

/// A team as this rank sees it. All zero where this rank is no member.
struct TeamRecord {
  int size;
  int rank;
  int first;  ///< the world rank of member 0
  int stride;
  std::uint32_t lsa_barriers;  ///< 0 where the team spans LSA teams
  std::uint32_t gin_barriers;  ///< 0 where GIN does not connect the team
  char* records;
  char* multicast_records;  ///< null without multimem
  std::int64_t peer_stride;
  Signals signals;

  MUSTER_HOST_DEVICE constexpr Members members() const { return {size, rank, first, stride}; }
};

struct HierarchyRecord {
  TeamRecord inner;
  TeamRecord outer;
  Signals all_signals;  ///< for the full Put fence; none where only the outer team can put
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

/// The host library and the kernels must agree on this layout: see MUSTER_DEVICE_LAYOUT.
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

/// Reads a field that no kernel changes. The C ABI has a reader of its own.
struct PlainRead {
  template <class T>
  MUSTER_HOST_DEVICE T operator()(const T& field) const {
    return field;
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

template <class Id>
MUSTER_HOST_DEVICE constexpr Label make_label(WaitKind kind, Id id, std::uint32_t index) {
  return {kind, static_cast<std::uint32_t>(id), index};
}

MUSTER_HOST_DEVICE LsaView lsa_view(const Topology& topology, const TeamRecord& team, Label label) {
  // Integers, because an index out of range makes addresses that point nowhere and stay unused.
  const auto word = [&](const char* records, int number) {
    return reinterpret_cast<std::uint32_t*>(
        reinterpret_cast<std::uintptr_t>(records) +
        std::uintptr_t{label.index} * LsaRecord::bytes(team.size) + number * sizeof(std::uint32_t));
  };
  return {label.index < team.lsa_barriers,
          team.multicast_records != nullptr,
          team.size,
          team.rank,
          topology.rank,
          team.stride,
          team.peer_stride,
          word(team.records, LsaRecord::inbox_word),
          word(team.multicast_records, LsaRecord::inbox_word),
          word(team.records, LsaRecord::epoch_word),
          word(team.records, LsaRecord::note_word),
          topology.monitor,
          label};
}

MUSTER_HOST_DEVICE GinView gin_view(const Topology& topology, const TeamRecord& team, Label label,
                                    GinContext context) {
  return {label.index < team.gin_barriers,
          team.members(),
          team.signals.first + label.index * team.signals.per_index,
          Contexts::choose(context, topology.gin_contexts),
          topology.gin_fan_out,
          topology.monitor,
          label};
}

MUSTER_HOST_DEVICE HierarchicalView hierarchical_view(const Topology& topology,
                                                      const HierarchyRecord& hierarchy, Label label,
                                                      GinContext context) {
  const GinView outer = gin_view(topology, hierarchy.outer, label, context);
  GinView senders = outer;
  if (const Signals all = hierarchy.all_signals; all.per_index != 0) {
    senders.members = product(hierarchy.inner.members(), outer.members);
    senders.first_signal = all.first + label.index * all.per_index;
  }
  return {lsa_view(topology, hierarchy.inner, label), topology.gin_contexts > 0, outer, senders};
}

}  // namespace muster::detail
