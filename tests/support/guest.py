"""A qemu guest with Debian's kernel, for what a test may not or cannot do to the machine that it runs on.

    with Guest(folder, modules=["veth"]) as guest:
        guest.run(["ip", "link", "add", "type", "veth"])
        with guest.daemon("probe-agent", "--out", folder / "spool"):
            guest.run("any bash script")

The guest's root is the host's, read-only under a layer in memory, so every program, sanitized ones
too, has its usual path. Only `folder` is shared for writing, also at its usual path, and is the
working directory. Other host files must not change while the guest runs, since it caches them.
The CPU is emulated and there is no network device unless `qemu` adds one, so root is not needed.
A boot takes seconds: give a module's tests one guest.
"""
import contextlib
import fcntl
import itertools
import lzma
import os
import re
import select
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab.process import LabError
from support import programs

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wanprobe"
BUSYBOX = "/bin/busybox"
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# The timer check fails on a loaded host. Hardening and self-tests only cost time here: at random addresses, qemu
# translates each program anew whenever it starts.
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 no_timer_check mitigations=off cryptomgr.notests norandmaps init_on_alloc=0"
)
CPU = "Nehalem,+rdrand"  # the least that DPDK takes: newer features are slow to emulate
TIMEOUT_S = 300
XZ_MAGIC = b"\xfd7zXZ\0"


def host(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{shlex.join(map(str, command))} exited {done.returncode}:\n{done.stderr}"
    return done.stdout


def unpacked_kernel():
    """The folder that holds the files of Debian's current kernel package, which is fetched once."""
    metapackage = host("apt-cache", "show", "--no-all-versions", "linux-image-amd64")
    package, version = re.search(r"^Depends: (linux-image-\S+) \(= (\S+)\)", metapackage, re.MULTILINE).groups()
    kernel = CACHE / f"{package}_{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kernel.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                host("apt-get", "download", f"{package}={version}", cwd=scratch)
                unpack_kernel(*Path(scratch).glob("*.deb"), Path(scratch, "files")).rename(kernel)
    return kernel.resolve()


def unpack_kernel(package, folder):
    host("dpkg-deb", "--extract", package, folder)
    (modules,) = folder.glob("lib/modules/*")
    host(BUSYBOX, "depmod", "-b", folder, modules.name)
    return folder


def bare_image(kernel):
    """The kernel without its decompressor, which takes seconds under emulation."""
    image = kernel / "vmlinux"
    if not image.exists():
        packed = next(kernel.glob("boot/vmlinuz-*")).read_bytes()
        with tempfile.NamedTemporaryFile(dir=kernel, delete=False) as file:
            file.write(lzma.LZMADecompressor().decompress(packed[packed.index(XZ_MAGIC):]))
        os.rename(file.name, image)
    return image


def module_files(kernel, names):
    """The files of these modules, each after those that it depends on."""
    (listing,) = kernel.glob("lib/modules/*/modules.dep")
    needs = {file: rest.split() for file, rest in (line.split(":") for line in listing.read_text().splitlines())}
    by_name = {Path(file).stem: file for file in needs}

    def in_order(file):
        return [*itertools.chain.from_iterable(map(in_order, needs[file])), file]

    return [listing.parent / file for file in dict.fromkeys(f for name in names for f in in_order(by_name[name]))]


def write_initramfs(path, kernel, folder, system):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "bin").mkdir()
        (root / "modules").mkdir()
        shutil.copy(BUSYBOX, root / "bin")
        shutil.copy(Path(__file__).with_name("guest_init.sh"), root / "init")
        (root / "init").chmod(0o755)
        for place, file in enumerate(module_files(kernel, BOOT_MODULES)):
            shutil.copy(file, root / "modules" / f"{place:02}-{file.name}")
        (root / "kernel").write_text(str(kernel))
        (root / "folder").write_text(str(folder))
        (root / "system").write_text(str(system))
        names = "".join(f"{file.relative_to(root)}\n" for file in sorted(root.rglob("*")))
        host(BUSYBOX, "cpio", "-o", "-H", "newc", "-F", path, input=names, cwd=root)


def share(tag, path, options=""):
    path = str(path).replace(",", ",,")
    return ["-virtfs", f"local,mount_tag={tag},path={path},security_model=none,multidevs=remap{options}"]


class Guest:
    """`qemu` and `kernel_arguments` add to the command lines; qemu inherits the descriptors in `pass_fds`.

    `system` is a folder with a Debian system and this kernel's modules, to boot by systemd in place of the host's root.
    `kernel` is a folder from unpack_kernel(), in place of Debian's current one.
    """

    def __init__(
        self, folder, modules=(), qemu=(), kernel_arguments="", memory_mb=2048, cpus=2, pass_fds=(), system="",
        kernel=None,
    ):
        self.folder = Path(folder).resolve()
        self.jobs = self.folder / "jobs"
        self.jobs.mkdir(parents=True)
        self.numbers = itertools.count()
        kernel = kernel or unpacked_kernel()
        write_initramfs(self.jobs / "initramfs", kernel, self.folder, system)
        command = [
            "qemu-system-x86_64", "-accel", "tcg", "-cpu", CPU, "-machine", "q35", "-smp", cpus, "-m", memory_mb,
            "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-serial", f"file:{self.jobs}/console", "-serial", "stdio",
            "-kernel", bare_image(kernel), "-initrd", self.jobs / "initramfs",
            "-append", f"{KERNEL_ARGUMENTS} {kernel_arguments}",
            *qemu, *share("host", "/", ",readonly=on"), *share("work", self.folder),
        ]
        with open(self.jobs / "qemu", "w") as log:
            self.qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, command)],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0, pass_fds=pass_fds,
            )
        try:
            self.answer("boot", TIMEOUT_S)
            self.run("\n".join(f"modprobe {module}" for module in modules))
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.qemu.kill()
        self.qemu.wait()
        self.qemu.stdin.close()
        self.qemu.stdout.close()

    def read(self, name):
        path = self.jobs / name
        return path.read_text(errors="replace") if path.exists() else ""

    def console(self):
        return f"--- the guest's console ---\n{self.read('console')[-8000:]}{self.read('qemu')}"

    def answer(self, task, timeout):
        line = self.qemu.stdout.readline() if select.select([self.qemu.stdout], [], [], timeout)[0] else b""
        if not line:
            self.close()
            raise AssertionError(f"the guest stopped, or took over {timeout} s, in: {task}\n{self.console()}")
        return line

    def run(self, script, status=0, timeout=TIMEOUT_S):
        """Runs a list of words, or a script under `bash -eu -o pipefail`, as root. `status=None` accepts any.

        What it starts in the background lives on. Returns a CompletedProcess, with text output.
        """
        script = script if isinstance(script, str) else shlex.join(map(str, script))
        variables = {**programs.SANITIZER_OPTIONS, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        job = next(self.numbers)
        (self.jobs / f"{job}.sh").write_text(f"export {exports}\n{script}\n")
        assert self.qemu.poll() is None, f"the guest has stopped\n{self.console()}"
        self.qemu.stdin.write(b"%d\n" % job)
        ended = int(self.answer(script, timeout))
        done = subprocess.CompletedProcess(script, ended, self.read(f"{job}.out"), self.read(f"{job}.err"))
        programs.check_sanitizers(script, done.stderr)
        assert status in (None, ended), (
            f"{script}\nexited {ended}, not {status}:\n{done.stdout}{done.stderr}{self.console()}"
        )
        return done

    @contextlib.contextmanager
    def daemon(self, name, *args, prefix=(), status=0):
        """Like programs.daemon(), in the guest. Yields the path of the program's log."""
        job = f"daemon{next(self.numbers)}"
        files = shlex.quote(str(self.jobs / job))
        self.run(f"""
            (
                {shlex.join(programs.command(name, *args, prefix=prefix))} &
                echo $! >{files}.pid
                wait $! && echo 0 >{files}.status || echo $? >{files}.status
            ) >{files}.log 2>&1 &
        """)

        def wait_until(condition, what):
            with contextlib.suppress(LabError):
                programs.wait_until(lambda: condition() or self.qemu.poll() is not None, what, TIMEOUT_S)
            assert condition(), f"waited in vain for {what}:\n{self.read(f'{job}.log')}{self.console()}"

        def ready():
            return re.search(r"\bready\b", self.read(f"{job}.log"))

        def ended():
            return self.read(f"{job}.status")

        try:
            wait_until(lambda: ready() or ended(), f"{name} to be ready")
            assert ready(), f"{name} did not start:\n{self.read(f'{job}.log')}{self.console()}"
            yield self.jobs / f"{job}.log"
        finally:
            if not ended() and self.qemu.poll() is None:
                self.run(f"kill $(<{files}.pid)", status=None)
                wait_until(ended, f"{name} to end")
        log = self.read(f"{job}.log")
        programs.check_sanitizers(name, log)
        assert ended(), f"the guest stopped under {name}:\n{log}{self.console()}"
        assert status in (None, int(ended())), f"{name} exited {int(ended())}, not {status}:\n{log}"
