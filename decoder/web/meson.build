if not import('fs').is_file(get_option('chartjs'))
  error(get_option('chartjs') + ' is missing: install libjs-chart.js, or set -Dchartjs')
endif

web_assets = custom_target('web_assets',
  input: files(
    'api.js',
    'chargeback.js',
    'colours.js',
    'completion.js',
  'content.css',
    'controls.js',
    'dom.js',
    'fleet.js',
    'format.js',
    'icon.svg',
    'index.html',
    'labels.js',
    'layout.css',
    'ledger.js',
    'main.js',
    'notices.js',
    'parts.js',
    'plot.js',
    'pointer.js',
    'state.js',
    'theme.css',
    'traffic.js',
    'why.js',
    get_option('chartjs'),
  ),
  output: 'assets.c',
  command: [find_program('/usr/bin/python3', 'python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
