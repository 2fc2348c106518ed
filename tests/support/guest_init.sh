#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of the test guest (see guest.py): mount the host's files, then run one job after another.
# The kernel panics if this ends, which stops qemu.
set -eu
/bin/busybox --install -s /bin
for module in /modules/*; do
    insmod "$module"
done

share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

system=$(cat /system)
share host /host ro,cache=loose
mkdir -p /changes /root
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o "lowerdir=/host$system,upperdir=/changes/upper,workdir=/changes/work" root /root
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t cgroup2 cgroup2 /root/sys/fs/cgroup
mount -t tmpfs run /root/run
mount -t devtmpfs dev /root/dev
ln -s /proc/self/fd /root/dev/fd
ln -s fd/0 /root/dev/stdin
ln -s fd/1 /root/dev/stdout
ln -s fd/2 /root/dev/stderr
mkdir /root/dev/shm

folder=$(cat /folder)
share work "/root$folder" cache=mmap
ip link set lo up

# The host sends a job's number on the second serial port, and gets its exit status back.
cat >/root/run/jobs <<'END'
cd "$1" && exec 3<>/dev/ttyS1 && stty raw -echo <&3 && echo ready >&3
while read -r job <&3; do
    bash -eu -o pipefail "jobs/$job.sh" </dev/null >"jobs/$job.out" 2>"jobs/$job.err" 3>&-
    echo $? >&3
done
END

if [ -n "$system" ]; then
    units=/root/run/systemd/system
    mkdir -p $units/multi-user.target.wants
    printf '[Service]\nExecStart=/bin/sh /run/jobs "%s"\n' "$folder" >$units/jobs.service
    ln -s ../jobs.service $units/multi-user.target.wants
    exec switch_root /root /lib/systemd/systemd
fi
mkdir -p /root/lib/modules
mount -o bind "/host$(cat /kernel)/lib/modules" /root/lib/modules
ln -sf /bin/busybox /root/sbin/modprobe
exec switch_root /root /bin/sh /run/jobs "$folder"
