//! A spare warp that runs a barrier for a CTA's workers, so that they never wait for its fence.

use crate::status::{decode, encode};
use crate::{Cause, Coop, Cta, DeviceComm, Error, NO_TIMEOUT, Timeout, sys};

/// How the helper learns that the workers have written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
#[non_exhaustive]
pub enum Cue {
    /// They call [`HelperWarp::arrive`].
    #[default]
    NamedBarrier = sys::MUSTER_CUE_NAMED_BARRIER,
    /// They, or their copies, complete a phase of the caller's mbarrier.
    Mbarrier = sys::MUSTER_CUE_MBARRIER,
}

/// Who does what, by the warps' numbers in the CTA.
#[derive(Clone, Copy, Debug)]
pub struct HelperRoles {
    /// The warp that helps.
    pub helper: u8,
    /// The first of the consecutive warps that work.
    pub first_worker: u8,
    /// How many of those there are.
    pub workers: u8,
    /// This span id and the next are taken: see [`WarpSpan`](crate::WarpSpan).
    pub first_id: u8,
    /// What starts a round.
    pub cue: Cue,
}

// SAFETY, throughout: these read only the block's shape.
impl HelperRoles {
    /// The CTA's last warp helps all the others.
    #[inline(always)]
    pub fn last_warp(cue: Cue) -> Self {
        let last = ((Cta.size() - 1) / 32) as u8;
        Self { helper: last, first_worker: 0, workers: last, first_id: 13, cue }
    }

    /// Whether the warps lie within the CTA, and apart. If not, every call is a bad argument.
    #[inline(always)]
    pub fn valid(self) -> bool {
        unsafe { sys::muster_helper_valid(self.bits()) != 0 }
    }

    /// Whether the calling thread is in the helper warp.
    #[inline(always)]
    pub fn is_helper(self) -> bool {
        unsafe { sys::muster_helper_is_helper(self.bits()) != 0 }
    }

    /// Whether the calling thread is a worker.
    #[inline(always)]
    pub fn is_worker(self) -> bool {
        unsafe { sys::muster_helper_is_worker(self.bits()) != 0 }
    }

    #[inline(always)]
    fn bits(self) -> sys::muster_helper_roles_t {
        let Self { helper, first_worker, workers, first_id, cue } = self;
        let (helper, first, workers) = (helper.into(), first_worker.into(), workers.into());
        unsafe { sys::muster_helper_roles(helper, first, workers, first_id.into(), cue as u32) }
    }
}

/// A phase of an mbarrier in this CTA's shared memory.
#[derive(Clone, Copy, Debug)]
pub struct MbarrierPhase {
    /// Its generic address.
    pub mbarrier: *const u64,
    /// 0 for its first phase, 1 for its second, and so on in turn.
    pub parity: u32,
}

/// The workers arrive and go on at once. The helper fences, meets the peers, and hands back the
/// status.
///
/// ```ignore
/// let mut helper = unsafe { HelperWarp::new(comm, HelperRoles::last_warp(Cue::NamedBarrier)) };
/// if helper.is_helper() {
///     let mut barrier = unsafe { LsaBarrier::open(Warp, comm, block, Team::LSA) };
///     return helper.serve(|| barrier.sync(Order::AcqRel, NO_TIMEOUT));
/// }
/// produce();
/// helper.arrive()?;
/// other_work();
/// helper.wait()?;
/// consume();
/// ```
#[derive(Debug)]
pub struct HelperWarp<E = Error> {
    comm: DeviceComm<E>,
    roles: HelperRoles,
    state: sys::muster_session_t,
}

/// Calls a function that takes the communicator, the roles and the session first.
macro_rules! step {
    ($helper:ident.$function:ident($($argument:expr),*)) => {{
        let (comm, roles) = ($helper.comm.0, $helper.roles.bits());
        // SAFETY: whoever made the `HelperWarp` promised its contract.
        unsafe {
            $helper.state = sys::$function(comm, roles, $helper.state $(, $argument)*);
            decode(sys::muster_session_status($helper.state))
        }
    }};
}

impl<E: Cause> HelperWarp<E> {
    /// # Safety
    /// All workers make each of their calls together, and so do the helper's threads, with equal
    /// arguments. Both sides stop at the same round: they meet at hardware barriers, where neither
    /// a timeout nor an abort ends the wait for a warp that has left.
    #[inline(always)]
    pub unsafe fn new(comm: DeviceComm<E>, roles: HelperRoles) -> Self {
        Self { comm, roles, state: 0 }
    }

    /// See [`HelperRoles::valid`].
    #[inline(always)]
    pub fn valid(&self) -> bool {
        self.roles.valid()
    }

    /// See [`HelperRoles::is_helper`].
    #[inline(always)]
    pub fn is_helper(&self) -> bool {
        self.roles.is_helper()
    }

    /// See [`HelperRoles::is_worker`].
    #[inline(always)]
    pub fn is_worker(&self) -> bool {
        self.roles.is_worker()
    }

    /// Whether the calling thread has begun a round and not ended it.
    #[inline(always)]
    pub fn in_round(&self) -> bool {
        // SAFETY: it only does arithmetic.
        unsafe { sys::muster_session_in_round(self.state) != 0 }
    }

    /// For all workers, with a named barrier as the cue: hands their writes to the helper.
    #[inline(always)]
    pub fn arrive(&mut self) -> Result<(), E> {
        step!(self.muster_helper_arrive())
    }

    /// For all workers: returns the status of the helper's round, and sees what that acquired.
    #[inline(always)]
    pub fn wait(&mut self) -> Result<(), E> {
        step!(self.muster_helper_wait())
    }

    /// For the helper: takes the cue, calls `round`, and replies with its result. That is usually
    /// the `sync` of a barrier of any kind, opened on [`Warp`](crate::Warp). A large closure needs
    /// `#[inline(always)]` to keep the barrier in registers.
    #[inline(always)]
    pub fn serve(&mut self, round: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        self.take_cue()?;
        self.reply(round())
    }

    /// [`serve`](Self::serve) with an mbarrier as the cue. The wait for that has no timeout, and
    /// ends on abort.
    #[inline(always)]
    pub fn serve_mbarrier(
        &mut self,
        phase: MbarrierPhase,
        round: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let cue = self.take_mbarrier_cue(phase, NO_TIMEOUT);
        if !self.in_round() {
            return cue;
        }
        self.reply(if cue.is_ok() { round() } else { cue })
    }

    /// The start of [`serve`](Self::serve). While [`in_round`](Self::in_round), the helper owes the
    /// workers a [`reply`](Self::reply).
    #[inline(always)]
    pub fn take_cue(&mut self) -> Result<(), E> {
        step!(self.muster_helper_take_cue())
    }

    /// [`take_cue`](Self::take_cue) with an mbarrier. It may fail and yet leave a reply owing.
    #[inline(always)]
    pub fn take_mbarrier_cue(&mut self, phase: MbarrierPhase, timeout: Timeout) -> Result<(), E> {
        step!(self.muster_helper_take_mbarrier_cue(phase.mbarrier as u64, phase.parity, timeout.0))
    }

    /// The end of [`serve`](Self::serve): the workers' `wait` returns `status`, and so does this.
    #[inline(always)]
    pub fn reply(&mut self, status: Result<(), E>) -> Result<(), E> {
        step!(self.muster_helper_reply(encode(status)))
    }
}
