//! Barrier sessions. Their state lives on the device, so none needs to be dropped.

use crate::status::decode;
use crate::{
    Cause, Coop, DeviceComm, Error, Failure, Fence, GinContext, Hierarchy, Order, Tag, Team,
    Timeout, sys,
};

/// Declares a barrier over its functions of the C ABI. `$fence` names the parameter, if any.
macro_rules! barrier {
    ($(#[$doc:meta])* $name:ident: $open:ident, $arrive:ident, $wait:ident, $sync:ident,
     $arrive_tagged:ident, $wait_tagged:ident, $sync_tagged:ident $(, $fence:ident)?) => {
        barrier! { $(#[$doc])* $name: $open, $arrive, $wait, $sync $(, $fence)? }
        tagged_rounds! { $name: $arrive_tagged, $wait_tagged, $sync_tagged $(, $fence)? }
    };
    ($(#[$doc:meta])* $name:ident: $open:ident, $arrive:ident, $wait:ident, $sync:ident
     $(, $fence:ident)?) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<C, E = Error> {
            coop: C,
            comm: DeviceComm<E>,
            name: sys::muster_barrier_t,
            state: sys::muster_session_t,
        }

        // SAFETY, throughout: whoever opened the barrier promised the collective contract.
        impl<C: Coop, E: Cause> $name<C, E> {
            /// Tells the members that this coop is here, and does not wait for them.
            #[inline(always)]
            pub fn arrive(&mut self, order: Order $(, $fence: Fence)?) -> Result<(), E> {
                let Self { coop, comm, name, state } = *self;
                self.advance(unsafe {
                    sys::$arrive(comm.0, coop.bits(), name, state, order as u32 $(, $fence.0)?)
                })
            }

            /// Waits until every member has arrived. After a timeout, call it again to resume.
            #[inline(always)]
            pub fn wait(&mut self, order: Order, timeout: Timeout) -> Result<(), E> {
                let Self { coop, comm, name, state } = *self;
                self.finish(unsafe {
                    sys::$wait(comm.0, coop.bits(), name, state, order as u32, timeout.0)
                })
            }

            /// [`arrive`](Self::arrive), then [`wait`](Self::wait).
            #[inline(always)]
            pub fn sync(
                &mut self, order: Order $(, $fence: Fence)?, timeout: Timeout
            ) -> Result<(), E> {
                let Self { coop, comm, name, state } = *self;
                self.finish(unsafe {
                    sys::$sync(
                        comm.0, coop.bits(), name, state, order as u32 $(, $fence.0)?, timeout.0
                    )
                })
            }

            /// Whether there is an arrive whose wait has not yet succeeded.
            #[inline(always)]
            pub fn in_round(&self) -> bool {
                unsafe { sys::muster_session_in_round(self.state) != 0 }
            }

            // Not a Result: its error would share bytes with `name`, which must stay a constant.
            #[inline(always)]
            fn open_named(coop: C, comm: DeviceComm<E>, name: sys::muster_barrier_t) -> Self {
                let state = unsafe { sys::$open(comm.0, coop.bits(), name) };
                Self { coop, comm, name, state }
            }

            #[inline(always)]
            fn finish(&mut self, state: sys::muster_session_t) -> Result<(), E> {
                self.advance(state)?;
                // Success closes the round. Knowing that, the optimiser shortens a loop of syncs.
                unsafe { core::hint::assert_unchecked(!self.in_round()) };
                Ok(())
            }

            #[inline(always)]
            fn advance(&mut self, state: sys::muster_session_t) -> Result<(), E> {
                self.state = state;
                decode(unsafe { sys::muster_session_status(state) })
            }
        }
    };
}

macro_rules! tagged_rounds {
    ($name:ident: $arrive_tagged:ident, $wait_tagged:ident, $sync_tagged:ident
     $(, $fence:ident)?) => {
        /// A round is tagged on all members or on none, in its wait as in its arrive. If the tags
        /// differ, every member fails: with [`Failure::Mismatch`], or as broken by a peer's.
        impl<C: Coop> $name<C, Failure> {
            /// [`arrive`](Self::arrive) in a tagged round.
            #[inline(always)]
            pub fn arrive_tagged(
                &mut self, order: Order $(, $fence: Fence)?, tag: Tag
            ) -> Result<(), Failure> {
                let Self { coop, comm, name, state } = *self;
                self.advance(unsafe {
                    sys::$arrive_tagged(
                        comm.0, coop.bits(), name, state, order as u32 $(, $fence.0)?, tag.0
                    )
                })
            }

            /// [`wait`](Self::wait) in a tagged round.
            #[inline(always)]
            pub fn wait_tagged(
                &mut self, order: Order, timeout: Timeout, tag: Tag
            ) -> Result<(), Failure> {
                let Self { coop, comm, name, state } = *self;
                self.finish(unsafe {
                    sys::$wait_tagged(
                        comm.0, coop.bits(), name, state, order as u32, timeout.0, tag.0
                    )
                })
            }

            /// [`sync`](Self::sync) in a tagged round.
            #[inline(always)]
            pub fn sync_tagged(
                &mut self, order: Order $(, $fence: Fence)?, timeout: Timeout, tag: Tag
            ) -> Result<(), Failure> {
                let Self { coop, comm, name, state } = *self;
                self.finish(unsafe {
                    sys::$sync_tagged(
                        comm.0, coop.bits(), name, state, order as u32 $(, $fence.0)?, timeout.0,
                        tag.0
                    )
                })
            }
        }
    };
}

barrier! {
    /// A barrier among ranks that can address each other's memory.
    LsaBarrier: muster_lsa_open, muster_lsa_arrive, muster_lsa_wait, muster_lsa_sync,
    muster_lsa_arrive_tagged, muster_lsa_wait_tagged, muster_lsa_sync_tagged
}
barrier! {
    /// A barrier over GIN signals.
    GinBarrier: muster_gin_open, muster_gin_arrive, muster_gin_wait, muster_gin_sync,
    muster_gin_arrive_tagged, muster_gin_wait_tagged, muster_gin_sync_tagged, fence
}
barrier! {
    /// A barrier among all ranks: GIN between LSA teams, and memory within each.
    Barrier: muster_open, muster_arrive, muster_wait, muster_sync,
    muster_arrive_tagged, muster_wait_tagged, muster_sync_tagged, fence
}
barrier! {
    /// A barrier among all CTAs of a kernel, on every rank. One coop of each CTA arrives in each
    /// round, or with [`Cluster`](crate::Cluster) coops each cluster does.
    ///
    /// A grid in which all wait must be resident at once, but any grid may arrive and exit: `wait`
    /// is for the last round that this CTA or an earlier kernel of the stream arrived at. It takes
    /// no tag, and `in_round` knows only this session's own calls.
    GridBarrier: muster_grid_open, muster_grid_arrive, muster_grid_wait, muster_grid_sync, fence
}

impl<C: Coop, E: Cause> LsaBarrier<C, E> {
    /// With a coop, index or team out of range, each call on it is a bad argument.
    ///
    /// # Safety
    /// [The collective contract](crate#the-collective-contract) holds, and nothing else on this
    /// rank uses the index while this session does.
    #[inline(always)]
    pub unsafe fn open(coop: C, comm: DeviceComm<E>, index: u32, team: Team) -> Self {
        Self::open_named(coop, comm, unsafe { sys::muster_lsa_barrier(team.0, index) })
    }
}

impl<C: Coop, E: Cause> GinBarrier<C, E> {
    /// # Safety
    /// As for [`LsaBarrier::open`].
    #[inline(always)]
    pub unsafe fn open(
        coop: C,
        comm: DeviceComm<E>,
        index: u32,
        team: Team,
        context: GinContext,
    ) -> Self {
        let name = unsafe { sys::muster_gin_barrier(team.0, index, context.number()) };
        Self::open_named(coop, comm, name)
    }
}

impl<C: Coop, E: Cause> Barrier<C, E> {
    /// # Safety
    /// As for [`LsaBarrier::open`].
    #[inline(always)]
    pub unsafe fn open(
        coop: C,
        comm: DeviceComm<E>,
        index: u32,
        hierarchy: Hierarchy,
        context: GinContext,
    ) -> Self {
        let name = unsafe { sys::muster_barrier(hierarchy.0, index, context.number()) };
        Self::open_named(coop, comm, name)
    }
}

impl<C: Coop, E: Cause> GridBarrier<C, E> {
    /// Opens `index`, below the host's `grid_barriers`. These indices are apart from all others.
    ///
    /// # Safety
    /// [The collective contract](crate#the-collective-contract) holds, and no other grid on this
    /// rank uses the index while this one does.
    #[inline(always)]
    pub unsafe fn open(
        coop: C,
        comm: DeviceComm<E>,
        index: u32,
        hierarchy: Hierarchy,
        context: GinContext,
    ) -> Self {
        let name = unsafe { sys::muster_grid_barrier(hierarchy.0, index, context.number()) };
        Self::open_named(coop, comm, name)
    }
}
