probe_ship = executable('probe-ship',
  files(
    'main.c',
    'parcel.c',
    'queue.c',
    'shipper.c',
    'uplink.c',
  ),
  dependencies: [collector_client_dep],
  install: true,
)
