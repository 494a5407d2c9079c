//! The values that barrier calls take.

use core::ops::BitOr;
use core::time::Duration;

use crate::sys;

/// What a barrier promises about ordinary loads and stores, at system scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum Order {
    /// Nothing: the ranks only meet.
    Relaxed = sys::MUSTER_ORDER_RELAXED,
    /// After the wait, this coop sees what the members that released wrote before they arrived.
    Acquire = sys::MUSTER_ORDER_ACQUIRE,
    /// What this coop wrote before it arrived is published to the members that acquire.
    Release = sys::MUSTER_ORDER_RELEASE,
    /// Both.
    #[default]
    AcqRel = sys::MUSTER_ORDER_ACQ_REL,
}

impl Order {
    /// For data that earlier kernels of the members' streams wrote to their own GPUs: `Acquire`,
    /// with no release fence. It rests on practice, not on the PTX memory model.
    #[allow(non_upper_case_globals)] // it is used as the variants are
    pub const KernelBoundary: Self = Self::Acquire;
}

const _: () = assert!(Order::KernelBoundary as i32 == sys::MUSTER_ORDER_KERNEL_BOUNDARY);

/// What a barrier promises about GIN operations. Combine with `|`. All members pass the same fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence(pub(crate) u32);

impl Fence {
    /// Nothing.
    pub const NONE: Self = Self(sys::MUSTER_FENCE_NONE as u32);
    /// Puts that members posted to this rank before they arrived have landed.
    pub const PUT: Self = Self(sys::MUSTER_FENCE_PUT as u32);
    /// Gets that this coop posted before it arrived have landed.
    pub const GET: Self = Self(sys::MUSTER_FENCE_GET as u32);
    /// `PUT` and `GET`.
    pub const ALL: Self = Self(sys::MUSTER_FENCE_ALL as u32);
    /// In a [`Barrier`](crate::Barrier), `PUT` narrowed to the outer team. Elsewhere `PUT`.
    pub const RAIL_PUT: Self = Self(sys::MUSTER_FENCE_RAIL_PUT as u32);
}

impl BitOr for Fence {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A set of ranks, as seen from the calling rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Team(pub(crate) i32);

impl Team {
    /// The ranks whose memory this rank can address.
    pub const LSA: Self = Self(sys::MUSTER_TEAM_LSA);
    /// The ranks that hold this rank's position in each LSA team.
    pub const RAIL: Self = Self(sys::MUSTER_TEAM_RAIL);
    /// Every rank.
    pub const WORLD: Self = Self(sys::MUSTER_TEAM_WORLD);

    #[doc(hidden)]
    #[inline(always)]
    pub const fn declared(position: u16) -> Self {
        declared_team(position)
    }
}

/// The team at `position` in the list that was given when attaching.
#[inline(always)]
pub const fn declared_team(position: u16) -> Team {
    Team(sys::MUSTER_TEAM_DECLARED + position as i32)
}

/// An inner team, joined by memory, and an outer team, joined by GIN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hierarchy(pub(crate) i32);

impl Hierarchy {
    /// The LSA team and the rail: every rank.
    pub const WORLD: Self = Self(sys::MUSTER_HIERARCHY_WORLD);
    /// For a `GridBarrier` only: the LSA team, and no network or fences.
    pub const LSA: Self = Self(sys::MUSTER_HIERARCHY_LSA);

    #[doc(hidden)]
    #[inline(always)]
    pub const fn declared(position: u16) -> Self {
        declared_hierarchy(position)
    }
}

/// The hierarchy at `position` in the list that was given when attaching.
#[inline(always)]
pub const fn declared_hierarchy(position: u16) -> Hierarchy {
    Hierarchy(sys::MUSTER_HIERARCHY_DECLARED + position as i32)
}

/// The GIN contexts that a barrier's fences cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GinContext {
    /// Every context.
    All,
    /// The context with this number.
    One(u16),
}

impl GinContext {
    #[inline(always)]
    pub(crate) fn number(self) -> i32 {
        match self {
            Self::All => sys::MUSTER_GIN_CONTEXT_ALL,
            Self::One(number) => number.into(),
        }
    }
}

/// How long a wait may take. 292 years and more count as no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(pub(crate) u64);

/// No limit.
pub const NO_TIMEOUT: Timeout = Timeout(sys::MUSTER_NO_TIMEOUT);

impl Timeout {
    #[doc(hidden)]
    pub const NONE: Self = NO_TIMEOUT;

    /// A limit in nanoseconds.
    #[inline(always)]
    pub const fn nanoseconds(count: u64) -> Self {
        Self(count)
    }

    /// A limit in microseconds.
    #[inline(always)]
    pub const fn microseconds(count: u64) -> Self {
        Self(count.saturating_mul(1_000))
    }

    /// A limit in milliseconds.
    #[inline(always)]
    pub const fn milliseconds(count: u64) -> Self {
        Self(count.saturating_mul(1_000_000))
    }

    /// A limit in seconds.
    #[inline(always)]
    pub const fn seconds(count: u64) -> Self {
        Self(count.saturating_mul(1_000_000_000))
    }

    /// A limit from a `Duration`.
    #[inline(always)]
    pub const fn after(duration: Duration) -> Self {
        let whole = duration.as_secs().saturating_mul(1_000_000_000);
        Self(whole.saturating_add(duration.subsec_nanos() as u64))
    }
}

/// A number that every member must give a round, such as a layer's, or a hash of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u32);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_becomes_nanoseconds_or_no_limit() {
        assert_eq!(Timeout::after(Duration::new(2, 5)), Timeout::nanoseconds(2_000_000_005));
        assert_eq!(Timeout::after(Duration::MAX), NO_TIMEOUT);
    }

    #[test]
    fn each_unit_becomes_nanoseconds_or_no_limit() {
        assert_eq!(Timeout::microseconds(3), Timeout::nanoseconds(3_000));
        assert_eq!(Timeout::milliseconds(3), Timeout::nanoseconds(3_000_000));
        assert_eq!(Timeout::seconds(3), Timeout::nanoseconds(3_000_000_000));
        assert_eq!(Timeout::milliseconds(-5_i64 as u64), NO_TIMEOUT);
    }

    #[test]
    fn the_older_spellings_still_work() {
        assert_eq!(Team::declared(2), declared_team(2));
        assert_eq!(Hierarchy::declared(2), declared_hierarchy(2));
        assert_eq!(Timeout::NONE, Timeout::nanoseconds(u64::MAX));
    }

    #[test]
    fn fences_combine() {
        assert_eq!(Fence::PUT | Fence::GET, Fence::ALL);
    }

    #[test]
    fn declared_teams_follow_the_built_in_ones() {
        assert_eq!(declared_team(0).0, Team::WORLD.0 + 1);
        assert_eq!(declared_hierarchy(1).0, Hierarchy::WORLD.0 + 2);
    }
}
