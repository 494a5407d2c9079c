//! Coops: the threads that act together in a call.

use crate::sys;

pub(crate) mod sealed {
    pub trait Bits: Copy {
        fn bits(self) -> crate::sys::muster_coop_t;
    }
}

/// The threads that act together in a call. Threads are numbered x first, in a block of any shape.
pub trait Coop: sealed::Bits {
    /// Whether the coop lies within the block and holds the calling thread.
    #[inline(always)]
    fn valid(self) -> bool {
        // SAFETY: it reads only the block's shape. So do the next two.
        unsafe { sys::muster_coop_valid(self.bits()) != 0 }
    }

    /// The calling thread's position, from 0. Meaningless unless the coop is valid.
    #[inline(always)]
    fn rank(self) -> u32 {
        unsafe { sys::muster_coop_rank(self.bits()) as u32 }
    }

    /// The number of threads. Meaningless unless the coop is valid.
    #[inline(always)]
    fn size(self) -> u32 {
        unsafe { sys::muster_coop_size(self.bits()) as u32 }
    }

    /// Waits for all of the coop's threads, and orders their memory accesses among them.
    ///
    /// # Safety
    /// The coop is valid, and each of its threads makes this call.
    #[inline(always)]
    unsafe fn sync(self) {
        unsafe { sys::muster_coop_sync(self.bits()) }
    }
}

/// The whole block.
#[derive(Clone, Copy, Debug)]
pub struct Cta;

/// The calling thread alone.
#[derive(Clone, Copy, Debug)]
pub struct Thread;

/// The calling thread's warp.
#[derive(Clone, Copy, Debug)]
pub struct Warp;

/// Some lanes of the calling thread's warp.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    /// A bit for each lane.
    pub mask: u32,
}

/// Consecutive warps.
#[derive(Clone, Copy, Debug)]
pub struct WarpSpan {
    /// The first warp's position in the block.
    pub first_warp: u8,
    /// How many there are.
    pub warps: u8,
    /// From 0 to 14. Spans that act at the same time need different ones.
    pub id: u8,
}

/// The calling thread's aligned group of four warps.
#[derive(Clone, Copy, Debug, Default)]
pub struct WarpGroup {
    /// The block's groups take the span ids from this one on.
    pub first_id: u8,
}

/// All threads of the calling thread's thread-block cluster, from sm_90 on. One CTA signals for
/// all. No CTA may exit while another is in a call.
#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    /// The generic address of a word of shared memory, at the same place in each CTA, where the
    /// cluster votes. It needs no first value.
    pub shared_word: *mut u32,
}

impl Coop for Cluster {}
impl sealed::Bits for Cluster {
    #[inline(always)]
    fn bits(self) -> sys::muster_coop_t {
        // SAFETY: it only packs the address.
        unsafe { sys::muster_coop_cluster(self.shared_word as u64) }
    }
}

macro_rules! coops {
    ($($type:ty => $function:ident($($field:ident),*),)*) => {$(
        impl Coop for $type {}
        impl sealed::Bits for $type {
            #[inline(always)]
            fn bits(self) -> sys::muster_coop_t {
                // SAFETY: it only packs its arguments.
                unsafe { sys::$function($(self.$field.into()),*) }
            }
        }
    )*};
}

coops! {
    Cta => muster_coop_cta(),
    Thread => muster_coop_thread(),
    Warp => muster_coop_warp(),
    Lanes => muster_coop_lanes(mask),
    WarpSpan => muster_coop_warp_span(first_warp, warps, id),
    WarpGroup => muster_coop_warp_group(first_id),
}
