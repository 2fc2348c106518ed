probe_ship = executable('probe-ship',
  files(
    'main.c',
    'queue.c',
    'shipper.c',
    'uplink.c',
    'upload.c',
  ),
  dependencies: [collector_client_dep],
  install: true,
)
