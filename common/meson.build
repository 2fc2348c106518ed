common_deps = [dependency('inih'), threads_dep, math_dep]
common_lib = static_library('common',
  files(
    'error.c',
    'memory.c',
  ),
  include_directories: root_include,
  dependencies: common_deps,
)
common_dep = declare_dependency(
  link_with: common_lib,
  include_directories: root_include,
  dependencies: common_deps,
)
