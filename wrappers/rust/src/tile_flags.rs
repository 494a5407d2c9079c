//! Flags between producers and consumers of tiles, within the LSA team.

use crate::status::decode;
use crate::{Coop, DeviceComm, Failure, NO_TIMEOUT, Symmetric, Timeout, sys};

/// In place of an LSA rank: all of them, this one too.
pub const EVERY_PEER: u32 = sys::MUSTER_EVERY_PEER as u32;

/// The storage of a set of tile flags. Equal on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct FlagSet {
    /// [`bytes`](Self::bytes) long, aligned to 16, and zeroed before its first use.
    pub storage: Symmetric<u8>,
    /// How many flags each rank has.
    pub count: u32,
    /// The flag index that the roll call gives them all, below 2^24.
    pub label: u32,
}

impl FlagSet {
    /// The size of the storage of `count` flags.
    #[inline(always)]
    pub const fn bytes(count: u32) -> usize {
        2176 + 16 * count as usize
    }
}

/// What a launch does with a set of tile flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum FlagRole {
    /// It sets flags, or adds to them.
    Producer = sys::MUSTER_FLAG_ROLE_PRODUCER,
    /// It waits for them.
    Consumer = sys::MUSTER_FLAG_ROLE_CONSUMER,
    /// Both.
    #[default]
    Both = sys::MUSTER_FLAG_ROLE_BOTH,
}

/// What [`TileFlags::wait`] waits for. A flag does not say who should raise it, so the caller does.
#[derive(Clone, Copy, Debug)]
pub struct TileWait {
    /// No limit by default.
    pub timeout: Timeout,
    /// The count that each flag must reach, unless it is set. 1 by default.
    pub least: u32,
    /// The world rank that a timeout and the roll call name for the first flag.
    pub sender: Option<u32>,
    /// After so many flags it is the next rank; with 0, never.
    pub per_sender: u32,
}

impl Default for TileWait {
    #[inline(always)]
    fn default() -> Self {
        Self { timeout: NO_TIMEOUT, least: 1, sender: None, per_sender: 0 }
    }
}

/// One launch's use of a [`FlagSet`]. Every launch finds all flags down, with nothing to clear.
///
/// The k-th launch that opens as a producer, on any rank, pairs with the k-th that opens as a
/// consumer. Flags say that data has come, not that it has been read: alternate between two buffers
/// by [`epoch`](Self::epoch), or put a barrier between launches. Any coop may make any call.
#[derive(Clone, Copy, Debug)]
pub struct TileFlags {
    comm: DeviceComm<Failure>,
    storage: Symmetric<u8>,
    set: sys::muster_flag_set_t,
    state: sys::muster_tile_flags_t,
}

/// Calls a function that takes the communicator, the coop and the open flags first.
macro_rules! call {
    ($flags:ident.$function:ident($coop:ident, $($argument:expr),*)) => {{
        let TileFlags { comm, storage, set, state } = $flags;
        let (window, offset) = (storage.window.0, storage.byte_offset);
        decode(unsafe {
            sys::$function(comm.0, $coop.bits(), window, offset, set, state, $($argument),*)
        })
    }};
}

// SAFETY, throughout: whoever opened the flags promised the collective contract.
impl TileFlags {
    /// Collective over one coop of each CTA, or over each cluster. If it fails, so does every call.
    ///
    /// # Safety
    /// [The collective contract](crate#the-collective-contract) holds, and the storage is as
    /// [`FlagSet`] says. Every CTA of the launch opens once, with the same role.
    #[inline(always)]
    pub unsafe fn open(
        coop: impl Coop,
        comm: DeviceComm<Failure>,
        set: FlagSet,
        role: FlagRole,
    ) -> Self {
        let FlagSet { storage, count, label } = set;
        let (window, offset) = (storage.window.0, storage.byte_offset);
        let set = unsafe { sys::muster_flag_set(count, label) };
        let state = unsafe {
            sys::muster_tile_flags_open(comm.0, coop.bits(), window, offset, set, role as u32)
        };
        Self { comm, storage, set, state }
    }

    /// Whether opening succeeded.
    #[inline(always)]
    pub fn valid(self) -> bool {
        unsafe { sys::muster_tile_flags_valid(self.state) != 0 }
    }

    /// The launch's number, from 1. It is equal in the launches that pair.
    #[inline(always)]
    pub fn epoch(self) -> u64 {
        unsafe { sys::muster_tile_flags_epoch(self.state) }
    }

    /// Releases what the coop has written, and raises a flag of an LSA rank, or of [`EVERY_PEER`].
    #[inline(always)]
    pub fn set(self, coop: impl Coop, peer: u32, flag: u32) -> Result<(), Failure> {
        call!(self.muster_tile_flags_set(coop, peer as i32, flag))
    }

    /// [`set`](Self::set), but adds to the flag's count, which starts each launch at 0. In one
    /// launch, a flag is either set or added to.
    #[inline(always)]
    pub fn add(self, coop: impl Coop, peer: u32, flag: u32, amount: u32) -> Result<(), Failure> {
        call!(self.muster_tile_flags_add(coop, peer as i32, flag, amount))
    }

    /// Waits until each of this rank's `count` flags from `first` is set, or has counted to
    /// `options.least`, and acquires. A producer two launches ahead is a [`Failure::Mismatch`].
    #[inline(always)]
    pub fn wait(
        self,
        coop: impl Coop,
        first: u32,
        count: u32,
        options: TileWait,
    ) -> Result<(), Failure> {
        let TileWait { timeout: Timeout(limit), least, sender, per_sender } = options;
        let sender = sender.map_or(-1, |rank| rank as i32);
        call!(self.muster_tile_flags_wait(coop, first, count, limit, least, sender, per_sender))
    }
}
