probe-decode(1) "wanprobe"

# NAME

probe-decode - say whose bytes crossed a WAN link

# SYNOPSIS

*probe-decode* [_COMMAND_] [_INPUT_]... [_OPTION_]...

# DESCRIPTION

*probe-decode* joins the flows that probes counted with the sockets that agents
recorded. Every byte gets an owner, or a reason why it has none. The default
command is *report*. *serve* runs the collector.

# COMMANDS

@COMMANDS@

# EXIT STATUS

*0*
	Done.

*1*
	Failed, or the answer is incomplete because input was damaged.

*2*
	Wrong usage or configuration.

# FILES

_/etc/wanprobe/wanprobe.conf_
	The sites and links, as the service reads them.

_/etc/wanprobe/collector.env_
	The options of *wanprobe-collector.service*.

_/var/lib/wanprobe_
	The service's data folder, which is an INPUT for members of the group
	*wanprobe*.

# SEE ALSO

*probe-agent*(1), *probe-capture*(1), *probe-ship*(1)

The whole manual is in _/usr/share/doc/wanprobe_, or under the prefix of the
installation. See _runbook.md_, _commands.md_ and _collector.md_.
