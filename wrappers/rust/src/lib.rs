//! Muster's barriers for kernels that are compiled for `nvptx64-nvidia-cuda` and linked with
//! `libmuster_device.bc`.
//!
//! ```ignore
//! let mut barrier = unsafe { LsaBarrier::open(Cta, comm, block, Team::LSA) };
//! produce();
//! barrier.sync(Order::AcqRel, NO_TIMEOUT)?;
//! consume();
//! ```
//!
//! # The collective contract
//!
//! Every thread of a coop makes each call on a barrier, a [`Gin`] or [`TileFlags`], in the same
//! order and with equal arguments. A [`Cluster`]'s word serves nothing else. The compiler cannot
//! check that, so their constructors are `unsafe`.
#![no_std]
#![warn(missing_docs)]

mod barrier;
mod comm;
mod coop;
mod flag;
mod gin;
mod helper_warp;
mod mailbox;
mod status;
mod tile_flags;
mod types;

pub use barrier::{Barrier, GinBarrier, GridBarrier, LsaBarrier};
pub use comm::{DeviceComm, Symmetric, Window};
pub use coop::{Cluster, Coop, Cta, Lanes, Thread, Warp, WarpGroup, WarpSpan};
pub use flag::{check_peers, raise_flag, wait_flag};
pub use gin::Gin;
pub use helper_warp::{Cue, HelperRoles, HelperWarp, MbarrierPhase};
pub use mailbox::{Mailbox, Mailboxes, PacketMailbox, Packets};
pub use status::{Cause, Error, Failure, Status};
pub use tile_flags::{EVERY_PEER, FlagRole, FlagSet, TileFlags, TileWait};
pub use types::{Fence, GinContext, Hierarchy, Order, Tag, Team, Timeout};
pub use types::{NO_TIMEOUT, declared_hierarchy, declared_team};

/// The declarations of `muster_device.h`.
#[allow(missing_docs, non_camel_case_types)]
#[rustfmt::skip]
pub mod sys;
