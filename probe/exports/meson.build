exports_lib = static_library('exports',
  files(
    'data_set.c',
    'export_link.c',
    'flow_time.c',
    'interval_rows.c',
    'ipfix.c',
    'netflow5.c',
    'receiver.c',
    'router.c',
    'saved_state.c',
    'sequence.c',
    'sflow.c',
    'template.c',
    'timeline.c',
  ),
  dependencies: meter_dep,
)
exports_dep = declare_dependency(link_with: exports_lib, dependencies: meter_dep)
