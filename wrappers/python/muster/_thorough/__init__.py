"""python -m muster doctor --thorough: checks and times every primitive on the job's own links.

In a round, fresh words are written, one thread is late, the ranks meet, and plain loads check the
words. A control with no barrier must find wrong data. A check's time is the slowest rank's, for the
meeting alone. Where a backend refuses the settings, `gin_compact` is added or `gin_strong_signals`
turned off, and the report says so.

The kernels use the C ABI through LTO-IR, so they do not try nvcc's templates or the bitcode, which
share their source. With several LSA teams, only the hierarchical all-reduce runs. Not checked: the
norm, other element types, mbarrier cues and NCCL's wrapper. NCCL's GIN barriers are not timed.
"""
