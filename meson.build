project('wanprobe', 'c',
  version: '0.2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWANPROBE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  language: 'c',
)

# Every include names its folder: "common/addr.h".
root_include = include_directories('.')
threads_dep = dependency('threads')
math_dep = cc.find_library('m')

# In the order of their dependencies: a folder uses only those above it.
subdir('common')
subdir('proto')
subdir('dpdk')
subdir('probe')
subdir('agent')
subdir('ship')
subdir('decoder')
subdir('packaging')
subdir('tests')
