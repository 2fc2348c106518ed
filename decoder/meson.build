decoder_deps = [meter_dep, proto_dep, dependency('jansson'), cc.find_library('csv')]

# Each folder uses only those before it.
decoder_lib = static_library('decoder',
  files(
    'input/catalog.c',
    'input/gather.c',
    'input/overlaps.c',
    'input/roster.c',
    'input/scratch.c',
    'input/settle.c',
    'input/shelf.c',
    'input/spans.c',
    'input/warnings.c',

    'join/accounts.c',
    'join/holders.c',
    'join/join.c',
    'join/losses.c',
    'join/observers.c',
    'join/owners.c',
    'join/payload.c',
    'join/services.c',
    'join/sightings.c',
    'join/socket_index.c',

    'query/answer.c',
    'query/clocks.c',
    'query/counters.c',
    'query/dimension.c',
    'query/ledger.c',
    'query/ledger_json.c',
    'query/query.c',
    'query/raw_json.c',
    'query/report.c',
  ),
  dependencies: decoder_deps,
)
decoder_dep = declare_dependency(link_with: decoder_lib, dependencies: decoder_deps)

probe_decode = executable('probe-decode',
  files(
    'cli/csv.c',
    'cli/dump.c',
    'cli/invocation.c',
    'cli/ledger.c',
    'cli/main.c',
    'cli/prose.c',
    'cli/report.c',
    'cli/report_output.c',
    'cli/table.c',
  ),
  dependencies: decoder_dep,
  install: true,
)
