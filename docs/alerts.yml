# Example Prometheus rules for the collector's /metrics, which api.md describes.
# Copy them and set your own thresholds; `promtool check rules alerts.yml` checks the result.
groups:
  - name: wanprobe-links
    rules:
      # The load leaves out 24 bytes of line overhead a frame, so a full link shows under 100%.
      # A lossy mirror hides a full link, so the switch counts where it says more. It refreshes its
      # counters only every few seconds, which makes single minutes uneven.
      - record: wanprobe:link_utilization:ratio
        expr: >
          (
            avg_over_time(wanprobe_link_switch_bytes_per_second[3m]) > wanprobe_link_bytes_per_second
            or wanprobe_link_bytes_per_second{direction=~"in|out"}
            or avg_over_time(wanprobe_link_switch_bytes_per_second[3m])
          )
          / ignoring (direction) group_left wanprobe_link_speed_bytes_per_second

      - alert: WanLinkFull
        expr: wanprobe:link_utilization:ratio > 0.9
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.link }} is {{ $value | humanizePercentage }} full {{ $labels.direction }}bound"
          action: "Run probe-decode why --where link={{ $labels.link }} --since -1h, and follow runbook.md."

      - alert: WanLinkTakenByOneUser
        expr: >
          wanprobe_owner_bytes_per_second / ignoring (user) group_left wanprobe_link_bytes_per_second > 0.5
          and ignoring (user) wanprobe:link_utilization:ratio > 0.9
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} has {{ $value | humanizePercentage }} of the full link {{ $labels.link }}"

      - alert: WanTrafficUnattributed
        expr: wanprobe_link_attributed_ratio < 0.8
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the bytes on {{ $labels.link }} have an owner"
          action: probe-decode ledger gives the reasons, and troubleshooting.md#reasons their fixes.

      - alert: WanMirrorIncomplete
        expr: >
          wanprobe_link_bytes_per_second / wanprobe_link_switch_bytes_per_second < 0.8
          and wanprobe_link_switch_bytes_per_second > 1e6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The probe on {{ $labels.link }} sees {{ $value | humanizePercentage }} of what the switch counts"
          action: Check that the mirror port is fast enough for both directions.

  - name: wanprobe-fleet
    rules:
      - alert: WanprobeLinkUnwatched
        expr: wanprobe_link_data_age_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "No data from {{ $labels.link }} for {{ $value | humanizeDuration }}"
          action: Check probe-capture and probe-ship on its capture box, as in troubleshooting.md#no-data-arrives.

      - alert: WanprobeDroppingFrames
        expr: wanprobe_link_dropped_frames_per_second > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The probe on {{ $labels.link }} loses {{ $value | humanize }} frames a second"

      - alert: WanprobeAgentsSilent
        expr: wanprobe_silent_sources{kind="agent"} / wanprobe_sources{kind="agent"} > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the agents are silent"
          action: wanprobe_source_silence_seconds names them.

  - name: wanprobe-collector
    rules:
      - alert: WanprobeCollectorDown
        expr: up{job="wanprobe"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The collector does not answer

      - alert: WanprobeCollectorFailing
        expr: wanprobe_collector_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The collector's disk or store fails

      - alert: WanprobeCollectorBehind
        expr: wanprobe_collector_pending_seconds > 600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizeDuration }} of data waits to be joined"

      - alert: WanprobeDiskFilling
        expr: wanprobe_collector_disk_free_bytes < 10e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The collector's disk has {{ $value | humanize }}B free"

      - alert: WanprobeDatabaseRepaired
        expr: increase(wanprobe_collector_repaired_databases_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The collector found a damaged or old database
          action: Its log says which. wanprobe_collector_lost_seconds says how much could not be made again.

      - alert: WanprobeUploadsRefused
        expr: increase(wanprobe_collector_refused_requests_total{code=~"invalid-upload|name-not-allowed|too-large"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The collector refuses uploads as {{ $labels.code }}"

      - alert: WanprobeReloadFailed
        expr: wanprobe_collector_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The collector refused a reload, and would not start with these files

      - alert: WanprobeCertificateExpires
        expr: wanprobe_collector_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The collector's certificate has less than two weeks left
