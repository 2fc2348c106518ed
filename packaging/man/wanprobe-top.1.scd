wanprobe-top(1) "wanprobe"

# NAME

wanprobe-top - show who uses this host's network

# SYNOPSIS

@SYNOPSIS@

# DESCRIPTION

Runs *probe-agent*(1) and *probe-decode top* together, on a temporary spool that
is removed at the end. It needs root and no configuration. The bytes are the
payload that the host's sockets moved, and an estimate of the headers.

# OPTIONS

@OPTIONS@

Any other option is one of *probe-decode top*.

# EXAMPLES

@EXAMPLES@

# EXIT STATUS

0 when done, 1 for a failure, 2 for wrong usage.

# SEE ALSO

*probe-agent*(1), *probe-decode*(1)
