"""How closely a partition keeps to its transmit cap"""

from concurrent.futures import ThreadPoolExecutor

from harness import perftest

from ..lab import Lab
from ..model import KIB, Measurement, Row, Target
from ..tools import BANDWIDTH, perftest_figure

SECONDS = 0.5


def share_of_cap(command: str, size: int, gigabits: float, senders: int = 1, flags: str = "") -> Row:
    """Both ends are in the capped partition, so it transmits the data whichever way that goes."""
    partition = f"cap{round(gigabits * 1000)}"
    cap = gigabits / 8

    def take(lab: Lab) -> float:
        lab.once(partition, lambda: lab.sandbox.run(
            f"weft partition create {partition} --xmit-cap {gigabits}Gbit", flags=None))
        lab.cleanup.callback(
            lambda: lab.sandbox.start(f"weft partition delete {partition}", flags=None).wait())
        # Several senders start at different times, so each reports the middle of a longer run.
        length = f"-n {round(SECONDS * cap * 1e9 / size)} -N" if senders == 1 else "-D 4 -f 1"

        def send(_: int) -> float:
            client = perftest.run(lab.sandbox, f"{command} -s {size} {length}",
                                  flags=f"--partition {partition} {flags}")
            return perftest_figure(client.output, BANDWIDTH)

        with ThreadPoolExecutor(senders) as pool:
            return sum(pool.map(send, range(senders))) / cap

    who = command if senders == 1 else f"{senders} of {command}"
    name = " ".join(filter(None, [who, flags, f"at {gigabits:g} Gbit/s"]))
    return Row(Measurement(name, "of cap", take, size), None, Target(0.95, 1.05))


ROWS = [
    share_of_cap("ib_write_bw", 64 * KIB, 10),
    share_of_cap("ib_read_bw", 64 * KIB, 1),
    share_of_cap("ib_send_bw", KIB, 0.1),
    share_of_cap("ib_write_bw", 64 * KIB, 1, flags="--transport roce"),
    share_of_cap("ib_write_bw", 64 * KIB, 1, senders=2),
]
