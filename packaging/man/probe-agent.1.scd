probe-agent(1) "wanprobe"

# NAME

probe-agent - record who owns each WAN-bound socket of a host

# SYNOPSIS

@SYNOPSIS@

# DESCRIPTION

*probe-agent* records which user, program and job moves bytes through each
socket, and writes a batch to the spool for each interval. The probe counts the
bytes; these records decide whose they are.

It needs Linux 5.10 or later with BTF and cgroup v2, and root or CAP\_BPF,
CAP\_PERFMON and CAP\_NET\_ADMIN. The users of NFS also take CAP\_SYS\_ADMIN.

It logs *ready* once it records. SIGTERM and SIGINT write the unfinished
interval. SIGHUP reads the configuration again.

# OPTIONS

@OPTIONS@

# EXAMPLES

@EXAMPLES@

# EXIT STATUS

*0*
	Done.

*1*
	Failed.

*2*
	Wrong usage or configuration.

# FILES

_/etc/wanprobe/wanprobe.conf_
	The sites and links, as the service reads them.

_/etc/wanprobe/agent.env_
	The options of *wanprobe-agent.service*.

_/var/spool/wanprobe_
	The service's spool.

# SEE ALSO

*probe-capture*(1), *probe-decode*(1), *probe-ship*(1)

The whole manual is in _/usr/share/doc/wanprobe_, or under the prefix of the
installation. See _hosts.md_ and _troubleshooting.md_.
