subdir('fuzz')
if get_option('tests').allowed()
  subdir('bench')
endif

cmocka_dep = dependency('cmocka', required: get_option('tests'))
if not cmocka_dep.found()
  subdir_done()
endif

shared_module('killed_at_step', 'support/killed_at_step.c')
shared_module('stepped_clock', 'support/stepped_clock.c')

subdir('unit')
