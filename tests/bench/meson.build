mkload = executable('mkload', 'mkload.c')
mkfleet = executable('mkfleet', 'mkfleet.c', dependencies: proto_dep)
executable('mkowners', 'mkowners.c', dependencies: proto_dep)
executable('overrun', 'overrun.c', dependencies: meter_dep)
