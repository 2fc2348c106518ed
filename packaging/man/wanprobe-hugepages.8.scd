wanprobe-hugepages(8) "wanprobe"

# NAME

wanprobe-hugepages - reserve and mount the hugepages that DPDK needs

# SYNOPSIS

*wanprobe-hugepages* [*status*]++
*wanprobe-hugepages reserve* _AMOUNT_ [_OPTION_]...++
*wanprobe-hugepages undo* [*--dry-run*]

# DESCRIPTION

*status* lists each NUMA node's pages. *reserve* sets the pool of each chosen
node to AMOUNT, such as 512M or 4G. *undo* takes back every change, now and at
boot. If the kernel grants less than was asked, every pool is put back.

# OPTIONS

*--page-size* 2M|1G
	The default is 2M.

*--node* N, *--nic* NIC
	A NUMA node, or that of a PCI address or interface. Both may repeat. The
	default is every node.

*--persist*
	Do the same early in every boot, by a unit in _/etc/systemd/system_.

*--dry-run*
	Check, and only say what would change.

*--help*
	Show the usage.

# EXIT STATUS

0 when done, 1 for a refusal or failure, 2 for wrong usage.

# SEE ALSO

*probe-capture*(1), *wanprobe-bind-nic*(8)
