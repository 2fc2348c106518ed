agent_option = get_option('agent')
libbpf_dep = dependency('libbpf', version: '>= 1.1', required: agent_option)
conntrack_dep = dependency('libnetfilter_conntrack', required: agent_option)
bpf_clang = find_program('clang', required: agent_option)
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'], required: agent_option)
have_agent = libbpf_dep.found() and conntrack_dep.found() and bpf_clang.found() and bpftool.found()
if not have_agent
  subdir_done()
endif

# Debian keeps <asm/types.h> in a folder that clang does not search for the BPF target.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
bpf_object = custom_target('agent.bpf.o',
  input: 'bpf/agent.bpf.c',
  output: 'agent.bpf.o',
  depfile: 'agent.bpf.d',
  command: [
    bpf_clang, '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb',
    '-std=gnu11', '-O2', '-g', '-Wall', '-Wextra', get_option('werror') ? ['-Werror'] : [],
    '-I', meson.project_source_root(),
    '-idirafter', libbpf_dep.get_variable(pkgconfig: 'includedir'),
    '-idirafter', '/usr/include' / multiarch,
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
# Linking drops DWARF and keeps BTF.
bpf_linked = custom_target('agent.linked.o',
  input: bpf_object,
  output: 'agent.linked.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)
bpf_skeleton = custom_target('agent.skel.h',
  input: bpf_linked,
  output: 'agent.skel.h',
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'agent_bpf'],
  capture: true,
)

# The part that needs no kernel, which the unit tests link.
agent_lib = static_library('agent',
  files('cgroup.c', 'closing.c', 'health.c', 'heartbeat.c', 'jobs.c', 'journal.c', 'labels.c',
        'owners.c', 'usage.c', 'usage_log.c', 'users.c'),
  dependencies: proto_dep,
)
agent_dep = declare_dependency(link_with: agent_lib, dependencies: proto_dep)

probe_agent = executable('probe-agent',
  files('hooks.c', 'main.c', 'monitor.c', 'nat.c', 'preflight.c', 'site_table.c', 'tracer.c'),
  bpf_skeleton,
  dependencies: [agent_dep, metrics_server_dep, libbpf_dep, conntrack_dep],
  install: true,
)
