# One line a test program, with what it links:  unit_tests += {'addr': [common_dep]}  builds test_addr.c.
unit_tests = {}
samples_dep = declare_dependency(
  compile_args: '-DSAMPLES="@0@"'.format(meson.project_source_root() / 'tests/samples'),
)

# common/
unit_tests += {'map': [common_dep]}
unit_tests += {'addr': [common_dep]}
unit_tests += {'config': [common_dep, samples_dep]}
# These stand in for the clock.
fake_clock_dep = declare_dependency(link_args: '-Wl,--wrap=time_monotonic')
unit_tests += {'daemon': [common_dep, fake_clock_dep]}
unit_tests += {'log': [common_dep, fake_clock_dep]}
unit_tests += {'names': [common_dep]}
unit_tests += {'options': [common_dep]}
unit_tests += {'prometheus': [common_dep]}
unit_tests += {'sites': [common_dep]}
unit_tests += {'timestamp': [common_dep]}
unit_tests += {'units': [common_dep]}

# proto/
unit_tests += {'batch': [proto_dep, samples_dep]}
unit_tests += {'spool': [proto_dep]}
unit_tests += {'text_records': [proto_dep]}

# dpdk/
if libdpdk_dep.found()
  unit_tests += {'drivers': [common_dep, dpdk_dep, libdpdk_dep.as_system(), declare_dependency(
    sources: files('fake_nic.c'),
    compile_args: '-DALLOW_EXPERIMENTAL_API',
    link_args: '-Wl,--wrap=interface_find_use',
  )]}
endif

# probe/
recording_dep = declare_dependency(sources: files('recording.c'), dependencies: meter_dep)
unit_tests += {
  'duplicates': [meter_dep],
  'parse': [meter_dep],
  'hand_over': [recording_dep],
  'meter': [recording_dep],
  'meter_clock': [recording_dep],
  'overload': [recording_dep],
  'replay': [recording_dep],
  'templates': [recording_dep],
}

# agent/
if have_agent
  unit_tests += {'agent_journal': [agent_dep], 'agent_labels': [agent_dep]}
endif

# decoder/
unit_tests += {'spans': [decoder_dep]}
unit_tests += {'calendar': [decoder_dep]}
unit_tests += {'forecast': [decoder_dep]}
unit_tests += {'port': [decoder_dep]}
unit_tests += {'join': [decoder_dep]}
unit_tests += {'plan': [decoder_dep]}
unit_tests += {'schedule': [decoder_dep, declare_dependency(link_args: '-Wl,--wrap=writer_free')]}
unit_tests += {'sqlite_rows': [decoder_dep]}
unit_tests += {'trim': [decoder_dep]}

foreach name, dependencies : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c',
    include_directories: root_include,
    dependencies: [dependencies, cmocka_dep],
  ))
endforeach
