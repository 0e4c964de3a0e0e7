# For `promtool test rules`. Each alert is silent before its time, and then fires for the bad series alone.
rule_files: [../config/monitoring/alerts.yaml]
tests:
  - name: BinderyHasNoLeader
    interval: 1m
    input_series:
      - {series: 'bindery_leader{job="bad"}', values: 0x90}
      - {series: 'bindery_leader{job="good", pod="1"}', values: 0x90}
      - {series: 'bindery_leader{job="good", pod="2"}', values: 1x90}
    alert_rule_test:
      - {alertname: BinderyHasNoLeader, eval_time: 4m}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="BinderyHasNoLeader", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
  - name: BinderyBindingNotReady
    interval: 1m
    input_series:
      - {series: 'bindery_binding_usable{namespace="a", binding="bad"}', values: 0x90}
      - {series: 'bindery_binding_usable{namespace="a", binding="good"}', values: 1x90}
    alert_rule_test:
      - {alertname: BinderyBindingNotReady, eval_time: 14m}
    promql_expr_test:
      - expr: count by (binding) (ALERTS{alertname="BinderyBindingNotReady", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{binding="bad"}', value: 1}]
  - name: BinderyProviderNotConnected
    interval: 1m
    input_series:
      - {series: 'bindery_provider_connected{provider="bad"}', values: 0x90}
      - {series: 'bindery_provider_connected{provider="good"}', values: 1x90}
    alert_rule_test:
      - {alertname: BinderyProviderNotConnected, eval_time: 9m}
    promql_expr_test:
      - expr: count by (provider) (ALERTS{alertname="BinderyProviderNotConnected", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{provider="bad"}', value: 1}]
  - name: BinderyObjectsFailing
    interval: 1m
    input_series:
      - {series: 'bindery_objects{binding="bad", state="failing"}', values: 1x90}
      - {series: 'bindery_objects{binding="good", state="unhealthy"}', values: 1x90}
    alert_rule_test:
      - {alertname: BinderyObjectsFailing, eval_time: 29m}
    promql_expr_test:
      - expr: count by (binding) (ALERTS{alertname="BinderyObjectsFailing", alertstate="firing"})
        eval_time: 32m
        exp_samples: [{labels: '{binding="bad"}', value: 1}]
  - name: BinderyStrays
    interval: 1m
    input_series:
      - {series: 'bindery_objects{binding="bad", state="stray"}', values: 1x90}
      - {series: 'bindery_objects{binding="good", state="stray"}', values: 0x90}
    alert_rule_test:
      - {alertname: BinderyStrays, eval_time: 59m}
    promql_expr_test:
      - expr: count by (binding) (ALERTS{alertname="BinderyStrays", alertstate="firing"})
        eval_time: 62m
        exp_samples: [{labels: '{binding="bad"}', value: 1}]
  - name: BinderyBacklog
    interval: 1m
    input_series:
      - {series: 'bindery_queue_depth{binding="bad"}', values: 101x90}
      - {series: 'bindery_queue_depth{binding="good"}', values: 100x90}
    alert_rule_test:
      - {alertname: BinderyBacklog, eval_time: 29m}
    promql_expr_test:
      - expr: count by (binding) (ALERTS{alertname="BinderyBacklog", alertstate="firing"})
        eval_time: 32m
        exp_samples: [{labels: '{binding="bad"}', value: 1}]
  - name: BinderySlow
    interval: 1m
    input_series:
      - {series: 'bindery_sync_latency_seconds_bucket{job="bad", le="5"}', values: 0+1x90}
      - {series: 'bindery_sync_latency_seconds_bucket{job="bad", le="10"}', values: 0+9x90}
      - {series: 'bindery_sync_latency_seconds_bucket{job="bad", le="+Inf"}', values: 0+9x90}
      - {series: 'bindery_sync_latency_seconds_bucket{job="good", le="5"}', values: 0+8x90}
      - {series: 'bindery_sync_latency_seconds_bucket{job="good", le="10"}', values: 0+9x90}
      - {series: 'bindery_sync_latency_seconds_bucket{job="good", le="+Inf"}', values: 0+9x90}
    alert_rule_test:
      - {alertname: BinderySlow, eval_time: 29m}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="BinderySlow", alertstate="firing"})
        eval_time: 32m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
  - name: BinderyRequestsFailing
    interval: 1m
    input_series:
      - {series: 'bindery_requests_total{cluster="provider", code="error"}', values: 0+2x90}
      - {series: 'bindery_requests_total{cluster="provider", code="200"}', values: 0+8x90}
      - {series: 'bindery_requests_total{cluster="consumer", code="503"}', values: 0+1x90}
      - {series: 'bindery_requests_total{cluster="consumer", code="404"}', values: 0+19x90}
    alert_rule_test:
      - {alertname: BinderyRequestsFailing, eval_time: 14m}
    promql_expr_test:
      - expr: count by (cluster) (ALERTS{alertname="BinderyRequestsFailing", alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{cluster="provider"}', value: 1}]
  - name: BinderyAbsent
    interval: 1m
    input_series:
      - {series: 'up', values: 1x90}
    alert_rule_test:
      - {alertname: BinderyAbsent, eval_time: 4m}
    promql_expr_test:
      - expr: count by () (ALERTS{alertname="BinderyAbsent", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{}', value: 1}]
  - name: BinderyRolloutFailed, BinderyRolloutStuck, and a roll-out that only takes its time
    interval: 1m
    input_series:
      - {series: 'bindery_rollout_phase{namespace="a", binding="back", phase="RolledBack"}', values: 1x90}
      - {series: 'bindery_rollout_phase{namespace="a", binding="stuck", phase="Progressing"}', values: 1x90}
      - {series: 'bindery_rollout_providers{namespace="a", binding="stuck", state="succeeded"}', values: 3x90}
      - {series: 'bindery_rollout_phase{namespace="a", binding="slow", phase="Progressing"}', values: 1x90}
      - {series: 'bindery_rollout_providers{namespace="a", binding="slow", state="succeeded"}', values: 0+1x90}
      - {series: 'bindery_binding_usable{namespace="a", binding="slow"}', values: 0x90}
    alert_rule_test:
      - {alertname: BinderyRolloutFailed, eval_time: 1m}
      - {alertname: BinderyRolloutStuck, eval_time: 59m}
    promql_expr_test:
      - expr: count by (alertname, binding) (ALERTS{binding!="", alertstate="firing"})
        eval_time: 62m
        exp_samples:
          - {labels: '{alertname="BinderyRolloutFailed", binding="back"}', value: 1}
          - {labels: '{alertname="BinderyRolloutStuck", binding="stuck"}', value: 1}
  - name: BinderyCredentialsExpiring
    interval: 1m
    input_series:
      - {series: 'bindery_credentials_issued_timestamp_seconds{provider="renewing"}', values: -43200x90}
      - {series: 'bindery_credentials_expiry_timestamp_seconds{provider="renewing"}', values: 43200x90}
      - {series: 'bindery_credentials_issued_timestamp_seconds{provider="old"}', values: -72000x90}
      - {series: 'bindery_credentials_expiry_timestamp_seconds{provider="old"}', values: 14400x90}
      - {series: 'bindery_credentials_issued_timestamp_seconds{provider="yearly"}', values: -28000000x90}
      - {series: 'bindery_credentials_expiry_timestamp_seconds{provider="yearly"}', values: 3000000x90}
    promql_expr_test:
      - expr: count by (provider) (ALERTS{alertname="BinderyCredentialsExpiring", alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{provider="old"}', value: 1}]
