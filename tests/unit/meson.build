# One line a test program, with what it links:  unit_tests += {'addr': [common_dep]}  builds test_addr.c.
unit_tests = {}

# common/
unit_tests += {'map': [common_dep]}

# proto/

# dpdk/

# probe/

# agent/
if have_agent
  unit_tests += {'agent_journal': [agent_dep], 'agent_labels': [agent_dep]}
endif

# decoder/
unit_tests += {'spans': [decoder_dep]}

foreach name, dependencies : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c',
    include_directories: root_include,
    dependencies: [dependencies, cmocka_dep],
  ))
endforeach
