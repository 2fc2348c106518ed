probe_ship = executable('probe-ship',
  files(
    'main.c',
    'parcel.c',
    'queue.c',
    'shipper.c',
    'uplink.c',
    'url.c',
  ),
  dependencies: [proto_dep, dependency('libcurl', version: '>= 7.85'), dependency('zlib')],
  install: true,
)
