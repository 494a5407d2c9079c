"""python -m muster doctor --thorough: checks and times every primitive on the job's own links."""
