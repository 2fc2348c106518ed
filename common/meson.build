common_deps = [dependency('inih'), threads_dep, math_dep]
common_lib = static_library('common',
  files(
    'addr.c',
    'config.c',
    'config_load.c',
    'daemon.c',
    'error.c',
    'ini_file.c',
    'log.c',
    'map.c',
    'memory.c',
    'mirror_config.c',
    'names.c',
    'options.c',
    'sites.c',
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
