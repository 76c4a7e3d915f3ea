"""A timer whose signal handler raises in the middle of a call."""

import signal


class Preempted(Exception):
    pass


def interrupt(call, error, delay):
    """Make calls until a timer's handler raises `error`, and give what comes out.

    Python drops an exception that falls into a garbage collection, so the timer repeats.
    """

    def handler(*_):
        raise error

    signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, delay, 0.5)
        while True:
            call()
    except BaseException as caught:
        signal.setitimer(signal.ITIMER_REAL, 0)
        return caught
