//! Barriers for one thread that carry a value from every rank of the LSA team to every rank.

use core::marker::PhantomData;

use crate::status::decode;
use crate::{Cause, DeviceComm, Error, Symmetric, Team, Timeout, sys};

/// The storage of a set of mailboxes. Equal on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Mailboxes {
    /// [`bytes`](Self::bytes) long, aligned to 16, and zeroed before its first use.
    pub storage: Symmetric<u8>,
    /// How many mailboxes there are.
    pub count: u32,
    /// The flag index that the roll call gives them all, below 2^24.
    pub label: u32,
}

impl Mailboxes {
    /// The size of the storage of `count` mailboxes.
    #[inline(always)]
    pub const fn bytes(count: u32, lsa_size: u32) -> usize {
        (32 * lsa_size as usize + 4) * count as usize
    }
}

/// The same for a [`PacketMailbox<T>`]. Storage that served one size must be zeroed for another.
///
/// `T` has from 4 to 48 bytes, and is aligned to 4 or more. Another does not compile:
///
/// ```compile_fail,E0080
/// let _ = muster::Packets::<[u32; 13]>::bytes(1, 2);
/// ```
/// ```compile_fail,E0080
/// let _ = muster::Packets::<[u8; 4]>::bytes(1, 2);
/// ```
/// ```
/// let _ = muster::Packets::<[u32; 12]>::bytes(1, 2);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Packets<T>(Mailboxes, PhantomData<T>);

impl<T: Copy> Packets<T> {
    const SIZE: u32 = {
        let size = size_of::<T>();
        assert!(
            size != 0 && size <= sys::MUSTER_MAX_PACKET_BYTES as usize,
            "a packet has 4 to 48 bytes"
        );
        assert!(align_of::<T>() >= 4, "a packet moves as 32-bit words: give it #[repr(align(4))]");
        size as u32
    };

    /// The arguments are the fields of [`Mailboxes`], but this type's `bytes` sizes the storage.
    #[inline(always)]
    pub fn new(storage: Symmetric<u8>, count: u32, label: u32) -> Self {
        Self(Mailboxes { storage, count, label }, PhantomData)
    }

    /// The size of the storage of `count` mailboxes.
    #[inline(always)]
    pub const fn bytes(count: u32, lsa_size: u32) -> usize {
        let (count, size) = (count as usize, Self::SIZE as usize);
        // Three words share 16 bytes with a flag. A lone word that is left over takes 8.
        let narrow = if size % 12 == 4 { count.div_ceil(2) } else { 0 };
        32 * lsa_size as usize * (count * ((size + 4) / 12) + narrow) + 4 * count
    }
}

/// A thread's use of one mailbox for a `u64`, shared with one thread on each rank of the LSA team.
/// A round takes one flight and no fence, so it orders no other memory.
#[derive(Debug)]
pub struct Mailbox<E = Error> {
    comm: DeviceComm<E>,
    set: Mailboxes,
    index: u32,
}

/// A [`Mailbox`] for any `T` that [`Packets`] takes.
#[derive(Debug)]
pub struct PacketMailbox<T, E = Error>(Mailbox<E>, PhantomData<T>);

/// Calls a function that takes the communicator and the mailbox first.
macro_rules! call {
    ($mailbox:expr, $function:ident($($argument:expr),*)) => {{
        let Mailbox { comm, set: Mailboxes { storage, count, .. }, index } = $mailbox;
        let (window, offset) = (storage.window.0, storage.byte_offset);
        // SAFETY: whoever opened the mailbox vouched for its storage, and slices are long enough.
        decode(unsafe { sys::$function(comm.0, window, offset, count, index, $($argument),*) })
    }};
}

impl<E: Cause> Mailbox<E> {
    /// Opens `index`. Unless it is below `mailboxes.count`, each call is a bad argument.
    ///
    /// # Safety
    /// The storage is as [`Mailboxes`] says, and no other thread of this rank uses the index while
    /// this one does.
    #[inline(always)]
    pub unsafe fn open(comm: DeviceComm<E>, mailboxes: Mailboxes, index: u32) -> Self {
        Self { comm, set: mailboxes, index }
    }

    /// Starts a round: sends `value` to every rank, this one too, and does not wait for them.
    #[inline(always)]
    pub fn send(&mut self, value: u64) -> Result<(), E> {
        call!(*self, muster_mailbox_send(value))
    }

    /// Ends the round: stores each LSA rank's value at its place in `values`. After a timeout, or
    /// if `values` is too short, which is a bad argument, it has stored none and the round is open.
    #[inline(always)]
    pub fn receive(&mut self, values: &mut [u64], timeout: Timeout) -> Result<(), E> {
        let values = self.address_of(values as *mut [u64]);
        call!(*self, muster_mailbox_receive(values, timeout.0, self.set.label))
    }

    /// [`send`](Self::send), then [`receive`](Self::receive).
    #[inline(always)]
    pub fn exchange(&mut self, value: u64, values: &mut [u64], timeout: Timeout) -> Result<(), E> {
        self.send(value)?;
        self.receive(values, timeout)
    }

    /// Null unless there is a place for each rank, so that the call refuses it and tells the host.
    #[inline(always)]
    fn address_of<T>(&self, values: *const [T]) -> u64 {
        let fits = values.len() >= self.comm.size(Team::LSA) as usize;
        if fits { values.cast::<T>() as u64 } else { 0 }
    }
}

impl<T: Copy, E: Cause> PacketMailbox<T, E> {
    /// # Safety
    /// As for [`Mailbox::open`]. `T` has no padding, and is the same on every rank.
    #[inline(always)]
    pub unsafe fn open(comm: DeviceComm<E>, packets: Packets<T>, index: u32) -> Self {
        Self(Mailbox { comm, set: packets.0, index }, PhantomData)
    }

    /// See [`Mailbox::send`].
    #[inline(always)]
    pub fn send(&mut self, value: T) -> Result<(), E> {
        call!(self.0, muster_packet_send(Packets::<T>::SIZE, &raw const value as u64, 0))
    }

    /// [`send`](Self::send), with `values[lsa_rank]` as the value for each rank.
    #[inline(always)]
    pub fn send_each(&mut self, values: &[T]) -> Result<(), E> {
        let (size, values) = (Packets::<T>::SIZE, self.0.address_of(values));
        call!(self.0, muster_packet_send(size, values, size))
    }

    /// See [`Mailbox::receive`].
    #[inline(always)]
    pub fn receive(&mut self, values: &mut [T], timeout: Timeout) -> Result<(), E> {
        let (size, values) = (Packets::<T>::SIZE, self.0.address_of(values as *mut [T]));
        call!(self.0, muster_packet_receive(size, values, timeout.0, self.0.set.label))
    }

    /// [`send`](Self::send), then [`receive`](Self::receive).
    #[inline(always)]
    pub fn exchange(&mut self, value: T, values: &mut [T], timeout: Timeout) -> Result<(), E> {
        self.send(value)?;
        self.receive(values, timeout)
    }

    /// [`send_each`](Self::send_each), then [`receive`](Self::receive) in the same slice.
    #[inline(always)]
    pub fn exchange_each(&mut self, values: &mut [T], timeout: Timeout) -> Result<(), E> {
        self.send_each(values)?;
        self.receive(values, timeout)
    }
}
