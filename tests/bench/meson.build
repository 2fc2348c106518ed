mkload = executable('mkload', 'mkload.c')
mkfleet = executable('mkfleet', 'mkfleet.c', dependencies: proto_dep)
