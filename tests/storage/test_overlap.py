import threading
import time

from pixelpipe.storage.overlap import overlapped


def test_calls_overlap_once_one_has_waited_and_keep_their_order():
    together = threading.Barrier(4, timeout=120)

    def call(number):
        if number:
            together.wait()
        else:
            time.sleep(0.1)
        return number

    assert list(overlapped(call, range(9))) == list(range(9))
