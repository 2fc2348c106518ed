probe-ship(1) "wanprobe"

# NAME

probe-ship - send a spool's batches to the wanprobe collector

# SYNOPSIS

@SYNOPSIS@

# DESCRIPTION

*probe-ship* sends each batch file in DIR to *probe-decode serve* at URL, and
removes it once the collector has it. While the collector is away, the files
wait. A batch that is sent twice counts once.

# OPTIONS

@OPTIONS@

# EXAMPLES

@EXAMPLES@

# EXIT STATUS

*0*
	Done.

*1*
	Failed, or with *--once* a file was not delivered.

*2*
	Wrong usage or configuration.

# FILES

_/etc/wanprobe/ship.env_
	The URL and options of *wanprobe-ship.service*.

_/var/spool/wanprobe_
	The spool that the service sends.

# SEE ALSO

*probe-agent*(1), *probe-capture*(1), *probe-decode*(1)

The whole manual is in _/usr/share/doc/wanprobe_, or under the prefix of the
installation. Start with _deployment.md_.
