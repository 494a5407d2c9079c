//! Kernels for grid barriers, helper warps, clusters, tile flags and mailboxes. Each result counts
//! the checks of one kind that held, except that the last is the gravest failure's code.

use core::arch::nvptx::{_block_idx_x, _grid_dim_x};
use core::arch::{asm, global_asm};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use muster::{
    Cluster, Coop, Cta, Cue, DeviceComm, EVERY_PEER, Failure, Fence, FlagRole, FlagSet, GinContext,
    GridBarrier, HelperRoles, HelperWarp, Hierarchy, LsaBarrier, Mailbox, Mailboxes, MbarrierPhase,
    Order, PacketMailbox, Packets, Symmetric, Team, TileFlags, TileWait, Timeout, Warp, Window,
};

use crate::{LIMIT, code};

type Comm = DeviceComm<Failure>;
type Outcome = Result<(), Failure>;

const ROUNDS: u32 = 20;
/// Where the storage of flags and packets starts in the window.
const STORAGE: isize = 1 << 16;

// Rust has no shared memory of its own.
global_asm!(".shared .align 8 .b8 shared_cell[8];");

fn shared_cell<T>() -> *mut T {
    let address: u64;
    unsafe { asm!("cvta.shared.u64 {}, shared_cell;", out(reg64) address) };
    address as _
}

fn block() -> u32 {
    unsafe { _block_idx_x() as u32 }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Results(&'static [AtomicU32; 6]);

impl Results {
    fn count(self, kind: usize, holds: bool) {
        self.0[kind].fetch_add(holds.into(), Relaxed);
    }

    fn end(self, outcome: Outcome) {
        self.0[5].fetch_max(code(outcome), Relaxed);
    }

    #[inline(always)]
    fn of(self, body: impl FnOnce() -> Outcome) {
        self.end(body());
    }
}

fn stamp(round: u32, rank: u32, thread: u32) -> u32 {
    round << 24 | rank << 16 | thread
}

/// Each of `threads` threads writes a word to the next LSA rank, and reads what the last rank's
/// opposite thread wrote.
struct Ring {
    words: Symmetric<u32>,
    before: u32,
    rank: u32,
    next: u32,
    thread: u32,
    threads: u32,
}

impl Ring {
    fn new(comm: Comm, window: Window, thread: u32, threads: u32) -> Self {
        let (rank, size) = (comm.rank(Team::LSA).unwrap_or(0), comm.size(Team::LSA).max(1));
        let (before, next) = ((rank + size - 1) % size, (rank + 1) % size);
        Self { words: Symmetric::new(window), before, rank, next, thread, threads }
    }

    fn of_grid(comm: Comm, window: Window) -> Self {
        let threads = unsafe { _grid_dim_x() } as u32 * Cta.size();
        Self::new(comm, window, block() * Cta.size() + Cta.rank(), threads)
    }

    fn word(&self, round: u32, thread: u32) -> Symmetric<u32> {
        self.words.offset((round % 2 * self.threads + thread) as isize)
    }

    fn write(&self, round: u32) {
        let value = stamp(round, self.rank, self.thread);
        unsafe { *self.word(round, self.thread).peer(self.next) = value };
    }

    fn has_come(&self, round: u32) -> bool {
        let opposite = self.threads - 1 - self.thread;
        unsafe { *self.word(round, opposite).local() == stamp(round, self.before, opposite) }
    }

    #[inline(always)]
    fn pass(&self, results: Results, mut meet: impl FnMut() -> Outcome) -> Outcome {
        for round in 1..ROUNDS + 1 {
            self.write(round);
            meet()?;
            results.count(0, self.has_come(round));
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn grid(comm: Comm, window: Window, results: Results) {
    let mut barrier = unsafe { GridBarrier::open(Cta, comm, 0, Hierarchy::WORLD, GinContext::All) };
    let ring = Ring::of_grid(comm, window);
    results.end(ring.pass(
        results,
        #[inline(always)]
        || barrier.sync(Order::AcqRel, Fence::NONE, LIMIT),
    ));
}

/// For a grid of one cluster.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn cluster(comm: Comm, window: Window, results: Results) {
    let coop = Cluster { shared_word: shared_cell() };
    let ring = Ring::of_grid(comm, window);
    results.count(1, coop.valid() && (coop.rank(), coop.size()) == (ring.thread, ring.threads));
    let mut barrier = unsafe { LsaBarrier::open(coop, comm, 0, Team::LSA) };
    results.end(ring.pass(results, || barrier.sync(Order::AcqRel, LIMIT)));
}

/// The first launch writes, and the second reads.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn boundary(comm: Comm, window: Window, results: Results, launch: u32) {
    let ring = Ring::of_grid(comm, window);
    if launch == 0 {
        return ring.write(1);
    }
    let mut barrier = unsafe { LsaBarrier::open(Cta, comm, block(), Team::LSA) };
    results.end(barrier.sync(Order::KernelBoundary, LIMIT));
    results.count(0, ring.has_come(1));
}

/// The first launch's cue is a named barrier, and the second's an mbarrier. In an extra round, the
/// helper replies with a failure of its own.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn helper(comm: Comm, window: Window, results: Results, launch: u32) {
    const REPLY: Outcome = Err(Failure::TimedOut { late_rank: Some(3) });
    let roles = HelperRoles::last_warp(if launch == 0 { Cue::NamedBarrier } else { Cue::Mbarrier });
    let named = roles.cue == Cue::NamedBarrier;
    let workers = 32 * u32::from(roles.workers);
    let mbarrier = shared_cell::<u64>();
    unsafe {
        if Cta.rank() == 0 {
            asm!("mbarrier.init.b64 [{}], {};", in(reg64) mbarrier as u64, in(reg32) workers);
        }
        Cta.sync();
    }
    let mut helper = unsafe { HelperWarp::new(comm, roles) };
    results.of(
        #[inline(always)]
        || {
            if helper.is_helper() {
                let mut barrier = unsafe { LsaBarrier::open(Warp, comm, 0, Team::LSA) };
                for round in 0..ROUNDS + 1 {
                    let phase = MbarrierPhase { mbarrier, parity: round % 2 };
                    let mut meet =
                        || if round < ROUNDS { barrier.sync(Order::AcqRel, LIMIT) } else { REPLY };
                    let status = if named {
                        helper.serve(meet)
                    } else {
                        helper.serve_mbarrier(phase, &mut meet)
                    };
                    if round == ROUNDS {
                        results.count(1, status == REPLY);
                    } else {
                        status?;
                    }
                }
                return Ok(());
            }
            let mut meet = || {
                if named {
                    helper.arrive()?;
                } else {
                    unsafe { asm!("mbarrier.arrive.b64 _, [{}];", in(reg64) mbarrier as u64) };
                }
                helper.wait()
            };
            Ring::new(comm, window, Cta.rank(), workers).pass(results, &mut meet)?;
            results.count(1, meet() == REPLY);
            Ok(())
        },
    );
}

/// Each CTA sets a flag of the next rank, and adds to one more on every rank.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn tiles(comm: Comm, window: Window, results: Results, launch: u32) {
    let ring = Ring::of_grid(comm, window);
    let tiles = unsafe { _grid_dim_x() } as u32;
    let storage = Symmetric::new(window).offset(STORAGE);
    let set = FlagSet { storage, count: tiles + 1, label: 0 };
    let flags = unsafe { TileFlags::open(Cta, comm, set, FlagRole::Both) };
    results.count(1, flags.valid() && flags.epoch() == u64::from(launch) + 1);
    results.of(
        #[inline(always)]
        || {
            let round = flags.epoch() as u32;
            let options = TileWait { timeout: LIMIT, ..TileWait::default() };
            ring.write(round);
            flags.set(Cta, ring.next, block())?;
            flags.wait(Cta, 0, tiles, options)?;
            results.count(0, ring.has_come(round));

            let least = 3 * tiles * comm.size(Team::LSA);
            flags.add(Cta, EVERY_PEER, tiles, 3)?;
            flags.wait(Cta, tiles, 1, TileWait { least, ..options })?;
            let timeout = Timeout::microseconds(1);
            let more = TileWait { timeout, least: least + 1, sender: Some(1), per_sender: 2 };
            let late_rank = Some(1 + tiles / 2);
            results.count(
                2,
                flags.wait(Cta, 0, tiles + 1, more) == Err(Failure::TimedOut { late_rank }),
            );
            Ok(())
        },
    );
}

/// A value for all, with too little room at first, then a packet for all and a packet for each.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn mail(comm: Comm, window: Window, results: Results) {
    let (rank, thread) = (comm.rank(Team::LSA).unwrap_or(0), Cta.rank());
    let ranks = 0..comm.size(Team::LSA);
    let (storage, count) = (Symmetric::new(window), Cta.size());
    let mut mailbox =
        unsafe { Mailbox::open(comm, Mailboxes { storage, count, label: 0 }, thread) };
    let packets = Packets::new(storage.offset(STORAGE), count, 1);
    let mut packet_mailbox = unsafe { PacketMailbox::open(comm, packets, thread) };
    let value = |from| u64::from(stamp(1, from, thread)) * 0x1_0000_0003;
    let packet = |from, to| [stamp(2, from, thread), to, !thread, stamp(3, from, to)];
    results.of(
        #[inline(always)]
        || {
            let mut values = [0; 4];
            mailbox.send(value(rank))?;
            results.count(2, mailbox.receive(&mut values[..1], LIMIT) == Err(Failure::BadArgument));
            mailbox.receive(&mut values, LIMIT)?;
            results.count(0, ranks.clone().zip(values).all(|(from, got)| got == value(from)));

            let mut values = [[0; 4]; 4];
            packet_mailbox.exchange(packet(rank, 9), &mut values, LIMIT)?;
            results.count(1, ranks.clone().zip(values).all(|(from, got)| got == packet(from, 9)));

            let mut values = [0, 1, 2, 3].map(|to| packet(rank, to));
            packet_mailbox.exchange_each(&mut values, LIMIT)?;
            results.count(3, ranks.zip(values).all(|(from, got)| got == packet(from, rank)));
            Ok(())
        },
    );
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn sizes(_: Comm, _: Window, results: *mut [u32; 6]) {
    let sizes = [
        FlagSet::bytes(7),
        Mailboxes::bytes(3, 5),
        Packets::<u32>::bytes(3, 5),
        Packets::<u64>::bytes(3, 5),
        Packets::<[u32; 4]>::bytes(3, 5),
        Packets::<[u32; 12]>::bytes(3, 5),
    ];
    unsafe { *results = sizes.map(|size| size as u32) };
}
