apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: weir
spec:
  groups:
  - name: weir
    rules:
    - alert: WeirDown
      expr: absent(weir_build_info) or (max by (source) (max_over_time(weir_build_info[6h])) unless max by (source) (weir_build_info))
      for: 5m
      labels: {severity: critical}
      annotations: {summary: 'No replica of {{ or $labels.source "any weir" }} is being scraped.'}
    - alert: WeirHasNoLeader
      expr: max by (source) (weir_leader) == 0
      for: 5m
      labels: {severity: critical}
      annotations: {summary: 'No replica of {{ $labels.source }} leads, so nothing is synced.'}
    - alert: WeirCannotFetch
      expr: max by (source) (weir_fetch_age_seconds) > 900
      for: 5m
      labels: {severity: critical}
      annotations: {summary: '{{ $labels.source }} has not reached git for 15 minutes.'}
    - alert: WeirIsBehind
      expr: max by (source) (weir_up_to_date) == 0 and max by (source) (weir_suspensions + weir_pinned) == 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: '{{ $labels.source }} has not applied all of the newest commit.'}
    - alert: WeirHasErrors
      expr: sum by (source) (weir_problems{severity="error"}) > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: '{{ $labels.source }} has {{ $value }} errors. See weir status.'}
    - alert: WeirObjectsFailed
      expr: sum by (source) (weir_object_health{condition="failed"}) > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: '{{ $value }} objects of {{ $labels.source }} are applied and have failed.'}
    - alert: WeirWatchIsStale
      expr: max by (source, kind) (weir_watch_age_seconds) > 120
      for: 5m
      labels: {severity: warning}
      annotations: {summary: '{{ $labels.source }} does not see changes to {{ $labels.kind }}.'}
    - alert: WeirHoldsDeletions
      expr: sum by (source) (weir_held_deletions) > 0
      for: 1h
      labels: {severity: info}
      annotations: {summary: '{{ $labels.source }} holds {{ $value }} deletions. See weir prune --dry-run.'}
    - alert: WeirLeftSuspended
      expr: max by (source) (weir_suspensions + weir_pinned) > 0
      for: 4h
      labels: {severity: warning}
      annotations: {summary: '{{ $labels.source }} has been suspended or pinned for 4 hours.'}
    - alert: WeirCannotScan
      expr: max by (source, host) (weir_registry_failing_images) > 0
      for: 30m
      labels: {severity: warning}
      annotations: {summary: '{{ $labels.source }} cannot scan {{ $value }} images on {{ $labels.host }}.'}
