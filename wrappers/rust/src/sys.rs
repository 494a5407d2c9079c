// scripts/bindings writes this file: do not edit it.

pub type muster_status_t = u32;
pub type muster_device_comm_t = u64;
pub type muster_window_t = u64;
pub type muster_coop_t = u64;
pub type muster_barrier_t = u64;
pub type muster_session_t = u64;
pub type muster_helper_roles_t = u64;
pub type muster_flag_set_t = u64;
pub type muster_tile_flags_t = u64;

pub const MUSTER_STATUS_OK: i32 = 0;
pub const MUSTER_STATUS_TIMED_OUT: i32 = 1;
pub const MUSTER_STATUS_ABORTED: i32 = 2;
pub const MUSTER_STATUS_BAD_ARGUMENT: i32 = 3;
pub const MUSTER_STATUS_BROKEN: i32 = 4;
pub const MUSTER_STATUS_MISMATCH: i32 = 5;

pub const MUSTER_ORDER_RELAXED: i32 = 0;
pub const MUSTER_ORDER_ACQUIRE: i32 = 1;
pub const MUSTER_ORDER_RELEASE: i32 = 2;
pub const MUSTER_ORDER_ACQ_REL: i32 = 3;
pub const MUSTER_ORDER_KERNEL_BOUNDARY: i32 = 1;

pub const MUSTER_FENCE_NONE: i32 = 0;
pub const MUSTER_FENCE_PUT: i32 = 1;
pub const MUSTER_FENCE_GET: i32 = 2;
pub const MUSTER_FENCE_ALL: i32 = 3;
pub const MUSTER_FENCE_RAIL_PUT: i32 = 4;

pub const MUSTER_TEAM_LSA: i32 = 0;
pub const MUSTER_TEAM_RAIL: i32 = 1;
pub const MUSTER_TEAM_WORLD: i32 = 2;
pub const MUSTER_TEAM_DECLARED: i32 = 3;

pub const MUSTER_HIERARCHY_WORLD: i32 = 0;
pub const MUSTER_HIERARCHY_DECLARED: i32 = 1;
pub const MUSTER_HIERARCHY_LSA: i32 = 16382;

pub const MUSTER_GIN_CONTEXT_ALL: i32 = -1;

pub const MUSTER_FLAG_ROLE_PRODUCER: i32 = 1;
pub const MUSTER_FLAG_ROLE_CONSUMER: i32 = 2;
pub const MUSTER_FLAG_ROLE_BOTH: i32 = 3;

pub const MUSTER_EVERY_PEER: i32 = -1;

pub const MUSTER_CUE_NAMED_BARRIER: i32 = 0;
pub const MUSTER_CUE_MBARRIER: i32 = 1;

pub const MUSTER_MAX_PACKET_BYTES: i32 = 48;

pub const MUSTER_NO_TIMEOUT: u64 = 18446744073709551615;

unsafe extern "C" {
    pub fn muster_coop_thread() -> muster_coop_t;
    pub fn muster_coop_warp() -> muster_coop_t;
    pub fn muster_coop_lanes(mask: u32) -> muster_coop_t;
    pub fn muster_coop_warp_span(first_warp: i32, warps: i32, id: i32) -> muster_coop_t;
    pub fn muster_coop_warp_group(first_id: i32) -> muster_coop_t;
    pub fn muster_coop_cta() -> muster_coop_t;
    pub fn muster_coop_cluster(shared_word: u64) -> muster_coop_t;
    pub fn muster_coop_valid(coop: muster_coop_t) -> i32;
    pub fn muster_coop_rank(coop: muster_coop_t) -> i32;
    pub fn muster_coop_size(coop: muster_coop_t) -> i32;
    pub fn muster_coop_sync(coop: muster_coop_t);
    pub fn muster_team_rank(comm: muster_device_comm_t, team: i32) -> i32;
    pub fn muster_team_size(comm: muster_device_comm_t, team: i32) -> i32;
    pub fn muster_team_world_rank(comm: muster_device_comm_t, team: i32, member: i32) -> i32;
    pub fn muster_team_lsa_rank(comm: muster_device_comm_t, team: i32, member: i32) -> i32;
    pub fn muster_barriers(comm: muster_device_comm_t) -> i32;
    pub fn muster_gin_contexts(comm: muster_device_comm_t) -> i32;
    pub fn muster_barrier_count(comm: muster_device_comm_t) -> i32;
    pub fn muster_gin_context_count(comm: muster_device_comm_t) -> i32;
    pub fn muster_local_pointer(window: muster_window_t, offset: u64) -> u64;
    pub fn muster_peer_pointer(window: muster_window_t, offset: u64, lsa_rank: i32) -> u64;
    pub fn muster_multicast_pointer(
        comm: muster_device_comm_t,
        window: muster_window_t,
        offset: u64,
    ) -> u64;
    pub fn muster_session_status(session: muster_session_t) -> muster_status_t;
    pub fn muster_session_in_round(session: muster_session_t) -> i32;
    pub fn muster_status_code(status: muster_status_t) -> i32;
    pub fn muster_status_late_rank(status: muster_status_t) -> i32;
    pub fn muster_check_peers(comm: muster_device_comm_t, coop: muster_coop_t) -> muster_status_t;
    pub fn muster_lsa_barrier(team: i32, index: u32) -> muster_barrier_t;
    pub fn muster_lsa_open(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
    ) -> muster_session_t;
    pub fn muster_lsa_arrive(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
    ) -> muster_session_t;
    pub fn muster_lsa_wait(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_lsa_sync(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_gin_barrier(team: i32, index: u32, context: i32) -> muster_barrier_t;
    pub fn muster_gin_open(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
    ) -> muster_session_t;
    pub fn muster_gin_arrive(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
    ) -> muster_session_t;
    pub fn muster_gin_wait(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_gin_sync(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_barrier(hierarchy: i32, index: u32, context: i32) -> muster_barrier_t;
    pub fn muster_open(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
    ) -> muster_session_t;
    pub fn muster_arrive(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
    ) -> muster_session_t;
    pub fn muster_wait(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_sync(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_grid_barrier(hierarchy: i32, index: u32, context: i32) -> muster_barrier_t;
    pub fn muster_grid_open(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
    ) -> muster_session_t;
    pub fn muster_grid_arrive(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
    ) -> muster_session_t;
    pub fn muster_grid_wait(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_grid_sync(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_helper_roles(
        helper: i32,
        first_worker: i32,
        workers: i32,
        first_id: i32,
        cue: u32,
    ) -> muster_helper_roles_t;
    pub fn muster_helper_last_warp(cue: u32) -> muster_helper_roles_t;
    pub fn muster_helper_valid(roles: muster_helper_roles_t) -> i32;
    pub fn muster_helper_is_helper(roles: muster_helper_roles_t) -> i32;
    pub fn muster_helper_is_worker(roles: muster_helper_roles_t) -> i32;
    pub fn muster_helper_arrive(
        comm: muster_device_comm_t,
        roles: muster_helper_roles_t,
        session: muster_session_t,
    ) -> muster_session_t;
    pub fn muster_helper_wait(
        comm: muster_device_comm_t,
        roles: muster_helper_roles_t,
        session: muster_session_t,
    ) -> muster_session_t;
    pub fn muster_helper_take_cue(
        comm: muster_device_comm_t,
        roles: muster_helper_roles_t,
        session: muster_session_t,
    ) -> muster_session_t;
    pub fn muster_helper_take_mbarrier_cue(
        comm: muster_device_comm_t,
        roles: muster_helper_roles_t,
        session: muster_session_t,
        mbarrier: u64,
        parity: u32,
        timeout_ns: u64,
    ) -> muster_session_t;
    pub fn muster_helper_reply(
        comm: muster_device_comm_t,
        roles: muster_helper_roles_t,
        session: muster_session_t,
        status: muster_status_t,
    ) -> muster_session_t;
    pub fn muster_lsa_arrive_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_lsa_wait_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_lsa_sync_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_gin_arrive_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_gin_wait_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_gin_sync_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        timeout_ns: u64,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_arrive_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_wait_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        timeout_ns: u64,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_sync_tagged(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        barrier: muster_barrier_t,
        session: muster_session_t,
        order: u32,
        fence: u32,
        timeout_ns: u64,
        tag: u32,
    ) -> muster_session_t;
    pub fn muster_gin_put(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        context: i32,
        peer: i32,
        destination: muster_window_t,
        destination_offset: u64,
        source: muster_window_t,
        source_offset: u64,
        bytes: u64,
    ) -> muster_status_t;
    pub fn muster_gin_put_signal(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        context: i32,
        peer: i32,
        destination: muster_window_t,
        destination_offset: u64,
        source: muster_window_t,
        source_offset: u64,
        bytes: u64,
        signal: u32,
        value: u64,
    ) -> muster_status_t;
    pub fn muster_gin_get(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        context: i32,
        peer: i32,
        destination: muster_window_t,
        destination_offset: u64,
        source: muster_window_t,
        source_offset: u64,
        bytes: u64,
    ) -> muster_status_t;
    pub fn muster_gin_signal(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        context: i32,
        peer: i32,
        signal: u32,
        value: u64,
    ) -> muster_status_t;
    pub fn muster_gin_wait_signal(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        context: i32,
        signal: u32,
        least: u64,
        timeout_ns: u64,
        sender: i32,
    ) -> muster_status_t;
    pub fn muster_gin_flush(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        context: i32,
        timeout_ns: u64,
    ) -> muster_status_t;
    pub fn muster_comm_raise_flag(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        flag: u64,
        value: u32,
    ) -> muster_status_t;
    pub fn muster_raise_flag(coop: muster_coop_t, flag: u64, value: u32) -> muster_status_t;
    pub fn muster_wait_flag(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        flag: u64,
        least: u32,
        timeout_ns: u64,
        sender: i32,
        label: u32,
    ) -> muster_status_t;
    pub fn muster_mailbox_send(
        comm: muster_device_comm_t,
        window: muster_window_t,
        offset: u64,
        count: u32,
        index: u32,
        value: u64,
    ) -> muster_status_t;
    pub fn muster_mailbox_receive(
        comm: muster_device_comm_t,
        window: muster_window_t,
        offset: u64,
        count: u32,
        index: u32,
        values: u64,
        timeout_ns: u64,
        label: u32,
    ) -> muster_status_t;
    pub fn muster_packet_send(
        comm: muster_device_comm_t,
        window: muster_window_t,
        offset: u64,
        count: u32,
        index: u32,
        bytes: u32,
        values: u64,
        stride: u32,
    ) -> muster_status_t;
    pub fn muster_packet_receive(
        comm: muster_device_comm_t,
        window: muster_window_t,
        offset: u64,
        count: u32,
        index: u32,
        bytes: u32,
        values: u64,
        timeout_ns: u64,
        label: u32,
    ) -> muster_status_t;
    pub fn muster_flag_set(count: u32, label: u32) -> muster_flag_set_t;
    pub fn muster_tile_flags_open(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        window: muster_window_t,
        offset: u64,
        set: muster_flag_set_t,
        role: u32,
    ) -> muster_tile_flags_t;
    pub fn muster_tile_flags_valid(flags: muster_tile_flags_t) -> i32;
    pub fn muster_tile_flags_epoch(flags: muster_tile_flags_t) -> u64;
    pub fn muster_tile_flags_set(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        window: muster_window_t,
        offset: u64,
        set: muster_flag_set_t,
        flags: muster_tile_flags_t,
        peer: i32,
        flag: u32,
    ) -> muster_status_t;
    pub fn muster_tile_flags_add(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        window: muster_window_t,
        offset: u64,
        set: muster_flag_set_t,
        flags: muster_tile_flags_t,
        peer: i32,
        flag: u32,
        amount: u32,
    ) -> muster_status_t;
    pub fn muster_tile_flags_wait(
        comm: muster_device_comm_t,
        coop: muster_coop_t,
        window: muster_window_t,
        offset: u64,
        set: muster_flag_set_t,
        flags: muster_tile_flags_t,
        first: u32,
        count: u32,
        timeout_ns: u64,
        least: u32,
        sender: i32,
        per_sender: u32,
    ) -> muster_status_t;
    pub fn muster_dependent_launch_enabled() -> i32;
    pub fn muster_launch_dependents();
    pub fn muster_wait_for_dependencies();
}
