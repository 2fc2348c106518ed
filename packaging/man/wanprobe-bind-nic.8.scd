wanprobe-bind-nic(8) "wanprobe"

# NAME

wanprobe-bind-nic - hand PCI NICs to DPDK, or back to the kernel

# SYNOPSIS

*wanprobe-bind-nic* [*status*]++
*wanprobe-bind-nic bind* _NIC_... [_OPTION_]...++
*wanprobe-bind-nic undo* _NIC_... [*--dry-run*]

# DESCRIPTION

*status* lists the PCI NICs, and what stands in the way of binding each. *bind*
moves NICs, named by PCI address or interface, to vfio-pci. *undo* returns them
to their kernel driver, now and at boot.

A NIC that carries a default route, or is behind no IOMMU, is refused. One that
DPDK reaches through its kernel driver, such as mlx5, is left alone.

# OPTIONS

*--persist*
	Do the same early in every boot, by a unit in _/etc/systemd/system_.

*--force*
	Take a NIC that is in use, unless a default route needs it.

*--dry-run*
	Check, and only say what would change.

*--help*
	Show the usage.

# EXIT STATUS

0 when done, 1 for a refusal or failure, 2 for wrong usage.

# SEE ALSO

*probe-capture*(1), *wanprobe-hugepages*(8)
