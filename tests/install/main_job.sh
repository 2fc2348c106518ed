#!/bin/bash
# The installed programs' main job: meter captures through DPDK, ship them to a collector, and name the users.
#
# usage: main_job.sh FOLDER      which write_job.py made; the programs are on PATH
set -euo pipefail
cd "$1"

for capture in *.pcap; do
    probe-capture --dpdk "--no-pci --no-telemetry --no-huge -m 512 --no-shconf --vdev net_pcap0,rx_pcap=$capture" \
        --config wanprobe.conf --link "${capture%.pcap}" --out spool
done

coproc probe-decode serve --config wanprobe.conf --data data --listen 127.0.0.1:0 2>&1
collector=$COPROC_PID
trap 'kill "$collector"' EXIT
line=''
until [[ $line =~ ready:\ (http://[0-9.:]+) ]]; do
    read -r -t 60 line <&"${COPROC[0]}"
    echo "$line"
done
probe-ship spool "${BASH_REMATCH[1]}" --once
trap - EXIT
kill "$collector"
wait "$collector"

probe-decode data sockets.jsonl --by user
probe-decode data sockets.jsonl --by user --top 0 --format csv | tr -d '\r' | sed 1d | cut -d, -f1,2 | sort |
    diff - <(sort users.csv)
