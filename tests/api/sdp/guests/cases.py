"""Socket programs in miniature. Each must pass on kernel TCP and on SDP alike: cases.py NAME"""

import array
import contextlib
import ctypes
import errno
import mmap
import os
import random
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time

MIB = 1 << 20
CASES = {}
libc = ctypes.CDLL(None, use_errno=True)


def case(function):
    CASES[function.__name__] = function
    return function


def listen(host="127.0.0.1"):
    return socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET,
                                backlog=4096)


def dial(listener):
    return socket.create_connection(listener.getsockname()[:2])


def read_exactly(sock, size):
    data = bytearray()
    while len(data) < size:
        part = sock.recv(min(size - len(data), 65536))
        assert part, f"end of file after {len(data)} of {size} bytes"
        data += part
    return bytes(data)


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


def pair(listener=None):
    """A connection that has carried a byte each way."""
    listener = listener or listen()
    client = dial(listener)
    server = listener.accept()[0]
    select.select([client, server], [], [], 0)
    for sender, receiver in (client, server), (server, client):
        sender.send(b"!")
        assert receiver.recv(1) == b"!"
    return client, server


def noise(size):
    return random.Random(size).randbytes(size)


def fork(body):
    """Returns a function that waits for the child, and gives its exit status."""
    pid = os.fork()
    if pid == 0:
        try:
            body()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@contextlib.contextmanager
def meanwhile(body):
    failures = []

    def run():
        try:
            body()
        except BaseException as failure:
            failures.append(failure)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    yield
    thread.join()
    assert not failures, failures


def error_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno
    return 0


def peer_process(body):
    """Runs `body(sock)` in a child, which has made its own connection. Returns our end of it."""
    listener = listen()

    def child():
        sock = dial(listener)
        sock.send(b"!")
        assert sock.recv(1) == b"!"
        body(sock)

    join = fork(child)
    server = listener.accept()[0]
    server.send(server.recv(1))
    return server, join


@case
def one_thread_connects_to_itself():
    listener = listen()
    listener.setblocking(False)
    client = dial(listener)
    client.sendall(b"before accept")
    fd = libc.accept(listener.fileno(), None, None)
    assert os.get_blocking(fd)
    assert read_exactly(socket.socket(fileno=fd), 13) == b"before accept"


@case
def ipv6_and_mapped_addresses():
    for listener, host in (listen("::1"), "::1"), (listen(), "::ffff:127.0.0.1"):
        client = socket.socket(socket.AF_INET6)
        client.connect((host, listener.getsockname()[1]))
        server, address = listener.accept()
        assert address[1] == client.getsockname()[1]
        client.sendall(noise(100_000))
        assert read_exactly(server, 100_000) == noise(100_000)


@case
def nonblocking_connect_joins_epoll_first():
    listener = listen()
    client = socket.socket()
    client.setblocking(False)
    epoll = select.epoll()
    epoll.register(client, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
    assert client.connect_ex(listener.getsockname()) == errno.EINPROGRESS
    assert epoll.poll(20) == [(client.fileno(), select.EPOLLOUT)]
    assert client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
    client.send(b"ping")
    server = listener.accept()[0]
    server.send(server.recv(4))
    while not epoll.poll(20)[0][1] & select.EPOLLIN:
        pass
    assert client.recv(9) == b"ping"
    address = listener.getsockname()
    listener.close()
    assert error_of(socket.create_connection, address) == errno.ECONNREFUSED


@case
def server_speaks_first():
    listener = listen()
    with meanwhile(lambda: listener.accept()[0].sendall(noise(20 * MIB))):
        assert read_exactly(dial(listener), 20 * MIB) == noise(20 * MIB)


@case
def full_buffers_and_edges():
    client, server = pair()
    client.setblocking(False)
    epoll = select.epoll()
    epoll.register(client, select.EPOLLOUT | select.EPOLLET)
    data, sent = noise(32 * MIB), 0
    with contextlib.suppress(BlockingIOError):
        while True:
            sent += client.send(data[sent:sent + 50_000])
    assert MIB <= sent < len(data)
    with meanwhile(lambda: read_exactly(server, len(data)) == data or 1 / 0):
        while sent < len(data):
            assert epoll.poll(20)
            with contextlib.suppress(BlockingIOError):
                while sent < len(data):
                    sent += client.send(data[sent:sent + 50_000])


@case
def tiny_writes_need_no_reader():
    client, server = pair()
    for number in range(20_000):
        client.send(bytes([number % 251]))
    assert server.recv(20_000, socket.MSG_WAITALL) == bytes(number % 251 for number in range(20_000))


@case
def timeouts():
    client, server = pair()
    for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
        client.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", 0, 50_000))
    started = time.monotonic()
    assert error_of(client.recv, 1) == errno.EAGAIN
    assert select.select([client], [], [], 0.05) == ([], [], [])
    assert time.monotonic() - started >= 0.09
    assert 0 < client.send(bytes(32 * MIB)) < 32 * MIB
    server.send(b"abc")
    assert client.recv(9, socket.MSG_WAITALL) == b"abc"


@case
def signals_interrupt_or_restart():
    client, server = pair()
    room = ctypes.create_string_buffer(4)
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.02)
    assert libc.read(client.fileno(), room, 4) == -1 and ctypes.get_errno() == errno.EINTR
    signal.siginterrupt(signal.SIGALRM, False)
    polled = struct.pack("ihh", client.fileno(), select.POLLIN, 0)
    assert libc.poll(ctypes.create_string_buffer(polled), 1, -1) == -1
    with meanwhile(lambda: (time.sleep(0.1), server.send(b"late"))):
        assert libc.read(client.fileno(), room, 4) == 4
    signal.setitimer(signal.ITIMER_REAL, 0)


@case
def sigpipe_and_sigurg():
    client, server = pair()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE, signal.SIGURG])
    libc.fcntl(server.fileno(), 8, os.getpid())  # F_SETOWN
    client.send(b"ab", socket.MSG_OOB)
    assert signal.sigtimedwait([signal.SIGURG], 20)
    client.shutdown(socket.SHUT_WR)
    assert error_of(client.send, b"x", socket.MSG_NOSIGNAL) == errno.EPIPE
    assert signal.SIGPIPE not in signal.sigpending()
    assert error_of(client.send, b"x") == errno.EPIPE
    assert signal.SIGPIPE in signal.sigpending()


@case
def sendfile_and_dprintf():
    client, server = pair()
    with tempfile.TemporaryFile() as file:
        file.write(noise(300_000))
        file.seek(5)
        assert os.sendfile(client.fileno(), file.fileno(), None, 10) == 10 and file.tell() == 15
        assert os.sendfile(client.fileno(), file.fileno(), 200_000, MIB) == 100_000
    libc.dprintf(client.fileno(), b"%d", 42)
    client.close()
    assert read_all(server) == noise(300_000)[5:15] + noise(300_000)[200_000:] + b"42"


@case
def sleepers_wake_for_either_kind():
    client, server = pair()
    pipe_out, pipe_in = os.pipe()
    inner, outer = select.epoll(), select.epoll()
    outer.register(inner)
    inner.register(pipe_out)
    # The set is already being waited on when it gets its first socket.
    with meanwhile(lambda: (time.sleep(0.05), inner.register(server, select.EPOLLIN), client.send(b"x"))):
        assert outer.poll(20)
    assert server.recv(1) == b"x"
    for wait in (lambda: inner.poll(20), lambda: outer.poll(20),
                 lambda: select.select([server, pipe_out], [], [], 20)[0],
                 lambda: select.select([inner], [], [], 20)[0]):
        for writer, reader in (client.fileno(), server.fileno()), (pipe_in, pipe_out):
            with meanwhile(lambda: (time.sleep(0.02), os.write(writer, b"x"))):
                assert len(wait()) == 1
            assert os.read(reader, 9) == b"x"


@case
def threads_both_ways_at_once():
    def echo(sock):
        while data := sock.recv(30_000):
            sock.sendall(data)
        sock.close()

    listener, data = listen(), noise(6 * MIB)
    with contextlib.ExitStack() as threads:
        for client, server in [pair(listener) for _ in range(4)]:
            threads.enter_context(meanwhile(lambda sock=server: echo(sock)))
            threads.enter_context(meanwhile(lambda sock=client: (sock.sendall(data), sock.shutdown(1))))
            threads.enter_context(meanwhile(lambda sock=client: read_all(sock) == data or 1 / 0))


@case
def large_blocking_calls():
    data = noise(4 * MIB)
    server, join = peer_process(lambda sock: [(sock.recv(1), sock.sendall(data)) for _ in range(12)])
    for turn in range(12):
        server.send(b"?")
        if turn == 4:
            time.sleep(0.1)  # The writer's offer runs out.
        assert (read_exactly(server, len(data)) if turn in (5, 6, 7)
                else server.recv(len(data), socket.MSG_WAITALL)) == data
    assert join() == 0 and server.recv(MIB) == b""


@case
def writer_exits_before_any_read():
    server, join = peer_process(lambda sock: sock.sendall(noise(MIB)))
    assert join() == 0
    assert read_all(server) == noise(MIB)


@case
def writer_exits_before_accept():
    listener = listen()
    assert fork(lambda: dial(listener).sendall(noise(50_000)))() == 0
    assert read_all(listener.accept()[0]) == noise(50_000)


@case
def killed_writer_never_looks_complete():
    server, join = peer_process(lambda sock: (sock.sendall(noise(MIB - 1)), os.kill(os.getpid(), 9)))
    assert join() == -9
    with contextlib.suppress(ConnectionResetError):
        assert read_all(server) == noise(MIB - 1)


@case
def killed_idle_peer_is_end_of_file():
    server, join = peer_process(lambda sock: (sock.recv(1), time.sleep(0.5), os.kill(os.getpid(), 9)))
    server.send(b"x")
    assert server.recv(1) == b"" and join() == -9


@case
def child_serves_what_parent_accepted():
    listener = listen()
    join_client = fork(lambda: (sock := dial(listener), sock.sendall(noise(100_000)),
                                read_all(sock) == noise(100_000) or 1 / 0))
    server = listener.accept()[0]
    join = fork(lambda: (listener.close(), server.sendall(read_exactly(server, 100_000))))
    server.close()
    assert (join(), join_client()) == (0, 0)


@case
def listener_outlives_its_maker():
    address_out, address_in = os.pipe()

    def daemonize():
        listener = listen()
        maker = os.getpid()

        def serve():
            select.select([listener], [], [], 0)
            while os.getppid() == maker:
                time.sleep(0.01)
            time.sleep(0.3)
            os.write(address_in, b"%d" % listener.getsockname()[1])
            sock = listener.accept()[0]
            sock.sendall(read_exactly(sock, 100_000))

        fork(serve)

    assert fork(daemonize)() == 0
    client = socket.create_connection(("127.0.0.1", int(os.read(address_out, 9))))
    client.sendall(noise(100_000))
    assert read_all(client) == noise(100_000)


@case
def fork_leaves_a_used_connection_alone():
    client, server = pair()
    assert fork(client.close)() == 0
    subprocess.run(["true"], check=True)
    client.sendall(noise(100_000))
    client.close()
    assert read_all(server) == noise(100_000)


def half_read_request():
    """Our end of a connection whose peer sends a request, and expects it back."""
    data = noise(200_000)
    server, join = peer_process(lambda sock: (sock.sendall(data), sock.shutdown(socket.SHUT_WR),
                                              read_all(sock) == data or 1 / 0))
    server.sendall(read_exactly(server, 1000))
    return server, join


@case
def child_goes_on_with_a_used_connection():
    for parent_closes_first in True, False:
        server, join_peer = half_read_request()
        join = fork(lambda: server.sendall(read_all(server)))
        if parent_closes_first:
            server.close()
        assert join() == 0
        server.close()
        assert join_peer() == 0


@case
def another_program_goes_on_with_it():
    starts = [
        lambda fd: subprocess.run(["cat"], stdin=fd, stdout=fd, env={}).returncode,
        lambda fd: fork(lambda: (os.dup2(fd, 0), os.dup2(fd, 1), os.execve("/bin/cat", ["cat"], {})))(),
        lambda fd: (os.set_inheritable(fd, True), os.system(f"exec bash -c 'cat <&{fd} >&{fd}'"))[1],
        lambda fd: os.waitpid(os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=[
            (os.POSIX_SPAWN_DUP2, fd, 0), (os.POSIX_SPAWN_DUP2, fd, 1)]), 0)[1],
    ]
    for start in starts:
        server, join = half_read_request()
        assert start(server.fileno()) == 0
        server.close()
        assert join() == 0


@case
def passed_descriptor():
    near, far = socket.socketpair()

    def receiver():
        sock = socket.socket(fileno=socket.recv_fds(far, 1, 1)[1][0])
        sock.sendall(read_all(sock))

    join = fork(receiver)
    server, join_peer = half_read_request()
    near.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [server.fileno()]))])
    server.close()
    assert (join(), join_peer()) == (0, 0)


@case
def stdio_stream():
    libc.fdopen.restype = ctypes.c_void_p
    for peer_has_closed in False, True:
        client, server = pair()
        client.sendall(b"a line\n")
        if peer_has_closed:
            client.close()
            time.sleep(0.05)
        stream = ctypes.c_void_p(libc.fdopen(server.detach(), b"r"))
        line = ctypes.create_string_buffer(20)
        libc.fgets(line, 20, stream)
        assert line.value == b"a line\n"
        libc.fclose(stream)


@case
def splice_to_a_pipe():
    client, server = pair()
    client.sendall(b"spliced")
    pipe_out, pipe_in = os.pipe()
    assert os.splice(server.fileno(), pipe_in, 99) == 7 and os.read(pipe_out, 99) == b"spliced"


@case
def child_leaves_the_parents_epoll_set_alone():
    client, server = pair()
    epoll = select.epoll()
    epoll.register(server, select.EPOLLIN)
    go_out, go_in = os.pipe()
    join = fork(lambda: (os.read(go_out, 1), server.send(server.recv(1)), os.read(go_out, 1)))
    epoll.unregister(server)
    server.close()
    client.send(b"ab")
    os.write(go_in, b"!")
    assert client.recv(1) == b"a" and epoll.poll(0) == []
    os.write(go_in, b"!")
    assert join() == 0


@case
def select_reads_no_further_than_the_kernel():
    client, server = pair()
    client.send(b"x")
    words = (ctypes.c_uint64 * 512)(1 << server.fileno(), *[0] * 15, *[0x55] * 496)
    assert libc.select(20_000, words, None, None, None) == 1 and words[16] == 0x55


@case
def closing_every_other_descriptor():
    def one_by_one(first):
        for fd in range(first, 1024):
            libc.close(fd)

    for close_from in libc.closefrom, lambda first: libc.close_range(first, -1, 0), one_by_one:
        client, server = pair()
        client.sendall(noise(MIB - 1))
        libc.dup2(server.fileno(), 3)
        server.detach(), client.detach()
        close_from(4)
        files = [open("/dev/null") for _ in range(40)]  # They take the numbers that came free.
        with socket.socket(fileno=3) as server:
            assert read_all(server) == noise(MIB - 1)
        for file in files:
            file.close()


def ring_takes_over(make_ring):
    """A ring reads the kernel's socket, as the C library does when called behind weft's back."""
    client, server = pair()
    client.send(b"early")
    if make_ring() < 0:
        sys.exit("skipped: the kernel refuses io_uring")
    later_client, later_server = pair()
    later_client.send(b"later")
    room = ctypes.create_string_buffer(5)
    for sock, wanted in (server, b"early"), (later_server, b"later"):
        ctypes.CDLL("libc.so.6").recv(sock.fileno(), room, 5, socket.MSG_WAITALL)
        assert room.raw == wanted


@case
def io_uring_by_system_call():
    ring_takes_over(lambda: libc.syscall(425, 4, ctypes.create_string_buffer(120)))


@case
def io_uring_by_liburing():
    ctypes.CDLL("liburing.so.2", ctypes.RTLD_GLOBAL)
    ring_takes_over(lambda: libc.io_uring_queue_init(4, ctypes.create_string_buffer(1024), 0))


@case
def signals_end_large_calls():
    def read_slowly(sock):
        while sock.recv(MIB):
            time.sleep(0.005)

    def write_slowly(sock):
        while not error_of(sock.sendall, bytes(MIB)):
            time.sleep(0.005)

    size = 1024 * MIB
    room = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    address = ctypes.byref(ctypes.c_char.from_buffer(room))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    for peer, call in (read_slowly, libc.send), (write_slowly, libc.recv):
        server, join = peer_process(peer)
        signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        for _ in range(2):
            assert 0 < call(server.fileno(), address, size, socket.MSG_WAITALL) < size
        signal.setitimer(signal.ITIMER_REAL, 0)
        server.close()
        assert join() == 0


def idle_connections(count, batch=100):
    """Prints what `count` idle connections cost this process."""
    def resident():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * resource.getpagesize()

    def hold():
        clients = []
        while len(clients) < count:
            clients += [dial(listener) for _ in range(batch)]
            for call in (lambda sock: sock.send(b"!")), (lambda sock: sock.recv(1)):
                for sock in clients[-batch:]:
                    call(sock)
        clients[0].recv(1)

    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 1000,) * 2)
    listener = listen()
    join = fork(hold)
    before, epoll, servers = resident(), select.epoll(), []
    while len(servers) < count:
        for _ in range(batch):
            servers.append(listener.accept()[0])
            epoll.register(servers[-1], select.EPOLLIN)
        for sock in servers[-batch:]:
            sock.send(sock.recv(1))
    for _ in range(30):  # The last timers run out within a few seconds.
        started = time.process_time()
        assert epoll.poll(1) == []
        if time.process_time() - started < 0.002:
            break
    print(f"resident={(resident() - before) // count} cpu={time.process_time() - started:.6f}")
    servers[0].send(b"!")
    assert join() == 0


if __name__ == "__main__":
    if sys.argv[1] == "idle":
        idle_connections(int(sys.argv[2]))
    else:
        CASES[sys.argv[1]]()
