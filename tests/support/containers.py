"""Real container engines and schedulers on a lab's host, kept within it."""
import shutil

# The host's cgroup becomes the root of a machine that has only cgroup v2, and state goes to memory.
PRIVATE_MACHINE = """
mount -t tmpfs none /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
for folder in /run /var/lib /var/log /var/spool /dev/shm; do mount -t tmpfs none $folder; done
"""


def run_privately(host, script):
    """Runs the script as root, and returns the last word that it prints."""
    words = "unshare", "--cgroup", "--mount", "sh", "-ec", PRIVATE_MACHINE + script
    return host.run(*words, timeout=300).split()[-1]


def busybox_root(folder):
    (folder / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "bin")
    return folder


def upload_command(scene):
    return f"/bin/busybox sh -c 'echo hello | /bin/busybox nc {scene.server.ipv4} {scene.port}'"
