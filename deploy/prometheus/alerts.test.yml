# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: failed hosts alert once until they are forgotten, and hosts that left do not
    interval: 1m
    input_series:
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 64x4 61x15 }
      - { series: 'overlay_fleet_nodes{job="overlay", instance="b"}', values: 64x4 61x15 }
      - &a_fresh
        series: overlay_fleet_aggregate_complete{job="overlay", instance="a", aggregate="count()"}
        values: 1x90
      - &b_fresh
        series: overlay_fleet_aggregate_complete{job="overlay", instance="b", aggregate="count()"}
        values: 1x90
      - series: overlay_fleet_missing_nodes{job="overlay", instance="a", state="failed"}
        values: 0x4 2x5 0x9
      - series: overlay_fleet_missing_nodes{job="overlay", instance="b", state="failed"}
        values: 0x4 2x5 0x9
      - series: overlay_fleet_missing_nodes{job="overlay", instance="a", state="left"}
        values: 1x20
    promql_expr_test:
      - &quiet { eval_time: 4m, expr: ALERTS, exp_samples: [] }
      - { <<: *quiet, eval_time: 12m }
    alert_rule_test:
      - { eval_time: 6m, alertname: OverlayHostsMissing }
      - eval_time: 8m
        alertname: OverlayHostsMissing
        exp_alerts:
          - exp_labels: { job: overlay, severity: warning }
            exp_annotations:
              summary: 2 of the hosts of overlay failed and did not return
              description: List them with `overlay members --missing`. Restart them, or `overlay forget` them.

  - name: a node that is cut off does not speak for the fleet
    interval: 1m
    input_series:
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 64x4 63x15 }
      - { series: 'overlay_fleet_nodes{job="overlay", instance="b"}', values: 64x4 1x15 }
      - *a_fresh
      - *b_fresh
      - { series: 'overlay_cut_off{job="overlay", instance="a"}', values: 0x20 }
      - { series: 'overlay_cut_off{job="overlay", instance="b"}', values: 0x4 1x15 }
      - series: overlay_fleet_missing_nodes{job="overlay", instance="b", state="failed"}
        values: 0x4 63x15
    alert_rule_test:
      - { eval_time: 12m, alertname: OverlayHostsMissing }
      - { eval_time: 12m, alertname: OverlayFleetShrank }
      - eval_time: 12m
        alertname: OverlayNodeCutOff
        exp_alerts:
          - exp_labels: { job: overlay, instance: b, severity: warning }
            exp_annotations:
              summary: b is cut off from its fleet
              description: Check its network, its advertised address and its key.
      - eval_time: 12m
        alertname: OverlayFleetSplit
        exp_alerts:
          - exp_labels: { job: overlay, severity: warning }
            exp_annotations:
              summary: The nodes of overlay disagree about its size
              description: Compare overlay_fleet_nodes by instance to find the sides of the partition.

  - name: half a fleet is lost, while one node holds old totals and another fleet is well
    interval: 1m
    input_series:
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 64x4 32x85 }
      - *a_fresh
      - { series: 'overlay_fleet_nodes{job="overlay", instance="b"}', values: 64x90 }
      - { <<: *b_fresh, values: 1x4 0x85 }
      - { series: 'overlay_fleet_nodes{job="overlay-lab", instance="c"}', values: 500x90 }
      - series: overlay_fleet_aggregate_complete{job="overlay-lab", instance="c", aggregate="count()"}
        values: 1x90
    alert_rule_test:
      - eval_time: 8m
        alertname: OverlayFleetShrank
        exp_alerts:
          - exp_labels: { job: overlay, severity: critical }
            exp_annotations:
              summary: overlay is at 50% of its peak size in the last hour
              description: Look for a failed switch or power supply, or for a firewall that drops UDP.
      - { eval_time: 70m, alertname: OverlayFleetShrank }

  - name: the scraped nodes go down one after the other
    interval: 1m
    input_series:
      - { series: 'up{job="overlay", instance="a"}', values: 1x9 0x10 }
      - { series: 'up{job="overlay", instance="b"}', values: 0x20 }
      - { series: 'up{job="node", instance="c"}', values: 0x20 }
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 64x9 stale }
      - { <<: *a_fresh, values: 1x9 stale }
    alert_rule_test:
      - eval_time: 9m
        alertname: OverlayNodeDown
        exp_alerts:
          - exp_labels: { job: overlay, instance: b, severity: warning }
            exp_annotations:
              summary: b cannot be scraped
              description: Check that the node runs, and that its HTTP address can be reached.
      - { eval_time: 9m, alertname: OverlayFleetUnobserved }
      - eval_time: 13m
        alertname: OverlayFleetUnobserved
        exp_alerts:
          - exp_labels: { job: overlay, severity: critical }
            exp_annotations:
              summary: No scraped node of overlay has fresh totals
              description: The other fleet alerts are blind. Run `overlay status` on the scraped hosts.

  - name: a threshold alert fires once, and ends
    interval: 1m
    input_series:
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 9x9 }
      - { series: 'overlay_fleet_aggregate_complete{job="overlay", instance="a", aggregate="count()"}', values: 1x9 }
      - { series: 'overlay_fleet_alert{job="overlay", instance="a", query="hot", aggregate="max(c) above 9"}', values: 0x2 1x2 0x3 }
      - { series: 'overlay_fleet_alert{job="overlay", instance="b", query="hot", aggregate="max(c) above 9"}', values: 1x9 }
    alert_rule_test:
      - { eval_time: 2m, alertname: OverlayThresholdCrossed }
      - eval_time: 4m
        alertname: OverlayThresholdCrossed
        exp_alerts:
          - exp_labels: { job: overlay, query: hot, aggregate: max(c) above 9, severity: warning }
            exp_annotations:
              summary: "hot is raised in overlay: max(c) above 9"
              description: See its value with `overlay aggregate hot`.
      - { eval_time: 8m, alertname: OverlayThresholdCrossed }

  - name: a store fills up
    interval: 1m
    input_series:
      - { series: 'overlay_store_used_bytes{instance="a"}', values: 80x9 95x20 }
      - { series: 'overlay_store_capacity_bytes{instance="a"}', values: 100x30 }
    alert_rule_test:
      - { eval_time: 20m, alertname: OverlayStoreNearlyFull }
      - eval_time: 26m
        alertname: OverlayStoreNearlyFull
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: The store of a is 95% full
              description: A full store refuses puts. Delete records, or raise dht.store_mib.

  - name: steady drops alert, and one burst does not
    interval: 1m
    input_series:
      - { series: 'overlay_dropped_total{instance="a", reason="malformed"}', values: 0+300x30 }
      - { series: 'overlay_dropped_total{instance="b", reason="malformed"}', values: 0x4 5000x25 }
    alert_rule_test:
      - eval_time: 20m
        alertname: OverlayDatagramsDropped
        exp_alerts:
          - exp_labels: { instance: a, reason: malformed, severity: warning }
            exp_annotations:
              summary: "a keeps dropping datagrams: malformed"
              description: Look for a host with an old key, or for another program that sends to this port.

  - name: a policy that keeps failing alerts, and one that hosts refuse does not
    interval: 1m
    input_series:
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 10x30 }
      - series: 'overlay_fleet_aggregate_complete{job="overlay", instance="a", aggregate="count()"}'
        values: 1x30
      - series: 'overlay_policy_hosts{job="overlay", instance="a", policy="base", state="failed"}'
        values: 0x4 2x25
      - series: 'overlay_policy_hosts{job="overlay", instance="a", policy="web", state="refusing"}'
        values: 3x30
    alert_rule_test:
      - { eval_time: 10m, alertname: OverlayPolicyFailing }
      - eval_time: 20m
        alertname: OverlayPolicyFailing
        exp_alerts:
          - exp_labels: { job: overlay, policy: base, severity: warning }
            exp_annotations:
              summary: 2 of the hosts of overlay cannot keep the policy base
              description: See which, and why, with `overlay policy status`.

  - name: alerts name hosts, outlast stale totals and failed scrapes, and end on fresh ones
    interval: 1m
    input_series:
      - { series: 'up{job="overlay", instance="a"}', values: 1x12 0x7 1x9 }
      - { series: 'overlay_node_info{job="overlay", instance="a", name="web1"}', values: 1x12 stale _x7 1x9 }
      - { series: 'overlay_fleet_nodes{job="overlay", instance="a"}', values: 20 9x11 stale _x7 20x9 }
      - { <<: *a_fresh, values: 1x10 0 1 stale _x7 1x9 }
      - { series: 'overlay_fleet_missing_nodes{job="overlay", instance="a", state="failed"}', values: &two 2x12 stale _x7 0x9 }
      - { series: 'overlay_fleet_failed_node_info{job="overlay", instance="a", host="n7"}', values: &named 1x12 stale }
      - { series: 'overlay_fleet_failed_node_info{job="overlay", instance="a", host="n3"}', values: *named }
      - { series: 'overlay_policy_hosts{job="overlay", instance="a", policy="base", state="failed"}', values: *two }
      - { series: 'overlay_policy_failed_host_info{job="overlay", instance="a", policy="base", host="n5"}', values: *named }
      - { series: 'overlay_fleet_alert{job="overlay", instance="a", query="hot"}', values: 1x4 stale 1x6 stale _x7 0x9 }
    promql_expr_test:
      - &all_firing
        eval_time: 11m
        expr: count(ALERTS{alertstate="firing", alertname=~".*(Missing|Shrank|Crossed|Failing)"})
        exp_samples: [{ value: 4 }]
      - { <<: *all_firing, eval_time: 13m }
      - { <<: *all_firing, eval_time: 20m }
      - { eval_time: 5m, expr: 'count(ALERTS{alertname="OverlayThresholdCrossed"})', exp_samples: [{ value: 1 }] }
      - { <<: *quiet, eval_time: 21m }
    alert_rule_test:
      - eval_time: 19m
        alertname: OverlayHostsMissing
        exp_alerts:
          - exp_labels: { job: overlay, severity: warning }
            exp_annotations:
              summary: "2 of the hosts of overlay failed and did not return: n3, n7"
              description: List them with `overlay members --missing`. Restart them, or `overlay forget` them.
      - eval_time: 19m
        alertname: OverlayPolicyFailing
        exp_alerts:
          - exp_labels: { job: overlay, policy: base, severity: warning }
            exp_annotations:
              summary: "2 of the hosts of overlay cannot keep the policy base: n5"
              description: See which, and why, with `overlay policy status`.
      - eval_time: 19m
        alertname: OverlayNodeDown
        exp_alerts:
          - exp_labels: { job: overlay, instance: a, severity: warning }
            exp_annotations:
              summary: web1 at a cannot be scraped
              description: Check that the node runs, and that its HTTP address can be reached.

  - name: the majority dies, and an operator forgets it
    interval: 1m
    input_series:
      - { series: 'overlay_cut_off{job="overlay", instance="a"}', values: 0x2 1x9 0x30 }
      - { series: 'overlay_cut_off{job="overlay", instance="b"}', values: 0x5 1x6 0x30 }
      - { series: 'overlay_regroupings_total{job="overlay", instance="a"}', values: 0x12 1x30 }
    alert_rule_test:
      - { eval_time: 5m, alertname: OverlayQuorumLost }
      - eval_time: 10m
        alertname: OverlayQuorumLost
        exp_alerts:
          - exp_labels: { job: overlay, severity: critical }
            exp_annotations:
              summary: No scraped node of overlay reaches a majority of the voters
              description: Locks, jobs and conditional writes are refused. Bring the hosts back, or if they are dead, run `overlay forget --failed`.
      - { eval_time: 10m, alertname: OverlayVotersReplaced }
      - { eval_time: 15m, alertname: OverlayQuorumLost }
      - eval_time: 15m
        alertname: OverlayVotersReplaced
        exp_alerts:
          - exp_labels: { job: overlay, severity: warning }
            exp_annotations:
              summary: Nodes of overlay have taken other voters for their own
              description: Somebody ran `overlay forget --failed`, or two fleets have met. A lock may have had two holders.
      - { eval_time: 35m, alertname: OverlayVotersReplaced }
