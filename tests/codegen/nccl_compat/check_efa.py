"""Checks that the PTX of efa.cu, with EFA as its only backend, waits for the NIC where it must."""

import re
import sys
import unittest
from pathlib import Path

# From sm_90 on Muster's own polls are relaxed, and so is EFA's wait for room in a queue.
FLUSH = r"ld\.acquire\.sys\.[bu]64"
DOORBELL = r"st\.mmio\.relaxed\.sys\.global\.b32"
CLOCK = "%clock64"

ptx: str


def kernel(name):
    return re.search(rf"\.entry {name}\(.*?^}}$", ptx, re.MULTILINE | re.DOTALL)[0]


def count(pattern, name):
    return len(re.findall(pattern, kernel(name)))


class Efa(unittest.TestCase):
    def test_a_plain_put_posts_and_does_not_wait(self):
        self.assertGreater(count(DOORBELL, "put"), 0)
        self.assertEqual(count(FLUSH, "put"), 0)

    def test_a_flush_and_the_get_fence_wait_for_the_nic_and_watch_the_clock(self):
        for name in ("flush", "get_fence"):
            with self.subTest(name):
                self.assertGreater(count(FLUSH, name), 0)
                self.assertGreater(count(CLOCK, name), 0)

    def test_what_vouches_for_puts_waits_for_the_nic(self):
        for name in ("put_fence", "put_signal", "raise_signal"):
            with self.subTest(name):
                self.assertGreater(count(FLUSH, name), 0)
                self.assertGreater(count(DOORBELL, name), 0)


if __name__ == "__main__":
    ptx = Path(sys.argv.pop(1)).read_text()
    unittest.main()
