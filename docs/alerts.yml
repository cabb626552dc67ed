# Prometheus alert rules for urlseen. Scrape /metrics under the job name `urlseen`.
groups:
  - name: urlseen
    rules:
      - alert: UrlseenDown
        expr: up{job="urlseen"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: UrlseenFilterUnreadable
        expr: urlseen_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The store of {{ $labels.filter }} is down or has lost data. GET /filters says which."}
      - alert: UrlseenFailing
        expr: sum by (instance) (rate(urlseen_failures_total{status=~"5.."}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} answers 5xx. The store may be down or full."}
      - alert: UrlseenNearlyFull
        expr: urlseen_fill_ratio > 0.9 and urlseen_grows == 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.filter }} may not grow, and will soon refuse new URLs."}
      - alert: UrlseenOutgrown
        expr: urlseen_recorded_urls > 30 * urlseen_capacity
        labels: {severity: info}
        annotations: {summary: "{{ $labels.filter }} is far past its capacity. Each added layer slows it."}
      - alert: UrlseenErrorRate
        expr: urlseen_estimated_error_rate > urlseen_error_rate
        labels: {severity: page}
        annotations: {summary: "{{ $labels.filter }} is past its promised error rate."}
      - alert: UrlseenQueueStuck
        expr: >
          urlseen_queue_pending > 0 and urlseen_queue_oldest_seconds > 1800
          and max_over_time(urlseen_queue_claimed[30m]) == 0 and increase(urlseen_queue_done_total[30m]) == 0
        labels: {severity: warning}
        annotations: {summary: "URLs wait in {{ $labels.filter }} and no worker claims them. GET /hosts shows any that rest."}
      - alert: UrlseenUrlsFailing
        expr: delta(urlseen_queue_failed[1h]) > 100
        labels: {severity: warning}
        annotations: {summary: "Many URLs of {{ $labels.filter }} were parked. See `urlseen queue list --state failed`."}
      - alert: UrlseenNotSyncing
        expr: urlseen_sync_age_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.filter }} has not been synced to disk for five minutes."}
      - alert: UrlseenSnapshotOld
        expr: urlseen_snapshot_age_seconds > 2 * 86400 or (urlseen_recorded_urls > 0 unless urlseen_snapshot_age_seconds)
        for: 1d
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.filter }} has no recent snapshot."}
      - alert: UrlseenSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(urlseen_request_seconds_bucket{route="/seen"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "/seen takes over a second. The filter may no longer fit in memory."}
