# What is installed beside the programs: services, settings, manual pages and completion.
fs = import('fs')
datadir = get_option('datadir')
confdir = get_option('prefix') / get_option('sysconfdir') / 'wanprobe'

# Each program, with its unit and the file of that unit's options.
services = [
  [probe_capture, 'wanprobe-capture@.service', 'capture.env'],
  [probe_capture, 'wanprobe-receiver.service', 'receiver.env'],
  [probe_decode, 'wanprobe-collector.service', 'collector.env'],
  [probe_ship, 'wanprobe-ship.service', 'ship.env'],
]
if have_agent
  services += [[probe_agent, 'wanprobe-agent.service', 'agent.env']]
endif

scdoc = find_program('scdoc', native: true, required: get_option('man'))
have_man = scdoc.found() and meson.can_run_host_binaries()
settings = files('etc/wanprobe.conf')
pages = {}

foreach service : services
  program = service[0]
  configure_file(
    input: 'systemd' / service[1] + '.in',
    output: service[1],
    configuration: {
      'BINDIR': get_option('prefix') / get_option('bindir'),
      'CONFDIR': confdir,
      'SHARED': fs.read('systemd/shared.conf').strip(),
    },
    install_dir: 'lib/systemd/system',
  )
  settings += files('etc' / service[2])
  pages += {program.name() + '.1': program}
endforeach
foreach page, program : pages
  install_data('completion.bash', rename: program.name(), install_dir: datadir / 'bash-completion/completions')
endforeach

install_data('systemd/sysusers.conf', rename: 'wanprobe.conf', install_dir: 'lib/sysusers.d')
install_data('systemd/tmpfiles.conf', rename: 'wanprobe.conf', install_dir: 'lib/tmpfiles.d')
meson.add_install_script('install-settings', confdir, settings)
install_data('../proto/wanprobe.proto', install_dir: datadir / 'wanprobe')
install_subdir('kubernetes', install_dir: datadir / 'wanprobe')
install_subdir('../docs', strip_directory: true, install_dir: datadir / 'doc/wanprobe')

if have_agent
  install_data('../scripts/top', rename: 'wanprobe-top', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
  pages += {'wanprobe-top.1': files('../scripts/top')}
endif

if libdpdk_dep.found()
  install_data('systemd/60-wanprobe-vfio.rules', install_dir: 'lib/udev/rules.d')
  foreach script : ['bind-nic', 'hugepages']
    source = files('../scripts' / script)
    install_data(source, rename: 'wanprobe-' + script, install_dir: get_option('sbindir'), install_mode: 'rwxr-xr-x')
    pages += {'wanprobe-' + script + '.8': source}
  endforeach
endif

foreach page, program : have_man ? pages : {}
  custom_target(page,
    input: ['man' / page + '.scd', program],
    output: page,
    command: [find_program('make-manual'), scdoc, '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
