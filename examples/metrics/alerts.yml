# Alert rules for `dovetrace metrics`.
#
# A series begins when its thread or culprit is first seen, and increase() misses that first
# value: the clause after "or" has it. The second group fires where silence proves nothing.
groups:
  - name: dovetrace-trouble
    rules:
      - alert: RealTimeLoopStopped
        expr: dovetrace_stopped > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.board }} stands still"
      - alert: RealTimeLoopHadAStop
        expr: |
          increase(dovetrace_stops_total[10m]) > 0
          or (dovetrace_stops_total > 0 unless dovetrace_stops_total offset 10m)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.board }} had a stop: {{ $labels.kind }}"
      - alert: DeadlineMissed
        expr: |
          increase(dovetrace_deadline_misses_total[10m]) > 0
          or (dovetrace_deadline_misses_total > 0 unless dovetrace_deadline_misses_total offset 10m)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.board }} missed its deadline"
      - alert: ChainDeadlineMissed
        expr: |
          increase(dovetrace_chain_deadline_misses_total[10m]) > 0
          or (dovetrace_chain_deadline_misses_total > 0 unless dovetrace_chain_deadline_misses_total offset 10m)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.chain }} on {{ $labels.board }} missed its deadline"
      - alert: CycleOverran
        expr: |
          increase(dovetrace_overruns_total{class!="kernel"}[10m]) > 0
          or (dovetrace_overruns_total{class!="kernel"} > 0 unless dovetrace_overruns_total{class!="kernel"} offset 10m)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.board }} overran its period"
      - alert: LateWakeups
        expr: |
          increase(dovetrace_late_wakeups_total{class!="kernel"}[10m]) > 0
          or (dovetrace_late_wakeups_total{class!="kernel"} > 0 unless dovetrace_late_wakeups_total{class!="kernel"} offset 10m)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.board }} woke late: {{ $labels.cause }} {{ $labels.culprit }}"
      - alert: ModeSwitches
        expr: |
          increase(dovetrace_mode_switches_total[10m]) > 0
          or (dovetrace_mode_switches_total > 0 unless dovetrace_mode_switches_total offset 10m)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.board }} switched to the in-band stage"
  - name: dovetrace-blindness
    rules:
      - alert: MetricsDown
        expr: up{job="dovetrace"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "dovetrace metrics on {{ $labels.instance }} does not answer"
      - alert: BoardDown
        expr: dovetrace_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.board }} does not answer"
      - alert: SumsStale
        expr: dovetrace_sums_age_seconds > 120 and dovetrace_up == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.board }} answers, but sends no figures"
      - alert: NothingMeasured
        expr: |
          dovetrace_up == 1
          unless on (instance, board) rate(dovetrace_latency_seconds_count{class!="kernel"}[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.board }} has no real-time wake-up to measure"
      - alert: EventsLost
        expr: |
          increase(dovetrace_lost_events_total[10m]) > 0
          or increase(dovetrace_uncounted_losses_total[10m]) > 0
          or increase(dovetrace_untracked_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.board }} lost events, so its counts may be too low"
      - alert: NotCapturing
        expr: dovetrace_capturing == 0
        labels:
          severity: warning
        annotations:
          summary: "The worst cycles of {{ $labels.board }} are not being kept"
