probe-capture(1) "wanprobe"

# NAME

probe-capture - meter a link's traffic from a mirror port, a router's exports or a capture

# SYNOPSIS

@SYNOPSIS@

# DESCRIPTION

*probe-capture* counts the frames of one link by flow, and writes a batch to the
spool for each interval. Counts are exact while it keeps up. When it falls
behind it samples, and answers show their error.

With *--receive* it takes sFlow 5, NetFlow 5 and 9 and IPFIX instead, from the
routers that the configuration names, for all their links.

It logs *ready* once it counts. SIGTERM and SIGINT write the unfinished
interval. SIGHUP reads the configuration again.

# OPTIONS

@OPTIONS@

# EXAMPLES

@EXAMPLES@

# EXIT STATUS

*0*
	Done.

*1*
	Failed, or a capture was damaged. Its readable part is still metered.

*2*
	Wrong usage or configuration.

# FILES

_/etc/wanprobe/wanprobe.conf_
	The sites and links, as the service reads them.

_/etc/wanprobe/capture.env_, _/etc/wanprobe/capture-LINK.env_
	The options of *wanprobe-capture@LINK.service*.

_/etc/wanprobe/receiver.env_
	The options of *wanprobe-receiver.service*.

_/var/spool/wanprobe_
	The service's spool.

# SEE ALSO

*probe-agent*(1), *probe-decode*(1), *probe-ship*(1), *wanprobe-bind-nic*(8),
*wanprobe-hugepages*(8), *pcap-filter*(7)

The whole manual is in _/usr/share/doc/wanprobe_, or under the prefix of the
installation. See _capture-box.md_ and _troubleshooting.md_.
