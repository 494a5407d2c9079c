//! What a kernel takes from the host. Rust code cannot make these, so each one is live.

use core::marker::PhantomData;

use crate::{Cause, Error, Team, sys};

/// A kernel parameter: the host's `device_handle`. `E` is what calls on it fail with: take a
/// `DeviceComm<Failure>` to tell every cause apart, and for tags, flags and `check_peers`. Without
/// it, `Error::Aborted` also stands for a final failure on some rank.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct DeviceComm<E = Error>(pub(crate) sys::muster_device_comm_t, PhantomData<E>);

impl<E: Cause> DeviceComm<E> {
    /// This rank's position in a team, if it is a member.
    #[inline(always)]
    pub fn rank(self, team: Team) -> Option<u32> {
        // SAFETY, here and below: the handle is live, and the team's number is checked.
        unsafe { sys::muster_team_rank(self.0, team.0) }.try_into().ok()
    }

    /// The number of ranks in a team, or 0 where this rank is no member.
    #[inline(always)]
    pub fn size(self, team: Team) -> u32 {
        unsafe { sys::muster_team_size(self.0, team.0) as u32 }
    }

    /// The world rank of a team's member.
    #[inline(always)]
    pub fn world_rank(self, team: Team, member: u32) -> u32 {
        unsafe { sys::muster_team_world_rank(self.0, team.0, member as i32) as u32 }
    }

    /// The LSA rank of a team's member, which must be in this rank's LSA team.
    #[inline(always)]
    pub fn lsa_rank(self, team: Team, member: u32) -> u32 {
        unsafe { sys::muster_team_lsa_rank(self.0, team.0, member as i32) as u32 }
    }

    /// How many indices each kind of barrier has on each team.
    #[inline(always)]
    pub fn barriers(self) -> u32 {
        unsafe { sys::muster_barriers(self.0) as u32 }
    }

    /// 0 without GIN.
    #[inline(always)]
    pub fn gin_contexts(self) -> u32 {
        unsafe { sys::muster_gin_contexts(self.0) as u32 }
    }
}

/// A kernel parameter: an `ncclWindow_t`, such as a symmetric buffer's.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Window(pub(crate) sys::muster_window_t);

/// A position in a buffer that every rank has a copy of.
#[derive(Clone, Copy, Debug)]
pub struct Symmetric<T> {
    pub(crate) window: Window,
    pub(crate) byte_offset: u64,
    element: PhantomData<*mut T>,
}

impl<T> Symmetric<T> {
    /// The start of a window.
    #[inline(always)]
    pub fn new(window: Window) -> Self {
        Self { window, byte_offset: 0, element: PhantomData }
    }

    /// The position `elements` further on.
    #[inline(always)]
    pub fn offset(self, elements: isize) -> Self {
        let bytes = (elements as i64).wrapping_mul(size_of::<T>() as i64);
        Self { byte_offset: self.byte_offset.wrapping_add_signed(bytes), ..self }
    }

    /// This rank's copy.
    #[inline(always)]
    pub fn local(self) -> *mut T {
        // SAFETY, here and below: the window is live, and the rest is arithmetic.
        unsafe { sys::muster_local_pointer(self.window.0, self.byte_offset) as *mut T }
    }

    /// The copy of a rank of this rank's LSA team.
    #[inline(always)]
    pub fn peer(self, lsa_rank: u32) -> *mut T {
        unsafe { sys::muster_peer_pointer(self.window.0, self.byte_offset, lsa_rank as i32) as _ }
    }

    /// For multimem instructions. Null where the communicator has no multimem.
    #[inline(always)]
    pub fn multicast(self, comm: DeviceComm<impl Cause>) -> *mut T {
        unsafe { sys::muster_multicast_pointer(comm.0, self.window.0, self.byte_offset) as _ }
    }
}
