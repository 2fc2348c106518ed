libdpdk_dep = dependency('libdpdk', version: '>= 22.11', required: get_option('dpdk'))
if libdpdk_dep.found()
  dpdk_lib = static_library('dpdk',
    files(
      'arguments.c',
      'dpdk.c',
      'driver.c',
      'eal.c',
      'file_loop.c',
      'file_survey.c',
      'frame.c',
      'lcores.c',
      'live_loop.c',
      'monitor.c',
      'port.c',
      'port_kind.c',
      'preflight.c',
      'queue.c',
      'rss.c',
      'spread.c',
    ),
    c_args: ['-DALLOW_EXPERIMENTAL_API'],
    dependencies: [common_dep, libdpdk_dep.as_system(), dependency('libpcap')],
  )
  # Only the libraries go on: DPDK's compiler flags hold an -march, which must stay in this folder.
  dpdk_dep = declare_dependency(
    link_with: dpdk_lib,
    dependencies: libdpdk_dep.partial_dependency(link_args: true, links: true),
  )
endif
