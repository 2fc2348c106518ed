schema = custom_target('schema',
  input: 'wanprobe.proto',
  output: ['wanprobe.pb-c.c', 'wanprobe.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

proto_deps = [
  common_dep,
  dependency('libprotobuf-c'),
  dependency('libzstd'),
  dependency('jansson'),
  cc.find_library('csv'),
]
proto_lib = static_library('proto',
  schema,
  files(
    'arena.c',
    'columns.c',
    'dictionary.c',
    'flow_columns.c',
    'frames.c',
    'header.c',
    'reader.c',
    'row_layouts.c',
    'sort.c',
    'spool.c',
    'spool_cap.c',
    'spool_metrics.c',
    'text/counters.c',
    'text/csv.c',
    'text/fields.c',
    'text/headings.c',
    'text/json_counters.c',
    'text/json_flat.c',
    'text/json_object.c',
    'text/json_stream.c',
    'text/numbers.c',
    'text/output.c',
    'text/records.c',
    'unpack.c',
    'wire.c',
    'writer.c',
  ),
  dependencies: proto_deps,
)
proto_dep = declare_dependency(link_with: proto_lib, sources: schema[1], dependencies: proto_deps)

# Apart, so that the sources link no HTTP client.
collector_client_deps = [proto_dep, dependency('libcurl', version: '>= 7.85'), dependency('zlib')]
collector_client_dep = declare_dependency(
  link_with: static_library('collector_client', 'collector_client.c', dependencies: collector_client_deps),
  dependencies: collector_client_deps,
)
