//! Kernels that use all of the crate. test_rust.cpp launches them.
#![no_std]
#![feature(abi_ptx, asm_experimental_arch, stdarch_nvptx)]

mod primitives;

use core::time::Duration;

use muster::{
    Barrier, Coop, Cta, DeviceComm, Error, Failure, Fence, Gin, GinBarrier, GinContext, Hierarchy,
    Lanes, LsaBarrier, Order, Status, Symmetric, Tag, Team, Thread, Timeout, Warp, WarpGroup,
    WarpSpan, Window, check_peers, raise_flag, wait_flag,
};

const LIMIT: Timeout = Timeout::after(Duration::from_secs(10));

/// Passes 100 numbers to the next rank. The result is the coop's size if all were right.
unsafe fn ring(
    coop: impl Coop,
    comm: DeviceComm,
    words: Symmetric<u32>,
    index: u32,
) -> Status<u32> {
    let next = (comm.rank(Team::LSA).ok_or(Error::BadArgument)? + 1) % comm.size(Team::LSA);
    let word = words.offset(index as isize);
    let mut barrier = unsafe { LsaBarrier::open(coop, comm, index, Team::LSA) };
    let mut right = true;
    for round in 1..101 {
        if coop.rank() == coop.size() - 1 {
            unsafe { *word.peer(comm.lsa_rank(Team::LSA, next)) = round };
        }
        barrier.sync(Order::AcqRel, LIMIT)?;
        right &= unsafe { *word.local() } == round;
        barrier.arrive(Order::Release)?;
        right &= barrier.in_round();
        barrier.wait(Order::Acquire, LIMIT)?;
    }
    Ok(if right { coop.size() } else { 0 })
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn coops(comm: DeviceComm, window: Window, results: *mut u32) {
    unsafe fn run(
        coop: impl Coop,
        comm: DeviceComm,
        window: Window,
        results: *mut u32,
        index: u32,
    ) {
        if coop.valid() && coop.rank() == Cta.rank() {
            let size = unsafe { ring(coop, comm, Symmetric::new(window), index) };
            if coop.rank() == 0 {
                unsafe { *results.add(index as usize) = size.unwrap_or(0) };
            }
        }
    }
    unsafe {
        run(Thread, comm, window, results, 0);
        run(Lanes { mask: 7 }, comm, window, results, 1);
        run(Warp, comm, window, results, 2);
        run(WarpSpan { first_warp: 0, warps: 2, id: 5 }, comm, window, results, 3);
        run(WarpGroup::default(), comm, window, results, 4);
        run(Cta, comm, window, results, 5);
    }
}

/// Each rank waits alone on its own index. The results are the late rank, then 1 for a refusal.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn errors(comm: DeviceComm, _: Window, results: *mut u32) {
    let meet = |index| {
        let mut barrier = unsafe { LsaBarrier::open(Cta, comm, index, Team::LSA) };
        barrier.sync(Order::AcqRel, Timeout::nanoseconds(1_000_000))
    };
    if let Err(Error::TimedOut { late_rank: Some(rank) }) =
        meet(comm.rank(Team::WORLD).unwrap_or(0))
    {
        unsafe { *results = rank };
    }
    unsafe { *results.add(1) = (meet(comm.barriers()) == Err(Error::BadArgument)).into() };
}

/// Word 0 goes to the next rank's words 1 to 3, by three routes, and its word 0 comes to word 4.
unsafe fn send(comm: DeviceComm, words: Symmetric<u32>, results: *mut u32) -> Status {
    let rank = comm.rank(Team::WORLD).ok_or(Error::BadArgument)?;
    let next = comm.world_rank(Team::WORLD, (rank + 1) % comm.size(Team::WORLD));
    unsafe {
        let record = |word: usize| *results.add(word) = *words.local().add(word);
        let gin = Gin::new(Cta, comm, 0);
        *words.local() = 100 + rank;

        gin.put(next, words.offset(1), words, 1)?;
        let mut flat = GinBarrier::open(Cta, comm, 0, Team::WORLD, GinContext::One(0));
        flat.sync(Order::AcqRel, Fence::PUT, LIMIT)?;
        record(1);

        gin.put(next, words.offset(2), words, 1)?;
        let mut all = Barrier::open(Cta, comm, 0, Hierarchy::WORLD, GinContext::All);
        all.arrive(Order::AcqRel, Fence::ALL)?;
        all.wait(Order::AcqRel, LIMIT)?;
        record(2);

        gin.put_signal(next, words.offset(3), words, 1, 0, 2)?;
        gin.signal(next, 0, 1)?;
        gin.wait_signal(0, 3, LIMIT, None)?;
        record(3);

        gin.get(next, words.offset(4), words, 1)?;
        gin.flush(LIMIT)?;
        record(4);
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn network(comm: DeviceComm, window: Window, results: *mut u32) {
    unsafe { *results = send(comm, Symmetric::new(window), results).is_ok().into() };
}

fn code(status: Result<(), Failure>) -> u32 {
    status.map_or_else(|failure| failure.code() as u32, |()| 0)
}

/// The codes of three rounds with equal tags, then of three in which LSA rank 1 differs.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn tags(comm: DeviceComm<Failure>, _: Window, results: *mut u32) {
    let odd_one = u32::from(comm.rank(Team::LSA) == Some(1));
    unsafe {
        let mut near = LsaBarrier::open(Cta, comm, 0, Team::LSA);
        let mut all = Barrier::open(Cta, comm, 0, Hierarchy::WORLD, GinContext::All);
        for pass in 0..2 {
            let tag = Tag(u32::MAX - pass * odd_one);
            let results = results.add(3 * pass as usize);
            *results = code(near.sync_tagged(Order::AcqRel, LIMIT, tag));
            let arrived = near.arrive_tagged(Order::AcqRel, tag);
            *results.add(1) =
                code(arrived.and_then(|()| near.wait_tagged(Order::AcqRel, LIMIT, tag)));
            *results.add(2) = code(all.sync_tagged(Order::AcqRel, Fence::ALL, LIMIT, tag));
        }
    }
}

/// Coops with fewer threads than peers: the codes of two rounds with equal tags, and of one in
/// which the last rank differs.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn narrow_tags(comm: DeviceComm<Failure>, _: Window, results: *mut u32) {
    unsafe fn run(coop: impl Coop, comm: DeviceComm<Failure>, results: *mut u32, index: u32) {
        if coop.valid() && coop.rank() == Cta.rank() {
            let odd_one = u32::from(comm.rank(Team::LSA) == Some(comm.size(Team::LSA) - 1));
            unsafe {
                let mut barrier = LsaBarrier::open(coop, comm, index, Team::LSA);
                let results = results.add(3 * index as usize);
                *results = code(barrier.sync_tagged(Order::AcqRel, LIMIT, Tag(7)));
                let arrived = barrier.arrive_tagged(Order::AcqRel, Tag(8));
                *results.add(1) =
                    code(arrived.and_then(|()| barrier.wait_tagged(Order::AcqRel, LIMIT, Tag(8))));
                *results.add(2) = code(barrier.sync_tagged(Order::AcqRel, LIMIT, Tag(9 + odd_one)));
            }
        }
    }
    unsafe {
        run(Thread, comm, results, 0);
        run(Lanes { mask: 3 }, comm, results, 1);
    }
}

/// Raises the next rank's flag and awaits its own. The results are the flag, then each call's code.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn flags(comm: DeviceComm<Failure>, window: Window, results: *mut u32) {
    let flag = Symmetric::<u32>::new(window);
    let next = (comm.rank(Team::LSA).unwrap_or(0) + 1) % comm.size(Team::LSA);
    unsafe {
        *results.add(1) = code(raise_flag(Cta, comm, flag.peer(next), 7));
        *results.add(2) = code(wait_flag(Cta, comm, flag.local(), 7, LIMIT, None, 0));
        *results = *flag.local();
        *results.add(3) = code(check_peers(Cta, comm));
        *results.add(4) = code(raise_flag(Cta, comm, core::ptr::null_mut(), 7));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { core::arch::nvptx::trap() }
}
