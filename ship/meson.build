probe_ship = executable('probe-ship',
  files(
    'main.c',
    'queue.c',
    'shipper.c',
    'uplink.c',
    'upload.c',
  ),
  dependencies: [proto_dep, collector_client_dep, dependency('zlib')],
  install: true,
)
