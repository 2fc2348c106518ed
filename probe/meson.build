# The meter needs no DPDK: the decoder links it too, to read raw captures.
meter_deps = [
  common_dep,
  proto_dep,
  dependency('libpcap'),
  dependency('libzstd'),
  dependency('zlib'),
]
meter_lib = static_library('meter',
  files(
    'parse/ip.c',
    'parse/link.c',
    'parse/parse.c',
    'parse/reason.c',
    'parse/transport.c',
    'meter/exporter.c',
    'meter/filter.c',
    'meter/flow_table.c',
    'meter/interval.c',
    'meter/key.c',
    'meter/key_hash.c',
    'meter/meter.c',
    'meter/openings.c',
    'meter/pages.c',
    'meter/recorder.c',
    'meter/sampler.c',
    'meter/sheet.c',
    'meter/tally_table.c',
    'file/capture.c',
    'file/decompress.c',
    'file/pcap.c',
    'file/pcapng.c',
    'file/playlist.c',
    'file/replay.c',
    'file/source.c',
  ),
  dependencies: meter_deps,
)
meter_dep = declare_dependency(link_with: meter_lib, dependencies: meter_deps)

subdir('capture')
