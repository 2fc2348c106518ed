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
    'text_counters.c',
    'text_csv.c',
    'text_fields.c',
    'text_headings.c',
    'text_json_counters.c',
    'text_json_flat.c',
    'text_json_object.c',
    'text_json_stream.c',
    'text_numbers.c',
    'text_output.c',
    'text_records.c',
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
