# One line a target, with what it links:  'records': [proto_dep]  builds fuzz_records.c.
parsers_dep = declare_dependency(sources: files('../../agent/labels.c', '../../common/collector_client.c'))
fuzz_targets = {
  'batches': [decoder_dep],
  'captures': [meter_dep],
  'config': [decoder_dep],
  'exports': [exports_dep],
  'packets': [meter_dep],
  'records': [proto_dep],
  'uploads': [decoder_dep],
  'values': [decoder_dep, parsers_dep],
}

# Other builds only compile them, so that the compiler and the linters keep them current.
foreach name, dependencies : fuzz_targets
  build_target('fuzz_' + name, 'fuzz_' + name + '.c', 'fuzz.c',
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
    link_args: get_option('fuzz') ? ['-fsanitize=fuzzer'] : [],
    dependencies: dependencies,
  )
endforeach
