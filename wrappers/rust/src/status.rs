//! How calls end.

use core::fmt::Debug;

use crate::sys;

/// The result of a call. Every thread of the coop gets the same one.
pub type Status<T = ()> = Result<T, Error>;

/// Why a call on a [`DeviceComm<Failure>`](crate::DeviceComm) failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The round is still open: call `wait` again, unless timeouts are final.
    TimedOut {
        /// The world rank that the coop was waiting for, where the wait knows it.
        late_rank: Option<u32>,
    },
    /// The host aborted. The barrier is of no use until the hosts reset the communicator.
    Aborted,
    /// A coop, team, index, context, fence or flag is unusable, or a call is out of turn.
    BadArgument,
    /// Timeouts are final, and a call has failed. Waits fail until the hosts reset.
    Broken {
        /// A world rank where a call failed.
        late_rank: Option<u32>,
    },
    /// The members gave the round different tags. The round is over.
    Mismatch,
    /// The bitcode is newer than this crate, and has a cause with no name here.
    Unknown {
        /// Its status code.
        code: i32,
    },
}

impl Failure {
    /// One of `sys::MUSTER_STATUS_*`, to store for the host. It is never 0.
    #[inline(always)]
    pub const fn code(self) -> i32 {
        match self {
            Self::TimedOut { .. } => sys::MUSTER_STATUS_TIMED_OUT,
            Self::Aborted => sys::MUSTER_STATUS_ABORTED,
            Self::BadArgument => sys::MUSTER_STATUS_BAD_ARGUMENT,
            Self::Broken { .. } => sys::MUSTER_STATUS_BROKEN,
            Self::Mismatch => sys::MUSTER_STATUS_MISMATCH,
            Self::Unknown { code } => code,
        }
    }
}

/// Why a call on a plain [`DeviceComm`](crate::DeviceComm) failed. This set is closed, so a match
/// on it needs no wildcard. Kernels for tags or final timeouts take [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The round is still open: call `wait` again.
    TimedOut {
        /// The world rank that the coop was waiting for, where the wait knows it.
        late_rank: Option<u32>,
    },
    /// The call was called off, and the barrier is of no further use: the host aborted, or timeouts
    /// are final and some rank has failed. [`Failure`] and the host's `comm.status()` say which.
    Aborted,
    /// A coop, team, index, context or fence is unusable, or a call is out of turn.
    BadArgument,
}

impl Error {
    /// One of `sys::MUSTER_STATUS_*`, to store for the host. It is never 0.
    #[inline(always)]
    pub const fn code(self) -> i32 {
        match self {
            Self::TimedOut { .. } => sys::MUSTER_STATUS_TIMED_OUT,
            Self::Aborted => sys::MUSTER_STATUS_ABORTED,
            Self::BadArgument => sys::MUSTER_STATUS_BAD_ARGUMENT,
        }
    }
}

/// [`Failure`] or [`Error`]. Neither converts to the other, so `?` cannot change a cause.
pub trait Cause: sealed::FromCode + Copy + Debug {}

impl Cause for Failure {}
impl Cause for Error {}

mod sealed {
    pub trait FromCode {
        fn from_code(code: i32, late_rank: Option<u32>) -> Self;
        fn parts(self) -> (i32, Option<u32>);
    }
}

impl sealed::FromCode for Failure {
    #[inline(always)]
    fn from_code(code: i32, late_rank: Option<u32>) -> Self {
        match code {
            sys::MUSTER_STATUS_TIMED_OUT => Self::TimedOut { late_rank },
            sys::MUSTER_STATUS_ABORTED => Self::Aborted,
            sys::MUSTER_STATUS_BAD_ARGUMENT => Self::BadArgument,
            sys::MUSTER_STATUS_BROKEN => Self::Broken { late_rank },
            sys::MUSTER_STATUS_MISMATCH => Self::Mismatch,
            _ => Self::Unknown { code },
        }
    }

    #[inline(always)]
    fn parts(self) -> (i32, Option<u32>) {
        match self {
            Self::TimedOut { late_rank } | Self::Broken { late_rank } => (self.code(), late_rank),
            _ => (self.code(), None),
        }
    }
}

impl sealed::FromCode for Error {
    #[inline(always)]
    fn from_code(code: i32, late_rank: Option<u32>) -> Self {
        match code {
            sys::MUSTER_STATUS_TIMED_OUT => Self::TimedOut { late_rank },
            sys::MUSTER_STATUS_BAD_ARGUMENT => Self::BadArgument,
            // The one variant that neither invites a retry nor blames the caller.
            _ => Self::Aborted,
        }
    }

    #[inline(always)]
    fn parts(self) -> (i32, Option<u32>) {
        match self {
            Self::TimedOut { late_rank } => (self.code(), late_rank),
            _ => (self.code(), None),
        }
    }
}

#[inline(always)]
pub(crate) fn decode<E: Cause>(bits: sys::muster_status_t) -> Result<(), E> {
    if bits == 0 {
        return Ok(());
    }
    // SAFETY: these two only do arithmetic.
    let (code, rank) =
        unsafe { (sys::muster_status_code(bits), sys::muster_status_late_rank(bits)) };
    Err(E::from_code(code, rank.try_into().ok()))
}

/// The reverse of `decode`: three bits of code, above the rank's distance from `MAX_RANKS`.
#[inline(always)]
pub(crate) fn encode(status: Result<(), impl Cause>) -> sys::muster_status_t {
    const RANK_BITS: u32 = 20;
    const MAX_RANKS: u32 = (1 << RANK_BITS) - 1;

    let Err(cause) = status else { return 0 };
    let (code, late_rank) = cause.parts();
    // The caller may have made it up, and no failure may pass for success.
    let code = if (1..8).contains(&code) { code } else { sys::MUSTER_STATUS_BAD_ARGUMENT };
    (code as u32) << RANK_BITS | late_rank.map_or(0, |rank| MAX_RANKS.saturating_sub(rank))
}

#[cfg(test)]
mod tests {
    use super::sealed::FromCode;
    use super::*;

    #[test]
    fn an_error_has_the_code_that_the_host_knows() {
        let errors = [Error::TimedOut { late_rank: Some(7) }, Error::Aborted, Error::BadArgument];
        assert_eq!(errors.map(Error::code), [1, 2, 3]);
        assert_eq!([1, 2, 3].map(|code| Error::from_code(code, Some(7))), errors);
    }

    #[test]
    fn a_failure_keeps_every_code() {
        for code in 1..8 {
            assert_eq!(Failure::from_code(code, None).code(), code);
        }
        assert_eq!(Failure::from_code(4, Some(7)), Failure::Broken { late_rank: Some(7) });
        assert_eq!(Failure::from_code(5, None), Failure::Mismatch);
    }

    #[test]
    fn a_made_up_failure_is_encoded_as_a_failure() {
        for code in [-1, 0, 8, 1 << 12] {
            assert_eq!(encode(Err(Failure::Unknown { code })), encode(Err(Error::BadArgument)));
        }
        let timed_out = |late_rank| encode(Err(Error::TimedOut { late_rank }));
        assert_eq!(timed_out(Some(u32::MAX)), timed_out(None));
    }

    #[test]
    fn a_match_on_an_error_needs_three_arms_and_gives_up_when_broken() {
        let gives_up = match &Error::from_code(sys::MUSTER_STATUS_BROKEN, Some(7)) {
            Error::TimedOut { late_rank: _ } | Error::BadArgument => false,
            Error::Aborted => true,
        };
        assert!(gives_up);
    }
}
