"""The sandbox, against files, processes and loopback servers that each test makes."""

import ctypes
import errno
import os
import platform
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from program import BUILD, DATA

ROOT_USER = os.geteuid() == 0
ORDINARY_USER, OTHER_GROUP = 54321, 54322
UNSHARE, PTRACE, LANDLOCK = 272, 101, 444  # system calls

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="numbers system calls")


def forbid(calls):
    """As a container does."""
    code = struct.pack("HBBI", 0x20, 0, 0, 0)  # load the call's number
    for call in calls:
        code += struct.pack("HBBIHBBI", 0x15, 0, 1, call, 0x06, 0, 0, 0x50000 | errno.EPERM)
    code = ctypes.create_string_buffer(code + struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    no_new_privileges, set_seccomp, with_filter = 38, 22, 2
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, with_filter, program) == 0


class Machine:
    """Runs ophunt as some user, with some system calls forbidden, in a folder of its own."""

    def __init__(self, top, program, user=None, forbidden=(), way=""):
        self.top, self.program, self.user, self.forbidden = top, program, user, forbidden
        self.mounts = ""  # commands that change them for ophunt alone
        self.work, self.temporary = top / "work", top / "tmp"
        self.environment = {**os.environ, "TMPDIR": str(self.temporary), "OPHUNT_SANDBOX": way}
        # The leak checker needs ptrace. Its findings must not look like ophunt's own status.
        self.environment["ASAN_OPTIONS"] = (
            f"exitcode=99:detect_leaks={int(PTRACE not in forbidden)}"
        )
        for folder in (self.work, self.temporary):
            folder.mkdir()
            self.hand_over(folder)

    def hand_over(self, folder):
        """Files of a group that is not the user's first cannot be written through an overlay."""
        for path in [folder, *folder.rglob("*")] if self.user else []:
            os.chown(path, self.user, OTHER_GROUP, follow_symlinks=False)

    def prepare_child(self):
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
        forbid(self.forbidden)

    def popen(self, command, cwd=None):
        identity = {"user": self.user, "group": self.user, "extra_groups": [OTHER_GROUP]}
        return subprocess.Popen(
            command,
            cwd=cwd or self.work,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=self.prepare_child,
            **(identity if self.user else {}),
        )

    def start(self, source, *options):
        command = [self.program, *options, "--", sys.executable, "-uc", source]
        if self.mounts:
            command = [
                "unshare",
                "--mount",
                "sh",
                "-ec",
                f'{self.mounts}; exec "$@"',
                "-",
                *command,
            ]
        return self.popen(command)

    def run(self, source, *options):
        """What the program printed. It never uses the GPU, so the status is that of bad input."""
        with self.start(source, *options) as process:
            output = process.communicate(timeout=120)[0]
        assert process.returncode == 2, output
        assert list(self.temporary.iterdir()) == []
        return output


@pytest.fixture(scope="module")
def public_program():
    """A copy that an ordinary user can run, wherever the checkout is."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for part in ("python", "vgpu"):
            shutil.copytree(BUILD / part, Path(folder, part), symlinks=True)
        yield shutil.copy(BUILD / "ophunt", folder)


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="a, b:") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


MACHINES = {
    "overlay": {"forbidden": [PTRACE, LANDLOCK]},
    "namespaces": {"forbidden": [LANDLOCK], "way": "namespaces"},
    "landlock": {"forbidden": [UNSHARE]},
    "user-namespaces": {"forbidden": [LANDLOCK], "user": ORDINARY_USER},
    "user-landlock": {"forbidden": [UNSHARE], "user": ORDINARY_USER},
}


@pytest.fixture(params=MACHINES)
def machine(request, top, public_program):
    if not ROOT_USER and request.param not in ("namespaces", "landlock"):
        pytest.skip("needs root")
    return Machine(top, public_program, **MACHINES[request.param])


def make_project(folder):
    names = "model.pt old.pt kept.pt opened.pt train.log edited.bin truncated.bin runs/best.pt"
    names += " runs/step-1/weights runs/step-1/inner/state runs/step-2/a/b runs/step-3/a/b"
    for name in [*names.split(), "../far/far.pt", "linked.pt"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the real {name}")
    (folder / "tool.sh").write_text("#!/bin/sh\necho seen: the tool ran\n")
    (folder / "latest").symlink_to("linked.pt")
    (folder / "elsewhere").symlink_to(folder.parent / "far")


def state(*folders):
    def of(path):
        about = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        return about.st_mode, about.st_mtime_ns, about.st_ctime_ns, about.st_nlink, content

    return {path: of(path) for folder in folders for path in [folder, *folder.rglob("*")]}


def seen(output):
    return [line for line in output.splitlines() if line.startswith("seen:")]


def test_changes_succeed_as_they_would_outside_and_then_vanish(machine):
    source = (DATA / "sandbox/change_files.py").read_text()
    unprotected = machine.top / "unprotected/work"
    for folder in (machine.work, unprotected):
        make_project(folder)
        machine.hand_over(folder)
        machine.hand_over(folder.parent / "far")
    before = state(machine.work, machine.top / "far")

    output = machine.run(source)
    assert state(machine.work, machine.top / "far") == before
    with machine.popen([sys.executable, "-uc", source], cwd=unprotected) as outside:
        expected = outside.communicate()[0]
    assert outside.returncode == 0 and len(seen(expected)) > 30, expected
    assert seen(output) == seen(expected), output


def test_another_mount_is_protected_and_its_writes_go_to_disk(machine):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        checkpoint = Path(folder, "model.pt")
        checkpoint.write_text("real")
        machine.hand_over(Path(folder))
        output = machine.run(
            f"import os; file = open({str(checkpoint)!r}, 'w')\n"
            "file.write('garbage'); file.flush()\n"
            "print('seen:', open(file.name).read(), os.fstatvfs(file.fileno()).f_blocks)"
        )
        assert checkpoint.read_text() == "real"
    assert seen(output) == [f"seen: garbage {os.statvfs(machine.temporary).f_blocks}"], output


def test_a_folder_that_cannot_be_listed_can_still_be_passed(machine):
    (machine.top / "data").write_text("data")
    machine.top.chmod(0o311)
    output = machine.run("open('new', 'w').close(); print('seen:', open('../data').read())")
    assert seen(output) == ["seen: data"], output


def test_allow_writes_lifts_only_that(machine):
    machine.forbidden = set(machine.forbidden) - {PTRACE}  # which guards the socket files then
    with Servers(machine) as servers:
        output = machine.run("open('kept', 'w').close()\n" + servers.client, "--allow-writes")
        assert (machine.work / "kept").exists()
        assert servers.reached() == [], output


class Servers:
    """One of each kind, outside the sandbox."""

    def __init__(self, machine):
        places = {
            "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "file": (socket.AF_UNIX, socket.SOCK_STREAM, f"{machine.top}/stream"),
            "datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{machine.top}/datagram"),
            "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{machine.top}"),
        }
        self.sockets, self.client = {}, "import contextlib, socket\n"
        for name, (family, kind, address) in places.items():
            server = self.sockets[name] = socket.socket(family, kind)
            server.bind(address)
            if name in ("file", "datagram"):
                os.chmod(address, 0o777)
            if kind == socket.SOCK_STREAM:
                server.listen()
            call = "connect(" if kind == socket.SOCK_STREAM else "sendto(b'upload', "
            self.client += "with contextlib.suppress(OSError): "
            self.client += f"socket.socket({family:d}, {kind:d}).{call}{server.getsockname()!r})\n"
        self.client += "print('seen: all tried')\n"

    def reached(self):
        ready = select.select(self.sockets.values(), [], [], 0)[0]
        return [name for name, server in self.sockets.items() if server in ready]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.sockets.values():
            server.close()


OWN_SERVERS = """
for family, address in ((socket.AF_INET, ("", 0)), (socket.AF_UNIX, "s"), (socket.AF_UNIX, "")):
    server = socket.socket(family)
    server.bind(address or f"\\0{os.getcwd()}" if family == socket.AF_UNIX else address)
    server.listen()
    socket.socket(family).connect(server.getsockname() if address != "s" else address)
print("seen: own servers reached")
"""


def test_only_its_own_servers_can_be_reached(machine):
    with Servers(machine) as servers:
        output = machine.run("import os\n" + servers.client + OWN_SERVERS)
        assert servers.reached() == []
    assert seen(output) == ["seen: all tried", "seen: own servers reached"], output


def test_network_lifts_only_that(machine):
    with Servers(machine) as servers:
        output = machine.run("open('lost', 'w').close()\n" + servers.client, "--network")
        assert {"tcp", "udp", "abstract"} <= set(servers.reached()), output
    assert list(machine.work.iterdir()) == []


def test_a_process_outside_gets_no_signal(machine):
    with machine.popen(["sleep", "60"]) as outside:
        output = machine.run(f"import os; os.kill({outside.pid}, 9)")
        assert "ProcessLookupError" in output and outside.poll() is None
        outside.kill()


def processes_with(word):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [process.name] * (word.encode() in (process / "cmdline").read_bytes())
        except OSError:
            continue
    return found


LEAVES_A_DAEMON = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("checkpoint", "w").close()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print("started")
        time.sleep(100)
    os._exit(0)
time.sleep({seconds})  # {mark}
"""


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_however_it_ends(machine, ending):
    mark = machine.top.name
    source = LEAVES_A_DAEMON.format(seconds=100 if ending else 0.2, mark=mark)
    with machine.start(source) as process:
        assert "started\n" in iter(process.stdout.readline, "")
        if ending:
            process.send_signal(ending)
        assert process.wait(timeout=30) == (-ending if ending else 2)
    # Killed, ophunt cannot wait for the cleaning.
    deadline = time.monotonic() + (20 if ending == signal.SIGKILL else 0)
    while processes_with(mark) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert processes_with(mark) == []
    assert list(machine.temporary.iterdir()) == [] == list(machine.work.iterdir())


def test_without_any_sandbox_nothing_starts_unless_writes_are_allowed(top, public_program):
    machine = Machine(top, public_program, forbidden=[UNSHARE, LANDLOCK, PTRACE])
    source = "open('written', 'w').close()\n"
    assert "--allow-writes" in machine.run(source)
    assert list(machine.work.iterdir()) == []
    with Servers(machine) as servers:
        machine.run(source + servers.client, "--allow-writes")
        assert not {"tcp", "udp"} & set(servers.reached())
    assert (machine.work / "written").exists()


def test_compiler_caches_are_private_even_when_writes_are_allowed(top, public_program):
    machine = Machine(top, public_program)
    machine.environment["TRITON_CACHE_DIR"] = str(machine.work)
    names = ["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH"]
    source = f"import os\nfor name in {names}: print('seen:', os.environ[name])"
    places = seen(machine.run(source, "--allow-writes"))
    assert [place.startswith(f"seen: {machine.temporary}/") for place in places] == [True] * 3


# Each is the null device under another name.
OWN_DEVICES = """mount -t tmpfs devices /dev; mkdir /dev/nvidia-caps
for name in null nvidia0 nvidia-uvm nvidia-caps/cap1 ttyUSB0; do mknod /dev/$name c 1 3; done"""
OPENS_DEVICES = """
import contextlib
for name in ("nvidia0", "nvidia-uvm", "nvidia-caps/cap1", "ttyUSB0"):
    with contextlib.suppress(PermissionError):
        open("/dev/" + name, "wb")
        print("seen:", name)
"""


@pytest.mark.skipif(not ROOT_USER, reason="needs root")
@pytest.mark.parametrize("way", ["overlay", "namespaces", "landlock"])
def test_the_gpus_devices_open_only_with_gpu_and_others_never(top, public_program, way):
    machine = Machine(top, public_program, way=way)
    machine.mounts = OWN_DEVICES
    machine.environment["LD_LIBRARY_PATH"] = str(BUILD / "vgpu")  # as the machine's driver
    assert seen(machine.run(OPENS_DEVICES)) == []
    opened = seen(machine.run(OPENS_DEVICES, "--gpu", "0"))
    assert opened == ["seen: nvidia0", "seen: nvidia-uvm", "seen: nvidia-caps/cap1"]


@pytest.mark.skipif(not ROOT_USER, reason="needs root")
def test_a_program_is_stopped_before_it_fills_the_disk(top, public_program):
    machine = Machine(top, public_program)
    machine.environment["HOME"] = "/tmp"
    machine.mounts = (
        "mount --bind -o ro /tmp /tmp; mount --bind -o ro /var/tmp /var/tmp; "
        'mount -t tmpfs -o size=20m small "$TMPDIR"'
    )
    source = "import os, time; os.chdir(os.environ['TMPDIR'])\n"
    source += "open('big', 'wb').write(bytes(19 * 2**20)); time.sleep(100)"
    assert "would have filled the disk" in machine.run(source)
