capture_sources = files(
  'bench.c',
  'bench_load.c',
  'command_line.c',
  'from_export_files.c',
  'from_files.c',
  'from_interfaces.c',
  'from_sockets.c',
  'link_spools.c',
  'main.c',
  'metering.c',
  'netdev.c',
  'preflight.c',
  'run.c',
)
capture_deps = [exports_dep, metrics_server_dep, math_dep, dependency('libpcap')]
if libdpdk_dep.found()
  capture_sources += files('from_dpdk.c')
  capture_deps += dpdk_dep
else
  capture_sources += files('without_dpdk.c')
endif

probe_capture = executable('probe-capture', capture_sources,
  dependencies: capture_deps,
  install: true,
)
