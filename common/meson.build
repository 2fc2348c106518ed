common_deps = [dependency('inih'), dependency('libsystemd'), threads_dep, math_dep]
common_lib = static_library('common',
  files(
    'addr.c',
    'config.c',
    'config_keys.c',
    'config_load.c',
    'config_loader.c',
    'daemon.c',
    'error.c',
    'exporter_config.c',
    'files.c',
    'ini_file.c',
    'interface.c',
    'listener.c',
    'log.c',
    'map.c',
    'memory.c',
    'mirror_config.c',
    'names.c',
    'notify_config.c',
    'options.c',
    'prefix_file.c',
    'preflight.c',
    'prometheus.c',
    'sites.c',
    'store_config.c',
    'text.c',
    'text_file.c',
    'timestamp.c',
    'units.c',
  ),
  include_directories: root_include,
  dependencies: common_deps,
)
common_dep = declare_dependency(
  link_with: common_lib,
  include_directories: root_include,
  dependencies: common_deps,
)

# Apart, so that only the programs that serve metrics link a web server.
metrics_server_deps = [common_dep, dependency('libmicrohttpd')]
metrics_server_dep = declare_dependency(
  link_with: static_library('metrics_server', 'metrics_server.c', dependencies: metrics_server_deps),
  dependencies: metrics_server_deps,
)

# Apart, so that the sources link no HTTP client.
collector_client_deps = [common_dep, dependency('libcurl', version: '>= 7.85')]
collector_client_dep = declare_dependency(
  link_with: static_library('collector_client', 'collector_client.c', dependencies: collector_client_deps),
  dependencies: collector_client_deps,
)
