# One job is one fleet. An alert about the fleet fires once, however many nodes are scraped.
groups:
  - name: overlay
    rules:
      # The node that speaks for its fleet: of those with fresh totals, one that counts the most.
      - record: instance:overlay_fleet_nodes:top1
        expr: >-
          topk by (job) (1, overlay_fleet_nodes and on (job, instance)
          overlay_fleet_aggregate_complete{aggregate="count()"} == 1)

      - alert: OverlayHostsMissing
        expr: >-
          max by (job) (overlay_fleet_missing_nodes{state="failed"}
          and on (job, instance) instance:overlay_fleet_nodes:top1) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} of the hosts of {{ $labels.job }} failed and did not return"
          description: List them with `overlay members --missing`. Restart them, or `overlay forget` them.

      - alert: OverlayFleetShrank
        expr: >-
          max by (job) (instance:overlay_fleet_nodes:top1)
          / max by (job) (max_over_time(instance:overlay_fleet_nodes:top1[1h])) < 0.75
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} is at {{ $value | humanizePercentage }} of its peak size in the last hour"
          description: Look for a failed switch or power supply, or for a firewall that drops UDP.

      - alert: OverlayFleetSplit
        expr: min by (job) (overlay_fleet_nodes) / max by (job) (overlay_fleet_nodes) < 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The nodes of {{ $labels.job }} disagree about its size
          description: Compare overlay_fleet_nodes by instance to find the sides of the partition.

      - alert: OverlayFleetUnobserved
        expr: group by (job) (up{job=~"overlay.*"}) unless on (job) instance:overlay_fleet_nodes:top1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No scraped node of {{ $labels.job }} has fresh totals
          description: The other fleet alerts are blind. Run `overlay status` on the scraped hosts.

      # The fleet has applied the hysteresis already, so this one does not wait.
      - alert: OverlayThresholdCrossed
        expr: >-
          max by (job, query, aggregate) (overlay_fleet_alert
          and on (job, instance) instance:overlay_fleet_nodes:top1) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.query }} is raised in {{ $labels.job }}: {{ $labels.aggregate }}"
          description: See its value with `overlay aggregate {{ $labels.query }}`.

      - alert: OverlayPolicyFailing
        expr: >-
          max by (job, policy) (overlay_policy_hosts{state="failed"}
          and on (job, instance) instance:overlay_fleet_nodes:top1) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} of the hosts of {{ $labels.job }} cannot keep the policy {{ $labels.policy }}"
          description: See which, and why, with `overlay policy status`.

      - alert: OverlayNodeDown
        expr: up{job=~"overlay.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Check that the node runs, and that its HTTP address can be reached.

      - alert: OverlayNodeCutOff
        expr: overlay_cut_off == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is cut off from its fleet"
          description: Check its network, its advertised address and its key.

      - alert: OverlayStoreNearlyFull
        expr: overlay_store_used_bytes / overlay_store_capacity_bytes > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The store of {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: A full store refuses puts. Delete records, or raise dht.store_mib.

      - alert: OverlayDatagramsDropped
        expr: rate(overlay_dropped_total[5m]) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps dropping datagrams: {{ $labels.reason }}"
          description: Look for a host with an old key, or for another program that sends to this port.
