# A Prometheus rule file. For the Prometheus operator, put it under the spec of a PrometheusRule.
#
# Scrape port 8080 with honor_labels (honorLabels in a PodMonitor). Otherwise `namespace` is the controller's own,
# and the Binding's becomes `exported_namespace`. Give each shard a job of its own.
groups:
  - name: bindery
    rules:
      - alert: BinderyAbsent
        expr: absent(bindery_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No bindery controller is being scraped.
          description: Nothing may be syncing. Run `bindery check`.

      - alert: BinderyHasNoLeader
        expr: max by (job) (bindery_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} leads.
          description: Nothing is syncing. The controller's log says why it cannot take its Lease.

      - alert: BinderyBindingNotReady
        expr: >-
          max by (namespace, binding) (bindery_binding_usable) == 0
          unless on (namespace, binding) bindery_rollout_phase{phase=~"Progressing|Soaking|AwaitingApproval"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} is not Ready.
          description: Run `bindery status {{ $labels.binding }} -n {{ $labels.namespace }}`.

      - alert: BinderyRolloutFailed
        expr: >-
          max by (namespace, binding)
          (bindery_rollout_phase{phase=~"PreflightFailed|EmptyStage|RollingBack|RolledBack|Failed"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The roll-out of Binding {{ $labels.namespace }}/{{ $labels.binding }} has stopped.
          description: Run `bindery rollout status {{ $labels.binding }} -n {{ $labels.namespace }}`.

      - alert: BinderyRolloutStuck
        expr: >-
          max by (namespace, binding) (bindery_rollout_phase{phase=~"Preflight|Progressing"})
          unless sum by (namespace, binding) (changes(bindery_rollout_providers[5m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No provider of Binding {{ $labels.namespace }}/{{ $labels.binding }} has got further for an hour.
          description: Run `bindery rollout status {{ $labels.binding }} -n {{ $labels.namespace }}`.

      - alert: BinderyProviderNotConnected
        expr: max by (namespace, binding, provider) (bindery_provider_connected) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} cannot use {{ $labels.provider }}.
          description: >-
            Changes wait, and the status of its objects grows stale.
            Run `bindery check {{ $labels.binding }} -n {{ $labels.namespace }}`.

      - alert: BinderyCredentialsExpiring
        # A token that renews itself never has less than half of its life left.
        expr: >-
          bindery_credentials_expiry_timestamp_seconds - time()
          < clamp_max((bindery_credentials_expiry_timestamp_seconds - bindery_credentials_issued_timestamp_seconds) / 3, 14 * 86400)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The credentials of Binding {{ $labels.namespace }}/{{ $labels.binding }} for {{ $labels.provider }} expire soon.
          description: Replace them, as with `bindery export --secret-only`. If they should renew, the controller's log says why not.

      - alert: BinderyObjectsFailing
        expr: max by (namespace, binding) (bindery_objects{state="failing"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} cannot sync {{ $value }} objects.
          description: Run `bindery status {{ $labels.binding }} -n {{ $labels.namespace }}`.

      - alert: BinderyStrays
        expr: max by (namespace, binding) (bindery_objects{state="stray"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} has {{ $value }} copies without a source.
          description: >-
            Restore their sources, or review and delete them with
            `bindery prune {{ $labels.binding }} -n {{ $labels.namespace }}`.

      - alert: BinderyBacklog
        expr: max by (namespace, binding) (bindery_queue_depth) > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} has {{ $value }} changes waiting.
          description: A provider is slow or away, or objects change faster than it can take them.

      - alert: BinderySlow
        expr: histogram_quantile(0.5, sum by (job, le) (rate(bindery_sync_latency_seconds_bucket[10m]))) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most changes take more than 5 seconds to sync.
          description: Look for throttled requests, a slow provider, or a CPU limit on the controller.

      - alert: BinderyRequestsFailing
        expr: >-
          sum by (job, cluster) (rate(bindery_requests_total{code=~"429|5..|error"}[10m]))
          / sum by (job, cluster) (rate(bindery_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.cluster }} requests fail or are throttled."
          description: An API server is overloaded or unreachable. `bindery status -A` names failing providers.
